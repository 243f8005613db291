"""The walk over a file of records, which ROS 1 bags and MCAP share.

The libraries for these formats stop at the first fault and do not tell where a message lies. This walk goes as far as
the records are whole, and points at every message and at every number that is an offset, a length or a checksum.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from lpcm_core.errors import LpcmError
from lpcm_core.kit.compression import Compression, expand
from lpcm_core.kit.findings import Boundary, Close, Open
from lpcm_core.kit.windows import Window

from .entries import JOINED_IDS, Event, Flaw

BOUNDARY_STEP = 1 << 14  # bytes: within a chunk, small messages need not each have one


class Depth(IntEnum):
    OUTLINE = 0  # only what lies outside the chunks
    MESSAGES = 1
    EXTRAS = 2  # also what a writer needs to copy the recording


@dataclass(slots=True)
class Record:
    """`end` is where its length says that it ends, which in a cut file is past the file's end."""

    kind: int
    start: int
    data_start: int
    end: int


class RecordWalk[Parsed: Record](ABC):
    magic: bytes
    name: str

    def __init__(self, file: Window, depth: Depth) -> None:
        self.file = file
        self.depth = depth
        self.base = 0  # where the current recording starts; files are sometimes joined
        self.first_id = 0  # added to its channels' ids
        self._next_boundary = 0

    @abstractmethod
    def parse(self, window: Window, start: int) -> Parsed | None:
        """The record at `start`, or None if no record starts so."""

    @abstractmethod
    def outer(self, record: Parsed, end: int) -> Iterator[Event]:
        """The events of a record outside the chunks. Only a chunk is given if it is cut, at `end`."""

    @abstractmethod
    def inner(self, record: Parsed, window: Window) -> Iterator[Event]:
        """The events of a record that may also lie in a chunk."""

    @abstractmethod
    def is_chunk(self, record: Parsed) -> bool: ...

    @abstractmethod
    def has_index_after(self, offset: int) -> bool:
        """Whether the file seems to go on to a proper end."""

    def start_recording(self, offset: int) -> None:
        self.base = offset
        self.first_id += JOINED_IDS if offset else 0

    def _boundary(self, offset: int) -> Boundary:
        self._next_boundary = offset + BOUNDARY_STEP
        return Boundary(offset)

    def events(self, stretch: range | None = None) -> Iterator[Event]:
        """Walk the file, or a stretch of it that starts at a boundary."""
        at, end = (0, self.file.size) if stretch is None else (stretch.start, stretch.stop)
        if not at and self.file.read(0, len(self.magic)) != self.magic:
            yield Flaw(f"it is not {self.name}" if end else "it is empty", hides_structure=True)
            return
        while at < end:
            if self.file.read(at, len(self.magic)) == self.magic:
                self.start_recording(at)
                at += len(self.magic)
                continue
            record = self.parse(self.file, at)
            if record and record.end <= end:
                yield self._boundary(at)
                yield from self.outer(record, end)
                at = record.end
                continue
            following = self.file.find(self.magic, at + 1)
            resume = end if following is None else min(following, end)
            if record and self.is_chunk(record):
                yield from self.outer(record, resume)
            is_broken = following is not None or self.has_index_after(at)
            cause = f"its record at byte {at} is broken" if is_broken else f"it is cut short after byte {at}"
            yield Flaw(cause, hides_structure=is_broken)
            at = resume

    def records(self, window: Window, start: int, end: int, chunk: Record) -> Iterator[Event]:
        """The events of a chunk's records."""
        at = start
        while at < end:
            record = self.parse(window, at)
            if not record or record.end > end:
                if window is not self.file or end == chunk.end:  # a cut is told once, by the outer walk
                    yield Flaw(f"its chunk at byte {chunk.start} holds a broken record")
                return
            if window is self.file and at >= self._next_boundary:
                yield self._boundary(at)
            yield from self.inner(record, window)
            at = record.end

    def expanded(self, chunk: Record, start: int, end: int, compression: Compression | None) -> bytes | Flaw:
        """The content of a chunk whose compressed bytes lie from `start` to `end`."""
        if compression is None:
            return Flaw(f"its chunk at byte {chunk.start} has an unknown compression")
        try:
            return expand(self.file.read(start, end - start), compression)
        except LpcmError as fault:
            return Flaw(f"its chunk at byte {chunk.start} cannot be expanded: {fault}")

    def packed_records(self, opened: Open, chunk: Record) -> Iterator[Event]:
        yield opened
        yield from self.records(Window.of(opened.content), 0, len(opened.content), chunk)
        yield Close()
