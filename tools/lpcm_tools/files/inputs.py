"""Reads a file or a folder as tracks of scans, with all else as attachments."""

import logging
import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from lpcm_core.contracts import Input, Recording
from lpcm_core.errors import LpcmError, NoScans
from lpcm_core.registry import Plugin, installed
from lpcm_core.scans import Attachment, Scan, Track
from lpcm_core.schema import flatten

from . import labels
from .poses import find_poses, read_poses, read_trajectory
from .stamps import find_stamps
from .trees import Tree, open_tree

NO_POSES, ESTIMATE = "none", "estimate"

log = logging.getLogger("lpcm")


@dataclass(frozen=True)
class Wishes:
    """How to read an input."""

    scans_only: bool = False
    poses: str | None = None  # a file, a topic, "none" or "estimate"
    track: str | None = None  # read only this track's scans
    bin_fields: str | None = None
    reorder: bool = False
    attach: tuple[str, ...] = ()  # patterns of paths that are never read as scans


class Contents:
    """Iterates over the scans and attachments of an input. `advance` is told the bytes of each finished file."""

    def __init__(self, location: str | Path, wishes: Wishes) -> None:
        self.tree: Tree = open_tree(location)
        self.advance: Callable[[int], None] = lambda _: None
        self.bytes_read = 0
        self._location = location
        self._wishes = replace(wishes, scans_only=wishes.scans_only or wishes.track is not None)
        self._plugins = {suffix: plugin for plugin in installed("format") for suffix in plugin.suffixes}
        self._pose_file = Path(wishes.poses) if wishes.poses and Path(wishes.poses).is_file() else None
        self._tracks: dict[str, Track] = {}
        self._used: set[str] = set()
        self._refusals: list[NoScans] = []

    def _plugin(self, name: str) -> Plugin | None:
        base = posixpath.basename(name)
        if any(PurePosixPath(name).match(pattern) for pattern in self._wishes.attach):
            return None
        return None if base.startswith("._") else self._plugins.get(posixpath.splitext(base)[1].lower())

    def __iter__(self) -> Iterator[Scan | Attachment]:
        folders: dict[tuple[str, Plugin], list[str]] = {}
        for name in self.tree.sizes:
            if plugin := self._plugin(name):
                folders.setdefault((posixpath.dirname(name), plugin), []).append(name)
        for (_, plugin), names in folders.items():
            parameters = {"fields": self._wishes.bin_fields} if plugin.id == "bin" and self._wishes.bin_fields else {}
            yield from filter(self._wanted, self._folder(plugin, plugin.create(parameters), names))
        self._check_found()
        self._check_left()
        for name in () if self._wishes.scans_only else [name for name in self.tree.sizes if name not in self._used]:
            with self.tree.fetched([name]):
                yield from [Attachment(name, b"")] if name.endswith("/") else Input(self.tree.root / name, name).whole()
            self._finish(name)

    def scans(self) -> Iterator[Scan]:
        return (item for item in self if isinstance(item, Scan))

    def _finish(self, name: str) -> None:
        self._used.add(name)
        self.bytes_read += self.tree.sizes[name]
        self.advance(self.tree.sizes[name])

    def _wanted(self, item: Scan | Attachment) -> bool:
        if isinstance(item, Attachment):
            return True
        self._tracks.setdefault(item.track.name, item.track)
        return self._wishes.track in (None, item.track.name)

    def _check_found(self) -> None:
        if not self._used:
            suffixes = ", ".join(self._plugins)
            raise self._refusals[0] if self._refusals else LpcmError(f"{self._location} holds no scans ({suffixes})")
        if self._wishes.track not in (None, *self._tracks):
            raise LpcmError(f"there is no track {self._wishes.track!r}; found: {', '.join(map(repr, self._tracks))}")

    def _check_left(self) -> None:
        """Of the files that were not read as scans."""
        for refusal in self._refusals:
            log.warning("%s; it is %s", refusal, "left out" if self._wishes.scans_only else "kept as an attachment")
        for pattern in self._wishes.attach:
            if not any(PurePosixPath(name).match(pattern) for name in self.tree.sizes):
                log.warning("--attach %s matches no file", pattern)
        left = (name for name in self.tree.sizes if name not in self._used and name.lower().endswith(".label"))
        if self._wishes.reorder and not self._wishes.scans_only and (name := next(left, None)):
            raise LpcmError(f"{name} is not in a labels folder beside a velodyne one, so --reorder would break it")

    def _folder(self, plugin: Plugin, format: Any, names: list[str]) -> Iterator[Scan | Attachment]:
        wishes, paths = self._wishes, [self.tree.root / name for name in names]
        is_recording = isinstance(format, Recording)
        topic = NO_POSES if self._pose_file or wishes.poses == ESTIMATE else wishes.poses
        if topic not in (None, NO_POSES) and not is_recording:
            raise LpcmError(f"--poses {topic}: no such file")
        place = self._in_recording() if is_recording else self._in_folder(plugin, paths, topic is None)
        with self.tree.fetched(names if is_recording else []):
            for number, (name, path) in enumerate(zip(names, paths)):
                label = labels.label_name(name) if not wishes.scans_only else None
                label = label if label in self.tree.sizes and label not in self._used else None
                source = Input(path, name, paths, self.tree.alone, wishes.scans_only, wishes.reorder, topic)
                with self.tree.fetched([name, label] if label else [name]):
                    for item in self._file(format, source, label):
                        yield place(item, number) if isinstance(item, Scan) else item

    def _file(self, format: Any, source: Input, label: str | None) -> Iterator[Scan | Attachment]:
        shown = self._location if source.alone else f"{str(self._location).rstrip('/')}/{source.name}"
        try:
            for item in format.read(source):
                if isinstance(item, Scan):
                    flatten(item.points)  # a fault in its fields is reported with the file's name
                yield self._labelled(item, label) if label else item
        except NoScans as refusal:
            self._refusals.append(NoScans(f"{shown}: {refusal}"))
        except LpcmError as fault:
            advice = "" if source.alone else ". If it is no scan, name it with --attach"
            raise LpcmError(f"{shown}: {fault}{advice}") from fault
        else:
            self._finish(source.name)

    def _labelled(self, scan: Scan, label: str) -> Scan:
        if not (labelled := labels.with_labels(scan, self.tree.root / label)):
            if self._wishes.reorder:
                raise LpcmError(f"{label} does not have one label for each point, so --reorder would break it")
            return scan
        self._finish(label)
        return labelled

    def _in_recording(self) -> Callable[[Scan, int], Scan]:
        if not self._pose_file:
            return lambda scan, _: scan
        trajectory = read_trajectory(self._pose_file)
        return lambda scan, _: replace(scan, pose=trajectory.at(scan.stamp_ns or 0))

    def _in_folder(self, plugin: Plugin, paths: list[Path], seek_poses: bool) -> Callable[[Scan, int], Scan]:
        stamps = find_stamps(paths)
        if self._pose_file:
            poses = read_poses(self._pose_file, paths, stamps)
        else:
            poses = find_poses(paths, stamps) if seek_poses and not self.tree.alone else None

        def place(scan: Scan, number: int) -> Scan:
            track = replace(scan.track, name=posixpath.dirname(scan.name), format=plugin.id)
            alike = (known for known in self._tracks.values() if replace(known, name=track.name) == track)
            alike = (known for known in alike if track.name in (known.name, posixpath.dirname(known.name)))
            if self._tracks.get(track.name, track) != track:  # another format or scale: a track named for its file
                track = next(alike, replace(track, name=scan.name))
            stamp = stamps[number] if scan.stamp_ns is None else scan.stamp_ns
            return replace(scan, track=track, stamp_ns=stamp, pose=poses[number] if poses else scan.pose)

        return place


def read_scans(location: str | Path, track: str | None = None, poses: str | None = None) -> Iterator[Scan]:
    """The scans of any input, an LPCM file too."""
    if str(location).lower().endswith(".lpcm"):
        from lpcm_core.reader import Reader

        with Reader(location) as whole:
            names = [track] if track is not None else [known.name for known in whole.tracks]
        for name in names:
            with Reader(location, track=name) as reader:
                yield from reader
    else:
        yield from Contents(location, Wishes(True, poses, track)).scans()
