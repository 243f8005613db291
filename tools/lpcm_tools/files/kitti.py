"""KITTI's conventions for poses: in the camera's frame with `Tr`, or as oxts records."""

import logging
from itertools import pairwise
from pathlib import Path

import numpy as np

from lpcm_core.errors import LpcmError
from lpcm_core.kit.poses import checked_pose

from .stamps import beside
from .tables import Row, read_rows

EARTH_RADIUS_M = 6378137.0

log = logging.getLogger("lpcm")


def pose_in(row: Row, numbers: np.ndarray) -> np.ndarray:
    try:
        return checked_pose(numbers.reshape(-1, 4))
    except (LpcmError, ValueError) as fault:
        raise row.fault(fault) from fault


def _calibration(path: Path | None) -> dict[str, Row]:
    return {row.words[0].rstrip(":"): row for row in read_rows(path)} if path else {}


def is_odometry(folder: Path) -> bool:
    """Whether scans lie as in KITTI's odometry set, whose pose files are those of a camera."""
    return folder.name == "velodyne" or bool({"P0", "Tr"} & _calibration(beside(folder, ("calib.txt",))).keys())


def looks_ahead(poses: list[np.ndarray]) -> bool:
    """Whether poses advance along their x axis, as a LiDAR's do and a camera's do not."""
    steps = [np.abs(before[:3, :3].T @ (after - before)[:3, 3]) for before, after in pairwise(poses)]
    x, _, z = np.sum([np.zeros(3), *steps], axis=0)
    return bool(x > 3 * z + 0.1)


def from_camera(poses: list[np.ndarray], folder: Path, path: Path) -> list[np.ndarray] | None:
    if not (row := _calibration(beside(folder, ("calib.txt",))).get("Tr")):
        log.warning("%s holds a camera's poses and no calib.txt has a Tr line, so they are not used", path)
        return None
    camera_from_lidar = pose_in(row, row.numbers(1))
    return [np.linalg.inv(camera_from_lidar) @ pose @ camera_from_lidar for pose in poses]


def _oxts_pose(path: Path, latitude0: float | None) -> tuple[np.ndarray, float]:
    row = next(iter(read_rows(path)), Row(path, 1, []))
    if len(values := row.numbers()[:6]) < 6 or not np.isfinite(values).all():
        raise row.fault("an oxts record starts with six finite numbers")
    latitude, longitude = np.radians(values[:2])
    latitude0 = latitude if latitude0 is None else latitude0
    (cr, cp, cy), (sr, sp, sy) = np.cos(values[3:]), np.sin(values[3:])
    pose, scale = np.eye(4), EARTH_RADIUS_M * np.cos(latitude0)  # Mercator, true at the first record
    yaw, pitch = np.array([[cy, -sy, 0], [sy, cy, 0], [0, 0, 1]]), np.array([[cp, 0, sp], [0, 1, 0], [-sp, 0, cp]])
    pose[:3, :3] = yaw @ pitch @ [[1, 0, 0], [0, cr, -sr], [0, sr, cr]]
    pose[:3, 3] = scale * longitude, scale * np.log(np.tan(np.pi / 4 + latitude / 2)), values[2]
    return pose, latitude0


def oxts_poses(scans: list[Path]) -> list[np.ndarray] | None:
    """East, north and up from the first record, if the drive has oxts and their calibration."""
    drive = scans[0].parent.parent.parent
    records = [drive / "oxts" / "data" / f"{scan.stem}.txt" for scan in scans]
    if not records[0].is_file():
        return None
    calibration = _calibration(beside(drive, ("calib_imu_to_velo.txt",)))
    if not {"R", "T"} <= calibration.keys():
        log.warning("%s has no calib_imu_to_velo.txt beside it, so its poses are not used", drive / "oxts")
        return None
    rotation, translation = calibration["R"].numbers(1), calibration["T"].numbers(1)
    if (len(rotation), len(translation)) != (9, 3):
        raise calibration["R"].fault("R has nine numbers and T has three")
    imu_from_lidar = np.linalg.inv(pose_in(calibration["R"], np.column_stack([rotation.reshape(3, 3), translation])))
    origin, latitude0 = _oxts_pose(records[0], None)
    poses = [_oxts_pose(record, latitude0)[0] for record in records]
    for pose in poses:
        pose[:3, 3] -= origin[:3, 3]
    return [pose @ imu_from_lidar for pose in poses]
