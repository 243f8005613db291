"""Finds the motion of one scan, so that its points can be put back on their rays.

The right motion lays every point on its laser's cone, on the sensor's azimuth and range steps, and on the source's
decimals. Each of those lattices is finer than the one before, and only pulls the right way from within half a step. So
Gauss-Newton takes them in turn, with robust weights, on a sample.

A motion's twelve terms are its rate and then its start, each a rotation and then a translation.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..calibration import SIDE, Calibration, cones_of
from ..motion import POSE_TERMS, Motion, TimeSource
from .locating import locate

ALL_TERMS = 2 * POSE_TERMS
YAW_RATE, YAW = 2, 8  # among the terms; the cones are blind to both
LEVERS_M = np.array([10, 10, 10, 1, 1, 1])  # a rotation is judged by how far it moves a point 10 m away
WILDEST_TERM = 100

TRACKED_POINTS = 1500
OWN_VEHICLE_M = 1.5  # nearer points are often the vehicle, or stand for no return
DRIFT_BINS = 4096


class Constraints(NamedTuple):
    """k errors for each of N points."""

    directions: np.ndarray  # (k, 3, N): moving a point along one raises its error
    errors: np.ndarray  # (k, N) metres


def is_beyond_vehicle(xyz: np.ndarray) -> np.ndarray:
    return np.abs(xyz[0]) + np.abs(xyz[1]) > OWN_VEHICLE_M


def tracked_sample(xyz: np.ndarray, rows: np.ndarray, size: int = TRACKED_POINTS) -> np.ndarray:
    """The indices of about `size` points that have a row, spread over the scan."""
    tried = size * len(rows) // max(int(np.count_nonzero(rows >= 0)), 1)
    sample = np.arange(0, len(rows), (len(rows) // tried) | 1)
    return sample[(rows[sample] >= 0) & is_beyond_vehicle(xyz[:, sample])]


def track(
    model: Calibration, start: Motion, on_steps: bool, xyz: np.ndarray, rows: np.ndarray, times: np.ndarray
) -> Motion:
    """The motion of a sample of (3, N) points, given their rows and sweep times."""
    has_start = start.time_source != TimeSource.POINT_AZIMUTH or model.mount is not None
    terms = ALL_TERMS if has_start else POSE_TERMS
    refine = partial(refined, terms=terms, xyz=xyz, times=times)

    on_cones = partial(cone_errors, cones_of(model)[:, rows], model.lasers[SIDE, rows])
    motion = refine(start, on_cones, rounds=12, precision_m=3e-5)
    if on_steps:
        measured, now = motion.deskew(xyz, times)
        motion = _with_yaw(motion, has_start, model, locate(model, measured, rows).azimuths, now)
    if on_steps and model.range_stride:  # the azimuths bring the ranges within half a step
        on_azimuths = partial(ray_errors, replace(model, range_stride=0), True, rows)
        motion = refine(motion, on_azimuths, rounds=3, precision_m=2e-4)
    if on_steps or model.range_stride:
        on_lattices = partial(ray_errors, model, on_steps, rows)
        motion = refine(motion, on_lattices, rounds=4, precision_m=3e-5 if model.decimals else 1e-7)
    if model.decimals:
        motion = refine(motion, partial(decimal_errors, model.decimals), rounds=4, precision_m=1e-7)
    return motion


def refined(
    motion: Motion,
    constrain: Callable[[np.ndarray], Constraints],
    terms: int,
    xyz: np.ndarray,
    times: np.ndarray,
    rounds: int,
    precision_m: float,
) -> Motion:
    """Gauss-Newton on the first `terms` of a motion, until a round moves the points by less than the precision."""
    for _ in range(rounds):
        measured, now = motion.deskew(xyz, times)
        directions, errors = constrain(measured)
        change = np.zeros(ALL_TERMS)
        change[:terms] = solve(jacobian(measured, now, directions)[:terms], errors, robust_weights(errors))
        if not np.abs(motion.terms.ravel() + change).max() < WILDEST_TERM:
            break
        motion = motion.changed(change)
        if np.abs(change.reshape(2, POSE_TERMS) * LEVERS_M).max() < precision_m:
            break
    return motion


def cone_errors(cones: np.ndarray, sides_m: np.ndarray, xyz: np.ndarray) -> Constraints:
    """How far points lie above their cones. The (2, N) `cones`, and the rays' side offsets, are each point's own."""
    slopes, intercepts = cones
    x, y, z = xyz
    ahead = np.sqrt(np.maximum(x**2 + y**2 - sides_m**2, 1e-6))
    normals = np.array([-slopes * x / ahead, -slopes * y / ahead, np.ones_like(ahead)])
    return Constraints(normals[None], (z - slopes * ahead - intercepts)[None])


def ray_errors(model: Calibration, on_steps: bool, rows: np.ndarray, xyz: np.ndarray) -> Constraints:
    """How far points are from their cones, and from the nearest step of each lattice that the sensor has."""
    on_cones = cone_errors(cones_of(model)[:, rows], model.lasers[SIDE, rows], xyz)
    directions, errors = list(on_cones.directions), list(on_cones.errors)
    spherical = locate(model, xyz, rows)
    if model.range_stride:
        steps = spherical.ranges / model.range_stride
        directions.append(xyz / np.sqrt((xyz * xyz).sum(axis=0) + 1e-9))
        errors.append((steps - np.rint(steps)) * model.range_stride * model.range_unit)
    if on_steps:
        radii = np.hypot(xyz[0], xyz[1]) + 1e-9
        off_steps = spherical.azimuths - np.rint(spherical.azimuths)
        directions.append(np.array([-xyz[1], xyz[0], 0 * radii]) / radii)
        errors.append(off_steps * radii * model.handedness * 2 * math.pi / model.azimuth_steps)
    return Constraints(np.array(directions), np.array(errors))


def decimal_errors(decimals: float, xyz: np.ndarray) -> Constraints:
    """How far each coordinate is from the nearest decimal."""
    axes = np.broadcast_to(np.eye(3)[:, :, None], (3, *xyz.shape))
    return Constraints(axes, xyz - np.rint(xyz * decimals) / decimals)


def jacobian(xyz: np.ndarray, times: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """(12, k, N): how much each term of a motion lowers each error."""
    x, y, z = xyz
    along_x, along_y, along_z = directions.swapaxes(0, 1)
    by_rotation = [y * along_z - z * along_y, z * along_x - x * along_z, x * along_y - y * along_x]
    by_start = np.array([*by_rotation, along_x, along_y, along_z])
    return np.concatenate([by_start * times, by_start])


def robust_weights(errors: np.ndarray) -> np.ndarray:
    """Cauchy weights at three median errors, along the last axis. An error of eight times that has none."""
    middle = errors.shape[-1] // 2
    scale = 3 * np.partition(np.abs(errors), middle)[..., [middle]] + 1e-9
    return 1 / (scale * scale + errors * errors) * (np.abs(errors) < 8 * scale)


def solve(columns: np.ndarray, errors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted least squares. A slight ridge leaves alone whatever the errors do not depend on."""
    columns = columns.reshape(len(columns), -1)
    weighted = columns * weights.ravel()
    normal = weighted @ columns.T
    ridge = np.eye(len(normal)) * (1e-10 * normal.trace() + 1e-30)
    return np.linalg.solve(normal + ridge, weighted @ errors.ravel())


def _with_yaw(motion: Motion, has_start: bool, model: Calibration, azimuths: np.ndarray, times: np.ndarray) -> Motion:
    """A wrong yaw rate makes the azimuths drift across their lattice. That drift is a frequency, which an FFT finds."""
    sweeps, padding = 4, 4  # the bins span so many sweeps, and the spectrum is so many times finer
    bins = np.rint(times * DRIFT_BINS / sweeps).astype(np.int64) % DRIFT_BINS
    phases = 2 * math.pi * azimuths
    signal = np.bincount(bins, np.cos(phases), DRIFT_BINS) + 1j * np.bincount(bins, np.sin(phases), DRIFT_BINS)
    size = padding * DRIFT_BINS
    peak = int(np.abs(np.fft.fft(signal, size)).argmax())
    drift = ((peak + size // 2) % size - size // 2) / (sweeps * padding)  # steps a sweep

    change_steps = np.zeros(ALL_TERMS)
    change_steps[YAW_RATE] = drift
    if has_start:
        change_steps[YAW] = np.angle(np.mean(np.exp(1j * (phases - 2 * math.pi * drift * times)))) / (2 * math.pi)
    return motion.changed(change_steps * (model.handedness * 2 * math.pi / model.azimuth_steps))
