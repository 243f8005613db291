"""The `voxel-flow` predictor: the inter prediction of the published scheme (spec/predictors.md).

It starts from the guides of `pose-warp`. A network gives each cell a flow (dx, dy, dt). The first guide is sampled at
-(dx, dy) from the cell and the last at +(dx, dy), and dt blends the two. So it can follow what moves by itself.
"""

import functools
from collections.abc import Sequence
from typing import Self

import numpy as np

from lpcm_core.contracts import HOLE, Grid, Reference
from lpcm_core.kit.jit import f32, i32, inline, kernel, u32
from lpcm_core.kit.wire import Cursor

from ..networks.companding import compand
from ..networks.runtime import run_image
from ..networks.weights import ONE, Network, shipped, unpack_network
from .pose_warp import PoseWarp

NAME = "voxel-flow"
INPUTS, OUTPUTS = 8, 3
UNIT_M = 0.02  # of the differences that the network sees, whatever the range step
ROW_FLOW = 1 / 8  # rows lie much farther apart than columns
LEAST_BLEND = 1 / 64  # each guide keeps a say, for where the other has a hole
EDGE = 0.03  # a corner whose range is off by more than this share lies on another surface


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
        if name != NAME:
            return None
        unpack_network(Cursor(data), INPUTS, OUTPUTS)  # refuses broken weights now
        return self.restore(1, data)

    @functools.cached_property
    def _network(self) -> Network:
        return unpack_network(Cursor(self.data), INPUTS, OUTPUTS)

    def guide(self, grid: Grid, side: bytes, references: Sequence[Reference]) -> list[np.ndarray]:
        warped = self.warped(grid, side, references)
        if not warped:
            return []
        earlier, first = warped[0]
        later, second = warped[-1]
        flow = np.zeros((OUTPUTS, *first.shape), np.float32)
        if self._flow:
            flow[:] = run_image(self._network, inputs_of(grid, first, second, (earlier.distance, later.distance)))
        blended = np.empty_like(first)
        _sample(first, second, flow, blended)
        return [*(guide for _, guide in warped), blended]


def inputs_of(grid: Grid, first: np.ndarray, second: np.ndarray, distances: tuple[int, int]) -> np.ndarray:
    """(INPUTS, rows, columns), from two warped scans and how many scans away each is."""
    unit = f32(np.clip(grid.step_m / UNIT_M, 1e-6, 1e6))
    scans = [np.where(guide == HOLE, f32(np.nan), guide.astype(np.float32) * unit) for guide in (first, second)]
    nearer = np.fmin(*scans)
    inputs = np.zeros((INPUTS, *first.shape), np.float32)
    compand(scans[0] - scans[1], inputs[0])
    for scan, distance, slopes, trust in zip(scans, distances, inputs[1:3], inputs[3:5]):
        compand(np.diff(scan, prepend=scan[:, :1]), slopes)
        np.multiply(~np.isnan(scan), f32(ONE // 2 + ONE // max(abs(distance), 1)), out=trust)
    compand(np.diff(nearer, axis=0, prepend=nearer[:1]), inputs[5])
    compand(nearer * f32(1 / 256), inputs[6])
    np.multiply(grid.mask[0], f32(ONE), out=inputs[7])
    return inputs


@inline
def _corner(image: np.ndarray, x: float, y: float, share: float, corner: int) -> tuple[float, float]:
    """The value and the bilinear weight of one of the four cells around (x, y). A hole weighs nothing."""
    column = int(np.floor(x)) + (corner & 1)
    row = int(np.floor(y)) + (corner >> 1)
    if not (0 <= column < image.shape[1] and 0 <= row < image.shape[0]) or image[u32(row), u32(column)] == HOLE:
        return 0.0, 0.0
    return np.float64(image[u32(row), u32(column)]), ((1 - abs(x - column)) * (1 - abs(y - row))) * share


@kernel
def _sample(first: np.ndarray, second: np.ndarray, flow: np.ndarray, guide: np.ndarray) -> None:
    """Trilinear sampling of eight corners, less those that are holes or lie off the heaviest corner's surface.

    Blending two surfaces would give a range at which there is nothing.
    """
    rows, columns = guide.shape
    for row in range(rows):
        for column in range(columns):
            dx = flow[0, row, column] / ONE
            dy = flow[1, row, column] * (ROW_FLOW / ONE)
            later = min(max(0.5 + flow[2, row, column] / (4 * ONE), LEAST_BLEND), 1 - LEAST_BLEND)
            samples = ((first, column - dx, row - dy, 1 - later), (second, column + dx, row + dy, later))

            heaviest, centre = 0.0, 0.0
            for image, x, y, share in samples:
                for corner in range(4):
                    value, weight = _corner(image, x, y, share, corner)
                    if weight > heaviest:
                        heaviest, centre = weight, value

            total, weights = 0.0, 0.0
            for image, x, y, share in samples:
                for corner in range(4):
                    value, weight = _corner(image, x, y, share, corner)
                    if abs(value - centre) <= EDGE * abs(centre):
                        total += weight * value
                        weights += weight
            guide[row, column] = i32(np.rint(total / weights)) if heaviest else HOLE
