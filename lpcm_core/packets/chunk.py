"""A chunk whose bytes are mostly packets, both ways (spec/packets.md, "The record").

It needs no other chunk. So it is to packets what a GOP is to scans: the unit of threads, of seeking and of damage.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..container.chunks import PacketChunk, Piece, chunk_record, compressed, expanded
from ..container.resources import Resource
from ..container.streams import pack_streams, unpack_streams
from ..contracts import Coder, Role
from ..errors import require
from ..kit import limits
from ..kit.jit import kernel
from ..kit.wire import Cursor, Packer
from ..pipeline.lookup import Resources, blaming
from ..pipeline.planes import PlaneReader, PlaneWriter
from .description import Description
from .group import decode_group, encode_group
from .runs import Runs
from .sequences import read_ranked, write_ranked

RIVAL_SAMPLE_BYTES = 1 << 17  # of a group or a chunk, by which zstd is judged
SAFETY = 1.25  # a chunk that is not smaller by this factor is compared with zstd in full


class Group(NamedTuple):
    description: Description
    runs: Runs


@dataclass(frozen=True, eq=False)
class Rival:
    """A coder that a chunk may take."""

    coder: Coder
    id: int  # of its resource
    extra_bytes: int  # what that resource would add to the file


class _Ranges(NamedTuple):
    starts: np.ndarray
    sizes: np.ndarray


@dataclass(frozen=True)
class _Coded:
    ranges: _Ranges
    plain: bytes
    streams: bytes


def groups_within(groups: Sequence[Group], piece: Piece) -> list[Group]:
    """From those of a whole attachment, the packets that lie wholly in one of its pieces."""
    within = []
    for description, runs in groups:
        moved = runs.moved(runs.starts - piece.start)
        within.append(Group(description, moved.where_all((moved.starts >= 0) & (moved.ends <= piece.size))))
    return [group for group in within if group.runs.count]


def packets_in(data: bytes, runs: Runs) -> np.ndarray:
    """A new (count, size) array."""
    return _gathered(np.frombuffer(data, np.uint8), _Ranges(*runs.joined())).reshape(-1, runs.size)


@dataclass(frozen=True, eq=False)
class ChunkJob:
    """It can be pickled. No byte may be in two packets."""

    piece: Piece
    data: bytes
    groups: Sequence[Group]
    coders: Sequence[Rival]

    def encode(self) -> PacketChunk | bytes:
        """The smallest, or the record of a plain chunk if zstd does as well.

        Groups may each beat zstd and yet lose together, as when a relay sends every packet on. A sample shows if so.
        """
        chunks = {rival: chunk for rival in self.coders if (chunk := _encoded(self, rival))}
        if not chunks:
            return chunk_record([self.piece], self.data)
        best = chunks[min(chunks, key=lambda rival: rival.extra_bytes + chunks[rival].stored_bytes)]
        if beats_zstd(SAFETY * best.stored_bytes, _sample_of(self.data), len(self.data)):
            return best
        plain = chunk_record([self.piece], self.data)
        return best if best.stored_bytes < len(plain) else plain


def _encoded(job: ChunkJob, rival: Rival) -> PacketChunk | None:
    data, coder, groups = job.data, rival.coder, job.groups[: limits.PACKET_GROUPS]
    coded = [each for group in groups if (each := _coded(data, group, coder))]
    if not coded:
        return None
    others = _gathered(np.frombuffer(data, np.uint8), _between([each.ranges for each in coded], len(data)))
    plain = b"".join([*(each.plain for each in coded), others.data])
    return PacketChunk([job.piece], rival.id, len(plain), compressed(plain), [each.streams for each in coded])


def _coded(data: bytes, group: Group, coder: Coder) -> _Coded | None:
    packets, ranges = packets_in(data, group.runs), _Ranges(*group.runs.joined())
    sample = _sample_of(packets.ravel().data)
    planes = PlaneWriter(coder)
    plain = Packer().blob(group.description.pack()).count(len(packets)).count(len(ranges.starts))
    gaps = ranges.starts - np.append(0, (ranges.starts + ranges.sizes)[:-1])
    for numbers in (gaps, ranges.sizes):
        write_ranked(planes, Role.MEMBERS, numbers.view(np.uint64), order=0)
    encode_group(packets, group.description, planes, plain)
    coded = _Coded(ranges, bytes(plain), pack_streams(planes.streams))
    return coded if beats_zstd(len(coded.streams) + len(compressed(coded.plain)), sample, packets.size) else None


def _sample_of(data: bytes | memoryview) -> bytes:
    start = max(len(data) - RIVAL_SAMPLE_BYTES, 0) // 2
    return bytes(data[start : start + RIVAL_SAMPLE_BYTES])


def beats_zstd(coded_bytes: float, sample: bytes, whole_bytes: int) -> bool:
    return coded_bytes < len(compressed(sample)) * whole_bytes / len(sample)


def decode_chunk(chunk: PacketChunk, resource: Callable[[int], Resource]) -> bytes:
    with blaming("the packets of " + " and ".join(repr(piece.path.partition("\0")[0]) for piece in chunk.pieces)):
        return _decoded(chunk, Resources(resource).plugin(chunk.coder, "coder"))


def _decoded(chunk: PacketChunk, coder: Coder) -> bytes:
    data = np.empty(chunk.size, np.uint8)
    plain, taken, free_bytes = Cursor(expanded(chunk.compressed, chunk.plain_size)), [], chunk.size
    for streams in chunk.groups:
        planes = PlaneReader(unpack_streams(streams), coder)
        description = Description.parse(Cursor(plain.blob()))
        count = plain.count(min(free_bytes // description.size, description.most_packets))
        size = count * description.size
        taken.append(_read_ranges(planes, plain.count(size), size, chunk.size))
        _scatter(decode_group(count, description, planes, plain).ravel(), *taken[-1], data)
        free_bytes -= size
    others = np.frombuffer(plain.rest(), np.uint8)
    require(len(others) == free_bytes, "a chunk's size is not that of its pieces")
    _scatter(others.copy(), *_between(taken, chunk.size), data)
    return data.tobytes()


def _read_ranges(planes: PlaneReader, count: int, size: int, chunk_size: int) -> _Ranges:
    require(count, "a group has no packets")
    gaps, sizes = (read_ranked(planes, Role.MEMBERS, count, order=0).view(np.int64) for _ in range(2))
    are_small = ((-chunk_size <= gaps) & (gaps <= chunk_size) & (sizes > 0) & (sizes <= size)).all()
    ends = np.cumsum(gaps + sizes)
    is_inside = (sizes <= ends).all() and ends.max() <= chunk_size
    require(are_small and is_inside and sizes.sum() == size, "a packet lies outside its chunk")
    return _Ranges(ends - sizes, sizes)


def _between(taken: Sequence[_Ranges], size: int) -> _Ranges:
    """The bytes that no group has."""
    starts = np.concatenate([[size], *(ranges.starts for ranges in taken)])
    sizes = np.concatenate([[0], *(ranges.sizes for ranges in taken)])
    order = np.argsort(starts)
    free_starts = np.append(0, (starts + sizes)[order[:-1]])
    free_sizes = starts[order] - free_starts
    require(free_sizes.min() >= 0, "two packets overlap")
    return _Ranges(free_starts, free_sizes)


def _gathered(data: np.ndarray, ranges: _Ranges) -> np.ndarray:
    joined = np.empty(ranges.sizes.sum(), np.uint8)
    _gather(data, *ranges, joined)
    return joined


@kernel
def _gather(data: np.ndarray, starts: np.ndarray, sizes: np.ndarray, joined: np.ndarray) -> None:
    done = 0
    for run in range(len(starts)):
        source, target = data[starts[run] :], joined[done:]
        for at in range(sizes[run]):
            target[at] = source[at]
        done += sizes[run]


@kernel
def _scatter(joined: np.ndarray, starts: np.ndarray, sizes: np.ndarray, data: np.ndarray) -> None:
    done = 0
    for run in range(len(starts)):
        source, target = joined[done:], data[starts[run] :]
        for at in range(sizes[run]):
            target[at] = source[at]
        done += sizes[run]
