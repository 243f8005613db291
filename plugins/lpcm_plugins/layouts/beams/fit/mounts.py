"""Finds where a sensor sits in its cloud's frame when nothing tells its lasers apart."""

import numpy as np

from lpcm_core.lattice import sample_of

from .cones import remounted, tilted_towards

SAMPLE = 1500
FARTHEST_M = 20.0  # from the cloud's origin


def _origin(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Where the range jumps between neighbours, the line through them passes near the sensor."""
    lengths = np.linalg.norm(after - before, axis=0)
    directions = (after - before) / (lengths + 1e-9)
    across = np.eye(3)[:, :, None] - directions[:, None] * directions
    origin = np.median(before, axis=1)
    for scale in (8, 4, 2, 1, 0.5, 0.3, 0.2, 0.1, 0.1):
        misses = np.linalg.norm(np.einsum("ijn,jn->in", across, before - origin[:, None]), axis=0)
        weighted = across * np.minimum(lengths, 3) ** 2 / (1 + (misses / scale) ** 2) ** 2
        origin = np.linalg.solve(weighted.sum(axis=2) + 1e-9 * np.eye(3), np.einsum("ijn,jn->i", weighted, before))
    return origin


def _axis(vectors: np.ndarray) -> np.ndarray:
    """The direction that most of the (3, N) vectors are at right angles to."""
    vectors = vectors / (np.linalg.norm(vectors, axis=0) + 1e-12)
    weights = np.ones(vectors.shape[1])
    for scale in (0.3, 0.1, 0.03, 0.01):
        axis = np.linalg.eigh((vectors * weights) @ vectors.T)[1][:, 0]
        weights = 1 / (1 + (axis @ vectors / scale) ** 2) ** 2
    return axis


def _blur(mount: np.ndarray, xyz: np.ndarray, width: float) -> float:
    x, y, z = mount[:, :3].T @ (xyz - mount[:, 3:])
    return float(np.log(np.diff(np.sort(np.arctan2(z, np.hypot(x, y)))) + width).mean())


def searched_mount(xyz: np.ndarray) -> np.ndarray | None:
    """The 3 x 4 pose from which the elevations of (3, N) points, in their own order, look sharpest."""
    steps = np.abs(np.diff(xyz)).sum(axis=0)
    jumps = sample_of(np.flatnonzero(steps > np.quantile(sample_of(steps, 4096), 0.97)), SAMPLE)
    if len(jumps) < 16 or not np.abs(origin := _origin(xyz[:, jumps], xyz[:, jumps + 1])).max() < FARTHEST_M:
        return None
    pairs = sample_of(np.arange(xyz.shape[1] - 1), SAMPLE)
    first, second = (rays / np.linalg.norm(rays, axis=0) for rays in (xyz[:, pairs + i] - origin[:, None] for i in (0, 1)))
    # Neighbours lie along one laser's circle, or in one firing's plane.
    axes = [_axis(np.nan_to_num(vectors)) for vectors in (second - first, np.cross(first, second, axis=0))]
    sample = xyz[:, pairs]
    starts = [np.column_stack([tilted_towards(axis), origin + lift * axis]) for axis in axes for lift in np.arange(-8, 9) / 10]
    mount = min(starts, key=lambda mount: _blur(mount, sample, 1e-4))
    moves = np.concatenate([np.diag([0.05, 0.05, 0, 1, 1, 0.5])[[0, 1, 3, 4, 5]] * sign for sign in (1, -1)])
    for step in 0.2 / 2.0 ** np.arange(10):
        least = _blur(mount, sample, width := step / 1000)
        for move in np.tile(moves, (3, 1)):
            if (blur := _blur(moved := remounted(mount, step * move), sample, width)) < least:
                mount, least = moved, blur
    return mount
