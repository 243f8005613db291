"""Reads the journals in which release 1.0 kept all of a bag but its clouds (spec/sources.md, "Journals")."""

import json
import logging
import struct
from collections.abc import Iterable, Iterator
from typing import Any

from .entries import Channel, Entry, Extra, Message

SIZES = struct.Struct("<IQ")  # of an entry's JSON and of its bytes
KINDS: tuple[Any, ...] = (Channel, Message, Extra)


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
            fields.append(bytes(waiting[middle : middle + data_size]))
            yield KINDS[kind](*fields)
            del waiting[: middle + data_size]
    if waiting:  # only in a recovered file
        logging.getLogger("lpcm").warning("a bag ends early, where its file was damaged")
