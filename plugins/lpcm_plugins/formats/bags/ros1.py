"""ROS 1 bags."""

from collections.abc import Iterable
from pathlib import Path

from lpcm_core.kit.findings import Link

from .chunked import ChunkedBag
from .clouds import types_of
from .entries import Channel, Entry, Located
from .ros1_walk import Ros1Walk, length_link
from .ros1_writer import Ros1Writer


class Ros1(ChunkedBag):
    id = "bag"
    encoding = "ros1"
    walk_type = Ros1Walk

    def length_of(self, message: Located) -> Link:
        return length_link(message.offset)

    def save(self, entries: Iterable[Entry], path: Path) -> None:
        with path.open("wb") as file:
            Ros1Writer(file).write(entries)

    def new_channel(self, id: int, topic: str, type: str) -> Channel:
        definition, md5sum = types_of("ros1").generate_msgdef(type)
        return Channel(id, topic, type, "ros1", {"md5sum": md5sum}, definition.encode())
