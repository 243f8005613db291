"""Walks the tables of a ROS 2 bag in SQLite: `topics`, and then `messages`."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from lpcm_core.errors import LpcmError

from .entries import Channel, Event, Flaw, Located
from .sqlite_pages import (
    FIRST_BLOB,
    INTEGER_BYTES,
    ONE,
    SCHEMA_PAGE,
    ZERO,
    Cell,
    Pages,
    Run,
    clipped,
    columns_of,
    value_bytes,
)

LONG_HEADER = 128  # a row's first byte is the size of its header, if that is less

# Every version of rosbag2 starts its tables with these columns.
COLUMNS = {
    "topics": ("id", "name", "type", "serialization_format"),
    "messages": ("id", "topic_id", "timestamp", "data"),
}


@dataclass(slots=True)
class MessageRow(Located):
    """Its `sequence` is the row's id, and its `offset` that of its data within the row."""

    pages: Pages
    cell: Cell
    runs: list[Run] | None = None  # once it has been read

    def read(self) -> bytes:
        try:
            row, self.runs = self.pages.row(self.cell)
        except LpcmError:
            return b""
        return row[self.offset : self.offset + self.size]

    def ranges(self, start: int, size: int) -> list[int]:
        if not self.cell.overflow:
            return [self.cell.offset + self.offset + start, size]
        self.read()
        runs = clipped(self.runs or (), self.offset + start, size)
        return [number for run in runs for single in run.singles() for number in (single.offset, single.size)]

    def peek(self, size: int) -> bytes:
        return self.cell.local[self.offset : self.offset + min(size, self.size)]


def table_roots(pages: Pages) -> dict[str, int]:
    """The first page of each of the two tables, if it has the usual columns."""
    roots = {}
    for _, values in pages.values(SCHEMA_PAGE):
        match values:
            case ["table", str(name), _, int(root), str(sql)] if name in COLUMNS:
                columns = r"\b[^,]*,\W*".join(COLUMNS[name])
                if re.match(rf"[^(]*\(\W*{columns}\b", sql, re.IGNORECASE):
                    roots[name] = root
    return roots


def channels_of(pages: Pages, root: int) -> Iterator[Channel]:
    for row_id, values in pages.values(root):
        match values:
            case [None | int() as id, str(topic), str(type), str(encoding), *_]:
                yield Channel(row_id if id is None else id, topic, type, encoding, {})


class _Integer(NamedTuple):
    """Where a row has one. A 0 or a 1 takes no bytes."""

    place: slice
    added: int

    @classmethod
    def of(cls, serial_type: int, offset: int) -> _Integer | None:
        is_integer = serial_type in INTEGER_BYTES or serial_type in (ZERO, ONE)
        return cls(slice(offset, offset + value_bytes(serial_type)), int(serial_type == ONE)) if is_integer else None


@functools.lru_cache(maxsize=256)
def _message_form(header: bytes) -> tuple[_Integer, _Integer, int, int] | None:
    """From a row's header: its channel, its log time, and its data's offset and size. A topic's rows share it."""
    try:
        _, channel, log_time, (serial_type, offset), *_ = columns_of(header)
    except LpcmError, ValueError:
        return None
    first, second = _Integer.of(*channel), _Integer.of(*log_time)
    is_blob = serial_type >= FIRST_BLOB and not serial_type % 2
    return (first, second, offset, value_bytes(serial_type)) if first and second and is_blob else None


def message_in(cell: Cell, pages: Pages) -> MessageRow | None:
    """None for a row that is no message."""
    row = cell.local
    header = row[: row[0]] if row and row[0] < LONG_HEADER else row
    if not (form := _message_form(header)) or len(row) < form[2]:
        return None
    (channel_place, channel), (time_place, log_ns), offset, size = form
    channel += int.from_bytes(row[channel_place], signed=True)
    log_ns += int.from_bytes(row[time_place], signed=True)
    return MessageRow(channel, log_ns, log_ns, cell.row_id, pages.window, offset, size, offset, pages, cell)


def walk_tables(pages: Pages) -> Iterator[Event]:
    roots = table_roots(pages)
    if roots.keys() != COLUMNS.keys():
        yield Flaw("it is not a ROS 2 bag, or its first pages are broken", hides_structure=True)
        return
    yield from channels_of(pages, roots["topics"])
    total_bytes = 0
    for cell in pages.table(roots["messages"]):
        if isinstance(cell, LpcmError):
            yield Flaw(str(cell), hides_structure=True)
        elif (total_bytes := total_bytes + cell.size) > pages.window.size:
            yield Flaw("it is cut short or broken: its rows are longer than the file", hides_structure=True)
            return
        elif message := message_in(cell, pages):
            yield message
