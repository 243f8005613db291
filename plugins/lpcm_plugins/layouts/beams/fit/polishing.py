"""Refits every laser's constants, once each point's place on both lattices is known.

Turned back by its azimuth, a laser's point is linear in its range:

    forward = cos * range + radial        left = drift * range + side        up = sin * range + height

So the fit is three lines for each laser, each held as (2, rows) slopes and intercepts. A drift is a wrong phase.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from lpcm_core.kit.jit import inline, kernel
from lpcm_core.kit.moving import load_points, store_points
from lpcm_core.kit.vectors import LANES, Vector, load_tail, minimum, where

from ..calibration import COS, HEIGHT, OFFSET, PHASE, RADIAL, SIDE, SIN, Calibration
from ..encoder.constraints import robust_weights
from ..encoder.locating import locate
from ..headings import Turn, find_headings
from .by_laser import lines, off_lines

ROBUST_ROUNDS = 3
MINIMAX_ROUNDS, MINIMAX_DAMPING = 6, 7
OUTLIER_STEPS = 0.9  # of the decimals: rounding moves a coordinate by half of one at most
FLOAT32_SLACK = 3e-7  # a driver's direction is a unit vector only to within this


def polished(model: Calibration, xyz: np.ndarray, rows: np.ndarray) -> Calibration:
    points = _Points.of(model, xyz, rows)
    lasers = model.lasers.copy()
    forward, up = lasers[[COS, RADIAL]], lasers[[SIN, HEIGHT]]
    left = np.array([0 * lasers[SIDE], lasers[SIDE]])
    fits = [forward, left, up]

    for values, fit in zip(points.turned_back, fits):
        for _ in range(1 if model.decimals else ROBUST_ROUNDS):
            weights = _least_squares_round(points, values, fit, model.decimals)
    _normalise(forward, up, points, weights)
    if model.decimals:
        for _ in range(MINIMAX_ROUNDS):
            _normalise(forward, up, points, _minimax_round(points, fits, model.decimals))

    lasers[[COS, RADIAL]] = forward
    lasers[[SIN, HEIGHT]] = up
    drift, side = left
    phase_error = np.arctan2(drift, lasers[COS])
    lasers[PHASE] += phase_error * model.azimuth_steps / (2 * math.pi)
    lasers[SIDE] = side - phase_error * lasers[RADIAL]
    return replace(model, lasers=lasers)


@dataclass(frozen=True, eq=False)
class _Points:
    """Each is held at its nearest place on both lattices."""

    rows: np.ndarray
    count: int  # of lasers
    ranges_m: np.ndarray
    cos: np.ndarray  # of its azimuth
    sin: np.ndarray
    turned_back: np.ndarray  # (3, N): forward, left and up

    @classmethod
    def of(cls, model: Calibration, xyz: np.ndarray, rows: np.ndarray) -> _Points:
        spherical = locate(model, xyz, rows)
        ranges_m = (np.rint(spherical.ranges) + model.lasers[OFFSET].take(rows)) * model.range_unit
        cos, sin = np.rint(spherical.azimuths) + model.lasers[PHASE].take(rows), np.empty(len(rows))
        find_headings(cos, sin, Turn(float(model.azimuth_steps), 360 / model.azimuth_steps, axes=0, rounding=0))
        x, y, z = xyz
        return cls(rows, model.rows, ranges_m, cos, sin, np.array([x * cos + y * sin, y * cos - x * sin, z]))

    def errors(self, values: np.ndarray, fit: np.ndarray) -> np.ndarray:
        return off_lines(self.rows, self.ranges_m, values, fit)

    def lines(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return lines(self.rows, self.count, self.ranges_m, values, weights)


def _least_squares_round(points: _Points, values: np.ndarray, fit: np.ndarray, decimals: float) -> np.ndarray:
    """Improve one line of each laser in place. Returns the points' weights."""
    errors = points.errors(values, fit)
    if decimals:
        weights = (np.abs(errors) * decimals < OUTLIER_STEPS) * 1.0
    else:
        scale = np.abs(points.ranges_m) + 0.5  # a float's rounding grows with its size
        weights = robust_weights(errors / scale) / scale**2
    floor = 1e-6 * weights.mean() / (1 + (errors / 1e-3) ** 2)  # so that a laser with only outliers still moves
    fit += points.lines(errors, weights + floor)
    return weights


def _minimax_round(points: _Points, fits: list[np.ndarray], decimals: float) -> np.ndarray:
    """Move all lines towards the fit with the least greatest error. Returns the points' weights.

    Errors of rounding to decimals are bounded, so the largest say the most. They are bounded along x, y and z, so the
    weights are found there.
    """
    errors = np.array([points.errors(values, fit) for values, fit in zip(points.turned_back, fits)])
    weights = np.empty(errors.shape)
    _weigh_minimax(errors, points.cos, points.sin, decimals, weights)
    for fit, moves, own_weights in zip(fits, errors, weights):
        fit += points.lines(moves, own_weights) / MINIMAX_DAMPING
    return weights[0] + weights[2]


@kernel
def _weigh_minimax(errors: np.ndarray, cos: np.ndarray, sin: np.ndarray, decimals: float, weights: np.ndarray) -> None:
    """Replace the (3, N) errors forward, left and up by the moves that they ask for, and fill their weights."""
    for i in range(0, len(cos), LANES):
        forward, left, error_z = load_points(errors, i, errors)
        c, s = load_tail(cos, i), load_tail(sin, i)
        error_x, error_y = forward * c - left * s, forward * s + left * c
        weight_x, weight_y = _minimax_weights(error_x, decimals), _minimax_weights(error_y, decimals)

        forward_pull = weight_x * error_x * c + weight_y * error_y * s
        left_pull = weight_y * error_y * c - weight_x * error_x * s
        forward_weight = weight_x * c * c + weight_y * s * s
        left_weight = weight_x * s * s + weight_y * c * c
        store_points(errors, i, (forward_pull / (forward_weight + 1e-30), left_pull / (left_weight + 1e-30), error_z))
        store_points(weights, i, (forward_weight, left_weight, _minimax_weights(error_z, decimals)))


@inline
def _minimax_weights(errors: Vector, decimals: float) -> Vector:
    """Those of a fit to the tenth power of the errors."""
    steps = abs(errors) * decimals
    square = minimum(steps, 0.52) * minimum(steps, 0.52)
    return where(steps < OUTLIER_STEPS, (square * square) * (square * square) + 1e-9, 0)


def _normalise(forward: np.ndarray, up: np.ndarray, points: _Points, weights: np.ndarray) -> None:
    """Make each direction a unit vector, but for float32's rounding, and keep the point at its mean range in place."""
    weighted_ranges = np.bincount(points.rows, weights * points.ranges_m, points.count)
    mean_range = weighted_ranges / (np.bincount(points.rows, weights, points.count) + 1e-300)
    norm = np.hypot(forward[0], up[0])
    for fit in (forward, up):
        excess = fit[0] * (1 - 1 / norm) * (np.abs(norm - 1) > FLOAT32_SLACK)
        fit += [-excess, excess * mean_range]
