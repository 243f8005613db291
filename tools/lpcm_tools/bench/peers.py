"""LPCM and its peers behind one interface: a list of scans to bytes, and back to coordinates."""

import io
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np
import zstandard

from lpcm_core.clouds import fit_sensor
from lpcm_core.kit.lattice import find_lattice
from lpcm_core.kit.schema import AXES, flatten
from lpcm_core.reader import Reader
from lpcm_core.scans import Scan

from ..memory import encoded

FINEST_M = 0.001  # the grid of a peer that cannot keep floats, when no error is allowed


@dataclass(frozen=True)
class Codec:
    """`decode` is timed up to the codec's own arrays. `coordinates` turns one of them into (N, 3) metres."""

    name: str
    keeps: str
    encode: Callable[[Sequence[Scan]], list[Any]]
    decode: Callable[[list[Any]], list[Any]]
    coordinates: Callable[[Any, Scan], np.ndarray]
    ordered: bool = True


def _flat(scan: Scan) -> np.ndarray:
    return flatten(scan.points)[2]


def _finite(scan: Scan) -> tuple[np.ndarray, np.ndarray | slice]:
    """The points that a peer can hold, and which they are."""
    xyz = scan.xyz()
    kept = slice(None) if np.isfinite(xyz.sum()) else np.isfinite(xyz).all(axis=1)
    return xyz[kept], kept


def _grid_m(max_error: float) -> float:
    """The side of a cube whose corners are just within the bound of its centre."""
    return 2 * max_error / math.sqrt(3) or FINEST_M


def lpcm(first: Scan, name: str, **options: Any) -> Codec:
    """The sensor is fitted once, outside the timing, unless that needs a scale or a free order."""
    can_fit_ahead = first.track.scale == (1, 1, 1) and not options.get("reorder")
    sensor = fit_sensor(first.points, options.get("max_error")) if can_fit_ahead else None

    def encode(scans: Sequence[Scan]) -> list[bytes]:
        return [encoded(scans, sensor=sensor, **options)]

    def decode(blobs: list[bytes]) -> list[Scan]:
        with Reader(io.BytesIO(blobs[0]), options.get("workers")) as reader:
            return list(reader)

    return Codec(name, "all", encode, decode, lambda scan, _: scan.xyz(), not options.get("reorder"))


def laz(first: Scan, max_error: float) -> Codec:
    import laspy

    backend = laspy.LazBackend.Lazrs  # on one thread
    points = _flat(first)
    has_intensity = "intensity" in (points.dtype.names or ())
    lattice = find_lattice(points["intensity"]) if has_intensity and points.dtype["intensity"].kind == "f" else None
    intensity_step = lattice.step if lattice else 1

    def encode(scan: Scan) -> bytes:
        xyz, kept = _finite(scan)
        header = laspy.LasHeader(point_format=0, version="1.2")
        header.scales = [_grid_m(max_error)] * 3
        header.offsets = np.round(xyz[0], -3) if len(xyz) else [0, 0, 0]
        cloud = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(xyz), header=header))
        cloud.x, cloud.y, cloud.z = xyz.T
        if has_intensity:
            cloud.intensity = np.rint(_flat(scan)["intensity"][kept] / intensity_step).astype(np.uint16)
        file = io.BytesIO()
        cloud.write(file, do_compress=True, laz_backend=backend)
        return file.getvalue()

    def decode(blob: bytes) -> list[np.ndarray]:
        cloud = laspy.read(io.BytesIO(blob), laz_backend=backend)
        return [np.asarray(cloud[name]) for name in (*AXES, "intensity")]

    keeps = "xyz, intensity" if has_intensity else "xyz"
    return Codec("LAZ", keeps, _each(encode), _each(decode), lambda columns, _: np.column_stack(columns[:3]))


def draco(max_error: float) -> Codec:
    import DracoPy

    step = _grid_m(max_error)

    def encode(scan: Scan) -> bytes:
        xyz, _ = _finite(scan)
        extent = float(np.ptp(xyz, axis=0).max())
        bits = min(max(math.ceil(math.log2(extent / step + 2)), 1), 30)
        return DracoPy.encode(
            (xyz - xyz.min(axis=0)).astype(np.float32),
            quantization_bits=bits,
            quantization_range=step * (2**bits - 1),
            quantization_origin=[0, 0, 0],
            compression_level=10,
        )

    def coordinates(xyz: np.ndarray, scan: Scan) -> np.ndarray:
        original, _ = _finite(scan)
        return xyz + original.min(axis=0)

    decode = _each(lambda blob: DracoPy.decode(blob).points)
    return Codec("Draco 10", "xyz, no order", _each(encode), decode, coordinates, ordered=False)


def pcodec() -> Codec:
    """It codes each column by itself."""
    from pcodec import ChunkConfig, standalone

    column_counts: list[int] = []  # of the scans that were last encoded

    def compress(values: np.ndarray) -> bytes:
        type = values.dtype.newbyteorder("=") if values.itemsize > 1 else np.uint16  # it takes no single bytes
        return standalone.simple_compress(values.astype(type), ChunkConfig())

    def encode(scans: Sequence[Scan]) -> list[bytes]:
        column_counts[:] = [len(_names(scan)) for scan in scans]
        return [compress(_flat(scan)[name].ravel()) for scan in scans for name in _names(scan)]

    def decode(blobs: list[bytes]) -> list[list[np.ndarray]]:
        columns = map(standalone.simple_decompress, blobs)
        return [list(itertools.islice(columns, count)) for count in column_counts]

    def coordinates(columns: list[np.ndarray], scan: Scan) -> np.ndarray:
        return np.column_stack(columns[:3]) * scan.track.scale + np.array(scan.track.offset)

    return Codec("pcodec", "all", encode, decode, coordinates)


def _names(scan: Scan) -> list[str]:
    return [*AXES, *(name for name in _flat(scan).dtype.names or () if name not in AXES)]


def zstd() -> Codec:
    def coordinates(data: bytes, scan: Scan) -> np.ndarray:
        return Scan(np.frombuffer(data, _flat(scan).dtype), track=scan.track).xyz()

    encode = _each(lambda scan: zstandard.compress(_flat(scan).view(np.uint8).data, 3))
    return Codec("zstd 3", "all", encode, _each(zstandard.decompress), coordinates)


def _each(function: Callable[[Any], Any]) -> Callable[[Sequence[Any]], list[Any]]:
    return lambda items: [function(item) for item in items]


def missing_packages() -> list[str]:
    return [name for name in ("DracoPy", "pcodec") if not find_spec(name)]


def peers(first: Scan, max_error: float) -> list[Codec]:
    """The installed peers that suit a bound."""
    missing = missing_packages()
    found = [laz(first, max_error)]
    if "DracoPy" not in missing:
        found.append(draco(max_error))
    if not max_error and "pcodec" not in missing:
        found.append(pcodec())
    if not max_error:
        found.append(zstd())
    return found
