"""What every kind of bag shares: each cloud topic becomes a track, with the poses that the bag holds.

A kind of bag supplies a walk over its messages, says where a cloud's bytes lie, and has a writer for new files.
"""

import hashlib
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from lpcm_core.contracts import Input, Survey
from lpcm_core.errors import LpcmError
from lpcm_core.kit.compression import ZSTD_MAGIC, Compression, expand_zstd
from lpcm_core.kit.findings import End, Finding
from lpcm_core.kit.windows import Window
from lpcm_core.scans import Scan, Track

from . import joined, journal
from .claims import Claim
from .clouds import CLOUD, message_of
from .dialects import Dialect, dialect_of_track
from .entries import Channel, Entry, Event, Flaw, Located, Message, Times
from .exporting import exported
from .packets import are_packets_common
from .scanning import Scanning, content_of, is_cloud, is_packed
from .told_poses import tells_poses
from .transforms import Poser, Transforms
from .walks import Depth


@dataclass(frozen=True)
class Opened:
    """A bag to walk: the file itself, or a temporary one that is its expansion or its committed state."""

    path: Path
    window: Window
    compression: Compression = Compression.NONE
    flaw: Flaw | None = None


@dataclass
class Outline:
    """What has to be known of a bag before its first message is stored."""

    channels: dict[int, Channel] = field(default_factory=dict)
    times: Times | None = None
    is_whole: bool = True
    is_sound: bool = True  # all its offsets were found, so its bytes may move
    has_packed_clouds: bool = False

    def add(self, event: Event) -> None:
        match event:
            case Located():
                self._add_times(event.log_ns, event.log_ns)
                channel = self.channels.get(event.channel)
                if channel and is_cloud(channel):
                    self.has_packed_clouds |= is_packed(channel, event.peek(len(ZSTD_MAGIC)))
            case Times():
                self._add_times(*event)
            case Channel() if event.type or event.id not in self.channels:
                self.channels[event.id] = event
            case Flaw():
                self.is_whole = False
                self.is_sound &= not event.hides_structure

    def _add_times(self, start_ns: int, end_ns: int) -> None:
        known = self.times or Times(start_ns, end_ns)
        self.times = Times(min(known.start_ns, start_ns), max(known.end_ns, end_ns))

    @property
    def names_all_channels(self) -> bool:
        return self.is_whole and bool(self.channels) and all(channel.type for channel in self.channels.values())


def _in_world(scan: Scan, poser: Poser | None) -> np.ndarray | None:
    """The pose of a scan's frame, after any that its message gives its points within that frame."""
    if not poser:
        return scan.pose
    of_frame = poser(scan.stamp_ns or 0)
    return of_frame if of_frame is None or scan.pose is None else of_frame @ scan.pose


class Bag(ABC):
    id: str
    encoding: str  # of the messages in a new bag

    def __init__(self) -> None:
        self._outlines: dict[Path, Outline] = {}
        self._parts: Sequence[Path] = ()
        self._transforms = Transforms(())
        self._tracks: dict[str, tuple[Track, Poser | None]] = {}

    @abstractmethod
    def walk(self, window: Window, depth: Depth) -> Iterator[Event]:
        """The bag in its own order."""

    @abstractmethod
    def point(self, found: Iterable[Claim | Finding], opened: Opened, source: Input) -> Iterator[Finding]:
        """The findings, with each claim turned into the extents of its message."""

    @abstractmethod
    def save(self, entries: Iterable[Entry], path: Path) -> None: ...

    def new_channel(self, id: int, topic: str, type: str) -> Channel:
        """For a bag that `export` makes."""
        raise NotImplementedError

    @contextmanager
    def opened(self, path: Path) -> Iterator[Opened]:
        with path.open("rb") as file:
            window = Window(file)
            if window.read(0, len(ZSTD_MAGIC)) != ZSTD_MAGIC:
                yield Opened(path, window)
                return
            with tempfile.NamedTemporaryFile() as expansion:  # rosbag2 may compress each file whole
                flaw = None
                try:
                    expansion.writelines(expand_zstd(window))
                except LpcmError as fault:
                    flaw = Flaw(str(fault), hides_structure=True)
                yield Opened(Path(expansion.name), Window(expansion), Compression.ZSTD, flaw)

    def _events(self, opened: Opened, depth: Depth) -> Iterator[Event]:
        return chain([opened.flaw] if opened.flaw else [], self.walk(opened.window, depth))

    def outline(self, path: Path) -> Outline:
        """From the bag's index if that is whole, and otherwise from all its chunks."""
        if path not in self._outlines:
            outline = Outline()
            with self.opened(path) as opened:
                for depth in (Depth.OUTLINE, Depth.MESSAGES):
                    for event in self._events(opened, depth):
                        outline.add(event)
                    if outline.names_all_channels:
                        break
            outline.channels = {id: own._replace(details={}) for id, own in outline.channels.items()}  # for memory
            self._outlines[path] = outline
        return self._outlines[path]

    def survey(self, path: Path) -> Survey:
        outline = self.outline(path)
        topics = frozenset(channel.topic for channel in outline.channels.values() if is_cloud(channel))
        start_ns, end_ns = outline.times or (None, None)
        return Survey(topics, start_ns, end_ns, has_packets=not topics and self._has_packets(path))

    def _has_packets(self, path: Path) -> bool:
        with self.opened(path) as opened:
            messages = (event for event in self._events(opened, Depth.MESSAGES) if isinstance(event, Located))
            return are_packets_common(messages, self.outline(path).channels)

    def findings(self, source: Input) -> Iterator[Finding]:
        outline = self.outline(source.path)
        with self.opened(source.path) as opened:
            scanning = Scanning(source, outline.channels, partial(self._placed, source=source))
            found = scanning.run(self._events(opened, Depth.MESSAGES))
            if source.scans_only:
                yield from (each for each in found if not isinstance(each, Claim))
            else:
                yield from self.point(found, opened, source)
                yield End()

    def read(self, source: Input) -> Iterator[Scan]:
        return (found for found in self.findings(replace(source, scans_only=True)) if isinstance(found, Scan))

    def _messages(self, path: Path, wanted: Callable[[Channel], bool]) -> Iterator[Channel | Message]:
        channels = {id: channel for id, channel in self.outline(path).channels.items() if wanted(channel)}
        if not channels:
            return
        yield from channels.values()
        with self.opened(path) as opened:
            for event in self._events(opened, Depth.MESSAGES):
                if isinstance(event, Located) and event.channel in channels:
                    with suppress(LpcmError):  # a bag's faults are told when its clouds are read
                        yield event.message(content_of(channels[event.channel], event.read()))

    def _poser(self, frame: str, topic: str, source: Input) -> Poser | None:
        parts = source.parts or [source.path]
        if parts != self._parts:  # the parts of a split bag share their poses
            self._parts = parts
            self._transforms = Transforms(entry for path in parts for entry in self._messages(path, tells_poses))
        return self._transforms.poser(frame, topic, source.poses)

    def _placed(self, scan: Scan, topic: str, dialect: Dialect, source: Input) -> Scan:
        name = source.track_name(topic)
        if name not in self._tracks:
            frame = scan.track.frame
            poser = None if source.poses == "none" else self._poser(frame, topic, source)
            self._tracks[name] = Track(name, f"{self.id}:{dialect.name}", frame=frame), poser
        track, poser = self._tracks[name]
        has_pose = source.poses != "none" and scan.track.frame == track.frame
        return replace(scan, track=track, pose=_in_world(scan, poser) if has_pose else None)

    def digest(self, path: Path) -> bytes:
        digest = hashlib.sha256()
        channels = {}
        for entry in self._messages(path, bool):
            if isinstance(entry, Channel):
                channels[entry.id] = entry
                continue
            channel = channels[entry.channel]
            data = b"" if is_cloud(channel) and channel.type == CLOUD else entry.data  # only those were in journals
            digest.update(repr((channel.topic, entry.log_ns, len(data))).encode())
            digest.update(data)
        return digest.digest()

    def rebuilt(self, scan: Scan) -> bytes:
        dialect = dialect_of_track(scan.track)
        return joined.filled_source(scan, dialect) if scan.is_joined else dialect.message_of(scan)

    def messages_of(self, scan: Scan) -> Iterator[Scan]:
        return joined.parted(scan, dialect_of_track(scan.track))

    def refill(self, path: Path, rows: Iterable[tuple[int, bytes | None]]) -> None:
        raise LpcmError(f"a file of the format {self.id} has no rows")

    def is_lost_cloud(self, channel: Channel, data: bytes) -> bool:
        """Whether a message of a damaged recording is the zeros that stand for a lost scan."""
        try:
            return is_cloud(channel) and not content_of(channel, data).strip(b"\0")
        except LpcmError:
            return False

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
        self.save(exported(scans, self.encoding, self.new_channel), path)

    def write(self, scan: Scan, path: Path, max_error: float) -> None:
        self.export([scan], path)
