"""KITTI's stamps and poses.

The odometry set has a table of the left camera's poses, and the LiDAR's place in that camera's frame as `Tr` in
calib.txt. The raw set has a GPS and IMU record for each scan, in oxts/data.
"""

import logging
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from lpcm_core.contracts import Dataset, Poses
from lpcm_core.errors import LpcmError
from lpcm_core.kit.tables import Row, beside, read_rows, rows_for

STAMP_FILES = ("timestamps.txt", "times.txt")
SCAN_FOLDER = "velodyne"  # of the odometry set
EARTH_RADIUS_M = 6378137.0

log = logging.getLogger("lpcm")


class Kitti(Dataset):
    def stamps(self, scans: Sequence[Path]) -> list[int] | None:
        path = beside(scans[0].parent, STAMP_FILES)
        if path is None:
            return None
        try:
            return [row.stamp_ns() for row in rows_for(scans, read_rows(path), path)]
        except LpcmError as fault:
            log.warning("%s; its stamps are not used", fault)
            return None

    def pose_table(self, folder: Path) -> Path | None:
        """sequences/00/velodyne has its table in poses/00.txt."""
        sequence = folder.parent
        table = sequence.parent.parent / "poses" / f"{sequence.name}.txt"
        return table if folder.name == SCAN_FOLDER and table.is_file() else None

    def sensor_poses(self, poses: list[np.ndarray], table: Path, folder: Path, named: bool) -> list[np.ndarray] | None:
        calibration = _calibration(folder, "calib.txt")
        is_odometry_set = folder.name == SCAN_FOLDER or "P0" in calibration or "Tr" in calibration
        if not is_odometry_set or (named and _looks_ahead(poses)):
            return poses
        if "Tr" not in calibration:
            log.warning("%s holds a camera's poses and no calib.txt has a Tr line, so they are not used", table)
            return None
        camera_from_lidar = calibration["Tr"].matrix_pose(calibration["Tr"].numbers(start=1))
        return [np.linalg.inv(camera_from_lidar) @ pose @ camera_from_lidar for pose in poses]

    def poses(self, scans: Sequence[Path]) -> Poses | None:
        """East, north and up from the first record, if the drive has oxts and their calibration."""
        drive = scans[0].parent.parent.parent
        paths = [drive / "oxts" / "data" / f"{scan.stem}.txt" for scan in scans]
        if not paths[0].is_file():
            return None
        imu_from_lidar = _imu_from_lidar(drive)
        if imu_from_lidar is None:
            log.warning("%s has no calib_imu_to_velo.txt beside it, so its poses are not used", drive / "oxts")
            return None
        records = [_read_oxts(path) for path in paths]
        poses = [_oxts_pose(record, true_latitude_deg=records[0][0]) for record in records]
        origin = poses[0][:3, 3].copy()
        for pose in poses:
            pose[:3, 3] -= origin
        return [pose @ imu_from_lidar for pose in poses]


def _calibration(folder: Path, name: str) -> dict[str, Row]:
    """The rows of a file of "KEY: numbers" lines, if there is one."""
    path = beside(folder, (name,))
    return {row.words[0].rstrip(":"): row for row in read_rows(path)} if path else {}


def _looks_ahead(poses: list[np.ndarray]) -> bool:
    """Whether poses advance along their x axis, as a LiDAR's do. A camera's advance along z."""
    steps = [np.abs(before[:3, :3].T @ (after - before)[:3, 3]) for before, after in pairwise(poses)]
    along_x, _, along_z = np.sum([np.zeros(3), *steps], axis=0)
    return bool(along_x > 3 * along_z + 0.1)


def _imu_from_lidar(drive: Path) -> np.ndarray | None:
    calibration = _calibration(drive, "calib_imu_to_velo.txt")
    if "R" not in calibration or "T" not in calibration:
        return None
    rotation, translation = calibration["R"].numbers(start=1), calibration["T"].numbers(start=1)
    if len(rotation) != 9 or len(translation) != 3:
        raise calibration["R"].fault("R has nine numbers and T has three")
    return np.linalg.inv(calibration["R"].matrix_pose(np.column_stack([rotation.reshape(3, 3), translation])))


def _read_oxts(path: Path) -> np.ndarray:
    """Latitude and longitude in degrees, altitude in metres, and roll, pitch and yaw in radians."""
    row = next(iter(read_rows(path)), Row(path, 1, []))
    record = row.numbers()[:6]
    if len(record) < 6 or not np.isfinite(record).all():
        raise row.fault("an oxts record starts with six finite numbers")
    return record


def _oxts_pose(record: np.ndarray, true_latitude_deg: float) -> np.ndarray:
    """The IMU's pose on a Mercator projection whose scale is true at one latitude."""
    latitude, longitude = np.radians(record[:2])
    scale_m = EARTH_RADIUS_M * np.cos(np.radians(true_latitude_deg))
    cos_roll, cos_pitch, cos_yaw = np.cos(record[3:])
    sin_roll, sin_pitch, sin_yaw = np.sin(record[3:])
    roll = np.array([[1, 0, 0], [0, cos_roll, -sin_roll], [0, sin_roll, cos_roll]])
    pitch = np.array([[cos_pitch, 0, sin_pitch], [0, 1, 0], [-sin_pitch, 0, cos_pitch]])
    yaw = np.array([[cos_yaw, -sin_yaw, 0], [sin_yaw, cos_yaw, 0], [0, 0, 1]])
    pose = np.eye(4)
    pose[:3, :3] = yaw @ pitch @ roll
    pose[:3, 3] = scale_m * longitude, scale_m * np.log(np.tan(np.pi / 4 + latitude / 2)), record[2]
    return pose
