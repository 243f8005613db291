"""Vertices that have list properties, such as the cameras that saw each.

A scan's points have a fixed size, so they take only the other properties. The lists go to the start of the scan's
trailer, vertex by vertex: in a binary file as they were, and in a text file as a line for each vertex.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from lpcm_core.errors import LpcmError


@dataclass(frozen=True)
class Property:
    """The sizes of a property's values, and of their count if it is a list. In text, each takes one word."""

    value_size: int
    count_size: int = 0

    def length(self, count: int) -> int:
        return self.count_size + count * self.value_size


def _binary_end(data: bytes, start: int, property: Property, order: Literal["little", "big"]) -> int:
    count = int.from_bytes(data[start : start + property.count_size], order) if property.count_size else 1
    if (end := start + property.length(count)) > len(data):
        raise LpcmError("it is cut short in its vertices")
    return end


def _text_end(words: Sequence[bytes], start: int, property: Property) -> int:
    if start >= len(words) or (property.count_size and not words[start].isdigit()):
        raise LpcmError("its points do not match its header")
    end = start + 1 + (int(words[start]) if property.count_size else 0)
    if end > len(words):
        raise LpcmError("its points do not match its header")
    return end


def split_binary(
    body: bytes, count: int, properties: Sequence[Property], order: Literal["little", "big"]
) -> tuple[bytes, bytes]:
    """The bytes of the points, and the trailer."""
    points, lists, start = bytearray(), bytearray(), 0
    for _ in range(count):
        for property in properties:
            end = _binary_end(body, start, property, order)
            (lists if property.count_size else points).extend(body[start:end])
            start = end
    return bytes(points), bytes(lists) + body[start:]


def join_binary(
    points: bytes, trailer: bytes, properties: Sequence[Property], order: Literal["little", "big"]
) -> bytes:
    body, in_points, in_trailer = bytearray(), 0, 0
    while in_points < len(points):
        for property in properties:
            if property.count_size:
                start, in_trailer = in_trailer, _binary_end(trailer, in_trailer, property, order)
                body += trailer[start:in_trailer]
            else:
                start, in_points = in_points, in_points + property.value_size
                body += points[start:in_points]
    return bytes(body) + trailer[in_trailer:]


def split_text(lines: Iterable[bytes], properties: Sequence[Property]) -> tuple[list[bytes], bytes]:
    """The lines of the points, and those of the lists."""
    point_lines, list_lines = [], []
    for line in lines:
        words, start = line.split(), 0
        points: list[bytes] = []
        lists: list[bytes] = []
        for property in properties:
            end = _text_end(words, start, property)
            (lists if property.count_size else points).extend(words[start:end])
            start = end
        point_lines.append(b" ".join([*points, *words[start:]]))  # spare words then fail as any others do
        list_lines.append(b" ".join(lists) + b"\n")
    return point_lines, b"".join(list_lines)


def join_text(
    point_lines: Iterable[bytes], list_lines: Iterable[bytes], properties: Sequence[Property]
) -> Iterator[bytes]:
    for point_line, list_line in zip(point_lines, list_lines):
        points, lists, start = iter(point_line.split()), list_line.split(), 0
        words: list[bytes] = []
        for property in properties:
            if property.count_size:
                end = _text_end(lists, start, property)
                words += lists[start:end]
                start = end
            else:
                words.append(next(points))
        yield b" ".join(words)
