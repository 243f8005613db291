"""Skews an image into a wave of (steps, lanes), in which row r is a lane two columns behind row r - 1.

A cell is predicted from those to its left, above and above right. After the skew all of those lie in earlier steps. So
the lanes of one step do not wait for each other, and fill vectors. Idle lanes fill up the last vector.

Both ways move a square of LANES rows and LANES steps at a time, which is transposed in registers.
"""

import numpy as np

from lpcm_core.kit.jit import inline, kernel
from lpcm_core.kit.vectors import LANES, Vector, lane_numbers, load, load_transposed, spread, store, transposed, where

LAG = 2
TILE = 64  # steps that are moved together, so that both sides stay in the cache


def wave_shape(shape: tuple[int, ...], vector: int = LANES) -> tuple[int, int]:
    """(steps, lanes) for an image of (rows, columns), in vectors of so many lanes."""
    rows, columns = shape
    return columns + LAG * (rows - 1), rows + -rows % vector


def skewed(plane: np.ndarray, outside: int = 0, wave: np.ndarray | None = None) -> np.ndarray:
    """An int32 or bool plane as a wave, which has `outside` wherever a lane has no cell."""
    if wave is None:
        wave = np.empty(wave_shape(plane.shape), plane.dtype)
    _skew(plane if plane.flags.carray else plane.copy(), outside, wave)
    return wave


def unskewed(wave: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A wave of 32-bit numbers as a plane."""
    plane = np.empty(shape, wave.dtype)
    unskew(wave.view(np.int32), plane.view(np.int32))
    return plane


@inline
def _is_inside(plane: np.ndarray, row: int, step: int) -> bool:
    """Whether each of the square's rows has a cell at each of its steps."""
    last_row = min(row + LANES, len(plane)) - 1
    return step >= LAG * last_row and step + LANES - LAG * row <= plane.shape[1]


@inline
def _is_outside(plane: np.ndarray, row: int, step: int) -> bool:
    """Whether the square has no cell."""
    return row >= len(plane) or step + LANES <= LAG * row or step >= plane.shape[1] + LAG * (row + LANES)


@inline
def _line_start(plane: np.ndarray, row: int, step: int) -> int:
    """The flat cell of a row at a step. An idle lane repeats the last row."""
    return min(row, len(plane) - 1) * (plane.shape[1] - LAG) + step


@inline
def _line(plane: np.ndarray, row: int, step: int) -> Vector:
    return load(plane, _line_start(plane, row, step)).astype(np.int32)


@kernel
def _skew(plane: np.ndarray, outside: int, wave: np.ndarray) -> None:
    """wave[column + LAG * row, row] = plane[row, column]."""
    rows, columns = plane.shape
    steps, lanes = wave.shape
    for tile in range(0, steps, TILE):
        for row in range(0, lanes, LANES):
            is_row = lane_numbers() + row < rows
            for step in range(tile, min(tile + TILE, steps), LANES):
                if _is_outside(plane, row, step):
                    for at in range(step, min(step + LANES, steps)):
                        store(wave, at * lanes + row, spread(outside))
                    continue
                if not _is_inside(plane, row, step):
                    for lane in range(row, row + LANES):
                        for at in range(step, min(step + LANES, steps)):
                            column = at - LAG * lane
                            wave[at, lane] = plane[lane, column] if lane < rows and 0 <= column < columns else outside
                    continue
                square = transposed((
                    _line(plane, row, step), _line(plane, row + 1, step),
                    _line(plane, row + 2, step), _line(plane, row + 3, step),
                    _line(plane, row + 4, step), _line(plane, row + 5, step),
                    _line(plane, row + 6, step), _line(plane, row + 7, step),
                ))  # fmt: skip
                for later in range(LANES):
                    store(wave, (step + later) * lanes + row, where(is_row, square[later], outside))


@kernel
def unskew(wave: np.ndarray, plane: np.ndarray) -> None:
    """plane[row, column] = wave[column + LAG * row, row], for an int32 plane."""
    rows, columns = plane.shape
    steps, lanes = wave.shape
    for tile in range(0, steps, TILE):
        for row in range(0, rows, LANES):
            for step in range(tile, min(tile + TILE, steps), LANES):
                if not _is_inside(plane, row, step):
                    for lane in range(row, min(row + LANES, rows)):
                        for column in range(max(step - LAG * lane, 0), min(step + LANES - LAG * lane, columns)):
                            plane[lane, column] = wave[column + LAG * lane, lane]
                    continue
                square = load_transposed(wave, step * lanes + row, lanes)
                for lower in range(LANES - 1, -1, -1):  # upwards, so that the last row overwrites the idle lanes
                    store(plane, _line_start(plane, row + lower, step), square[lower])
