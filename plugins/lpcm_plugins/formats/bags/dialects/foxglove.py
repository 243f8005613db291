"""Foxglove's PointCloud, in Protocol Buffers and as a ROS message.

It has a stamp, a frame, the pose of its points in that frame, the size of a point, a list of fields, and the points.
"""

import struct
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from lpcm_core.errors import LpcmError
from lpcm_core.kit.poses import pose_of
from lpcm_core.kit.schema import AXES, select
from lpcm_core.scans import Scan, Track

from ...casting import packed
from ..point_fields import PointField, point_type
from ..protobuf import Proto, fixed32_field, integer_field, last_varint, sized_field
from ..told_poses import is_rigid
from ..wire import MOST_CDR_PADDING, Wire, WireWriter
from .dialect import Dialect

PROTOBUF_CLOUD, ROS_CLOUD = "foxglove.PointCloud", "foxglove_msgs/msg/PointCloud"
TYPES = ("u1", "i1", "u2", "i2", "u4", "i4", "f4", "f8")  # not in PointCloud2's order


class Number(IntEnum):
    """Of each field in Protocol Buffers."""

    STAMP = 1
    FRAME = 2
    POSE = 3
    STRIDE = 4
    FIELDS = 5
    DATA = 6


@dataclass(frozen=True)
class _Cloud:
    """What a message says, in either serialisation."""

    stamp_ns: int
    frame: str
    origin: Sequence[float]  # a quaternion and a translation
    stride: int
    fields: tuple[PointField, ...]
    start: int  # of the points
    size: int  # of their bytes

    @property
    def pose(self) -> np.ndarray | None:
        """None if the points are simply in their frame, which writers also say with a quaternion of zeros."""
        quaternion, translation = self.origin[:4], self.origin[4:]
        if not is_rigid(self.origin) or not any([*quaternion[:3], *translation]):
            return None
        return pose_of(np.divide(quaternion, np.linalg.norm(quaternion)), translation)


def _fields_of(points: np.ndarray) -> Iterator[PointField]:
    for name, (type, offset, *_) in (points.dtype.fields or {}).items():
        yield PointField(name, offset, TYPES.index(type.str[1:]) + 1)


class _Foxglove(Dialect):
    @abstractmethod
    def parse(self, data: bytes) -> _Cloud: ...

    @abstractmethod
    def with_points(self, message: bytes, points: np.ndarray) -> bytes | None:
        """A message with other points, of a packed type; None if the rest of it could not be kept."""

    def scan_of(self, data: bytes) -> Scan | None:
        cloud = self.parse(data)
        type = point_type(cloud.fields, TYPES, "<", cloud.stride)
        if not cloud.size and not set(AXES) <= set(type.names or ()):
            return None
        end = cloud.start + cloud.size
        if not cloud.stride or cloud.size % cloud.stride or end > len(data):
            raise LpcmError(f"its points of {cloud.stride} bytes disagree with its data")
        points = np.frombuffer(data, type, cloud.size // cloud.stride, cloud.start)
        track = Track(frame=cloud.frame)
        return Scan(points, "", cloud.stamp_ns, cloud.pose, track=track, header=data[: cloud.start], trailer=data[end:])

    def message_of(self, scan: Scan) -> bytes:
        filled = self.filled(scan)
        message = super().message_of(filled)
        if filled is scan:
            return message
        points = select(scan.points, packed(scan.points.dtype, lambda type: type))
        return self.with_points(message, points) or message


class ProtobufFoxglove(_Foxglove):
    def parse(self, data: bytes) -> _Cloud:
        message = Proto(data)
        pose = message.message(Number.POSE)
        origin = pose.message(2).doubles(4) + pose.message(1).doubles(3)
        listed = message.messages(Number.FIELDS)
        fields = tuple(PointField(each.text(1), each.fixed32(2), each.integer(3)) for each in listed)
        start = end = len(data)  # a message with no points has no field for them
        if found := message.all(Number.DATA):
            start, end = found[-1].value_start, found[-1].end
        stamp_ns, frame = message.stamp_ns(Number.STAMP), message.text(Number.FRAME)
        return _Cloud(stamp_ns, frame, origin, message.fixed32(Number.STRIDE), fields, start, end - start)

    def stated_bytes(self, header: bytes, count: int) -> int:
        return last_varint(header)

    def with_points(self, message: bytes, points: np.ndarray) -> bytes:
        replaced = (Number.STRIDE, Number.FIELDS, Number.DATA)
        parts = [message[each.start : each.end] for each in Proto(message).fields if each.number not in replaced]
        parts.append(fixed32_field(Number.STRIDE, points.itemsize))
        for name, offset, code, _ in _fields_of(points):
            field = sized_field(1, name.encode()) + fixed32_field(2, offset) + integer_field(3, code)
            parts.append(sized_field(Number.FIELDS, field))
        parts.append(sized_field(Number.DATA, points.tobytes()))
        return b"".join(parts)


class RosFoxglove(_Foxglove):
    def _placement(self, wire: Wire) -> tuple[int, str, tuple[float, ...]]:
        """The stamp, the frame and the origin, with which a message starts."""
        stamp_ns, frame = wire.stamp_ns(), wire.text()
        translation, quaternion = wire.doubles(3), wire.doubles(4)
        return stamp_ns, frame, quaternion + translation

    def parse(self, data: bytes) -> _Cloud:
        wire = Wire(data, self.encoding)
        try:
            placement = self._placement(wire)
            stride, count = wire.number("I"), wire.number("I")
            fields = tuple(PointField(wire.text(), wire.number("I"), wire.number("B")) for _ in range(count))
            size = wire.number("I")
        except struct.error as fault:
            raise LpcmError("it is cut short") from fault
        return _Cloud(*placement, stride, fields, wire.at, size)

    def with_points(self, message: bytes, points: np.ndarray) -> bytes | None:
        cloud = self.parse(message)
        if len(message) - cloud.start - cloud.size > (MOST_CDR_PADDING if self.encoding == "cdr" else 0):
            return None  # a later version has more after the points, whose alignment is not known
        self._placement(read := Wire(message, self.encoding))
        wire = WireWriter(message[: read.at], self.encoding)
        fields = list(_fields_of(points))
        wire.numbers("II", points.itemsize, len(fields))
        for name, offset, code, _ in fields:
            wire.text(name)
            wire.numbers("IB", offset, code)
        wire.numbers("I", points.nbytes)
        return bytes(wire.data) + points.tobytes()
