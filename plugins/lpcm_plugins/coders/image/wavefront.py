"""Skews an image into a wave of (steps, lanes), in which row r is a lane two columns behind row r - 1.

A cell is predicted from those to its left, above and above right. After the skew all of those lie in earlier steps. So
the lanes of one step do not wait for each other, and fill vector registers.
"""

import numpy as np

from lpcm_core.kit.jit import kernel, u32

LAG = 2
TILE = 64  # columns moved together, so that both sides stay in the cache


def wave_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    """(steps, lanes) for an image of (rows, columns)."""
    rows, columns = shape
    return columns + LAG * (rows - 1), rows


def skewed(plane: np.ndarray, wave: np.ndarray | None = None) -> np.ndarray:
    """The plane as a wave, with 0 before and after each row. A `wave` that is given keeps what it has there."""
    if wave is None:
        wave = np.zeros(wave_shape(plane.shape), plane.dtype)
    _skew(np.require(plane, requirements=["C", "W"]), wave)
    return wave


def unskewed(wave: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    plane = np.empty(shape, wave.dtype)
    _unskew(wave, plane)
    return plane


@kernel
def _skew(plane: np.ndarray, wave: np.ndarray) -> None:
    """wave[column + LAG * row, row] = plane[row, column]. The wave may have more lanes than the plane has rows."""
    rows, columns = plane.shape
    lanes = wave.shape[1]
    flat = wave.reshape(wave.size)
    for start in range(0, columns, TILE):
        for row in range(rows):
            line = plane[row, start : start + TILE]
            first = (start + LAG * row) * lanes + row
            for j in range(len(line)):
                flat[u32(first + j * lanes)] = line[j]


@kernel
def _unskew(wave: np.ndarray, plane: np.ndarray) -> None:
    """plane[row, column] = wave[column + LAG * row, row]."""
    rows, columns = plane.shape
    flat = wave.reshape(wave.size)
    for start in range(0, columns, TILE):
        for row in range(rows):
            line = plane[row, start : start + TILE]
            first = (start + LAG * row) * rows + row
            for j in range(len(line)):
                line[j] = flat[u32(first + j * rows)]
