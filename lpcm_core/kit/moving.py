"""Moves values between points and cells, with no check of indices that are known to be right; and points by a pose."""

import numpy as np

from .jit import kernel, u32


@kernel
def _gather(planes: np.ndarray, cells: np.ndarray, out: np.ndarray) -> None:
    """out[k, i] = planes[k, cells[i]]. An unsigned index spares numba's test for a negative one."""
    for axis in range(len(out)):
        plane, line = planes[axis], out[axis]
        for i in range(len(cells)):
            line[i] = plane[u32(cells[i])]


def gathered(planes: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """(k, N) values from (k, cells) planes, at int32 cells."""
    out = np.empty((len(planes), len(cells)), planes.dtype)
    _gather(planes, cells, out)
    return out


def at_cells(plane: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Each point's value in a plane of any shape."""
    return gathered(plane.reshape(1, -1), cells)[0]


@kernel
def scatter(values: np.ndarray, cells: np.ndarray, plane: np.ndarray) -> None:
    """Put each point's value in its cell of a flat plane."""
    for i in range(len(cells)):
        plane[u32(cells[i])] = values[i]


@kernel
def _pose(xyz: np.ndarray, pose: np.ndarray, out: np.ndarray) -> None:
    """(3, N) points after a pose, into `out`."""
    x, y, z = xyz[0], xyz[1], xyz[2]
    for axis in range(3):
        line = out[axis]
        a, b, c, d = pose[axis, 0], pose[axis, 1], pose[axis, 2], pose[axis, 3]
        for i in range(len(line)):
            line[i] = ((a * x[i] + b * y[i]) + c * z[i]) + d


def posed(xyz: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """(3, ...) points after a pose, summed in a fixed order, so that every machine gives the same bits."""
    if len(xyz) != 3 or np.shape(pose) not in ((3, 4), (4, 4)):
        raise ValueError(f"posed takes (3, ...) points and a pose matrix, not {xyz.shape} and {np.shape(pose)}")
    out = np.empty(xyz.shape)
    _pose(np.ascontiguousarray(xyz).reshape(3, -1), np.array(pose, order="C"), out.reshape(3, -1))
    return out
