"""Reads the rows of a SQLite file from its pages, to learn where their bytes lie. SQLite itself does not tell.

A table is a tree of pages, whose leaves hold a cell for each row. A long row has its first bytes in the cell and the
others in a chain of overflow pages, each of which starts with the number of the next. Pages are counted from 1.
"""

import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from lpcm_core.errors import LpcmError
from lpcm_core.kit.windows import Window

MAGIC = b"SQLite format 3\0"
FILE_HEADER_BYTES = 100
INTERIOR, LEAF = 5, 13  # the kinds of a table's pages
POINTER_BYTES = 4
TEXT_ENCODINGS = {2: "utf-16-le", 3: "utf-16-be"}
INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}  # by serial type
REAL, ZERO, ONE, FIRST_BLOB = 7, 8, 9, 12  # the other serial types; even ones from 12 are blobs, and odd ones text
SCHEMA_PAGE = 1

type Value = int | float | str | bytes | None


@dataclass(frozen=True, slots=True)
class Run:
    """`count` stretches of a row, each of `size` bytes after `gap` others."""

    offset: int  # of the first gap
    size: int
    count: int = 1
    gap: int = 0

    def singles(self) -> Iterator[Run]:
        """Each of its stretches, without the gap."""
        step = self.gap + self.size
        return (Run(self.offset + self.gap + index * step, self.size) for index in range(self.count))


def clipped(runs: Iterable[Run], start: int, size: int) -> Iterator[Run]:
    """The runs of a range of a row. Only single runs may be cut: a row's cell, and its last page."""
    position = 0
    for run in runs:
        skipped = max(start - position, 0)
        kept = min(run.size * run.count, start + size - position) - skipped
        position += run.size * run.count
        if kept == run.size * run.count:
            yield run
        elif kept > 0 and run.count == 1:
            yield Run(run.offset + run.gap + skipped, kept)
        elif kept > 0:  # other columns share these pages
            yield from clipped(run.singles(), skipped, kept)


@dataclass(slots=True)
class Cell:
    row_id: int
    size: int  # of the whole row
    offset: int  # of the part that is in the cell
    local: bytes
    overflow: int  # the first page of the rest


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """A number, and the offset after it."""
    value = 0
    for place in range(at, at + 8):
        value = value << 7 | data[place] & 127
        if data[place] < 128:
            return value, place + 1
    return value << 8 | data[at + 8], at + 9


def value_bytes(serial_type: int) -> int:
    if serial_type >= FIRST_BLOB:
        return (serial_type - FIRST_BLOB) // 2
    return 8 if serial_type == REAL else INTEGER_BYTES.get(serial_type, 0)


def columns_of(row: bytes) -> list[tuple[int, int]]:
    """The serial type of each column, and its offset in the row. The row's first bytes are enough."""
    try:
        header_end, at = _varint(row, 0)
        columns, offset = [], header_end
        while at < header_end:
            serial_type, at = _varint(row, at)
            columns.append((serial_type, offset))
            offset += value_bytes(serial_type)
    except IndexError as fault:
        raise LpcmError("one of its rows is broken") from fault
    return columns


class Pages:
    """`is_whole` says whether a range of the file can be trusted."""

    def __init__(self, window: Window, is_whole: Callable[[int, int], bool] | None = None, page_bytes: int = 0) -> None:
        header = window.read(0, FILE_HEADER_BYTES).ljust(FILE_HEADER_BYTES, b"\0")
        if header.startswith(MAGIC):
            stated = int.from_bytes(header[16:18])
            page_bytes = 1 << 16 if stated == 1 else stated
        if page_bytes < 512 or page_bytes.bit_count() != 1:
            raise LpcmError("it is not a SQLite database" if window.size else "it is empty")
        self.window = window
        self.page_bytes = page_bytes
        self.count = window.size // page_bytes
        self._usable_bytes = page_bytes - header[20]
        self._encoding = TEXT_ENCODINGS.get(header[59], "utf-8")
        self._is_whole = is_whole or (lambda start, end: True)

    def _read(self, number: int, count: int = 1) -> bytes:
        start = (number - 1) * self.page_bytes
        if not 1 <= number <= self.count or not self._is_whole(start, start + self.page_bytes):
            raise LpcmError(f"it is cut short or broken: it has no page {number}")
        return self.window.read(start, min(count, self.count - number + 1) * self.page_bytes)

    def table(self, root: int) -> Iterator[Cell | LpcmError]:
        """A table's cells in the order of their row ids, and the fault of each page that cannot be read."""
        waiting, seen = [root], set()
        while waiting:
            number = waiting.pop()
            try:
                if number in seen:
                    raise LpcmError(f"its page {number} is in a table twice")
                seen.add(number)
                children, cells = self.node(number)
            except LpcmError as fault:
                yield fault
                continue
            waiting += reversed(children)
            yield from cells

    def node(self, number: int) -> tuple[list[int], list[Cell]]:
        """The children of an interior page, or the cells of a leaf."""
        page = self._read(number)
        start = FILE_HEADER_BYTES if number == SCHEMA_PAGE else 0
        try:
            kind, count = struct.unpack_from(">B2xH", page, start)
            if kind == LEAF:
                places = struct.unpack_from(f">{count}H", page, start + 8)
                return [], [self._cell(page, at, (number - 1) * self.page_bytes) for at in places]
            if kind == INTERIOR:
                places = (*struct.unpack_from(f">{count}H", page, start + 12), start + 8)
                return [struct.unpack_from(">I", page, at)[0] for at in places], []
        except struct.error, IndexError:
            pass
        raise LpcmError(f"its page {number} is broken")

    def _cell(self, page: bytes, at: int, page_offset: int) -> Cell:
        size, at = _varint(page, at)
        row_id, at = _varint(page, at)
        local = self._local_bytes(size)
        overflow = struct.unpack_from(">I", page, at + local)[0] if local < size else 0
        if at + local > len(page):
            raise IndexError
        signed_id = row_id - (row_id >> 63 << 64)
        return Cell(signed_id, size, page_offset + at, page[at : at + local], overflow)

    def _local_bytes(self, size: int) -> int:
        """How much of a row lies in its cell, by the rule of SQLite's file format."""
        most = self._usable_bytes - 35
        if size <= most:
            return size
        least = (self._usable_bytes - 12) * 32 // 255 - 23
        filling = least + (size - least) % (self._usable_bytes - POINTER_BYTES)
        return filling if filling <= most else least

    def row(self, cell: Cell) -> tuple[bytes, list[Run]]:
        """All of a row's bytes, and where they lie."""
        if cell.size > self.window.size:
            raise LpcmError("one of its rows is longer than the file")
        parts: list[bytes | memoryview] = [cell.local]
        runs = [Run(cell.offset, len(cell.local))]
        capacity = self._usable_bytes - POINTER_BYTES
        number, left = cell.overflow, cell.size - len(cell.local)
        while left:
            size = min(left, capacity)
            pages = self._chained(number, left // size if self._usable_bytes == self.page_bytes else 1)
            parts.append(np.ascontiguousarray(pages[:, POINTER_BYTES : POINTER_BYTES + size]).reshape(-1).data)
            runs.append(Run((number - 1) * self.page_bytes, size, len(pages), POINTER_BYTES))
            number = int.from_bytes(pages[-1, :POINTER_BYTES].tobytes())
            left -= len(pages) * size
        return b"".join(parts), runs

    def _chained(self, number: int, most: int) -> np.ndarray:
        """Overflow pages from `number` on, as long as each leads to the next in the file. Most do."""
        pages = np.frombuffer(self._read(number, min(most, 256)), np.uint8).reshape(-1, self.page_bytes)
        following = np.ascontiguousarray(pages[:, :POINTER_BYTES]).view(">u4")[:, 0]
        breaks = np.flatnonzero(following != np.arange(number + 1, number + 1 + len(pages)))
        pages = pages[: breaks[0] + 1] if len(breaks) else pages
        start = (number - 1) * self.page_bytes
        if not self._is_whole(start, start + pages.size):
            raise LpcmError(f"its pages after {number} are lost")
        return pages

    def value(self, row: bytes, serial_type: int, offset: int) -> Value:
        data = row[offset : offset + value_bytes(serial_type)]
        if len(data) < value_bytes(serial_type):
            raise LpcmError("one of its rows is broken")
        if serial_type >= FIRST_BLOB:
            return data.decode(self._encoding, "replace") if serial_type % 2 else data
        if serial_type == REAL:
            return struct.unpack(">d", data)[0]
        if serial_type in INTEGER_BYTES:
            return int.from_bytes(data, signed=True)
        return {ZERO: 0, ONE: 1}.get(serial_type)

    def values(self, root: int) -> Iterator[tuple[int, list[Value]]]:
        """The id and the values of each whole row of a table."""
        for cell in self.table(root):
            if isinstance(cell, Cell):
                try:
                    row = self.row(cell)[0]
                    yield cell.row_id, [self.value(row, *column) for column in columns_of(row)]
                except LpcmError:
                    continue
