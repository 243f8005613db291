"""Attachments: the pieces of other files, packed into chunks. A chunk is zstd, or packets and zstd."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import zstandard

from ..errors import DamagedError, require
from ..kit import limits
from ..kit.wire import Packer
from .framing import Record, seal, split_at_heads
from .records import Type
from .resources import Resource, name_bytes, name_text

LEVEL = 3  # attachments are mostly images, where higher levels cost time and save nothing
CHUNK_TARGET = 1 << 20  # bytes that are compressed together, and that damage to one record costs
MOST_PIECES = 4096  # in one chunk


@dataclass(frozen=True)
class Piece:
    path: str
    start: int  # where its bytes lie in the whole attachment
    size: int


class Chunk(NamedTuple):
    pieces: Sequence[Piece]
    data: bytes  # theirs, joined


class ChunkPacker:
    """Gathers the bytes of attachments into chunks, so that small files are compressed together."""

    def __init__(self) -> None:
        self._pieces: list[Piece] = []
        self._data = bytearray()
        self._sizes: Counter[str] = Counter()  # of each attachment so far

    def add(self, path: str, data: bytes) -> Iterator[Chunk]:
        """Add to the end of an attachment. Gives the chunks that this fills."""
        for start in range(0, max(len(data), 1), CHUNK_TARGET):  # an empty file has one empty piece
            block = data[start : start + CHUNK_TARGET]
            if self._pieces and self._pieces[-1].path == path:
                self._pieces[-1] = replace(self._pieces[-1], size=self._pieces[-1].size + len(block))
            else:
                self._pieces.append(Piece(path, self._sizes[path], len(block)))
            self._data += block
            self._sizes[path] += len(block)
            if len(self._data) >= CHUNK_TARGET or len(self._pieces) >= MOST_PIECES:
                yield from self.flush()

    def flush(self) -> Iterator[Chunk]:
        if self._pieces:
            chunk = Chunk(self._pieces, bytes(self._data))
            self._pieces, self._data = [], bytearray()
            yield chunk


def chunks_apart(path: str, data: bytes) -> Iterator[Chunk]:
    """A whole attachment, in as few chunks as the format allows and with no other."""
    for start in range(0, len(data), limits.CHUNK_BYTES):
        block = data[start : start + limits.CHUNK_BYTES]
        yield Chunk([Piece(path, start, len(block))], block)


@dataclass(frozen=True)
class PacketChunk:
    """The fields of a chunk of packets. `lpcm_core.packets` knows what they hold."""

    pieces: Sequence[Piece]
    coder: int  # a resource's id
    plain_size: int
    compressed: bytes
    groups: Sequence[bytes]

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)

    @property
    def stored_bytes(self) -> int:
        return len(self.compressed) + sum(map(len, self.groups))

    def record(self) -> bytes:
        body = _listed(self.pieces).count(self.coder).count(self.plain_size).blob(self.compressed)
        body.count(len(self.groups))
        for streams in self.groups:
            body.blob(streams)
        return seal(Type.PACKETS, bytes(body))

    @classmethod
    def parse(cls, record: Record) -> PacketChunk:
        found = record.parse(Type.PACKETS)
        is_bounded = found.plain_size <= limits.PLAIN_BYTES and len(found.groups) <= limits.PACKET_GROUPS
        require(is_bounded, "a chunk is past the size limit")
        return cls(_pieces_of(found), found.coder, found.plain_size, found.compressed, list(found.groups))


def _listed(pieces: Sequence[Piece]) -> Packer:
    """Not by construct, whose reference cycles would keep the megabytes of each chunk until a rare collection."""
    packer = Packer().count(len(pieces))
    for piece in pieces:
        packer.blob(name_bytes(piece.path)).count(piece.start).count(piece.size)
    return packer


def chunk_record(pieces: Sequence[Piece], data: bytes) -> bytes:
    return seal(Type.CHUNK, bytes(_listed(pieces).blob(compressed(data))))


def compressed(data: bytes) -> bytes:
    """One zstd frame in which the records of an attached LPCM file cannot be taken for this file's own."""
    compressor = zstandard.ZstdCompressor(LEVEL).compressobj(len(data))
    *stretches, last = split_at_heads(data)
    blocks = [compressor.compress(part) + compressor.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK) for part in stretches]
    return b"".join([*blocks, compressor.compress(last), compressor.flush()])


def expanded(data: bytes, size: int) -> bytes:
    try:
        content = zstandard.ZstdDecompressor().stream_reader(data).read(size + 1)  # one more shows that it is too long
    except zstandard.ZstdError as fault:
        raise DamagedError(f"damaged file: {fault}") from fault
    require(len(content) == size, "a chunk's size is not that of its pieces")
    return content


def chunk_pieces(record: Record) -> list[Piece]:
    return _pieces_of(record.parse(Type.CHUNK))


def _pieces_of(found: Any) -> list[Piece]:
    pieces = [Piece(name_text(piece.path), piece.start, piece.size) for piece in found.pieces]
    require(sum(piece.size for piece in pieces) <= limits.CHUNK_BYTES, "a chunk is past the size limit")
    require(all(piece.start < 1 << 62 for piece in pieces), "an attachment is past the size limit")
    return pieces


def read_chunk(record: Record, resource: Callable[[int], Resource]) -> list[tuple[Piece, bytes]]:
    """Of either kind. `resource` gives a resource by its id."""
    if record.type != Type.PACKETS:
        return read_plain_chunk(record)
    from ..packets.chunk import decode_chunk  # numba is slow to import, and only packets need it

    chunk = PacketChunk.parse(record)
    return _contents(chunk.pieces, decode_chunk(chunk, resource))


def read_plain_chunk(record: Record) -> list[tuple[Piece, bytes]]:
    found = record.parse(Type.CHUNK)
    pieces = _pieces_of(found)
    return _contents(pieces, expanded(found.compressed, sum(piece.size for piece in pieces)))


def _contents(pieces: Sequence[Piece], data: bytes) -> list[tuple[Piece, bytes]]:
    contents, start = [], 0
    for piece in pieces:
        contents.append((piece, data[start : start + piece.size]))
        start += piece.size
    return contents
