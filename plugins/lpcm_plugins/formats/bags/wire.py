"""The two ways in which ROS serialises a message: ROS 1's own, and CDR, which aligns each number."""

import struct

ROS_ENCODINGS = ("ros1", "cdr")
CDR_HEADER_BYTES = 4  # alignment counts from their end
MOST_CDR_PADDING = 3  # after a message, which a transport may round up to whole words


def byte_order(message: bytes, encoding: str) -> str:
    return ">" if encoding == "cdr" and message[1:2] == b"\0" else "<"


def _padding(at: int, size: int, encoding: str) -> int:
    """The bytes that come before a number of this size."""
    return (CDR_HEADER_BYTES - at) % size if encoding == "cdr" else 0


class Wire:
    """Reads a message from its start. One that ends too early raises a `struct.error`."""

    def __init__(self, data: bytes, encoding: str) -> None:
        self._data = data
        self._encoding = encoding
        self.order = byte_order(data, encoding)
        self.at = CDR_HEADER_BYTES if encoding == "cdr" else 0

    def _next(self, code: str, count: int) -> tuple:
        size = struct.calcsize(self.order + code)
        start = self.at + _padding(self.at, size, self._encoding)
        self.at = start + count * size
        return struct.unpack_from(self.order + count * code, self._data, start)

    def number(self, code: str) -> int:
        return self._next(code, 1)[0]

    def doubles(self, count: int) -> tuple[float, ...]:
        return self._next("d", count)

    def text(self) -> str:
        size = self.number("I")
        self.at += size
        return self._data[self.at - size : self.at].rstrip(b"\0").decode(errors="replace")

    def stamp_ns(self) -> int:
        seconds = self.number("I" if self._encoding == "ros1" else "i")
        return seconds * 10**9 + self.number("I")

    def header(self) -> tuple[int, str]:
        """The stamp and the frame of a std_msgs/Header."""
        if self._encoding == "ros1":
            self.number("I")  # its sequence number
        return self.stamp_ns(), self.text()


class WireWriter:
    """Goes on with a message of which `start` is written, in the same serialisation."""

    def __init__(self, start: bytes, encoding: str) -> None:
        self.data = bytearray(start)
        self._encoding = encoding
        self._order = byte_order(start, encoding)

    def numbers(self, codes: str, *values: int) -> None:
        for code, value in zip(codes, values, strict=True):
            number = struct.pack(self._order + code, value)
            self.data += bytes(_padding(len(self.data), len(number), self._encoding))
            self.data += number

    def text(self, text: str) -> None:
        data = text.encode() + (b"\0" if self._encoding == "cdr" else b"")
        self.numbers("I", len(data))
        self.data += data
