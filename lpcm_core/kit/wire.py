"""Numbers and byte strings inside a frame's streams (spec/container.md, "Basic types")."""

import struct
from collections.abc import Iterable

from ..errors import DamagedError, require

LARGEST_REAL = 1e100  # no product of a few such numbers overflows, so no machine makes a NaN of its own
LONGEST_COUNT = 10  # bytes, for 64 bits

_REAL = struct.Struct("<d")
_MORE = 128  # in a byte of a count: another follows


def flags_of(*flags: object) -> int:
    """An integer with a bit for each flag, the first one lowest."""
    return sum(1 << place for place, flag in enumerate(flags) if flag)


class Packer(bytearray):
    """Bytes that values are appended to. Each method returns the packer, so calls can be chained."""

    def count(self, value: int) -> Packer:  # type: ignore[override]
        """An unsigned integer, seven bits to a byte and the lowest first (LEB128)."""
        value = int(value)
        while value >= _MORE:
            self.append(value % _MORE | _MORE)
            value >>= 7
        self.append(value)
        return self

    def integers(self, values: Iterable[int]) -> Packer:
        """Signed integers as counts, in the zigzag order 0, -1, 1, -2, 2."""
        for value in map(int, values):
            self.count(2 * value if value >= 0 else -2 * value - 1)
        return self

    def reals(self, values: Iterable[float]) -> Packer:
        for value in values:
            self.extend(_REAL.pack(value))
        return self

    def blob(self, data: bytes | bytearray) -> Packer:
        self.count(len(data)).extend(data)
        return self


class Cursor:
    """Reads back what a `Packer` wrote, and refuses to read past the end."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._at = 0

    def __bool__(self) -> bool:
        """Whether any bytes are left."""
        return self._at < len(self._data)

    def take(self, size: int) -> bytes:
        start, self._at = self._at, self._at + size
        require(self._at <= len(self._data), "a stream ends early")
        return self._data[start : self._at]

    def rest(self) -> bytes:
        start, self._at = self._at, len(self._data)
        return self._data[start:]

    def count(self, most: int = (1 << 64) - 1) -> int:
        """An unsigned integer, which is refused if it is above `most`."""
        if self._at < len(self._data) and (value := self._data[self._at]) < _MORE and value <= most:  # the usual case
            self._at += 1
            return value
        value = 0
        for place, byte in enumerate(self._data[self._at : self._at + LONGEST_COUNT]):
            value |= (byte % _MORE) << 7 * place
            if byte < _MORE:
                self._at += place + 1
                require(value <= most, "a number is past its limit")
                return value
        raise DamagedError("damaged file: a number has no end")

    def integer(self) -> int:
        zigzag = self.count()
        return (zigzag >> 1) ^ -(zigzag & 1)

    def integers(self, size: int) -> list[int]:
        return [self.integer() for _ in range(size)]

    def flags(self, size: int) -> list[bool]:
        """The flags that `flags_of` made into a count."""
        bits = self.count(most=(1 << size) - 1)
        return [bool(bits >> place & 1) for place in range(size)]

    def real(self) -> float:
        return self.reals(1)[0]

    def reals(self, size: int) -> list[float]:
        values = [value for (value,) in _REAL.iter_unpack(self.take(_REAL.size * size))]
        require(all(abs(value) <= LARGEST_REAL for value in values), "a real number is out of range")
        return values

    def blob(self) -> bytes:
        return self.take(self.count())
