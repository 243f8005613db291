"""originals.md, "The catalogue": an entry for each file that the archive was made from."""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from .archive import Archive
from .arithmetic import Reader, refusing, require


class Form(IntEnum):
    ATTACHED = 0
    PIECES = 1
    COPIED = 2
    COLUMNS = 3
    SPELLED = 4
    WRITTEN = 5
    JOURNAL = 6
    MERGED = 7
    FOLDER = 8
    LINK = 9


class Fidelity(IntEnum):
    EXACT = 0
    EXPANDED = 1
    LOSSY = 2


class Entry(NamedTuple):
    path: bytes
    form: Form
    fidelity: Fidelity
    size: int
    hash: bytes
    kept_hash: bytes
    tracks: list[bytes]
    scan: bytes
    details: bytes
    patch: bytes


def read_code[Code: IntEnum](reader: Reader, codes: type[Code]) -> Code:
    number = reader.count()
    with refusing(f"the {codes.__name__.lower()} {number} is unknown", ValueError):
        return codes(number)


def skip_time(reader: Reader) -> None:
    is_known = reader.count(1)
    if is_known:
        reader.integer()  # seconds
        reader.integer()  # nanoseconds


def skip_topic(reader: Reader) -> None:
    reader.blob()  # its name
    reader.blob()  # its type
    reader.blob()  # its encoding
    reader.integer()  # its id
    reader.count()  # its messages
    skip_time(reader)  # of the first
    skip_time(reader)  # of the last


def read_entry(reader: Reader) -> Entry:
    path = reader.blob()
    form = read_code(reader, Form)
    fidelity = read_code(reader, Fidelity)
    size = reader.count()
    reader.count()  # the expanded size
    skip_time(reader)  # when it was modified
    reader.count(511)  # the mode
    original_hash = reader.blob()
    kept_hash = reader.blob()
    tracks = reader.list_of(reader.blob)
    scan = reader.blob() or path
    details = reader.blob()
    patch = reader.blob()
    topics = max(reader.count() - 1, 0)
    for _ in range(topics):
        skip_topic(reader)
    return Entry(path, form, fidelity, size, original_hash, kept_hash, tracks, scan, details, patch)


def read_catalogue(archive: Archive) -> Iterator[Entry]:
    blocks = [Reader(archive.attachment(path)) for path in archive.attachments if path.endswith(b"\0files")]
    for block in blocks:
        while block.left():
            yield read_entry(Reader(block.blob()))


def parts_of(path: bytes) -> list[bytes]:
    return [part for part in path.split(b"/") if part not in (b"", b".")]


def check_link(path: bytes, target: bytes) -> None:
    require(target, "a link's target is empty")
    require(not target.startswith(b"/"), "a link's target is not relative")
    require(b"\0" not in target, "a link's target has a zero byte")
    parts = parts_of(target)
    climbs = parts.count(b"..")
    require(b".." not in parts[climbs:], "a link's target goes down and then up")
    require(climbs < len(parts_of(path)), "a link's target lies outside the output")
