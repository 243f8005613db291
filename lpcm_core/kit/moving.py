"""Moves values between points and cells, with no check of indices that are known to be right; and points by a pose."""

import numpy as np

from .jit import inline, kernel, u32
from .vectors import LANES, Vector, load_tail, store_tail

type Points = tuple[Vector, Vector, Vector]


@inline
def load_points(xyz: np.ndarray, i: int, like: np.ndarray) -> Points:
    """A vector of the (3, N) points, in the type of another array."""
    x, y, z = load_tail(xyz[0], i), load_tail(xyz[1], i), load_tail(xyz[2], i)
    return x.astype(like.dtype), y.astype(like.dtype), z.astype(like.dtype)


@inline
def store_points(xyz: np.ndarray, i: int, points: Points) -> None:
    store_tail(xyz[0], i, points[0])
    store_tail(xyz[1], i, points[1])
    store_tail(xyz[2], i, points[2])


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
    for i in range(0, xyz.shape[1], LANES):
        x, y, z = load_points(xyz, i, out)
        for axis in range(3):
            store_tail(out[axis], i, ((pose[axis, 0] * x + pose[axis, 1] * y) + pose[axis, 2] * z) + pose[axis, 3])


def posed(xyz: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """(3, ...) points after a pose, summed in a fixed order, so that every machine gives the same bits."""
    if len(xyz) != 3 or np.shape(pose) not in ((3, 4), (4, 4)):
        raise ValueError(f"posed takes (3, ...) points and a pose matrix, not {xyz.shape} and {np.shape(pose)}")
    out = np.empty(xyz.shape)
    _pose(np.ascontiguousarray(xyz).reshape(3, -1), np.array(pose, np.float64, order="C"), out.reshape(3, -1))
    return out
