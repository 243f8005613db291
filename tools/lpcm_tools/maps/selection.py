"""The points of a file that a query asks for, in the world's frame. Only the GOPs that it touches are read."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lpcm_core.contracts import Poses
from lpcm_core.errors import LpcmError
from lpcm_core.kit.poses import transformed
from lpcm_core.kit.schema import flatten
from lpcm_core.reader import Reader
from lpcm_core.scans import Scan

from ..decoding import chosen_numbers, counted
from ..files.poses import read_poses
from ..progress import Progress, silent
from ..storing.placing import ESTIMATE
from .deskewing import deskewed

DESKEW_SLACK_M = 10.0  # deskewing may move a point so far out of its GOP's box


@dataclass(frozen=True)
class Selection:
    bbox: tuple[float, ...] | None = None  # x0, y0, x1, y1 or x0, y0, z0, x1, y1, z1, in metres in the world
    frames: slice | None = None
    seconds: tuple[float, float] | None = None  # from the track's earliest stamp
    poses: str | None = None  # a KITTI or TUM file, or "estimate", in place of the stored poses
    deskew: bool = False

    @property
    def box(self) -> np.ndarray:
        """(2, 3) corners."""
        box = np.array([[-np.inf] * 3, [np.inf] * 3])
        if self.bbox is not None:
            if len(self.bbox) not in (4, 6):
                raise LpcmError("a box is x0,y0,x1,y1 or x0,y0,z0,x1,y1,z1")
            box[:, : len(self.bbox) // 2] = np.sort(np.reshape(self.bbox, (2, -1)), axis=0)
        return box


@dataclass(frozen=True, eq=False)
class WorldScan:
    """The chosen points of one scan."""

    scan: Scan
    pose: np.ndarray
    indices: np.ndarray  # among the scan's points
    xyz: np.ndarray  # (N, 3) float64 in the world

    def only(self, chosen: np.ndarray) -> WorldScan:
        return replace(self, indices=self.indices[chosen], xyz=self.xyz[chosen])

    @property
    def points(self) -> np.ndarray:
        return flatten(self.scan.points)[2].take(self.indices)


def _poses(reader: Reader, source: str | None, progress: Progress) -> Poses:
    if source == ESTIMATE:
        from ..odometry import with_estimated_poses

        with progress("estimating poses", len(reader)) as advance:
            return [scan.pose for scan in with_estimated_poses(counted(iter(reader), advance))]
    if source is None:
        return reader.poses
    table = Path(source)
    folder = table.absolute().parent / "scans"  # as if the scans lay beside the table, where a calibration is sought
    paths = [folder / Path(name or str(number)).name for number, name in enumerate(reader.names)]
    return read_poses(table, paths, reader.stamps_ns) or [None] * len(reader)


def _within_seconds(numbers: list[int], stamps: Sequence[int | None], seconds: tuple[float, float]) -> list[int]:
    first_ns = min((stamp for stamp in stamps if stamp is not None), default=None)
    if first_ns is None:
        raise LpcmError("the scans have no stamps, so they cannot be chosen by time")
    start_ns, end_ns = (first_ns + round(edge * 1e9) if np.isfinite(edge) else edge for edge in seconds)
    return [number for number in numbers if (stamp := stamps[number]) is not None and start_ns <= stamp <= end_ns]


def _near_box(numbers: list[int], reader: Reader, selection: Selection) -> list[int]:
    """Those whose GOP's box in the index touches the selection's."""
    boxes = reader.archive.index.gops["box"]
    least, greatest = selection.box
    slack_m = DESKEW_SLACK_M if selection.deskew else 0.0
    is_touched = ((boxes[:, 0] <= greatest + slack_m) & (boxes[:, 1] >= least - slack_m)).all(axis=1)
    return [number for number in numbers if is_touched[reader.place(number)[0]]]


def _posed(numbers: list[int], poses: Poses) -> list[int]:
    if not poses:
        raise LpcmError("the file holds no scans")
    if all(pose is None for pose in poses):
        raise LpcmError("the scans have no poses: give --poses FILE or --poses estimate")
    posed = [number for number in numbers if poses[number] is not None]
    if missing := len(numbers) - len(posed):
        logging.getLogger("lpcm").warning("%d scans have no pose and are left out; see --poses", missing)
    return posed


def world_scans(reader: Reader, selection: Selection = Selection(), progress: Progress = silent) -> Iterator[WorldScan]:
    """Points with no return are left out. A lone scan with no pose stays in its own frame."""
    poses, stamps = _poses(reader, selection.poses, progress), reader.stamps_ns
    least, greatest = selection.box
    numbers = list(chosen_numbers(len(reader), selection.frames))
    is_lone = len(numbers) == 1
    if selection.seconds:
        numbers = _within_seconds(numbers, stamps, selection.seconds)
    if selection.poses is None:  # the index's boxes hold only for the stored poses
        numbers = _near_box(numbers, reader, selection)
    if not is_lone:
        numbers = _posed(numbers, poses)

    with progress("mapping", len(numbers)) as advance:
        for number, scan in zip(numbers, counted(reader.scans(numbers), advance)):
            xyz = scan.xyz()
            sizes = np.abs(xyz[:, 0]) + np.abs(xyz[:, 1]) + np.abs(xyz[:, 2])
            returns = np.flatnonzero((sizes > 0) & (sizes < np.inf))
            xyz = deskewed(scan, xyz, returns, number, poses, stamps) if selection.deskew else xyz.take(returns, axis=0)
            pose = np.eye(4) if (known := poses[number]) is None else known
            placed = WorldScan(scan, pose, returns, transformed(xyz, pose))
            if selection.bbox:
                placed = placed.only(((placed.xyz >= least) & (placed.xyz <= greatest)).all(axis=1))
            yield placed
