"""All that a bag holds, in its order, and the attachment that keeps it (spec/attachments.md, "Journals")."""

import json
import logging
import struct
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

SIZES = struct.Struct("<IQ")  # of an entry's JSON and of its bytes


class Channel(NamedTuple):
    id: int
    topic: str
    type: str  # as ROS 2 spells it
    encoding: str  # of its messages: "ros1", "cdr" or another
    details: dict[str, Any]  # whatever else its kind of bag keeps
    data: bytes = b""  # its type's definition


class Message(NamedTuple):
    channel: int
    log_ns: int
    publish_ns: int
    sequence: int
    scan: tuple[str, str] | None = None  # in a journal: the track and the name of the scan that stands for `data`
    data: bytes = b""


class Extra(NamedTuple):
    """Anything else: a header, an attachment, a metadata record, a table."""

    kind: str
    details: Any
    data: bytes = b""


type Entry = Channel | Message | Extra
KINDS: tuple[Any, ...] = (Channel, Message, Extra)


def packed(entry: Entry) -> bytes:
    fields = json.dumps([KINDS.index(type(entry)), *entry[:-1]], separators=(",", ":")).encode()
    return b"".join([SIZES.pack(len(fields), len(entry.data)), fields, entry.data])


def unpacked(pieces: Iterable[bytes]) -> Iterator[Entry]:
    waiting = bytearray()
    for piece in pieces:
        waiting += piece
        while len(waiting) >= SIZES.size:
            fields_size, data_size = SIZES.unpack_from(waiting)
            middle = SIZES.size + fields_size
            if len(waiting) < middle + data_size:
                break
            kind, *fields = json.loads(waiting[SIZES.size : middle])
            yield KINDS[kind](*[*fields, bytes(waiting[middle : middle + data_size])])
            del waiting[: middle + data_size]
    if waiting:  # only in a recovered file
        logging.getLogger("lpcm").warning("a bag ends early, where its file was damaged")
