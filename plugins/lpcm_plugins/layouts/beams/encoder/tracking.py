"""Finds the motion of one scan, so that its points can be put back on their rays.

The right motion lays every point on its laser's cone, on the sensor's azimuth and range steps, and on the source's
decimals. Each of those lattices is finer than the one before, and only pulls the right way from within half a step. So
Gauss-Newton takes them in turn, with robust weights, on a sample.

A motion's twelve terms are its rate and then its start, each a rotation and then a translation.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from lpcm_core.kit.lattice import sample_of

from ..calibration import SIDE, Calibration, cones_of
from ..motion import POSE_TERMS, Motion, TimeSource
from .constraints import (
    ALL_TERMS,
    Constraints,
    cone_errors,
    decimal_errors,
    jacobian,
    ray_errors,
    robust_weights,
    solve,
)
from .locating import locate

YAW_RATE, YAW = 2, 8  # among the terms; the cones are blind to both
LEVERS_M = np.array([10, 10, 10, 1, 1, 1])  # a rotation is judged by how far it moves a point 10 m away
WILDEST_TERM = 100

TRACKED_POINTS = 1500
ROUGH_POINTS = 500  # of those, for all but the finest lattice
OWN_VEHICLE_M = 1.5  # nearer points are often the vehicle, or stand for no return
DRIFT_BINS = 4096


class Sample(NamedTuple):
    xyz: np.ndarray  # (3, N), still moved
    rows: np.ndarray
    times: np.ndarray  # in sweeps

    def thinned(self, size: int) -> Sample:
        return Sample(*(np.ascontiguousarray(sample_of(values, size)) for values in self))


def is_beyond_vehicle(xyz: np.ndarray) -> np.ndarray:
    return np.abs(xyz[0]) + np.abs(xyz[1]) > OWN_VEHICLE_M


def tracked_sample(xyz: np.ndarray, rows: np.ndarray, size: int = TRACKED_POINTS) -> np.ndarray:
    """The indices of about `size` points that have a row, spread over the scan."""
    tried = size * len(rows) // max(int(np.count_nonzero(rows >= 0)), 1)
    sample = np.arange(0, len(rows), (len(rows) // tried) | 1)
    return sample[(rows[sample] >= 0) & is_beyond_vehicle(xyz[:, sample])]


def track_cones(model: Calibration, start: Motion, sample: Sample) -> Motion:
    """The motion that lays the points on their cones. It is blind to the yaw."""
    rough = sample.thinned(ROUGH_POINTS)
    on_cones = partial(cone_errors, _own_cones(model, rough))
    return refined(start, on_cones, _free_terms(model, start), rough, rounds=12, precision_m=3e-5)


def track(model: Calibration, start: Motion, on_steps: bool, sample: Sample) -> Motion:
    """The motion that lays them on every lattice that the sensor has."""
    terms, on_ranges = _free_terms(model, start), bool(model.range_stride)
    rough = sample.thinned(ROUGH_POINTS) if on_steps and on_ranges else sample

    def on_rays(on_ranges: bool, points: Sample) -> Callable[[np.ndarray], Constraints]:
        return partial(ray_errors, model, on_ranges, on_steps, _own_cones(model, points), points.rows)

    motion = track_cones(model, start, sample)
    if on_steps:
        measured, now = motion.deskew(sample.xyz, sample.times)
        motion = _with_yaw(motion, terms == ALL_TERMS, model, locate(model, measured, sample.rows).azimuths, now)
    if on_steps and on_ranges:  # the azimuths bring the ranges within half a step
        motion = refined(motion, on_rays(False, rough), terms, rough, rounds=3, precision_m=2e-4)
    if model.decimals:
        motion = refined(motion, on_rays(on_ranges, rough), terms, rough, rounds=4, precision_m=3e-5)
        return refined(motion, partial(decimal_errors, model.decimals), terms, sample, rounds=4, precision_m=1e-7)
    return refined(motion, on_rays(on_ranges, sample), terms, sample, rounds=4, precision_m=1e-7)


def _free_terms(model: Calibration, motion: Motion) -> int:
    has_start = motion.time_source != TimeSource.POINT_AZIMUTH or model.mount is not None
    return ALL_TERMS if has_start else POSE_TERMS


def _own_cones(model: Calibration, sample: Sample) -> np.ndarray:
    return np.vstack([cones_of(model), model.lasers[SIDE]]).take(sample.rows, axis=1)


def refined(
    motion: Motion,
    constrain: Callable[[np.ndarray], Constraints],
    terms: int,
    sample: Sample,
    rounds: int,
    precision_m: float,
) -> Motion:
    """Gauss-Newton on the first `terms` of a motion, until a round moves the points by less than the precision."""
    for _ in range(rounds):
        measured, now = motion.deskew(sample.xyz, sample.times)
        directions, errors = constrain(measured)
        change = np.zeros(ALL_TERMS)
        change[:terms] = solve(jacobian(measured, now, directions, terms), errors, robust_weights(errors))
        changed = motion.changed(change)
        if not np.abs(changed.terms).max() < WILDEST_TERM:
            break
        motion = changed
        if np.abs(change.reshape(2, POSE_TERMS) * LEVERS_M).max() < precision_m:
            break
    return motion


def _with_yaw(motion: Motion, has_start: bool, model: Calibration, azimuths: np.ndarray, times: np.ndarray) -> Motion:
    """A wrong yaw rate makes the azimuths drift across their lattice. That drift is a frequency, which an FFT finds."""
    sweeps = 4  # that the bins span, so the spectrum has so many entries for each step a sweep
    bins = np.rint(times * (DRIFT_BINS / sweeps)).astype(np.int64) % DRIFT_BINS
    phases = (2 * math.pi * (azimuths - np.rint(azimuths))).astype(np.float32)
    signal = np.bincount(bins, np.cos(phases), DRIFT_BINS) + 1j * np.bincount(bins, np.sin(phases), DRIFT_BINS)
    spectrum = np.fft.fft(signal)
    peak = int((spectrum.real**2 + spectrum.imag**2).argmax())
    before, at, after = np.abs(spectrum.take([peak - 1, peak, peak + 1], mode="wrap"))
    top = peak + 0.5 * (before - after) / (before - 2 * at + after - 1e-9)  # of their parabola
    drift = ((top + DRIFT_BINS // 2) % DRIFT_BINS - DRIFT_BINS // 2) / sweeps  # steps a sweep

    change_steps = np.zeros(ALL_TERMS)
    change_steps[YAW_RATE] = drift
    if has_start:
        left = (phases - 2 * math.pi * drift * times).astype(np.float32)
        change_steps[YAW] = math.atan2(np.sin(left).sum(), np.cos(left).sum()) / (2 * math.pi)
    return motion.changed(change_steps * (model.handedness * 2 * math.pi / model.azimuth_steps))
