"""The streams that a decoder meets every day: one for each preset, and for the usual kinds of input."""

import io
from collections.abc import Iterator

from lpcm_core.scans import Scan, Track
from lpcm_core.writer import Writer

from .editing import Stream, written
from .scenes import fitted, line, random_networks, sector, whole


def ordinary_streams() -> Iterator[Stream]:
    yield Stream("fast", written([whole()]), "beams, rans, lattice field", "container frames beams coders fields")
    bounded = written(sector(2), max_error=0.005, sensor=fitted())
    yield Stream("bounded", bounded, "beams, merged ranges, poses", "beams")
    yield Stream("cloud", written([line(500)]), "sequence, rans", "sequence")
    yield Stream("folder", _folder(), "tracks, attachments, sources, several GOPs", "container")
    with random_networks():
        best = written(sector(4), preset="best", coder="neural", sensor=fitted())
        paper = written(sector(3), preset="paper", sensor=fitted())
    yield Stream("best", best, "neural, pose-warp, ibp GOP", "neural networks predictors", full=True)
    yield Stream("paper", paper, "ppmd, plane-sphere, voxel-flow, ibi GOP", "predictors networks coders", full=True)


def _folder() -> bytes:
    """Two tracks and some attachments, interleaved."""
    file = io.BytesIO()
    with Writer(file, gop=2, workers=1) as writer:
        for number in range(3):
            header, trailer = b"VERSION 0.7\n" * 9, b"\0" * number
            scan = Scan(line(40 + number), f"a/{number}.pcd", header=header, trailer=trailer, track=Track("a"))
            writer.write_scan(scan)
            writer.write(line(30), track="b")
            writer.attach("notes.txt", b"line %d\n" % number)
            writer.attach(f"empty{number}/", b"")
            writer.flush()
    return file.getvalue()
