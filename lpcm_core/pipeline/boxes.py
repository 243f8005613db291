"""Boxes around scans in the world. The index has one for each GOP, so that a query can pass over the GOP.

A box is (2, 3): the least corner and the greatest. An empty one has its least corner at +infinity.
"""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from ..kit.jit import kernel
from ..kit.poses import transformed
from ..kit.vectors import LANES, lane_numbers, load_tail, maximum, minimum, spread, store_tail, where
from ..scans import Scan, Triple
from .bits import widened

FARTHEST = 1e300  # a corner this far can still be turned without overflow


def in_metres(axes: Sequence[np.ndarray], scale: Triple) -> tuple[np.ndarray, np.ndarray]:
    """Three stored columns as (3, N) float64 metres, and the box around their finite values."""
    xyz, box = np.empty((3, len(axes[0]))), np.empty((2, 3))
    for axis, (values, unit) in enumerate(zip(axes, scale)):
        if values.dtype.char not in "fd":  # a kernel is compiled for each type, so it takes only the usual ones
            values = widened(values)
        least, greatest = _scale(values, float(unit), xyz[axis])
        if least == -np.inf or greatest == np.inf:
            finite = values[np.isfinite(values)]
            least, greatest = _scale(finite, float(unit), np.empty(len(finite)))
        box[:, axis] = least, greatest
    return xyz, box


@kernel
def _scale(values: np.ndarray, unit: float, metres: np.ndarray) -> tuple[float, float]:
    """Fill `metres`. Returns the least and the greatest of them that are not NaN."""
    least, greatest = spread(np.inf).astype(values.dtype), spread(-np.inf).astype(values.dtype)
    for i in range(0, len(values), LANES):
        stored = load_tail(values, i)
        store_tail(metres, i, stored.astype(np.float64) * unit)
        if i + LANES > len(values):
            stored = where(lane_numbers() < len(values) - i, stored, np.nan)
        least, greatest = minimum(stored, least), maximum(stored, greatest)
    low, high = np.inf, -np.inf
    for lane in range(LANES):
        low, high = min(low, least[lane]), max(high, greatest[lane])
    return (low * unit, high * unit) if unit > 0 else (high * unit, low * unit)


def world_box(box: np.ndarray, scan: Scan, margin_m: float) -> np.ndarray:
    """A box of scaled coordinates, after the scan's offset and pose."""
    if (box[0] > box[1]).any():
        return union([])
    box = box.clip(-FARTHEST, FARTHEST) + scan.track.offset
    if scan.pose is not None:
        corners = np.array(list(itertools.product(*box.T)))
        corners = transformed(corners, scan.pose)
        box = np.array([corners.min(axis=0), corners.max(axis=0)])
    return box + np.array([[-margin_m], [margin_m]])


def union(boxes: Iterable[np.ndarray]) -> np.ndarray:
    stacked = np.array(list(boxes)).reshape(-1, 2, 3)
    least = stacked[:, 0].min(axis=0, initial=np.inf)
    greatest = stacked[:, 1].max(axis=0, initial=-np.inf)
    return np.array([least, greatest])
