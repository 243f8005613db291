"""Numbers and byte strings inside a frame's streams (spec/container.md, "Basic types")."""

import struct
from collections.abc import Iterable

from ..errors import DamagedError, require

_REAL = struct.Struct("<d")


class Packer(bytearray):
    """Bytes that values are appended to."""

    def count(self, value: int) -> Packer:  # type: ignore[override]
        value = int(value)
        while value > 127:
            self.append(value & 127 | 128)
            value >>= 7
        self.append(value)
        return self

    def integers(self, values: Iterable[int]) -> Packer:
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
        return self._at < len(self._data)

    def take(self, size: int) -> bytes:
        self._at += size
        require(self._at <= len(self._data), "a stream ends early")
        return self._data[self._at - size : self._at]

    def rest(self) -> bytes:
        return self.take(len(self._data) - self._at)

    def count(self, most: int = (1 << 64) - 1) -> int:
        value = 0
        for shift, byte in enumerate(self._data[self._at : self._at + 10]):
            value |= (byte & 127) << 7 * shift
            if byte < 128:
                self._at += shift + 1
                require(value <= most, "a number is past its limit")
                return value
        raise DamagedError("damaged file: a number has no end")

    def integers(self, size: int) -> list[int]:
        folded = [self.count() for _ in range(size)]
        return [value >> 1 ^ -(value & 1) for value in folded]

    def reals(self, size: int) -> list[float]:
        """Finite numbers that products cannot overflow, so that no machine makes a NaN of its own."""
        values = [value for (value,) in _REAL.iter_unpack(self.take(8 * size))]
        require(all(abs(value) <= 1e100 for value in values), "a real number is out of range")
        return values

    def blob(self) -> bytes:
        return self.take(self.count())
