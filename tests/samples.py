"""Small inputs for the tests, and ways to compare what comes back."""

import functools
import io
from pathlib import Path

import numpy as np

import lpcm_core as lpcm
from lpcm_tools.simulator import SimulatedSensor, simulate_drive

SMALL = SimulatedSensor(lasers=16, firings=512, elevations_deg=(5, -20))
XYZI = np.dtype([(name, "<f4") for name in ("x", "y", "z", "intensity")])


@functools.cache
def drive(count=4, sensor=SMALL):
    return list(simulate_drive(count, sensor))


def scan():
    return drive()[0].points.copy()


def cloud(count=50, dtype=XYZI, seed=0):
    random, points = np.random.default_rng(seed), np.zeros(count, dtype)
    for name in points.dtype.names:
        points[name] = np.abs(random.normal(0, 20, points[name].shape)) % (1 if name == "intensity" else 100)
    return points


def written(scans, *arguments, **options):
    with lpcm.Writer(file := io.BytesIO(), *arguments, **options) as writer:
        for each in scans:
            writer.write_scan(each)
    return file.getvalue()


def read(blob, **options):
    with lpcm.Reader(io.BytesIO(blob), **options) as reader:
        return list(reader)


def raw(points):
    """Every byte of an array, padding too."""
    return np.ascontiguousarray(points.view(f"V{points.itemsize}")).tobytes()


def xyz(points):
    return lpcm.Scan(points).xyz()


def assert_exact(points, **options):
    blob = lpcm.compress(points, **options)
    back = lpcm.decompress(blob)
    assert (back.dtype, back.shape, raw(back)) == (points.dtype, points.shape, raw(points))
    return blob


def assert_within(points, bound, **options):
    blob = lpcm.compress(points, bound, **options)
    back = lpcm.decompress(blob)
    assert (back.dtype, back.shape) == (points.dtype, points.shape)
    before, after = xyz(points), xyz(back)
    movable = np.isfinite(before).all(axis=1) & before.any(axis=1)
    assert np.linalg.norm(before[movable] - after[movable], axis=1).max(initial=0) <= bound
    assert after[movable].any(axis=1).all()
    for name in points.dtype.names:
        fixed = ~movable if name in "xyz" else slice(None)
        assert raw(back.reshape(-1)[name][fixed]) == raw(points.reshape(-1)[name][fixed])
    return blob


def save(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else bytes(content))
    return path


def files(folder):
    return {
        path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")
    }
