"""ROS 1 bags."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from rosbags.rosbag1 import Reader, Writer
from rosbags.rosbag1.reader import decompressors

from .clouds import types_of
from .journal import Channel, Entry, Extra, Message
from .recording import Bag


def _channel(link: Any) -> Channel:
    details = {"md5sum": link.digest, "callerid": link.ext.callerid, "latching": link.ext.latching}
    return Channel(link.id, link.topic, link.msgtype, "ros1", details, link.msgdef.data.encode())


class Ros1(Bag):
    id, encoding = "bag", "ros1"

    def channels(self, path: Path) -> list[Channel]:
        with Reader(path) as bag:
            return [_channel(link) for link in bag.connections]

    def entries(self, path: Path, wanted: Callable[[Channel], bool]) -> Iterator[Entry]:
        with Reader(path) as bag:
            yield Extra(
                "compression", any(chunk.decompressor is not decompressors["none"] for chunk in bag.chunks.values())
            )
            yield from map(_channel, bag.connections)
            links = [link for link in bag.connections if wanted(_channel(link))]
            # The library merges its indexes by time. One index in file order makes it read in that order.
            index = sorted((e for link in links for e in bag.indexes[link.id]), key=lambda e: (e.chunk_pos, e.offset))
            bag.indexes = {link.id: index if link is links[0] else [] for link in links}
            for link, log_ns, data in bag.messages(links) if links else ():
                yield Message(link.id, log_ns, log_ns, 0, None, data)

    def save(self, entries: Iterable[Entry], path: Path) -> None:
        bag, entries = Writer(path), iter(entries)
        links: dict[int, Any] = {}
        known: dict[str, Any] = {}
        first = next(entries, None)
        if isinstance(first, Extra) and first.details:
            bag.set_compression(Writer.CompressionFormat.LZ4)
        with bag:
            for entry in itertools.chain([first], entries):
                if isinstance(entry, Channel):
                    if (key := repr(entry[1:])) not in known:  # the library refuses two connections that are alike
                        known[key] = bag.add_connection(
                            entry.topic, entry.type, msgdef=entry.data.decode(), **entry.details
                        )
                    links[entry.id] = known[key]
                elif isinstance(entry, Message):
                    bag.write(links[entry.channel], entry.log_ns, entry.data)

    def new_channel(self, id: int, topic: str, type: str) -> Channel:
        definition, md5sum = types_of("ros1").generate_msgdef(type)
        return Channel(id, topic, type, "ros1", {"md5sum": md5sum}, definition.encode())
