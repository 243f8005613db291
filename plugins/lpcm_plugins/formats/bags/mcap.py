"""MCAP, bare or as the storage of a ROS 2 bag."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from mcap import records
from mcap.reader import SeekingReader
from mcap.stream_reader import StreamReader, breakup_chunk
from mcap.writer import CompressionType, Writer

from .clouds import types_of
from .journal import Channel, Entry, Extra, Message
from .recording import Bag

COMPRESSIONS = {"": CompressionType.NONE, "lz4": CompressionType.LZ4, "zstd": CompressionType.ZSTD}


def _channel(found: records.Channel, schemas: Mapping[int, records.Schema]) -> Channel:
    name = schemas[found.schema_id].name if found.schema_id else ""
    type = name if "/msg/" in name else name.replace("/", "/msg/")
    details = {"schema": found.schema_id, "metadata": found.metadata}
    return Channel(found.id, found.topic, type, found.message_encoding, details)


class Mcap(Bag):
    id, encoding = "mcap", "cdr"

    def channels(self, path: Path) -> list[Channel]:
        with path.open("rb") as file:
            summary = SeekingReader(file).get_summary()
        if summary and summary.channels and {c.schema_id for c in summary.channels.values()} <= {0, *summary.schemas}:
            return [_channel(channel, summary.schemas) for channel in summary.channels.values()]
        return [entry for entry in self.entries(path, bool) if isinstance(entry, Channel)]

    def entries(self, path: Path, wanted: Callable[[Channel], bool]) -> Iterator[Entry]:
        schemas: dict[int, records.Schema] = {}
        channels: set[int] = set()
        with path.open("rb") as file:
            summary = SeekingReader(file).get_summary()
            compression = summary.chunk_indexes[0].compression if summary and summary.chunk_indexes else ""
            file.seek(0)
            for outer in StreamReader(file, emit_chunks=True, validate_crcs=True).records:
                for found in breakup_chunk(outer, validate_crc=True) if isinstance(outer, records.Chunk) else [outer]:
                    match found:
                        case records.Message():
                            times = (found.log_time, found.publish_time)
                            yield Message(found.channel_id, *times, found.sequence, None, found.data)
                        case records.Header():
                            yield Extra("header", [found.profile, found.library, compression])
                        case records.Schema() if found.id not in schemas:
                            schemas[found.id] = found
                            yield Extra("schema", [found.id, found.name, found.encoding], found.data)
                        case records.Channel() if found.id not in channels:
                            channels.add(found.id)
                            yield _channel(found, schemas)
                        case records.Attachment():
                            details = [found.create_time, found.log_time, found.name, found.media_type]
                            yield Extra("attachment", details, found.data)
                        case records.Metadata():
                            yield Extra("metadata", [found.name, found.metadata])

    def save(self, entries: Iterable[Entry], path: Path) -> None:
        schemas = {0: 0}
        channels: dict[int, int] = {}
        entries = iter(entries)
        first = next(entries, None)
        profile, library, compression = first.details if isinstance(first, Extra) else ("ros2", "lpcm", "zstd")
        with path.open("wb") as file:
            bag = Writer(file, compression=COMPRESSIONS[compression])
            bag.start(profile, library)
            for entry in itertools.chain([first], entries):
                match entry:
                    case Message():
                        bag.add_message(
                            channels[entry.channel], entry.log_ns, entry.data, entry.publish_ns, entry.sequence
                        )
                    case Channel(details={"schema": schema, "metadata": metadata}):
                        channels[entry.id] = bag.register_channel(
                            entry.topic, entry.encoding, schemas[schema], metadata
                        )
                    case Channel():
                        schema = bag.register_schema(entry.type, "ros2msg", entry.data)
                        channels[entry.id] = bag.register_channel(entry.topic, entry.encoding, schema)
                    case Extra("schema", [id, name, encoding]):
                        schemas[id] = bag.register_schema(name, encoding, entry.data)
                    case Extra("attachment", [created_ns, log_ns, name, media_type]):
                        bag.add_attachment(created_ns, log_ns, name, media_type, entry.data)
                    case Extra("metadata", [name, metadata]):
                        bag.add_metadata(name, metadata)
            bag.finish()

    def new_channel(self, id: int, topic: str, type: str) -> Channel:
        return Channel(id, topic, type, "cdr", {}, types_of("cdr").generate_msgdef(type, ros_version=2)[0].encode())
