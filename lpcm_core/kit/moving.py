"""Moves values between points and cells, with no check of indices that are known to be right; and points by a pose."""

import numpy as np

from .jit import kernel, u32


@kernel
def _gather(planes: np.ndarray, cells: np.ndarray, out: np.ndarray) -> None:
    for axis in range(len(out)):
        plane, line = planes[axis], out[axis]
        for i in range(len(cells)):
            line[i] = plane[u32(cells[i])]


def gathered(planes: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """(k, N) values from (k, cells) planes, at int32 cells."""
    _gather(planes, cells, out := np.empty((len(planes), len(cells)), planes.dtype))
    return out


def at_cells(plane: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Each point's value in a plane of any shape."""
    return gathered(plane.reshape(1, -1), cells)[0]


@kernel
def scatter(values: np.ndarray, cells: np.ndarray, plane: np.ndarray) -> None:
    for i in range(len(cells)):
        plane[u32(cells[i])] = values[i]


@kernel
def _pose(xyz: np.ndarray, pose: np.ndarray, out: np.ndarray) -> None:
    x, y, z = xyz[0], xyz[1], xyz[2]
    for axis in range(3):
        line, a, b, c, d = out[axis], pose[axis, 0], pose[axis, 1], pose[axis, 2], pose[axis, 3]
        for i in range(len(line)):
            line[i] = ((a * x[i] + b * y[i]) + c * z[i]) + d


def posed(xyz: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """(3, ...) points after a pose, summed in a fixed order."""
    out = np.empty(xyz.shape)
    _pose(np.ascontiguousarray(xyz).reshape(3, -1), np.array(pose, order="C"), out.reshape(3, -1))
    return out
