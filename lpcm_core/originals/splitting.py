"""Turns a recording and its format's findings into scans and recipe pieces, in one pass.

The splitter reads every byte of the file itself. A byte goes into the remainder unless an extent claims it and the
scan really holds it, so no fault of a format can lose one. The same read feeds the hashes.
"""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from zlib_ng.zlib_ng import crc32

from ..errors import LpcmError
from ..kit.compression import Compression, survives, survives_as_file
from ..kit.findings import (
    Boundary,
    Checksum,
    Close,
    Content,
    Echo,
    End,
    Extent,
    Finding,
    Link,
    Open,
    Packets,
    Row,
    ScanSource,
    Topic,
)
from ..kit.windows import BLOCK_BYTES, Window
from ..scans import Scan
from .locating import PacketLocator
from .recipes import Copy, Enter, Keep, RecipePiece, Refill

PIECE_REMAINDER_BYTES = 1 << 20  # what one damaged byte may cost
PACKET_DISCOUNT = 0.75  # packets count for so much less, since each piece of them pays for its own tables
PIECE_FILE_BYTES = 64 << 20  # nor may it cost a long stretch that is mostly scans
FORCED_REMAINDER_BYTES = 8 << 20  # a piece ends here even with no boundary, which bounds memory


@dataclass
class _Span:
    window: Window
    base: int = 0  # of its bytes' addresses
    position: int = 0
    inner_is_open: bool = False  # whether the last span within this one was taken


class Splitter:
    """Splits one file. Its attributes describe the file once `split` has run to its end.

    Only a `lossy` one hashes the remainder, which is all that then stays the same.
    """

    def __init__(self, file: Window, format: str, lossy: bool = False) -> None:
        self.topics: list[Topic] = []
        self.content: Content | None = None
        self.expanded = False  # whether compressed bytes were replaced by their content
        self.claimed = False  # whether any byte is left to a scan
        self.expanded_size = 0
        self.file_hash = hashlib.sha256()  # of the outermost span
        self.remainder_hash = hashlib.sha256()
        self._expanded_hash: hashlib._Hash | None = None  # the same as `file_hash` until the first expansion
        self._lossy = lossy
        self._spans = [_Span(file)]
        self._refused_depth = 0  # how deep we are within a span that failed its proof
        self._piece = RecipePiece(format, Compression.NONE, 0, at_boundary=True)
        self._scan_numbers: dict[ScanSource, int] = {}
        self._locator = PacketLocator()

    @property
    def expanded_digest(self) -> bytes:
        return (self._expanded_hash or self.file_hash).digest()

    def split(self, findings: Iterable[Finding]) -> Iterator[Scan | RecipePiece]:
        for finding in findings:
            if isinstance(finding, Scan):
                yield finding
            elif isinstance(finding, Topic):
                self.topics.append(finding)
            elif self._refused_depth:
                self._refused_depth += isinstance(finding, Open) - isinstance(finding, Close)
            elif isinstance(finding, Packets):
                self._locator.point_at(finding, self._spans[-1].base)
            else:
                yield from self._follow(finding)
        while len(self._spans) > 1:
            yield from self._close()
        yield from self._keep_until(self._spans[0].window.size)
        self._piece.last = True
        yield self._end_piece(at_boundary=False)

    def _follow(self, finding: Finding) -> Iterator[RecipePiece]:
        steps = self._piece.recipe.steps
        match finding:
            case Boundary():
                yield from self._boundary(finding.offset)
            case Extent():
                yield from self._extent(finding)
            case Open():
                yield from self._open(finding)
            case Close() if len(self._spans) > 1:
                yield from self._close()
            case Link(inner=True) | Checksum(inner=True) if not self._spans[-1].inner_is_open:
                pass
            case Link() | Echo() | Checksum():
                steps.append(finding)
            case Row():
                steps.append(Refill(self._number_of(finding.source), finding.id, finding.compression))
            case End():
                yield from self._keep_until(self._spans[-1].window.size)
            case Content() if finding.compression and not survives_as_file(finding.window):
                self._refused_depth = 1
            case Content():
                self.content = finding
                self.expanded = True
                self._spans = [_Span(finding.window)]
                self._piece.compression = finding.compression

    def _is_ahead(self, offset: int, size: int) -> bool:
        span = self._spans[-1]
        return span.position <= offset and offset + size <= span.window.size

    def _take(self, size: int) -> bytes:
        """The next bytes of the current span."""
        span = self._spans[-1]
        data = span.window.read(span.position, size)
        if len(data) != size:
            raise LpcmError("it shrank while it was read")
        span.position += size
        if len(self._spans) == 1:
            self.file_hash.update(data)
        return data

    def _count(self, data: bytes) -> None:
        """Note the next bytes of the expanded form."""
        self.expanded_size += len(data)
        if self._expanded_hash:
            self._expanded_hash.update(data)

    def _start_expanding(self) -> None:
        self.expanded = True
        self._expanded_hash = self._expanded_hash or self.file_hash.copy()

    def _keep(self, data: bytes) -> None:
        """Keep the bytes that were taken last."""
        span, steps, size = self._spans[-1], self._piece.recipe.steps, len(data)
        self._count(data)
        self._locator.keep(span.base + span.position - size, len(self._piece.recipe.remainder), size)
        self._add_to_remainder(data)
        if steps and isinstance(last := steps[-1], Keep):
            steps[-1] = Keep(last.size + size)
        else:
            steps.append(Keep(size))

    def _add_to_remainder(self, data: bytes) -> None:
        self._piece.recipe.remainder += data
        if self._lossy:
            self.remainder_hash.update(data)

    def _keep_until(self, offset: int) -> Iterator[RecipePiece]:
        span = self._spans[-1]
        while span.position < offset:
            if len(self._spans) == 1 and len(self._piece.recipe.remainder) >= FORCED_REMAINDER_BYTES:
                yield self._end_piece(at_boundary=False)
            self._keep(self._take(min(offset - span.position, BLOCK_BYTES)))

    def _end_piece(self, at_boundary: bool) -> RecipePiece:
        ended = self._piece
        ended.packets = self._locator.end_piece(self._spans[0].position)
        self._piece = RecipePiece(ended.format, ended.compression, self._spans[0].position, at_boundary)
        self._scan_numbers = {}
        return ended

    def _boundary(self, offset: int) -> Iterator[RecipePiece]:
        piece = self._piece
        remainder_bytes = len(piece.recipe.remainder) + offset - self._spans[0].position
        counted_bytes = remainder_bytes - PACKET_DISCOUNT * min(self._locator.steady_bytes, remainder_bytes)
        is_full = counted_bytes >= PIECE_REMAINDER_BYTES or offset - piece.offset >= PIECE_FILE_BYTES
        if (is_full or not piece.at_boundary) and len(self._spans) == 1 and self._is_ahead(offset, 1):
            yield from self._keep_until(offset)
            yield self._end_piece(at_boundary=True)

    def _number_of(self, source: ScanSource | None) -> int:
        if source is None:
            return 0
        self.claimed = True
        scans = self._piece.recipe.scans
        if source not in self._scan_numbers:
            scans.append(source)
            self._scan_numbers[source] = len(scans)
        return self._scan_numbers[source]

    def _extent(self, extent: Extent) -> Iterator[RecipePiece]:
        size = extent.count * (extent.gap + extent.size)
        if not size or not self._is_ahead(extent.offset, size):
            return
        yield from self._keep_until(extent.offset)
        if extent.source is None:
            self._start_expanding()
        data = self._take(size)
        runs = np.frombuffer(data, np.uint8).reshape(extent.count, -1)
        if extent.source is None:
            blank = np.zeros_like(runs)
            blank[:, : extent.gap] = runs[:, : extent.gap]
            data = blank.tobytes()
        elif crc32(np.ascontiguousarray(runs[:, extent.gap :]).data) != extent.crc:
            self._keep(data)
            return
        self._count(data)
        if extent.gap:  # page numbers mostly count up, so their differences repeat
            self._add_to_remainder(np.diff(runs[:, : extent.gap], axis=0, prepend=np.uint8(0)).tobytes())
        number = self._number_of(extent.source)
        self._piece.recipe.steps.append(Copy(number, extent.start, extent.size, extent.count, extent.gap))

    def _open(self, chunk: Open) -> Iterator[RecipePiece]:
        outer = self._spans[-1]
        outer.inner_is_open = self._is_ahead(chunk.offset, chunk.size) and survives(chunk.content, chunk.compression)
        if not outer.inner_is_open:
            self._refused_depth = 1
            return
        yield from self._keep_until(chunk.offset)
        self._start_expanding()
        self._take(chunk.size)
        self._piece.recipe.steps.append(Enter(chunk.compression, chunk.size))
        self._spans.append(_Span(Window.of(chunk.content), self._locator.new_base(len(chunk.content))))

    def _close(self) -> Iterator[RecipePiece]:
        yield from self._keep_until(self._spans[-1].window.size)
        self._spans.pop()
        self._piece.recipe.steps.append(Close())
