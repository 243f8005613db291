"""Stored values as integers, and real numbers as stored values (spec/arithmetic.md)."""

import numpy as np

from ..kit.jit import i64, inline, kernel

REACH = 2.0**62  # a real number is clamped to this before it becomes an integer


def signed(values: np.ndarray) -> np.ndarray:
    """The same bits, seen as two's complement integers."""
    return values.view(f"i{values.itemsize}")


def ordered(values: np.ndarray) -> np.ndarray:
    """Signed integers of the same width, in which neighbouring values are neighbours.

    So the difference of two is their distance in units of the last place, for floats too.
    """
    return _mirror_negatives(signed(values)) if values.dtype.kind == "f" else signed(values)


def magnitude_bits(type: np.dtype) -> int:
    """Those of a float but its sign, as an integer of its width. An integer has none, since it is in order as it is."""
    width = np.dtype(f"i{type.itemsize}")
    return width.type((1 << 8 * type.itemsize - 1) - 1 if type.kind == "f" else 0)


@inline
def mirrored(bits: int, magnitude: int) -> int:
    """A float has a sign and a magnitude, so negative ones run backwards. Flipping their magnitude turns them round."""
    return bits ^ (magnitude if bits < 0 else 0)


def from_ordered(integers: np.ndarray, type: np.dtype) -> np.ndarray:
    """The inverse of `ordered`. Bits beyond the type's width are dropped."""
    bits = integers.astype(f"i{type.itemsize}", copy=False)
    return (_mirror_negatives(bits) if type.kind == "f" else bits).view(type)


def _mirror_negatives(bits: np.ndarray) -> np.ndarray:
    turned = np.empty(bits.shape, bits.dtype)
    _mirror(bits.ravel(), (1 << 8 * bits.itemsize - 1) - 1, turned.ravel())
    return turned


@kernel
def _mirror(bits: np.ndarray, magnitude: int, turned: np.ndarray) -> None:
    for i in range(len(bits)):
        turned[i] = mirrored(bits[i], magnitude)


def rounded(reals: np.ndarray, type: np.dtype) -> np.ndarray:
    """float64 values as `type`: to nearest, ties to even. An integer wraps around, and NaN becomes 0."""
    if type.kind == "f":
        with np.errstate(all="ignore"):
            return reals.astype(type)
    integers = np.empty(reals.size, np.int64)
    _round(reals.ravel(), integers)
    return integers.astype(type, copy=False).reshape(reals.shape)


@kernel
def _round(reals: np.ndarray, integers: np.ndarray) -> None:
    """Round flat float64 values into int64. A plain cast of NaN or of a huge value differs between machines."""
    for i in range(len(reals)):
        clamped = min(max(reals[i], -REACH), REACH)
        integers[i] = 0 if np.isnan(reals[i]) else i64(np.rint(clamped))


def widened(values: np.ndarray) -> np.ndarray:
    """A float64 copy."""
    with np.errstate(invalid="ignore"):  # a signalling NaN
        return values.astype(np.float64)
