"""The whole fit, step by step: lasers, cones, lattices, rounding, firings."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from lpcm_core.contracts import Cloud
from lpcm_core.lattice import sample_of

from ..labels import Guess, Labeller, returns_of
from ..model import CONSTANTS, COS, HEIGHT, OFFSET, PHASE, RADIAL, SIDE, SIN, Model
from ..motion import Clock, Motion, firing_moments, unmounted
from ..placing import Habits, first_moments, sight, tracked_sample
from ..rays import cones_of, locate, nearest_cones
from ..tracking import YAW_RATE, grid_errors, refined, track
from .cones import Cones, moving_cones, still_cones, upright_mount
from .lasers import MOST_LASERS, by_elevation, guesses, spin_of
from .lattices import find_decimals, find_turn, polished, with_azimuths, with_ranges
from .pattern import patterns
from .recipe import from_apex, with_recipe

FEWEST_POINTS = 4096
CONE_POINTS = 6000  # the sample that cones and motion are fitted on
LATTICE_POINTS = 40_000
ROUGHEST = 0.03  # metres: cones with more noise than this are no lasers
FREE_TURN = 36_000  # azimuth steps for a sensor that has none of its own


@dataclass(frozen=True, eq=False)
class _Lasers:
    """A grouping of the points, and the cones it gives."""

    guess: Guess | None
    rows: np.ndarray  # of each point, or -1
    table: np.ndarray  # from the guess's groups to rows
    fit: Cones
    moments: np.ndarray

    @property
    def count(self) -> int:
        return self.fit.cones.shape[1]


def _grouped(guess: Guess | None, groups: np.ndarray, xyz: np.ndarray) -> _Lasers | None:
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
    return _Lasers(
        guess, rows, table, still_cones(xyz.take(sample, axis=1), rows[sample], len(kept), 3), np.zeros(len(rows))
    )


def _groupings(cloud: Cloud, returns: np.ndarray, spin: int) -> Iterator[_Lasers | None]:
    for guess in guesses(cloud, returns, spin):
        yield _grouped(guess, np.where(returns, guess(cloud, returns), -1), cloud.xyz)
    groups = np.full(len(cloud), -1, np.int32)
    groups[returns] = by_elevation(np.compress(returns, cloud.xyz, axis=1))
    if np.count_nonzero(groups >= 0) > 0.3 * returns.sum():
        yield _grouped(None, groups, cloud.xyz)


def _moved(lasers: _Lasers, xyz: np.ndarray, spin: int, sharp: float) -> _Lasers:
    """The simplest of still, moving, mounted, or both, that makes the cones about as sharp as any does."""
    sample = tracked_sample(xyz, lasers.rows, CONE_POINTS)
    points, rows = xyz.take(sample, axis=1), lasers.rows[sample]
    timed = np.mean(np.diff(lasers.rows[lasers.rows >= 0]) != 0) > 0.2
    best, mount = lasers, None
    for mounted, clock in [(0, 1), (0, 2), (1, 0), (1, 2 if timed else 1)]:
        if best.fit.noise <= sharp or (clock == Clock.FIRING_AZIMUTH and not timed):
            continue
        if mounted and mount is None:
            mount = upright_mount(points, rows, lasers.count)
        moments = first_moments(unmounted(xyz, mount), lasers.rows, Clock(clock or 1), spin)
        motion = Motion(Clock(clock), np.zeros((2, 6))) if clock else None
        fit = moving_cones(replace(lasers.fit, mount=mount, motion=motion), points, rows, moments[sample])
        mount = fit.mount
        if fit.noise < 0.75 * best.fit.noise:
            best = replace(lasers, fit=fit, moments=moments)
    return best


def _find_lasers(cloud: Cloud, returns: np.ndarray, spin: int) -> _Lasers | None:
    xyz = np.compress(returns, cloud.xyz, axis=1)
    decimals = find_decimals(xyz)
    last_place = float(np.median(np.abs(sample_of(xyz)).max(axis=0))) * 2.0**-23
    sharp = max(0.5 / decimals if decimals else 0, last_place, cloud.bound / 20)
    found = []
    for lasers in filter(None, _groupings(cloud, returns, spin)):
        if lasers.fit.noise <= sharp:
            return lasers
        found.append(lasers)
    # A grouping by elevation looks sharp by its very making, and many small groups fit anything.
    found.sort(key=lambda lasers: lasers.fit.noise * lasers.count * (1 if lasers.guess else 10))
    moved = [_moved(lasers, cloud.xyz, spin, sharp) for lasers in found[:1]]
    return next((lasers for lasers in moved if lasers.fit.noise < ROUGHEST), None)


def _by_elevation(lasers: _Lasers, measured: np.ndarray) -> tuple[Model, _Lasers]:
    """A first model from all of the labelled points, with its rows from the top down."""
    sample = sample_of(np.flatnonzero(lasers.rows >= 0), LATTICE_POINTS // 2)
    sample = np.union1d(sample, np.flatnonzero(np.append(np.bincount(lasers.rows + 1)[1:] < 300, False)[lasers.rows]))
    slopes, intercepts = still_cones(measured.take(sample, axis=1), lasers.rows[sample], lasers.count).cones
    order = np.argsort(-slopes - intercepts / 20)
    renumbered = np.append(np.argsort(order), -1).astype(np.int32)
    constants = np.zeros((CONSTANTS, lasers.count))
    constants[COS] = 1 / np.hypot(1, slopes[order])
    constants[SIN], constants[HEIGHT] = slopes[order] * constants[COS], intercepts[order]
    model = Model(constants, 1.0, 0, FREE_TURN, 360 / FREE_TURN, mount=lasers.fit.mount)
    return model, replace(lasers, rows=renumbered[lasers.rows], table=renumbered[lasers.table])


def _on_cones(model: Model, measured: np.ndarray, rows: np.ndarray, noise: float, size: int) -> np.ndarray:
    near = (rows >= 0) & (np.abs(locate(model, measured, rows).lifts) < max(5 * noise, 1e-4))
    few = np.append(np.bincount(rows[near], minlength=model.rows) < 300, False)[rows]
    return np.union1d(sample_of(np.flatnonzero(near), size), np.flatnonzero(near & few))


def _with_lattices(model: Model, lasers: _Lasers, xyz: np.ndarray) -> tuple[Model, Motion | None, bool]:
    """`xyz` is in the mount's frame. Also returns the refined motion, and whether the azimuths are on steps."""
    motion = lasers.fit.motion
    measured, moments = motion.undone(xyz, lasers.moments) if motion else (xyz, lasers.moments)
    sample = _on_cones(model, measured, lasers.rows, lasers.fit.noise, LATTICE_POINTS)
    xyz, measured, rows, moments = (
        xyz.take(sample, axis=1),
        measured.take(sample, axis=1),
        lasers.rows[sample],
        moments[sample],
    )
    turn, stretch = find_turn(measured, rows, moving=bool(motion))
    if turn and motion:
        terms = motion.terms.copy()
        sweep = np.sign(np.median(np.diff(np.arctan2(measured[1], measured[0])[np.lexsort((moments, rows))])))
        terms[0, YAW_RATE] += (stretch - 1) * 2 * math.pi * sweep
        motion = Motion(motion.clock, terms)
        measured = motion.undone(xyz, moments)[0]
    stepped = with_azimuths(replace(model, turn=turn, degrees=360 / turn), measured, rows) if turn else None
    model = with_ranges(stepped or model, measured, rows)
    if not (stepped and model.range_stride):
        return model, motion, bool(stepped)
    few = sample_of(np.arange(len(rows)), CONE_POINTS)
    for _ in range(3 if motion else 0):
        model = polished(model, measured, rows)
        motion = track(model, motion, True, xyz.take(few, axis=1), rows[few], moments[few])
        measured = motion.undone(xyz, moments)[0]
    if decimals := find_decimals(measured):
        if motion:
            motion = refined(
                motion, 6, xyz.take(few, axis=1), moments[few], lambda q: grid_errors(decimals, q), 4, 1e-7
            )
            measured = motion.undone(xyz, moments)[0]
    return replace(polished(model, measured, rows), decimals=decimals), motion, True


def _trimmed(model: Model, precision: float) -> Model:
    """Drop the bits of the constants that move no point by more than `precision` metres."""
    lasers = model.lasers.copy()
    far = 100.0
    levers = {COS: far, SIN: far, RADIAL: 1, HEIGHT: 1, SIDE: 1, PHASE: far * 2 * math.pi / model.turn}
    for constant, lever in (levers | {OFFSET: model.range_unit}).items():
        quantum = 2.0 ** math.floor(math.log2(precision / lever))
        lasers[constant] = np.rint(lasers[constant] / quantum) * quantum + 0.0
    return replace(model, lasers=lasers)


def _fit(cloud: Cloud) -> Iterator[tuple[Model, Habits]]:
    returns = returns_of(cloud.xyz)
    if returns.sum() < FEWEST_POINTS:
        return
    spin = spin_of(np.compress(returns, cloud.xyz, axis=1))
    if (lasers := _find_lasers(cloud, returns, spin)) is None:
        return
    xyz = unmounted(cloud.xyz, lasers.fit.mount)
    model, lasers = _by_elevation(lasers, lasers.fit.measured(cloud.xyz, lasers.moments)[0])
    model, motion, on_steps = _with_lattices(model, lasers, xyz)
    measured = motion.undone(xyz, lasers.moments)[0] if motion else xyz
    noise = float(np.quantile(np.abs(locate(model, measured, lasers.rows).lifts[lasers.rows >= 0]), 0.5))
    labeller = Labeller(lasers.guess, lasers.table) if lasers.guess else None
    habits = Habits(None, noise, on_steps, motion.clock if motion else Clock.NONE, labeller)
    rows = nearest_cones(cones_of(model), measured, habits.reach) if habits.reach < 3e-3 else lasers.rows
    exact = not cloud.bound and cloud.stored == np.float32 and not (motion or model.decimals) and model.mount is None
    if on_steps and model.range_stride:
        sample = _on_cones(model, measured, rows, noise, 4 * LATTICE_POINTS)
        points = measured.take(sample, axis=1)
        model = from_apex(polished(model, points, rows[sample]))
    if exact and on_steps and model.range_stride:
        model = with_recipe(model, points, rows[sample])
    for model, keying in patterns(model, measured, rows, on_steps):
        if not model.recipe:
            model = _trimmed(model, max(noise / 50, cloud.bound / 30 if not model.decimals else 0, 1e-9))
        fitted = replace(habits, keying=keying)
        clocks = (
            (Clock.FIRING_AZIMUTH, Clock.FIRING_NUMBER) if fitted.clock == Clock.FIRING_AZIMUTH else (fitted.clock,)
        )
        for clock in clocks:
            near = (rows >= 0) & (np.abs(locate(model, measured, rows).lifts) <= fitted.reach)
            yield model, replace(fitted, clock=clock, doubtful=1 - near.sum() / returns.sum())


def fit_sensor(cloud: Cloud) -> list[tuple[Model, Habits]]:
    """Models that may suit the cloud; none if it does not come from a spinning sensor."""
    with np.errstate(all="ignore"):
        return list(_fit(cloud))
