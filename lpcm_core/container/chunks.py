"""Attachments: the pieces of other files, packed into zstd chunks."""

from collections.abc import Sequence
from dataclasses import dataclass

import zstandard

from ..errors import DamagedError, require
from ..kit import limits
from . import records
from .framing import Record, seal, split_at_heads
from .records import Type
from .resources import name_bytes, name_text

LEVEL = 3  # attachments are mostly images, where higher levels cost time and save nothing


@dataclass(frozen=True)
class Piece:
    path: str
    start: int  # where its bytes lie in the whole attachment
    size: int


def chunk_record(pieces: Sequence[Piece], data: bytes) -> bytes:
    listed = [vars(piece) | {"path": name_bytes(piece.path)} for piece in pieces]
    return seal(Type.CHUNK, records.Chunk.build({"pieces": listed, "compressed": _compressed(data)}))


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
        data = zstandard.ZstdDecompressor().stream_reader(record.parse(Type.CHUNK).compressed).read(size + 1)
    except zstandard.ZstdError as fault:
        raise DamagedError(f"damaged file: {fault}") from fault
    require(len(data) == size, "a chunk's size is not that of its pieces")
    contents, start = [], 0
    for piece in pieces:
        contents.append((piece, data[start : start + piece.size]))
        start += piece.size
    return contents
