"""The pose table and the index (spec/container.md).

A table is rows of fixed width. It is stored byte column by byte column and deflated, since the high bytes of rising
offsets and stamps hardly change. A later version may make rows wider, and a reader drops what it does not know.
"""

import functools
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ..errors import require
from ..kit import limits
from ..kit.deflating import deflate, inflate
from . import records
from .frames import Frame
from .framing import Record, seal
from .records import Type
from .resources import name_bytes, name_text

ABSENT, GIVEN, ESTIMATED = 0, 1, 2  # the state of a pose
NO_POSE = (0.0,) * 7
WIDEST_ROW = 1024

POSE = np.dtype([("has_stamp", "u1"), ("stamp_ns", "<i8"), ("state", "u1"), ("pose", "<f8", 7)])
RESOURCE = np.dtype([("id", "<u4"), ("type", "u1"), ("offset", "<u8")])
GOP = np.dtype(
    [
        ("track", "<u4"),
        ("first", "<u8"),
        ("size", "<u2"),
        ("offset", "<u8"),
        ("end", "<u8"),
        ("stamps_ns", "<i8", 2),
        ("box", "<f8", (2, 3)),
    ]
)
FRAME = np.dtype([("offset", "<u8"), ("points", "<u4"), ("name_size", "<u4")])
PIECE = np.dtype([("chunk", "<u8"), ("start", "<u8"), ("size", "<u4"), ("name_size", "<u4")])


def _pack(rows: Sequence[tuple[Any, ...]], type: np.dtype) -> dict[str, Any]:
    table = np.array(rows, type).view(np.uint8).reshape(len(rows), type.itemsize)
    return {"rows": len(rows), "width": type.itemsize, "deflated": deflate(table.T.tobytes())}


def _unpack(table: Any, type: np.dtype) -> np.ndarray:
    size = table.rows * table.width
    require(type.itemsize <= table.width <= WIDEST_ROW and size <= limits.TABLE_BYTES, "a table's size is out of range")
    data = inflate(table.deflated, size)
    require(len(data) == size, "a table is cut")
    columns = np.frombuffer(data, np.uint8).reshape(table.width, table.rows)
    return np.ascontiguousarray(columns[: type.itemsize].T).reshape(-1).view(type)


def poses_record(rows: Sequence[tuple[Any, ...]]) -> bytes:
    return seal(Type.POSES, records.Poses.build({"table": _pack(rows, POSE)}))


def parse_poses(record: Record) -> np.ndarray:
    return _unpack(record.parse(Type.POSES).table, POSE)


class IndexBuilder:
    """Rows in the making. Frames are listed GOP by GOP, in scan order, and the pose table follows them."""

    def __init__(self) -> None:
        self.resources: list[tuple[Any, ...]] = []
        self.gops: list[tuple[Any, ...]] = []
        self.poses: list[tuple[Any, ...]] = []
        self._frames: list[tuple[Any, ...]] = []
        self._pieces: list[tuple[Any, ...]] = []
        self._frame_names = bytearray()
        self._piece_names = bytearray()

    def add_frame(self, offset: int, frame: Frame) -> None:
        name = name_bytes(frame.name)
        self._frame_names += name
        self._frames.append((offset, frame.count, len(name)))
        state = ESTIMATED if frame.pose_estimated else GIVEN if frame.pose else ABSENT
        self.poses.append((frame.stamp_ns is not None, frame.stamp_ns or 0, state, frame.pose or NO_POSE))

    def add_piece(self, chunk: int, start: int, size: int, path: str) -> None:
        name = name_bytes(path)
        self._piece_names += name
        self._pieces.append((chunk, start, size, len(name)))

    def record(self) -> bytes:
        fields = {
            "resources": _pack(self.resources, RESOURCE),
            "gops": _pack(self.gops, GOP),
            "frames": _pack(self._frames, FRAME),
            "pieces": _pack(self._pieces, PIECE),
            "names": deflate(bytes(self._frame_names + self._piece_names)),
        }
        return seal(Type.INDEX, records.Index.build(fields))


class Index:
    """The tables of a file's index, as structured arrays."""

    def __init__(self, record: Record) -> None:
        self._found = record.parse(Type.INDEX)
        self.resources = _unpack(self._found.resources, RESOURCE)
        self.gops = _unpack(self._found.gops, GOP)
        self.frames = _unpack(self._found.frames, FRAME)
        self.pieces = _unpack(self._found.pieces, PIECE)
        sizes = self.gops["size"].astype(np.int64)
        require(((sizes > 0) & (sizes <= limits.GOP_FRAMES)).all(), "a GOP's size is out of range")
        require(sizes.sum() == len(self.frames), "the index lists other frames than its GOPs hold")
        self.gop_rows = np.cumsum(sizes) - sizes  # the row in `frames` of each GOP's first scan

    @functools.cached_property
    def _names(self) -> list[str]:
        """Those of the frames, and then those of the pieces."""
        sizes = np.concatenate([[0], self.frames["name_size"], self.pieces["name_size"]])
        ends = np.cumsum(sizes, dtype=np.int64)
        require(ends[-1] <= limits.TABLE_BYTES, "the index's names are past the size limit")
        data = inflate(self._found.names, int(ends[-1]))
        require(len(data) == ends[-1], "the index's names are cut")
        return [name_text(data[start:end]) for start, end in pairwise(ends.tolist())]

    @property
    def frame_names(self) -> list[str]:
        return self._names[: len(self.frames)]

    @property
    def piece_paths(self) -> list[str]:
        return self._names[len(self.frames) :]
