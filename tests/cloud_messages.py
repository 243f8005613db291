"""Cloud messages of every dialect, serialised and parsed by the public libraries."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np
from foxglove_schemas_protobuf.PointCloud_pb2 import PointCloud
from mcap import writer as mcap_writer
from mcap_protobuf.schema import register_schema

from lpcm_core.container.framing import walk
from lpcm_core.container.records import Type
from lpcm_plugins.formats.bags.clouds import CLOUD, define, header_of, serialised, types_of
from recordings import START_NS, Message
from samples import save

LIVOX, FOXGLOVE, PROTOBUF = "livox_ros_driver2/msg/CustomMsg", "foxglove_msgs/msg/PointCloud", "foxglove.PointCloud"
LIVOX_POINT = np.dtype(
    [("offset_time", "<u4"), *((axis, "<f4") for axis in "xyz"), ("reflectivity", "u1"), ("tag", "u1"), ("line", "u1")]
)
ROS_TYPES = ["", "i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"]
FOXGLOVE_TYPES = ["", "u1", "i1", "u2", "i2", "u4", "i4", "f4", "f8"]


class Parsed(NamedTuple):
    stamp_ns: int
    points: np.ndarray


def encoding_of(kind):
    return "ros1" if kind.startswith("bag") else "cdr"


@functools.cache
def _types(encoding, type):
    package = type.partition("/")[0]
    if type.endswith("CustomMsg"):
        point = "uint32 offset_time\nfloat32 x\nfloat32 y\nfloat32 z\nuint8 reflectivity\nuint8 tag\nuint8 line"
        message = "std_msgs/Header header\nuint64 timebase\nuint32 point_num\nuint8 lidar_id\nuint8[3] rsvd\n"
        define({f"{package}/msg/CustomPoint": point, type: message + "CustomPoint[] points"}, encoding)
    elif type == FOXGLOVE:
        message = "builtin_interfaces/Time timestamp\nstring frame_id\ngeometry_msgs/Pose pose\nuint32 point_stride\n"
        field = {f"{package}/msg/PackedElementField": "string name\nuint32 offset\nuint8 type"}
        define(field | {type: message + "PackedElementField[] fields\nuint8[] data"}, encoding)
    return types_of(encoding).types


def _fields(points, codes):
    return [(name, at, codes.index(type.str[1:])) for name, (type, at) in points.dtype.fields.items()]


def message_of(points, time_ns, type, encoding, frame="lidar", topic="/lidar", stamp_ns=None):
    stamp_ns = time_ns if stamp_ns is None else stamp_ns
    types, header = _types(encoding, type), header_of(stamp_ns, frame, encoding)
    data = np.frombuffer(points.tobytes(), "u1")
    if type == CLOUD:
        fields = [types["sensor_msgs/msg/PointField"](*field, 1) for field in _fields(points, ROS_TYPES)]
        height, width = points.shape if points.ndim == 2 else (1, len(points))
        message = types[type](
            header, height, width, fields, False, points.itemsize, width * points.itemsize, data, True
        )
    elif type == FOXGLOVE:
        fields = [types["foxglove_msgs/msg/PackedElementField"](*field) for field in _fields(points, FOXGLOVE_TYPES)]
        origin = types["geometry_msgs/msg/Point"](0, 0, 0), types["geometry_msgs/msg/Quaternion"](0, 0, 0, 1)
        pose = types["geometry_msgs/msg/Pose"](*origin)
        message = types[type](header.stamp, frame, pose, points.itemsize, fields, data)
    else:
        listed = [types[type.replace("Msg", "Point")](*point) for point in points.tolist()]
        message = types[type](header, stamp_ns, len(points), 7, np.zeros(3, "u1"), listed)
    return Message(topic, type, time_ns, serialised(message, type, encoding))


def protobuf_of(points, time_ns=START_NS, **others):
    fields = [dict(zip(("name", "offset", "type"), field)) for field in _fields(points, FOXGLOVE_TYPES)]
    stamp = dict(zip(("seconds", "nanos"), divmod(time_ns, 10**9)))
    values = {"frame_id": "lidar", "point_stride": points.itemsize, "data": points.tobytes()} | others
    return PointCloud(timestamp=stamp, fields=fields, **values)


def write_protobuf(path, messages):
    """Each message is a topic, a log time and a value."""
    with path.open("wb") as file:
        (bag := mcap_writer.Writer(file, compression=mcap_writer.CompressionType.NONE)).start()
        channels = {}
        for topic, log_ns, message in messages:
            if topic not in channels:
                channels[topic] = bag.register_channel(topic, "protobuf", register_schema(bag, type(message)))
            bag.add_message(channels[topic], log_ns, message.SerializeToString(), log_ns)
        bag.finish()
    return path


def _points(data, fields, codes, size):
    names, offsets, formats = zip(*((name, at, "<" + codes[code]) for name, at, code in fields))
    return np.frombuffer(data, np.dtype({"names": names, "offsets": offsets, "formats": formats, "itemsize": size}))


def parsed(message, encoding):
    if message.type == PROTOBUF:
        cloud = PointCloud.FromString(message.data)
        fields = [(each.name, each.offset, each.type) for each in cloud.fields]
        return Parsed(cloud.timestamp.ToNanoseconds(), _points(cloud.data, fields, FOXGLOVE_TYPES, cloud.point_stride))
    store = types_of(encoding)
    cloud = (store.deserialize_ros1 if encoding == "ros1" else store.deserialize_cdr)(message.data, message.type)
    stamp = cloud.timestamp if message.type == FOXGLOVE else cloud.header.stamp
    if message.type == CLOUD:
        fields = [(each.name, each.offset, each.datatype) for each in cloud.fields]
        points = _points(cloud.data, fields, ROS_TYPES, cloud.point_step)
    elif message.type == FOXGLOVE:
        fields = [(each.name, each.offset, each.type) for each in cloud.fields]
        points = _points(cloud.data, fields, FOXGLOVE_TYPES, cloud.point_stride)
    else:
        assert cloud.point_num == len(cloud.points)
        points = np.array([tuple(getattr(each, n) for n in LIVOX_POINT.names) for each in cloud.points], LIVOX_POINT)
    return Parsed(stamp.sec * 10**9 + stamp.nanosec, points)


def packets_of(turns, points_in_packet, encoding, type=CLOUD, period_ns=10**8, **options):
    """A message for each so many points, evenly spread over each turn's time."""
    messages = []
    for number, turn in enumerate(turns):
        for start in range(0, len(turn), points_in_packet):
            time_ns = START_NS + number * period_ns + start * period_ns // len(turn)
            messages.append(message_of(turn[start : start + points_in_packet], time_ns, type, encoding, **options))
    return messages


def damaged_frame(archive, number):
    """A copy of an archive in which the record of one scan is broken."""
    blob = bytearray(Path(archive).read_bytes())
    frames = [each for each in walk(lambda at, size: bytes(blob[at : at + size])) if each.type == Type.FRAME]
    blob[frames[number].offset + 60] ^= 1
    return save("bad.lpcm", blob)
