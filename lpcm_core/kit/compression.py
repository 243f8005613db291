"""The compression that recordings have inside: how to undo it, and how to do it again.

A later version of a library may compress to other bytes, so only the expanded content is ever relied on.
"""

import bz2
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import Any

import lz4.frame
import zstandard

from ..errors import LpcmError
from .windows import BLOCK_BYTES, Window

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
MOST_EXPANDED_BYTES = 1 << 30  # of one chunk, which is held in memory
ZSTD_FEED_BYTES = 1 << 12  # its library cannot bound the output, which may be 32,768 times the input


class Compression(IntEnum):
    NONE = 0
    ZSTD = 1  # one frame that states its size, which rosbag2 needs
    LZ4 = 2  # one frame
    ROS_LZ4 = 3  # the only frame that ROS 1 reads: independent blocks, a content checksum and no size
    BZ2 = 4


def compress(content: bytes, compression: Compression) -> bytes:
    match compression:
        case Compression.NONE:
            return content
        case Compression.ZSTD:
            return zstandard.compress(content)
        case Compression.LZ4:
            return lz4.frame.compress(content)
        case Compression.ROS_LZ4:
            size = lz4.frame.BLOCKSIZE_MAX1MB
            return lz4.frame.compress(
                content, block_size=size, block_linked=False, content_checksum=True, store_size=False
            )
        case Compression.BZ2:
            return bz2.compress(content)


def expand(packed: bytes, compression: Compression) -> bytes:
    """The content of one whole compressed stream. Any byte that is not part of it is an error."""
    if compression == Compression.ZSTD:
        return _joined(expand_zstd(Window.of(packed)))
    expander: Any = bz2.BZ2Decompressor() if compression == Compression.BZ2 else lz4.frame.LZ4FrameDecompressor()
    content = _joined(_expanded_blocks(expander, packed))
    _check_whole(expander.eof, bool(expander.unused_data))
    return content


def _expanded_blocks(expander: Any, packed: bytes) -> Iterator[bytes]:
    block_bytes = 8 * len(packed) + BLOCK_BYTES  # most chunks take one call
    try:
        yield expander.decompress(packed, block_bytes)
        while not expander.eof and (block := expander.decompress(b"", block_bytes)):
            yield block
    except (OSError, RuntimeError, EOFError) as fault:
        raise LpcmError(f"its compressed bytes are broken ({fault})") from fault


def _joined(blocks: Iterable[bytes]) -> bytes:
    taken, size = [], 0
    for block in blocks:
        size += len(block)
        if size > MOST_EXPANDED_BYTES:
            raise LpcmError(f"it expands to more than {MOST_EXPANDED_BYTES} bytes")
        taken.append(block)
    return b"".join(taken)


def _check_whole(ended: bool, more_follows: bool) -> None:
    if not ended:
        raise LpcmError("its compressed bytes are cut short")
    if more_follows:
        raise LpcmError("other bytes follow its compressed ones")


def expand_zstd(packed: Window) -> Iterator[bytes]:
    """The content of one zstd frame of any size, in blocks. A fault is raised after the blocks before it."""
    expander = zstandard.ZstdDecompressor().decompressobj()
    offset = 0
    while offset < packed.size and not expander.eof:
        feed = packed.read(offset, ZSTD_FEED_BYTES)
        offset += ZSTD_FEED_BYTES
        try:
            yield expander.decompress(feed)
        except zstandard.ZstdError as fault:
            raise LpcmError(f"its compressed bytes are broken ({fault})") from fault
    _check_whole(expander.eof, offset < packed.size or bool(expander.unused_data))


def compress_zstd(content: Window) -> Iterator[bytes]:
    """One zstd frame for content of any size, in blocks."""
    compressor = zstandard.ZstdCompressor(write_checksum=True).compressobj(content.size)
    for block in content.blocks(0, content.size):
        yield compressor.compress(block)
    yield compressor.flush()


def survives(content: bytes, compression: Compression) -> bool:
    """The proof for one chunk: what a decoder will write expands to the same content."""
    try:
        return expand(compress(content, compression), compression) == content
    except LpcmError:
        return False


def survives_as_file(content: Window) -> bool:
    """The same proof for content of any size, in zstd."""
    expander = zstandard.ZstdDecompressor().decompressobj()
    offset = 0
    for packed in filter(None, compress_zstd(content)):
        block = expander.decompress(packed)
        if block != content.read(offset, len(block)):
            return False
        offset += len(block)
    return expander.eof and offset == content.size
