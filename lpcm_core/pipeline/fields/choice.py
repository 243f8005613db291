"""Chooses a rule for each field, by coding one scan in several ways."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...contracts import Placement
from ...kit.lattice import sample_of
from ..bits import widened
from ..planes import PlaneWriter
from .coding import RANGES, FieldCoding, FieldWriter, is_constant
from .mappings import Decimals, Mapping, find_mapping
from .regressions import Regression, Regressor

FREE_BITS = 0.01  # a point: a field this cheap needs no further search
GAIN = 0.985  # a slower rule must save at least this much
CANDIDATE_FIELDS = 4  # how many earlier fields are tried as help
SEARCHED_FIELDS = 24  # the others keep the plain rule, which also bounds how deeply fields depend on each other


def _slope(values: np.ndarray, regressor: np.ndarray) -> float:
    """The robust slope of `values` on `regressor` between neighbouring points, or 0 if there is no one slope."""
    rise, run = sample_of(np.diff(values), 4096), sample_of(np.diff(regressor), 4096)
    steep = (np.abs(run) >= max(np.quantile(np.abs(run), 0.9), 1)) & np.isfinite(rise)
    slopes = rise[steep] / run[steep]
    slope = float(np.median(slopes)) if len(slopes) else 0.0
    if not 0 < abs(slope) < 1e90 or np.median(np.abs(slopes - slope)) > 0.2 * abs(slope):
        return 0.0
    return slope


def _trends(values: np.ndarray, mapping: Mapping, fields: FieldWriter, sources: Sequence[int]) -> Iterator[Regression]:
    placement = fields.placement
    order = np.argsort(placement.cells)  # neighbours along a row share its term
    for real in (False, True)[: 1 + (values.dtype.kind == "f" and not isinstance(mapping, Decimals))]:
        reals = widened(values if real else mapping.indices(values))[order]
        plain = Regression(real)
        yield plain
        drivers = [Regression(real, regressor=Regressor.RANGE), Regression(real, regressor=Regressor.AZIMUTH)]
        for regression in drivers + [
            Regression(real, regressor=Regressor.FALLOFF, source=source) for source in sources
        ]:
            if slope := _slope(reals, regression.drive(placement, fields.coded)[order]):
                yield replace(regression, slope=slope)
                if float(f"{slope:.3g}") != slope:
                    yield replace(regression, slope=float(f"{slope:.3g}"))
        yield replace(plain, by_firing=True)
        if placement.occupied.all():
            yield replace(plain, by_firing=True, rolled=True)


def _best_rule(index: int, values: np.ndarray, fields: FieldWriter, sources: Sequence[int]) -> tuple[FieldCoding, int]:
    def cost(coding: FieldCoding) -> int:
        trial = FieldWriter(fields.planes.trial(), fields.placement, dict(fields.coded))
        trial.write(index, values, coding)
        return trial.planes.size

    def candidates() -> Iterator[FieldCoding]:
        if has_voids:
            yield FieldCoding(mapping, apart=True)
        yield from (
            FieldCoding(mapping, regression, apart=has_voids)
            for regression in _trends(values, mapping, fields, sources)
        )
        if best.apart and best.regression:
            yield replace(best, apart=False)
        elif has_voids:
            yield from (
                FieldCoding(mapping, regression)
                for regression in _trends(values, mapping, fields, ())
                if not regression.regressor
            )
        if values.itemsize in (2, 4) and not isinstance(mapping, Decimals):
            yield FieldCoding(bytewise=True)
        for column in [*sources, RANGES]:
            if not best.bytewise and len(best.earlier) < 2:
                yield replace(best, earlier=(*best.earlier, column))

    has_voids = int(np.count_nonzero(fields.placement.grid.mask)) < len(values)
    mapping = find_mapping(values)
    best = FieldCoding(mapping)
    least = cost(best)
    with np.errstate(all="ignore"):
        for coding in candidates():
            if 8 * least < FREE_BITS * len(values):
                break
            if (size := cost(coding)) < GAIN * least:
                best, least = coding, size
    return best, least


def choose_codings(columns: Sequence[np.ndarray], placement: Placement, planes: PlaneWriter) -> tuple[FieldCoding, ...]:
    fields = FieldWriter(planes.trial(), placement)
    codings: list[FieldCoding] = []
    sources: list[int] = []  # the fields that carry information of their own, latest first
    searched = 0
    for index, values in enumerate(columns):
        coding = FieldCoding()
        if not is_constant(values) and (searched := searched + 1) <= SEARCHED_FIELDS:
            coding, size = _best_rule(index, values, fields, sources[:CANDIDATE_FIELDS])
            fields.write(index, values, coding)
            if not coding.regression and 8 * size > 10 * FREE_BITS * len(values):
                sources.insert(0, index)
        codings.append(coding)
    return tuple(codings)
