"""Attachments: the pieces of other files, packed into zstd chunks."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import zstandard

from ..errors import DamagedError, require
from ..kit import limits
from . import records
from .framing import NO_ROOT, Record, seal, split_at_heads
from .records import Type
from .resources import name_bytes, name_text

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


def chunk_record(pieces: Sequence[Piece], data: bytes) -> bytes:
    listed = [vars(piece) | {"path": name_bytes(piece.path)} for piece in pieces]
    return seal(Type.CHUNK, records.Chunk.build({"pieces": listed, "compressed": _compressed(data)}, **NO_ROOT))


def _compressed(data: bytes) -> bytes:
    """One zstd frame in which the records of an attached LPCM file cannot be taken for this file's own."""
    compressor = zstandard.ZstdCompressor(LEVEL).compressobj(len(data))
    *stretches, last = split_at_heads(data)
    blocks = [compressor.compress(part) + compressor.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK) for part in stretches]
    return b"".join([*blocks, compressor.compress(last), compressor.flush()])


def chunk_pieces(record: Record) -> list[Piece]:
    pieces = [Piece(name_text(piece.path), piece.start, piece.size) for piece in record.parse(Type.CHUNK).pieces]
    require(sum(piece.size for piece in pieces) <= limits.CHUNK_BYTES, "a chunk is past the size limit")
    require(all(piece.start < 1 << 62 for piece in pieces), "an attachment is past the size limit")
    return pieces


def read_chunk(record: Record) -> list[tuple[Piece, bytes]]:
    pieces = chunk_pieces(record)
    size = sum(piece.size for piece in pieces)
    try:
        expanding = zstandard.ZstdDecompressor().stream_reader(record.parse(Type.CHUNK).compressed)
        data = expanding.read(size + 1)  # one byte more shows a chunk that is too long
    except zstandard.ZstdError as fault:
        raise DamagedError(f"damaged file: {fault}") from fault
    require(len(data) == size, "a chunk's size is not that of its pieces")
    contents, start = [], 0
    for piece in pieces:
        contents.append((piece, data[start : start + piece.size]))
        start += piece.size
    return contents
