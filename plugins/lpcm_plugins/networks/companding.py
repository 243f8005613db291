"""Logarithms and powers of two from the bits of a float32: rough, quick, and the same on every machine."""

import numpy as np

from lpcm_core.kit.jit import i32, inline, kernel

F = np.float32
ONE_BITS = 127 << 23


@inline
def companded(value: np.float32, shift: int) -> np.float32:
    """About log2(1 + |value|) times 2^(23 - shift), with the value's sign, and at most 1023."""
    size = F(min(i32(F(abs(value) + F(1)).view(np.int32) - ONE_BITS) >> i32(shift), i32(1023)))
    return -size if value < 0 else size


@inline
def power(exponent: np.float32) -> np.float32:
    """About 2^(exponent / 64), for a whole exponent of less than 8,000 either way."""
    return i32((i32(exponent) << 17) + ONE_BITS).view(np.float32)


@kernel
def _compand(values: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(values)):
        out[i] = companded(values[i], 17) if values[i] == values[i] else F(0)


def compand(values: np.ndarray, out: np.ndarray) -> None:
    """Fill a contiguous float32 array with 64 for each doubling of `values`, and 0 for NaN."""
    _compand(np.ascontiguousarray(values, F).ravel(), out.ravel())
