"""Chooses a coding for each field, by coding one scan in several ways.

The search is greedy, from the quickest coding to the slowest. Each candidate is really coded, and must beat the best so
far by a margin, since every later scan pays for it in time.
"""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...contracts import Placement
from ...kit.lattice import sample_of
from ...kit.moving import scatter
from ...kit.statistics import quantile
from ..bits import widened
from ..planes import PlaneWriter
from .coding import RANGES, FieldCoding, FieldWriter, is_constant
from .mappings import Decimals, find_mapping
from .regressions import Regression, Regressor

FREE_BITS = 0.01  # a point: a field this cheap needs no further search
INFORMATIVE_BITS = 10 * FREE_BITS  # a point: a field this dear may tell something about later ones
GAIN = 0.985  # a slower coding must be at most this share of the size
CANDIDATE_FIELDS = 4  # how many earlier fields are tried as help
MOST_HELPERS = 2  # how many of them one field takes
SEARCHED_FIELDS = 24  # the others keep the plain coding, which also bounds how deeply fields depend on each other
SLOPE_SAMPLE = 4096
RISING_SHARE = 0.9  # of neighbours
SLOPE_SCATTER = 0.2  # of the slope: if neighbours disagree by more, there is no one slope


def choose_codings(columns: Sequence[np.ndarray], placement: Placement, planes: PlaneWriter) -> tuple[FieldCoding, ...]:
    """A coding for each column of the placed points."""
    fields = FieldWriter(planes.trial(), placement)
    codings = [FieldCoding()] * len(columns)
    varying = [index for index, values in enumerate(columns) if not is_constant(values)]
    informative: list[int] = []  # latest first
    for index in varying[:SEARCHED_FIELDS]:
        values = columns[index]
        search = _Search(index, values, fields)
        search.run(informative[:CANDIDATE_FIELDS])
        codings[index] = search.best
        fields.write(index, values, search.best)
        if not search.best.regression and 8 * search.size > INFORMATIVE_BITS * len(values):
            informative.insert(0, index)
    return tuple(codings)


class _Search:
    """The best coding of one column so far, and its size in bytes."""

    def __init__(self, index: int, values: np.ndarray, fields: FieldWriter) -> None:
        self._index = index
        self._values = values
        self._fields = fields
        self._mapping = find_mapping(values)
        self.best = FieldCoding(self._mapping)
        self.size = self._cost(self.best)

    def run(self, sources: Sequence[int]) -> None:
        """`sources` are the earlier columns that may help."""
        has_no_returns = np.count_nonzero(self._fields.placement.grid.mask) < len(self._values)
        with np.errstate(all="ignore"):
            if has_no_returns:
                self._try([FieldCoding(self._mapping, apart=True)])
            self._try_regressions(self._regressions(sources), apart=bool(has_no_returns))
            if has_no_returns:
                self._try_no_returns_together()
            if self._values.itemsize in (2, 4) and not isinstance(self._mapping, Decimals):
                self._try([FieldCoding(bytewise=True)])
            self._try_helpers([*sources, RANGES])

    def _try_regressions(self, regressions: Iterable[Regression], apart: bool) -> None:
        self._try(FieldCoding(self._mapping, regression, apart=apart) for regression in regressions)

    def _try_no_returns_together(self) -> None:
        """A time or a ring number goes on through the points that have no range."""
        if self.best.apart and self.best.regression:
            self._try([replace(self.best, apart=False)])
        else:
            of_grid_alone = (regression for regression in self._regressions(()) if not regression.regressor)
            self._try_regressions(of_grid_alone, apart=False)

    def _try_helpers(self, columns: Sequence[int]) -> None:
        for column in columns:
            if not self.best.bytewise and len(self.best.earlier) < MOST_HELPERS:
                self._try([replace(self.best, earlier=(*self.best.earlier, column))])

    def _try(self, codings: Iterable[FieldCoding]) -> None:
        if self._is_free():
            return
        for coding in codings:
            size = self._cost(coding)
            if size < GAIN * self.size:
                self.best, self.size = coding, size
            if self._is_free():
                return

    def _is_free(self) -> bool:
        return 8 * self.size < FREE_BITS * len(self._values)

    def _cost(self, coding: FieldCoding) -> int:
        trial = self._fields.trial()
        trial.write(self._index, self._values, coding)
        return trial.planes.size

    def _regressions(self, sources: Sequence[int]) -> Iterator[Regression]:
        """Those on the column's integers, and for floats that lie on no lattice also those on the floats themselves."""
        yield from self._regressions_on(self._mapping.indices(self._values), Regression(), sources)
        if self._values.dtype.kind == "f" and not isinstance(self._mapping, Decimals):
            yield from self._regressions_on(self._values, Regression(real=True), sources)

    def _regressions_on(self, values: np.ndarray, by_row: Regression, sources: Sequence[int]) -> Iterator[Regression]:
        placement = self._fields.placement
        yield by_row

        left, right = self._neighbours  # they share their row's term, so their difference has none
        rises = widened(values.take(right)) - widened(values.take(left))
        with_regressors = [
            replace(by_row, regressor=Regressor.RANGE),
            replace(by_row, regressor=Regressor.AZIMUTH),
            *(replace(by_row, regressor=Regressor.FALLOFF, source=source) for source in sources),
        ]
        for regression in with_regressors:
            regressor = regression.regressor_values(placement, self._fields.coded)
            if slope := _slope(rises, regressor.take(right) - regressor.take(left)):
                yield replace(regression, slope=slope)
                round_slope = float(f"{slope:.3g}")  # a driver's constant, such as 0.002 m a unit
                if round_slope != slope:
                    yield replace(regression, slope=round_slope)

        if self._rows_rise_alike(values):
            yield replace(by_row, by_firing=True)
        if placement.occupied.all() and np.mean(rises >= 0) > RISING_SHARE:  # a time
            yield replace(by_row, by_firing=True, rolled=True)

    @functools.cached_property
    def _points(self) -> np.ndarray:
        """(rows through the layers, columns): the point in each cell, or -1."""
        placement = self._fields.placement
        points = np.full(placement.occupied.shape, -1, np.int32)
        scatter(np.arange(len(placement.cells), dtype=np.int32), placement.cells, points.ravel())
        return points.reshape(-1, points.shape[2])

    @functools.cached_property
    def _neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        """A sample of the points, and the next along the rows of each."""
        along_rows = self._points[self._points >= 0]
        return sample_of(along_rows[:-1], SLOPE_SAMPLE), sample_of(along_rows[1:], SLOPE_SAMPLE)

    def _rows_rise_alike(self, values: np.ndarray) -> bool:
        """Whether, from one firing to a far one, the values of neighbouring rows mostly change by about as much."""
        staggers = self._fields.placement.staggers
        height, columns = self._points.shape
        rows, firings = np.divmod(sample_of(np.arange((height - 1) * columns), SLOPE_SAMPLE), columns)
        rows = np.array([rows, rows, rows + 1, rows + 1])
        firings = np.array([firings, firings + columns // 16] * 2)
        if staggers is not None:
            firings += staggers.take(rows, mode="wrap")
        corners = self._points[rows, firings % columns]
        before, after, next_before, next_after = widened(values.take(corners[:, (corners >= 0).all(axis=0)]))
        rise, next_rise = after - before, next_after - next_before
        are_alike = np.abs(rise - next_rise) <= SLOPE_SCATTER * np.abs(rise)
        return bool(2 * np.count_nonzero(are_alike) >= len(are_alike))


def _slope(rise: np.ndarray, run: np.ndarray) -> float:
    """The median slope of a field on a regressor between neighbouring points, or 0 if there is no one slope.

    Only the tenth with the longest run count, since rounding spoils the slope of a short one.
    """
    long_run = max(quantile(np.abs(run), 0.9), 1)
    counts = (np.abs(run) >= long_run) & np.isfinite(rise)
    if not counts.any():
        return 0.0
    slopes = rise[counts] / run[counts]
    slope = float(np.median(slopes))
    is_storable = 0 < abs(slope) < 1e90
    if not is_storable or np.median(np.abs(slopes - slope)) > SLOPE_SCATTER * abs(slope):
        return 0.0
    return slope
