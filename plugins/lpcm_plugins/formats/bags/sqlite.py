"""ROS 2 bags in SQLite. Every table is kept as it is, so any version of the schema comes back."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from lpcm_core.errors import LpcmError, NoScans, require
from lpcm_core.scans import Scan

from .journal import Channel, Entry, Extra, Message
from .mcap import Mcap
from .recording import Bag

MESSAGE_COLUMNS = ["id", "topic_id", "timestamp", "data"]
# Of SQLite's own tables only the statistics are kept. It makes the others itself.
SCHEMA = """SELECT type, name, sql FROM sqlite_master
    WHERE type IN ('table', 'index') AND (name NOT GLOB 'sqlite_*' OR name GLOB 'sqlite_stat[1-4]')"""
# A journal comes from a file, so its statements may only build tables in the new database.
ALLOWED = {sqlite3.SQLITE_CREATE_TABLE, sqlite3.SQLITE_CREATE_INDEX, sqlite3.SQLITE_REINDEX, sqlite3.SQLITE_READ}
ALLOWED |= {sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_TRANSACTION, sqlite3.SQLITE_FUNCTION}


def _opened(path: Path) -> closing[sqlite3.Connection]:
    journal = path.with_name(path.name + "-wal")
    if journal.exists() and journal.stat().st_size:
        raise LpcmError(f"its recording did not end: open it once with sqlite3, to take in {journal.name}")
    return closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True))


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _plain(value: Any) -> Any:
    return {"hex": value.hex()} if isinstance(value, bytes) else value


class Sqlite(Bag):
    id, encoding = "db3", "cdr"

    def channels(self, path: Path) -> list[Channel]:
        with _opened(path) as database:
            if [row[1] for row in database.execute("PRAGMA table_info(messages)")] != MESSAGE_COLUMNS:
                raise NoScans("it is not a ROS 2 bag")
            if database.execute("SELECT 1 FROM sqlite_master WHERE type IN ('view', 'trigger')").fetchone():
                raise NoScans("it has views or triggers, which no ROS 2 bag has")
            rows = database.execute("SELECT id, name, type, serialization_format FROM topics")
            return [Channel(id, topic, type, encoding, {}) for id, topic, type, encoding in rows]

    def entries(self, path: Path, wanted: Callable[[Channel], bool]) -> Iterator[Entry]:
        channels = self.channels(path)
        with _opened(path) as database:
            for kind, name, sql in database.execute(SCHEMA).fetchall():
                yield Extra("statement", sql)
                if kind == "table" and name != "messages":
                    for row in database.execute(f"SELECT * FROM {_quoted(name)}"):
                        yield Extra("row", [name, [_plain(value) for value in row]])
            yield from channels
            ids = ",".join(str(int(channel.id)) for channel in channels if not wanted(channel))
            query = f"SELECT id, topic_id, timestamp, data FROM messages WHERE topic_id NOT IN ({ids}) ORDER BY id"
            for id, channel, log_ns, data in database.execute(query):
                yield Message(channel, log_ns, log_ns, id, None, data)

    def save(self, entries: Iterable[Entry], path: Path) -> None:
        with closing(sqlite3.connect(path)) as database:
            database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
            database.setconfig(sqlite3.SQLITE_DBCONFIG_WRITABLE_SCHEMA)  # or the statistics' names are refused
            database.set_authorizer(lambda action, *_: sqlite3.SQLITE_OK if action in ALLOWED else sqlite3.SQLITE_DENY)
            for entry in entries:
                match entry:
                    case Message():
                        row = (entry.sequence, entry.channel, entry.log_ns, entry.data)
                        database.execute("INSERT INTO messages VALUES (?, ?, ?, ?)", row)
                    case Extra("statement", sql):
                        require(sql.upper().startswith("CREATE "), "a journal's statement creates nothing")
                        database.execute(sql)
                    case Extra("row", [table, values]):
                        values = [bytes.fromhex(value["hex"]) if isinstance(value, dict) else value for value in values]
                        database.execute(f"INSERT INTO {_quoted(table)} VALUES ({','.join('?' * len(values))})", values)
            database.commit()

    def export(self, scans: Iterable[Scan], path: Path) -> None:
        """A new ROS 2 bag is MCAP, which needs no metadata.yaml beside it."""
        Mcap().export(scans, path.with_suffix(".mcap"))
