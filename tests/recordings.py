"""Small synthetic recordings of every kind, written and read by the public libraries."""

import bz2
import functools
import sqlite3
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import lz4.frame
import numpy as np
import zstandard
from mcap import reader as mcap_reader
from mcap import writer as mcap_writer
from rosbags import rosbag1, rosbag2

from lpcm_plugins.formats.bags.clouds import CLOUD, header_of, serialised, types_of
from samples import cloud, save

START_NS, PERIOD_NS = 1_650_000_000 * 10**9, 10**8
BYTES = "std_msgs/msg/UInt8MultiArray"


class Message(NamedTuple):
    topic: str
    type: str
    log_ns: int
    data: bytes


def cloud_at(number, encoding, count=300, topic="/points"):
    types, points, time_ns = types_of(encoding).types, cloud(count, seed=number), START_NS + number * PERIOD_NS
    fields = [types["sensor_msgs/msg/PointField"](name, 4 * at, 7, 1) for at, name in enumerate(points.dtype.names)]
    header = header_of(time_ns, "lidar", encoding)
    message = types[CLOUD](header, 1, count, fields, False, 16, 16 * count, points.view("u1"), True)
    return Message(topic, CLOUD, time_ns, serialised(message, CLOUD, encoding))


def noise_at(number, encoding, size=40):
    types = types_of(encoding).types
    data = np.frombuffer(np.random.default_rng(number).bytes(size), "u1")
    message = types[BYTES](types["std_msgs/msg/MultiArrayLayout"]([], 0), data)
    return Message("/noise", BYTES, START_NS + number * PERIOD_NS + 1, serialised(message, BYTES, encoding))


def messages(kind, numbers=range(4), count=300, noise=40):
    encoding = "ros1" if kind.startswith("bag") else "cdr"
    return [each for n in numbers for each in (cloud_at(n, encoding, count), noise_at(n, encoding, noise))]


# The compressors are set otherwise than LPCM's, so that every chunk changes its size when it is restored.
ROS1_COMPRESSORS = {
    "none": bytes,
    "lz4": functools.partial(lz4.frame.compress, compression_level=9),
    "bz2": functools.partial(bz2.compress, compresslevel=1),
}


def _add_all(bag, written, encoding):
    links = {}
    for topic, type, log_ns, data in written:
        if topic not in links:
            links[topic] = bag.add_connection(topic, type, typestore=types_of(encoding))
        bag.write(links[topic], log_ns, data)


def _write_ros1(path, written, compression="none"):
    bag = rosbag1.Writer(path)
    bag.compression_format, bag.compressor, bag.chunk_threshold = compression, ROS1_COMPRESSORS[compression], 8000
    with bag:
        _add_all(bag, written, "ros1")


def _write_mcap(path, written, compression="none"):
    chunks = {"use_chunking": compression != "loose", "chunk_size": 8000, "enable_data_crcs": True}
    kind = mcap_writer.CompressionType[compression.upper().replace("LOOSE", "NONE")]
    checked = zstandard.ZstdCompressor(12, write_checksum=True).compress
    with (
        path.open("wb") as file,
        mock.patch("zstandard.compress", checked),
        mock.patch("lz4.frame.compress", functools.partial(lz4.frame.compress, content_checksum=True)),
    ):
        (bag := mcap_writer.Writer(file, compression=kind, **chunks)).start("ros2", "a test")
        channels = {}
        for topic, type, log_ns, data in written:
            if topic not in channels:
                definition = types_of("cdr").generate_msgdef(type, ros_version=2)[0].encode()
                channels[topic] = bag.register_channel(topic, "cdr", bag.register_schema(type, "ros2msg", definition))
            bag.add_message(channels[topic], log_ns, data, log_ns)
        bag.add_attachment(1, 2, "calibration", "text/plain", b"numbers")
        bag.add_metadata("vehicle", {"wheels": "4"})
        bag.finish()


def _write_db3(path, written):
    with tempfile.TemporaryDirectory() as folder:
        with rosbag2.Writer(Path(folder, "bag"), version=9) as bag:
            _add_all(bag, written, "cdr")
        save(path, Path(folder, "bag/bag.db3").read_bytes())


PLAIN_KINDS = ["bag", "mcap", "mcap loose", "db3"]
PACKED_KINDS = ["bag lz4", "bag bz2", "mcap zstd", "mcap lz4", "mcap message", "mcap file", "db3 message", "db3 file"]
KINDS = PLAIN_KINDS + PACKED_KINDS


def write_recording(kind, stem, written=None):
    """A kind is a suffix, and how it is compressed: in chunks, or as rosbag2 does by "message" or as a "file"."""
    suffix, _, compression = kind.partition(" ")
    path, written = Path(f"{stem}.{suffix}"), messages(kind) if written is None else written
    path.parent.mkdir(parents=True, exist_ok=True)
    if compression == "message":
        written = [
            each._replace(data=zstandard.ZstdCompressor(12, write_checksum=True).compress(each.data))
            for each in written
        ]
    options = [compression] if compression not in ("", "message", "file") else []
    {"bag": _write_ros1, "mcap": _write_mcap, "db3": _write_db3}[suffix](path, written, *options)
    if compression == "file":
        packed = save(f"{path}.zstd", zstandard.compress(path.read_bytes(), 12))
        path.unlink()
        return packed
    return path


def _stored_messages(path):
    if path.suffix == ".bag":
        with rosbag1.Reader(path) as bag:
            yield from (
                Message(link.topic, link.msgtype, time_ns, bytes(data)) for link, time_ns, data in bag.messages()
            )
    elif path.suffix == ".mcap":
        with path.open("rb") as file:
            for _ in mcap_reader.NonSeekingReader(file, validate_crcs=True).iter_metadata():
                pass  # only this reader checks the sum of the whole file, and only the other one follows the index
            file.seek(0)
            bag = mcap_reader.SeekingReader(file, validate_crcs=True)
            assert all(each.data == b"numbers" for each in bag.iter_attachments())
            assert all(each.name == "vehicle" for each in bag.iter_metadata())
            yield from (
                Message(link.topic, type.name, each.log_time, each.data) for type, link, each in bag.iter_messages()
            )
    else:
        with closing(sqlite3.connect(f"file:{path}?immutable=1", uri=True)) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            query = "SELECT name, type, timestamp, data FROM messages JOIN topics ON topic_id = topics.id ORDER BY 3"
            yield from map(Message._make, database.execute(query))


def read_recording(path):
    """Every message, expanded. It goes through the file's indexes and checks its sums."""
    path = Path(path)
    if path.suffix == ".zstd":
        with tempfile.TemporaryDirectory() as folder:
            return read_recording(save(Path(folder, path.stem), zstandard.decompress(path.read_bytes())))
    found = list(_stored_messages(path))
    return [
        each._replace(data=zstandard.decompress(each.data)) if each.data[:2] == b"\x28\xb5" else each for each in found
    ]


def points_in(message, encoding):
    store = types_of(encoding)
    parsed = (store.deserialize_ros1 if encoding == "ros1" else store.deserialize_cdr)(message.data, CLOUD)
    return parsed.data.view([(field.name, "<f4") for field in parsed.fields])


def contents(path):
    """All that the public libraries find in a recording; the bytes of any other file."""
    if path.suffix == ".db3":
        with closing(sqlite3.connect(path)) as database:
            return sorted(database.iterdump())
    if path.suffix == ".bag":
        with rosbag1.Reader(path) as bag:
            order = sorted((entry.chunk_pos, entry.offset, id) for id, index in bag.indexes.items() for entry in index)
            return [id for *_, id in order], [
                (c.topic, c.msgdef, c.digest, c.ext, at, data) for c, at, data in bag.messages()
            ]
    if path.suffix == ".mcap":
        with path.open("rb") as file:
            bag = mcap_reader.make_reader(file, validate_crcs=True)
            messages = bag.iter_messages(log_time_order=False)  # a channel's id means nothing outside its file
            return bag.get_header(), [
                *((schema, replace(link, id=0), replace(each, channel_id=0)) for schema, link, each in messages),
                *bag.iter_attachments(),
                *bag.iter_metadata(),
            ]
    return path.read_bytes()
