"""A record's head, body and checksums, and the walk from one record to the next."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from construct import Construct, ConstructError
from zlib_ng.zlib_ng import crc32

from ..errors import DamagedError, LpcmError, require
from ..kit import limits
from . import records
from .records import Type

HEAD_BYTES = records.Head.sizeof() + 4
OVERHEAD = HEAD_BYTES + 4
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


def parse(layout: Construct, data: bytes) -> Any:
    try:
        return layout.parse(data)
    except (ConstructError, UnicodeDecodeError, OverflowError, MemoryError) as fault:
        raise DamagedError("damaged file: a record does not have the fields of its type") from fault


def _checked(data: bytes) -> bytes:
    return data + records.Checksum.build(crc32(data))


def _is_whole(data: bytes) -> bool:
    return crc32(data) == 0x2144DF1C  # the CRC-32 of any bytes followed by their own


def seal(type: int, body: bytes) -> bytes:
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
    body = read(offset + HEAD_BYTES, head.size + 4)
    require(len(body) == head.size + 4, f"it is cut short inside the record at byte {offset}")
    require(_is_whole(body), f"the record at byte {offset} fails its checksum")
    if head.type not in tuple(Type) and head.flags & records.MUST_UNDERSTAND:
        raise LpcmError(f"the file has a record of type {head.type}, which needs a newer LPCM")
    return Record(offset, head.type, head.flags, body[:-4])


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
    offset, gap = len(records.MAGIC), None
    while offset < size:
        end = None
        try:
            end = offset + OVERHEAD + read_head(read, offset).size
            record = read_record(read, offset)
        except DamagedError as fault:
            start, cause = (gap.offset, gap.fault) if gap else (offset, str(fault))
            # After a whole head, step over its body if a head follows: a body may hold another LPCM file's records.
            whole = end is not None and (end >= size or read(end, len(records.SYNC)) == records.SYNC)
            offset = min(end, size) if end and whole else _next_sync(read, offset + 1, size)
            gap = Gap(start, offset, cause)
            continue
        if gap:
            yield gap
        yield record
        offset, gap = record.end, None
    if gap:
        yield gap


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
