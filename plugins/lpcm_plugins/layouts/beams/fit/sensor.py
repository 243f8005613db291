"""The whole fit, step by step: lasers, cones, lattices, rounding, firings."""

import logging
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lpcm_core.contracts import Cloud
from lpcm_core.errors import DamagedError
from lpcm_core.kit.lattice import sample_of

from ..calibration import CONSTANTS, COS, HEIGHT, OFFSET, PHASE, RADIAL, SIDE, SIN, Calibration
from ..encoder.firings import Key, Keying
from ..encoder.labels import ByField, Labeller, returns_of
from ..encoder.placing import EncoderProfile, leading_points
from ..encoder.tracking import YAW_RATE, grid_errors, refined, track
from ..motion import Motion, TimeSource, unmounted
from ..rays import cones_of, locate, nearest_cones
from .cones import still_cones
from .grouping import CONE_POINTS, FEWEST_POINTS, Lasers, find_lasers, merged, mounted_at, moved_void
from .lasers import guesses
from .lattices import (
    best_slide,
    best_yaw,
    find_decimals,
    find_range_step,
    find_turn,
    polished,
    rounded_step,
    with_azimuths,
    with_ranges,
)
from .pattern import patterns
from .rounding import from_apex, with_recipe

LATTICE_POINTS = 40_000
YAW, SLIDE = slice(YAW_RATE, YAW_RATE + 1), slice(3, 5)  # among the terms of a motion
FREE_TURN = 36_000  # azimuth steps for a sensor that has none of its own


def _sample(rows: np.ndarray, usable: np.ndarray, size: int) -> np.ndarray:
    """About `size` of the usable points, and all those of a laser that has few."""
    chosen = usable & (np.bincount(rows[usable], minlength=rows.max() + 1) < 300)[rows]
    chosen[sample_of(np.flatnonzero(usable), size)] = True
    return np.flatnonzero(chosen)


def _by_elevation(lasers: Lasers, measured: np.ndarray) -> tuple[Calibration, Lasers]:
    """A first model from all of the labelled points, with its rows from the top down."""
    sample = _sample(lasers.rows, lasers.rows >= 0, LATTICE_POINTS // 2)
    slopes, intercepts = still_cones(measured.take(sample, axis=1), lasers.rows[sample], lasers.count).cones
    order = np.argsort(-slopes - intercepts / 20)
    renumbered = np.append(np.argsort(order), -1).astype(np.int32)
    constants = np.zeros((CONSTANTS, lasers.count))
    constants[COS] = 1 / np.hypot(1, slopes[order])
    constants[SIN], constants[HEIGHT] = slopes[order] * constants[COS], intercepts[order]
    model = Calibration(constants, 1.0, 0, FREE_TURN, 360 / FREE_TURN, mount=lasers.fit.mount)
    return model, replace(lasers, rows=renumbered[lasers.rows], table=renumbered[lasers.table])


def _on_cones(model: Calibration, measured: np.ndarray, rows: np.ndarray, noise: float, size: int) -> np.ndarray:
    near = (rows >= 0) & (np.abs(locate(model, measured, rows).vertical_deviations) < max(5 * noise, 1e-4))
    return _sample(rows, near, size)


def _with_lattices(model: Calibration, lasers: Lasers, xyz: np.ndarray) -> tuple[Calibration, Motion | None, bool]:
    """`xyz` is in the mount's frame. Also returns the refined motion, and whether the azimuths are on steps."""
    motion = lasers.fit.motion
    measured, moments = motion.deskew(xyz, lasers.moments) if motion else (xyz, lasers.moments)
    sample = _on_cones(model, measured, lasers.rows, lasers.fit.noise, LATTICE_POINTS)
    xyz, measured, rows, moments = (
        xyz.take(sample, axis=1),
        measured.take(sample, axis=1),
        lasers.rows[sample],
        moments[sample],
    )
    azimuth_steps, stretch = find_turn(measured, rows, moving=bool(motion))
    few = sample_of(np.arange(len(rows)), CONE_POINTS)

    def adjusted(motion: Motion, terms: slice, change: np.ndarray | float) -> tuple[Motion, np.ndarray]:
        changed = Motion(motion.time_source, motion.terms.copy())
        changed.terms[0, terms] += change
        return changed, changed.deskew(xyz, moments)[0]

    if azimuth_steps and motion:
        sweep = np.sign(np.median(np.diff(np.arctan2(measured[1], measured[0])[np.lexsort((moments, rows))])))
        motion, measured = adjusted(motion, YAW, (stretch - 1) * 2 * math.pi * sweep)
    stepped, turned = None, replace(model, azimuth_steps=azimuth_steps or 1, degrees=360 / (azimuth_steps or 1))
    if azimuth_steps and not (stepped := with_azimuths(turned, measured, rows, lasers.fit.noise)) and motion:
        other, measured_so = adjusted(motion, YAW, best_yaw(azimuth_steps, measured[:, few], rows[few], moments[few]))
        if stepped := with_azimuths(turned, measured_so, rows, lasers.fit.noise):
            motion, measured = other, measured_so
    model = stepped or model
    if step := find_range_step(model, measured, rows):
        if motion:
            slide = best_slide(model, rounded_step(step), measured.take(few, axis=1), rows[few], moments[few])
            motion, measured = adjusted(motion, SLIDE, slide)
        model = with_ranges(model, step, measured, rows)
    if not (stepped and model.range_stride):
        return model, motion, bool(stepped)
    for _ in range(3 if motion else 0):
        assert motion
        model = polished(model, measured, rows)
        motion = track(model, motion, True, xyz.take(few, axis=1), rows[few], moments[few])
        measured = motion.deskew(xyz, moments)[0]
    if (decimals := find_decimals(measured)) and motion:
        motion = refined(motion, 6, xyz.take(few, axis=1), moments[few], lambda q: grid_errors(decimals, q), 4, 1e-7)
        measured = motion.deskew(xyz, moments)[0]
    return replace(polished(model, measured, rows), decimals=decimals), motion, True


def _trimmed(model: Calibration, precision: float) -> Calibration:
    """Drop the bits of the constants that move no point by more than `precision` metres."""
    lasers = model.lasers.copy()
    far = 100.0
    levers = {COS: far, SIN: far, RADIAL: 1, HEIGHT: 1, SIDE: 1, PHASE: far * 2 * math.pi / model.azimuth_steps}
    for constant, lever in (levers | {OFFSET: model.range_unit}).items():
        quantum = 2.0 ** math.floor(math.log2(precision / lever))
        lasers[constant] = np.rint(lasers[constant] / quantum) * quantum + 0.0
    return replace(model, lasers=lasers)


def _first_sensor(cloud: Cloud, returns: np.ndarray) -> Cloud | None:
    """The points up to where a second sensor's begin, if the first third of them has lasers of its own."""
    third = slice(len(cloud) // 3)
    lasers = find_lasers(cloud.subset(third), returns[third]) if returns[third].sum() >= FEWEST_POINTS else None
    if not lasers or not isinstance(lasers.guess, ByField):
        return None
    model, lasers = _by_elevation(lasers, lasers.fit.measured(cloud.subset(third).xyz, lasers.moments)[0])
    assert lasers.guess
    rows = Labeller(lasers.guess, lasers.table)(cloud, returns)
    return cloud.subset(slice(leading_points(model, unmounted(cloud.xyz, model.mount), rows)))


def _fit(cloud: Cloud) -> Iterator[tuple[Calibration, EncoderProfile]]:
    if len(cloud) < FEWEST_POINTS:
        return
    returns, origin = returns_of(cloud.xyz), moved_void(cloud.xyz)
    if origin is not None:
        returns &= (cloud.xyz != origin[:, None]).any(axis=0)
    if returns.sum() < FEWEST_POINTS:
        return
    lasers, leading = find_lasers(cloud, returns), False
    unsure = not lasers or (not lasers.guess and lasers.fit.noise > 1e-3)
    if unsure and any(isinstance(guess, ByField) for guess in guesses(cloud, returns)):
        first = _first_sensor(cloud, returns)
        if first and (found := find_lasers(first, returns[: len(first)])):
            cloud, lasers, leading = first, found, len(first) < len(cloud)
    if lasers is None:
        return
    lasers = merged(lasers, lasers.fit.measured(cloud.xyz, lasers.moments)[0])
    if origin is not None and not lasers.fit.motion:
        lasers = mounted_at(lasers, origin)
    xyz = unmounted(cloud.xyz, lasers.fit.mount)
    model, lasers = _by_elevation(lasers, lasers.fit.measured(cloud.xyz, lasers.moments)[0])
    model, motion, on_steps = _with_lattices(model, lasers, xyz)
    measured = motion.deskew(xyz, lasers.moments)[0] if motion else xyz
    noise = float(np.quantile(np.abs(locate(model, measured, lasers.rows).vertical_deviations[lasers.rows >= 0]), 0.5))
    labeller = Labeller(lasers.guess, lasers.table) if lasers.guess else None
    profile = EncoderProfile(
        Keying(Key.ORDER),
        noise,
        on_steps,
        motion.time_source if motion else TimeSource.NONE,
        labeller,
        lasers.time_field,
        leading and bool(motion),
    )
    rows = nearest_cones(cones_of(model), measured, profile.reach) if profile.reach < 3e-3 else lasers.rows
    exact = not cloud.bound and cloud.stored == np.float32 and not (motion or model.decimals) and model.mount is None
    if on_steps and model.range_stride:
        sample = _on_cones(model, measured, rows, noise, 4 * LATTICE_POINTS)
        points = measured.take(sample, axis=1)
        model = from_apex(polished(model, points, rows[sample]))
    if exact and on_steps and model.range_stride:
        model = with_recipe(model, points, rows[sample])
    for ordered, keying in patterns(model, measured, rows, on_steps):
        coarse = 0 if model.decimals or motion else cloud.bound / 30
        model = _trimmed(ordered, 2e-10 if exact and noise < 1e-6 else max(noise / 50, coarse, 1e-9))
        fitted = replace(profile, keying=keying)
        clocks = (
            (TimeSource.FIRING_AZIMUTH, TimeSource.FIRING_NUMBER)
            if fitted.time_source == TimeSource.FIRING_AZIMUTH
            else (fitted.time_source,)
        )
        for time_source in clocks:
            yield Calibration.unpack(model.pack()), replace(fitted, time_source=time_source)


def fit_sensor(cloud: Cloud) -> list[tuple[Calibration, EncoderProfile]]:
    """Models that may suit the cloud; none if it does not come from a spinning sensor."""
    try:
        with np.errstate(all="ignore"):
            return list(_fit(cloud))
    except ArithmeticError, ValueError, IndexError, DamagedError:  # a search that degenerates costs bytes only
        logging.getLogger("lpcm").debug("the sensor fit gave up", exc_info=True)
        return []
