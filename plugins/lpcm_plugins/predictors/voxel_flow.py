"""The `voxel-flow` predictor: a network gives each cell a flow (dx, dy, dt) at which two warped scans are sampled."""

import functools
from collections.abc import Sequence
from typing import Self

import numpy as np

from lpcm_core.contracts import HOLE, Grid, Reference
from lpcm_core.kit.jit import i32, kernel, u32
from lpcm_core.kit.wire import Cursor

from ..networks.companding import compand
from ..networks.runtime import run_image
from ..networks.weights import ONE, Network, shipped, unpack_network
from .pose_warp import PoseWarp

NAME, INPUTS, OUTPUTS = "voxel-flow", 8, 3
UNIT_M = 0.02  # of the differences that the network sees
ROW_FLOW = 1 / 8  # rows lie much farther apart than columns
EDGE = 0.03  # a corner whose range is off by more than this share lies on another surface


def inputs_of(grid: Grid, first: np.ndarray, second: np.ndarray, distances: tuple[int, int]) -> np.ndarray:
    """(INPUTS, rows, columns), from two warped scans and how many scans away each is."""
    unit = np.float32(np.clip(grid.step_m / UNIT_M, 1e-6, 1e6))
    a, b = (np.where(warp == HOLE, np.float32(np.nan), warp.astype(np.float32) * unit) for warp in (first, second))
    inputs = np.zeros((INPUTS, *a.shape), np.float32)
    compand(a - b, inputs[0])
    for warp, slopes, holes, distance in zip((a, b), inputs[1:3], inputs[3:5], distances):
        compand(np.diff(warp, prepend=warp[:, :1]), slopes)
        np.multiply(warp == warp, np.float32(ONE // 2 + ONE // max(abs(distance), 1)), out=holes)
    nearer = np.fmin(a, b)
    compand(np.diff(nearer, axis=0, prepend=nearer[:1]), inputs[5])
    compand(nearer * np.float32(1 / 256), inputs[6])
    np.multiply(grid.mask[0], np.float32(ONE), out=inputs[7])
    return inputs


@kernel
def _sample(first: np.ndarray, second: np.ndarray, flow: np.ndarray, guide: np.ndarray) -> None:
    """Trilinear sampling of eight corners, less those that are holes or lie off the heaviest corner's surface."""
    rows, columns = guide.shape
    for row in range(rows):
        for j in range(columns):
            dx, dy = flow[0, row, j] / ONE, flow[1, row, j] * (ROW_FLOW / ONE)
            later = min(max(0.5 + flow[2, row, j] / (4 * ONE), 1 / 64), 63 / 64)
            heaviest, centre, total, weights = 0.0, 0.0, 0.0, 0.0
            for finding in (True, False):
                for frame in range(2):
                    x, y = (j + dx, row + dy) if frame else (j - dx, row - dy)
                    image, left, top = second if frame else first, int(np.floor(x)), int(np.floor(y))
                    for corner in range(4):
                        u, v = left + (corner & 1), top + (corner >> 1)
                        if 0 <= u < columns and 0 <= v < rows and image[u32(v), u32(u)] != HOLE:
                            value = np.float64(image[u32(v), u32(u)])
                            weight = ((1 - abs(x - u)) * (1 - abs(y - v))) * (later if frame else 1 - later)
                            if finding and weight > heaviest:
                                heaviest, centre = weight, value
                            elif not finding and abs(value - centre) <= EDGE * abs(centre):
                                total, weights = total + weight * value, weights + weight
            guide[row, j] = i32(np.rint(total / weights)) if heaviest else HOLE


class VoxelFlow(PoseWarp):
    """`flow=false` blends the warped scans where they are, to show what the network is worth."""

    def __init__(self, flow: bool = True) -> None:
        if not isinstance(flow, bool):
            raise ValueError("flow is true or false")
        self._flow = flow

    @functools.cached_property
    def data(self) -> bytes:
        return shipped(NAME) if self._flow else b""

    def restore(self, version: int, data: bytes) -> Self:
        other = type(self)(self._flow)
        other.data = data
        return other

    def with_weights(self, name: str, data: bytes) -> Self | None:
        return self.restore(1, data) if name == NAME and unpack_network(Cursor(data), INPUTS, OUTPUTS) else None

    @functools.cached_property
    def _network(self) -> Network:
        return unpack_network(Cursor(self.data), INPUTS, OUTPUTS)

    def guide(self, grid: Grid, side: bytes, references: Sequence[Reference]) -> list[np.ndarray]:
        warps = self.warps(grid, side, references)
        if not warps:
            return []
        (earlier, first), (later, second) = warps[0], warps[-1]
        flow = np.zeros((OUTPUTS, *first.shape), np.float32)
        if self._flow:
            flow[:] = run_image(self._network, inputs_of(grid, first, second, (earlier.distance, later.distance)))
        _sample(first, second, flow, guide := np.empty_like(first))
        return [*(warp for _, warp in warps), guide]
