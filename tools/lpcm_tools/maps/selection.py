"""The points of a file that a query asks for, in the world's frame. Only the GOPs that it touches are read."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lpcm_core.errors import LpcmError
from lpcm_core.kit.poses import moved
from lpcm_core.kit.schema import flatten
from lpcm_core.reader import Reader
from lpcm_core.scans import Scan

from ..decoding import chosen_numbers, counted
from ..files.poses import read_poses
from ..progress import Progress, silent
from ..storing.placing import ESTIMATE
from .deskewing import deskewed

type Poses = Sequence[np.ndarray | None]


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
    paths = [
        Path(source).absolute().parent / "scans" / Path(name or str(n)).name for n, name in enumerate(reader.names)
    ]
    return read_poses(Path(source), paths, reader.stamps_ns) or [None] * len(reader)


def _numbers(reader: Reader, selection: Selection) -> list[int]:
    numbers = list(chosen_numbers(len(reader), selection.frames))
    if selection.seconds:
        stamps = reader.stamps_ns
        if (first := min((stamp for stamp in stamps if stamp is not None), default=None)) is None:
            raise LpcmError("the scans have no stamps, so they cannot be chosen by time")
        start, end = (
            first + round(seconds * 1e9) if np.isfinite(seconds) else seconds for seconds in selection.seconds
        )
        numbers = [n for n in numbers if (stamp := stamps[n]) is not None and start <= stamp <= end]
    if selection.poses is None:  # the index's boxes hold for the stored poses
        boxes, (least, greatest) = reader.archive.index.gops["box"], selection.box
        slack = 10.0 * selection.deskew
        touched = ((boxes[:, 0] <= greatest + slack) & (boxes[:, 1] >= least - slack)).all(axis=1)
        numbers = [number for number in numbers if touched[reader.place(number)[0]]]
    return numbers


def world_scans(reader: Reader, selection: Selection = Selection(), progress: Progress = silent) -> Iterator[WorldScan]:
    """Points with no return are left out. A lone scan with no pose stays in its own frame."""
    poses, stamps = _poses(reader, selection.poses, progress), reader.stamps_ns
    numbers, (least, greatest) = _numbers(reader, selection), selection.box
    lone = len(chosen_numbers(len(reader), selection.frames)) == 1
    if not lone and all(pose is None for pose in poses):
        raise LpcmError("the scans have no poses: give --poses FILE or --poses estimate")
    if not lone and (unposed := sum(poses[number] is None for number in numbers)):
        logging.getLogger("lpcm").warning("%d scans have no pose and are left out; see --poses", unposed)
        numbers = [number for number in numbers if poses[number] is not None]
    with progress("mapping", len(numbers)) as advance:
        for number, scan in zip(numbers, counted(reader.scans(numbers), advance)):
            xyz, pose = scan.xyz(), np.eye(4) if (known := poses[number]) is None else known
            sizes = np.abs(xyz[:, 0]) + np.abs(xyz[:, 1]) + np.abs(xyz[:, 2])
            indices = np.flatnonzero((sizes > 0) & (sizes < np.inf))
            xyz = deskewed(scan, xyz, indices, number, poses, stamps) if selection.deskew else xyz.take(indices, axis=0)
            placed = WorldScan(scan, pose, indices, moved(xyz, pose))
            yield (
                placed.only(((placed.xyz >= least) & (placed.xyz <= greatest)).all(axis=1))
                if selection.bbox
                else placed
            )
