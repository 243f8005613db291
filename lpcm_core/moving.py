"""Moves values between points and cells. numpy's `take` checks each index, which these callers have already done."""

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


@kernel
def scatter(values: np.ndarray, cells: np.ndarray, plane: np.ndarray) -> None:
    for i in range(len(cells)):
        plane[u32(cells[i])] = values[i]
