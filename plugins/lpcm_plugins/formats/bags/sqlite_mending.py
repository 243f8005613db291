"""Finds what is whole in a SQLite bag that has lost pages.

The tree of its messages may have lost any page, so every page is tried as a leaf of it. The other tables of rosbag2
are copied as far as they are whole, and topics that are lost come from the archive's catalogue.
"""

import bisect
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from lpcm_core.contracts import DamagedRecording
from lpcm_core.errors import LpcmError
from lpcm_core.kit.windows import Window

from .entries import Entry, Extra
from .sqlite_pages import SCHEMA_PAGE, Pages
from .sqlite_walk import channels_of, message_in, table_roots

USUAL_PAGE_BYTES = 4096  # for a file whose header is lost
SMALL_TABLES = ("topics", "schema", "metadata", "message_definitions")
OLDEST_SCHEMA = (
    "CREATE TABLE topics(id INTEGER PRIMARY KEY, name TEXT NOT NULL, type TEXT NOT NULL,"
    " serialization_format TEXT NOT NULL, offered_qos_profiles TEXT NOT NULL)"
)
MESSAGES = (
    "CREATE TABLE messages(id INTEGER PRIMARY KEY, topic_id INTEGER NOT NULL, timestamp INTEGER NOT NULL,"
    " data BLOB NOT NULL)",
    "CREATE INDEX timestamp_idx ON messages (timestamp ASC)",
)


def _lies_in(whole: Sequence[range], start: int, end: int) -> bool:
    place = bisect.bisect_right(whole, start, key=lambda stretch: stretch.start)
    return bool(place) and end <= whole[place - 1].stop


def whole_entries(window: Window, damaged: DamagedRecording) -> Iterator[Entry]:
    pages = Pages(window, partial(_lies_in, damaged.whole), USUAL_PAGE_BYTES)
    root = table_roots(pages).get("topics")
    ids = {channel.id for channel in channels_of(pages, root)} if root else set()
    if ids and ids >= {topic.id for topic in damaged.topics}:
        yield from _small_tables(pages)
    else:
        yield Extra("statement", OLDEST_SCHEMA)
        for topic in damaged.topics:
            ids.add(topic.id)
            yield Extra("row", ["topics", [topic.id, topic.name, topic.type, topic.encoding, ""]])
    yield from (Extra("statement", sql) for sql in MESSAGES)
    yield from _messages(pages, ids)


def _small_tables(pages: Pages) -> Iterator[Extra]:
    for _, definition in pages.values(SCHEMA_PAGE):
        match definition:
            case ["table", str(name), _, int(root), str(sql)] if name in SMALL_TABLES:
                yield Extra("statement", sql)
                for row_id, (key, *others) in pages.values(root):  # a key that is the row's id is stored as NULL
                    yield Extra("row", [name, [row_id if key is None else key, *others]])


def _messages(pages: Pages, channels: set[int]) -> Iterator[Entry]:
    seen = set()
    for number in range(SCHEMA_PAGE + 1, pages.count + 1):
        with suppress(LpcmError):  # it is lost, or no page of a table
            for cell in pages.node(number)[1]:
                row = message_in(cell, pages)
                if row and row.channel in channels and row.sequence not in seen and len(data := row.read()) == row.size:
                    seen.add(row.sequence)
                    yield row.message(data)
