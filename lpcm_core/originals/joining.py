"""Follows recipes: writes a file from its remainder and its scans. It mirrors `splitting`, and parses no format."""

import functools
import hashlib
import io
from collections.abc import Callable, Iterator
from typing import IO, Protocol

import numpy as np
from zlib_ng.zlib_ng import crc32

from ..errors import DamagedError, require
from ..kit.compression import MOST_EXPANDED_BYTES, compress
from ..kit.findings import Close, ScanSource, source_parts, source_range, source_size
from ..kit.wire import Cursor
from ..scans import Scan
from .catalogue import Fidelity
from .recipes import Copy, Enter, Keep, Recipe, Refill, compression_of
from .spans import Closed, Span

DEEPEST_SPAN = 4  # a compressed message in a compressed chunk takes 2
MOST_BLANK_BYTES = 1 << 31  # of one step; no message of a recording is longer
MOST_STAND_INS = 16  # of scans whose messages take turns in a recording


class Scans(Protocol):
    """The decoded scans of an archive."""

    def get(self, track: str, name: str) -> Scan | None:
        """None for a scan that the archive does not have."""

    def release(self, track: str, name: str) -> None:
        """The scan is not expected to be asked for again."""


class Joiner:
    """Writes one file, and hashes what its `fidelity` says must stay the same.

    An exact file is only ever appended to, since nothing in it moves. `rebuild` gives the bytes that stand for a scan
    which has lost fields. Unless the joiner `compresses`, each span is written as it is, whatever library is installed.
    """

    def __init__(
        self,
        file: IO[bytes],
        scans: Scans,
        rebuild: Callable[[Scan], bytes],
        fidelity: Fidelity,
        compresses: bool = True,
    ) -> None:
        self.hash = hashlib.sha256()
        self.lost: set[ScanSource] = set()  # scans that the archive lacks; zeros stand for them
        self.resized = False
        self._scans = scans
        self._rebuild = rebuild
        self._rebuild_once = functools.lru_cache(MOST_STAND_INS)(rebuild)
        self._exact = fidelity == Fidelity.EXACT
        self._lossy = fidelity == Fidelity.LOSSY
        self._compresses = compresses
        self._spans = [Span(file)]
        self._entered: list[Enter] = []
        self._copied: dict[ScanSource, int] = {}  # the bytes so far of each scan that is only partly written
        self._rows: dict[ScanSource, Refill] = {}

    @property
    def position(self) -> int:
        """How far the original is covered."""
        return self._spans[0].position

    @property
    def written_bytes(self) -> int:
        return self._spans[0].moves(self.position)

    def skip_to(self, offset: int) -> None:
        """Leave zeros for a stretch whose recipe is lost."""
        self._spans[0].skip(offset - self.position)
        self._spans[0].inner = None

    def follow(self, recipe: Recipe) -> None:
        remainder = Cursor(bytes(recipe.remainder))
        if self._lossy:
            self.hash.update(recipe.remainder)
        for step in recipe.steps:
            match step:
                case Keep():
                    self._write(remainder.take(step.size))
                case Copy():
                    self._copy(step, _source(recipe, step.scan), remainder)
                case Enter():
                    self._enter(step)
                case Close():
                    self._close()
                case Refill():
                    source = _source(recipe, step.scan)
                    if source is None:
                        raise DamagedError("damaged file: a recipe's row has no scan")
                    compression_of(step.compression)
                    self._rows[source] = step
                case _ if not self._exact:
                    self._spans[-1].note(step)
        require(not remainder and not self._entered, "a recipe does not end with its remainder")

    def finish(self) -> None:
        if not self._exact:
            self._spans[0].fix_up()

    def _write(self, data: bytes | memoryview) -> None:
        if not self._lossy:
            self.hash.update(data)
        self._spans[-1].write(data)

    def _enter(self, step: Enter) -> None:
        require(len(self._entered) < DEEPEST_SPAN and not self._exact, "a recipe may not compress here")
        self._entered.append(step)
        self._spans.append(Span(io.BytesIO()))

    def _close(self) -> None:
        require(self._entered, "a recipe closes a span that is not open")
        step, span = self._entered.pop(), self._spans.pop()
        span.fix_up()
        span.file.seek(0)
        content = span.file.read()
        compression = compression_of(step.compression)
        self._spans[-1].write(compress(content, compression) if self._compresses else content, step.size)
        self._spans[-1].inner = Closed(span.moves, crc32(content))

    def _copy(self, step: Copy, source: ScanSource | None, remainder: Cursor) -> None:
        size = step.count * step.size
        require(size and step.start + size <= (source.size if source else MOST_BLANK_BYTES), "a copy is out of range")
        require(not self._entered or self._spans[-1].position + size <= MOST_EXPANDED_BYTES, "a span is too long")
        scan = self._scan(source) if source else None
        if source and scan and source_size(scan) != source.size:
            self.resized = True
            if size == source.size and not step.gap and source not in self._rows:
                self._spans[-1].write(self._rebuild(scan), size)
                self._scans.release(source.track, source.name)
                return
            scan = None if source in self._rows else self._stand_in(scan, source)  # a row brings one that lies in pages
        if source and scan:
            parts = source_range(_parts(scan, source), step.start, size)
        else:
            require(size <= MOST_BLANK_BYTES, "a copy is out of range")
            parts = [memoryview(bytes(size))]
        for part in [_with_gaps(parts, step, remainder)] if step.gap else parts:
            self._write(part)
        if source:
            self._count_copied(source, size)

    def _stand_in(self, scan: Scan, source: ScanSource) -> Scan | None:
        """One whose source is what the format builds for a scan that has lost fields, if that has the listed size."""
        built = self._rebuild_once(scan)
        return Scan(np.empty(0, np.uint8), header=built) if len(built) == source.size else None

    def _scan(self, source: ScanSource) -> Scan | None:
        scan = self._scans.get(source.track, source.name)
        if scan is None:
            self.lost.add(source)
        return scan

    def _count_copied(self, source: ScanSource, size: int) -> None:
        copied = self._copied.pop(source, 0) + size
        if copied < source.size:
            self._copied[source] = copied
        else:
            self._scans.release(source.track, source.name)

    @property
    def needs_rows(self) -> bool:
        """Whether the file is a database that copying could not fill."""
        return any(self.resized or step.compression for step in self._rows.values())

    def rows(self) -> Iterator[tuple[int, bytes | None]]:
        """The id and the bytes of each row that is a scan. A lost one has None."""
        for source, step in self._rows.items():
            if not (scan := self._scan(source)):
                yield step.id, None
                continue
            fits = source_size(scan) == source.size
            self.resized |= not fits
            data = b"".join(_parts(scan, source)) if fits else self._rebuild(scan)
            self._scans.release(source.track, source.name)
            yield step.id, compress(data, compression_of(step.compression))


def _source(recipe: Recipe, number: int) -> ScanSource | None:
    require(number <= len(recipe.scans), "a recipe names a scan that it does not list")
    return recipe.scans[number - 1] if number else None


def _parts(scan: Scan, source: ScanSource) -> list[memoryview]:
    rows = len(scan.points) if scan.points.ndim > 1 else 1
    fits = not source.row_padding or 0 < rows * source.row_padding <= len(scan.trailer)
    require(fits, "a scan's trailer does not hold the padding of its rows")
    return source_parts(scan, source.row_padding)


def _with_gaps(parts: list[memoryview], step: Copy, remainder: Cursor) -> memoryview:
    changes = np.frombuffer(remainder.take(step.count * step.gap), np.uint8).reshape(step.count, step.gap)
    runs = np.frombuffer(b"".join(parts), np.uint8).reshape(step.count, step.size)
    return np.hstack([np.cumsum(changes, axis=0, dtype=np.uint8), runs]).reshape(-1).data
