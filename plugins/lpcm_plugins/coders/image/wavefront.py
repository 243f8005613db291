"""Lays an image out so that all rows advance together: row r is two columns behind row r - 1."""

import numpy as np

from lpcm_core.kit.jit import kernel, u32

LAG = 2
TILE = 64  # columns moved together, so that both sides stay in the cache


@kernel
def _skew(plane: np.ndarray, wave: np.ndarray) -> None:
    (rows, columns), lanes = plane.shape, wave.shape[1]
    flat = wave.reshape(wave.size)
    for start in range(0, columns, TILE):
        for row in range(rows):
            line, at = plane[row, start : start + TILE], (start + LAG * row) * lanes + row
            for j in range(len(line)):
                flat[u32(at + j * lanes)] = line[j]


@kernel
def _unskew(wave: np.ndarray, plane: np.ndarray) -> None:
    rows, columns = plane.shape
    flat = wave.reshape(wave.size)
    for start in range(0, columns, TILE):
        for row in range(rows):
            line, at = plane[row, start : start + TILE], (start + LAG * row) * rows + row
            for j in range(len(line)):
                line[j] = flat[u32(at + j * rows)]


def wave_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    """(steps, lanes)."""
    return shape[1] + LAG * (shape[0] - 1), shape[0]


def skewed(plane: np.ndarray, wave: np.ndarray | None = None) -> np.ndarray:
    """The plane as (steps, lanes), with 0 before and after each row."""
    wave = np.zeros(wave_shape(plane.shape), plane.dtype) if wave is None else wave
    _skew(np.require(plane, requirements=["C", "W"]), wave)
    return wave


def unskewed(wave: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    plane = np.empty(shape, wave.dtype)
    _unskew(wave, plane)
    return plane
