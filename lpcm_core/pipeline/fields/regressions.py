"""Predicts a field that repeats the grid: a row term, a firing term and a multiple of a driver (spec/fields.md)."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ...contracts import Placement
from ...kit.jit import i32, kernel, u32
from ...kit.lattice import sample_of
from ...kit.moving import at_cells
from ...kit.wire import Cursor, Packer
from ..bits import rounded
from ..planes import PlaneReader, PlaneWriter

INT64 = np.dtype(np.int64)
ENOUGH_VOTES = 48  # a term with this lead is settled, and later points are not asked
FINE = 1 / 8  # of a unit of the field: the precision of terms that are not whole numbers


class Terms(NamedTuple):
    keys: np.ndarray  # each point's row, or its firing
    terms: np.ndarray  # one for each row, or for each firing


class Regressor(IntEnum):
    NONE = 0
    RANGE = 1
    AZIMUTH = 2
    FALLOFF = 3  # an earlier field times the range squared


@dataclass(frozen=True)
class Regression:
    real: bool = False  # it predicts the float itself, not its integer
    by_firing: bool = False
    rolled: bool = False  # each row has its own first firing, which the geometry does not show
    regressor: Regressor = Regressor.NONE
    source: int = 0  # for FALLOFF, the earlier column
    slope: float = 0.0

    def pack(self, packer: Packer) -> None:
        packer.count(self.real + 2 * self.by_firing + 4 * self.rolled + 8 * self.regressor)
        if self.regressor:
            packer.count(self.source).reals([self.slope])

    @classmethod
    def unpack(cls, cursor: Cursor) -> Regression:
        flags = cursor.count(31)
        source, slope = (cursor.count(), cursor.reals(1)[0]) if flags >> 3 else (0, 0.0)
        return cls(bool(flags & 1), bool(flags & 2), bool(flags & 4), Regressor(flags >> 3), source, slope)

    def drive(self, placement: Placement, earlier: Mapping[int, np.ndarray]) -> np.ndarray:
        """The driver's value for each point."""
        plane = (
            (placement.azimuths and placement.azimuths()) if self.regressor == Regressor.AZIMUTH else placement.ranges
        )
        if plane is None or not self.regressor:
            return np.zeros(len(placement.cells))
        values = at_cells(plane, placement.cells).astype(np.float64)
        return (
            values * values * at_cells(earlier[self.source], placement.cells)
            if self.regressor == Regressor.FALLOFF
            else values
        )


@kernel
def _keys(cells: np.ndarray, columns: int, rolls: np.ndarray, rows: np.ndarray, firings: np.ndarray) -> None:
    """Each point's row, counted through the layers, and its firing. `rolls` has one entry for each such row."""
    for i in range(len(cells)):
        rows[i] = i32((cells[i] + 0.5) * (1 / columns))
    for i in range(len(cells)):
        firing = i32(cells[i] - rows[i] * columns - rolls[u32(rows[i])])
        firings[i] = firing + columns if firing < 0 else firing


def keys_of(placement: Placement, rolls: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    layers, height, columns = placement.occupied.shape
    if rolls is None:
        rolls = np.zeros(height, np.int64) if placement.staggers is None else placement.staggers
    rows, firings = np.empty((2, len(placement.cells)), np.int32)
    _keys(placement.cells, columns, np.tile(rolls.astype(np.int64) % columns, layers), rows, firings)
    return rows, firings


@kernel
def _consensus(
    values: np.ndarray, units: np.ndarray, usual: float, keys: np.ndarray, less: Terms, work: np.ndarray
) -> None:
    """Set work[0] to the value, less its other term, that most points of each key agree on. NaN values abstain.

    A majority vote finds the value, and the mean of those who agree refines it. `work` is (4, keys) zeros.
    """
    terms, votes, sums, weights = work[0], work[1], work[2], work[3]
    for i in range(len(values)):
        key = u32(keys[i])
        if votes[key] >= ENOUGH_VOTES:
            continue
        value = values[i] - less.terms[u32(less.keys[i])]
        if value != value:
            continue
        if votes[key] <= 0:
            terms[key], sums[key], weights[key] = value, 0.0, 0.0
        if abs(value - terms[key]) <= 1.5 * (units[i] + usual):
            weight = 1 / (units[i] * units[i] + usual * usual)
            votes[key], sums[key], weights[key] = (
                votes[key] + 1,
                sums[key] + weight * (value - terms[key]),
                weights[key] + weight,
            )
        else:
            votes[key] -= 1
    for key in range(len(terms)):
        terms[key] += sums[key] / weights[key] if weights[key] else np.nan


@kernel
def _predict(base: float, quantum: float, by_row: Terms, by_firing: Terms, driven: np.ndarray) -> None:
    """Add the int64 terms to `driven`."""
    for i in range(len(driven)):
        count = by_row.terms[u32(by_row.keys[i])] + by_firing.terms[u32(by_firing.keys[i])]
        driven[i] = base + (quantum * count + driven[i])


def _filled(terms: np.ndarray) -> np.ndarray:
    """Terms that no point has, made cheap to store."""
    known = np.flatnonzero(np.isfinite(terms))
    return np.interp(np.arange(len(terms)), known, terms[known]) if len(known) else np.zeros(len(terms))


def _first_firings(values: np.ndarray, placement: Placement) -> np.ndarray:
    plane = np.full(placement.occupied.shape, np.inf)
    plane.ravel()[placement.cells] = np.nan_to_num(values, nan=np.inf)
    return plane[0].argmin(axis=1)


def write_trend(
    planes: PlaneWriter,
    role: int,
    regression: Regression,
    values: np.ndarray,
    units: np.ndarray,
    placement: Placement,
    earlier: Mapping[int, np.ndarray],
) -> np.ndarray:
    """Fit the terms to float64 `values`, each known to its unit, and write them. Returns the prediction."""
    layers, height, columns = placement.occupied.shape
    rolls = _first_firings(values, placement) if regression.rolled else None
    rows, firings = keys_of(placement, rolls)
    driven = regression.slope * regression.drive(placement, earlier)
    base = float(np.append(sample_of(values)[np.abs(sample_of(values)) < 1e100], 0)[0])
    rest, unit = values - base, float(np.median(sample_of(units)))
    rest -= driven

    def agreed(keys: np.ndarray, size: int, less: Terms) -> Terms:
        _consensus(rest, units, unit, keys, less, work := np.zeros((4, size)))
        return Terms(keys, work[0])

    by_firing = Terms(firings, np.zeros(columns))
    if regression.by_firing:
        by_row = Terms(rows, np.full(layers * height, np.nan))
        by_row.terms[np.bincount(sample_of(rows, 8192)).argmax()] = 0  # the fullest row sets the firings' terms
        for _ in range(2):
            by_firing = agreed(firings, columns, by_row)
            by_row = agreed(rows, layers * height, by_firing)
        by_firing = agreed(firings, columns, by_row)
    by_row = agreed(rows, layers * height, by_firing)
    terms = np.concatenate([_filled(by_row.terms), _filled(by_firing.terms)])
    whole = not regression.real and np.mean(np.abs(terms - np.rint(terms)) < FINE) > 0.9
    quantum = 1.0 if whole else float(np.clip(np.nan_to_num(unit * FINE), 1e-100, 1e100))
    counts = np.split(rounded(terms / quantum, INT64), [layers * height])
    steps = np.diff(counts[1], prepend=0)
    usual = int(np.median(steps)) if regression.by_firing and np.abs(steps).max() < 1 << 52 else 0
    planes.raw(role, Packer().reals([base, quantum]).integers([usual]))
    if rolls is not None:
        planes.list(role, np.diff(rolls, prepend=0))
    planes.list(role, np.diff(counts[0], prepend=0))
    if regression.by_firing:
        planes.list(role, steps - usual)
    _predict(base, quantum, Terms(rows, counts[0]), Terms(firings, counts[1] * regression.by_firing), driven)
    return driven


def read_trend(
    planes: PlaneReader, role: int, regression: Regression, placement: Placement, earlier: Mapping[int, np.ndarray]
) -> np.ndarray:
    layers, height, columns = placement.occupied.shape
    head = planes.raw(role)
    (base, quantum), (usual,) = head.reals(2), head.integers(1)
    rows, firings = keys_of(placement, np.cumsum(planes.list(role, height), dtype=INT64) if regression.rolled else None)
    by_row = np.cumsum(planes.list(role, layers * height), dtype=INT64)
    steps = planes.list(role, columns) + np.int64(usual) if regression.by_firing else np.zeros(columns, INT64)
    driven = regression.slope * regression.drive(placement, earlier)
    _predict(base, quantum, Terms(rows, by_row), Terms(firings, np.cumsum(steps)), driven)
    return driven
