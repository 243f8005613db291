"""Gives scans the stamps and the poses that lie in files beside them, or in one that the user names."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from lpcm_core.errors import OptionError
from lpcm_core.scans import Scan

from ..files.poses import find_poses, read_poses, read_trajectory
from ..files.stamps import find_stamps
from ..files.trees import Tree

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

    def in_folder(self, paths: Sequence[Path], tree: Tree) -> Callable[[Scan, Path], Scan]:
        """What places the scan of each of the files of one folder."""
        if self.topic not in (None, NO_POSES):
            raise OptionError(f"--poses {self.topic}: no such file")

        def is_usable(path: Path) -> bool:
            return not (path.is_relative_to(tree.root) and tree.excludes(path.relative_to(tree.root).as_posix()))

        stamps = find_stamps(list(paths))
        if self._file:
            poses = read_poses(self._file, list(paths), stamps)
        else:
            poses = find_poses(list(paths), stamps, is_usable) if self.topic is None and not tree.alone else None

        numbers = {path: number for number, path in enumerate(paths)}

        def place(scan: Scan, path: Path) -> Scan:
            number = numbers[path]
            stamp_ns = stamps[number] if scan.stamp_ns is None else scan.stamp_ns
            return replace(scan, stamp_ns=stamp_ns, pose=poses[number] if poses else scan.pose)

        return place
