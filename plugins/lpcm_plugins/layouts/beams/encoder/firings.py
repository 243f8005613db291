"""Sorts a scan's points into firings, which are the grid's columns.

In an organised cloud a point's index tells its firing. Otherwise the points of one firing share an azimuth, once each
laser's phase is taken off; or else a firing ends where the driver's sequence of lasers starts again.

Azimuths are in steps. A point with no return, or on no ray, has the row -1 and the firing -1.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from lpcm_core.kit.jit import i32, i64, kernel, u32

from ..calibration import Calibration
from .locating import SphericalPoints

LONGEST_SWEEP = 3  # turns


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


class Rays(NamedTuple):
    """Of each point of an organised cloud."""

    rows: np.ndarray
    firings: np.ndarray


def is_organised(model: Calibration, keying: Keying, count: int) -> bool:
    ray_copies, firing_copies = keying.echoes
    return keying.key == Key.INDEX and count % (model.rows * ray_copies * firing_copies) == 0


def organised(model: Calibration, keying: Keying, count: int) -> Rays:
    """Points go group by group, then firing by firing, then laser by laser. Echoes repeat a firing, or a ray."""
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
    elif keying.key == Key.ORDER:
        places = np.argsort(model.sequence).astype(np.int32)
        count = _number_by_order(rows, spherical.azimuths, places, numbers)
    else:
        first_azimuths = _number_by_azimuth(model, keying, rows, spherical.azimuths, numbers)
        if keying.shares_azimuths:
            return Firings(numbers, first_azimuths)
        count = len(first_azimuths)
    means = mean_azimuths(np.where(rows < 0, -1, numbers), count, spherical, model.azimuth_steps)
    return Firings(numbers, np.rint(means).astype(np.int64).astype(np.int32))


def mean_azimuths(numbers: np.ndarray, count: int, spherical: SphericalPoints, azimuth_steps: int) -> np.ndarray:
    """Each firing's azimuth, unrounded. One with no point is placed between its neighbours."""
    sums = np.zeros((3, count))
    _sum_azimuths(numbers, spherical.azimuths, spherical.ranges, azimuth_steps, sums)
    seen = np.flatnonzero(sums[2])
    firsts, differences, weights = sums[:, seen]
    means = np.unwrap(firsts + differences / weights, period=azimuth_steps)
    return np.interp(np.arange(count), seen, means)


@kernel
def _sum_azimuths(
    numbers: np.ndarray, azimuths: np.ndarray, ranges: np.ndarray, azimuth_steps: int, sums: np.ndarray
) -> None:
    """`sums` is (3, firings) zeros: one azimuth of each firing, the weighted sum of differences from it, the weight.

    A far point weighs more, since its azimuth is surer.
    """
    firsts, differences, weights = sums[0], sums[1], sums[2]
    for i in range(len(numbers)):
        firing = numbers[i]
        if firing < 0:
            continue
        if weights[firing] == 0:
            firsts[firing] = azimuths[i]
        difference = azimuths[i] - firsts[firing]
        difference -= azimuth_steps * np.rint(difference / azimuth_steps)
        weight = abs(ranges[i]) + 1e-9
        differences[firing] += weight * difference
        weights[firing] += weight


@kernel
def _number_by_order(rows: np.ndarray, azimuths: np.ndarray, places: np.ndarray, numbers: np.ndarray) -> int:
    """Fill `numbers`, and return the count of firings. `places` is each row's place in the sequence of lasers."""
    firing, last_place, last_azimuth = -1, len(places), 0.0
    for i in range(len(rows)):
        numbers[i] = -1
        if rows[i] >= 0:
            place = places[rows[i]]
            is_echo = place == last_place and abs(azimuths[i] - last_azimuth) < 0.5
            firing += place <= last_place and not is_echo
            numbers[i] = firing
            last_place, last_azimuth = place, azimuths[i]
    return firing + 1


def _number_by_azimuth(
    model: Calibration, keying: Keying, rows: np.ndarray, azimuths: np.ndarray, numbers: np.ndarray
) -> np.ndarray:
    """Fill `numbers`, and return each firing's first azimuth. A key is a count of steps along the spin."""
    is_in_time_order = len(model.groups) == 1
    find_keys, turns = (_keys_in_time_order, LONGEST_SWEEP) if is_in_time_order else (_keys_within_turn, 1)
    origin = find_keys(azimuths, rows, model.azimuth_steps, keying.spin, numbers)
    table, first_keys = np.zeros((2, turns * model.azimuth_steps + 1), np.int32)
    count = _number_keys(numbers, keying.width, table, first_keys)
    return keying.spin * (first_keys[:count] + origin)


@kernel
def _keys_within_turn(azimuths: np.ndarray, rows: np.ndarray, azimuth_steps: int, spin: int, keys: np.ndarray) -> int:
    """Fill `keys` with steps from the first point, within one turn. Returns their origin."""
    origin = 0
    for i in range(len(rows)):
        if rows[i] >= 0:
            origin = spin * i64(np.rint(azimuths[i]))
            break
    for i in range(len(rows)):
        steps = spin * np.rint(azimuths[i]) - origin
        whole_turns = np.floor((steps + 0.5) * (1 / azimuth_steps))
        keys[i] = i32(steps - azimuth_steps * whole_turns) if rows[i] >= 0 else -1
    return int(origin)


@kernel
def _keys_in_time_order(azimuths: np.ndarray, rows: np.ndarray, azimuth_steps: int, spin: int, keys: np.ndarray) -> int:
    """Likewise, but whole turns count, since a scan may sweep more than one. A key may fall back a quarter turn."""
    quarter = azimuth_steps // 4
    origin, latest, has_started = 0, quarter, False
    for i in range(len(rows)):
        keys[i] = -1
        if rows[i] < 0:
            continue
        steps = spin * i64(np.rint(azimuths[i]))
        if not has_started:
            origin, has_started = steps - quarter, True
        key = steps - origin
        lowest = latest - quarter
        while key < lowest:
            key += azimuth_steps
        while key >= lowest + azimuth_steps:
            key -= azimuth_steps
        if key < 0:
            key += azimuth_steps
        elif key >= LONGEST_SWEEP * azimuth_steps:
            key -= azimuth_steps
        keys[i] = latest = key
    return int(origin)


@kernel
def _number_keys(keys: np.ndarray, width: int, table: np.ndarray, first_keys: np.ndarray) -> int:
    """Replace each key by its firing's number, list each firing's first key, and return their count.

    `table` is zeros, and has key k at k + 1. It first marks the keys in use, and then holds their firings.
    """
    for i in range(len(keys)):
        table[u32(keys[i] + 1)] = 1
    count = 0
    for key in range(len(table) - 1):
        if table[key + 1] and (not count or key - first_keys[count - 1] >= width):
            first_keys[count] = key
            count += 1
        table[key + 1] = count - 1
    table[0] = -1
    for i in range(len(keys)):
        keys[i] = table[u32(keys[i] + 1)]
    return count
