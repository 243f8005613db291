"""Boxes around scans in the world. The index has one for each GOP, so that a query can pass over the GOP.

A box is (2, 3): the least corner and the greatest. An empty one has its least corner at +infinity.
"""

import itertools
from collections.abc import Iterable

import numpy as np

from ..kit.poses import transformed
from ..scans import Scan

FARTHEST = 1e300  # a corner this far can still be turned without overflow


def world_box(xyz: np.ndarray, scan: Scan, margin_m: float) -> np.ndarray:
    """The box around the finite points among (3, N) scaled coordinates, after the scan's offset and pose."""
    box = np.array([_extent(axis) for axis in xyz]).T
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


def _extent(values: np.ndarray) -> tuple[float, float]:
    """The least and the greatest finite value. `fmin` skips NaN, so only an infinity needs a second pass."""
    least = np.fmin.reduce(values, initial=np.inf)
    greatest = np.fmax.reduce(values, initial=-np.inf)
    if least == -np.inf or greatest == np.inf:
        return _extent(values[np.isfinite(values)])
    return least, greatest
