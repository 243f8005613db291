"""Checks every record of a file, in the order in which they lie."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from lpcm_core.container import records
from lpcm_core.container.chunks import PacketChunk, Piece, read_plain_chunk
from lpcm_core.container.frames import Frame, parse_frame
from lpcm_core.container.framing import Record, walk
from lpcm_core.container.resources import parse_resource
from lpcm_core.errors import require
from lpcm_core.storage import Source


def _pieces(record: Record, known_resources: set[int]) -> Sequence[Piece]:
    """Packets are not decoded here, since restoring their file does that."""
    if record.type != records.Type.PACKETS:
        return [piece for piece, _ in read_plain_chunk(record)]
    chunk = PacketChunk.parse(record)
    require(chunk.coder in known_resources, "packets come before what they need")
    return chunk.pieces


def check_records(source: str | Path) -> None:
    """Every checksum, and the rules of order that a reader with the index never meets."""
    known: set[int] = set()
    sizes: Counter[int | str] = Counter()  # the scans of each track so far, and the bytes of each attachment
    gop: dict[int, Frame] = {}
    with closing(Source(source)) as file:
        for record in walk(file.read):
            if record.type in records.RESOURCES:
                known.add(parse_resource(record)[0])
            elif record.type in records.CHUNKS:
                for piece in _pieces(record, known):
                    require(piece.start == sizes[piece.path], "a piece of an attachment is out of place")
                    sizes[piece.path] += piece.size
            elif record.type == records.Type.FRAME:
                frame = parse_frame(record)
                first = next(iter(gop.values()), frame)
                require(
                    frame.resources <= known and set(frame.references) <= gop.keys(),
                    "a frame comes before what it needs",
                )
                place = (first.track, sizes[first.track], first.gop_size)
                require(
                    (frame.track, frame.gop_first, frame.gop_size) == place and frame.position not in gop,
                    "scans are missing",
                )
                gop[frame.position] = frame
                if len(gop) == frame.gop_size:
                    sizes[frame.track] += frame.gop_size
                    gop = {}
        require(not gop, "scans are missing")
        require(record.end == file.size, "bytes follow its footer")
