"""Stored values as integers, and real numbers as stored values."""

import numpy as np

from ..kit.jit import i64, kernel

REACH = 2.0**62  # a real number is clamped to this before it becomes an integer


def signed(values: np.ndarray) -> np.ndarray:
    """The same bits, seen as two's complement integers."""
    return values.view(f"i{values.itemsize}")


def _folded(bits: np.ndarray) -> np.ndarray:
    width = 8 * bits.itemsize
    return bits ^ (bits >> width - 1 & (1 << width - 1) - 1)


def ordered(values: np.ndarray) -> np.ndarray:
    """Signed integers of the same width, in which neighbouring values are neighbours."""
    return _folded(signed(values)) if values.dtype.kind == "f" else signed(values)


def from_ordered(integers: np.ndarray, type: np.dtype) -> np.ndarray:
    """The inverse of `ordered`. Bits beyond the type's width are dropped."""
    bits = integers.astype(f"i{type.itemsize}", copy=False)
    return (_folded(bits) if type.kind == "f" else bits).view(type)


@kernel
def _round(reals: np.ndarray, integers: np.ndarray) -> None:
    for i in range(len(reals)):
        integers[i] = i64(np.rint(min(max(reals[i], -REACH), REACH))) if reals[i] == reals[i] else 0


def rounded(reals: np.ndarray, type: np.dtype) -> np.ndarray:
    """float64 values as `type`: to nearest, ties to even. An integer wraps around, and NaN becomes 0."""
    with np.errstate(all="ignore"):
        if type.kind == "f":
            return reals.astype(type)
    _round(reals.ravel(), integers := np.empty(reals.size, np.int64))
    return integers.astype(type, copy=False).reshape(reals.shape)


def widened(values: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):  # a signalling NaN
        return values.astype(np.float64)
