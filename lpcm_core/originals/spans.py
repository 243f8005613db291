"""A span in the writing: the bytes of a file or of one chunk, and the fix-ups that follow if anything in it moved.

A chunk that is compressed again, or a message that lost fields, has another size than in the original. The span notes
each such change. At its end it moves every length and offset by the changes that it spans, and renews the checksums.
"""

import bisect
import os
from dataclasses import dataclass, field
from typing import IO

from ..errors import require
from ..kit.findings import Checksum, Echo, FixUp, Link
from ..kit.windows import Window

CRC_BYTES = 4


@dataclass
class Moves:
    """Where each offset of the original lies now. From `ends[i]` on, bytes lie `shifts[i]` further."""

    ends: list[int] = field(default_factory=lambda: [0])
    shifts: list[int] = field(default_factory=lambda: [0])

    def add(self, end: int, growth: int) -> None:
        if growth:
            self.ends.append(end)
            self.shifts.append(self.shifts[-1] + growth)

    def __call__(self, offset: int) -> int:
        return offset + self.shifts[bisect.bisect_right(self.ends, offset) - 1]

    def __bool__(self) -> bool:
        return len(self.ends) > 1


@dataclass(frozen=True)
class Closed:
    """What `inner` fix-ups need of the span that was closed last."""

    moves: Moves
    crc: int


class Span:
    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.position = 0  # in the original
        self.moves = Moves()
        self.inner: Closed | None = None
        self._fix_ups: list[tuple[FixUp, Closed | None]] = []

    def write(self, data: bytes | memoryview, original_size: int | None = None) -> None:
        """Write what stands for the original's next bytes."""
        original_size = len(data) if original_size is None else original_size
        self.file.write(data)
        self.position += original_size
        self.moves.add(self.position, len(data) - original_size)

    def skip(self, size: int) -> None:
        """Leave zeros for the original's next bytes."""
        self.file.truncate(self.file.seek(size, os.SEEK_CUR))
        self.position += size

    def note(self, fix_up: FixUp) -> None:
        is_inner = not isinstance(fix_up, Echo) and fix_up.inner
        if isinstance(fix_up, Link | Echo):
            require(1 <= fix_up.width <= 8, "a recipe's number has no valid width")
        if isinstance(fix_up, Link):
            require(fix_up.count <= 1 or fix_up.stride >= fix_up.width, "a recipe's numbers overlap")
        if self.inner or not is_inner:  # its span is missing only from a damaged file
            self._fix_ups.append((fix_up, self.inner if is_inner else None))

    def fix_up(self) -> None:
        """Apply the fix-ups in their order. One whose bytes are missing, as from a cut file, is passed over."""
        written = Window(self.file)
        for fix_up, inner in self._fix_ups:
            at = self.moves(fix_up.at)
            match fix_up:
                case Link():
                    self._relink(fix_up, inner.moves if inner else self.moves, written)
                case Echo() if self.moves(fix_up.original) + fix_up.width <= written.size:
                    self._put(at, written.read(self.moves(fix_up.original), fix_up.width), written)
                case Checksum() if inner or self.moves(fix_up.end) <= written.size:
                    crc = inner.crc if inner else written.crc(self.moves(fix_up.start), self.moves(fix_up.end))
                    self._put(at, crc.to_bytes(CRC_BYTES, "little"), written)
        self.file.flush()

    def _relink(self, link: Link, moves: Moves, written: Window) -> None:
        if not moves or not link.count:
            return
        at, size = self.moves(link.at), (link.count - 1) * link.stride + link.width
        table = bytearray(written.read(at, size))
        if len(table) < size:
            return
        for number in range(link.count):
            place = slice(number * link.stride, number * link.stride + link.width)
            distance = moves(link.base + int.from_bytes(table[place], "little")) - moves(link.base)
            if 0 <= distance < 1 << 8 * link.width:  # or it pointed nowhere in the original either
                table[place] = distance.to_bytes(link.width, "little")
        self._put(at, bytes(table), written)

    def _put(self, at: int, data: bytes, written: Window) -> None:
        if 0 <= at <= written.size - len(data):
            self.file.seek(at)
            self.file.write(data)
