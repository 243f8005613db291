"""Pose tables: found beside a folder of scans or named by the user, and written again.

A row is a 3 x 4 or 4 x 4 matrix, or a translation and a quaternion as TUM has them. All but the bare matrices start
with a key: a scan's name, or a time.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import numpy as np

from lpcm_core.contracts import Poses
from lpcm_core.errors import LpcmError
from lpcm_core.kit.poses import Trajectory, quaternion_of
from lpcm_core.kit.tables import Row, beside, read_rows, rows_for

from .datasets import Datasets

NAMES = ("poses.txt", "optimized_poses.txt", "poses.tum", "poses_tum.txt", "groundtruth.txt", "poses.csv")
TUM, MATRICES, KEYED_MATRICES = 8, (12, 16), (13, 17)  # words a line

log = logging.getLogger("lpcm")


@dataclass(frozen=True, eq=False)
class _Table:
    rows: list[Row]
    poses: list[np.ndarray]
    is_keyed: bool

    @classmethod
    def read(cls, path: Path) -> _Table:
        rows = read_rows(path)
        if not rows:
            raise LpcmError(f"{path} holds no poses")
        width = len(rows[0].words)
        for row in rows:
            if len(row.words) != width or width not in (TUM, *MATRICES, *KEYED_MATRICES):
                raise row.fault(f"{len(row.words)} values; a pose has 12 (KITTI) or 8 (TUM), and all lines are alike")
        is_keyed = width not in MATRICES
        pose_of_row = Row.quaternion_pose if width == TUM else Row.matrix_pose
        return cls(rows, [pose_of_row(row, row.numbers(start=int(is_keyed))) for row in rows], is_keyed)

    def trajectory(self) -> Trajectory:
        numbers = np.array([[*quaternion_of(pose[:3, :3]), *pose[:3, 3]] for pose in self.poses])
        return Trajectory(np.array([row.stamp_ns() for row in self.rows]), numbers)


def read_trajectory(path: Path) -> Trajectory:
    table = _Table.read(path)
    if not table.is_keyed:
        raise LpcmError(f"{path} has no times, so it cannot be matched to a bag's scans; use a TUM file")
    return table.trajectory()


def read_poses(path: Path, scans: list[Path], stamps: Sequence[int | None], named: bool = True) -> Poses | None:
    """World from sensor for each scan: by name, by time, or else by line. `named` says that the user chose the file."""
    table = _Table.read(path)
    if table.is_keyed:
        by_key = {row.words[0]: pose for row, pose in zip(table.rows, table.poses)}
        if all(scan.name in by_key or scan.stem in by_key for scan in scans):
            return [by_key[scan.name if scan.name in by_key else scan.stem] for scan in scans]
        if any(stamp is not None for stamp in stamps):
            return _by_time(table, stamps)
        if len(table.rows) != len(scans):
            counts = f"{len(table.rows)} poses for {len(scans)} scans"
            raise table.rows[-1].fault(f"{counts}, which have no stamps or names to match them by")

    own_rows = rows_for(scans, table.rows, path)
    poses = table.poses if table.is_keyed else Datasets().sensor_poses(table.poses, path, scans[0].parent, named)
    if poses is None:
        return None
    by_line = {row.line: pose for row, pose in zip(table.rows, poses)}
    return [by_line[row.line] for row in own_rows]


def _by_time(table: _Table, stamps: Sequence[int | None]) -> Poses:
    trajectory, last_row = table.trajectory(), table.rows[-1]
    poses = [None if stamp is None else trajectory.at(stamp) for stamp in stamps]
    missing = sum(pose is None for pose in poses)
    if missing == len(poses):
        raise last_row.fault("the times up to this line do not cover any scan's stamp")
    if missing:
        log.warning("%d of %d scans lie outside the times of %s and have no pose", missing, len(poses), last_row.path)
    return poses


def find_poses(scans: list[Path], stamps: Sequence[int | None], is_usable: Callable[[Path], bool]) -> Poses | None:
    """From a table beside the scans, or else from wherever their data set keeps them."""
    datasets, folder = Datasets(), scans[0].parent
    path = beside(folder, NAMES) or datasets.pose_table(folder)
    if not (path and is_usable(path)):
        return datasets.poses(scans) or [None] * len(scans)
    try:
        return read_poses(path, scans, stamps, named=False)
    except LpcmError as fault:
        raise LpcmError(f"{fault}; --poses none stores the scans without poses") from fault


def pose_lines(poses: Poses, stamps: Sequence[int | None], tum: bool) -> Iterator[str]:
    """KITTI rows, which every scan must have; or TUM rows of the scans that have a pose and a stamp."""
    if not poses:
        raise LpcmError("the file holds no scans")
    if tum:
        stamped = [(pose, stamp) for pose, stamp in zip(poses, stamps) if pose is not None and stamp is not None]
        if not stamped:
            raise LpcmError(f"{len(poses)} of {len(poses)} scans have no pose or no stamp")
        for pose, stamp in stamped:
            numbers = [*pose[:3, 3].tolist(), *quaternion_of(pose[:3, :3]).tolist()]
            yield " ".join([f"{Decimal(stamp).scaleb(-9):f}", *map(repr, numbers)])
        return
    known = [pose for pose in poses if pose is not None]
    if not known or len(known) < len(poses):
        raise LpcmError(f"{len(poses) - len(known)} of {len(poses)} scans have no pose")
    for pose in known:
        yield " ".join(map(repr, pose[:3].ravel().tolist()))
