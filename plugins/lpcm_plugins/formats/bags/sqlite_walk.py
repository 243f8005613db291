"""Walks the tables of a ROS 2 bag in SQLite: `topics`, and then `messages`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from lpcm_core.errors import LpcmError

from .entries import Channel, Event, Flaw, Located
from .sqlite_pages import FIRST_BLOB, SCHEMA_PAGE, Cell, Pages, Run, clipped, columns_of, value_bytes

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


def message_in(cell: Cell, pages: Pages) -> MessageRow | None:
    """None for a row that is no message."""
    try:
        columns = columns_of(cell.local)
        if len(columns) < len(COLUMNS["messages"]):
            return None
        channel, log_ns = pages.value(cell.local, *columns[1]), pages.value(cell.local, *columns[2])
    except LpcmError:
        return None
    serial_type, offset = columns[3]
    if not (isinstance(channel, int) and isinstance(log_ns, int)) or serial_type < FIRST_BLOB or serial_type % 2:
        return None
    size = value_bytes(serial_type)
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
