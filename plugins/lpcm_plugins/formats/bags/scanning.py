"""Goes through the messages of one bag: makes scans of its clouds, and counts every topic."""

import posixpath
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from lpcm_core.contracts import Input
from lpcm_core.errors import LpcmError
from lpcm_core.kit.compression import ZSTD_MAGIC, Compression, expand
from lpcm_core.kit.findings import Finding, Packets, Topic
from lpcm_core.kit.schema import flatten
from lpcm_core.scans import Scan

from .claims import Claim, Cloud
from .clouds import CLOUD
from .dialects import Dialect, dialect_of
from .entries import Channel, Event, Extra, Flaw, Located, Times
from .gathering import Gathering
from .packets import PacketFinder


def is_cloud(channel: Channel) -> bool:
    return dialect_of(channel.type, channel.encoding) is not None


def is_packed(channel: Channel, start: bytes) -> bool:
    """Whether rosbag2 compressed a message by itself. No CDR message starts as a zstd frame does."""
    return channel.encoding == "cdr" and start.startswith(ZSTD_MAGIC)


def content_of(channel: Channel, data: bytes) -> bytes:
    return expand(data, Compression.ZSTD) if is_packed(channel, data) else data


@dataclass
class _Tally:
    count: int
    start_ns: int
    end_ns: int


class Scanning:
    """`place` gives a scan its track and its pose."""

    def __init__(
        self, source: Input, channels: Mapping[int, Channel], place: Callable[[Scan, str, Dialect], Scan]
    ) -> None:
        self._source = source
        self._channels = dict(channels)
        self._place = place
        self._finder = PacketFinder()
        self._tallies: dict[int, _Tally] = {}
        self._cloud_counts: Counter[str] = Counter()
        self._odd_topics: set[str] = set()
        self._is_flawed = False

    def run(self, events: Iterable[Event]) -> Iterator[Claim | Finding]:
        """Each scan comes before the claims on it."""
        gathering = Gathering(may_join=not self._source.as_release_1)
        for event in events:
            yield from gathering.add(self._found(event))
        yield from gathering.finish()
        yield from self._topics()

    def _found(self, event: Event) -> Cloud | Finding | None:
        match event:
            case Located():
                self._count(event)
                return self._in_message(event)
            case Channel():
                if event.type or event.id not in self._channels:
                    self._channels[event.id] = event
            case Flaw():
                if not self._is_flawed:  # the first is the cause, and the others mostly follow from it
                    self._source.warn(event.cause)
                self._is_flawed = True
            case Extra() | Times():
                pass
            case _:
                return event
        return None

    def _in_message(self, message: Located) -> Cloud | Packets | None:
        if not (channel := self._channels.get(message.channel)):
            return None
        dialect = dialect_of(channel.type, channel.encoding)
        is_wanted = channel.type == CLOUD or not self._source.as_release_1
        if dialect and is_wanted and (cloud := self._cloud(message, channel, dialect)):
            return cloud
        return None if self._source.scans_only else self._finder.packets_of(message, channel)

    def _count(self, message: Located) -> None:
        tally = self._tallies.get(message.channel)
        if tally is None:
            tally = self._tallies[message.channel] = _Tally(0, message.log_ns, message.log_ns)
        tally.count += 1
        tally.start_ns = min(tally.start_ns, message.log_ns)
        tally.end_ns = max(tally.end_ns, message.log_ns)

    def _topics(self) -> Iterator[Topic]:
        for id, channel in self._channels.items():
            tally = self._tallies.get(id)
            counts = (tally.count, tally.start_ns, tally.end_ns) if tally else (0, None, None)
            yield Topic(channel.topic, channel.type, channel.encoding, id, *counts)

    def _cloud(self, message: Located, channel: Channel, dialect: Dialect) -> Cloud | None:
        self._cloud_counts[channel.topic] += 1
        number = self._cloud_counts[channel.topic]
        stored = message.read()
        try:
            if len(stored) != message.size:
                raise LpcmError("it is cut short")
            data = content_of(channel, stored)
            if not (scan := dialect.scan_of(data)):
                return None
            flatten(scan.points)  # refuses fields that the codec cannot take
        except LpcmError as fault:
            if channel.topic not in self._odd_topics:
                self._source.warn(f"message {number} on {channel.topic}, logged at {message.log_ns} ns: {fault}")
            self._odd_topics.add(channel.topic)
            return None
        frame = scan.track.frame
        scan = self._place(
            replace(scan, name=f"{posixpath.basename(self._source.name)}#{number}"), channel.topic, dialect
        )
        if scan.track.encoding != dialect.name:  # joined files may mix them on one topic
            return None
        if self._source.reorder:
            dialect.check_reorder(scan)
        compression = Compression.ZSTD if is_packed(channel, stored) else Compression.NONE
        return Cloud(message, data, compression, scan, dialect.row_padding_of(scan), frame)
