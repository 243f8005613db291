"""Finds the step in which a sensor counts its range, and each laser's offset on it.

The model comes with a range unit of one metre.
"""

import math
from dataclasses import replace

import numpy as np

from lpcm_core.kit.lattice import sample_of

from ..calibration import OFFSET, Calibration
from ..encoder.locating import locate
from .by_laser import by_laser
from .coherence import COHERENT, FEWEST_DIFFERENCES, fundamental, phases, spectrum

FINEST_STEP_M, COARSEST_STEP_M = 0.0004, 0.05
SPAN_M, BINS, PADDING = 0.8192, 1 << 14, 4  # of the histogram of differences
SHARPENING_SAMPLE = 32_000
ROUND_TOLERANCE = 1e-3
ROUND_BONUS = 0.02  # of coherence: a driver's step is most likely a round number
SLIDES = np.arange(-12, 13) / 2  # range steps a sweep


def find_step(model: Calibration, xyz: np.ndarray, rows: np.ndarray) -> float:
    """In metres, or 0."""
    ranges = locate(model, xyz, rows).ranges
    order = by_laser(rows)
    ranges, rows = ranges[order], rows[order]

    def differences(*lags: int) -> np.ndarray:
        return np.concatenate([np.abs(ranges[lag:] - ranges[:-lag])[rows[lag:] == rows[:-lag]] for lag in lags])

    # Points far apart give differences that noise cannot mimic; neighbours share whatever the motion has wrong.
    return _step_of(differences(7, 29, 113), 2 * COARSEST_STEP_M) or _step_of(differences(1, 2, 5), 0.01)


def _step_of(differences: np.ndarray, least_m: float) -> float:
    short = differences[(differences > least_m) & (differences < SPAN_M)]
    if len(short) < FEWEST_DIFFERENCES:
        return 0.0
    lowest, highest = int(SPAN_M * PADDING / COARSEST_STEP_M), int(SPAN_M * PADDING / FINEST_STEP_M)
    peak = fundamental(spectrum(short, SPAN_M, BINS, PADDING), lowest, highest, share=0.6)
    if not peak:
        return 0.0
    step, differences = SPAN_M * PADDING / peak, sample_of(differences, SHARPENING_SAMPLE)
    for reach_m in (0.15, 0.4, 2, 10):  # for steps of up to 2 mm; each makes the counts of longer differences certain
        step = _sharpened(step, differences[differences < reach_m * max(step / 0.002, 1)])
    return step if FINEST_STEP_M < step < COARSEST_STEP_M else 0.0


def _sharpened(step: float, differences: np.ndarray) -> float:
    """A Newton step towards the greatest coherence."""
    counts = np.rint(differences / step)
    angles = (2 * math.pi * (differences / step - counts)).astype(np.float32)
    slope = counts @ np.sin(angles)
    curvature = 2 * math.pi * max(counts**2 @ np.cos(angles), 1e-9)
    return step + step * slope / curvature


def rounded_step(step: float) -> float:
    """The shortest decimal or binary fraction that is nearly the same, if there is one."""
    short = [float(f"{step:.1g}"), float(f"{step:.2g}"), 2.0 ** round(math.log2(step))]
    return next((near for near in short if abs(near / step - 1) < ROUND_TOLERANCE), step)


def with_ranges(model: Calibration, step: float, xyz: np.ndarray, rows: np.ndarray) -> Calibration:
    """The model with a range step and each laser's offset, if the points keep to that step."""
    ranges = locate(model, xyz, rows).ranges
    offsets, coherence = phases(rows, model.rows, ranges / step)
    round_offsets, round_coherence = phases(rows, model.rows, ranges / rounded_step(step))
    if round_coherence + ROUND_BONUS >= coherence:
        step, offsets, coherence = rounded_step(step), round_offsets, round_coherence
    if coherence < COHERENT:
        return model
    return replace(model.with_constant(OFFSET, offsets), range_unit=step, range_stride=1)


def _unit_vectors(angles: np.ndarray) -> np.ndarray:
    """Of float32 angles. numpy's complex exponential is not vectorised."""
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1).view(np.complex64)[..., 0]


def best_slide(model: Calibration, step: float, xyz: np.ndarray, rows: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The change of a motion's speed along x and y, which the cones leave loose, that best lines the ranges up.

    A slide turns each point's vector by an angle for x plus one for y. So trying all pairs is a matrix product.
    """
    angles = (2 * math.pi * (locate(model, xyz, rows).ranges / step % 1)).astype(np.float32)
    turn_for_x, turn_for_y = (2 * math.pi * times * xyz[:2] / np.linalg.norm(xyz, axis=0)).astype(np.float32)
    slides = SLIDES[:, None].astype(np.float32)
    by_x, by_y = _unit_vectors(angles - slides * turn_for_x), _unit_vectors(-slides * turn_for_y)
    lasers = np.split(by_laser(rows), np.bincount(rows).cumsum()[:-1])
    coherence = sum(np.abs(by_x[:, own] @ by_y[:, own].T) for own in lasers)
    best_x, best_y = np.unravel_index(np.argmax(coherence), (len(SLIDES), len(SLIDES)))
    return step * SLIDES[[best_x, best_y]]
