"""Refits every laser's constants, once each point's place on both lattices is known.

Turned back by its azimuth, a laser's point is linear in its range:

    forward = cos * range + radial        left = drift * range + side        up = sin * range + height

So the fit is three lines for each laser, each held as (2, rows) slopes and intercepts. A drift is a wrong phase.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..calibration import COS, HEIGHT, OFFSET, PHASE, RADIAL, SIDE, SIN, Calibration
from ..encoder.constraints import robust_weights
from ..encoder.locating import locate
from .by_laser import lines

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
        ranges_m = (np.rint(spherical.ranges) + model.lasers[OFFSET, rows]) * model.range_unit
        angles = (np.rint(spherical.azimuths) + model.lasers[PHASE, rows]) * (2 * math.pi / model.azimuth_steps)
        cos, sin = np.cos(angles), np.sin(angles)
        x, y, z = xyz
        return cls(rows, model.rows, ranges_m, cos, sin, np.array([x * cos + y * sin, y * cos - x * sin, z]))

    def errors(self, values: np.ndarray, fit: np.ndarray) -> np.ndarray:
        return values - fit[0, self.rows] * self.ranges_m - fit[1, self.rows]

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
    cos, sin = points.cos, points.sin
    forward, left, error_z = (points.errors(values, fit) for values, fit in zip(points.turned_back, fits))
    error_x = forward * cos - left * sin
    error_y = forward * sin + left * cos
    weight_x, weight_y, weight_z = (_minimax_weights(errors, decimals) for errors in (error_x, error_y, error_z))

    forward_pull = weight_x * error_x * cos + weight_y * error_y * sin
    left_pull = weight_y * error_y * cos - weight_x * error_x * sin
    forward_weight = weight_x * cos * cos + weight_y * sin * sin
    left_weight = weight_x * sin * sin + weight_y * cos * cos
    pulls = (forward_pull, left_pull, weight_z * error_z)
    for fit, pull, weights in zip(fits, pulls, (forward_weight, left_weight, weight_z)):
        fit += points.lines(pull / (weights + 1e-30), weights) / MINIMAX_DAMPING
    return forward_weight + weight_z


def _minimax_weights(errors: np.ndarray, decimals: float) -> np.ndarray:
    """Those of a fit to the tenth power of the errors."""
    steps = np.abs(errors) * decimals
    return (steps < OUTLIER_STEPS) * (np.minimum(steps, 0.52) ** 8 + 1e-9)


def _normalise(forward: np.ndarray, up: np.ndarray, points: _Points, weights: np.ndarray) -> None:
    """Make each direction a unit vector, but for float32's rounding, and keep the point at its mean range in place."""
    weighted_ranges = np.bincount(points.rows, weights * points.ranges_m, points.count)
    mean_range = weighted_ranges / (np.bincount(points.rows, weights, points.count) + 1e-300)
    norm = np.hypot(forward[0], up[0])
    for fit in (forward, up):
        excess = fit[0] * (1 - 1 / norm) * (np.abs(norm - 1) > FLOAT32_SLACK)
        fit += [-excess, excess * mean_range]
