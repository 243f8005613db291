"""ROS 2 bags in SQLite.

A cloud's extents are its cell and its overflow pages, so every other table, index and setting is copied with the rest.
A cloud that is compressed, or that has lost fields, does not fit those pages. SQLite itself then writes its row again.
"""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from lpcm_core.contracts import DamagedRecording, Input
from lpcm_core.errors import LpcmError, require
from lpcm_core.kit import limits
from lpcm_core.kit.findings import Boundary, Content, Extent, Finding, Packets, Row, Topic
from lpcm_core.kit.windows import Window
from lpcm_core.scans import Scan

from .claims import Claim, Stretch
from .entries import Entry, Event, Extra, Flaw, Message
from .mcap import Mcap
from .packets import Batches
from .recording import Bag, Opened
from .sqlite_mending import whole_entries
from .sqlite_pages import Pages, clipped
from .sqlite_walk import MessageRow, walk_tables
from .walks import Depth

LOGS = ("-wal", "-journal")  # the files that hold what a database has not taken in, or must undo
BOUNDARY_STEP = 1 << 18  # a whole number of pages of any size
UPDATE = "UPDATE messages SET data = ? WHERE rowid = ?"
# A journal comes from a file, so its statements may only build tables in the new database.
ALLOWED = {sqlite3.SQLITE_CREATE_TABLE, sqlite3.SQLITE_CREATE_INDEX, sqlite3.SQLITE_REINDEX, sqlite3.SQLITE_READ}
ALLOWED |= {sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_TRANSACTION, sqlite3.SQLITE_FUNCTION}


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _logs_of(path: Path) -> list[Path]:
    logs = (path.with_name(path.name + ending) for ending in LOGS)
    return [log for log in logs if log.is_file() and log.stat().st_size]


def _can_refill(path: Path) -> bool:
    """The proof that SQLite will be able to write the rows again: the file is intact, and nothing constrains `data`."""
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as database:
            database.execute(f"EXPLAIN {UPDATE}", (b"", 0))
            statements = database.execute("SELECT sql FROM sqlite_master WHERE tbl_name = 'messages' AND sql NOT NULL")
            is_constrained = any(word in sql.upper() for (sql,) in statements for word in ("UNIQUE", "CHECK"))
            return not is_constrained and database.execute("PRAGMA quick_check(1)").fetchall() == [("ok",)]
    except sqlite3.Error, UnicodeDecodeError:
        return False


def _extents(claim: Claim, stretch: Stretch) -> Iterator[Extent]:
    row = claim.message
    assert isinstance(row, MessageRow) and row.runs
    if claim.compression:
        runs = clipped(row.runs, row.offset, row.size)
        yield from (Extent(None, run.offset, 0, run.size, 0, run.count, run.gap) for run in runs)
        return
    done = 0
    for run in clipped(row.runs, row.offset + stretch.at, stretch.size):
        crc = claim.crc(stretch.at + done, run.size * run.count)
        yield Extent(claim.source, run.offset, stretch.start + done, run.size, crc, run.count, run.gap)
        done += run.size * run.count


def _placed(claim: Claim) -> list[tuple[int, Finding]]:
    """A message's extents, each with the offset at which it is due; and its row, if that is a whole scan."""
    extents: list[tuple[int, Finding]]
    extents = [(extent.offset, extent) for stretch in claim.stretches for extent in _extents(claim, stretch)]
    if not claim.is_whole_scan:
        return extents
    if claim.message.sequence not in range(limits.RECIPE_NUMBER) or not extents:
        return []
    row = Row(claim.source, claim.message.sequence, claim.compression)
    return [(min(offset for offset, _ in extents), row), *extents]


def _in_file_order(placed: list[tuple[int, Finding]], window: Window) -> Iterator[Finding]:
    """With boundaries among them: any page can be read without those before it."""
    boundaries = [(offset, Boundary(offset)) for offset in range(0, window.size, BOUNDARY_STEP)]
    return (finding for _, finding in sorted([*boundaries, *placed], key=lambda pair: pair[0]))


class Sqlite(Bag):
    id = "db3"
    encoding = "cdr"

    @contextmanager
    def opened(self, path: Path) -> Iterator[Opened]:
        """SQLite takes in a log by writing to the database, so it gets a copy."""
        if not (logs := _logs_of(path)):
            with super().opened(path) as opened:
                yield opened
            return
        with tempfile.TemporaryDirectory() as folder:
            for each in (path, *logs):
                shutil.copyfile(each, Path(folder, each.name))
            copy, flaw = Path(folder, path.name), None
            try:
                with closing(sqlite3.connect(copy)) as database:
                    database.executescript("PRAGMA schema_version; PRAGMA wal_checkpoint(TRUNCATE)")
            except (sqlite3.Error, UnicodeDecodeError) as fault:
                flaw = Flaw(f"SQLite cannot take in {logs[0].name}: {fault}", hides_structure=True)
            with copy.open("rb") as file:
                yield Opened(copy, Window(file), flaw=flaw)

    def walk(self, window: Window, depth: Depth) -> Iterator[Event]:
        try:
            pages = Pages(window)
        except LpcmError as fault:
            return iter([Flaw(str(fault), hides_structure=True)])
        return walk_tables(pages)

    def point(self, found: Iterable[Claim | Finding], opened: Opened, source: Input) -> Iterator[Finding]:
        outline = self.outline(source.path)
        changes_rows = source.lossy or outline.has_packed_clouds
        may_change = outline.is_sound and (not changes_rows or _can_refill(opened.path))
        if not may_change and (changes_rows or opened.compression):
            if outline.is_sound:
                source.warn("SQLite finds it damaged, or could not write its clouds again")
            yield from (each for each in found if not isinstance(each, Claim))
            return
        if opened.compression or (changes_rows and opened.path != source.path):
            yield Content(opened.window, opened.compression)
        placed: list[tuple[int, Finding]] = []
        batches = Batches()
        for each in found:
            if isinstance(each, Claim):
                placed += _placed(each)
            elif isinstance(each, Packets):
                batches.add(each)
            elif isinstance(each, Scan | Topic):
                yield each
        placed += [(min(batch.runs[::2]), batch) for batch in batches.all]
        yield from _in_file_order(placed, opened.window)

    def refill(self, path: Path, rows: Iterable[tuple[int, bytes | None]]) -> None:
        with closing(sqlite3.connect(path)) as database:
            database.setconfig(sqlite3.SQLITE_DBCONFIG_ENABLE_TRIGGER, False)
            database.execute("PRAGMA synchronous = OFF")
            if database.execute("PRAGMA journal_mode").fetchone() != ("wal",):  # that mode is a part of the file
                database.execute("PRAGMA journal_mode = OFF")
            for id, data in rows:
                if data is None:
                    database.execute("DELETE FROM messages WHERE rowid = ?", (id,))
                else:
                    database.execute(UPDATE, (data, id))
            database.commit()

    def mend(self, damaged: DamagedRecording, path: Path) -> None:
        with damaged.path.open("rb") as file:
            self.save(whole_entries(Window(file), damaged), path)
        self.refill(path, damaged.rows)
        with closing(sqlite3.connect(path)) as database:
            database.execute("DELETE FROM messages WHERE length(data) AND data = zeroblob(length(data))")
            database.commit()

    def save(self, entries: Iterable[Entry], path: Path) -> None:
        with closing(sqlite3.connect(path)) as database:
            database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
            database.setconfig(sqlite3.SQLITE_DBCONFIG_WRITABLE_SCHEMA)  # or the statistics' names are refused
            database.set_authorizer(lambda action, *_: sqlite3.SQLITE_OK if action in ALLOWED else sqlite3.SQLITE_DENY)
            for entry in entries:
                match entry:
                    case Message():
                        row = (entry.sequence, entry.channel, entry.log_ns, entry.data)
                        database.execute("INSERT INTO messages (id, topic_id, timestamp, data) VALUES (?,?,?,?)", row)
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
