"""Gives each point its cell. Its row and firing tell its ray, and points on one ray are echoes, stacked in layers."""

import numpy as np

from lpcm_core.kit import limits
from lpcm_core.kit.jit import i64, kernel, u32

from ..calibration import Calibration
from .firings import Firings

ECHO_SHARE = 0.002  # a layer with fewer of the points is left to the next layout, which is cheaper than its mask


def find_cells(model: Calibration, rows: np.ndarray, firings: Firings) -> tuple[np.ndarray, np.ndarray] | None:
    """Each point's flat cell or -1, and the (layers, rows, columns) occupied cells; None if those are too sparse."""
    columns = len(firings.azimuths)
    rays = model.rows * columns
    if rays > limits.grid_cells(len(rows)):
        return None
    depths = np.zeros((model.rows, columns), np.uint8)
    cells = np.empty(len(rows), np.int32)
    used_layers = _stack(rows, firings.numbers, model.staggers % columns, depths, cells) // rays + 1

    layers = used_layers
    while layers > 1 and np.count_nonzero(depths >= layers) < ECHO_SHARE * len(rows):
        layers -= 1
    if layers < used_layers:
        cells[cells >= layers * rays] = -1

    occupied = depths > np.arange(layers, dtype=np.uint8)[:, None, None]
    if occupied.size > limits.grid_cells(int(np.count_nonzero(occupied))):
        return None
    return cells, occupied


@kernel
def _stack(rows: np.ndarray, firings: np.ndarray, staggers: np.ndarray, depths: np.ndarray, cells: np.ndarray) -> int:
    """Give each point the lowest free layer of its ray. `depths` is (rows, columns) zeros. Returns the highest cell."""
    columns = depths.shape[1]
    depth_by_ray = depths.reshape(depths.size)
    highest = -1
    for i in range(len(rows)):
        cell = -1
        if rows[i] >= 0:
            column = firings[i] + staggers[u32(rows[i])]
            column = column - columns if column >= columns else column
            ray = u32(rows[i] * columns + column)
            if depth_by_ray[ray] < limits.GRID_LAYERS:
                cell = i64(ray) + i64(depth_by_ray[ray]) * depths.size
                depth_by_ray[ray] += 1
        cells[i] = cell
        highest = max(highest, cell)
    return highest
