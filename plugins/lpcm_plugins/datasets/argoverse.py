"""Argoverse's poses, which are the vehicle's, as its points are in the vehicle's frame.

In version 1, lidar/PC_STAMP.ply has its pose in poses/city_SE3_egovehicle_STAMP.json. In version 2,
sensors/lidar/STAMP.feather has it in a row of city_SE3_egovehicle.feather.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lpcm_core.contracts import Dataset, Poses
from lpcm_core.errors import LpcmError
from lpcm_core.kit.poses import Trajectory
from lpcm_core.kit.tables import Row

POSE_TABLE = "city_SE3_egovehicle.feather"
POSE_COLUMNS = ("qx", "qy", "qz", "qw", "tx_m", "ty_m", "tz_m")
STAMP = re.compile(r"[0-8]?[0-9]{1,18}")  # nanoseconds that fit 64 bits


class Argoverse(Dataset):
    def poses(self, scans: Sequence[Path]) -> Poses | None:
        table = scans[0].parent.parent.parent / POSE_TABLE
        if scans[0].suffix.lower() == ".feather" and table.is_file():
            trajectory = _trajectory(table)
            poses = [trajectory.at(int(scan.stem)) if STAMP.fullmatch(scan.stem) else None for scan in scans]
        else:
            poses = [_pose_of(scan) for scan in scans]
        return poses if any(pose is not None for pose in poses) else None


def _trajectory(path: Path) -> Trajectory:
    import pyarrow as pa
    from pyarrow import feather

    refusal = f"{path} does not hold a rigid pose for each time; --poses none stores the scans without poses"
    try:
        table = feather.read_table(path)
        stamps_ns = table["timestamp_ns"].cast(pa.int64()).combine_chunks().to_numpy()
        rows = np.column_stack([table[name].to_numpy() for name in POSE_COLUMNS]).astype(np.float64)
    except (pa.ArrowException, OSError, KeyError, ValueError, TypeError) as fault:
        raise LpcmError(refusal) from fault
    if not len(rows) or not np.isfinite(rows).all() or np.abs(np.hypot.reduce(rows[:, :4], axis=1) - 1).max() > 0.01:
        raise LpcmError(refusal)
    return Trajectory(stamps_ns, rows)


def _pose_of(scan: Path) -> np.ndarray | None:
    stamp = re.sub(r"\D", "", scan.stem)
    path = scan.parent.parent / "poses" / f"city_SE3_egovehicle_{stamp}.json"
    if not path.is_file():
        return None
    try:
        entries = json.loads(path.read_bytes())
        w, x, y, z = entries["rotation"]
        numbers = np.array([*entries["translation"], x, y, z, w], np.float64).reshape(7)
    except (ValueError, KeyError, TypeError) as fault:
        raise LpcmError(f"{path} does not hold a rotation and a translation") from fault
    return Row(path, 1, []).quaternion_pose(numbers)
