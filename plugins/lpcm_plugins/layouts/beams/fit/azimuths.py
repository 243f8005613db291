"""Finds the steps in which a sensor counts its azimuth, and each laser's place on them.

A laser has a phase. If its ray starts to the side of the axis, its points are also turned by side / radius.
"""

import math
from dataclasses import replace

import numpy as np

from lpcm_core.kit.statistics import median, quantile

from ..calibration import PHASE, SIDE, Calibration
from ..encoder.locating import locate, radii_of
from ..motion import azimuth_turns
from .by_laser import by_laser, spread_sample
from .coherence import FEWEST_DIFFERENCES, fundamental, phases, spectrum, swept_sums

FEWEST_STEPS, MOST_STEPS = 100, 80_000  # in a turn
# Bins of a turn, which show up to a third as many steps. They are odd, since `spectrum` counts on steps that fall
# anywhere within a bin.
COARSE_BINS, FINE_BINS = 3**9, 5 * 3**10
WIDEST_SIDE_M = 0.06  # from the axis to a ray
SIDE_SAMPLE = 160  # points of each laser
SIDE_PENALTY = 0.3  # of coherence, a metre: of two sides that fit alike, the smaller is taken

_DECIMAL_TURNS = {steps for steps in range(FEWEST_STEPS, MOST_STEPS + 1) if 720_000 % steps == 0}
ROUND_TURNS = np.array(sorted(_DECIMAL_TURNS | {1 << power for power in range(7, 17)}))


def find_steps(xyz: np.ndarray, rows: np.ndarray, is_moving: bool) -> tuple[int, float]:
    """The azimuth steps in a turn, or 0; and the factor by which a wrong yaw rate has stretched the azimuths."""
    differences = _azimuth_differences(xyz, rows)
    if len(differences) < FEWEST_DIFFERENCES:
        return 0, 1.0
    if not is_moving:
        return _find_peak(differences, padding=1, share=0.97)[0], 1.0

    padding = 4  # the count that is seen need not be whole
    peak, coherence = _find_peak(differences, padding, share=0.55)
    if not peak:
        return 0, 1.0
    before, at, after = coherence[peak - 1 : peak + 2]
    seen = (peak + 0.5 * (before - after) / (before - 2 * at + after - 1e-9)) / padding  # the top of their parabola
    nearest_round = int(ROUND_TURNS[np.abs(ROUND_TURNS - seen).argmin()])
    steps = nearest_round if abs(nearest_round / seen - 1) < 0.02 else round(seen)
    return steps, steps / seen


def _find_peak(differences: np.ndarray, padding: int, share: float) -> tuple[int, np.ndarray]:
    """The fundamental, and its spectrum.

    A coarse one will do if its peak reaches the share of any that there can be.
    """
    for bins in (COARSE_BINS, FINE_BINS):
        coherence = spectrum(differences, 2 * math.pi, bins, padding)
        peak = fundamental(coherence, FEWEST_STEPS * padding, min(MOST_STEPS, bins // 3) * padding, share)
        if peak and coherence[peak] >= share:
            break
    return peak, coherence


def _azimuth_differences(xyz: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Radians between points of one laser at about one radius, where its side offset cancels."""
    radii, azimuths = radii_of(xyz), 2 * math.pi * azimuth_turns(xyz)
    order = np.argsort(rows + radii / (radii + 1))  # by laser, and then by radius
    first, second = order[:-3], order[3:]  # not neighbours, which are often neighbours in azimuth too
    differences = np.abs(azimuths[second] - azimuths[first])
    are_alike = (rows[first] == rows[second]) & (1 / radii[first] - 1 / radii[second] < 1e-3)
    return differences[are_alike & (differences > 0.02)]


def with_azimuths(model: Calibration, xyz: np.ndarray, rows: np.ndarray, noise_m: float) -> Calibration | None:
    """The model with each laser's side offset and phase, if those put the points on its azimuth steps."""
    radii = radii_of(xyz)
    steps = locate(model, xyz, rows).azimuths
    own_phases, coherence = phases(rows, model.rows, steps)
    if coherence < 0.97:
        sides_m = [
            _find_side(model.azimuth_steps / radii[own], 2 * math.pi * (steps[own] % 1))
            for own in spread_sample(rows, model.rows, SIDE_SAMPLE)
        ]
        model = model.with_constant(SIDE, np.array(sides_m)).with_constant(PHASE, 0)
        own_phases, coherence = phases(rows, model.rows, locate(model, xyz, rows).azimuths)
    model = model.with_constant(PHASE, own_phases)

    steps = locate(model, xyz, rows).azimuths
    off_steps_m = median(np.abs(steps - np.rint(steps)) * radii) * 2 * math.pi / model.azimuth_steps
    return model if coherence > 0.6 and off_steps_m < 5 * noise_m + 3e-4 else None


def with_steps(model: Calibration, azimuth_steps: int) -> Calibration:
    return replace(model, azimuth_steps=azimuth_steps, degrees=360 / azimuth_steps)


def _find_side(levers: np.ndarray, angles: np.ndarray) -> float:
    """The slope of wrapped angles on levers, in metres.

    It is narrowed down on pairs of points with like levers, where few slopes need trying. Noise can mislead those
    steps, so the result must then beat a coarse scan of all slopes.
    """
    order = np.argsort(levers)
    levers, angles = levers[order], angles[order]
    side, reach = 0.0, WIDEST_SIDE_M
    for lag in (1, 5, 20, len(order) // 2):
        run, rise = levers[lag:] - levers[:-lag], angles[lag:] - angles[:-lag]
        offsets, spacing = _slopes_to_try(quantile(run, 0.8), reach)
        sides = side + offsets
        coherence = swept_sums(rise, run, sides).real
        if coherence.max() > 0.25:
            side = sides[(coherence - SIDE_PENALTY * np.abs(sides)).argmax()]
            reach = min(reach, 6 * spacing)

    offsets, _ = _slopes_to_try(quantile(levers, 0.9), WIDEST_SIDE_M)
    sides = np.append(side, offsets)
    coherence = np.abs(np.append(swept_sums(angles, levers, sides[:1]), swept_sums(angles, levers, offsets)))
    return float(sides[(coherence - SIDE_PENALTY * np.abs(sides)).argmax()])


def _slopes_to_try(lever: float, reach: float) -> tuple[np.ndarray, float]:
    """Slopes within reach of 0 that turn a lever by half a radian each, but at most 200 a side; and their spacing."""
    spacing = max(0.5 / (lever + 1e-9), reach / 200)
    count = int(reach / spacing)
    return np.arange(-count, count + 1) * spacing, spacing


def best_yaw(azimuth_steps: int, xyz: np.ndarray, rows: np.ndarray, times: np.ndarray) -> float:
    """The change of a motion's yaw rate that best lines each laser's azimuths up: a coarse scan, then a fine one."""
    off_steps = np.arctan2(xyz[1], xyz[0]) * azimuth_steps / (2 * math.pi) % 1
    lasers = np.split(by_laser(rows), np.bincount(rows).cumsum()[:-1])
    drift = 0.0  # steps a sweep
    for spacing in (1 / 8, 1 / 256):
        drifts = drift + np.arange(-32, 33) * spacing
        sums = (
            len(own) * swept_sums(2 * math.pi * off_steps[own], 2 * math.pi * times[own], drifts)
            for own in lasers
            if len(own)
        )
        drift = drifts[np.argmax(sum(map(np.abs, sums)))]
    return float(drift * 2 * math.pi / azimuth_steps)
