"""Sorts a scan's points into firings and echoes. The decoder is told the result, not how it was found."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from lpcm_core.kit import limits
from lpcm_core.kit.jit import i32, i64, kernel, u32

from ..calibration import Calibration

LONGEST_SWEEP = 3  # turns
ECHO_SHARE = 0.002  # fewer repeats than this are left to the next layout, which is cheaper than a layer


class Key(Enum):
    """What tells a point's firing."""

    INDEX = auto()  # the cloud is organised
    AZIMUTH = auto()
    ORDER = auto()  # a firing ends where the lasers' sequence starts again


@dataclass(frozen=True)
class Keying:
    key: Key
    spin: int = 1  # the sign of the change of azimuth with time
    width: int = 1  # by AZIMUTH: the steps that one firing may span
    echoes: tuple[int, int] = (1, 1)  # by INDEX: the copies of each ray, and of each firing


@dataclass(frozen=True, eq=False)
class Firings:
    numbers: np.ndarray  # (N,) int32: each point's firing, or -1
    azimuths: np.ndarray  # (firings,) int32, in steps, without jumps of a whole turn


def organised(model: Calibration, keying: Keying, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The row and the firing of each point of an organised cloud."""
    groups, size, inner, outer = len(model.groups), model.groups[0], *keying.echoes
    shape = (groups, count // (model.rows * inner * outer), outer, size, inner)
    rows = np.broadcast_to(model.sequence.reshape(groups, 1, 1, size, 1), shape)
    return rows.flatten(), np.broadcast_to(np.arange(shape[1], dtype=np.int32)[:, None, None, None], shape).flatten()


def is_organised(model: Calibration, keying: Keying, count: int) -> bool:
    return keying.key == Key.INDEX and count % (model.rows * keying.echoes[0] * keying.echoes[1]) == 0


@kernel
def _sweep_keys(
    azimuths: np.ndarray, rows: np.ndarray, azimuth_steps: int, spin: int, timed: bool, keys: np.ndarray
) -> int:
    """Steps along the spin from an origin, which is returned. For points in time order, whole turns count."""
    origin, latest, started = 0, 0, False
    if not timed:  # the same keys, with no point waiting for the one before
        for i in range(len(rows)):
            if rows[i] >= 0:
                origin = spin * i64(np.rint(azimuths[i]))
                break
        for i in range(len(rows)):
            steps = spin * np.rint(azimuths[i]) - origin
            keys[i] = i32(steps - azimuth_steps * np.floor((steps + 0.5) * (1 / azimuth_steps))) if rows[i] >= 0 else -1
        return int(origin)
    for i in range(len(rows)):
        keys[i] = -1
        if rows[i] >= 0:
            steps = spin * i64(np.rint(azimuths[i]))
            if not started:
                origin, latest, started = steps - azimuth_steps // 4, azimuth_steps // 4, True
            key = steps - origin
            lowest = latest - azimuth_steps // 4
            while key < lowest:
                key += azimuth_steps
            while key >= lowest + azimuth_steps:
                key -= azimuth_steps
            key = (
                key + azimuth_steps if key < 0 else key - azimuth_steps if key >= LONGEST_SWEEP * azimuth_steps else key
            )
            keys[i] = latest = key
    return int(origin)


@kernel
def _number_keys(keys: np.ndarray, width: int, table: np.ndarray, firsts: np.ndarray) -> int:
    """Replace each key by its firing's number, and list each firing's first key. `table` is zeros."""
    for i in range(len(keys)):
        table[u32(keys[i] + 1)] = 1
    count = 0
    for key in range(len(table) - 1):
        if table[key + 1] and (not count or key - firsts[count - 1] >= width):
            firsts[count] = key
            count += 1
        table[key + 1] = count - 1
    table[0] = -1
    for i in range(len(keys)):
        keys[i] = table[u32(keys[i] + 1)]
    return count


@kernel
def _cut_sequence(rows: np.ndarray, azimuths: np.ndarray, places: np.ndarray, numbers: np.ndarray) -> int:
    """Number the firings by order. `places` is each row's place in the sequence. A repeat on one ray is an echo."""
    firing, place, azimuth = -1, len(places), 0.0
    for i in range(len(rows)):
        numbers[i] = -1
        if rows[i] >= 0:
            echo = places[rows[i]] == place and abs(azimuths[i] - azimuth) < 0.5
            firing += places[rows[i]] <= place and not echo
            numbers[i], place, azimuth = firing, places[rows[i]], azimuths[i]
    return firing + 1


@kernel
def _sum_azimuths(
    numbers: np.ndarray, azimuths: np.ndarray, ranges: np.ndarray, azimuth_steps: int, sums: np.ndarray
) -> None:
    """`sums` is (3, firings) zeros: one azimuth of each firing, the weighted sum of differences from it, the weight."""
    for i in range(len(numbers)):
        firing = numbers[i]
        if firing >= 0:
            if sums[2, firing] == 0:
                sums[0, firing] = azimuths[i]
            difference, weight = azimuths[i] - sums[0, firing], abs(ranges[i]) + 1e-9
            sums[1, firing] += weight * (difference - azimuth_steps * np.rint(difference / azimuth_steps))
            sums[2, firing] += weight


def mean_azimuths(
    numbers: np.ndarray, count: int, azimuths: np.ndarray, ranges: np.ndarray, azimuth_steps: int
) -> np.ndarray:
    """Each firing's azimuth, unrounded. One with no point is placed between its neighbours."""
    sums = np.zeros((3, count))
    _sum_azimuths(numbers, azimuths, ranges, azimuth_steps, sums)
    seen = np.flatnonzero(sums[2])
    means = np.unwrap(sums[0, seen] + sums[1, seen] / sums[2, seen], period=azimuth_steps)
    return np.interp(np.arange(count), seen, means)


def find_firings(
    model: Calibration, keying: Keying, rows: np.ndarray, azimuths: np.ndarray, ranges: np.ndarray
) -> Firings:
    """`rows` is -1 for a point with no return or no ray, and at least one point has both."""
    numbers = np.empty(len(rows), np.int32)
    if keying.key == Key.INDEX:
        numbers = organised(model, keying, len(rows))[1]
        count = int(numbers[-1]) + 1
    elif keying.key == Key.ORDER:
        count = _cut_sequence(rows, azimuths, np.argsort(model.sequence).astype(np.int32), numbers)
    else:
        timed = len(model.groups) == 1
        origin = _sweep_keys(azimuths, rows, model.azimuth_steps, keying.spin, timed, numbers)
        table, firsts = np.zeros((2, (LONGEST_SWEEP if timed else 1) * model.azimuth_steps + 1), np.int32)
        count = _number_keys(numbers, keying.width, table, firsts)
        if keying.width == 1:
            return Firings(numbers, keying.spin * (firsts[:count] + origin))
    means = mean_azimuths(np.where(rows < 0, -1, numbers), count, azimuths, ranges, model.azimuth_steps)
    return Firings(numbers, np.rint(means).astype(np.int64).astype(np.int32))


@kernel
def _stack(rows: np.ndarray, numbers: np.ndarray, starts: np.ndarray, depths: np.ndarray, cells: np.ndarray) -> int:
    """Give each point the lowest free layer of its ray. `depths` is (rows, columns) zeros. Returns the highest cell."""
    columns, flat, highest = depths.shape[1], depths.reshape(depths.size), -1
    for i in range(len(rows)):
        cell = -1
        if rows[i] >= 0:
            column = numbers[i] + starts[u32(rows[i])]
            ray = u32(rows[i] * columns + (column - columns if column >= columns else column))
            if flat[ray] < limits.GRID_LAYERS:
                cell = i64(ray) + i64(flat[ray]) * depths.size
                flat[ray] += 1
        cells[i], highest = cell, max(highest, cell)
    return highest


def find_cells(model: Calibration, rows: np.ndarray, firings: Firings) -> tuple[np.ndarray, np.ndarray] | None:
    """Each point's cell or -1, and the occupied cells; None if the grid would be too sparse."""
    shape = (model.rows, len(firings.azimuths))
    size = shape[0] * shape[1]
    if size > limits.grid_cells(len(rows)):
        return None
    depths, cells = np.zeros(shape, np.uint8), np.empty(len(rows), np.int32)
    layers = used = _stack(rows, firings.numbers, model.staggers % shape[1], depths, cells) // size + 1
    while layers > 1 and np.count_nonzero(depths >= layers) < ECHO_SHARE * len(rows):
        layers -= 1
    if layers < used:
        cells[cells >= layers * size] = -1
    occupied = depths > np.arange(layers, dtype=np.uint8)[:, None, None]
    return (cells, occupied) if occupied.size <= limits.grid_cells(int(np.count_nonzero(occupied))) else None
