"""Protocol Buffers, as far as is needed to find a message's values and to say where they lie.

The library does not tell where a value lies. A message is a run of fields: each is a varint of its number and its wire
type, and then its value. A value that is zero or empty is left out.
"""

import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from lpcm_core.errors import LpcmError

LONGEST_VARINT = 10
MORE = 0x80  # set in each byte of a varint but its last


class WireType(IntEnum):
    VARINT = 0
    FIXED64 = 1
    SIZED = 2
    FIXED32 = 5


FIXED_BYTES: dict[int, int] = {WireType.FIXED64: 8, WireType.FIXED32: 4}


class Field(NamedTuple):
    number: int
    wire_type: int
    start: int
    value_start: int  # after the length, if it has one
    end: int


def _varint_at(data: bytes, start: int) -> tuple[int, int]:
    """A number, and the offset after it."""
    value = 0
    for place, byte in enumerate(data[start : start + LONGEST_VARINT]):
        value |= (byte & ~MORE) << 7 * place
        if byte < MORE:
            return value, start + place + 1
    raise LpcmError("it is cut short, or is not Protocol Buffers")


def last_varint(data: bytes) -> int:
    """The length that ends a message which is cut just before a sized value."""
    start = len(data) - 1
    while start > 0 and data[start - 1] >= MORE:
        start -= 1
    return _varint_at(data, max(start, 0))[0]


def fields_of(data: bytes) -> Iterator[Field]:
    start = 0
    while start < len(data):
        key, value_start = _varint_at(data, start)
        number, wire_type = divmod(key, 8)
        if wire_type == WireType.VARINT:
            _, end = _varint_at(data, value_start)
        elif wire_type == WireType.SIZED:
            size, value_start = _varint_at(data, value_start)
            end = value_start + size
        elif wire_type in FIXED_BYTES:
            end = value_start + FIXED_BYTES[wire_type]
        else:
            raise LpcmError(f"its field {number} has the unknown wire type {wire_type}")
        if end > len(data):
            raise LpcmError("it is cut short")
        yield Field(number, wire_type, start, value_start, end)
        start = end


class Proto:
    """A message's values by their numbers. Of several the last counts, and one of another wire type is passed over."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.fields = list(fields_of(data))

    def all(self, number: int, wire_type: WireType = WireType.SIZED) -> list[Field]:
        return [field for field in self.fields if (field.number, field.wire_type) == (number, wire_type)]

    def _bytes(self, field: Field) -> bytes:
        return self._data[field.value_start : field.end]

    def _last(self, number: int, wire_type: WireType) -> bytes:
        found = self.all(number, wire_type)
        return self._bytes(found[-1]) if found else b""

    def integer(self, number: int) -> int:
        value, _ = _varint_at(self._last(number, WireType.VARINT) or b"\0", 0)
        return (value + (1 << 63)) % (1 << 64) - (1 << 63)

    def fixed32(self, number: int) -> int:
        return int.from_bytes(self._last(number, WireType.FIXED32), "little")

    def doubles(self, count: int) -> tuple[float, ...]:
        """Those with the numbers from 1, as of a vector or a quaternion."""
        values = (self._last(number, WireType.FIXED64) or bytes(8) for number in range(1, count + 1))
        return struct.unpack(f"<{count}d", b"".join(values))

    def text(self, number: int) -> str:
        return self._last(number, WireType.SIZED).decode(errors="replace")

    def message(self, number: int) -> Proto:
        return Proto(self._last(number, WireType.SIZED))

    def messages(self, number: int) -> list[Proto]:
        return [Proto(self._bytes(field)) for field in self.all(number)]

    def stamp_ns(self, number: int) -> int:
        """From a google.protobuf.Timestamp."""
        stamp = self.message(number)
        stamp_ns = stamp.integer(1) * 10**9 + stamp.integer(2)
        if abs(stamp_ns) >= 1 << 63:
            raise LpcmError("its stamp does not fit 64 bits of nanoseconds")
        return stamp_ns


def _varint(value: int) -> bytes:
    data = bytearray()
    while value >= MORE:
        value, low = divmod(value, MORE)
        data.append(MORE | low)
    return bytes([*data, value])


def integer_field(number: int, value: int) -> bytes:
    return _varint(8 * number + WireType.VARINT) + _varint(value)


def fixed32_field(number: int, value: int) -> bytes:
    return _varint(8 * number + WireType.FIXED32) + value.to_bytes(4, "little")


def sized_field(number: int, value: bytes) -> bytes:
    return _varint(8 * number + WireType.SIZED) + _varint(len(value)) + value
