"""arithmetic.md: refusals, basic types, stored values, lattices, sine and arctangent.

Arrays of integers are int64, whose sums and products wrap as `i64`. Arrays of reals are float64 or float32.
"""

import math
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

type Array = np.ndarray

HOLE = -(2**31)
ONE_BITS = 127 << 23  # bits(1.0)


class Refusal(Exception):
    """The file breaks a rule of the specification."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise Refusal(message)


@contextmanager
def refusing(message: str, *errors: type[Exception]) -> Iterator[None]:
    """Refuse input that a decompressor or a text parser rejects."""
    try:
        yield
    except errors:
        require(False, message)


# Notation


def i32(n: Any) -> Any:
    return ((n & 0xFFFFFFFF) ^ 0x80000000) - 0x80000000


def f32(x: Any) -> Array:
    return np.asarray(x).astype(np.float32)


def whole(x: Any) -> Array:
    """Whole reals, or flags, as integers."""
    return np.asarray(x).astype(np.int64)


def bits(x: Array) -> Array:
    return whole(x.view(np.int32))


def float_of(n: Array) -> Array:
    return n.astype(np.int32).view(np.float32)


def clamp(x: Any, a: Any, b: Any) -> Array:
    return np.minimum(np.maximum(x, a), b)


# Basic types


def unfold(c: int) -> int:
    return (c >> 1) ^ -(c & 1)


class Reader:
    """The fields of a record or a stream, one after another."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.at = 0

    def left(self) -> int:
        return len(self.data) - self.at

    def take(self, size: int) -> bytes:
        require(size <= self.left(), "a record or a stream ends too soon")
        self.at += size
        return self.data[self.at - size : self.at]

    def rest(self) -> bytes:
        return self.take(self.left())

    def unsigned(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def f64(self, n: int) -> tuple[float, ...]:
        return struct.unpack(f"<{n}d", self.take(8 * n))

    def count(self, most: int = 2**64 - 1, least: int = 0) -> int:
        value, shift, byte = 0, 0, 128
        while byte & 128:
            require(shift < 70, "a count is longer than 10 bytes")
            byte = self.unsigned(1)
            value |= (byte & 127) << shift
            shift += 7
        require(least <= value <= most, f"a count is {value}, and must be from {least} to {most}")
        return value

    def integer(self, below: int = 2**64) -> int:
        value = unfold(self.count())
        require(abs(value) < below, f"an integer is {value}, and must be below {below} in size")
        return value

    def real(self, most: float = 1e100) -> float:
        (value,) = self.f64(1)
        require(abs(value) <= most, f"a real is {value}, and must be at most {most} in size")
        return value

    def blob(self) -> bytes:
        return self.take(self.count())

    def text(self) -> str:
        with refusing("a text is not UTF-8", UnicodeDecodeError):
            return self.blob().decode()

    def list_of[T](self, item: Callable[[], T], most: int = 2**64 - 1, least: int = 0) -> list[T]:
        return [item() for _ in range(self.count(most, least))]


def inflate(data: bytes, most: int, template: bytes = b"") -> bytes:
    """A whole Deflate stream that holds at most so many bytes."""
    inflater = zlib.decompressobj(-15, template[-32768:])
    with refusing("a Deflate stream is damaged", zlib.error):
        content = inflater.decompress(data, most + 1)
    require(len(content) <= most, f"a Deflate stream holds more than {most} bytes")
    require(inflater.eof, "a Deflate stream is not whole")
    return content


# Stored values. A column's type is a little-endian NumPy dtype.


def flipped(b: Array, dtype: np.dtype) -> Array:
    """The step between the bits of a value and its `ordered` form, which is its own inverse."""
    if dtype.kind == "f":
        return np.where(b < 0, b ^ (2 ** (8 * dtype.itemsize - 1) - 1), b)
    return b


def from_bits(n: Array, dtype: np.dtype) -> Array:
    """The values whose bits are the low bits of n."""
    return n.astype(f"<i{dtype.itemsize}").view(dtype)


def ordered(values: Array) -> Array:
    return whole(flipped(values.view(f"<i{values.itemsize}"), values.dtype))


def from_ordered(n: Array, dtype: np.dtype) -> Array:
    return from_bits(flipped(n.astype(f"<i{dtype.itemsize}"), dtype), dtype)


def rounded(x: Array, dtype: np.dtype) -> Array:
    if dtype.kind == "f":
        return np.where(np.isnan(x), np.copysign(np.nan, x), x).astype(dtype)
    return from_bits(whole(np.rint(clamp(np.where(np.isnan(x), 0.0, x), -(2.0**62), 2.0**62))), dtype)


# Lattices


class Lattice(NamedTuple):
    multiplier: float
    divisor: float
    offset: float

    def at(self, k: Array) -> Array:
        value = k.astype(np.float64) * self.multiplier / self.divisor
        return value + self.offset if self.offset else value


def read_lattice(reader: Reader) -> Lattice:
    flags = reader.count(7)
    lattice = Lattice(*(reader.real() if flags & flag else default for flag, default in ((1, 1.0), (2, 1.0), (4, 0.0))))
    require(lattice.divisor >= 1, "a lattice's divisor is below 1")
    return lattice


# Sine and cosine; Arctangent

SINE = [(-1) ** (n // 2) / math.factorial(n) for n in range(3, 16, 2)]
COSINE = [(-1) ** (n // 2) / math.factorial(n) for n in range(2, 17, 2)]
ARCTANGENT = [(-1) ** (n // 2) / n for n in range(3, 20, 2)]


def series(u: Array, terms: list[float]) -> Array:
    """terms[0] + u * (terms[1] + u * (...))"""
    total = np.full_like(u, terms[-1])
    for term in reversed(terms[:-1]):
        total = term + u * total
    return total


def sincos(angle: Array) -> tuple[Array, Array]:
    q = np.rint(angle * (2 / math.pi))
    x = (angle - q * 1.5707963267341256) - q * 6.077100506506192e-11
    u = x * x
    s = x + x * u * series(u, SINE)
    c = 1 + u * series(u, COSINE)
    quadrant = whole(q) % 4
    return np.choose(quadrant, [s, c, -s, -c]), np.choose(quadrant, [c, -s, -c, s])


def atan2(y: Array, x: Array) -> Array:
    small, large = np.minimum(abs(x), abs(y)), np.maximum(abs(x), abs(y))
    folded = small > 0.41421356237309503 * large
    t = np.where(folded, (small - large) / (small + large), small / np.maximum(large, 1e-300))
    u = t * t
    a = t + t * u * series(u, ARCTANGENT)
    a = np.where(folded, a + (math.pi / 4), a)
    a = np.where(abs(y) > abs(x), (math.pi / 2) - a, a)
    a = np.where(x < 0, math.pi - a, a)
    return np.where(y < 0, -a, a)
