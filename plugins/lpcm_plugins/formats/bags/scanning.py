"""Goes through the messages of one bag: makes scans of its clouds, and counts every topic."""

import posixpath
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from lpcm_core.contracts import Input
from lpcm_core.errors import LpcmError
from lpcm_core.kit.compression import ZSTD_MAGIC, Compression, expand
from lpcm_core.kit.findings import Finding, Topic
from lpcm_core.kit.schema import flatten
from lpcm_core.scans import Scan

from .clouds import CLOUD, row_padding_of, scan_of
from .entries import Channel, Event, Extra, Flaw, Located, Times
from .packets import packets_of


def is_cloud(channel: Channel) -> bool:
    return channel.type == CLOUD and channel.encoding in ("ros1", "cdr")


def is_packed(channel: Channel, start: bytes) -> bool:
    """Whether rosbag2 compressed a message by itself. No CDR message starts as a zstd frame does."""
    return channel.encoding == "cdr" and start.startswith(ZSTD_MAGIC)


def content_of(channel: Channel, data: bytes) -> bytes:
    return expand(data, Compression.ZSTD) if is_packed(channel, data) else data


@dataclass(frozen=True)
class Cloud:
    """A message that is a scan. `data` is its content, which is the scan's source bytes."""

    message: Located
    data: bytes
    compression: Compression
    scan: Scan
    row_padding: int


@dataclass
class _Tally:
    count: int
    start_ns: int
    end_ns: int


class Scanning:
    """`place` gives a scan its track and its pose."""

    def __init__(self, source: Input, channels: Mapping[int, Channel], place: Callable[[Scan, Channel], Scan]) -> None:
        self._source = source
        self._channels = dict(channels)
        self._place = place
        self._tallies: dict[int, _Tally] = {}
        self._cloud_counts: Counter[str] = Counter()
        self._odd_topics: set[str] = set()
        self._is_flawed = False

    def run(self, events: Iterable[Event]) -> Iterator[Cloud | Finding]:
        for event in events:
            match event:
                case Located():
                    self._count(event)
                    channel = self._channels.get(event.channel)
                    if channel and is_cloud(channel) and (cloud := self._cloud(event, channel)):
                        yield cloud
                    elif channel and not self._source.scans_only and (packets := packets_of(event, channel)):
                        yield packets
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
                    yield event
        yield from self._topics()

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

    def _cloud(self, message: Located, channel: Channel) -> Cloud | None:
        self._cloud_counts[channel.topic] += 1
        number = self._cloud_counts[channel.topic]
        stored = message.read()
        try:
            if len(stored) != message.size:
                raise LpcmError("it is cut short")
            data = content_of(channel, stored)
            if not (scan := scan_of(data, channel.encoding)):
                return None
            flatten(scan.points)  # refuses fields that the codec cannot take
        except LpcmError as fault:
            if channel.topic not in self._odd_topics:
                self._source.warn(f"message {number} on {channel.topic}, logged at {message.log_ns} ns: {fault}")
            self._odd_topics.add(channel.topic)
            return None
        scan = self._place(replace(scan, name=f"{posixpath.basename(self._source.name)}#{number}"), channel)
        if not scan.track.format.endswith(channel.encoding):  # joined files may mix them on one topic
            return None
        compression = Compression.ZSTD if is_packed(channel, stored) else Compression.NONE
        return Cloud(message, data, compression, scan, row_padding_of(scan, channel.encoding))
