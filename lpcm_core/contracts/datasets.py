"""A data set says where a folder of scans keeps its stamps, poses and labels. A file never names one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np

from ..scans import Scan

type Poses = Sequence[np.ndarray | None]  # for each scan, the 4 x 4 world from sensor


class Dataset(Protocol):
    """The conventions of one way to lay out scan files. Subclass it, and override what the data set has.

    Every installed data set is asked about every folder, so each method must first see whether the folder is its own.
    The first answer that is not None holds.
    """

    def stamps(self, scans: Sequence[Path]) -> Sequence[int | None] | None:
        """The stamps, in nanoseconds, of the scan files of one folder."""
        return None

    def poses(self, scans: Sequence[Path]) -> Poses | None:
        """Their poses, from files of the data set's own kind. It is asked only if there is no pose table."""
        return None

    def pose_table(self, folder: Path) -> Path | None:
        """A KITTI or TUM pose table for a folder of scans, if it lies where LPCM would not look."""
        return None

    def sensor_poses(self, poses: list[np.ndarray], table: Path, folder: Path, named: bool) -> list[np.ndarray] | None:
        """The sensor's poses from a table's rows, which may be another device's; None if they cannot be used.

        `named` says that the user chose the table. Each data set is given the answer of the one before it.
        """
        return poses

    def suffix(self, scan: Scan, format: str) -> str | None:
        """The ending that the data set's tools expect of a scan which is converted to the format with that id."""
        return None


@runtime_checkable
class LabelledDataset(Protocol):
    """Optional: each scan file has another with a label for each point. Labels travel as the scan's last field."""

    label_field: str
    label_suffix: str
    scan_format: str  # the id of the format of its scan files

    def label_name(self, name: str) -> str | None:
        """The path that the labels of a scan file would have. Both are relative, with forward slashes."""

    def with_labels(self, scan: Scan, path: Path) -> Scan | None:
        """The scan with the labels of a file as its last field, or None if there is not one for each point."""

    def without_labels(self, scan: Scan) -> tuple[Scan, bytes | None]:
        """The scan as its own file had it, and the bytes of its label file if it has labels."""
