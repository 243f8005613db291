"""Gives each point its cell. Its row and firing tell its ray, and points on one ray are echoes, stacked in layers."""

import functools

import numpy as np

from lpcm_core.kit import limits
from lpcm_core.kit.jit import i32, kernel, u32
from lpcm_core.kit.vectors import LANES, gather, load_tail, maximum, store_tail, where

from ..calibration import Calibration
from .firings import ORGANISED_SENSORS, Keying, organised

ECHO_SHARE = 0.002  # a layer with fewer of the points is left to the next layout, which is cheaper than its mask


# Each point's flat cell or -1, and the (layers, rows, columns) occupied ones.
type Found = tuple[np.ndarray, np.ndarray]


@functools.lru_cache(maxsize=ORGANISED_SENSORS)
def organised_cells(model: Calibration, keying: Keying, count: int) -> Found | None:
    """Those of an organised cloud. They serve every scan of that size, so they must not be changed."""
    rows, firings = organised(model, keying, count)
    return find_cells(model, rows, firings, int(firings[-1]) + 1)


def find_cells(model: Calibration, rows: np.ndarray, firings: np.ndarray, columns: int) -> Found | None:
    """From each point's row and firing. None if the cells are too sparse."""
    rays = model.rows * columns
    if rays > limits.grid_cells(len(rows)):
        return None
    cells = np.empty(len(rows), np.int32)
    _find_rays(rows, firings, model.staggers % columns, columns, cells)
    depths = np.zeros((model.rows, columns), np.uint8)
    used_layers = _stack(cells, depths.ravel())

    layers = used_layers
    while layers > 1 and np.count_nonzero(depths >= layers) < ECHO_SHARE * len(rows):
        layers -= 1
    if layers < used_layers:
        cells[cells >= layers * rays] = -1

    occupied = np.empty((layers, *depths.shape), bool)
    for layer in range(layers):
        np.greater(depths, layer, out=occupied[layer])
    if occupied.size > limits.grid_cells(int(np.count_nonzero(occupied))):
        return None
    return cells, occupied


@kernel
def _find_rays(rows: np.ndarray, firings: np.ndarray, staggers: np.ndarray, columns: int, rays: np.ndarray) -> None:
    """Each point's flat cell in the first layer, or -1."""
    for i in range(0, len(rows), LANES):
        row = load_tail(rows, i)
        column = load_tail(firings, i) + gather(staggers, maximum(row, 0))
        ray = row * columns + where(column < columns, column, column - columns)
        store_tail(rays, i, where(row >= 0, ray, -1))


@kernel
def _stack(cells: np.ndarray, depths: np.ndarray) -> int:
    """Move each point from its ray to the lowest free layer there.

    `depths` is flat zeros. Returns the layers in use.
    """
    layers = 1
    for i in range(len(cells)):
        ray = cells[i]
        if ray < 0:
            continue
        depth = depths[u32(ray)]
        if not depth:
            depths[u32(ray)] = 1
        elif depth < limits.GRID_LAYERS:
            depths[u32(ray)] = depth + 1
            cells[i] = i32(ray + depth * len(depths))
            layers = max(layers, depth + 1)
        else:
            cells[i] = -1
    return layers
