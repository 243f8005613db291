"""The difference between a file and a close guess at it (spec/originals.md, "Patches").

Where the guess has the file's length, the bytes are subtracted, which suits wrong last digits. Otherwise the file is
compressed with the guess as zstd's prefix, so that what they share becomes matches.
"""

from compression import zstd

import numpy as np

from ..errors import DamagedError, require

SUBTRACTED, PREFIXED = b"\0", b"\1"
LEVEL = 9
WINDOW_BITS = range(10, 32)  # what zstd allows
SHORTEST_PREFIX = 8  # zstd takes no shorter one


def _prefix(guess: bytes) -> tuple[zstd.ZstdDict, int] | None:
    return zstd.ZstdDict(guess, is_raw=True).as_prefix if len(guess) >= SHORTEST_PREFIX else None


def make_patch(guess: bytes, data: bytes) -> bytes:
    """Empty if the guess is right."""
    if guess == data:
        return b""
    parameter = zstd.CompressionParameter
    window_bits = min(max((len(guess) + len(data)).bit_length(), WINDOW_BITS[0]), WINDOW_BITS[-1])
    options: dict[int, int] = {
        parameter.compression_level: LEVEL,
        parameter.window_log: window_bits,
        parameter.enable_long_distance_matching: True,
    }
    patches = [PREFIXED + zstd.compress(data, options=options, zstd_dict=_prefix(guess))]
    if len(guess) == len(data):
        difference = np.frombuffer(data, np.uint8) - np.frombuffer(guess, np.uint8)
        patches.append(SUBTRACTED + zstd.compress(difference.data, LEVEL))
    return min(patches, key=len)


def apply_patch(guess: bytes, patch: bytes, size: int) -> bytes:
    """The file of `size` bytes that the patch was made for."""
    if not patch:
        return guess
    kind = patch[:1]
    require(kind == PREFIXED or (kind == SUBTRACTED and len(guess) == size), "a patch does not fit its file")
    options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: WINDOW_BITS[-1]}
    expander = zstd.ZstdDecompressor(_prefix(guess) if kind == PREFIXED else None, options)
    try:
        data = expander.decompress(patch[1:], size + 1)
    except (zstd.ZstdError, OverflowError) as fault:
        raise DamagedError("damaged file: a patch does not fit its file") from fault
    require(len(data) == size, "a patch does not fit its file")
    if kind == PREFIXED:
        return data
    return (np.frombuffer(data, np.uint8) + np.frombuffer(guess, np.uint8)).tobytes()
