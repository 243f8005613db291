"""PointCloud2 messages as scans. The bytes around the points are kept, so a message comes back as it was."""

import functools
import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lpcm_core.errors import LpcmError
from lpcm_core.kit.findings import source_parts
from lpcm_core.scans import Scan, Track

from ..casting import cast, in_metres, packed, widened
from .point_fields import PointField, point_type
from .wire import Wire, WireWriter

CLOUD = "sensor_msgs/msg/PointCloud2"
TYPES = ("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8", "b1")
CODES = {type: code for code, type in enumerate(TYPES, start=1)}
LAST_COMMON_CODE = 8  # few readers know the types after it
HEADER = "std_msgs/msg/Header"
DEFAULT_FRAME = "lidar"


def _field(wire: Wire) -> PointField:
    return PointField(wire.text(), wire.number("I"), wire.number("B"), wire.number("I"))


@dataclass(frozen=True)
class _Head:
    """A message up to its first point."""

    stamp_ns: int
    frame: str
    header_bytes: int  # of the std_msgs/Header that it starts with
    height: int
    width: int
    type: np.dtype
    row_step: int
    start: int  # of the points
    size: int  # of their bytes

    @classmethod
    def parse(cls, data: bytes, encoding: str) -> _Head:
        wire = Wire(data, encoding)
        try:
            stamp_ns, frame = wire.header()
            header_bytes = wire.at
            height, width = wire.number("I"), wire.number("I")
            fields = [_field(wire) for _ in range(wire.number("I"))]
            order = ">" if wire.number("B") else "<"
            point_step, row_step, size = wire.number("I"), wire.number("I"), wire.number("I")
        except struct.error as fault:
            raise LpcmError("it is cut short") from fault
        type = point_type(tuple(fields), TYPES, order, point_step)
        return cls(stamp_ns, frame, header_bytes, height, width, type, row_step, wire.at, size)

    @property
    def row_bytes(self) -> int:
        return self.width * self.type.itemsize

    @property
    def row_padding(self) -> int:
        return self.size // self.height - self.row_bytes if self.height else 0


def scan_of(data: bytes, encoding: str) -> Scan | None:
    """None for an empty message that names no coordinates. Row padding follows the trailer's other bytes."""
    head = _Head.parse(data, encoding)
    is_empty = not head.size and not head.height * head.width
    if is_empty and not {"x", "y", "z"} <= set(head.type.names or ()):
        return None
    step = head.size // head.height if head.height else head.row_bytes
    is_whole = head.start + head.size <= len(data) and head.size == head.height * step
    has_padded_rows = head.row_step == step > head.row_bytes
    if not is_whole or not (step == head.row_bytes or has_padded_rows):
        raise LpcmError(f"its {head.height} x {head.width} points of {head.type.itemsize} bytes disagree with its data")
    if not head.type.itemsize:
        raise LpcmError("its point_step is 0")
    rows = np.frombuffer(data, np.uint8, head.size, head.start).reshape(head.height, step)
    points: np.ndarray = np.ascontiguousarray(rows[:, : head.row_bytes]).reshape(-1).view(head.type)
    points = points if head.height == 1 else points.reshape(head.height, head.width)
    trailer = data[head.start + head.size :] + rows[:, head.row_bytes :].tobytes()
    return Scan(points, "", head.stamp_ns, track=Track(frame=head.frame), header=data[: head.start], trailer=trailer)


def row_padding_of(scan: Scan, encoding: str) -> int:
    return _Head.parse(scan.header, encoding).row_padding


def message_of(scan: Scan, encoding: str) -> bytes:
    """The message that a scan came from, if it has its header and all its fields; otherwise a new one."""
    head = _Head.parse(scan.header, encoding) if scan.header else None
    if head is None or head.type != scan.points.dtype:
        return _built(scan, head, encoding)
    return b"".join(source_parts(scan, head.row_padding))


def frame_of(scan: Scan) -> str:
    is_crs = "[" in scan.track.frame
    return DEFAULT_FRAME if is_crs else scan.track.frame or DEFAULT_FRAME


@functools.cache
def types_of(encoding: str) -> Any:
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    store = get_typestore(Stores.ROS1_NOETIC if encoding == "ros1" else Stores.ROS2_HUMBLE)
    if "tf2_msgs/msg/TFMessage" not in store.types:
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage"))
    return store


def define(definitions: Mapping[str, str], encoding: str) -> None:
    """Add to `types_of` some types, by name, that ROS does not come with."""
    from rosbags.typesys import get_types_from_msg

    store = types_of(encoding)
    for type, definition in definitions.items():
        if type not in store.types:
            store.register(get_types_from_msg(definition, type))


def header_of(stamp_ns: int, frame: str, encoding: str) -> Any:
    types = types_of(encoding).types
    seconds, nanoseconds = divmod(stamp_ns, 10**9)
    if seconds not in (range(1 << 32) if encoding == "ros1" else range(-(1 << 31), 1 << 31)):
        raise LpcmError(f"a ROS header cannot hold the stamp {stamp_ns} ns")
    signed_seconds = (seconds + (1 << 31)) % (1 << 32) - (1 << 31)  # the library's type for ROS 1's same 32 bits
    stamp = types["builtin_interfaces/msg/Time"](signed_seconds, nanoseconds)
    if encoding == "ros1":
        return types[HEADER](seq=0, stamp=stamp, frame_id=frame)
    return types[HEADER](stamp=stamp, frame_id=frame)


def serialised(message: Any, type: str, encoding: str) -> bytes:
    store = types_of(encoding)
    return bytes((store.serialize_ros1 if encoding == "ros1" else store.serialize_cdr)(message, type))


def _built(scan: Scan, head: _Head | None, encoding: str) -> bytes:
    """A message of packed fields. That of a scan with a `head` keeps its stamp, its frame and its fields' types."""

    def storable(type: np.dtype) -> np.dtype:
        code = CODES.get(widened(type).str[1:])
        return widened(type) if code and (head or code <= LAST_COMMON_CODE) else np.dtype("<f8")

    points = in_metres(scan)
    points = cast(points, packed(points.dtype, storable), "PointCloud2")
    height, width = points.shape if points.ndim == 2 else (1, points.size)
    if head:
        start = scan.header[: head.header_bytes]
    else:
        start = serialised(header_of(scan.stamp_ns or 0, frame_of(scan), encoding), HEADER, encoding)
    wire = WireWriter(start, encoding)
    fields: Mapping[str, Any] = points.dtype.fields or {}
    wire.numbers("III", height, width, len(fields))
    for name, (type, offset, *_) in fields.items():
        wire.text(name)
        wire.numbers("IBI", offset, CODES[type.base.str[1:]], math.prod(type.shape))
    wire.numbers("BIII", False, points.itemsize, points.itemsize * width, points.nbytes)
    is_dense = scan.trailer[:1] if head else bytes([np.isfinite(scan.xyz()).all().item()])
    return b"".join([wire.data, points.reshape(-1).view(np.uint8).data, is_dense])
