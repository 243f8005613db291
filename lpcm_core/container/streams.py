"""The labelled byte strings that make up a part. They can be listed without any plugin."""

from collections.abc import Iterable
from typing import NamedTuple

from ..kit.wire import Cursor, Packer


class Stream(NamedTuple):
    role: int
    data: bytes


def pack_streams(streams: Iterable[Stream]) -> bytes:
    packer = Packer()
    for role, data in streams:
        packer.count(role).blob(data)
    return bytes(packer)


def unpack_streams(data: bytes) -> list[Stream]:
    cursor, streams = Cursor(data), []
    while cursor:
        streams.append(Stream(role=cursor.count(), data=cursor.blob()))
    return streams
