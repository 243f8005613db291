"""Raw Deflate, as the format stores it: with no header, and with a limit on what it may expand to."""

import zlib

from ..container.framing import split_at_heads
from ..errors import DamagedError, require


def deflate(data: bytes, dictionary: bytes = b"") -> bytes:
    """A block ends inside each record head that `data` holds, so that none can be taken for the file's own."""
    deflater = zlib.compressobj(6, wbits=-15, zdict=dictionary)
    *stretches, last = split_at_heads(data)
    blocks = [deflater.compress(part) + deflater.flush(zlib.Z_SYNC_FLUSH) for part in stretches]
    return b"".join([*blocks, deflater.compress(last), deflater.flush()])


def inflate(data: bytes, most: int, dictionary: bytes = b"") -> bytes:
    inflater = zlib.decompressobj(wbits=-15, zdict=dictionary)
    try:
        inflated = inflater.decompress(data, most + 1)
    except zlib.error as fault:
        raise DamagedError(f"damaged file: {fault}") from fault
    require(len(inflated) <= most, "compressed bytes expand past their limit")
    require(inflater.eof, "compressed bytes end early")
    return inflated
