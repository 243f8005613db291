"""Scan-to-map LiDAR odometry, for scans that come with no poses.

Each scan is aligned by generalised ICP with a voxel map of the latest ones, starting from a constant velocity.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import small_gicp

from lpcm_core.kit.poses import checked_pose
from lpcm_core.scans import Scan
from lpcm_plugins.predictors.registration import rough_poses, usable

from .storing.items import TrackEnd

POINTS = 40_000  # of each scan
VOXEL_M, MAP_VOXEL_M = 0.25, 1.0
FEWEST_POINTS = 100


class Odometry:
    """Gives each scan's pose in the frame of the first."""

    def __init__(self) -> None:
        self._map = small_gicp.GaussianVoxelMap(MAP_VOXEL_M)
        self._map.set_lru(horizon=50, clear_cycle=10)
        self._pose = np.eye(4)
        self._step = np.eye(4)  # from the scan before to the latest
        self._first: np.ndarray | None = None
        self._count = 0

    def pose(self, xyz: np.ndarray) -> np.ndarray | None:
        """None for a scan with too few points."""
        points = usable(xyz, POINTS)
        cloud = small_gicp.preprocess_points(points, VOXEL_M)[0] if len(points) >= FEWEST_POINTS else None
        if cloud is None or cloud.size() < FEWEST_POINTS:
            return None
        if self._first is None:
            self._first = points
        else:
            has_speed = self._count > 1
            step = self._step if has_speed else rough_poses([self._first, points])[1]
            pose = small_gicp.align(self._map, cloud, self._pose @ step).T_target_source
            if not np.isfinite(pose).all():
                return None
            self._step = np.linalg.inv(self._pose) @ pose
            self._pose = checked_pose(pose)
        self._map.insert(cloud, self._pose)
        self._count += 1
        return self._pose


def with_estimated_poses[Item](items: Iterable[Item]) -> Iterator[Item]:
    tracks: dict[str, Odometry] = {}
    for item in items:
        if isinstance(item, Scan):
            if item.track.name not in tracks:
                tracks[item.track.name] = Odometry()
            yield replace(item, pose=tracks[item.track.name].pose(item.xyz()), pose_estimated=True)
            continue
        if isinstance(item, TrackEnd):
            tracks.pop(item.name, None)
        yield item
