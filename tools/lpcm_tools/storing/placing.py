"""Gives scans the stamps and the poses that lie in files beside them, or in one that the user names."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from lpcm_core.errors import OptionError
from lpcm_core.scans import Scan

from ..files.poses import find_poses, read_poses, read_trajectory
from ..files.stamps import find_stamps

NO_POSES, ESTIMATE = "none", "estimate"


class Placing:
    """`poses` is a file, a topic, "none" or "estimate"; or None, to seek them."""

    def __init__(self, poses: str | None) -> None:
        self._file = Path(poses) if poses and Path(poses).is_file() else None
        self.topic = NO_POSES if self._file or poses == ESTIMATE else poses  # what a recording's format is told

    def in_recording(self) -> Callable[[Scan], Scan]:
        if not self._file:
            return lambda scan: scan
        trajectory = read_trajectory(self._file)
        return lambda scan: replace(scan, pose=trajectory.at(scan.stamp_ns or 0))

    def in_folder(self, paths: Sequence[Path], alone: bool) -> Callable[[Scan, int], Scan]:
        """What places the scan of each of the files of one folder, by its number among them."""
        if self.topic not in (None, NO_POSES):
            raise OptionError(f"--poses {self.topic}: no such file")
        stamps = find_stamps(list(paths))
        if self._file:
            poses = read_poses(self._file, list(paths), stamps)
        else:
            poses = find_poses(list(paths), stamps) if self.topic is None and not alone else None

        def place(scan: Scan, number: int) -> Scan:
            stamp_ns = stamps[number] if scan.stamp_ns is None else scan.stamp_ns
            return replace(scan, stamp_ns=stamp_ns, pose=poses[number] if poses else scan.pose)

        return place
