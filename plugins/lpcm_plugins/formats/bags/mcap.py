"""MCAP, bare or as the storage of a ROS 2 bag."""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path

from mcap.writer import CompressionType, Writer

from lpcm_core.kit.findings import Link

from .chunked import ChunkedBag
from .clouds import types_of
from .entries import Channel, Entry, Extra, Located, Message
from .mcap_walk import MESSAGE, McapWalk, length_link

COMPRESSIONS = {"": CompressionType.NONE, "lz4": CompressionType.LZ4, "zstd": CompressionType.ZSTD}
NEW_HEADER = Extra("header", ["ros2", "lpcm", "zstd"])  # profile, library, compression
NO_SCHEMA = 0


class Mcap(ChunkedBag):
    id = "mcap"
    encoding = "cdr"
    walk_type = McapWalk

    def length_of(self, message: Located) -> Link:
        return length_link(message.offset - MESSAGE.size)

    def preamble(self, extras: Sequence[Extra]) -> list[Extra]:
        header = next((extra for extra in extras if extra.kind == "header"), NEW_HEADER)
        compression = next((extra.details for extra in extras if extra.kind == "compression"), "")
        schemas = {extra.details[0]: extra for extra in extras if extra.kind == "schema"}
        return [Extra("header", [*header.details[:2], compression]), *schemas.values()]

    def save(self, entries: Iterable[Entry], path: Path) -> None:
        schemas: dict[int, int] = {}
        channels: dict[int, int] = {}
        entries = iter(entries)
        first = next(entries, None)
        profile, library, compression = (first if isinstance(first, Extra) else NEW_HEADER).details
        with path.open("wb") as file:
            bag = Writer(file, compression=COMPRESSIONS.get(compression, CompressionType.ZSTD))
            bag.start(profile, library)
            for entry in itertools.chain([first], entries):
                match entry:
                    case Message():
                        channel = channels[entry.channel]
                        bag.add_message(channel, entry.log_ns, entry.data, entry.publish_ns, entry.sequence)
                    case Channel(details={"schema": id, "metadata": metadata}):
                        schema = schemas.get(id, NO_SCHEMA)
                        channels[entry.id] = bag.register_channel(
                            _as_text(entry.topic), entry.encoding, schema, metadata
                        )
                    case Channel():
                        schema = bag.register_schema(entry.type, "ros2msg", entry.data)
                        channels[entry.id] = bag.register_channel(_as_text(entry.topic), entry.encoding, schema)
                    case Extra("schema", [id, name, encoding]):
                        schemas[id] = bag.register_schema(name, encoding, entry.data)
                    case Extra("attachment", [created_ns, log_ns, name, media_type]):
                        bag.add_attachment(created_ns, log_ns, name, media_type, entry.data)
                    case Extra("metadata", [name, metadata]):
                        bag.add_metadata(name, metadata)
            bag.finish()

    def new_channel(self, id: int, topic: str, type: str) -> Channel:
        return Channel(id, topic, type, "cdr", {}, types_of("cdr").generate_msgdef(type, ros_version=2)[0].encode())


def _as_text(topic: str) -> str:
    """MCAP demands UTF-8."""
    return topic.encode(errors="surrogateescape").decode(errors="replace")
