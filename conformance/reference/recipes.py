"""originals.md, "Recipes": the steps that make a file from extents of scans and a remainder.

As conformance.md asks, every compression is taken as none, and no row is refilled.
"""

import hashlib
from enum import IntEnum
from typing import NamedTuple

from .archive import Archive, Scan
from .arithmetic import Reader, require
from .spans import Checksum, Echo, InnerChecksum, Link, Span

ZERO_SCAN_SIZE = 2**31
LARGEST_SPAN = 2**30
DEEPEST_SPAN = 4
LAST_COMPRESSION = 4
WIDEST_NUMBER = 8


class Code(IntEnum):
    KEEP = 0
    COPY = 1
    ENTER = 2
    CLOSE = 3
    LINK = 4
    ECHO = 5
    CHECKSUM = 6
    REFILL = 7


NUMBERS_OF_STEP = {
    Code.KEEP: 1,
    Code.COPY: 5,
    Code.ENTER: 2,
    Code.CLOSE: 0,
    Code.LINK: 6,
    Code.ECHO: 3,
    Code.CHECKSUM: 4,
    Code.REFILL: 3,
}


class ListedScan(NamedTuple):
    track: bytes
    name: bytes
    size: int
    row_padding: int


class Step(NamedTuple):
    code: Code
    numbers: list[int]


class Recipe(NamedTuple):
    scans: list[ListedScan]
    steps: list[Step]
    remainder: bytes


class Chunk(NamedTuple):
    """A span that has been entered, and is not yet closed."""

    span: Span
    stands_for: int


def read_steps(reader: Reader) -> list[Step]:
    latest = {code: [0] * numbers for code, numbers in NUMBERS_OF_STEP.items()}
    steps = []
    for _ in range(reader.count()):
        code = Code(reader.count(max(Code)))
        numbers = [before + reader.integer() for before in latest[code]]
        require(all(0 <= number < 2**62 for number in numbers), "a number of a step is out of range")
        latest[code] = numbers
        steps.append(Step(code, numbers))
    return steps


def read_recipe(reader: Reader) -> Recipe:
    scans = reader.list_of(lambda: ListedScan(reader.blob(), reader.blob(), reader.count(), reader.count()))
    steps = read_steps(reader)
    return Recipe(scans, steps, reader.rest())


def source_of(scan: Scan, row_padding: int) -> bytes:
    if not row_padding:
        return scan.header + scan.points + scan.trailer
    rows = scan.shape[0] if len(scan.shape) > 1 else 1
    require(rows, "a scan with row padding has no rows")
    require(rows * row_padding <= len(scan.trailer), "a scan's trailer lacks its row padding")
    trailer = Reader(scan.trailer)
    end = trailer.take(len(scan.trailer) - rows * row_padding)
    points = Reader(scan.points)
    row_size = len(scan.points) // rows
    padded_rows = [points.take(row_size) + trailer.take(row_padding) for _ in range(rows)]
    return scan.header + b"".join(padded_rows) + end


def listed_source(archive: Archive, listed: ListedScan) -> bytes:
    source = source_of(archive.scan(listed.track, listed.name), listed.row_padding)
    require(len(source) == listed.size, "a scan has lost fields, and this decoder lacks the formats that build it")
    return source


def added(first: bytes, second: bytes) -> bytes:
    """Byte by byte, modulo 256."""
    return bytes((a + b) % 256 for a, b in zip(first, second, strict=True))


def check_compression(compression: int) -> None:
    require(compression <= LAST_COMPRESSION, f"the compression {compression} is unknown")


def check_width(width: int) -> None:
    require(1 <= width <= WIDEST_NUMBER, f"a fix-up's number is {width} bytes wide")


class Assembly:
    """A file that one recipe writes, or several in a row."""

    def __init__(self, is_exact: bool) -> None:
        self.is_exact = is_exact
        self.outermost = Span()
        self.written_hash = hashlib.sha256()  # of all that Keep and Copy write
        self.remainders_hash = hashlib.sha256()

    def follow(self, recipe: Recipe, archive: Archive) -> None:
        self.remainders_hash.update(recipe.remainder)
        Follower(self, recipe, archive).follow()

    def finish(self) -> bytes:
        if not self.is_exact:
            self.outermost.apply_fix_ups()
        return bytes(self.outermost.content)


class Follower:
    """The state of one recipe, with a method for each step."""

    def __init__(self, assembly: Assembly, recipe: Recipe, archive: Archive) -> None:
        self.assembly = assembly
        self.steps = recipe.steps
        self.sources = [listed_source(archive, listed) for listed in recipe.scans]
        self.remainder = Reader(recipe.remainder)
        self.chunks: list[Chunk] = []

    @property
    def span(self) -> Span:
        return self.chunks[-1].span if self.chunks else self.assembly.outermost

    def follow(self) -> None:
        for step in self.steps:
            method = getattr(self, step.code.name.lower())
            method(*step.numbers)
        require(not self.remainder.left(), "a recipe does not use all of its remainder")
        require(not self.chunks, "a recipe leaves a span open")

    def check_room(self, size: int) -> None:
        if self.chunks:
            require(len(self.span.content) + size <= LARGEST_SPAN, "a span is too large")

    def write(self, data: bytes) -> None:
        self.assembly.written_hash.update(data)
        self.span.write(data, stands_for=len(data))

    def extent(self, scan: int, start: int, size: int) -> bytes:
        require(scan <= len(self.sources), f"a recipe does not list scan {scan}")
        if scan == 0:
            require(start + size <= ZERO_SCAN_SIZE, "a copy passes the end of scan 0")
            return bytes(size)
        source = self.sources[scan - 1]
        require(start + size <= len(source), "a copy passes the end of its source")
        return source[start : start + size]

    def keep(self, size: int) -> None:
        self.check_room(size)
        self.write(self.remainder.take(size))

    def copy(self, scan: int, start: int, size: int, count: int, gap: int) -> None:
        require(count * size, "a copy is empty")
        self.check_room(count * (gap + size))
        runs = Reader(self.extent(scan, start, count * size))
        differences = Reader(self.remainder.take(count * gap))
        filling = bytes(gap)
        for _ in range(count):
            filling = added(filling, differences.take(gap))
            self.write(filling + runs.take(size))

    def enter(self, compression: int, size: int) -> None:
        check_compression(compression)
        require(not self.assembly.is_exact, "an exact file enters a span")
        require(len(self.chunks) < DEEPEST_SPAN, "spans lie too deep")
        self.chunks.append(Chunk(Span(), stands_for=size))

    def close(self) -> None:
        require(self.chunks, "a recipe closes a span that it did not enter")
        inner, stands_for = self.chunks.pop()
        inner.apply_fix_ups()
        self.check_room(len(inner.content))
        self.span.write(bytes(inner.content), stands_for)
        self.span.last_closed = inner

    def link(self, at: int, width: int, base: int, inner: int, count: int, stride: int) -> None:
        check_width(width)
        require(count <= 1 or stride >= width, "the numbers of a link overlap")
        measured = self.span.last_closed if inner else self.span
        if measured is not None:
            self.span.fix_ups.append(Link(at, width, base, measured, count, stride))

    def echo(self, at: int, width: int, original: int) -> None:
        check_width(width)
        self.span.fix_ups.append(Echo(at, width, original))

    def checksum(self, at: int, start: int, end: int, inner: int) -> None:
        if not inner:
            self.span.fix_ups.append(Checksum(at, start, end))
        elif self.span.last_closed is not None:
            self.span.fix_ups.append(InnerChecksum(at, self.span.last_closed))

    def refill(self, scan: int, _row: int, compression: int) -> None:
        require(1 <= scan <= len(self.sources), f"a row is of scan {scan}, which the recipe does not list")
        check_compression(compression)
