"""Lays records out in a file in one pass, and ends it with the tables that find them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from . import records, tables
from .chunks import Piece
from .frames import Frame
from .framing import opening, seal
from .records import Type

REPEAT_RATIO = 200  # a record that all frames need is written again once the file has grown by this times its size
NO_STAMPS = (np.iinfo(np.int64).max, np.iinfo(np.int64).min)


@dataclass(frozen=True, eq=False)
class CodedGop:
    frames: Sequence[Frame]  # in coding order
    records: Sequence[bytes]
    box: np.ndarray  # (2, 3): the least and the greatest corner, in the world; the least is greater if it is empty


@dataclass
class _Repeatable:
    record: bytes
    copies: int = 0
    due: int = 0


class Assembler:
    def __init__(self, write: Callable[[bytes], object]) -> None:
        self._write = write
        self.size = 0
        self._index = tables.IndexBuilder()
        self._resources: dict[int, _Repeatable] = {}
        self._put(opening())
        header = opening()[len(records.MAGIC) :]
        self._header = _Repeatable(header, 1, REPEAT_RATIO * len(header))

    def _put(self, data: bytes) -> int:
        self._write(data)
        self.size += len(data)
        return self.size - len(data)

    def _offer(self, repeatable: _Repeatable) -> int | None:
        """Write a first copy, or a second one if it is due. Returns its offset."""
        if repeatable.copies == 2 or self.size < repeatable.due:
            return None
        repeatable.copies += 1
        repeatable.due = self.size + REPEAT_RATIO * len(repeatable.record)
        return self._put(repeatable.record)

    def _offer_resources(self) -> None:
        self._offer(self._header)
        for id, repeatable in self._resources.items():
            if (offset := self._offer(repeatable)) is not None:
                self._index.resources.append((id, repeatable.record[len(records.SYNC)], offset))
                if repeatable.copies == 2:
                    repeatable.record = b""

    def add_gop(self, gop: CodedGop, resource_record: Callable[[int], bytes]) -> None:
        """Write a GOP, after those of its resources that the file does not have yet."""
        for id in sorted(set().union(*(frame.resources for frame in gop.frames)) - self._resources.keys()):
            self._resources[id] = _Repeatable(resource_record(id))
        self._offer_resources()
        start = self.size
        offsets = [self._put(record) for record in gop.records]
        stamps = [frame.stamp_ns for frame in gop.frames if frame.stamp_ns is not None]
        span = (min(stamps), max(stamps)) if stamps else NO_STAMPS
        first = gop.frames[0]
        self._index.gops.append((first.track, first.gop_first, first.gop_size, start, self.size, span, gop.box))
        for frame, offset in sorted(zip(gop.frames, offsets), key=lambda pair: pair[0].position):
            self._index.add_frame(offset, frame.count, frame.name)
            state = tables.ESTIMATED if frame.pose_estimated else tables.GIVEN if frame.pose else tables.ABSENT
            self._index.poses.append((frame.stamp_ns is not None, frame.stamp_ns or 0, state, frame.pose or (0,) * 7))

    def add_chunk(self, pieces: Sequence[Piece], record: bytes) -> None:
        offset = self._put(record)
        for piece in pieces:
            self._index.add_piece(offset, piece.start, piece.size, piece.path)

    def finish(self) -> None:
        self._offer_resources()
        offsets = {"poses": self._put(tables.poses_record(self._index.poses)), "index": self._put(self._index.record())}
        self._put(seal(Type.FOOTER, records.Footer.build(offsets)))
