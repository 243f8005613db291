"""Predicts a field that repeats the grid (spec/fields.md, "Regressions"):

    value = base + its row's term + its firing's term + slope * regressor

A ring number is a term for each row. A time adds one for each firing. Some drivers also store the range or the azimuth
again, or an intensity times the range squared. Such fields fit exactly but for a few strays, which would spoil a least
squares fit. So each term is found by majority vote.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ...contracts import Placement
from ...kit.jit import i32, kernel, u32
from ...kit.lattice import sample_of
from ...kit.moving import at_cells
from ...kit.statistics import median
from ...kit.wire import LARGEST_REAL, Cursor, Packer, flags_of
from ..bits import rounded
from ..planes import PlaneReader, PlaneWriter

INT64 = np.dtype(np.int64)
ENOUGH_VOTES = 48  # a term with this lead is settled, and later points are not asked
AGREEMENT = 1.5  # two values agree if they differ by at most this times the sum of their precisions
FINE = 1 / 8  # of a unit of the field: the precision of terms that are not whole numbers
WHOLE_SHARE = 0.9  # if more of the terms are whole numbers, all are stored as such
ALTERNATIONS = 2  # rounds of fitting the firings' terms to the rows', and back
ROW_SAMPLE = 8192  # points that are enough to find the fullest row
REGRESSOR_SHIFT = 3  # in the stored flags, above `real`, `by_firing` and `rolled`


class Regressor(IntEnum):
    NONE = 0
    RANGE = 1
    AZIMUTH = 2
    FALLOFF = 3  # an earlier field times the range squared


@dataclass(frozen=True)
class Regression:
    """Which terms a prediction has. They are fitted to each scan anew, but for the slope."""

    real: bool = False  # it predicts the float itself, not its integer
    by_firing: bool = False
    rolled: bool = False  # each row has its own first firing, which the geometry does not show
    regressor: Regressor = Regressor.NONE
    source: int = 0  # for FALLOFF, the earlier column
    slope: float = 0.0

    def pack(self, packer: Packer) -> None:
        packer.count(flags_of(self.real, self.by_firing, self.rolled) | self.regressor << REGRESSOR_SHIFT)
        if self.regressor:
            packer.count(self.source).reals([self.slope])

    @classmethod
    def unpack(cls, cursor: Cursor) -> Regression:
        flags = cursor.count(most=31)
        real, by_firing, rolled = bool(flags & 1), bool(flags & 2), bool(flags & 4)
        regressor = Regressor(flags >> REGRESSOR_SHIFT)
        if not regressor:
            return cls(real, by_firing, rolled)
        return cls(real, by_firing, rolled, regressor, source=cursor.count(), slope=cursor.real())

    def regressor_values(self, placement: Placement, earlier: Mapping[int, np.ndarray]) -> np.ndarray:
        """The regressor of each point, as float64. `earlier` has the planes of earlier columns."""
        cells = placement.cells
        match self.regressor:
            case Regressor.RANGE:
                return at_cells(placement.ranges, cells).astype(np.float64)
            case Regressor.AZIMUTH if placement.azimuths:
                return at_cells(placement.azimuths(), cells).astype(np.float64)
            case Regressor.FALLOFF:
                ranges = at_cells(placement.ranges, cells).astype(np.float64)
                return ranges * ranges * at_cells(earlier[self.source], cells)
        return np.zeros(len(cells))


class Terms(NamedTuple):
    keys: np.ndarray  # int32: each point's row, counted through the layers; or its firing
    terms: np.ndarray  # one for each row, or for each firing


def write_terms(
    planes: PlaneWriter,
    role: int,
    regression: Regression,
    values: np.ndarray,
    units: np.ndarray,
    placement: Placement,
    earlier: Mapping[int, np.ndarray],
) -> np.ndarray:
    """Fit the terms to float64 `values`, each known to its unit, and write them. Returns the predictions.

    A value of NaN has no say.
    """
    rolls = _first_firings(values, placement) if regression.rolled else None
    rows, firings = _rows_and_firings(placement, rolls)
    predictions = regression.slope * regression.regressor_values(placement, earlier)

    base = _first_storable(values)
    unexplained = values - base
    unexplained -= predictions
    ballot = _Ballot(unexplained, units, usual_unit=median(sample_of(units)))
    row_terms, firing_terms = _fit_terms(ballot, rows, firings, placement, regression.by_firing)

    quantum = _quantum(np.concatenate([row_terms, firing_terms]), ballot.usual_unit, regression.real)
    row_counts = rounded(row_terms / quantum, INT64)
    firing_counts = rounded(firing_terms / quantum, INT64)
    firing_steps = np.diff(firing_counts, prepend=0)
    has_usual_step = regression.by_firing and np.abs(firing_steps).max() < 1 << 52
    usual_step = int(median(firing_steps)) if has_usual_step else 0

    planes.raw(role, Packer().reals([base, quantum]).integers([usual_step]))
    if rolls is not None:
        planes.list(role, np.diff(rolls, prepend=0))
    planes.list(role, np.diff(row_counts, prepend=0))
    if regression.by_firing:
        planes.list(role, firing_steps - usual_step)

    _add_terms(base, quantum, Terms(rows, row_counts), Terms(firings, firing_counts), predictions)
    return predictions


def read_terms(
    planes: PlaneReader, role: int, regression: Regression, placement: Placement, earlier: Mapping[int, np.ndarray]
) -> np.ndarray:
    """Read the terms. Returns the float64 predictions."""
    layers, height, columns = placement.occupied.shape
    head = planes.raw(role)
    base, quantum = head.reals(2)
    usual_step = np.int64(head.integer())

    rolls = np.cumsum(planes.list(role, height), dtype=INT64) if regression.rolled else None
    row_counts = np.cumsum(planes.list(role, layers * height), dtype=INT64)
    firing_counts = np.zeros(columns, INT64)
    if regression.by_firing:
        firing_counts = np.cumsum(planes.list(role, columns) + usual_step)

    rows, firings = _rows_and_firings(placement, rolls)
    predictions = regression.slope * regression.regressor_values(placement, earlier)
    _add_terms(base, quantum, Terms(rows, row_counts), Terms(firings, firing_counts), predictions)
    return predictions


@kernel
def _add_terms(base: float, quantum: float, by_row: Terms, by_firing: Terms, predictions: np.ndarray) -> None:
    """Add the base, and the int64 terms in quanta, to each point's float64 prediction."""
    for i in range(len(predictions)):
        count = by_row.terms[u32(by_row.keys[i])] + by_firing.terms[u32(by_firing.keys[i])]
        predictions[i] = base + (quantum * count + predictions[i])


def _rows_and_firings(placement: Placement, rolls: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """`rolls` is the column of each row's first firing, if the layout's own staggers are not to be used."""
    layers, height, columns = placement.occupied.shape
    if rolls is None:
        rolls = np.zeros(height, np.int64) if placement.staggers is None else placement.staggers
    rows, firings = np.empty((2, len(placement.cells)), np.int32)
    _split_cells(placement.cells, columns, np.tile(rolls.astype(np.int64) % columns, layers), rows, firings)
    return rows, firings


@kernel
def _split_cells(cells: np.ndarray, columns: int, rolls: np.ndarray, rows: np.ndarray, firings: np.ndarray) -> None:
    """Each point's row, counted through the layers, and its firing. `rolls` has one entry for each such row."""
    for i in range(len(cells)):
        rows[i] = i32((cells[i] + 0.5) * (1 / columns))  # a division that can be vectorised
    for i in range(len(cells)):
        firing = i32(cells[i] - rows[i] * columns - rolls[u32(rows[i])])
        firings[i] = firing + columns if firing < 0 else firing


def _first_firings(values: np.ndarray, placement: Placement) -> np.ndarray:
    """The column of each row's least value, which for a time is its first firing."""
    plane = np.full(placement.occupied.shape, np.inf)
    plane.ravel()[placement.cells] = np.nan_to_num(values, nan=np.inf)
    return plane[0].argmin(axis=1)


def _first_storable(values: np.ndarray) -> float:
    sample = sample_of(values)
    storable = sample[np.abs(sample) < LARGEST_REAL]
    return float(storable[0]) if len(storable) else 0.0


@dataclass(frozen=True, eq=False)
class _Ballot:
    """What the points have to say of the terms."""

    values: np.ndarray
    units: np.ndarray  # the precision of each value
    usual_unit: float

    def agreed(self, keys: np.ndarray, size: int, known: Terms) -> Terms:
        """A term for each of `size` keys, given the other kind of terms. It is NaN for a key with no points."""
        tallies = np.zeros((4, size))
        _vote(self.values, self.units, self.usual_unit, keys, known, tallies)
        return Terms(keys, tallies[0])


def _fit_terms(
    ballot: _Ballot, rows: np.ndarray, firings: np.ndarray, placement: Placement, has_firing_terms: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The terms of the rows and of the firings. Each kind is fitted given the other, starting from the fullest row."""
    layers, height, columns = placement.occupied.shape
    row_count = layers * height
    by_firing = Terms(firings, np.zeros(columns))
    if has_firing_terms:
        by_row = Terms(rows, np.full(row_count, np.nan))
        fullest_row = np.bincount(sample_of(rows, ROW_SAMPLE)).argmax()
        by_row.terms[fullest_row] = 0
        for _ in range(ALTERNATIONS):
            by_firing = ballot.agreed(firings, columns, by_row)
            by_row = ballot.agreed(rows, row_count, by_firing)
        by_firing = ballot.agreed(firings, columns, by_row)
    by_row = ballot.agreed(rows, row_count, by_firing)
    return _filled(by_row.terms), _filled(by_firing.terms)


@kernel
def _vote(
    values: np.ndarray, units: np.ndarray, usual_unit: float, keys: np.ndarray, known: Terms, tallies: np.ndarray
) -> None:
    """Set tallies[0] to the value, less its known term, that most points of each key agree on.

    Boyer and Moore's majority vote finds the value in one pass, and the weighted mean of those who agree refines it.
    `tallies` is (4, keys) zeros.
    """
    candidates, leads, sums, weights = tallies[0], tallies[1], tallies[2], tallies[3]
    for i in range(len(values)):
        key = u32(keys[i])
        if leads[key] >= ENOUGH_VOTES:
            continue
        value = values[i] - known.terms[u32(known.keys[i])]
        if np.isnan(value):
            continue
        if leads[key] <= 0:
            candidates[key] = value
            sums[key] = 0.0
            weights[key] = 0.0
        deviation = value - candidates[key]
        if abs(deviation) <= AGREEMENT * (units[i] + usual_unit):
            weight = 1 / (units[i] * units[i] + usual_unit * usual_unit)
            leads[key] += 1
            sums[key] += weight * deviation
            weights[key] += weight
        else:
            leads[key] -= 1
    for key in range(len(candidates)):
        candidates[key] += sums[key] / weights[key] if weights[key] else np.nan


def _filled(terms: np.ndarray) -> np.ndarray:
    """With the terms that no point has put on a line between their neighbours, which is cheap to store."""
    known = np.flatnonzero(np.isfinite(terms))
    return np.interp(np.arange(len(terms)), known, terms[known]) if len(known) else np.zeros(len(terms))


def _quantum(terms: np.ndarray, usual_unit: float, is_real: bool) -> float:
    """The step in which terms are stored."""
    if not is_real and np.mean(np.abs(terms - np.rint(terms)) < FINE) > WHOLE_SHARE:
        return 1.0
    return float(np.clip(np.nan_to_num(usual_unit * FINE), 1 / LARGEST_REAL, LARGEST_REAL))
