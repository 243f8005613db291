"""Sorts a scan's points into firings, which are the grid's columns.

In an organised cloud a point's index tells its firing. Otherwise the points of one firing share an azimuth, once each
laser's phase is taken off; or else a firing ends where the driver's sequence of lasers starts again.

Azimuths are in steps. A point with no return, or on no ray, has the row -1 and the firing -1.
"""

import functools
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from lpcm_core.kit.jit import i32, i64, inline, kernel, u32
from lpcm_core.kit.vectors import (
    LANES,
    Vector,
    bits_of,
    count_of,
    gather,
    lane_numbers,
    load_tail,
    maximum,
    minimum,
    packed,
    scatter,
    spread,
    store,
    store_tail,
    where,
)

from ..calibration import Calibration
from .locating import SphericalPoints

LONGEST_SWEEP = 3  # turns
FOLLOWED = 2  # vectors of points: after so many, the latest key is looked at
ORGANISED_SENSORS = 4  # whose rays are kept


class Key(Enum):
    """What tells a point's firing."""

    INDEX = auto()
    AZIMUTH = auto()
    ORDER = auto()


@dataclass(frozen=True)
class Keying:
    """How an encoder tells which firing a point belongs to: points with the same key share one."""

    key: Key
    spin: int = 1  # the sign of the change of azimuth with time
    width: int = 1  # by AZIMUTH: the steps that one firing may span
    echoes: tuple[int, int] = (1, 1)  # by INDEX: the copies of each ray, and of each firing

    @property
    def shares_azimuths(self) -> bool:
        """Whether all points of a firing have the very same step."""
        return self.key == Key.AZIMUTH and self.width == 1


@dataclass(frozen=True, eq=False)
class Firings:
    numbers: np.ndarray  # (N,) int32: each point's firing
    azimuths: np.ndarray  # (firings,) int32, without jumps of a whole turn
    are_shared: bool = False  # each point's nearest step is its firing's


class Rays(NamedTuple):
    """Of each point of an organised cloud."""

    rows: np.ndarray
    firings: np.ndarray


def is_organised(model: Calibration, keying: Keying, count: int) -> bool:
    ray_copies, firing_copies = keying.echoes
    return keying.key == Key.INDEX and count % (model.rows * ray_copies * firing_copies) == 0


@functools.lru_cache(maxsize=ORGANISED_SENSORS)
def organised(model: Calibration, keying: Keying, count: int) -> Rays:
    """Points go group by group, then firing by firing, then laser by laser. Echoes repeat a firing, or a ray.

    The arrays serve every scan of that size, so they must not be changed.
    """
    ray_copies, firing_copies = keying.echoes
    groups, group_size = len(model.groups), model.groups[0]
    firings = count // (model.rows * ray_copies * firing_copies)
    shape = (groups, firings, firing_copies, group_size, ray_copies)
    rows = model.sequence.reshape(groups, 1, 1, group_size, 1)
    numbers = np.arange(firings, dtype=np.int32).reshape(1, firings, 1, 1, 1)
    return Rays(np.broadcast_to(rows, shape).flatten(), np.broadcast_to(numbers, shape).flatten())


def find_firings(model: Calibration, keying: Keying, rows: np.ndarray, spherical: SphericalPoints) -> Firings:
    """At least one point must have a row."""
    numbers = np.empty(len(rows), np.int32)
    if keying.key == Key.INDEX:
        numbers = organised(model, keying, len(rows)).firings
        count = int(numbers[-1]) + 1
        if (shared := _shared_azimuths(numbers, count, rows, spherical, model.azimuth_steps)) is not None:
            return Firings(numbers, shared, are_shared=True)
    elif keying.key == Key.ORDER:
        places = np.argsort(model.sequence).astype(np.int32)
        count = _number_by_order(rows, spherical.azimuths, places, numbers)
    else:
        first_azimuths = _number_by_azimuth(model, keying, rows, spherical.azimuths, numbers)
        if keying.shares_azimuths:
            return Firings(numbers, first_azimuths, are_shared=True)
        count = len(first_azimuths)
    means = mean_azimuths(numbers, count, rows, spherical, model.azimuth_steps)
    return Firings(numbers, np.rint(means).astype(np.int64).astype(np.int32))


def mean_azimuths(
    numbers: np.ndarray, count: int, rows: np.ndarray, spherical: SphericalPoints, azimuth_steps: int
) -> np.ndarray:
    """Each firing's azimuth, unrounded, from the points that have a row.

    One with none is placed between its neighbours.
    """
    firsts = _some_azimuths(numbers, count, rows, spherical)
    sums = np.zeros((count + 1, 2))
    _sum_differences(numbers, rows, spherical.azimuths, spherical.ranges, azimuth_steps, firsts, sums)
    differences, weights = sums[:count].T
    return _along_sweep(firsts[:count] + differences / (weights + 1e-300), azimuth_steps)


def _shared_azimuths(
    numbers: np.ndarray, count: int, rows: np.ndarray, spherical: SphericalPoints, azimuth_steps: int
) -> np.ndarray | None:
    """Each firing's int32 azimuth, if all of its points are nearest to that one step."""
    firsts = np.rint(_some_azimuths(numbers, count, rows, spherical))
    if not _are_shared(numbers, rows, spherical.azimuths, azimuth_steps, firsts):
        return None
    return np.rint(_along_sweep(firsts[:count].astype(np.float64), azimuth_steps)).astype(np.int32)


def _some_azimuths(numbers: np.ndarray, count: int, rows: np.ndarray, spherical: SphericalPoints) -> np.ndarray:
    """That of one point of each firing, or NaN if it has none; and a spare entry, for the points that have no row."""
    firsts = np.full(count + 1, np.nan, spherical.azimuths.dtype)
    _note_azimuths(numbers, rows, spherical.azimuths, firsts)
    return firsts


def _along_sweep(azimuths: np.ndarray, azimuth_steps: int) -> np.ndarray:
    """The firings' azimuths without jumps of a whole turn, and with those that are NaN placed between the others."""
    seen = np.flatnonzero(~np.isnan(azimuths))
    unwrapped = azimuths[seen]
    unwrapped[1:] -= azimuth_steps * np.rint((unwrapped[1:] - unwrapped[:-1]) / azimuth_steps).cumsum()
    return unwrapped if len(seen) == len(azimuths) else np.interp(np.arange(len(azimuths)), seen, unwrapped)


@inline
def _firings_at(numbers: np.ndarray, rows: np.ndarray, i: int, spare: int) -> Vector:
    """A vector of the points' firings. One that has no row, or lies past the end, gets the spare one."""
    has_row = (load_tail(rows, i) >= 0) & (lane_numbers() < len(rows) - i)
    return where(has_row, load_tail(numbers, i), spare)


@inline
def _within_turn(steps: Vector, azimuth_steps: int) -> Vector:
    return steps - azimuth_steps * np.rint(steps * (1 / azimuth_steps))


@kernel
def _note_azimuths(numbers: np.ndarray, rows: np.ndarray, azimuths: np.ndarray, firsts: np.ndarray) -> None:
    for i in range(0, len(rows), LANES):
        scatter(firsts, _firings_at(numbers, rows, i, len(firsts) - 1), load_tail(azimuths, i))


@kernel
def _are_shared(
    numbers: np.ndarray, rows: np.ndarray, azimuths: np.ndarray, azimuth_steps: int, steps: np.ndarray
) -> bool:
    """Whether each point that has a row is nearest to its firing's step."""
    spare = len(steps) - 1
    for i in range(0, len(rows), LANES):
        firing = _firings_at(numbers, rows, i, spare)
        difference = _within_turn(load_tail(azimuths, i) - gather(steps, firing), azimuth_steps)
        if bits_of((firing != spare) & ~(abs(difference) < 0.5)):
            return False
    return True


@kernel
def _sum_differences(
    numbers: np.ndarray,
    rows: np.ndarray,
    azimuths: np.ndarray,
    ranges: np.ndarray,
    azimuth_steps: int,
    firsts: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add to each firing's two `sums` its points' weighted differences from its first azimuth, and their weights.

    A far point weighs more, since its azimuth is surer.
    """
    for i in range(0, len(rows), LANES):
        firing = _firings_at(numbers, rows, i, len(firsts) - 1)
        weight = abs(load_tail(ranges, i)) + 1e-9
        weighted = weight * _within_turn(load_tail(azimuths, i) - gather(firsts, firing), azimuth_steps)
        for lane in range(LANES):
            sums[u32(firing[lane]), 0] += weighted[lane]
            sums[u32(firing[lane]), 1] += weight[lane]


@kernel
def _number_by_order(rows: np.ndarray, azimuths: np.ndarray, places: np.ndarray, numbers: np.ndarray) -> int:
    """Fill `numbers`, and return the count of firings. `places` is each row's place in the sequence of lasers."""
    firing, last_place, last_azimuth = -1, len(places), 0.0
    for i in range(len(rows)):
        numbers[i] = -1
        if rows[i] >= 0:
            place = places[rows[i]]
            is_echo = place == last_place and abs(azimuths[i] - last_azimuth) < 0.5
            firing += (place <= last_place) & (not is_echo)
            numbers[i] = firing
            last_place, last_azimuth = place, azimuths[i]
    return firing + 1


def _number_by_azimuth(
    model: Calibration, keying: Keying, rows: np.ndarray, azimuths: np.ndarray, numbers: np.ndarray
) -> np.ndarray:
    """Fill `numbers`, and return each firing's first azimuth. A key is a count of steps along the spin."""
    turns = LONGEST_SWEEP if len(model.groups) == 1 else 1  # points in time order may sweep more than one
    origin, lowest, highest = _find_keys(azimuths, rows, model.azimuth_steps, keying.spin, turns, numbers)
    table = np.zeros(highest - lowest + 2, np.int32)
    first_keys = np.empty(len(table) + LANES, np.int32)
    count = _number_keys(numbers, lowest, keying.width, table, first_keys)
    return keying.spin * (first_keys[:count] + origin)


@kernel
def _find_keys(
    azimuths: np.ndarray, rows: np.ndarray, azimuth_steps: int, spin: int, turns: int, keys: np.ndarray
) -> tuple[int, int, int]:
    """Fill `keys` with steps from an origin, within so many turns. Returns the origin, the lowest key and the highest.

    With one turn they count from the first point. With more, a key may fall back a quarter turn from the latest.
    """
    first = 0
    while rows[first] < 0:
        first += 1
    slack = azimuth_steps // 4 if turns > 1 else 0
    origin = spin * i64(np.rint(azimuths[first])) - slack
    floor = 0  # of the turn that the next keys lie in
    lowest, highest = spread(i32(turns * azimuth_steps)), spread(i32(0))
    for i in range(0, len(rows), LANES):
        has_row = (load_tail(rows, i) >= 0) & (lane_numbers() < len(rows) - i)
        steps = where(has_row, spin * np.rint(load_tail(azimuths, i)) - origin, floor)
        key = (steps - azimuth_steps * np.floor((steps - floor + 0.5) * (1 / azimuth_steps))).astype(np.int32)
        key = minimum(maximum(key, 0), turns * azimuth_steps)
        store_tail(keys, i, where(has_row, key, -1))
        lowest, highest = where(has_row, minimum(key, lowest), lowest), where(has_row, maximum(key, highest), highest)
        if slack and i % (FOLLOWED * LANES) == 0 and bits_of(has_row):
            latest = packed(key, has_row)[0]
            floor = min(max(latest - slack, 0), (turns - 1) * azimuth_steps)
    least, most = lowest[0], highest[0]
    for lane in range(LANES):
        least, most = min(least, lowest[lane]), max(most, highest[lane])
    return origin, least, most


@kernel
def _number_keys(keys: np.ndarray, lowest: int, width: int, table: np.ndarray, first_keys: np.ndarray) -> int:
    """Replace each key by its firing's number, list each firing's first key, and return their count.

    `table` is zeros, with an entry for each key from the lowest, after one for -1. It first marks the keys in use, and
    then holds their firings.
    """
    for i in range(len(keys)):
        table[u32(max(keys[i] - lowest + 1, 0))] = 1
    table[0] = 0

    used = 0
    for entry in range(0, len(table), LANES):  # `first_keys` lists the entries in use, for now
        is_used = load_tail(table, entry) != 0
        store(first_keys, used, packed(lane_numbers() + entry, is_used))
        used += count_of(is_used)

    count, next_key = 0, lowest
    for index in range(used):
        entry = first_keys[index]
        key = entry - 1 + lowest
        starts_firing = key >= next_key
        first_keys[count] = key
        count += starts_firing
        next_key += starts_firing * (key + width - next_key)
        table[entry] = count - 1
    table[0] = -1

    for i in range(len(keys)):
        keys[i] = table[u32(max(keys[i] - lowest + 1, 0))]
    return count
