"""Exp-Golomb codes, highest bit first: a value plus 2^order, after a 0 for each bit by which that exceeds 2^order."""

import numpy as np

from lpcm_core.kit.jit import i64, inline

HIGHEST_BIT = 24  # of a code's number
LONGEST_CODE_BYTES = 7
WINDOW_BYTES = 8  # that a reader looks at, so its bytes are followed by so many zeros

type Written = tuple[int, int]  # the number of bits so far, and the last of them


@inline
def _top_bit(number: int) -> int:
    """floor(log2), from a float's exponent; very negative for 0."""
    return i64(np.float64(number).view(np.int64) >> 52) - 1023


@inline
def put_golomb(data: np.ndarray, written: Written, value: int, order: int) -> Written:
    """Append a value below 2^HIGHEST_BIT. The bytes after the last bit are zeros."""
    at, latest = written
    number = value + (1 << order)
    length = 2 * _top_bit(number) - order + 1
    latest = (latest & 0xFF) << length | number
    window = latest << (64 - (at & 7) - length)
    for byte in range(WINDOW_BYTES):
        data[np.uint64((at >> 3) + byte)] = (window >> (56 - 8 * byte)) & 0xFF
    return at + length, latest


@inline
def get_golomb(data: np.ndarray, at: int, order: int) -> tuple[int, int]:
    """A value and the next position, which is past the end if the bits ran out."""
    first_byte = min(at >> 3, len(data) - WINDOW_BYTES)
    window = i64(0)
    for byte in range(WINDOW_BYTES):
        window = window << 8 | i64(data[np.uint64(first_byte + byte)])
    window = (window << (at & 7) >> 12) & ((1 << 52) - 1)  # the next 52 bits, which a float holds

    zeros = min(51 - _top_bit(window), HIGHEST_BIT - order)
    length = 2 * zeros + order + 1
    return max((window >> (52 - length)) - (1 << order), 0), at + length
