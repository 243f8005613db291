"""Finds how the sensor moved between scans. Only an encoder does."""

from collections.abc import Sequence

import numpy as np

from lpcm_core.kit.poses import pose_of

ROUGH_POINTS = 8000
FIRST_STEPS_M = (0.0, 1.2, 2.4, -1.2)  # tried along x and y while no speed is known


def usable(xyz: np.ndarray, count: int) -> np.ndarray:
    """About `count` of the (N, 3) points, without those of the vehicle itself or out of reach."""
    some = np.ascontiguousarray(xyz[:: len(xyz) // count | 1], np.float64)
    with np.errstate(all="ignore"):
        distances = np.linalg.norm(some, axis=1)
    return some[(distances > min(2.5, 0.5 * np.nanmedian(np.append(distances, 0)))) & (distances < 1e4)]


def rough_poses(clouds: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The pose of each (N, 3) cloud in the first one's frame, from scan to scan."""
    import small_gicp

    poses, step, before = [np.eye(4)], None, None
    for xyz in clouds:
        points = usable(xyz, ROUGH_POINTS)
        now = small_gicp.preprocess_points(points, 0.3, 10) if len(points) > 500 else None
        if before and now and min(before[0].size(), now[0].size()) > 50:
            shifts = [[size, 0, 0] for size in FIRST_STEPS_M]
            starts = [pose_of([0, 0, 0, 1], shift) for shift in shifts] if step is None else [step]
            found = [
                small_gicp.align(before[0], now[0], before[1], start, max_correspondence_distance=1.0)
                for start in starts
            ]
            best = max(found, key=lambda result: result.num_inliers - result.error / 4).T_target_source
            step = best if np.isfinite(best).all() else None
        poses.append(poses[-1] @ (np.eye(4) if step is None else step))
        before = now
    return poses[1:]


class Target:
    """A sample of a range image's points, with their normals, that a guide is fitted to."""

    def __init__(self, xyz: np.ndarray, ranges: np.ndarray, step_m: float) -> None:
        rows, columns = xyz.shape[1:]
        self._cells = (slice(0, rows - 1, max(rows // 32, 1)), slice(3, columns - 3, max(columns // 120, 1)))
        row, column = (np.arange(size)[part] for size, part in zip((rows, columns), self._cells))
        row = row[:, None]
        points = xyz[:, row, column]
        normals = np.cross(xyz[:, row, column + 3] - xyz[:, row, column - 3], xyz[:, row + 1, column] - points, axis=0)
        normals /= np.linalg.norm(normals, axis=0)
        self._facing = step_m * (normals * points).sum(axis=0) / np.linalg.norm(points, axis=0)
        self._columns = np.concatenate([np.cross(points, normals, axis=0), normals])
        self._ranges = ranges[self._cells].astype(np.float64)

    def correction(self, guide: np.ndarray) -> tuple[np.ndarray, float]:
        """The small motion that lays a guide's surface on the points, and how far it moves one at 10 m."""
        errors = (self._ranges - guide[self._cells]) * self._facing
        near = np.abs(errors) < 1
        errors, columns, change = errors[near], self._columns[:, near], np.zeros(6)
        for scale in (0.3, 0.15, 0.08, 0.04, 0.02, 0.02) if len(errors) > 50 else ():
            weighted = columns / (1 + ((errors - change @ columns) / scale) ** 2) ** 2
            change = np.linalg.solve(weighted @ columns.T + np.eye(6), weighted @ errors)
        quaternion = np.append(change[:3] / 2, 1)
        return pose_of(quaternion / np.linalg.norm(quaternion), change[3:]), float(
            np.abs(change * [10, 10, 10, 1, 1, 1]).max()
        )
