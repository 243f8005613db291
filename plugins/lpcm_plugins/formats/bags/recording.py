"""What every kind of bag shares: clouds become tracks, and all else becomes a journal."""

import posixpath
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lpcm_core.contracts import Input
from lpcm_core.errors import LpcmError, NoScans
from lpcm_core.poses import quaternion_of
from lpcm_core.scans import Attachment, Scan, Track

from . import journal
from .clouds import CLOUD, frame_of, header_of, message_of, scan_of, serialised, types_of
from .journal import Channel, Entry, Message
from .transforms import TRANSFORMS, Poser, Transforms, tells_poses

WORLD = "world"
PERIOD_NS = 100_000_000  # between scans that have no stamps


def _is_cloud(channel: Channel) -> bool:
    return channel.type == CLOUD and channel.encoding in ("ros1", "cdr")


class Bag(ABC):
    id: str
    encoding: str  # of the messages in a new bag

    def __init__(self) -> None:
        self._siblings: Sequence[Path] = ()
        self._transforms = Transforms(())
        self._tracks: dict[str, tuple[Track, Poser | None]] = {}

    @abstractmethod
    def channels(self, path: Path) -> list[Channel]: ...

    @abstractmethod
    def entries(self, path: Path, wanted: Callable[[Channel], bool]) -> Iterator[Entry]:
        """The bag in its own order. Messages of channels that are not `wanted` may be left out."""

    @abstractmethod
    def save(self, entries: Iterable[Entry], path: Path) -> None: ...

    def new_channel(self, id: int, topic: str, type: str) -> Channel:
        """For a bag that `export` makes."""
        raise NotImplementedError

    def _checked(self, path: Path, wanted: Callable[[Channel], bool]) -> Iterator[Entry]:
        try:
            if any(map(wanted, self.channels(path))):
                yield from self.entries(path, wanted)
        except LpcmError, OSError:
            raise
        except Exception as fault:  # each library has its own errors, and lets others through
            raise LpcmError(f"{path.name} is cut short or broken: {str(fault) or type(fault).__name__}") from fault

    def _about_poses(self, paths: Sequence[Path]) -> Iterator[Entry]:
        for path in paths:
            with suppress(LpcmError):  # a file's faults are told when it is read itself
                yield from self._checked(path, tells_poses)

    def read(self, source: Input) -> Iterator[Scan | Attachment]:
        if not next(self._checked(source.path, _is_cloud), None):
            topics = ", ".join(f"{channel.topic} ({channel.type})" for channel in self.channels(source.path))
            raise NoScans(f"it has no PointCloud2 topic; its topics: {topics or 'none'}")
        if source.siblings != self._siblings and source.poses != "none":  # the parts of a split bag share their poses
            self._siblings = source.siblings
            self._transforms = Transforms(self._about_poses(source.siblings))
        channels: dict[int, Channel] = {}
        counts: Counter[str] = Counter()
        for entry in self._checked(source.path, lambda channel: not source.scans_only or _is_cloud(channel)):
            if isinstance(entry, Channel):
                channels[entry.id] = entry
            elif isinstance(entry, Message) and (channel := channels.get(entry.channel)) and _is_cloud(channel):
                counts[channel.topic] += 1
                try:
                    scan = scan_of(entry.data, channel.encoding)
                except LpcmError as fault:
                    where = f"message {counts[channel.topic]} on {channel.topic}, logged at {entry.log_ns} ns"
                    raise LpcmError(f"{where}: {fault}") from fault
                if scan:
                    scan = replace(scan, name=f"{posixpath.basename(source.name)}#{counts[channel.topic]}")
                    yield (scan := self._placed(scan, channel, source))
                    entry = entry._replace(scan=(scan.track.name, scan.name), data=b"")
            if not source.scans_only:
                yield Attachment(f"{source.name}\0{self.id}", journal.packed(entry))

    def _placed(self, scan: Scan, channel: Channel, source: Input) -> Scan:
        folder = posixpath.dirname(source.name)
        name = f"{folder}:{channel.topic}" if folder else channel.topic
        if name not in self._tracks:
            frame = scan.track.frame
            poser = None if source.poses == "none" else self._transforms.poser(frame, channel.topic, source.poses)
            self._tracks[name] = Track(name, f"{self.id}:{channel.encoding}", frame=frame), poser
        track, poser = self._tracks[name]
        posed = poser and scan.stamp_ns is not None and scan.track.frame == track.frame
        return replace(scan, track=track, pose=poser(scan.stamp_ns or 0) if poser and posed else None)

    def restore(self, pieces: Iterable[bytes], take: Callable[[str, str], Scan | None], path: Path) -> None:
        def entries() -> Iterator[Entry]:
            encodings = {}
            for entry in journal.unpacked(pieces):
                if isinstance(entry, Channel):
                    encodings[entry.id] = entry.encoding
                elif isinstance(entry, Message) and entry.scan:
                    if not (scan := take(*entry.scan)):
                        continue
                    entry = entry._replace(data=message_of(scan, encodings[entry.channel]))
                yield entry

        self.save(entries(), path)

    def export(self, scans: Iterable[Scan], path: Path) -> None:
        self.save(self._exported(scans), path)

    def _exported(self, scans: Iterable[Scan]) -> Iterator[Entry]:
        """A cloud topic, and /tf for the scans that have a pose."""
        ids: dict[str, int] = {}
        for number, scan in enumerate(scans):
            encoding = scan.track.format.partition(":")[2]
            topic = scan.track.name.rpartition(":")[2] if encoding else "/points"
            stamp = number * PERIOD_NS if scan.stamp_ns is None else scan.stamp_ns
            scan = replace(scan, stamp_ns=stamp, header=scan.header * (encoding == self.encoding))
            messages = [("/tf", TRANSFORMS, self._transform(scan, stamp))] if scan.pose is not None else []
            for name, type, data in [*messages, (topic, CLOUD, message_of(scan, self.encoding))]:
                if name not in ids:
                    yield self.new_channel(ids.setdefault(name, len(ids) + 1), name, type)
                yield Message(ids[name], max(stamp, 0), max(stamp, 0), number, None, data)

    def _transform(self, scan: Scan, stamp_ns: int) -> bytes:
        assert scan.pose is not None
        types = types_of(self.encoding).types
        translation = types["geometry_msgs/msg/Vector3"](*scan.pose[:3, 3].tolist())
        rotation = types["geometry_msgs/msg/Quaternion"](*quaternion_of(scan.pose[:3, :3]).tolist())
        transform = types["geometry_msgs/msg/Transform"](translation, rotation)
        header = header_of(stamp_ns, WORLD, self.encoding)
        stamped = types["geometry_msgs/msg/TransformStamped"](header, frame_of(scan), transform)
        return serialised(types[TRANSFORMS]([stamped]), TRANSFORMS, self.encoding)

    def write(self, scan: Scan, path: Path, max_error: float) -> None:
        self.export([scan], path)
