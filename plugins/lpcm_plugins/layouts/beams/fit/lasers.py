"""Guesses which points share a laser."""

from collections.abc import Iterator

import numpy as np

from lpcm_core.contracts import Cloud
from lpcm_core.kit import limits
from lpcm_core.kit.lattice import sample_of

from ..encoder.labels import ByField, ByIndex, ByRuns, Guess
from ..motion import azimuth_turns

MOST_LASERS = limits.GRID_ROWS // 2
GAP = np.radians(0.025)  # between the elevations of two lasers, at least


def spin_of(xyz: np.ndarray) -> int:
    """The sign of the change of azimuth along the order of the points."""
    turns = azimuth_turns(np.ascontiguousarray(sample_of(xyz, max(xyz.shape[1] // 64, 1))))
    steps = np.diff(turns)
    return 1 if np.median(steps - np.rint(steps)) >= 0 else -1


def _period(elevations: np.ndarray) -> int:
    """The shortest lag at which the elevations repeat."""
    starts = sample_of(np.flatnonzero(np.isfinite(elevations[:-MOST_LASERS])), 256)
    changes = np.abs(elevations[starts[:, None] + np.arange(1, MOST_LASERS + 1)] - elevations[starts, None])
    typical = np.nansum(np.minimum(changes, 0.02), axis=0) / np.maximum(np.isfinite(changes).sum(axis=0), 1)
    return int(np.argmax(typical <= 1.5 * typical.min() + 1e-5)) + 1


def guesses(cloud: Cloud, returns: np.ndarray) -> Iterator[Guess]:
    """Groupings that may be the lasers, the likeliest first."""
    for name, values in cloud.hints.items():
        distinct = np.unique(sample_of(values, 4096))
        if 2 <= len(distinct) <= MOST_LASERS and distinct[0] >= 0 and (distinct == np.rint(distinct)).all():
            yield ByField(name)
    x, y, z = cloud.xyz
    if (period := _period(np.where(returns, z / np.sqrt(x * x + y * y), np.nan))) > 1:
        yield ByIndex(period, by_firing=True)
        return
    first = float(azimuth_turns(cloud.xyz[:, [returns.argmax()]].copy())[0])
    spin = spin_of(np.compress(returns, cloud.xyz, axis=1))
    yield from (ByRuns(spin, seam) for seam in (0.0, 0.5, first))
    if not returns.all():
        yield from (ByIndex(lasers, False) for lasers in range(8, 257, 8) if len(cloud) % lasers == 0)


def time_field(cloud: Cloud, guess: Guess | None) -> str:
    """The name of a field that grows along the order of the points, or ""."""
    pairs = sample_of(np.arange(len(cloud) - 64))
    for name, values in reversed(dict(cloud.hints).items()):
        later = np.mean(values[pairs + 64] >= values[pairs])
        if guess != ByField(name) and later > 0.9 and len(np.unique(values[pairs])) > 128:
            return name
    return ""


def _sharpness(flat: np.ndarray, z: np.ndarray, apex: np.ndarray, width: float) -> float:
    slopes = np.sort((z - apex[1]) / (flat - apex[0]))
    return float(np.log(np.diff(slopes) + width).sum())


def common_apex(flat: np.ndarray, z: np.ndarray) -> np.ndarray:
    """The point (radial, height) from which the elevations of the points look sharpest."""
    flat, z = sample_of(flat, 2000), sample_of(z, 2000)
    heights = np.linspace(-0.25, 0.25, 51)
    apex = min((np.array([0, height]) for height in heights), key=lambda apex: _sharpness(flat, z, apex, 1e-4))
    moves = np.array([(4 * radial, height) for radial in (0, -1, 1) for height in (0, -1, 1)])
    for step in np.repeat(0.01 / 2.0 ** np.arange(6), 3):
        apex = min(apex + step * moves, key=lambda apex: _sharpness(flat, z, apex, step / 100))
    return apex


def by_elevation(xyz: np.ndarray) -> np.ndarray:
    """Groups of points at one elevation from a common apex, and -1 for points between them."""
    flat = np.hypot(xyz[0], xyz[1])
    radial, height = common_apex(flat, xyz[2])
    elevations = np.arctan2(xyz[2] - height, flat - radial)
    order = np.argsort(elevations)
    rising = elevations[order]
    spans = rising[4:] - rising[:-4]
    dense = np.flatnonzero(spans < min(GAP / 2, 30 * np.quantile(spans, 0.75) + 1e-6)) + 2
    groups = np.full(len(order), -1, np.int32)
    groups[order[dense]] = np.cumsum(np.diff(rising[dense], prepend=rising[dense[:1]]) > GAP)
    return groups
