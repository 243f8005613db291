"""Walks an MCAP file.

A record is an opcode, a length and its fields. Chunks hold schemas, channels and messages, and after each chunk come
the offsets of its messages. A summary at the end repeats the schemas and channels, and has the offset of each chunk.
"""

import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from zlib_ng.zlib_ng import crc32

from lpcm_core.kit.compression import Compression
from lpcm_core.kit.findings import Checksum, Echo, Link, Open, Packets
from lpcm_core.kit.windows import Window

from .entries import Channel, Event, Extra, Flaw, Located, Times, ros2_spelling, text_of
from .walks import Depth, Record, RecordWalk

MAGIC = b"\x89MCAP0\r\n"
HEAD = struct.Struct("<BQ")  # the opcode and the length
MESSAGE = struct.Struct("<HIQQ")  # channel, sequence, log time, publish time
TIME_AND_OFFSET = struct.Struct("<QQ")  # an entry of a message index
CHANNEL_AND_OFFSET = struct.Struct("<HQ")  # an entry of a chunk index
COMPRESSIONS = {"zstd": Compression.ZSTD, "lz4": Compression.LZ4}


class Op(IntEnum):
    HEADER = 1
    FOOTER = 2
    SCHEMA = 3
    CHANNEL = 4
    MESSAGE = 5
    CHUNK = 6
    MESSAGE_INDEX = 7
    CHUNK_INDEX = 8
    ATTACHMENT = 9
    ATTACHMENT_INDEX = 10
    METADATA = 12
    METADATA_INDEX = 13
    SUMMARY_OFFSET = 14
    DATA_END = 15


class _ShortRecord(Exception):
    """A record ends before its fields do."""


class _Number(NamedTuple):
    at: int
    value: int


class _Fields:
    """Reads a record's fields in their order."""

    def __init__(self, window: Window, record: Record) -> None:
        self._window = window
        self._end = min(record.end, window.size)
        self.at = record.data_start

    def skip(self, size: int) -> int:
        """Pass over some bytes, and return their offset."""
        if self.at + size > self._end:
            raise _ShortRecord
        self.at += size
        return self.at - size

    def number(self, width: int) -> _Number:
        at = self.skip(width)
        return _Number(at, int.from_bytes(self._window.read(at, width), "little"))

    def blob(self, length_width: int = 4) -> bytes:
        size = self.number(length_width).value
        return self._window.read(self.skip(size), size)

    def text(self) -> str:
        return self.blob().decode(errors="replace")

    def mapping(self) -> dict[str, str]:
        size = self.number(4).value
        end, pairs = self.at + size, []
        while self.at < end:
            pairs.append((self.text(), self.text()))
        return dict(pairs)


def length_link(data_start: int) -> Link:
    """The length that comes before a record's fields, or before a chunk's records."""
    return Link(data_start - 8, 8, data_start)


class McapWalk(RecordWalk[Record]):
    magic = MAGIC
    name = "an MCAP file"

    def __init__(self, file: Window, depth: Depth) -> None:
        super().__init__(file, depth)
        self._types: dict[int, str] = {}  # by schema
        self._last_chunk: tuple[int, bool] | None = None  # the base of its index's offsets, and whether that is inner
        self._chunk_sizes: dict[int, tuple[_Number, _Number]] = {}  # compressed and expanded, by the chunk's offset
        self._data_end: int | None = None
        self._is_closed = False

    def events(self, stretch: range | None = None) -> Iterator[Event]:
        yield from super().events(stretch)
        if not self._is_closed and self.file.read(0, len(MAGIC)) == MAGIC:
            yield Flaw("it has no footer, as when a recorder did not end")

    def start_recording(self, offset: int) -> None:
        super().start_recording(offset)
        self._is_closed = False

    def parse(self, window: Window, start: int) -> Record | None:
        head = window.read(start, HEAD.size)
        if len(head) < HEAD.size or not head[0]:
            return None
        op, size = HEAD.unpack(head)
        end = start + HEAD.size + size
        if op == Op.FOOTER and window.read(end, len(MAGIC)) == MAGIC:  # this one starts no further recording
            end += len(MAGIC)
        return Record(op, start, start + HEAD.size, end)

    def is_chunk(self, record: Record) -> bool:
        return record.kind == Op.CHUNK

    def has_index_after(self, offset: int) -> bool:
        return False  # an index ends with the magic bytes, which the walk looks for itself

    def outer(self, record: Record, end: int) -> Iterator[Event]:
        try:
            yield from self._outer(record, _Fields(self.file, record), end)
        except _ShortRecord:
            if record.end <= end:
                yield Flaw(f"its record at byte {record.start} is broken", hides_structure=True)

    def _outer(self, record: Record, fields: _Fields, end: int) -> Iterator[Event]:
        match record.kind:
            case Op.CHUNK:
                yield from self._chunk(record, fields, end)
            case Op.MESSAGE_INDEX if self._last_chunk:
                fields.skip(2)
                size = fields.number(4).value
                count = size // TIME_AND_OFFSET.size
                entries = fields.skip(size)
                yield Link(entries + 8, 8, *self._last_chunk, count, TIME_AND_OFFSET.size)
                yield Packets("", TIME_AND_OFFSET.size, (entries, count * TIME_AND_OFFSET.size))
            case Op.CHUNK_INDEX:
                yield from self._chunk_index(fields)
            case Op.ATTACHMENT_INDEX | Op.METADATA_INDEX:
                yield Link(fields.skip(8), 8, self.base)
            case Op.SUMMARY_OFFSET:
                fields.skip(1)
                yield Link(fields.skip(8), 8, self.base)
            case Op.DATA_END:
                self._data_end = record.end
                yield from self._checksum(fields.number(4), self.base, record.start)
            case Op.FOOTER:
                yield from self._footer(record, fields)
            case Op.HEADER | Op.ATTACHMENT | Op.METADATA if self.depth == Depth.EXTRAS:
                yield _extra(record, fields)
            case _:
                yield from self.inner(record, self.file)

    def _checksum(self, crc: _Number, start: int, end: int) -> Iterator[Checksum]:
        """Only a checksum that is right is renewed. 0 means that there is none."""
        if crc.value and self.depth > Depth.OUTLINE and crc.value == self.file.crc(start, end):
            yield Checksum(crc.at, start, end)

    def _footer(self, record: Record, fields: _Fields) -> Iterator[Event]:
        summary = fields.number(8)
        yield Link(summary.at, 8, self.base)
        yield Link(fields.skip(8), 8, self.base)
        crc = fields.number(4)
        start = self.base + summary.value if summary.value else self._data_end or record.start
        yield from self._checksum(crc, start, crc.at)
        self._is_closed = True

    def _chunk(self, chunk: Record, fields: _Fields, end: int) -> Iterator[Event]:
        self._last_chunk = None
        times = Times(fields.number(8).value, fields.number(8).value)
        expanded_size, crc, compression = fields.number(8), fields.number(4), fields.text()
        size, start = fields.number(8), fields.at
        if start + size.value > chunk.end:
            raise _ShortRecord
        if any(times):  # both are 0 in a chunk with no messages
            yield times
        if self.depth == Depth.OUTLINE:
            return
        if self.depth == Depth.EXTRAS:
            yield Extra("compression", compression)
        if not compression:
            yield from self.records(self.file, start, min(start + size.value, end), chunk)
            self._last_chunk = start, False
            yield from self._checksum(crc, start, start + size.value)
        elif chunk.end <= end:
            content = self.expanded(chunk, start, start + size.value, COMPRESSIONS.get(compression))
            if isinstance(content, Flaw):
                yield content
                return
            yield from self.packed_records(Open(start, size.value, COMPRESSIONS[compression], content), chunk)
            self._last_chunk = 0, True
            if crc.value and crc.value == crc32(content):
                yield Checksum(crc.at, inner=True)
        if self._last_chunk:
            self._chunk_sizes[chunk.start] = size, expanded_size
            yield Link(expanded_size.at, 8, *self._last_chunk)
            yield length_link(start)
            yield length_link(chunk.data_start)

    def _chunk_index(self, fields: _Fields) -> Iterator[Event]:
        fields.skip(16)
        offset = fields.number(8)
        chunk_start = self.base + offset.value
        yield Link(offset.at, 8, self.base)
        yield Link(fields.skip(8), 8, min(chunk_start, self.file.size))
        size = fields.number(4).value
        yield Link(fields.skip(size) + 2, 8, self.base, False, size // CHANNEL_AND_OFFSET.size, CHANNEL_AND_OFFSET.size)
        fields.skip(8)
        fields.blob()
        for original in self._chunk_sizes.get(chunk_start, ()):
            copy = fields.number(8)
            if copy.value == original.value:
                yield Echo(copy.at, 8, original.at)

    def inner(self, record: Record, window: Window) -> Iterator[Event]:
        size = record.end - record.data_start - MESSAGE.size
        if record.kind == Op.MESSAGE and size >= 0:
            channel, sequence, log_ns, publish_ns = MESSAGE.unpack(window.read(record.data_start, MESSAGE.size))
            start = record.data_start + MESSAGE.size
            yield Located(
                self.first_id + channel, log_ns, publish_ns, sequence, window, start, size, start - record.start
            )
        elif record.kind in (Op.SCHEMA, Op.CHANNEL):
            try:
                yield self._definition(record, _Fields(window, record))
            except _ShortRecord:
                yield Flaw("one of its schemas or channels is broken")

    def _definition(self, record: Record, fields: _Fields) -> Channel | Extra:
        id = self.first_id + fields.number(2).value
        if record.kind == Op.SCHEMA:
            name, encoding = fields.text(), fields.text()
            self._types[id] = ros2_spelling(name)
            return Extra("schema", [id, name, encoding], fields.blob())
        schema = self.first_id + fields.number(2).value
        topic, encoding = text_of(fields.blob()), fields.text()
        return Channel(
            id, topic, self._types.get(schema, ""), encoding, {"schema": schema, "metadata": fields.mapping()}
        )


def _extra(record: Record, fields: _Fields) -> Extra:
    if record.kind == Op.HEADER:
        return Extra("header", [fields.text(), fields.text(), ""])
    if record.kind == Op.METADATA:
        return Extra("metadata", [fields.text(), fields.mapping()])
    log_ns, created_ns = fields.number(8).value, fields.number(8).value
    return Extra("attachment", [created_ns, log_ns, fields.text(), fields.text()], fields.blob(8))
