"""Finds how the sensor moved between scans. Only an encoder does, so none of this need be exact.

`rough_poses` aligns whole clouds by generalised ICP, when they have no poses. `Target` refines a motion on a range
image, where the cells already pair the points, so it needs no search for neighbours.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lpcm_core.kit.poses import pose_of

OWN_VEHICLE_M, FARTHEST_M = 2.5, 1e4
ROUGH_POINTS = 8000
ROUGH_VOXEL_M, ROUGH_NEIGHBOURS = 0.3, 10
FEWEST_POINTS, FEWEST_VOXELS = 500, 50
PAIRING_M = 1.0  # points that are farther apart are not taken for the same
FIRST_STEPS_M = (0.0, 1.2, 2.4, -1.2)  # tried along x while no speed is known

TARGET_ROWS, TARGET_COLUMNS = 32, 120  # about so many are sampled
NORMAL_REACH = 3  # columns to each side, since neighbours are too near to give a direction
FEWEST_PAIRS = 50
TOLERANCES_M = (0.3, 0.15, 0.08, 0.04, 0.02, 0.02)  # for each round: errors beyond this count for little
LEVER_M = 10  # a rotation is judged by how far it moves a point this far away


def usable(xyz: np.ndarray, count: int) -> np.ndarray:
    """About `count` of the (N, 3) points, without those of the vehicle itself or out of reach."""
    stride = (len(xyz) // count) | 1
    some = np.ascontiguousarray(xyz[::stride], np.float64)
    with np.errstate(all="ignore"):
        distances = np.linalg.norm(some, axis=1)
    nearest_m = min(OWN_VEHICLE_M, 0.5 * np.nanmedian(np.append(distances, 0)))  # less, indoors
    return some[(distances > nearest_m) & (distances < FARTHEST_M)]


class _Voxels(NamedTuple):
    cloud: Any  # small_gicp's
    tree: Any


def rough_poses(clouds: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The pose of each (N, 3) cloud in the first one's frame, from scan to scan. Each step starts from the last."""
    poses = []
    pose = np.eye(4)
    step = before = None
    for xyz in clouds:
        now = _voxels(xyz)
        if before and now:
            step = _step_between(before, now, step)
        pose = pose @ (np.eye(4) if step is None else step)
        poses.append(pose)
        before = now
    return poses


def _voxels(xyz: np.ndarray) -> _Voxels | None:
    import small_gicp  # slow to import, and a decoder does not need it

    points = usable(xyz, ROUGH_POINTS)
    if len(points) <= FEWEST_POINTS:
        return None
    voxels = _Voxels(*small_gicp.preprocess_points(points, ROUGH_VOXEL_M, ROUGH_NEIGHBOURS))
    return voxels if voxels.cloud.size() > FEWEST_VOXELS else None


def _step_between(before: _Voxels, now: _Voxels, last_step: np.ndarray | None) -> np.ndarray | None:
    import small_gicp

    starts = [last_step] if last_step is not None else [pose_of([0, 0, 0, 1], [x, 0, 0]) for x in FIRST_STEPS_M]
    results = [
        small_gicp.align(before.cloud, now.cloud, before.tree, start, max_correspondence_distance=PAIRING_M)
        for start in starts
    ]
    step = max(results, key=lambda result: result.num_inliers - result.error / 4).T_target_source
    return step if np.isfinite(step).all() else None


class Target:
    """A sample of a range image's points, with their normals, that a guide is fitted to: point-to-plane ICP."""

    def __init__(self, xyz: np.ndarray, ranges: np.ndarray, step_m: float) -> None:
        height, width = ranges.shape
        self._cells = (
            slice(0, height - 1, max(height // TARGET_ROWS, 1)),
            slice(NORMAL_REACH, width - NORMAL_REACH, max(width // TARGET_COLUMNS, 1)),
        )
        rows = np.arange(height)[self._cells[0], None]
        columns = np.arange(width)[self._cells[1]]
        points = xyz[:, rows, columns]
        along_row = xyz[:, rows, columns + NORMAL_REACH] - xyz[:, rows, columns - NORMAL_REACH]
        to_next_row = xyz[:, rows + 1, columns] - points
        normals = np.cross(along_row, to_next_row, axis=0)
        normals /= np.linalg.norm(normals, axis=0)

        self._ranges = ranges[self._cells].astype(np.float64)
        self._normal_m_a_step = step_m * (normals * points).sum(axis=0) / np.linalg.norm(points, axis=0)
        self._jacobian = np.concatenate([np.cross(points, normals, axis=0), normals])  # by rotation, by translation

    def correction(self, guide: np.ndarray) -> tuple[np.ndarray, float]:
        """The small motion that lays a guide's surface on the points, and about how far it moves them, in metres."""
        errors_m = (self._ranges - guide[self._cells]) * self._normal_m_a_step
        is_pair = np.abs(errors_m) < PAIRING_M
        change = _robust_change(self._jacobian[:, is_pair], errors_m[is_pair])
        rotation, translation = change[:3], change[3:]
        quaternion = np.append(rotation / 2, 1)
        moved_m = max(np.abs(rotation * LEVER_M).max(), np.abs(translation).max())
        return pose_of(quaternion / np.linalg.norm(quaternion), translation), float(moved_m)


def _robust_change(jacobian: np.ndarray, errors_m: np.ndarray) -> np.ndarray:
    """Least squares with ever tighter weights, so that what moves by itself has no say."""
    change = np.zeros(6)
    if len(errors_m) <= FEWEST_PAIRS:
        return change
    for tolerance_m in TOLERANCES_M:
        relative = (errors_m - change @ jacobian) / tolerance_m
        weighted = jacobian / (1 + relative**2) ** 2
        change = np.linalg.solve(weighted @ jacobian.T + np.eye(6), weighted @ errors_m)
    return change
