"""Bags that are a run of records, most of them in chunks: ROS 1 bags and MCAP. Each message is one run of bytes."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from lpcm_core.contracts import DamagedRecording, Input
from lpcm_core.kit.compression import Compression
from lpcm_core.kit.findings import Close, Content, Extent, Finding, Link, Open, Topic
from lpcm_core.kit.windows import Window
from lpcm_core.scans import Scan

from .claims import Claim
from .entries import Channel, Entry, Event, Extra, Located
from .recording import Bag, Opened
from .walks import Depth, RecordWalk

COPIED_EXTRAS = ("attachment", "metadata")  # those that stand among the messages


class ChunkedBag(Bag):
    walk_type: type[RecordWalk[Any]]

    @abstractmethod
    def length_of(self, message: Located) -> Link:
        """The number that counts a message's bytes."""

    def walk(self, window: Window, depth: Depth) -> Iterator[Event]:
        return self.walk_type(window, depth).events()

    def point(self, found: Iterable[Claim | Finding], opened: Opened, source: Input) -> Iterator[Finding]:
        findings = self._pointed(found)
        is_sound = self.outline(source.path).is_sound
        if is_sound:
            if opened.compression:
                yield Content(opened.window, opened.compression)
            yield from findings
        elif source.lossy or opened.compression:
            yield from (finding for finding in findings if isinstance(finding, Scan | Topic))
        else:
            yield from _without_spans(findings)

    def _pointed(self, found: Iterable[Claim | Finding]) -> Iterator[Finding]:
        for each in found:
            if not isinstance(each, Claim):
                yield each
                continue
            message = each.message
            if each.compression == Compression.NONE:
                yield from _extents(each, message.offset)
            else:
                yield Open(message.offset, message.size, each.compression, each.data)
                yield from _extents(each, 0)
                yield Close()
            if each.is_whole_scan:  # no other message ever changes its size
                yield self.length_of(message)

    def preamble(self, extras: Sequence[Extra]) -> list[Extra]:
        """What a writer needs before the channels, from all the extras that a walk found."""
        return [extra for extra in extras if extra.kind == "compression"][:1]

    def mend(self, damaged: DamagedRecording, path: Path) -> None:
        with damaged.path.open("rb") as file:
            self.save(self._whole_entries(Window(file), damaged), path)

    def _whole_entries(self, window: Window, damaged: DamagedRecording) -> Iterator[Entry]:
        def events() -> Iterator[Event]:
            walk = self.walk_type(window, Depth.EXTRAS)
            for stretch in damaged.whole:
                yield from walk.events(stretch)

        # A channel may be left only in the index at the end, or only in the catalogue.
        channels = {topic.id: Channel(topic.id, topic.name, topic.type, topic.encoding, {}) for topic in damaged.topics}
        extras = []
        for event in events():
            if isinstance(event, Channel) and (event.type or event.id not in channels):
                channels[event.id] = event
            elif isinstance(event, Extra) and event.kind not in COPIED_EXTRAS:
                extras.append(event)
        yield from self.preamble(extras)
        yield from channels.values()
        for event in events():
            if isinstance(event, Extra) and event.kind in COPIED_EXTRAS:
                yield event
            elif isinstance(event, Located) and event.channel in channels:
                data = event.read()
                if not self.is_lost_cloud(channels[event.channel], data):
                    yield event.message(data)


def _extents(claim: Claim, offset: int) -> Iterator[Extent]:
    """Those of a message whose content lies at `offset`."""
    for at, start, size in claim.stretches:
        yield Extent(claim.source, offset + at, start, size, claim.crc(at, size))


def _without_spans(findings: Iterable[Finding]) -> Iterator[Finding]:
    """Leave compressed bytes as they are. The scans in them are then stored as well."""
    depth = 0
    for finding in findings:
        depth += isinstance(finding, Open)
        if not depth or isinstance(finding, Scan):
            yield finding
        depth -= isinstance(finding, Close)
