"""The experiments of the published scheme, on exact range images."""

import functools
import io
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lpcm_core.contracts import HOLE, Context, Role
from lpcm_core.errors import LpcmError
from lpcm_core.kit.poses import moved
from lpcm_core.kit.schema import AXES
from lpcm_core.registry import choose
from lpcm_core.scans import Scan, Track

from ..images import as_coded
from ..summary import summarise
from . import peers
from .measuring import measure, timed
from .octree import decode_octree, encode_octree

BYTE_CODERS = ("lz4", "zstd", "deflate", "brotli", "ppmd", "ppmd:gap=1")
BOUNDS_M = (0.002, 0.005, 0.01)
EVERY_SURFACE = "plane-sphere:always=true"
ABLATION = [
    ("no predictor", "none", "none"),
    ("planes", "plane-sphere:spheres=false", "none"),
    ("spheres", "plane-sphere:planes=false", "none"),
    ("every surface, paying or not", EVERY_SURFACE, "none"),
    ("plane-sphere", "plane-sphere", "none"),
    ("+ pose-warp", "plane-sphere", "pose-warp"),
    ("+ blend with zero flow", "plane-sphere", "voxel-flow:flow=false"),
    ("+ voxel-flow", "plane-sphere", "voxel-flow"),
]

type Table = Iterator[Sequence[object]]


def _plain(coder: Any, values: np.ndarray) -> int:
    """The size of integers as 32-bit words, folded, with like bytes side by side."""
    data = (values << 1 ^ values >> 31).astype("<u4").view(np.uint8).reshape(-1, 4).T.tobytes()
    if coder.decompress(blob := coder.compress(data), len(data)) != data:
        raise LpcmError("a byte coder did not give its input back")
    return len(blob)


def _guided(coder: Any, plane: np.ndarray, context: Context) -> int:
    if not np.array_equal(
        coder.decode(blob := coder.encode(plane, context), context)[context.mask], plane[context.mask]
    ):
        raise LpcmError("a coder did not give its plane back")
    return len(blob)


def byte_coders(scans: Sequence[Scan]) -> Table:
    """Bits a point of the range images alone, at 2 mm, in I-frames with every surface and in B-frames."""
    yield "coder", "frames", "no prediction", "guide subtracted", "neighbours", "neighbours and guides"
    seen = as_coded(scans, preset="paper", intra=EVERY_SURFACE, coder="rans", max_error=BOUNDS_M[0], fields=AXES)
    images = [(each.frame.kind, p, c) for each in seen for p, c in each.planes if c.role == Role.RANGE and c.grid]
    for name, kind in ((name, kind) for kind in "IB" for name in BYTE_CODERS):
        coder, sizes, count = choose("coder", name).instance, np.zeros(4), 0
        for plane, context in ((plane, context) for found, plane, context in images if found == kind):
            guide = np.where(context.guides[0] == HOLE, 0, context.guides[0]) if context.guides else 0
            sizes[:2] += [_plain(coder, values[context.mask]) for values in (plane, plane - guide)]
            sizes[2:] += [_guided(coder, plane, each) for each in (replace(context, guides=()), context)]
            count += plane[context.mask].size
        if count:
            yield name, kind, *(f"{8 * size / count:.3f}" for size in sizes)


def ablation(scans: Sequence[Scan]) -> Table:
    """Whole files of x, y, z at 2 mm."""
    yield "predictors", "bpp of frames", "of which side", "weights and tables, bytes"
    for name, intra, inter in ABLATION:
        codec = peers.lpcm(scans[0], name, preset="paper", intra=intra, inter=inter, max_error=BOUNDS_M[0], fields=AXES)
        codec.decode(blobs := codec.encode(scans))
        summary = summarise(io.BytesIO(blobs[0]), len(scans))
        track = summary.tracks[0]
        rates = (f"{8 * size / track.points:.4f}" for size in (track.bytes, track.streams.get("side", 0)))
        yield name, *rates, summary.bytes - track.bytes


def _octree(bound: float) -> peers.Codec:
    def encode(scans: Sequence[Scan]) -> list[bytes]:
        return [encode_octree(scans[0].points, 2 * bound / math.sqrt(3))]

    return peers.Codec("octree", "xyz", encode, lambda blobs: [decode_octree(blobs[0])], lambda xyz, _: xyz, False)


def merged_map(scans: Sequence[Scan]) -> Table:
    """Compressed size as a share of the scans' own bytes, for x, y, z."""
    yield "bound", "codec", "CR %", "bpp", "max error mm"
    xyz = np.concatenate([moved(scan.xyz(), np.eye(4) if scan.pose is None else scan.pose) for scan in scans])
    merged = [Scan(xyz[np.isfinite(xyz).all(axis=1)], track=Track())]
    share = 100 * len(merged[0].points) / 8 / sum(scan.points.nbytes for scan in scans)
    for bound in BOUNDS_M:
        rows = [measure(peers.lpcm(scans[0], "LPCM paper", preset="paper", max_error=bound, fields=AXES), scans)]
        if all(scan.pose is not None for scan in scans):
            draco = [codec for codec in peers.peers(merged[0], bound)[0] if not codec.ordered]
            rows += [measure(codec, merged) for codec in (*draco, _octree(bound))]
        yield from (
            (f"{1000 * bound:g} mm", r.codec, f"{r.bpp * share:.2f}", f"{r.bpp:.2f}", f"{r.max_error_mm:.2f}")
            for r in rows
        )


def frame_times(scans: Sequence[Scan]) -> Table:
    """On one core, lossless with every field. A B-frame's time is what it adds to a GOP of two I-frames."""
    yield "frame", "encode ms", "decode ms"
    codec, times = peers.lpcm(scans[0], "", preset="paper", workers=1), []
    for some in ([scans[0], scans[2]], scans[:3]) if len(scans) > 2 else ():
        blobs, encoding = timed(functools.partial(codec.encode, some), 2)
        times.append(1000 * np.array([encoding, timed(functools.partial(codec.decode, blobs), 2)[1]]))
    yield from (
        (kind, *(f"{ms:.0f}" for ms in each)) for kind, each in zip("IB", times and [times[0] / 2, times[1] - times[0]])
    )


EXPERIMENTS = (byte_coders, ablation, merged_map, frame_times)
