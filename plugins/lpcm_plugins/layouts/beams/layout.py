"""The `beams` plugin: what a part's streams hold, and in which order."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from lpcm_core.contracts import Cloud, Grid, Placement, PlaneSink, PlaneSource, Role, narrow
from lpcm_core.errors import require
from lpcm_core.kit.lattice import sample_of
from lpcm_core.kit.moving import at_cells, gathered, posed
from lpcm_core.kit.wire import Packer

from .calibration import PHASE, Calibration
from .decimals import read_rounding, write_rounding
from .encoder.firings import find_cells, is_organised, organised
from .encoder.labels import returns_of
from .encoder.placing import EncoderProfile, Measurements, sight
from .encoder.quantising import choose_steps, quantise
from .head import Head, read_head, write_head
from .motion import Motion, TimeSource, azimuth_turns, firing_moments, unmounted
from .no_returns import SIGN_BITS, NoReturnFill, fill_voids, void_of, void_signs
from .order import read_order, write_order
from .rays import Cells, cast, cones_of, nearest_cones
from .surface import Surface

LEAST_SHARE = 0.1  # of a cloud; a part with fewer points is not worth its grid


class Beams:
    def __init__(self) -> None:
        self.data = b""
        self.profile: EncoderProfile | None = None  # only an encoder has them
        self._fitted_share = 1.0

    def having(self, model: Calibration, profile: EncoderProfile | None = None) -> Self:
        fitted = type(self)()
        fitted.data = model.pack()
        fitted.model, fitted.profile = Calibration.unpack(fitted.data), profile
        return fitted

    model: Calibration

    def fit(self, cloud: Cloud) -> Iterator[Self]:
        from .fit.sensor import fit_sensor  # a decoder never needs it

        for model, profile in fit_sensor(cloud):
            fitted = self.having(model, profile)
            fitted._fitted_share = fitted._share_on_rays(cloud)
            yield fitted

    def restore(self, version: int, data: bytes) -> Self:
        return self.having(Calibration.unpack(data))

    def describe(self) -> str:
        if not self.profile:
            return ""
        model, profile = self.model, self.profile
        facts = [f"{model.rows} lasers"]
        facts += [f"ranges in {1000 * model.range_stride * model.range_unit:.3g} mm"] * bool(model.range_stride)
        facts += [f"{model.azimuth_steps} azimuths"] * profile.on_steps + ["off its rays"] * (not profile.on_steps)
        facts += [f"rounded to {1000 / model.decimals:g} mm"] if model.decimals else []
        facts += ["float32 recipe"] * bool(model.float32_rounding) + ["mounted"] * (model.mount is not None)
        return ", ".join(facts + ["motion undone"] * bool(profile.time_source))

    def holds(self, cloud: Cloud) -> bool:
        kept = 0.75 + 0.2 * self._fitted_share  # a sensor that has only a part of its cloud has a part that varies
        return self._share_on_rays(cloud) >= kept * self._fitted_share > 0

    def _share_on_rays(self, cloud: Cloud) -> float:
        model, profile = self.model, self.profile
        assert profile
        with np.errstate(all="ignore"):
            if not profile.time_source:
                sample = unmounted(np.ascontiguousarray(sample_of(cloud.xyz, 2048)), model.mount)
                near = nearest_cones(cones_of(model), sample, profile.reach) >= 0
                return float(near.sum() / returns_of(sample).sum())
            if not (measurements := sight(model, profile, cloud)):
                return 0.0
            near = (measurements.rows >= 0) & (np.abs(measurements.located.vertical_deviations) <= profile.reach)
            return float(near.sum() / returns_of(cloud.xyz).sum())

    def split(self, cloud: Cloud, planes: PlaneSink) -> Placement | None:
        model, profile = self.model, self.profile
        assert profile
        with np.errstate(all="ignore"):
            measurements = sight(model, profile, cloud)
            if measurements is None:
                return None
            whole = is_organised(model, profile.keying, len(cloud))
            rows = organised(model, profile.keying, len(cloud))[0] if whole else measurements.rows
            placed = find_cells(model, rows, measurements.firings)
            if placed is None or np.count_nonzero(placed[1]) < LEAST_SHARE * len(cloud):
                return None
            return self._write(cloud, measurements, *placed, whole, planes)

    def _write(
        self,
        cloud: Cloud,
        measurements: Measurements,
        cells: np.ndarray,
        occupied: np.ndarray,
        whole: bool,
        planes: PlaneSink,
    ) -> Placement:
        """`whole` says that the cloud is organised, so that points with no range have cells too."""
        model, profile = self.model, self.profile
        assert profile
        mask, ranged, void = occupied, cells, NoReturnFill.NONE
        if whole:
            ranged = np.where(measurements.rows < 0, np.int32(-1), cells)
            mask = np.zeros(occupied.size + 1, bool)
            mask[ranged] = True
            mask, void = mask[:-1].reshape(occupied.shape), void_of(cloud, measurements.rows)
        steps = choose_steps(model, profile, measurements, cloud.bound)
        scan, ranges = quantise(model, profile, steps, measurements, ranged, mask)
        head = Head(scan, void, measurements.motion, bool(model.decimals) and not steps.bound)
        write_head(planes, head, model)
        taken = None if np.count_nonzero(occupied) == len(cells) else np.flatnonzero(cells >= 0)
        cells = cells if taken is None else cells[taken]
        write_order(planes, model, occupied, cells)
        planes.ranges(ranges, self._grid(scan))
        for plane in (scan.turns, scan.lateral_deviations, scan.vertical_deviations):
            if plane is not None:
                planes.image(Role.DEPARTURE, plane, mask, centred=True)
        measured = gathered(cast(model, scan, ranges), cells)
        signs = 0
        if void:
            signs = void_signs(cloud.xyz, measured, at_cells(mask, cells))
            planes.raw(Role.ROUNDING, Packer().count(signs))
        if head.rounded:
            actual = measurements.measured if taken is None else measurements.measured.take(taken, axis=1)
            write_rounding(planes, measured, actual, model.decimals)
        return replace(self._placement(head, ranges, cells, occupied, measured, signs), taken=taken)

    def join(self, count: int, planes: PlaneSource) -> Placement:
        model = self.model
        head, flags = read_head(planes, count, model)
        mask = head.cells.mask
        occupied = np.ones(mask.shape, bool) if head.void else mask
        require(np.count_nonzero(occupied) == count, "a mask does not have a cell for each point")
        cells = read_order(planes, model, occupied)
        ranges = planes.ranges(self._grid(head.cells))
        turns, lateral_deviations, vertical_deviations = (
            narrow(planes.image(Role.DEPARTURE, mask, centred=True)) if present else None for present in flags
        )
        head = replace(
            head,
            cells=replace(
                head.cells, turns=turns, lateral_deviations=lateral_deviations, vertical_deviations=vertical_deviations
            ),
        )
        with np.errstate(all="ignore"):
            measured = gathered(cast(model, head.cells, ranges), cells)
            signs = planes.raw(Role.ROUNDING).count((1 << SIGN_BITS) - 1) if head.void else 0
            if head.rounded:
                read_rounding(planes, measured, model.decimals)
            return self._placement(head, ranges, cells, occupied, measured, signs)

    def _grid(self, scan: Cells) -> Grid:
        return Grid(scan.mask, scan.stride * self.model.range_unit, Surface(self.model, scan))

    def _placement(
        self, head: Head, ranges: np.ndarray, cells: np.ndarray, occupied: np.ndarray, measured: np.ndarray, signs: int
    ) -> Placement:
        model, scan, xyz = self.model, head.cells, measured
        if head.motion:
            xyz = head.motion.applied(xyz, _moments(model, scan, head.motion, xyz, cells))
        if model.mount is not None:
            xyz = posed(xyz, model.mount)
        if head.void in (NoReturnFill.ZERO, NoReturnFill.NAN):
            fill_voids(xyz, measured, at_cells(scan.mask, cells), head.void, signs)
        return Placement(
            cells, xyz, occupied, self._grid(scan), ranges, partial(_azimuths, model, scan), model.staggers
        )


def _azimuths(model: Calibration, scan: Cells) -> np.ndarray:
    whole = np.floor(model.lasers[PHASE] + 0.5).astype(np.int64)[:, None]
    turns = np.zeros(scan.mask.shape, np.int32) if scan.turns is None else scan.turns
    return (model.by_row(scan.firings) + whole + turns) % model.azimuth_steps


def _moments(model: Calibration, scan: Cells, motion: Motion, xyz: np.ndarray, cells: np.ndarray) -> np.ndarray:
    if motion.time_source == TimeSource.POINT_AZIMUTH:
        return azimuth_turns(xyz)
    if motion.ticks is None:
        return model.by_row(firing_moments(motion.time_source, scan.firings, model.azimuth_steps)).take(
            cells, mode="wrap"
        )
    by_firing, by_row = np.split(motion.ticks.astype(np.int64), [len(scan.firings)])
    return (model.by_row(by_firing) + by_row[:, None]).take(cells, mode="wrap") * motion.tick
