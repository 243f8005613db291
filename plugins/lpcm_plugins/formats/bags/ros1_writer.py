"""Writes a new ROS 1 bag. The library's writer refuses connections that real bags have, and its LZ4 is not ROS's."""

from collections.abc import Iterable
from typing import BinaryIO

from lpcm_core.errors import LpcmError
from lpcm_core.kit.compression import Compression, compress

from .entries import Channel, Entry, Extra, Message
from .ros1_walk import INDEX_ENTRY, LENGTH, MAGIC, TIME, Op

CHUNK_BYTES = 768 << 10  # as `rosbag record` has it
BAG_HEADER_BYTES = 4096  # of its header and its padding together
INDEX_VERSION = 1


def _sized(data: bytes) -> bytes:
    return LENGTH.pack(len(data)) + data


def _header(**fields: bytes) -> bytes:
    return b"".join(_sized(name.encode() + b"=" + value) for name, value in fields.items())


def _record(op: Op, data: bytes, **fields: bytes) -> bytes:
    return b"".join([_sized(_header(op=bytes([op]), **fields)), LENGTH.pack(len(data)), data])


def _time(time_ns: int) -> bytes:
    if not 0 <= time_ns < 10**9 << 32:
        raise LpcmError(f"a ROS 1 bag cannot hold the time {time_ns} ns")
    return TIME.pack(*divmod(time_ns, 10**9))


def _connection(id: int, channel: Channel) -> bytes:
    topic = channel.topic.encode(errors="surrogateescape")
    header = channel.details.get("header")
    if header is None:
        known = {name: str(value).encode() for name, value in channel.details.items() if value is not None}
        type = channel.type.replace("/msg/", "/").encode(errors="surrogateescape")
        header = _header(topic=topic, type=type, message_definition=channel.data, **{"md5sum": b"*"} | known)
    return _record(Op.CONNECTION, header, conn=LENGTH.pack(id), topic=topic)


class Ros1Writer:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._compressed = False
        self._ids: dict[int, int] = {}
        self._connections: list[bytes] = []
        self._chunk_infos: list[bytes] = []
        self._chunk = bytearray()
        self._index: dict[int, list[tuple[int, int]]] = {}  # the open chunk's times and offsets, by connection

    def write(self, entries: Iterable[Entry]) -> None:
        self._file.write(MAGIC + self._bag_header(0))
        for entry in entries:
            match entry:
                case Message():
                    self._add_message(entry)
                case Channel():
                    self._ids[entry.id] = len(self._connections)
                    self._connections.append(_connection(len(self._connections), entry))
                    self._chunk += self._connections[-1]
                case Extra("compression", compressed):
                    self._compressed = compressed
        self._end_chunk()
        index_offset = self._file.tell()
        self._file.writelines([*self._connections, *self._chunk_infos])
        self._file.seek(len(MAGIC))
        self._file.write(self._bag_header(index_offset))

    def _bag_header(self, index_offset: int) -> bytes:
        header = _header(
            op=bytes([Op.BAG_HEADER]),
            index_pos=index_offset.to_bytes(8, "little"),
            conn_count=LENGTH.pack(len(self._connections)),
            chunk_count=LENGTH.pack(len(self._chunk_infos)),
        )
        return _sized(header) + _sized(b" " * (BAG_HEADER_BYTES - len(header)))

    def _add_message(self, message: Message) -> None:
        id = self._ids[message.channel]
        self._index.setdefault(id, []).append((message.log_ns, len(self._chunk)))
        self._chunk += _record(Op.MESSAGE, message.data, conn=LENGTH.pack(id), time=_time(message.log_ns))
        if len(self._chunk) >= CHUNK_BYTES:
            self._end_chunk()

    def _end_chunk(self) -> None:
        if not self._index:
            return
        offset = self._file.tell()
        name, compression = (b"lz4", Compression.ROS_LZ4) if self._compressed else (b"none", Compression.NONE)
        packed = compress(bytes(self._chunk), compression)
        self._file.write(_record(Op.CHUNK, packed, compression=name, size=LENGTH.pack(len(self._chunk))))
        version = LENGTH.pack(INDEX_VERSION)
        for id, places in self._index.items():
            table = b"".join(INDEX_ENTRY.pack(*divmod(time_ns, 10**9), at) for time_ns, at in sorted(places))
            self._file.write(
                _record(Op.INDEX, table, ver=version, conn=LENGTH.pack(id), count=LENGTH.pack(len(places)))
            )
        times = [time_ns for places in self._index.values() for time_ns, _ in places]
        counts = b"".join(LENGTH.pack(id) + LENGTH.pack(len(places)) for id, places in self._index.items())
        info = _record(
            Op.CHUNK_INFO,
            counts,
            ver=version,
            chunk_pos=offset.to_bytes(8, "little"),
            start_time=_time(min(times)),
            end_time=_time(max(times)),
            count=LENGTH.pack(len(self._index)),
        )
        self._chunk_infos.append(info)
        self._chunk, self._index = bytearray(), {}
