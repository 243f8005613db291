"""Pose files: found beside a folder of scans or named by the user, and written again."""

import json
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from pathlib import Path

import numpy as np

from lpcm_core.errors import LpcmError
from lpcm_core.kit.poses import Trajectory, pose_of, quaternion_of

from . import kitti
from .stamps import beside
from .tables import Row, read_rows, rows_for

NAMES = ("poses.txt", "optimized_poses.txt", "poses.tum", "poses_tum.txt", "groundtruth.txt", "poses.csv")
TUM, MATRICES, KEYED = 8, (12, 16), (13, 17)  # words a line

log = logging.getLogger("lpcm")
type Poses = Sequence[np.ndarray | None]


def _tum_pose(row: Row) -> np.ndarray:
    numbers = row.numbers(1)
    if not np.isfinite(numbers).all() or abs((norm := np.linalg.norm(numbers[3:])) - 1) > 0.01:
        raise row.fault("a pose is finite and its quaternion has length 1")
    return pose_of(numbers[3:] / norm, numbers[:3])


def _parsed(path: Path) -> tuple[list[Row], list[np.ndarray]]:
    rows = read_rows(path)
    if not rows:
        raise LpcmError(f"{path} holds no poses")
    width = len(rows[0].words)
    if odd := next((row for row in rows if len(row.words) != width or width not in (TUM, *MATRICES, *KEYED)), None):
        raise odd.fault(f"{len(odd.words)} values; a pose has 12 (KITTI) or 8 (TUM), and all lines are alike")
    return rows, [_tum_pose(row) if width == TUM else kitti.pose_in(row, row.numbers(width % 2)) for row in rows]


def read_trajectory(path: Path) -> Trajectory:
    rows, poses = _parsed(path)
    if len(rows[0].words) in MATRICES:
        raise LpcmError(f"{path} has no times, so it cannot be matched to a bag's scans; use a TUM file")
    table = np.array([[*quaternion_of(pose[:3, :3]), *pose[:3, 3]] for pose in poses])
    return Trajectory(np.array([row.stamp_ns() for row in rows]), table)


def _by_time(rows: list[Row], stamps: Sequence[int | None]) -> Poses:
    trajectory = read_trajectory(rows[0].path)
    found = [None if stamp is None else trajectory.at(stamp) for stamp in stamps]
    if (missing := sum(pose is None for pose in found)) == len(found):
        raise rows[-1].fault("the times up to this line do not cover any scan's stamp")
    if missing:
        log.warning("%d of %d scans lie outside the times of %s and have no pose", missing, len(found), rows[0].path)
    return found


def read_poses(path: Path, scans: list[Path], stamps: Sequence[int | None], named: bool = True) -> Poses | None:
    """World-from-sensor for each scan. `named` says that the user chose the file."""
    rows, poses = _parsed(path)
    by_name = {row.words[0]: pose for row, pose in zip(rows, poses) if len(row.words) not in MATRICES}
    if all(scan.stem in by_name or scan.name in by_name for scan in scans):
        return [by_name[scan.name if scan.name in by_name else scan.stem] for scan in scans]
    if by_name and any(stamp is not None for stamp in stamps):
        return _by_time(rows, stamps)
    if by_name and len(rows) != len(scans):
        raise rows[-1].fault(
            f"{len(rows)} poses for {len(scans)} scans, which have no stamps or names to match them by"
        )
    by_line = {row.line: pose for row, pose in zip(rows, poses)}
    chosen = [by_line[row.line] for row in rows_for(scans, rows, path)]
    if not by_name and kitti.is_odometry(scans[0].parent) and not (named and kitti.looks_ahead(poses)):
        return kitti.from_camera(chosen, scans[0].parent, path)
    return chosen


def _argoverse_pose(scan: Path) -> np.ndarray | None:
    stamp = re.sub(r"\D", "", scan.stem)
    if not (path := scan.parent.parent / "poses" / f"city_SE3_egovehicle_{stamp}.json").is_file():
        return None
    try:
        entries = json.loads(path.read_bytes())
        w, *xyz = entries["rotation"]
        return _tum_pose(Row(path, 1, [str(value) for value in (0, *entries["translation"], *xyz, w)]))
    except (ValueError, KeyError, TypeError) as fault:
        raise LpcmError(f"{path} does not hold a rotation and a translation") from fault


def find_poses(scans: list[Path], stamps: Sequence[int | None], is_usable: Callable[[Path], bool]) -> Poses | None:
    folder = scans[0].parent
    official = folder.parent.parent.parent / "poses" / f"{folder.parent.name}.txt"
    path = beside(folder, NAMES) or (official if folder.name == "velodyne" and official.is_file() else None)
    if path and is_usable(path):
        try:
            return read_poses(path, scans, stamps, named=False)
        except LpcmError as fault:
            raise LpcmError(f"{fault}; --poses none stores the scans without poses") from fault
    from_oxts: Poses | None = kitti.oxts_poses(scans)
    return from_oxts or [_argoverse_pose(scan) for scan in scans]


def pose_lines(poses: Poses, stamps: Sequence[int | None], tum: bool) -> Iterator[str]:
    """KITTI rows, which every scan must have; or TUM rows of the scans that have a pose and a stamp."""
    usable = [pose is not None and (stamp is not None or not tum) for pose, stamp in zip(poses, stamps)]
    if not any(usable) or not (tum or all(usable)):
        raise LpcmError(f"{usable.count(False)} of {len(usable)} scans have no pose" + " or no stamp" * tum)
    for pose, stamp in zip(poses, stamps):
        if pose is not None and not tum:
            yield " ".join(map(repr, pose[:3].ravel().tolist()))
        elif pose is not None and stamp is not None:
            numbers = [*pose[:3, 3].tolist(), *quaternion_of(pose[:3, :3]).tolist()]
            yield " ".join([f"{Decimal(stamp).scaleb(-9):f}", *map(repr, numbers)])
