"""The general-purpose byte compressors."""

import zlib

import brotli
import lz4.block
import pyppmd
import zstandard

from .bytewise import ByteCoder

SPACER = b"\xff"  # no token has this value


def _within(name: str, value: int, least: int, most: int) -> int:
    if not isinstance(value, int) or not least <= value <= most:
        raise ValueError(f"{name} is a whole number from {least} to {most}")
    return value


class Ppmd(ByteCoder):
    """PPMd's least order is 2, which is more than tokens need. A `gap` of spacers after each lowers it by as much."""

    def __init__(self, order: int = 2, memory_mb: int = 4, gap: int = 0) -> None:
        memory = _within("memory_mb", memory_mb, 1, 256) << 20
        self._model = (_within("order", order, 2, 16), memory, pyppmd.PPMD8_RESTORE_METHOD_RESTART)
        self._stride = _within("gap", gap, 0, 2) + 1

    def compress(self, data: bytes) -> bytes:
        spaced = bytearray(SPACER * (self._stride * len(data)))
        spaced[:: self._stride] = data
        encoder = pyppmd.Ppmd8Encoder(*self._model)
        return encoder.encode(spaced) + encoder.flush(endmark=False)

    def decompress(self, data: bytes, size: int) -> bytes:
        padded = data + bytes(8)  # the decoder reads a little ahead
        spaced = pyppmd.Ppmd8Decoder(*self._model).decode(padded, self._stride * size)
        return spaced[:: self._stride]


class Zstd(ByteCoder):
    def __init__(self, level: int = 9) -> None:
        self._level = _within("level", level, -100, 22)

    def compress(self, data: bytes) -> bytes:
        return zstandard.compress(data, self._level)

    def decompress(self, data: bytes, size: int) -> bytes:
        return zstandard.ZstdDecompressor().stream_reader(data).read(size + 1)


class Lz4(ByteCoder):
    def __init__(self, level: int = 9) -> None:
        self._level = _within("level", level, 1, 12)

    def compress(self, data: bytes) -> bytes:
        return lz4.block.compress(data, "high_compression", compression=self._level, store_size=False)

    def decompress(self, data: bytes, size: int) -> bytes:
        return lz4.block.decompress(data, uncompressed_size=size)


class Deflate(ByteCoder):
    def __init__(self, level: int = 6) -> None:
        self._level = _within("level", level, 0, 9)

    def compress(self, data: bytes) -> bytes:
        return zlib.compress(data, self._level, wbits=-15)

    def decompress(self, data: bytes, size: int) -> bytes:
        return zlib.decompressobj(wbits=-15).decompress(data, size + 1)


class Brotli(ByteCoder):
    def __init__(self, level: int = 9) -> None:
        self._level = _within("level", level, 0, 11)

    def compress(self, data: bytes) -> bytes:
        return brotli.compress(data, quality=self._level)

    def decompress(self, data: bytes, size: int) -> bytes:
        return brotli.Decompressor().process(data, output_buffer_limit=size + 1)
