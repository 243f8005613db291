"""Guesses which points share a laser: from a field, from the order of the points, or from their elevations alone."""

from collections.abc import Iterator

import numpy as np

from lpcm_core.contracts import Cloud
from lpcm_core.kit import limits
from lpcm_core.kit.lattice import sample_of
from lpcm_core.kit.statistics import quantile

from ..encoder.labels import ByField, ByIndex, ByRuns, Guess, among
from ..encoder.locating import radii_of
from ..motion import azimuth_turns

MOST_LASERS = limits.GRID_ROWS // 2
USUAL_LASER_COUNTS = range(8, 257, 8)
LASER_GAP = np.radians(0.025)  # between the elevations of two lasers, at least
APEX_SAMPLE = 2000
TIME_LAG = 64  # points: so far on, a time has grown even where a whole firing shares one
FEWEST_TIMES = 128  # distinct values in a sample


def guesses(cloud: Cloud, returns: np.ndarray) -> Iterator[Guess]:
    """Groupings that may be the lasers, the likeliest first."""
    for name, values in cloud.hints.items():
        distinct = np.unique(sample_of(values, 4096))
        if 2 <= len(distinct) <= MOST_LASERS and distinct[0] >= 0 and (distinct == np.rint(distinct)).all():
            yield ByField(name)

    period = _period(np.where(returns, cloud.xyz[2] / radii_of(cloud.xyz), np.nan).astype(np.float32))
    if period > 1:
        yield ByIndex(period, by_firing=True)
        return

    spin = spin_of(among(cloud.xyz, returns))
    first_azimuth = float(azimuth_turns(cloud.xyz[:, [returns.argmax()]].copy())[0])
    for seam in (0.0, 0.5, first_azimuth):
        yield ByRuns(spin, seam)

    if not returns.all():  # it has points with no return, so it may be organised
        for lasers in USUAL_LASER_COUNTS:
            if len(cloud) % lasers == 0:
                yield ByIndex(lasers, by_firing=False)


def spin_of(xyz: np.ndarray) -> int:
    """The sign of the change of azimuth along the order of the points."""
    every_64th = sample_of(xyz, max(xyz.shape[1] // 64, 1))
    steps = np.diff(azimuth_turns(np.ascontiguousarray(every_64th)))
    return 1 if np.median(steps - np.rint(steps)) >= 0 else -1


def time_field(cloud: Cloud, guess: Guess | None) -> str:
    """The name of the last field that grows along the order of the points and is not the guess's; or ""."""
    earlier = sample_of(np.arange(len(cloud) - TIME_LAG))
    for name, values in reversed(dict(cloud.hints).items()):
        grows = np.mean(values[earlier + TIME_LAG] >= values[earlier]) > 0.9
        if guess != ByField(name) and grows and len(np.unique(values[earlier])) > FEWEST_TIMES:
            return name
    return ""


def _period(slopes: np.ndarray) -> int:
    """The shortest lag at which the points' slopes repeat about as well as at any. NaN is no return."""
    lags = np.arange(1, MOST_LASERS + 1)
    starts = sample_of(np.flatnonzero(np.isfinite(slopes[:-MOST_LASERS])), 256)
    changes = np.abs(slopes.take(starts[:, None] + lags) - slopes[starts, None])
    counts = np.maximum(np.isfinite(changes).sum(axis=0), 1)
    typical = np.nansum(np.minimum(changes, 0.02), axis=0) / counts  # any other laser is as wrong as the next
    return int(lags[np.argmax(typical <= 1.5 * typical.min() + 1e-5)])


def by_elevation(xyz: np.ndarray) -> np.ndarray:
    """Groups of points at one elevation from a common apex, and -1 for points between them."""
    radii = radii_of(xyz)
    radial, height = _common_apex(sample_of(radii, APEX_SAMPLE), sample_of(xyz[2], APEX_SAMPLE))
    elevations = np.arctan2((xyz[2] - height).astype(np.float32), (radii - radial).astype(np.float32))
    order = _rising_order(elevations)
    rising = elevations[order]

    spans = rising[4:] - rising[:-4]  # of each point and two to each side
    dense = np.flatnonzero(spans < min(LASER_GAP / 2, 30 * quantile(spans, 0.75) + 1e-6)) + 2
    starts_group = np.diff(rising[dense], prepend=rising[dense[:1]]) > LASER_GAP
    groups = np.full(len(order), -1, np.int32)
    groups[order[dense]] = np.cumsum(starts_group)
    return groups


def _rising_order(angles: np.ndarray) -> np.ndarray:
    """`np.argsort` to within a nanoradian. Sorting integers that end in their index is several times as quick."""
    keys = (np.nan_to_num(angles) * np.float32(2**29)).astype(np.int64) << 32 | np.arange(len(angles))
    return np.sort(keys) & 0xFFFFFFFF


def _common_apex(radii: np.ndarray, z: np.ndarray) -> np.ndarray:
    """The (radius, height) from which the elevations look sharpest: a scan of heights, then a pattern search."""

    radii, z = radii.astype(np.float32), z.astype(np.float32)

    def sharpest(apexes: np.ndarray, width: float) -> np.ndarray:
        """The one of (k, 2) whose slopes have the least entropy, from the gaps between them.

        Gaps below `width` count alike.
        """
        radial, height = apexes.T.astype(np.float32)[:, :, None]
        slopes = np.sort((z - height) / (radii - radial))
        return apexes[np.nan_to_num(np.log(np.diff(slopes) + width).sum(axis=1), nan=np.inf).argmin()]

    apex = sharpest(np.column_stack([np.zeros(51), np.linspace(-0.25, 0.25, 51)]), 1e-4)
    moves = np.array([(4 * radial, height) for radial in (0, -1, 1) for height in (0, -1, 1)])  # a radius tells less
    for step_m in (0.01 / 2**halvings for halvings in range(6)):
        for _ in range(3):
            apex, before = sharpest(apex + step_m * moves, step_m / 100), apex
            if (apex == before).all():
                break
    return apex
