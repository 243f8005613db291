"""Lays records out in a file in one pass, and ends it with the tables that find them."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from . import records, tables
from .chunks import PacketChunk, Piece
from .frames import Frame
from .framing import opening, seal
from .records import Type

REPEAT_RATIO = 200  # a record that frames need is written again once they take this times its size
COPY_GROWTH = 4  # and again each time they have grown by this factor,
LATER_COPY_GAP = 1 << 20  # but by at least so many bytes
NO_STAMPS = (np.iinfo(np.int64).max, np.iinfo(np.int64).min)


@dataclass(frozen=True, eq=False)
class CodedGop:
    frames: Sequence[Frame]  # in coding order
    records: Sequence[bytes]
    box: np.ndarray  # (2, 3): the least and the greatest corner, in the world; the least is greater if it is empty

    @property
    def resources(self) -> set[int]:
        return {id for frame in self.frames for id in frame.resources}


@dataclass
class _Copies:
    """When a resource is to be written again, in bytes of the GOPs that need it.

    The copies lie ever further apart. So they cost next to nothing, and one outlasts the loss of a file's start.
    """

    build: Callable[[], bytes]
    served: int = 0  # bytes of GOPs that have needed it
    last: int = 0  # `served` at the last copy
    due: int = 0  # `served` at which the next is written
    least_gap: int = 0
    offset: int = 0  # of the last copy, in the file
    size: int = 0

    def wrote(self, offset: int, size: int) -> None:
        self.offset, self.size = offset, size
        self.least_gap = max(REPEAT_RATIO * size, LATER_COPY_GAP if self.served else 0)
        self.last = self.served
        self.due = max(self.served + self.least_gap, COPY_GROWTH * self.served)


class Assembler:
    def __init__(self, write: Callable[[bytes], object]) -> None:
        self._write = write
        self.size = 0
        self._index = tables.IndexBuilder()
        self._resources: dict[int, _Copies] = {}
        self._put(opening())
        self._spare_header = opening()[len(records.MAGIC) :]

    def _put(self, data: bytes) -> int:
        """Returns the offset at which the bytes start."""
        offset = self.size
        self._write(data)
        self.size += len(data)
        return offset

    def _offer_header(self) -> None:
        """Write the header's one copy, as soon as the file is large enough to pay for it."""
        if self._spare_header and self.size >= REPEAT_RATIO * len(self._spare_header):
            self._put(self._spare_header)
            self._spare_header = b""

    def _put_resource(self, id: int) -> None:
        record = self._resources[id].build()
        offset = self._put(record)
        record_type = record[len(records.SYNC)]
        self._index.resources.append((id, record_type, offset))
        self._resources[id].wrote(offset, len(record))

    def _serve(self, ids: set[int], size: int, resource_record: Callable[[int], bytes]) -> None:
        """Records of so many bytes are about to need some resources."""
        self._offer_header()
        for id in sorted(ids):
            copies = self._resources.setdefault(id, _Copies(functools.partial(resource_record, id)))
            if copies.served >= copies.due:
                self._put_resource(id)
            copies.served += size

    def add_gop(self, gop: CodedGop, resource_record: Callable[[int], bytes]) -> None:
        """Write a GOP, after those of its resources that are new or due again."""
        self._serve(gop.resources, sum(map(len, gop.records)), resource_record)
        start = self.size
        offsets = [self._put(record) for record in gop.records]
        self._list_gop(gop, start, offsets)

    def _list_gop(self, gop: CodedGop, start: int, offsets: Sequence[int]) -> None:
        stamps = [frame.stamp_ns for frame in gop.frames if frame.stamp_ns is not None]
        span = (min(stamps), max(stamps)) if stamps else NO_STAMPS
        first = gop.frames[0]
        self._index.gops.append((first.track, first.gop_first, first.gop_size, start, self.size, span, gop.box))
        for frame, offset in sorted(zip(gop.frames, offsets), key=lambda pair: pair[0].position):
            self._index.add_frame(offset, frame)

    def add_chunk(self, pieces: Sequence[Piece], record: bytes) -> None:
        offset = self._put(record)
        for piece in pieces:
            self._index.add_piece(offset, piece.start, piece.size, piece.path)

    def add_packets(self, chunk: PacketChunk, resource_record: Callable[[int], bytes]) -> None:
        record = chunk.record()
        self._serve({chunk.coder}, len(record), resource_record)
        self.add_chunk(chunk.pieces, record)

    def _put_last_copies(self) -> None:
        """Of the resources whose frames have paid for one, and within a budget of those that lie far back."""
        end, budget = self.size, self.size // REPEAT_RATIO
        for id, copies in self._resources.items():
            if copies.served - copies.last >= copies.least_gap:
                self._put_resource(id)
            elif end - copies.offset >= LATER_COPY_GAP and copies.size <= budget:
                self._put_resource(id)
                budget -= copies.size

    def finish(self) -> None:
        self._offer_header()
        self._put_last_copies()
        poses_offset = self._put(tables.poses_record(self._index.poses))
        index_offset = self._put(self._index.record())
        self._put(seal(Type.FOOTER, records.Footer.build({"poses": poses_offset, "index": index_offset})))
