"""One scan of several messages, and those messages again (spec/sources.md, "Joined messages").

The scan has all their points and no header. Its trailer has a table of sizes, and then each message's other bytes. So
the scan alone gives the messages back, and one that is lost leaves no message half filled.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from lpcm_core.errors import require
from lpcm_core.kit.findings import source_parts
from lpcm_core.scans import Scan

from .claims import Stretch
from .dialects import Dialect

SIZE = np.dtype("<u4")
COLUMNS = 3  # of the table: the bytes of each header, the number of points, and the bytes of each trailer


def join(scans: Sequence[Scan]) -> tuple[Scan, list[list[Stretch]]]:
    """The scan of some that have one type of point, and where its source has the bytes of each.

    It has the name, the stamp and the pose of the first.
    """
    sizes = [(len(scan.header), scan.points.size, len(scan.trailer)) for scan in scans]
    table = np.array([len(scans), *np.transpose(sizes).flat], SIZE).tobytes()
    point_bytes = b"".join(source_parts(scan)[1] for scan in scans)
    points = np.frombuffer(point_bytes, scans[0].points.dtype)
    trailer = table + b"".join(scan.header + scan.trailer for scan in scans)

    stretches = []
    next_point, next_other = 0, len(point_bytes) + len(table)
    for scan in scans:
        head, body, tail = len(scan.header), scan.points.nbytes, len(scan.trailer)
        own = [Stretch(0, next_other, head), Stretch(head, next_point, body)]
        own.append(Stretch(head + body, next_other + head, tail))
        stretches.append([stretch for stretch in own if stretch.size])
        next_point += body
        next_other += head + tail
    return replace(scans[0], points=points, header=b"", trailer=trailer), stretches


def _pieces(scan: Scan) -> Iterator[Scan]:
    """The joined scan with the header, the points and the trailer of each message in turn."""
    trailer, points = scan.trailer, scan.points.reshape(-1)
    count = int.from_bytes(trailer[: SIZE.itemsize], "little")
    at = SIZE.itemsize * (1 + COLUMNS * count)
    require(count and at <= len(trailer), "a joined scan's table is cut short")
    heads, counts, tails = np.frombuffer(trailer, SIZE, COLUMNS * count, SIZE.itemsize).reshape(COLUMNS, -1).tolist()
    adds_up = sum(counts) == len(points) and at + sum(heads) + sum(tails) == len(trailer)
    require(adds_up, "a joined scan's table does not add up")
    first = 0
    for head, own_count, tail in zip(heads, counts, tails):
        middle, end = at + head, at + head + tail
        own_points = points[first : first + own_count]
        yield replace(scan, points=own_points, header=trailer[at:middle], trailer=trailer[middle:end])
        first, at = first + own_count, end


def parted(scan: Scan, dialect: Dialect) -> Iterator[Scan]:
    """A scan for each message, with that message's stamp and shape. Only the first has the pose."""
    for number, piece in enumerate(_pieces(scan)):
        blank = dialect.blank(piece.header, piece.points.size, piece.trailer)
        points = piece.points.reshape(blank.points.shape)
        yield replace(piece, points=points, stamp_ns=blank.stamp_ns, pose=None if number else scan.pose)


def filled_source(scan: Scan, dialect: Dialect) -> bytes:
    """The source of a joined scan that has lost fields, at the size that it had: those fields are 0."""
    points = (source_parts(dialect.filled(piece))[1] for piece in _pieces(scan))
    return b"".join([*points, scan.trailer])
