"""Walks a ROS 1 bag of format 2.0.

A record is a header and data, each after its length. A header is a run of `name=value` fields, each after its length.
Chunks hold connections and messages. After each chunk come the offsets of its messages, and at the file's end the
connections again and the offset of each chunk.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from lpcm_core.kit.compression import Compression
from lpcm_core.kit.findings import Link, Open, Packets
from lpcm_core.kit.windows import Window

from .entries import Channel, Event, Extra, Flaw, Located, Times, ros2_spelling, text_of
from .walks import Depth, Record, RecordWalk

MAGIC = b"#ROSBAG V2.0\n"
LENGTH = struct.Struct("<I")
TIME = struct.Struct("<II")  # seconds and nanoseconds
INDEX_ENTRY = struct.Struct("<III")  # a time, and the message's offset in its chunk
USUAL_HEAD = 64  # bytes: enough for a message's header and both lengths
LONGEST_HEADER = 1 << 16  # those of real records take tens of bytes
COMPRESSIONS = {b"lz4": Compression.ROS_LZ4, b"bz2": Compression.BZ2}


class Op(IntEnum):
    MESSAGE = 2
    BAG_HEADER = 3
    INDEX = 4
    CHUNK = 5
    CHUNK_INFO = 6
    CONNECTION = 7


# The fields that a record must have, and the size of each if it is fixed.
REQUIRED: dict[int, dict[bytes, int | None]] = {
    Op.MESSAGE: {b"conn": 4, b"time": 8},
    Op.BAG_HEADER: {b"index_pos": 8},
    Op.INDEX: {},
    Op.CHUNK: {b"compression": None, b"size": 4},
    Op.CHUNK_INFO: {b"chunk_pos": 8, b"start_time": 8, b"end_time": 8},
    Op.CONNECTION: {b"conn": 4, b"topic": None},
}


@dataclass(slots=True)
class BagRecord(Record):
    header: bytes
    fields: dict[bytes, slice]

    def value(self, name: bytes) -> bytes:
        return self.header[self.fields[name]]

    def number(self, name: bytes) -> int:
        return int.from_bytes(self.value(name), "little")

    def time_ns(self, name: bytes) -> int:
        seconds, nanoseconds = TIME.unpack(self.value(name))
        return seconds * 10**9 + nanoseconds

    def place(self, name: bytes) -> int:
        """The offset of a field's value."""
        return self.start + LENGTH.size + self.fields[name].start


class _Form(NamedTuple):
    """A header but for its values. One message after another has the same, so it need not be parsed again."""

    op: int
    fields: dict[bytes, slice]
    size: int
    mask: int  # of all but the values, as one long number. The op counts as no value
    masked: int

    @classmethod
    def of(cls, header: bytes, op: int, fields: dict[bytes, slice]) -> _Form:
        is_fixed = bytearray(b"\xff" * len(header))
        for value in (value for name, value in fields.items() if name != b"op"):
            is_fixed[value] = bytes(value.stop - value.start)
        mask = int.from_bytes(is_fixed)
        return cls(op, fields, len(header), mask, int.from_bytes(header) & mask)

    def fits(self, header: bytes) -> bool:
        return len(header) == self.size and int.from_bytes(header) & self.mask == self.masked


def header_fields(header: bytes) -> dict[bytes, slice] | None:
    """Where each field's value lies, or None if the header is broken."""
    fields, at = {}, 0
    while at < len(header):
        start = at + LENGTH.size
        at = start + int.from_bytes(header[at:start], "little")
        equals = header.find(b"=", start, at)
        if equals < 0 or at > len(header):
            return None
        fields[header[start:equals]] = slice(equals + 1, at)
    return fields


def length_link(data_start: int) -> Link:
    """The length that comes before a record's data."""
    return Link(data_start - LENGTH.size, LENGTH.size, data_start)


class Ros1Walk(RecordWalk[BagRecord]):
    magic = MAGIC
    name = "a ROS 1 bag of format 2.0"

    def __init__(self, file: Window, depth: Depth) -> None:
        super().__init__(file, depth)
        self._index_offset = 0
        self._form = _Form(0, {}, -1, 0, 0)  # of the last header
        self._last_chunk: tuple[int, bool] | None = None  # the base of its index's offsets, and whether that is inner

    def parse(self, window: Window, start: int) -> BagRecord | None:
        data = window.read(start, USUAL_HEAD)
        size = int.from_bytes(data[: LENGTH.size], "little")
        if size > LONGEST_HEADER:
            return None
        head_bytes = size + 2 * LENGTH.size
        data = data if head_bytes <= USUAL_HEAD else window.read(start, head_bytes)
        header = data[LENGTH.size : LENGTH.size + size]
        if len(data) < head_bytes or not (self._form.fits(header) or self._learn_form(header)):
            return None
        data_start = start + head_bytes
        end = data_start + LENGTH.unpack_from(data, head_bytes - LENGTH.size)[0]
        return BagRecord(self._form.op, start, data_start, end, header, self._form.fields)

    def _learn_form(self, header: bytes) -> bool:
        """False if the header is broken."""
        fields = header_fields(header)
        op = header[fields[b"op"]] if fields and b"op" in fields else b""
        if not fields or len(op) != 1:
            return False
        for name, width in REQUIRED.get(op[0], {}).items():
            if name not in fields or width not in (None, fields[name].stop - fields[name].start):
                return False
        self._form = _Form.of(header, op[0], fields)
        return True

    def is_chunk(self, record: BagRecord) -> bool:
        return record.kind == Op.CHUNK

    def has_index_after(self, offset: int) -> bool:
        """The index may also start before `offset`. Then it is cut unless its last record reaches the file's end."""
        if offset < self._index_offset < self.file.size:
            return True
        later = self.file.find(b"chunk_pos=", offset + 1) if self.base < self._index_offset <= offset else None
        return later is not None and self.file.find(b"chunk_pos=", later + 1) is not None

    def outer(self, record: BagRecord, end: int) -> Iterator[Event]:
        match record.kind:
            case Op.BAG_HEADER:
                self._index_offset = self.base + record.number(b"index_pos")
                yield Link(record.place(b"index_pos"), 8, self.base)
                if self._index_offset == self.base:
                    yield Flaw("it has no index, as when a recorder did not end")
                elif self._index_offset > self.file.size:
                    yield Flaw("it is cut short before its index")
            case Op.CHUNK if self.depth > Depth.OUTLINE:
                yield from self._chunk(record, min(record.end, end))
            case Op.INDEX if self._last_chunk:
                count = (record.end - record.data_start) // INDEX_ENTRY.size
                yield Link(record.data_start + TIME.size, 4, *self._last_chunk, count, INDEX_ENTRY.size)
                yield Packets("", INDEX_ENTRY.size, (record.data_start, count * INDEX_ENTRY.size))
            case Op.CHUNK_INFO:
                yield Link(record.place(b"chunk_pos"), 8, self.base)
                yield Times(record.time_ns(b"start_time"), record.time_ns(b"end_time"))
            case _:  # the messages of a chunk that was never closed lie outside it
                yield from self.inner(record, self.file)

    def _chunk(self, chunk: BagRecord, end: int) -> Iterator[Event]:
        self._last_chunk = None
        compression = chunk.value(b"compression")
        if self.depth == Depth.EXTRAS:
            yield Extra("compression", compression != b"none")
        if compression == b"none":
            yield from self.records(self.file, chunk.data_start, end, chunk)
            self._last_chunk = chunk.data_start, False
        elif chunk.data_start < end == chunk.end:
            content = self.expanded(chunk, chunk.data_start, end, COMPRESSIONS.get(compression))
            if isinstance(content, Flaw):
                yield content
                return
            opened = Open(chunk.data_start, end - chunk.data_start, COMPRESSIONS[compression], content)
            yield from self.packed_records(opened, chunk)
            self._last_chunk = 0, True
        if self._last_chunk:
            yield Link(chunk.place(b"size"), 4, *self._last_chunk)
            yield length_link(chunk.data_start)

    def inner(self, record: BagRecord, window: Window) -> Iterator[Event]:
        size = record.end - record.data_start
        if record.kind == Op.MESSAGE:
            log_ns = record.time_ns(b"time")
            channel, lead = self.first_id + record.number(b"conn"), record.data_start - record.start
            yield Located(channel, log_ns, log_ns, 0, window, record.data_start, size, lead)
        elif record.kind == Op.CONNECTION:
            header = window.read(record.data_start, size)
            type = header[(header_fields(header) or {}).get(b"type", slice(0))]
            id, topic = self.first_id + record.number(b"conn"), text_of(record.value(b"topic"))
            yield Channel(id, topic, ros2_spelling(text_of(type)), "ros1", {"header": header})
