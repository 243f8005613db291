"""A record's head, body and checksums, and the walk from one record to the next (spec/container.md).

The head starts with sync bytes and has a checksum of its own. So after damage the next record can be found, and a size
is never trusted before it is checked.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from construct import Construct, ConstructError
from zlib_ng.zlib_ng import crc32

from ..errors import DamagedError, LpcmError, require
from ..kit import limits
from . import records
from .records import Type

CHECKSUM_BYTES = records.Checksum.sizeof()
CHECKSUM_RESIDUE = 0x2144DF1C  # the CRC-32 of any bytes followed by their own
HEAD_BYTES = records.Head.sizeof() + CHECKSUM_BYTES
OVERHEAD = HEAD_BYTES + CHECKSUM_BYTES
FOOTER_BYTES = OVERHEAD + records.Footer.sizeof()
BLOCK = 1 << 20

type ReadAt = Callable[[int, int], bytes]  # an offset and a size; it gives fewer bytes at the end of the file


@dataclass(frozen=True)
class Record:
    offset: int
    type: int
    flags: int
    body: bytes

    @property
    def end(self) -> int:
        return self.offset + OVERHEAD + len(self.body)

    def parse(self, expected: Type) -> Any:
        require(self.type == expected, f"the record at byte {self.offset} is not a {expected.name.lower()}")
        return parse(records.LAYOUTS[expected], self.body)


# Without this, construct's context is its own root, and that cycle keeps a record's bytes until the next collection.
NO_ROOT = {"_root": None}


def parse(layout: Construct, data: bytes) -> Any:
    try:
        return layout.parse(data, **NO_ROOT)
    except (ConstructError, UnicodeDecodeError, OverflowError, MemoryError) as fault:
        raise DamagedError("damaged file: a record does not have the fields of its type") from fault


def _checked(data: bytes) -> bytes:
    return data + crc32(data).to_bytes(CHECKSUM_BYTES, "little")


def _is_whole(data: bytes) -> bool:
    return crc32(data) == CHECKSUM_RESIDUE


def seal(type: int, body: bytes) -> bytes:
    """A whole record."""
    flags = 0 if type in records.SKIPPABLE else records.MUST_UNDERSTAND
    return _checked(records.Head.build({"type": type, "flags": flags, "size": len(body)})) + _checked(body)


def read_head(read: ReadAt, offset: int) -> Any:
    head = read(offset, HEAD_BYTES)
    require(len(head) == HEAD_BYTES, f"it is cut short at byte {offset + len(head)}")
    require(head.startswith(records.SYNC) and _is_whole(head), f"the record at byte {offset} has a broken head")
    fields = records.Head.parse(head)
    require(fields.size <= limits.RECORD_BYTES, f"the record at byte {offset} is past the size limit")
    return fields


def read_record(read: ReadAt, offset: int) -> Record:
    head = read_head(read, offset)
    body = read(offset + HEAD_BYTES, head.size + CHECKSUM_BYTES)
    require(len(body) == head.size + CHECKSUM_BYTES, f"it is cut short inside the record at byte {offset}")
    require(_is_whole(body), f"the record at byte {offset} fails its checksum")
    if head.type not in tuple(Type) and head.flags & records.MUST_UNDERSTAND:
        raise LpcmError(f"the file has a record of type {head.type}, which needs a newer LPCM")
    return Record(offset, head.type, head.flags, body[:-CHECKSUM_BYTES])


@functools.cache
def opening() -> bytes:
    return records.MAGIC + seal(Type.HEADER, records.Header.build({"version": records.VERSION}))


def check_version(header: Record) -> None:
    version = header.parse(Type.HEADER).version
    require(version, "its format version is 0")
    if version > records.VERSION:
        raise LpcmError(f"the file has format version {version}; this LPCM reads up to {records.VERSION}. Upgrade it")


def read_opening(read: ReadAt) -> Record:
    if read(0, len(records.MAGIC)) != records.MAGIC:
        raise LpcmError("not an LPCM file")
    header = read_record(read, len(records.MAGIC))
    check_version(header)
    return header


def walk(read: ReadAt) -> Iterator[Record]:
    """Every record from the header to the footer, reading only forwards."""
    record = read_opening(read)
    yield record
    while record.type != Type.FOOTER:
        record = read_record(read, record.end)
        yield record


@dataclass(frozen=True)
class Gap:
    """Bytes that hold no whole record."""

    offset: int
    end: int
    fault: str


def _next_sync(read: ReadAt, offset: int, size: int) -> int:
    while offset < size:
        if (found := read(offset, BLOCK + len(records.SYNC)).find(records.SYNC)) >= 0:
            return offset + found
        offset += BLOCK
    return size


def salvage(read: ReadAt, size: int) -> Iterator[Record | Gap]:
    """Every whole record of a file that may be damaged, and the gaps between them."""
    offset = len(records.MAGIC)
    gap = None
    while offset < size:
        try:
            record = read_record(read, offset)
        except DamagedError as fault:
            end = _after_damage(read, offset, size)
            gap = replace(gap, end=end) if gap else Gap(offset, end, str(fault))
            offset = end
            continue
        if gap:
            yield gap
            gap = None
        yield record
        offset = record.end
    if gap:
        yield gap


def _after_damage(read: ReadAt, offset: int, size: int) -> int:
    """Where the record after a damaged one may start.

    If its head is whole and another follows its body, the body is stepped over: it may hold another file's records.
    """
    with suppress(DamagedError):
        end = offset + OVERHEAD + read_head(read, offset).size
        if end >= size or read(end, len(records.SYNC)) == records.SYNC:
            return min(end, size)
    return _next_sync(read, offset + 1, size)


def split_at_heads(data: bytes) -> list[memoryview]:
    """`data`, cut in the middle of the sync bytes of each whole record head in it.

    A compressor stores what it cannot shrink as it is. If it ends a block at each cut, no such head stays whole, and
    a search for records after damage finds only those of the file itself.
    """
    cuts = [0]
    at = -1
    while (at := data.find(records.SYNC, at + 1)) >= 0:
        if _is_whole(data[at : at + HEAD_BYTES]):
            cuts.append(at + len(records.SYNC) // 2)
    return [memoryview(data)[start:end] for start, end in pairwise([*cuts, len(data)])]
