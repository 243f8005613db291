"""How far points lie from where a sensor can measure, and how a motion changes that: what Gauss-Newton needs.

Points are (3, N) float64 metres in the sensor's frame.
"""

import math
from typing import NamedTuple

import numpy as np

from lpcm_core.kit.jit import i32, inline, kernel
from lpcm_core.kit.vectors import WIDE_LANES, halves, load_wide, sum_of

from ..calibration import Calibration
from ..motion import POSE_TERMS
from .locating import locate

ALL_TERMS = 2 * POSE_TERMS


class Constraints(NamedTuple):
    """k errors for each of N points."""

    directions: np.ndarray  # (k, 3, N): moving a point along one raises its error
    errors: np.ndarray  # (k, N) metres

    @classmethod
    def room(cls, kinds: int, count: int) -> Constraints:
        return cls(np.empty((kinds, 3, count)), np.empty((kinds, count)))


def cone_errors(cones: np.ndarray, xyz: np.ndarray) -> Constraints:
    """How far points lie above their cones. `cones` is (3, N): each point's slope, intercept and side offset."""
    constraints = Constraints.room(1, xyz.shape[1])
    _on_cones(cones, xyz, constraints.directions[0], constraints.errors[0])
    return constraints


def ray_errors(
    model: Calibration, on_ranges: bool, on_azimuths: bool, cones: np.ndarray, rows: np.ndarray, xyz: np.ndarray
) -> Constraints:
    """How far points are from their cones, and from the nearest step of either lattice."""
    directions, errors = constraints = Constraints.room(1 + on_ranges + on_azimuths, len(rows))
    _on_cones(cones, xyz, directions[0], errors[0])
    spherical = locate(model, xyz, rows)
    if on_ranges:
        _on_ranges(spherical.ranges, float(model.range_stride), model.range_unit, xyz, directions[1], errors[1])
    if on_azimuths:
        radians_per_step = model.handedness * 2 * math.pi / model.azimuth_steps
        _on_azimuths(spherical.azimuths, radians_per_step, xyz, directions[-1], errors[-1])
    return constraints


def decimal_errors(decimals: float, xyz: np.ndarray) -> Constraints:
    """How far each coordinate is from the nearest decimal."""
    axes = np.eye(3)[:, :, None].repeat(xyz.shape[1], axis=2)
    return Constraints(axes, xyz - np.rint(xyz * decimals) / decimals)


@kernel
def _on_cones(cones: np.ndarray, xyz: np.ndarray, normals: np.ndarray, errors: np.ndarray) -> None:
    for i in range(len(errors)):
        x, y, slope, side = xyz[0, i], xyz[1, i], cones[0, i], cones[2, i]
        ahead = np.sqrt(max(x * x + y * y - side * side, 1e-6))
        fall = -slope / ahead
        normals[0, i], normals[1, i], normals[2, i] = fall * x, fall * y, 1.0
        errors[i] = xyz[2, i] - slope * ahead - cones[1, i]


@kernel
def _on_ranges(
    ranges: np.ndarray, stride: float, unit_m: float, xyz: np.ndarray, outwards: np.ndarray, errors: np.ndarray
) -> None:
    for i in range(len(errors)):
        x, y, z = xyz[0, i], xyz[1, i], xyz[2, i]
        inverse = 1 / np.sqrt(x * x + y * y + z * z + 1e-9)
        outwards[0, i], outwards[1, i], outwards[2, i] = x * inverse, y * inverse, z * inverse
        errors[i] = (ranges[i] - stride * np.rint(ranges[i] * (1 / stride))) * unit_m


@kernel
def _on_azimuths(
    azimuths: np.ndarray, radians_per_step: float, xyz: np.ndarray, leftwards: np.ndarray, errors: np.ndarray
) -> None:
    for i in range(len(errors)):
        x, y = xyz[0, i], xyz[1, i]
        radius = np.sqrt(x * x + y * y) + 1e-9
        inverse = 1 / radius
        leftwards[0, i], leftwards[1, i], leftwards[2, i] = -y * inverse, x * inverse, 0.0
        errors[i] = (azimuths[i] - np.rint(azimuths[i])) * radius * radians_per_step


def jacobian(xyz: np.ndarray, times: np.ndarray, directions: np.ndarray, terms: int = ALL_TERMS) -> np.ndarray:
    """(terms, k, N): how much each of the first terms of a motion lowers each error."""
    columns = np.empty((ALL_TERMS, len(directions), len(times)))
    _jacobian(xyz, times, directions, columns)
    return columns[:terms]


@kernel
def _jacobian(xyz: np.ndarray, times: np.ndarray, directions: np.ndarray, columns: np.ndarray) -> None:
    """The start's rotation acts by a cross product, and its translation along the direction.

    The rate is that in time.
    """
    for kind in range(len(directions)):
        for axis in range(3):
            second, third = (axis + 1) % 3, (axis + 2) % 3
            by_rotation, by_rotation_rate = columns[POSE_TERMS + axis, kind], columns[axis, kind]
            for i in range(len(times)):
                turned = xyz[second, i] * directions[kind, third, i] - xyz[third, i] * directions[kind, second, i]
                by_rotation[i], by_rotation_rate[i] = turned, turned * times[i]
            by_shift, by_speed = columns[POSE_TERMS + 3 + axis, kind], columns[3 + axis, kind]
            for i in range(len(times)):
                by_shift[i], by_speed[i] = directions[kind, axis, i], directions[kind, axis, i] * times[i]


def robust_weights(errors: np.ndarray) -> np.ndarray:
    """Cauchy weights at three median errors, along the last axis. An error of eight times that has none."""
    weights = np.empty(errors.shape)
    lines = np.ascontiguousarray(errors).reshape(-1, errors.shape[-1])
    _weigh(lines, np.abs(lines).astype(np.float32).view(np.int32), weights.reshape(lines.shape))
    return weights


@kernel
def _weigh(errors: np.ndarray, size_bits: np.ndarray, weights: np.ndarray) -> None:
    """A median is found bit by bit from the top, to within a thirtieth. The bits of float32 sizes rise as they do."""
    for line in range(len(errors)):
        sizes, median_bits = size_bits[line], i32(0)
        for bit in range(30, 17, -1):
            trial, below = i32(median_bits | 1 << bit), i32(0)
            for i in range(len(sizes)):
                below = i32(below + (sizes[i] < trial))
            median_bits = trial if below <= len(sizes) // 2 else median_bits
        scale = 3 * np.float64(np.int32(median_bits).view(np.float32)) + 1e-9
        for i in range(len(sizes)):
            error = errors[line, i]
            weights[line, i] = 1 / (scale * scale + error * error) if abs(error) < 8 * scale else 0.0


def solve(columns: np.ndarray, errors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted least squares. A slight ridge leaves alone whatever the errors do not depend on."""
    unknowns = len(columns)
    normal, pulls = np.empty((unknowns, unknowns)), np.empty(unknowns)
    design, weights = np.ascontiguousarray(columns).reshape(unknowns, -1), weights.ravel()
    sum_normal_equations(design, errors.ravel(), weights, np.empty(len(weights)), normal, pulls)
    normal.flat[:: unknowns + 1] += 1e-10 * normal.trace() + 1e-30
    return np.linalg.solve(normal, pulls)


@kernel
def sum_normal_equations(
    design: np.ndarray, errors: np.ndarray, weights: np.ndarray, room: np.ndarray, normal: np.ndarray, pulls: np.ndarray
) -> None:
    """Fill the matrix and the right side of weighted least squares, from (unknowns, N) derivatives. `room` is (N,)."""
    for first in range(len(design)):
        for i in range(len(room)):
            room[i] = design[first, i] * weights[i]
        pulls[first] = _product(room, errors)
        for second in range(first + 1):
            normal[first, second] = normal[second, first] = _product(room, design[second])


@inline
def _product(a: np.ndarray, b: np.ndarray) -> float:
    sums = load_wide(a, 0) * load_wide(b, 0)
    for i in range(WIDE_LANES, len(a), WIDE_LANES):
        sums = sums + load_wide(a, i) * load_wide(b, i)
    first_half, second_half = halves(sums)
    return sum_of(first_half + second_half)
