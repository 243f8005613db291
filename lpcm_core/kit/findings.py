"""What a format tells the core about the bytes of a recording.

Offsets count from the start of the current span: the file, or the expanded content of the innermost `Open`. `Extent`,
`Open` and `Boundary` come in the order of their offsets. Fix-ups may come at any time within their span.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from zlib_ng.zlib_ng import crc32

from ..scans import Scan
from .compression import Compression
from .windows import Window


@dataclass(frozen=True)
class ScanSource:
    """Names the source bytes of a stored scan: its header, its points and its trailer, in a row."""

    track: str
    name: str
    size: int
    row_padding: int = 0  # this many bytes from the trailer's end follow each row of points

    @classmethod
    def of(cls, scan: Scan, row_padding: int = 0) -> ScanSource:
        return cls(scan.track.name, scan.name, source_size(scan), row_padding)


def source_size(scan: Scan) -> int:
    return len(scan.header) + scan.points.nbytes + len(scan.trailer)


def source_parts(scan: Scan, row_padding: int = 0) -> list[memoryview]:
    """A scan's source bytes, in parts so that the points need not be copied."""
    opaque = scan.points.view(np.dtype((np.void, scan.points.itemsize)))  # or a copy would skip padding
    points = np.ascontiguousarray(opaque).reshape(-1).view(np.uint8)
    trailer = scan.trailer
    if row_padding:
        rows = len(scan.points) if scan.points.ndim > 1 else 1
        split = len(trailer) - rows * row_padding
        padding = np.frombuffer(trailer, np.uint8, offset=split).reshape(rows, row_padding)
        points = np.hstack([points.reshape(rows, len(points) // rows), padding]).reshape(-1)
        trailer = trailer[:split]
    return [memoryview(scan.header), points.data, memoryview(trailer)]


def source_range(parts: list[memoryview], start: int, size: int) -> list[memoryview]:
    """A range of the source bytes, in parts."""
    chosen = []
    for part in parts:
        if start < len(part) and start + size > 0:
            chosen.append(part[max(start, 0) : start + size])
        start -= len(part)
    return chosen


def crc_of(parts: list[memoryview]) -> int:
    crc = 0
    for part in parts:
        crc = crc32(part, crc)
    return crc


@dataclass(frozen=True, slots=True)
class Extent:
    """`count` runs of a scan's source bytes, each of `size` bytes after `gap` other bytes, as in SQLite's pages.

    `crc` is of those source bytes. The core leaves an extent in the remainder if the file's bytes have another.
    With no `source`, the runs come back as zeros, and a `Row` brings their content.
    """

    source: ScanSource | None
    offset: int  # of the first gap
    start: int  # in the source bytes
    size: int
    crc: int
    count: int = 1
    gap: int = 0


@dataclass(frozen=True, slots=True)
class Packets:
    """Some bytes that no scan holds are packets of one `size`, each much like the one before it in its `stream`.

    It is a hint for compression, so a wrong one costs only bytes. It may come until a `Boundary` passes those bytes.
    """

    stream: str  # a topic or a flow; "" for the format's own records, which no listing shows
    size: int
    runs: Sequence[int]  # an offset, a size, an offset and so on: ranges that, joined, are whole packets


@dataclass(frozen=True)
class Open:
    """`size` bytes at `offset` expand to `content`, which is the span until the matching `Close`."""

    offset: int
    size: int
    compression: Compression
    content: bytes


@dataclass(frozen=True)
class Close:
    pass


@dataclass(frozen=True, slots=True)
class Boundary:
    """A reader can start at this offset of the file, so damage before it need not cost what follows."""

    offset: int


@dataclass(frozen=True, slots=True)
class Link:
    """A fix-up: `count` little-endian numbers, `stride` bytes apart, that are distances from the offset `base`.

    An offset is a distance from the start, and a length is one from the first byte that it counts.
    With `inner`, the distances are within the span that was closed last.
    """

    at: int
    width: int
    base: int
    inner: bool = False
    count: int = 1
    stride: int = 0


@dataclass(frozen=True, slots=True)
class Echo:
    """A fix-up: a number that repeats the one at the offset `original`."""

    at: int
    width: int
    original: int


@dataclass(frozen=True, slots=True)
class Checksum:
    """A fix-up: the little-endian CRC-32 of a range or, with `inner`, of all the span that was closed last."""

    at: int
    start: int = 0
    end: int = 0
    inner: bool = False


@dataclass(frozen=True)
class Row:
    """A scan is this row of a database, which the format writes again if the scan no longer fits its place.

    It comes before the scan's extents.
    """

    source: ScanSource
    id: int
    compression: Compression = Compression.NONE


@dataclass(frozen=True)
class Content:
    """The first finding, if the others are not about the file's own bytes but about these.

    They are its expansion or, with no compression, its committed state, which has taken in the file's companions.
    """

    window: Window
    compression: Compression


@dataclass(frozen=True)
class End:
    """The last finding after a `Content`, whose window stays open until this has been taken."""


@dataclass(frozen=True)
class Topic:
    name: str
    type: str  # as ROS 2 spells it
    encoding: str
    id: int
    count: int
    start_ns: int | None  # log times, of its first message and of its last
    end_ns: int | None


type FixUp = Link | Echo | Checksum
type Finding = Scan | Extent | Packets | Open | Close | Boundary | FixUp | Row | Content | End | Topic
