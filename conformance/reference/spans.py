"""originals.md, "Fix-ups": a span, its moves, and the numbers in it that must follow them."""

import zlib
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

CHECKSUM_WIDTH = 4


class Move(NamedTuple):
    end: int  # in the original span
    growth: int


class FixUp(Protocol):
    def apply(self, span: Span) -> None: ...


@dataclass
class Span:
    content: bytearray = field(default_factory=bytearray)
    original_size: int = 0  # of all that the content stands for
    moves: list[Move] = field(default_factory=list)
    fix_ups: list[FixUp] = field(default_factory=list)
    last_closed: Span | None = None  # directly within this one

    def write(self, data: bytes, stands_for: int) -> None:
        self.content += data
        self.original_size += stands_for
        if len(data) != stands_for:
            self.moves.append(Move(self.original_size, len(data) - stands_for))

    def moved(self, offset: int) -> int:
        return offset + sum(move.growth for move in self.moves if move.end <= offset)

    def holds(self, start: int, end: int) -> bool:
        return 0 <= start <= end <= len(self.content)

    def number(self, at: int, width: int) -> int:
        return int.from_bytes(self.content[at : at + width], "little")

    def set_number(self, at: int, width: int, value: int) -> None:
        self.content[at : at + width] = value.to_bytes(width, "little")

    def apply_fix_ups(self) -> None:
        for fix_up in self.fix_ups:
            fix_up.apply(self)


class Link(NamedTuple):
    at: int
    width: int
    base: int
    measured: Span  # the one in which the numbers are distances
    numbers: int
    stride: int

    def apply(self, span: Span) -> None:
        first = span.moved(self.at)
        last = first + (self.numbers - 1) * self.stride
        if not span.holds(first, last + self.width):
            return
        for i in range(self.numbers):
            at = first + i * self.stride
            target = self.base + span.number(at, self.width)
            distance = self.measured.moved(target) - self.measured.moved(self.base)
            if 0 <= distance < 256**self.width:
                span.set_number(at, self.width, distance)


class Echo(NamedTuple):
    at: int
    width: int
    original: int

    def apply(self, span: Span) -> None:
        at = span.moved(self.at)
        original = span.moved(self.original)
        if span.holds(at, at + self.width) and span.holds(original, original + self.width):
            span.set_number(at, self.width, span.number(original, self.width))


class Checksum(NamedTuple):
    at: int
    start: int
    end: int

    def apply(self, span: Span) -> None:
        at = span.moved(self.at)
        start = span.moved(self.start)
        end = span.moved(self.end)
        if span.holds(at, at + CHECKSUM_WIDTH) and span.holds(start, end):
            span.set_number(at, CHECKSUM_WIDTH, zlib.crc32(span.content[start:end]))


class InnerChecksum(NamedTuple):
    at: int
    inner: Span

    def apply(self, span: Span) -> None:
        at = span.moved(self.at)
        if span.holds(at, at + CHECKSUM_WIDTH):
            span.set_number(at, CHECKSUM_WIDTH, zlib.crc32(self.inner.content))
