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
from lpcm_core.kit.poses import transformed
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


def _plain_size(coder: Any, values: np.ndarray) -> int:
    """The size of integers as 32-bit words, folded, with like bytes side by side."""
    folded = (values << 1) ^ (values >> 31)
    data = folded.astype("<u4").view(np.uint8).reshape(-1, 4).T.tobytes()
    blob = coder.compress(data)
    if coder.decompress(blob, len(data)) != data:
        raise LpcmError("a byte coder did not give its input back")
    return len(blob)


def _predicted_size(coder: Any, plane: np.ndarray, context: Context) -> int:
    blob = coder.encode(plane, context)
    if not np.array_equal(coder.decode(blob, context)[context.mask], plane[context.mask]):
        raise LpcmError("a coder did not give its plane back")
    return len(blob)


def _sizes(coder: Any, plane: np.ndarray, context: Context) -> list[int]:
    """Under each prediction of `byte_coders`."""
    guide = np.where(context.guides[0] == HOLE, 0, context.guides[0]) if context.guides else 0
    return [
        _plain_size(coder, plane[context.mask]),
        _plain_size(coder, (plane - guide)[context.mask]),
        _predicted_size(coder, plane, replace(context, guides=())),
        _predicted_size(coder, plane, context),
    ]


def byte_coders(scans: Sequence[Scan]) -> Table:
    """Bits a point of the range images alone, at 2 mm, in I-frames with every surface and in B-frames."""
    yield "coder", "frames", "no prediction", "guide subtracted", "neighbours", "neighbours and guides"
    images: dict[str, list[tuple[np.ndarray, Context]]] = {"I": [], "B": []}
    for seen in as_coded(scans, preset="paper", intra=EVERY_SURFACE, coder="rans", max_error=BOUNDS_M[0], fields=AXES):
        ranges = [(plane, context) for plane, context in seen.planes if context.role == Role.RANGE and context.grid]
        images[seen.frame.kind] += ranges
    for kind, own in images.items():
        count = sum(plane[context.mask].size for plane, context in own)
        if not count:
            continue
        for name in BYTE_CODERS:
            coder = choose("coder", name).instance
            sizes = np.sum([_sizes(coder, plane, context) for plane, context in own], axis=0)
            yield name, kind, *(f"{8 * size / count:.3f}" for size in sizes)


def ablation(scans: Sequence[Scan]) -> Table:
    """Whole files of x, y, z at 2 mm."""
    yield "predictors", "bpp of frames", "of which side", "weights and tables, bytes"
    for name, intra, inter in ABLATION:
        codec = peers.lpcm(scans[0], name, preset="paper", intra=intra, inter=inter, max_error=BOUNDS_M[0], fields=AXES)
        blobs = codec.encode(scans)
        codec.decode(blobs)  # which checks every scan's hash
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
    xyz = np.concatenate([transformed(scan.xyz(), np.eye(4) if scan.pose is None else scan.pose) for scan in scans])
    merged = [Scan(xyz[np.isfinite(xyz).all(axis=1)], track=Track())]
    percent_a_bpp = 100 * len(merged[0].points) / 8 / sum(scan.points.nbytes for scan in scans)
    for bound in BOUNDS_M:
        rows = [measure(peers.lpcm(scans[0], "LPCM paper", preset="paper", max_error=bound, fields=AXES), scans)]
        if all(scan.pose is not None for scan in scans):
            draco = [codec for codec in peers.peers(merged[0], bound) if not codec.ordered]
            rows += [measure(codec, merged) for codec in (*draco, _octree(bound))]
        for row in rows:
            sizes = f"{row.bpp * percent_a_bpp:.2f}", f"{row.bpp:.2f}"
            yield f"{1000 * bound:g} mm", row.codec, *sizes, f"{row.max_error_mm:.2f}"


def frame_times(scans: Sequence[Scan]) -> Table:
    """On one core, lossless with every field. A B-frame's time is what it adds to a GOP of two I-frames."""
    yield "frame", "encode ms", "decode ms"
    if len(scans) < 3:
        return
    codec = peers.lpcm(scans[0], "", preset="paper", workers=1)

    def milliseconds(some: Sequence[Scan]) -> np.ndarray:
        blobs, encoding_s = timed(functools.partial(codec.encode, some), patience_s=2)
        _, decoding_s = timed(functools.partial(codec.decode, blobs), patience_s=2)
        return 1000 * np.array([encoding_s, decoding_s])

    ends, with_middle = milliseconds([scans[0], scans[2]]), milliseconds(scans[:3])
    yield "I", *(f"{ms:.0f}" for ms in ends / 2)
    yield "B", *(f"{ms:.0f}" for ms in with_middle - ends)


EXPERIMENTS = (byte_coders, ablation, merged_map, frame_times)
