"""Tries each grouping of the points into lasers, and keeps the one whose cones are sharpest."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from lpcm_core.contracts import Cloud
from lpcm_core.kit.lattice import sample_of

from ..encoder.labels import Guess, returns_of
from ..encoder.placing import field_moments, first_moments, tracked_sample
from ..motion import Motion, TimeSource, unmounted
from .cones import Cones, moving_cones, still_cones, upright_mount
from .lasers import MOST_LASERS, by_elevation, guesses, spin_of, time_field
from .lattices import by_row, find_decimals
from .mounts import searched_mount

FEWEST_POINTS = 4096
CONE_POINTS = 6000  # the sample that cones and motion are fitted on
ROUGHEST = 0.03  # metres: cones with more noise than this are no lasers


@dataclass(frozen=True, eq=False)
class Lasers:
    """A grouping of the points, and the cones it gives."""

    guess: Guess | None
    rows: np.ndarray  # of each point, or -1
    table: np.ndarray  # from the guess's groups to rows
    fit: Cones
    moments: np.ndarray
    time_field: str = ""

    @property
    def count(self) -> int:
        return self.fit.cones.shape[1]

    @property
    def roughness(self) -> float:
        """A grouping by elevation looks sharp by its very making, and many small groups fit anything."""
        return self.fit.noise * self.count * (1 if self.guess else 10)


def _grouped(guess: Guess | None, groups: np.ndarray, xyz: np.ndarray) -> Lasers | None:
    sizes = np.bincount(groups + 1, minlength=2)[1:]
    kept = np.flatnonzero(sizes)
    if not 1 <= len(kept) <= MOST_LASERS or sizes.sum() < max(FEWEST_POINTS / 2, 20 * len(kept)):
        return None
    table = np.full(len(sizes) + 1, -1, np.int32)
    table[kept] = np.arange(len(kept))
    rows = table[groups]
    sample = tracked_sample(xyz, rows, CONE_POINTS // 2)
    if len(sample) < 200:
        return None
    return Lasers(
        guess, rows, table, still_cones(xyz.take(sample, axis=1), rows[sample], len(kept), 3), np.zeros(len(rows))
    )


def _elevation_groups(xyz: np.ndarray, returns: np.ndarray) -> np.ndarray:
    groups = np.full(len(returns), -1, np.int32)
    groups[returns] = by_elevation(np.compress(returns, xyz, axis=1))
    return groups if np.count_nonzero(groups >= 0) > 0.3 * returns.sum() else np.full_like(groups, -1)


def _groupings(cloud: Cloud, returns: np.ndarray) -> Iterator[Lasers | None]:
    for guess in guesses(cloud, returns):
        yield _grouped(guess, np.where(returns, guess(cloud, returns), -1), cloud.xyz)
    yield _grouped(None, _elevation_groups(cloud.xyz, returns), cloud.xyz)


def _moved(lasers: Lasers, cloud: Cloud, sharp: float) -> Lasers:
    """The simplest of still, moving, mounted, or both, that makes the cones about as sharp as any does."""
    sample = tracked_sample(cloud.xyz, lasers.rows, CONE_POINTS)
    points, rows = cloud.xyz.take(sample, axis=1), lasers.rows[sample]
    timed, field = np.mean(np.diff(lasers.rows[lasers.rows >= 0]) != 0) > 0.2, time_field(cloud, lasers.guess)
    clocks = [TimeSource.POINT_AZIMUTH] + [TimeSource.STORED] * bool(field) + [TimeSource.FIRING_AZIMUTH] * bool(timed)
    tries = [(False, time_source) for time_source in clocks] * (lasers.fit.mount is None)
    best, mount = lasers, lasers.fit.mount
    for mounted, time_source in [
        *tries,
        (True, TimeSource.NONE),
        *((True, time_source) for time_source in clocks[int(timed) :]),
    ]:
        if best.fit.noise <= sharp:
            break
        if mounted and mount is None:
            mount = upright_mount(points, rows, lasers.count)
        xyz = unmounted(cloud.xyz, mount)
        spin = spin_of(np.compress(lasers.rows >= 0, xyz, axis=1))
        stored = time_source == TimeSource.STORED
        moments = (
            field_moments(cloud, field) if stored else first_moments(xyz, lasers.rows, time_source or clocks[0], spin)
        )
        motion = Motion(time_source, np.zeros((2, 6))) if time_source else None
        fit = moving_cones(replace(lasers.fit, mount=mount, motion=motion), points, rows, moments[sample])
        mount = fit.mount
        if fit.noise < 0.75 * best.fit.noise:
            best = replace(lasers, fit=fit, moments=moments, time_field=field)
    return best


def _sharpest(cloud: Cloud, groupings: Iterator[Lasers | None], sharp: float) -> Lasers | None:
    found = []
    for lasers in filter(None, groupings):
        if lasers.fit.noise <= sharp:
            return lasers
        found.append(lasers)
    return _moved(min(found, key=lambda lasers: lasers.roughness), cloud, sharp) if found else None


def _mounted_groupings(cloud: Cloud, returns: np.ndarray, mount: np.ndarray | None) -> Iterator[Lasers | None]:
    xyz = unmounted(cloud.xyz, mount)
    for lasers in filter(None, _groupings(replace(cloud, xyz=xyz), returns) if mount is not None else ()):
        yield replace(lasers, fit=replace(lasers.fit, mount=mount))


def find_lasers(cloud: Cloud, returns: np.ndarray) -> Lasers | None:
    xyz = np.compress(returns, cloud.xyz, axis=1)
    decimals = find_decimals(xyz)
    last_place = float(np.median(np.abs(sample_of(xyz)).max(axis=0))) * 2.0**-23
    sharp = max(0.5 / decimals if decimals else 0, last_place)
    found = [_sharpest(cloud, _groupings(cloud, returns), sharp)]
    if not found[0] or found[0].fit.noise > max(sharp, 1e-3 if found[0].guess else 0):
        found.append(first := _sharpest(cloud, _mounted_groupings(cloud, returns, searched_mount(xyz)), sharp))
        if first and not (first.guess and first.fit.noise < 4 * sharp):  # the refined mount may group the points better
            found.append(_sharpest(cloud, _mounted_groupings(cloud, returns, first.fit.mount), sharp))
    usable = [lasers for lasers in found if lasers and lasers.fit.noise < ROUGHEST]
    return min(usable, key=lambda lasers: lasers.roughness * (1 if lasers.fit.mount is None else 1.3), default=None)


def merged(lasers: Lasers, measured: np.ndarray) -> Lasers:
    """Groups that lie on one cone are one laser, such as its two echoes."""
    groups = lasers.rows + 1  # 0 for the points of no laser
    sizes, (x, y, z) = np.bincount(groups)[1:], measured[:, by_row(groups, lasers.count + 1, 16)[1:], None]
    slopes, intercepts = lasers.fit.cones
    near = np.abs(z - np.hypot(x, y) * slopes - intercepts) < np.clip(3 * lasers.fit.noise, 1e-5, 1.2e-3)
    hosts = (near.mean(axis=1) > 0.8) & ((slopes != 0) | (intercepts != 0))  # 0, 0 is a cone that was not fitted
    hosts |= hosts.T | np.eye(lasers.count, dtype=bool)
    kept, rows = np.unique((hosts * sizes).argmax(axis=1), return_inverse=True)
    rows, fit = np.append(rows, -1).astype(np.int32), replace(lasers.fit, cones=lasers.fit.cones[:, kept])
    return replace(lasers, rows=rows[lasers.rows], table=rows[lasers.table], fit=fit)


def moved_void(xyz: np.ndarray) -> np.ndarray | None:
    """The point that stands for no return, in a cloud that was moved to another frame with its (0, 0, 0) points."""
    points, counts = np.unique(sample_of(xyz), axis=1, return_counts=True)
    commonest = points[:, counts.argmax()]
    return commonest if counts.max() > 0.01 * counts.sum() + 3 and returns_of(commonest[:, None]).all() else None


def mounted_at(lasers: Lasers, origin: np.ndarray) -> Lasers:
    """The same lasers with their frame's origin at a point, if that is on their axis."""
    mount = np.eye(3, 4) if lasers.fit.mount is None else lasers.fit.mount
    aside = np.abs(mount[:, :2].T @ (origin - mount[:, 3])).max()
    moved = replace(lasers.fit, mount=np.column_stack([mount[:, :3], origin]))
    return replace(lasers, fit=moved) if aside < 1e-4 + 10 * lasers.fit.noise else lasers
