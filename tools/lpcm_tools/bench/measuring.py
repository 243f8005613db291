"""Times a codec on some scans, and checks what it gives back."""

import itertools
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from lpcm_core.errors import LpcmError
from lpcm_core.kit.schema import flatten, select
from lpcm_core.scans import Scan

from ..evaluation import nearest_distances
from ..files.inputs import read_scans
from . import peers
from .peers import Codec

PATIENCE_S = 0.6  # a quick run is repeated for about this long, and its best time counts
CHECKED_SCANS = 2  # of a codec that loses the order, since that check is slow
MOST_RUNS = 200
HUGE_VALUES = 1 << 23  # with more, one scan is enough to warm a codec up


@dataclass(frozen=True)
class Row:
    codec: str
    keeps: str
    bound_mm: float
    bpp: float
    ratio: float
    max_error_mm: float
    encode_ms: float  # a scan
    decode_ms: float


def timed[Result](function: Callable[[], Result], patience_s: float = PATIENCE_S) -> tuple[Result, float]:
    times: list[float] = []
    while len(times) < MOST_RUNS and (not times or sum(times) < patience_s):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return result, min(times)


def sample_scans(
    input: str | Path, count: int, fields: Sequence[str] | None, track: str | None, poses: str | None
) -> list[Scan]:
    """The first scans of an input's first track, without their files' names and headers."""
    scans = [scan for scan in itertools.islice(read_scans(input, track, poses), count) if scan.points.size]
    if not scans:
        raise LpcmError(f"{input} has no points")
    scans = [replace(scan, name="", header=b"", trailer=b"") for scan in scans if scan.track == scans[0].track]
    if fields is None:
        return scans
    flat = [flatten(scan.points) for scan in scans]
    return [replace(scan, points=select(points, schema.only(fields))) for scan, (schema, _, points) in zip(scans, flat)]


def _error(codec: Codec, decoded: Any, scan: Scan) -> float:
    before, after = (xyz[np.isfinite(xyz).all(axis=1)] for xyz in (scan.xyz(), codec.coordinates(decoded, scan)))
    if codec.ordered:
        return float(np.linalg.norm(before - after, axis=1).max(initial=0))
    return max(float(distances.max(initial=0)) for distances in nearest_distances(before, after))


def measure(codec: Codec, scans: Sequence[Scan], bound: float = 0.0) -> Row:
    is_huge = sum(scan.points.size for scan in scans) >= HUGE_VALUES
    codec.decode(codec.encode(scans[:1] if is_huge else scans[:3]))  # compiles
    blobs, encoding_s = timed(lambda: codec.encode(scans))
    decoded, decoding_s = timed(lambda: codec.decode(blobs))

    pairs = list(zip(decoded, scans, strict=True))
    checked = pairs if codec.ordered else pairs[:CHECKED_SCANS]
    size = sum(map(len, blobs))
    points = sum(int(np.isfinite(scan.xyz()).all(axis=1).sum()) for scan in scans)
    return Row(
        codec=codec.name,
        keeps=codec.keeps,
        bound_mm=1000 * bound,
        bpp=8 * size / max(points, 1),
        ratio=sum(scan.points.nbytes for scan in scans) / size,
        max_error_mm=1000 * max(_error(codec, back, scan) for back, scan in checked),
        encode_ms=1000 * encoding_s / len(scans),
        decode_ms=1000 * decoding_s / len(scans),
    )


def compare(scans: Sequence[Scan], presets: Sequence[str], bounds: Sequence[float], **options: Any) -> Iterator[Row]:
    """Each preset and each peer at each bound, in memory. `options` are those of `Writer`."""
    plugins = [str(options[name]) for name in ("intra", "inter", "coder") if options.get(name)]
    for bound in bounds:
        for preset in presets:
            name = " ".join(["LPCM", preset, *plugins])
            yield measure(peers.lpcm(scans[0], name, preset=preset, max_error=bound, **options), scans, bound)
        for codec in peers.peers(scans[0], bound):
            yield measure(codec, scans, bound)
    if missing := peers.missing_packages():
        logging.getLogger("lpcm").warning("%s left out; to add: pip install 'lpcm[bench]'", " and ".join(missing))
