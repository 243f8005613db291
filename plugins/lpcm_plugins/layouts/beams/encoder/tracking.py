"""Finds the motion of one scan, so that its points can be put back on their rays."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..calibration import SIDE, Calibration
from ..motion import Motion, TimeSource
from ..rays import cones_of, locate

UP = np.array([[0.0], [0.0], [1.0]])
YAW_RATE, YAW = 2, 8  # among a motion's twelve terms; the cones are blind to both

type Constraints = tuple[np.ndarray, np.ndarray]  # (k, 3, N) directions, and (k, N) errors along them in metres


def robust_weights(errors: np.ndarray) -> np.ndarray:
    scale = 3 * np.partition(np.abs(errors), errors.shape[-1] // 2)[..., [errors.shape[-1] // 2]] + 1e-9
    return 1 / (scale * scale + errors * errors) * (np.abs(errors) < 8 * scale)


def cone_errors(cones: np.ndarray, lateral_deviations: np.ndarray, xyz: np.ndarray) -> Constraints:
    """`cones` and `lateral_deviations` are each point's own."""
    flat = np.sqrt(np.maximum(xyz[0] ** 2 + xyz[1] ** 2 - lateral_deviations**2, 1e-6))
    directions = np.array([-cones[0] * xyz[0] / flat, -cones[0] * xyz[1] / flat, np.ones_like(flat)])
    return directions[None], (xyz[2] - cones[0] * flat - cones[1])[None]


def jacobian(xyz: np.ndarray, moments: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """(12, k, N): how much each term of a motion lowers each error."""
    (x, y, z), (a, b, c) = xyz, directions.swapaxes(0, 1)
    fixed = np.array([y * c - z * b, z * a - x * c, x * b - y * a, a, b, c])
    return np.concatenate([fixed * moments, fixed])


def solve(columns: np.ndarray, errors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted least squares that leaves alone whatever the errors do not depend on."""
    columns = columns.reshape(len(columns), -1)
    weighted = columns * weights.ravel()
    normal = weighted @ columns.T
    return np.linalg.solve(normal + np.eye(len(normal)) * (1e-10 * normal.trace() + 1e-30), weighted @ errors.ravel())


def refined(
    motion: Motion,
    terms: int,
    xyz: np.ndarray,
    moments: np.ndarray,
    constrain: Callable[[np.ndarray], Constraints],
    steps: int,
    precision: float,
) -> Motion:
    """Gauss-Newton on the first `terms` of a motion, until a step moves the points by less than `precision` metres."""
    for _ in range(steps):
        measured, now = motion.deskew(xyz, moments)
        directions, errors = constrain(measured)
        change = np.zeros(12)
        change[:terms] = solve(jacobian(measured, now, directions)[:terms], errors, robust_weights(errors))
        if not np.abs(motion.terms.ravel() + change).max() < 100:
            break
        motion = Motion(motion.time_source, motion.terms + change.reshape(2, 6))
        if np.abs(change.reshape(4, 3) * [[10], [1], [10], [1]]).max() < precision:
            break
    return motion


def _yawed(motion: Motion, terms: int, model: Calibration, azimuths: np.ndarray, moments: np.ndarray) -> Motion:
    """Find the yaw rate from the drift of the azimuths across their lattice."""
    bins = 4096
    places = np.rint(moments * bins / 4).astype(np.int64) % bins
    phases = 2 * math.pi * azimuths
    spectrum = np.fft.fft(
        np.bincount(places, np.cos(phases), bins) + 1j * np.bincount(places, np.sin(phases), bins), 4 * bins
    )
    peak = int(np.abs(spectrum).argmax())
    drift = ((peak + 2 * bins) % (4 * bins) - 2 * bins) / 16  # steps a sweep
    change = np.zeros(12)
    change[YAW_RATE] = drift
    change[YAW] = (
        np.angle(np.mean(np.exp(1j * (phases - 2 * math.pi * drift * moments)))) / (2 * math.pi) * (terms > YAW)
    )
    return Motion(
        motion.time_source, motion.terms + change.reshape(2, 6) * (model.handedness * 2 * math.pi / model.azimuth_steps)
    )


def ray_errors(model: Calibration, on_steps: bool, xyz: np.ndarray, rows: np.ndarray) -> Constraints:
    """How far points are from their cones and from the lattices that the sensor has."""
    directions, errors = cone_errors(cones_of(model)[:, rows], model.lasers[SIDE, rows], xyz)
    located, all_directions, all_errors = locate(model, xyz, rows), [directions[0]], [errors[0]]
    if model.range_stride:
        steps = located.ranges / model.range_stride
        all_directions.append(xyz / np.sqrt((xyz * xyz).sum(axis=0) + 1e-9))
        all_errors.append((steps - np.rint(steps)) * model.range_stride * model.range_unit)
    if on_steps:
        flat = np.hypot(xyz[0], xyz[1]) + 1e-9
        all_directions.append(np.array([-xyz[1], xyz[0], 0 * flat]) / flat)
        all_errors.append(
            (located.azimuths - np.rint(located.azimuths)) * flat * model.handedness * 2 * math.pi / model.azimuth_steps
        )
    return np.array(all_directions), np.array(all_errors)


def grid_errors(decimals: float, xyz: np.ndarray) -> Constraints:
    return np.broadcast_to(np.eye(3)[:, :, None], (3, *xyz.shape)), xyz - np.rint(xyz * decimals) / decimals


def track(
    model: Calibration, start: Motion, on_steps: bool, xyz: np.ndarray, rows: np.ndarray, moments: np.ndarray
) -> Motion:
    """The motion of a sample of labelled points: first from the cones, then from each lattice in turn."""
    terms = 6 if start.time_source == TimeSource.POINT_AZIMUTH and model.mount is None else 12
    cones, lateral_deviations = cones_of(model)[:, rows], model.lasers[SIDE, rows]
    motion = refined(
        start, terms, xyz, moments, lambda measured: cone_errors(cones, lateral_deviations, measured), 12, 3e-5
    )
    if on_steps:
        measured, now = motion.deskew(xyz, moments)
        motion = _yawed(motion, terms, model, locate(model, measured, rows).azimuths, now)
    if on_steps and model.range_stride:  # the azimuths bring the ranges within half a step
        free = replace(model, range_stride=0)
        motion = refined(motion, terms, xyz, moments, lambda q: ray_errors(free, True, q, rows), 3, 2e-4)
    if on_steps or model.range_stride:
        precision = 3e-5 if model.decimals else 1e-7
        motion = refined(motion, terms, xyz, moments, lambda q: ray_errors(model, on_steps, q, rows), 4, precision)
    if model.decimals:
        motion = refined(motion, terms, xyz, moments, lambda q: grid_errors(model.decimals, q), 4, 1e-7)
    return motion
