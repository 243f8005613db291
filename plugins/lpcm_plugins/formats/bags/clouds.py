"""PointCloud2 messages as scans. The bytes around the points are kept, so a message comes back as it was."""

import functools
import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lpcm_core.errors import LpcmError
from lpcm_core.kit import limits
from lpcm_core.kit.findings import source_parts
from lpcm_core.scans import Scan, Track

from ..casting import cast, in_metres, packed, widened

CLOUD = "sensor_msgs/msg/PointCloud2"
TYPES = dict(enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8", "b1"], start=1))
CODES = {type: code for code, type in TYPES.items()}
LAST_COMMON_CODE = 8  # few readers know the types after it
HEADER = "std_msgs/msg/Header"
CDR_HEADER_BYTES = 4
DEFAULT_FRAME = "lidar"


def _byte_order(message: bytes, encoding: str) -> str:
    return ">" if encoding == "cdr" and message[1:2] == b"\0" else "<"


class _WireWriter:
    """Goes on with a message of which `start` is written, in the same serialisation."""

    def __init__(self, start: bytes, encoding: str) -> None:
        self.data = bytearray(start)
        self._cdr = encoding == "cdr"
        self._order = _byte_order(start, encoding)

    def numbers(self, codes: str, *values: int) -> None:
        for code, value in zip(codes, values, strict=True):
            if self._cdr:
                self.data += bytes(-len(self.data) % struct.calcsize(code))
            self.data += struct.pack(self._order + code, value)

    def text(self, text: str) -> None:
        data = text.encode() + (b"\0" if self._cdr else b"")
        self.numbers("I", len(data))
        self.data += data


class _Wire:
    """Reads ROS 1's serialisation, or CDR, which aligns each number."""

    def __init__(self, data: bytes, encoding: str) -> None:
        self._data, self._cdr = data, encoding == "cdr"
        self._order = _byte_order(data, encoding)
        self.at = CDR_HEADER_BYTES if self._cdr else 0

    def number(self, code: str) -> int:
        size = struct.calcsize(code)
        start = self.at + (-self.at % size if self._cdr else 0)
        self.at = start + size
        return struct.unpack_from(self._order + code, self._data, start)[0]

    def text(self) -> str:
        size = self.number("I")
        self.at += size
        return self._data[self.at - size : self.at].rstrip(b"\0").decode(errors="replace")


class _PointField(NamedTuple):
    name: str
    offset: int
    code: int  # of its type
    values: int

    @classmethod
    def read(cls, wire: _Wire) -> _PointField:
        return cls(wire.text(), wire.number("I"), wire.number("B"), wire.number("I"))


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
        wire = _Wire(data, encoding)
        try:
            if encoding == "ros1":
                wire.number("I")  # its sequence number
            seconds = wire.number("I" if encoding == "ros1" else "i")
            stamp_ns = seconds * 10**9 + wire.number("I")
            frame = wire.text()
            header_bytes = wire.at
            height, width = wire.number("I"), wire.number("I")
            fields = [_PointField.read(wire) for _ in range(wire.number("I"))]
            order = ">" if wire.number("B") else "<"
            point_step, row_step, size = wire.number("I"), wire.number("I"), wire.number("I")
        except struct.error as fault:
            raise LpcmError("it is cut short") from fault
        if point_step > limits.POINT_BYTES:
            raise LpcmError(f"its point_step of {point_step} is past the limit of {limits.POINT_BYTES}")
        type = _record(tuple(fields), order, point_step)
        return cls(stamp_ns, frame, header_bytes, height, width, type, row_step, wire.at, size)

    @property
    def row_bytes(self) -> int:
        return self.width * self.type.itemsize

    @property
    def row_padding(self) -> int:
        return self.size // self.height - self.row_bytes if self.height else 0


@functools.lru_cache(maxsize=64)
def _record(fields: tuple[_PointField, ...], order: str, size: int) -> np.dtype:
    """A field that overlaps an earlier one, or repeats its name, is left to the bytes that hold it."""
    kept: dict[str, tuple[np.dtype, int]] = {}
    for name, offset, code, count in fields:
        if code not in TYPES:
            raise LpcmError(f"its field {name!r} has the unknown type {code}")
        end = offset + np.dtype(TYPES[code]).itemsize * max(count, 1)
        if end > size and count:
            raise LpcmError(f"its field {name!r} lies outside its point_step of {size}")
        free = all(end <= at or at + type.itemsize <= offset for type, at in kept.values())
        if name and name not in kept and free and end <= size:
            shape = (count,) if count > 1 else ()
            kept[name] = np.dtype((order + TYPES[code], shape)), offset
    formats = [type for type, _ in kept.values()]
    offsets = [at for _, at in kept.values()]
    return np.dtype({"names": list(kept), "formats": formats, "offsets": offsets, "itemsize": size})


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
    wire = _WireWriter(start, encoding)
    fields: Mapping[str, Any] = points.dtype.fields or {}
    wire.numbers("III", height, width, len(fields))
    for name, (type, offset, *_) in fields.items():
        wire.text(name)
        wire.numbers("IBI", offset, CODES[type.base.str[1:]], math.prod(type.shape))
    wire.numbers("BIII", False, points.itemsize, points.itemsize * width, points.nbytes)
    is_dense = scan.trailer[:1] if head else bytes([np.isfinite(scan.xyz()).all().item()])
    return b"".join([wire.data, points.reshape(-1).view(np.uint8).data, is_dense])
