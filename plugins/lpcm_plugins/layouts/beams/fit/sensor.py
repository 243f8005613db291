"""The whole fit, step by step: lasers, cones, lattices, rounding, firings."""

import logging
import math
import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lpcm_core.contracts import Cloud
from lpcm_core.errors import DamagedError, NoFit
from lpcm_core.kit.statistics import quantile

from ..calibration import CONSTANTS, COS, HEIGHT, OFFSET, PHASE, RADIAL, SIDE, SIN, Calibration, cones_of
from ..encoder.firings import Key, Keying
from ..encoder.labels import ByField, Labeller, returns_of
from ..encoder.locating import locate, nearest_cones
from ..encoder.moved import leading_points
from ..encoder.profile import EncoderProfile
from ..motion import TimeSource, unmounted
from .cones import still_cones
from .grouping import FEWEST_POINTS, SURE_M, Lasers, find_lasers, merged, mounted_at, moved_origin
from .guesses import guesses
from .lattices import LATTICE_POINTS, Lattices, find_lattices, laser_sample, sample_on_cones
from .pattern import patterns
from .polishing import polished
from .rounding import from_apex, with_float32_rounding

FREE_AZIMUTH_STEPS = 36_000  # for a sensor that has none of its own
ORDERING_RADIUS_M = 20  # lasers are ordered by their elevation as it looks this far out
FAR_M = 100.0  # a constant's precision is judged at this range

type Fit = tuple[Calibration, EncoderProfile]


def fit_sensor(cloud: Cloud) -> list[Fit]:
    """Models that may suit the cloud; none if it does not come from a spinning sensor.

    A fit that fails costs bytes only, so even a bug in it must not cost the user's data. It does give a warning.
    """
    try:
        with np.errstate(all="ignore"):
            return list(_fit(cloud))
    except (NoFit, np.linalg.LinAlgError) as reason:  # a solver that meets a degenerate cloud gives up too
        logging.getLogger("lpcm").debug("no spinning sensor was found: %s", reason)
    except MemoryError:
        raise
    except Exception as fault:
        message = f"the sensor fit failed, so these scans take more bytes; please report it: {fault!r}"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
    return []


def _fit(whole: Cloud) -> Iterator[Fit]:
    cloud, lasers = _find_sensor(whole)
    model, lasers = _first_model(lasers, lasers.measured(cloud.xyz))

    xyz = unmounted(cloud.xyz, model.mount)
    lattices = find_lattices(model, lasers, xyz)
    model, motion = lattices.model, lattices.motion
    measured = motion.deskew(xyz, lasers.times)[0] if motion else xyz

    profile = _first_profile(lattices, lasers, measured, is_leading=len(cloud) < len(whole))
    rows = nearest_cones(cones_of(model), measured, profile.reach_m) if profile.is_sharp else lasers.rows

    is_as_measured = not (motion or model.decimals) and model.mount is None
    wants_last_bit = is_as_measured and not cloud.bound and cloud.stored == np.float32
    if lattices.on_steps and model.range_stride:
        model = _as_its_driver(model, measured, rows, profile.noise_m, wants_last_bit)

    precision_m = _precision(lattices, profile.noise_m, cloud.bound, wants_last_bit)
    for ordered, keying in patterns(model, measured, rows, lattices.on_steps):
        stored = _storable(_trimmed(ordered, precision_m))
        yield stored, replace(profile, keying=keying)
        if profile.time_source == TimeSource.FIRING_AZIMUTH:  # the two look alike until the firings are known
            yield stored, replace(profile, keying=keying, time_source=TimeSource.FIRING_NUMBER)


def _find_sensor(cloud: Cloud) -> tuple[Cloud, Lasers]:
    """The lasers, and the points that they were found in: the cloud, or the first sensor's share of it."""
    if len(cloud) < FEWEST_POINTS:
        raise NoFit("the cloud is too small")
    returns = returns_of(cloud.xyz)
    origin = moved_origin(cloud.xyz)
    if origin is not None:
        returns &= (cloud.xyz != origin[:, None]).any(axis=0)
    if returns.sum() < FEWEST_POINTS:
        raise NoFit("too few points have a range")

    lasers = find_lasers(cloud, returns)
    is_unsure = not lasers or (not lasers.guess and lasers.fit.noise_m > SURE_M)
    if is_unsure and (first := _first_sensor(cloud, returns)):
        cloud, lasers = first
    if lasers is None:
        raise NoFit("no grouping of the points has sharp cones")

    lasers = merged(lasers, lasers.measured(cloud.xyz))
    if origin is not None and not lasers.fit.motion:
        lasers = mounted_at(lasers, origin)
    return cloud, lasers


def _first_sensor(cloud: Cloud, returns: np.ndarray) -> tuple[Cloud, Lasers] | None:
    """Two sensors may follow each other in one cloud, with the same ring numbers. Then its first third has one."""
    third = slice(len(cloud) // 3)
    has_ring_field = any(isinstance(guess, ByField) for guess in guesses(cloud, returns))
    if not has_ring_field or returns[third].sum() < FEWEST_POINTS:
        return None
    start = cloud.subset(third)
    lasers = find_lasers(start, returns[third])
    if not lasers or not isinstance(lasers.guess, ByField):
        return None
    model, ordered = _first_model(lasers, lasers.measured(start.xyz))
    rows = Labeller(lasers.guess, ordered.table)(cloud, returns)
    own = slice(leading_points(model, unmounted(cloud.xyz, model.mount), rows))
    if returns[own].sum() < FEWEST_POINTS / 2:
        return None
    lasers = find_lasers(cloud.subset(own), returns[own])
    return (cloud.subset(own), lasers) if lasers else None


def _first_model(lasers: Lasers, measured: np.ndarray) -> tuple[Calibration, Lasers]:
    """A model of bare cones from all of the grouped points, and the lasers renumbered from the top down."""
    sample = laser_sample(lasers.rows, lasers.rows >= 0, LATTICE_POINTS // 2)
    slopes, intercepts = still_cones(measured.take(sample, axis=1), lasers.rows[sample], lasers.count).cones
    order = np.argsort(-slopes - intercepts / ORDERING_RADIUS_M)
    constants = np.zeros((CONSTANTS, lasers.count))
    constants[COS] = 1 / np.hypot(1, slopes[order])
    constants[SIN] = slopes[order] * constants[COS]
    constants[HEIGHT] = intercepts[order]
    model = Calibration(
        constants,
        range_unit=1.0,
        range_stride=0,
        azimuth_steps=FREE_AZIMUTH_STEPS,
        degrees=360 / FREE_AZIMUTH_STEPS,
        mount=lasers.fit.mount,
    )
    return model, lasers.renumbered(np.argsort(order))


def _first_profile(lattices: Lattices, lasers: Lasers, measured: np.ndarray, is_leading: bool) -> EncoderProfile:
    """All but its keying."""
    off_cones_m = locate(lattices.model, measured, lasers.rows).vertical_deviations[lasers.rows >= 0]
    return EncoderProfile(
        keying=Keying(Key.ORDER),
        noise_m=quantile(np.abs(off_cones_m), 0.5),
        on_steps=lattices.on_steps,
        time_source=lattices.motion.time_source if lattices.motion else TimeSource.NONE,
        labeller=Labeller(lasers.guess, lasers.table) if lasers.guess else None,
        time_field=lasers.time_field,
        leading=is_leading and bool(lattices.motion),  # a still sensor's cones tell its points by themselves
    )


def _as_its_driver(
    model: Calibration, measured: np.ndarray, rows: np.ndarray, noise_m: float, wants_last_bit: bool
) -> Calibration:
    """Polish on many points, and find the constants and the arithmetic that the driver itself had."""
    sample = sample_on_cones(model, measured, rows, noise_m, 4 * LATTICE_POINTS)
    points, rows = measured.take(sample, axis=1), rows[sample]
    model = from_apex(polished(model, points, rows))
    return with_float32_rounding(model, points, rows) if wants_last_bit else model


def _precision(lattices: Lattices, noise_m: float, bound_m: float, wants_last_bit: bool) -> float:
    """The metres by which storing the constants may move a point. Decimals and a motion are found from fine ones."""
    if wants_last_bit and noise_m < 1e-6:
        return 2e-10
    within_bound_m = 0 if lattices.model.decimals or lattices.motion else bound_m / 30
    return max(noise_m / 50, within_bound_m, 1e-9)


def _trimmed(model: Calibration, precision_m: float) -> Calibration:
    """Drop the bits of the constants that move no point by more than the precision, so that they deflate well."""
    if not math.isfinite(precision_m):
        raise NoFit("the points' distances from their cones are not finite")
    metres_a_unit = {
        COS: FAR_M,
        SIN: FAR_M,
        RADIAL: 1,
        HEIGHT: 1,
        SIDE: 1,
        PHASE: FAR_M * 2 * math.pi / model.azimuth_steps,
        OFFSET: model.range_unit,
    }
    lasers = model.lasers.copy()
    for constant, metres in metres_a_unit.items():
        quantum = 2.0 ** math.floor(math.log2(precision_m / metres))
        lasers[constant] = np.rint(lasers[constant] / quantum) * quantum + 0.0  # the sum turns -0 into 0
    return replace(model, lasers=lasers)


def _storable(model: Calibration) -> Calibration:
    try:
        return Calibration.unpack(model.pack())
    except DamagedError as fault:
        raise NoFit("the model is outside the format's limits") from fault
