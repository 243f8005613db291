"""Tries each grouping of the points into lasers, and keeps the one whose cones are sharpest.

The search goes from cheap to dear, and stops as soon as the cones are as sharp as the coordinates' own rounding: each
guess with the sensor still and at the origin; the best of them with a motion or a mount; and then all of that again
from a mount that was searched for.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from lpcm_core.contracts import Cloud
from lpcm_core.kit.lattice import sample_of

from ..encoder.labels import Guess, among, returns_of
from ..encoder.locating import radii_of
from ..encoder.sweep_times import field_times, guessed_times
from ..encoder.tracking import tracked_sample
from ..motion import Motion, TimeSource, unmounted
from .by_laser import spread_sample
from .coherence import find_decimals
from .cones import Cones, moving_cones, still_cones, upright_mount
from .guesses import MOST_LASERS, by_elevation, guesses, spin_of, time_field
from .mounts import searched_mount

FEWEST_POINTS = 4096
FEWEST_A_LASER = 20  # points, on average
FEWEST_SAMPLED = 200
CONE_POINTS = 6000  # the sample that cones and motion are fitted on
ROUGHEST_M = 0.03  # cones with more noise than this are no lasers
HOPELESS_M = 3 * ROUGHEST_M  # and with more than this, no better mount will make them so
SURE_M = 1e-3  # cones with less, from a guess, need no search for a mount
GAIN = 0.75  # a motion or a mount must leave at most this share of the noise
UNGUESSED_PENALTY = 10  # a grouping by elevation looks sharp by its very making
MOUNT_PENALTY = 1.3  # a mount has more freedom to fit by chance


@dataclass(frozen=True, eq=False)
class Lasers:
    """A grouping of the points, and the cones it gives."""

    guess: Guess | None  # None if the points were grouped by elevation
    rows: np.ndarray  # of each point, or -1
    table: np.ndarray  # from the guess's groups to rows
    fit: Cones
    times: np.ndarray  # of each point, in sweeps
    time_field: str = ""

    @property
    def count(self) -> int:
        return self.fit.cones.shape[1]

    @property
    def roughness(self) -> float:
        """It grows with the count, since many small groups fit anything."""
        return self.fit.noise_m * self.count * (1 if self.guess else UNGUESSED_PENALTY)

    def measured(self, xyz: np.ndarray) -> np.ndarray:
        """The cloud's points with the mount and the motion undone."""
        return self.fit.measured(xyz, self.times)[0]

    def renumbered(self, new_rows: np.ndarray) -> Lasers:
        """`new_rows` has an entry for each of the rows."""
        lookup = np.append(new_rows, -1).astype(np.int32)
        return replace(self, rows=lookup[self.rows], table=lookup[self.table])


def find_lasers(cloud: Cloud, returns: np.ndarray) -> Lasers | None:
    xyz = among(cloud.xyz, returns)
    sharp_m = _rounding_noise(xyz)
    plain = _sharpest(cloud, _groupings(cloud, returns), sharp_m)
    found = [plain]
    if not plain or plain.fit.noise_m > max(sharp_m, SURE_M if plain.guess else 0):
        mounted = _sharpest(cloud, _mounted_groupings(cloud, returns, searched_mount(xyz)), sharp_m)
        found.append(mounted)
        is_promising = mounted and mounted.fit.noise_m < HOPELESS_M
        if mounted and is_promising and not (mounted.guess and mounted.fit.noise_m < 4 * sharp_m):
            # The refined mount may group the points better.
            found.append(_sharpest(cloud, _mounted_groupings(cloud, returns, mounted.fit.mount), sharp_m))

    def cost(lasers: Lasers) -> float:
        return lasers.roughness * (1 if lasers.fit.mount is None else MOUNT_PENALTY)

    return min((lasers for lasers in found if lasers and lasers.fit.noise_m < ROUGHEST_M), key=cost, default=None)


def _rounding_noise(xyz: np.ndarray) -> float:
    """The metres by which the coordinates were rounded: to decimals, or a few times over to float32."""
    decimals = find_decimals(xyz)
    last_place_m = float(np.median(np.abs(sample_of(xyz)).max(axis=0))) * 2.0**-23
    return max(0.5 / decimals if decimals else 0, 4 * last_place_m)


def _sharpest(cloud: Cloud, groupings: Iterator[Lasers], sharp_m: float) -> Lasers | None:
    """The first grouping that is sharp as it is, or else the least rough with whatever motion and mount help it."""
    rough = []
    for lasers in groupings:
        if lasers.fit.noise_m <= sharp_m:  # a mount is still polished: azimuths need it finer than cones show
            return lasers if lasers.fit.mount is None else _moved(lasers, cloud, sharp_m)
        rough.append(lasers)
    return _moved(min(rough, key=lambda lasers: lasers.roughness), cloud, sharp_m) if rough else None


def _groupings(cloud: Cloud, returns: np.ndarray) -> Iterator[Lasers]:
    for guess in guesses(cloud, returns):
        if lasers := _grouped(guess, np.where(returns, guess(cloud, returns), -1), cloud.xyz):
            yield lasers
    groups = np.full(len(returns), -1, np.int32)
    groups[returns] = by_elevation(among(cloud.xyz, returns))
    if np.count_nonzero(groups >= 0) > 0.3 * returns.sum() and (lasers := _grouped(None, groups, cloud.xyz)):
        yield lasers


def _mounted_groupings(cloud: Cloud, returns: np.ndarray, mount: np.ndarray | None) -> Iterator[Lasers]:
    if mount is None:
        return
    for lasers in _groupings(replace(cloud, xyz=unmounted(cloud.xyz, mount)), returns):
        yield replace(lasers, fit=replace(lasers.fit, mount=mount))


def _grouped(guess: Guess | None, groups: np.ndarray, xyz: np.ndarray) -> Lasers | None:
    """The groups that have points as rows, with their still cones; None if they cannot be lasers."""
    sizes = np.bincount(groups + 1, minlength=2)[1:]
    used = np.flatnonzero(sizes)
    if not 1 <= len(used) <= MOST_LASERS or sizes.sum() < max(FEWEST_POINTS / 2, FEWEST_A_LASER * len(used)):
        return None
    table = np.full(len(sizes) + 1, -1, np.int32)
    table[used] = np.arange(len(used))
    rows = table[groups]
    sample = tracked_sample(xyz, rows, CONE_POINTS // 2)
    if len(sample) < FEWEST_SAMPLED:
        return None
    fit = still_cones(xyz.take(sample, axis=1), rows[sample], len(used), rounds=3)
    return Lasers(guess, rows, table, fit, times=np.zeros(len(rows)))


def _moved(lasers: Lasers, cloud: Cloud, sharp_m: float) -> Lasers:
    """The simplest of still, moving, mounted, or both, that makes the cones about as sharp as any does."""
    sample = tracked_sample(cloud.xyz, lasers.rows, CONE_POINTS)
    if not len(sample):  # the points are far from the sensor's frame, and all near the cloud's own axis
        return lasers
    points, rows = cloud.xyz.take(sample, axis=1), lasers.rows[sample]
    field = time_field(cloud, lasers.guess)
    best, mount = lasers, lasers.fit.mount
    for is_mounted, time_source in _ways_to_move(lasers, has_time_field=bool(field)):
        if is_mounted and mount is None:
            mount = upright_mount(points, rows, lasers.count)
        if time_source == TimeSource.STORED:
            times = field_times(cloud, field)
        else:
            xyz = unmounted(cloud.xyz, mount)
            spin = spin_of(among(xyz, lasers.rows >= 0))
            times = guessed_times(xyz, lasers.rows, time_source or TimeSource.POINT_AZIMUTH, spin)
        start = replace(lasers.fit, mount=mount, motion=Motion.still(time_source) if time_source else None)
        fit = moving_cones(start, points, rows, times[sample])
        mount = fit.mount  # the next way starts from it
        if fit.noise_m < GAIN * best.fit.noise_m:
            best = replace(lasers, fit=fit, times=times, time_field=field)
        if best.fit.noise_m <= sharp_m:
            break
    return best


def _ways_to_move(lasers: Lasers, has_time_field: bool) -> Iterator[tuple[bool, TimeSource]]:
    """Whether there is a mount, and what tells the times; the simplest first."""
    is_in_time_order = np.mean(np.diff(lasers.rows[lasers.rows >= 0]) != 0) > 0.2  # the lasers take turns
    sources = [TimeSource.POINT_AZIMUTH]
    if has_time_field:
        sources.append(TimeSource.STORED)
    if is_in_time_order:
        sources.append(TimeSource.FIRING_AZIMUTH)
    if lasers.fit.mount is None:
        yield from ((False, source) for source in sources)
    yield True, TimeSource.NONE
    if is_in_time_order:  # then the firings tell the times better than an azimuth in a frame that is not yet known
        sources.remove(TimeSource.POINT_AZIMUTH)
    yield from ((True, source) for source in sources)


def merged(lasers: Lasers, measured: np.ndarray) -> Lasers:
    """Groups that lie on one cone are one laser, such as its two echoes. The largest of them keeps its cone."""
    groups = lasers.rows + 1  # 0 for the points of no laser
    sample = spread_sample(groups, lasers.count + 1, 16)[1:]
    points = measured[:, sample, None]
    slopes, intercepts = lasers.fit.cones
    misses_m = np.abs(points[2] - radii_of(points) * slopes - intercepts)  # (groups, points, cones)
    is_near = misses_m < np.clip(3 * lasers.fit.noise_m, 1e-5, 1.2e-3)

    was_fitted = (slopes != 0) | (intercepts != 0)
    lies_on = (is_near.mean(axis=1) > 0.8) & was_fitted
    lies_on |= lies_on.T | np.eye(lasers.count, dtype=bool)
    hosts = (lies_on * np.bincount(groups)[1:]).argmax(axis=1)
    kept, new_rows = np.unique(hosts, return_inverse=True)
    return replace(lasers.renumbered(new_rows), fit=replace(lasers.fit, cones=lasers.fit.cones[:, kept]))


def moved_origin(xyz: np.ndarray) -> np.ndarray | None:
    """The point that stands for no return, in a cloud that was moved to another frame with its (0, 0, 0) points."""
    points, counts = np.unique(sample_of(xyz), axis=1, return_counts=True)
    commonest = points[:, counts.argmax()]
    is_common = counts.max() > 0.01 * counts.sum() + 3
    return commonest if is_common and returns_of(commonest[:, None]).all() else None


def mounted_at(lasers: Lasers, origin: np.ndarray) -> Lasers:
    """The same lasers with their frame's origin at a point, if that is on their axis."""
    mount = np.eye(3, 4) if lasers.fit.mount is None else lasers.fit.mount
    off_axis_m = np.abs(mount[:, :2].T @ (origin - mount[:, 3])).max()
    if not off_axis_m < 1e-4 + 10 * lasers.fit.noise_m:
        return lasers
    return replace(lasers, fit=replace(lasers.fit, mount=np.column_stack([mount[:, :3], origin])))
