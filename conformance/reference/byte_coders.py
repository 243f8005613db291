"""coders.md, "The byte coders". Each `expand` function is told how many bytes to expect."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .arithmetic import Array, Reader, refusing, require
from .coders import TOKENS, decode_tokens
from .planes import Context, Flags, List


def expand_zstd(data: bytes, size: int, prefix: bytes = b"") -> bytes:
    import zstandard

    dictionary = zstandard.ZstdCompressionDict(prefix, zstandard.DICT_TYPE_RAWCONTENT) if prefix else None
    with refusing("a Zstandard frame is damaged", zstandard.ZstdError):
        require(zstandard.frame_content_size(data) in (-1, size), "a Zstandard frame is of the wrong size")
        return zstandard.ZstdDecompressor(dictionary).decompress(data, max_output_size=size + 1)


def expand_lz4(data: bytes, size: int) -> bytes:
    import lz4.block

    with refusing("an LZ4 block is damaged", lz4.block.LZ4BlockError):
        return lz4.block.decompress(data, uncompressed_size=size)


def expand_brotli(data: bytes, size: int) -> bytes:
    import brotli

    with refusing("a Brotli stream is damaged", brotli.error):
        return brotli.decompress(data)


class Ppmd:
    def __init__(self, parameters: dict[str, Any]) -> None:
        self.order, self.megabytes = parameters.get("order", 2), parameters.get("memory_mb", 4)
        require(type(self.order) is int and 2 <= self.order <= 16, "ppmd's order is out of range")
        require(type(self.megabytes) is int and 1 <= self.megabytes <= 256, "ppmd's memory is out of range")
        self.gap = parameters.get("gap", 0)
        require(type(self.gap) is int and 0 <= self.gap <= 2, "ppmd's gap is out of range")

    def expand(self, data: bytes, size: int) -> bytes:
        import pyppmd

        decoder = pyppmd.Ppmd8Decoder(self.order, self.megabytes << 20, pyppmd.PPMD8_RESTORE_METHOD_RESTART)
        with refusing("a PPMd stream is damaged", ValueError, pyppmd.PpmdError):
            return decoder.decode(data + bytes(8), (self.gap + 1) * size)[:: self.gap + 1]


class ByteCoder:
    def __init__(self, expand: Callable[[bytes, int], bytes]) -> None:
        self.expand = expand

    def decode(self, stream: Reader, context: Context) -> Array:
        if isinstance(context, Flags):
            return self.decode_flags(stream, context.mask.size).reshape(context.mask.shape)
        tuning, sizes = stream.count(31), stream.list_of(stream.count, 127)
        require(sum(sizes) <= context.mask.size, "a plane has more tokens than cells")
        raw = stream.blob()
        tokens = Reader(self.expand(stream.rest(), sum(sizes)))
        require(tokens.left() == sum(sizes), "a plane's tokens are not as many as its sizes say")
        require(max(tokens.data, default=0) < len(TOKENS), "a token is unknown")
        queues = [Reader(tokens.take(size)) for size in sizes + [0] * (127 - len(sizes))]
        plane = decode_tokens(context, tuning, lambda token_context, lane: queues[token_context].unsigned(1), raw)
        require(not any(queue.left() for queue in queues), "a plane's tokens are left over")
        return plane

    def decode_flags(self, stream: Reader, cells: int) -> Array:
        n = stream.count(cells)
        changes = np.cumsum(self.decode(stream, List(np.ones(n, bool), np.arange(n) % 2)))
        require(np.all(np.diff(changes, prepend=-1, append=cells) > 0), "a mask's changes do not rise within it")
        return np.cumsum(np.bincount(changes, minlength=cells)) % 2
