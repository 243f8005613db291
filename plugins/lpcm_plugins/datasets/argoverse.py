"""Argoverse 1's poses: lidar/PC_STAMP.ply has its pose in poses/city_SE3_egovehicle_STAMP.json."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lpcm_core.contracts import Dataset, Poses
from lpcm_core.errors import LpcmError
from lpcm_core.kit.tables import Row


class Argoverse(Dataset):
    def poses(self, scans: Sequence[Path]) -> Poses | None:
        poses = [_pose_of(scan) for scan in scans]
        return poses if any(pose is not None for pose in poses) else None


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
