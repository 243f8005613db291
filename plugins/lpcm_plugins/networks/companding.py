"""Logarithms and powers of two from the bits of a float32: rough, quick, and the same on every machine.

A float's exponent lies above its mantissa. So its bits, as an integer less those of 1.0, are 2^23 times its logarithm,
with straight lines between the powers of two.
"""

import numpy as np

from lpcm_core.kit.jit import f32, i32, inline, kernel

ONE_BITS = 127 << 23  # of 1.0
LARGEST_COMPANDED = 1023
SHIFT_FOR_64 = 17  # leaves 64 for each doubling


@inline
def companded(value: np.float32, shift: int) -> np.float32:
    """About log2(1 + |value|) times 2^(23 - shift), with the value's sign."""
    logarithm = i32(f32(abs(value) + f32(1)).view(np.int32) - ONE_BITS) >> i32(shift)
    size = f32(min(logarithm, i32(LARGEST_COMPANDED)))
    return -size if value < 0 else size


@inline
def power(exponent: np.float32) -> np.float32:
    """About 2^(exponent / 64), for a whole exponent of less than 8,000 either way."""
    return i32((i32(exponent) << SHIFT_FOR_64) + ONE_BITS).view(np.float32)


def compand(values: np.ndarray, out: np.ndarray) -> None:
    """Fill a contiguous float32 array with 64 for each doubling of `values`, and 0 for NaN."""
    _compand(np.ascontiguousarray(values, np.float32).ravel(), out.ravel())


@kernel
def _compand(values: np.ndarray, out: np.ndarray) -> None:
    """`compand` on flat float32 arrays."""
    for i in range(len(values)):
        out[i] = f32(0) if np.isnan(values[i]) else companded(values[i], SHIFT_FOR_64)
