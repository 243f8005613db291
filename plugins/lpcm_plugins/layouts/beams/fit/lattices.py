"""Finds the steps of range and azimuth, and each laser's place on them, by coherence."""

import math
from dataclasses import replace

import numpy as np

from lpcm_core.kit.lattice import sample_of

from ..calibration import COS, HEIGHT, OFFSET, PHASE, RADIAL, SIDE, SIN, Calibration
from ..encoder.tracking import robust_weights
from ..rays import locate
from .cones import lines

COHERENT = 0.3  # the least coherence that counts as a lattice
FEWEST_STEPS, MOST_STEPS = 100, 80_000  # of azimuth in a turn
FINEST_RANGE, COARSEST_RANGE = 0.0004, 0.05  # metres
WIDEST_SIDE = 0.06  # metres from the axis to a ray
ROUND_TURNS = np.array(sorted({n for n in range(100, 80_001) if 720_000 % n == 0} | {1 << n for n in range(7, 17)}))


def _coherence(differences: np.ndarray, span: float, bins: int, padding: int) -> np.ndarray:
    """At index i, how well the differences keep to a period of span * padding / i."""
    counts = np.bincount(np.rint(differences * (bins / span)).astype(np.int64) % bins, minlength=bins)
    return np.fft.rfft(counts.astype(np.float32), bins * padding).real / max(len(differences), 1)


def _fundamental(coherence: np.ndarray, lowest: int, highest: int, share: float) -> int:
    """The lowest peak that is nearly as high as any, or 0."""
    start = max(lowest, int(np.argmax(coherence < COHERENT / 2)))  # past the lobe around 0
    band = coherence[start:highest]
    if not len(band) or band.max() < COHERENT:
        return 0
    first = int(np.argmax(band >= share * band.max()))
    while first + 1 < len(band) and band[first + 1] > band[first]:
        first += 1
    return start + first


def find_turn(xyz: np.ndarray, rows: np.ndarray, moving: bool) -> tuple[int, float]:
    """The azimuth steps in a turn, or 0; and by how much a yaw rate stretched the azimuths."""
    flat, azimuths = np.hypot(xyz[0], xyz[1]), np.arctan2(xyz[1], xyz[0])
    order = np.lexsort((flat, rows))  # at equal ranges, a ray's offset from the axis cancels
    flat, azimuths, rows = flat[order], azimuths[order], rows[order]
    differences = np.abs(azimuths[3:] - azimuths[:-3])
    alike = (rows[3:] == rows[:-3]) & (1 / flat[:-3] - 1 / flat[3:] < 1e-3) & (differences > 0.02)
    if alike.sum() < 200:
        return 0, 1.0
    padding = 4 if moving else 1
    coherence = _coherence(differences[alike], 2 * math.pi, 1 << 19, padding)
    peak = _fundamental(coherence, FEWEST_STEPS * padding, MOST_STEPS * padding, 0.55 if moving else 0.97)
    if not peak or not moving:
        return peak, 1.0
    before, at, after = coherence[peak - 1 : peak + 2]
    seen = (peak + 0.5 * (before - after) / (before - 2 * at + after - 1e-9)) / padding
    azimuth_steps = int(ROUND_TURNS[np.abs(ROUND_TURNS - seen).argmin()])
    azimuth_steps = azimuth_steps if abs(azimuth_steps / seen - 1) < 0.02 else round(seen)
    return azimuth_steps, azimuth_steps / seen


def _phases(rows: np.ndarray, count: int, steps: np.ndarray) -> tuple[np.ndarray, float]:
    """Each laser's mean offset from whole steps, and the coherence of all the points."""
    angles = (2 * math.pi * (steps - np.rint(steps))).astype(np.float32)
    sums = np.bincount(rows, np.cos(angles), count) + 1j * np.bincount(rows, np.sin(angles), count)
    return np.angle(sums) / (2 * math.pi), float(np.abs(sums).sum() / len(rows))


def by_row(rows: np.ndarray, count: int, size: int) -> np.ndarray:
    """(count, size) indices of points spread through each row. A row with none borrows the next one's."""
    sizes = np.bincount(rows, minlength=count)
    spread = (np.cumsum(sizes) - sizes)[:, None] + np.arange(size) * sizes[:, None] // size
    return np.argsort(rows, kind="stable").take(spread, mode="clip")


def _side(levers: np.ndarray, angles: np.ndarray) -> float:
    """The slope of wrapped angles on levers: found between like levers first, where few slopes need trying."""
    order, side, reach = np.argsort(levers), 0.0, WIDEST_SIDE
    levers, angles = levers[order], angles[order]
    for lag in (1, 5, 20, len(order) // 2):
        run, rise = levers[lag:] - levers[:-lag], angles[lag:] - angles[:-lag]
        spacing = max(0.5 / (float(np.quantile(run, 0.8)) + 1e-9), reach / 200)
        lateral_deviations = side + np.arange(-(count := int(reach / spacing)), count + 1) * spacing
        coherence = np.cos((rise - lateral_deviations[:, None] * run).astype(np.float32)).mean(axis=1)
        if coherence.max() > 0.25:
            side, reach = (
                lateral_deviations[(coherence - 0.3 * np.abs(lateral_deviations)).argmax()],
                min(reach, 6 * spacing),
            )
    spacing = max(0.5 / (float(np.quantile(levers, 0.9)) + 1e-9), WIDEST_SIDE / 200)  # noise can mislead those steps
    lateral_deviations = np.append(side, np.arange(-(count := int(WIDEST_SIDE / spacing)), count + 1) * spacing)
    turned = (angles - lateral_deviations[:, None] * levers).astype(np.float32)
    return float(
        lateral_deviations[
            (
                np.hypot(np.cos(turned).mean(axis=1), np.sin(turned).mean(axis=1)) - 0.3 * np.abs(lateral_deviations)
            ).argmax()
        ]
    )


def with_azimuths(model: Calibration, xyz: np.ndarray, rows: np.ndarray, noise: float) -> Calibration | None:
    """The model with each laser's side offset and phase, if those put the points on its azimuth steps."""
    lasers, flat = model.lasers.copy(), np.hypot(xyz[0], xyz[1])
    steps = locate(model, xyz, rows).azimuths
    lasers[PHASE], coherence = _phases(rows, model.rows, steps)
    if coherence < 0.97:
        sample = by_row(rows, model.rows, 160)
        lasers[SIDE] = [_side(model.azimuth_steps / flat[own], 2 * math.pi * (steps[own] % 1)) for own in sample]
        lasers[PHASE] = 0
        lasers[PHASE], coherence = _phases(rows, model.rows, locate(replace(model, lasers=lasers), xyz, rows).azimuths)
    steps = locate(model := replace(model, lasers=lasers), xyz, rows).azimuths
    sideways = np.median(np.abs(steps - np.rint(steps)) * flat) * 2 * math.pi / model.azimuth_steps
    return model if coherence > 0.6 and sideways < 5 * noise + 3e-4 else None


def rounded_step(value: float, tolerance: float = 1e-3) -> float:
    """The shortest decimal or binary fraction within a relative tolerance."""
    short = [float(f"{value:.{digits}g}") for digits in (1, 2)] + [2.0 ** round(math.log2(value))]
    return next((near for near in short if abs(near / value - 1) < tolerance), value)


def find_range_step(model: Calibration, xyz: np.ndarray, rows: np.ndarray) -> float:
    """In metres, or 0. The model comes with a range unit of one metre."""
    ranges, order = locate(model, xyz, rows).ranges, np.argsort(rows, kind="stable")
    # Points far apart give differences that noise cannot mimic; neighbours share whatever the motion has wrong.
    for lags, least in (((7, 29, 113), 2 * COARSEST_RANGE), ((1, 2, 5), 0.01)):
        pairs = [(order[:-lag], order[lag:]) for lag in lags]
        differences = np.concatenate([np.abs(ranges[a] - ranges[b])[rows[a] == rows[b]] for a, b in pairs])
        if step := _period(differences, least):
            return step
    return 0.0


def _period(differences: np.ndarray, least: float) -> float:
    span, padding = 0.8192, 4
    near = differences[(differences > least) & (differences < span)]
    limits = (int(span * padding / COARSEST_RANGE), int(span * padding / FINEST_RANGE))
    if len(near) < 200 or not (peak := _fundamental(_coherence(near, span, 1 << 14, padding), *limits, 0.6)):
        return 0.0
    step = span * padding / peak
    for reach in (0.15, 0.4, 2, 10):  # each fit makes the counts of longer differences certain
        some = differences[differences < reach * max(step / 0.002, 1)]
        counts, angles = np.rint(some / step), 2 * math.pi * some / step
        step += step * (counts @ np.sin(angles)) / (2 * math.pi * max(counts**2 @ np.cos(angles), 1e-9))
    return step if FINEST_RANGE < step < COARSEST_RANGE else 0.0


def best_yaw(azimuth_steps: int, xyz: np.ndarray, rows: np.ndarray, moments: np.ndarray) -> float:
    """The change of a motion's yaw rate that best lines each laser's azimuths up."""
    steps, drift = np.arctan2(xyz[1], xyz[0]) * azimuth_steps / (2 * math.pi) % 1, 0.0
    members = (rows[:, None] == np.unique(rows)).astype(np.complex64)
    for spacing in (1 / 8, 1 / 256):
        drifts = drift + np.arange(-32, 33) * spacing
        waves = np.exp(2j * math.pi * (steps - drifts[:, None] * moments).astype(np.float32))
        drift = drifts[np.abs(waves @ members).sum(axis=1).argmax()]
    return float(drift * 2 * math.pi / azimuth_steps)


def best_slide(model: Calibration, step: float, xyz: np.ndarray, rows: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """The change of a motion's speed along x and y, which the cones leave loose, that best lines the ranges up."""
    angles = (2 * math.pi * (locate(model, xyz, rows).ranges / step % 1)).astype(np.float32)
    slides, reach = (
        np.arange(-12, 13) / 2,
        (2 * math.pi * moments * xyz[:2] / np.linalg.norm(xyz, axis=0)).astype(np.float32),
    )
    along_x, along_y = (np.exp(-1j * slides[:, None].astype(np.float32) * axis) for axis in reach)
    along_x *= np.exp(1j * angles)
    coherence = sum(np.abs(along_x[:, rows == row] @ along_y[:, rows == row].T) for row in range(model.rows))
    return step * slides[list(np.unravel_index(np.argmax(coherence), (len(slides),) * 2))]


def with_ranges(model: Calibration, step: float, xyz: np.ndarray, rows: np.ndarray) -> Calibration:
    """The model with a range step and each laser's offset, if the points keep to that step."""
    ranges = locate(model, xyz, rows).ranges
    candidates = [(_phases(rows, model.rows, ranges / size), size) for size in (rounded_step(step), step)]
    (offsets, coherence), step = max(candidates, key=lambda found: found[0][1] + 0.02 * (found is candidates[0]))
    if coherence < COHERENT:
        return model
    lasers = model.lasers.copy()
    lasers[OFFSET] = offsets
    return replace(model, lasers=lasers, range_unit=step, range_stride=1)


def _weights(errors: np.ndarray, model: Calibration, scale: np.ndarray, sharpen: bool) -> np.ndarray:
    if not model.decimals:
        return robust_weights(errors / scale) / scale**2
    size = np.abs(errors) * model.decimals
    # Rounding errors are bounded, so the largest say the most: this is a step towards the minimax fit.
    return (size < 0.9) * (np.minimum(size, 0.52) ** 8 + 1e-9 if sharpen else 1.0)


def _normalise(fits: list[np.ndarray], rows: np.ndarray, ranges: np.ndarray, weights: np.ndarray) -> None:
    """Make each direction a unit vector, but for float32's rounding, and keep the point at its mean range in place."""
    count = fits[0].shape[1]
    middle = np.bincount(rows, weights * ranges, count) / (np.bincount(rows, weights, count) + 1e-300)
    norm = np.hypot(fits[0][0], fits[2][0])
    for fit in (fits[0], fits[2]):
        excess = fit[0] * (1 - 1 / norm) * (np.abs(norm - 1) > 3e-7)
        fit += [-excess, excess * middle]


def polished(model: Calibration, xyz: np.ndarray, rows: np.ndarray) -> Calibration:
    """Least squares on every laser's constants, with each point held at its nearest place on both lattices."""
    located, count = locate(model, xyz, rows), model.rows
    ranges = (np.rint(located.ranges) + model.lasers[OFFSET, rows]) * model.range_unit
    angles = (np.rint(located.azimuths) + model.lasers[PHASE, rows]) * (2 * math.pi / model.azimuth_steps)
    cos, sin, scale = np.cos(angles), np.sin(angles), np.abs(ranges) + 0.5
    lasers = model.lasers.copy()
    seen = np.array([xyz[0] * cos + xyz[1] * sin, xyz[1] * cos - xyz[0] * sin, xyz[2]])
    fits = [lasers[[COS, RADIAL]], np.array([0 * lasers[SIDE], lasers[SIDE]]), lasers[[SIN, HEIGHT]]]
    for values, fit in zip(seen, fits):
        for _ in range(1 if model.decimals else 3):
            errors = values - fit[0, rows] * ranges - fit[1, rows]
            weights = _weights(errors, model, scale, False)
            fit += lines(rows, count, ranges, errors, weights + 1e-6 * weights.mean() / (1 + (errors / 1e-3) ** 2))
    _normalise(fits, rows, ranges, weights)
    for _ in range(6 if model.decimals else 0):
        forward, left, up = (values - fit[0, rows] * ranges - fit[1, rows] for values, fit in zip(seen, fits))
        ex, ey = forward * cos - left * sin, forward * sin + left * cos
        wx, wy, wz = (_weights(errors, model, scale, True) for errors in (ex, ey, up))
        along, across = wx * cos * cos + wy * sin * sin, wx * sin * sin + wy * cos * cos
        pulls = [(wx * ex * cos + wy * ey * sin, along), (wy * ey * cos - wx * ex * sin, across), (wz * up, wz)]
        for fit, (pull, weights) in zip(fits, pulls):
            fit += lines(rows, count, ranges, pull / (weights + 1e-30), weights) / 7
        _normalise(fits, rows, ranges, along + wz)
    (lasers[COS], lasers[RADIAL]), (drift, side), (lasers[SIN], lasers[HEIGHT]) = fits
    swing = np.arctan2(drift, lasers[COS])
    lasers[PHASE] += swing * model.azimuth_steps / (2 * math.pi)
    lasers[SIDE] = side - swing * lasers[RADIAL]
    return replace(model, lasers=lasers)


def find_decimals(xyz: np.ndarray) -> float:
    """The parts of a metre that coordinates were rounded to, or 0."""
    sample = sample_of(xyz, 1000).ravel()
    return next((scale for scale in (1e2, 1e3, 1e4) if np.cos(2 * math.pi * scale * sample).mean() > 0.5), 0.0)
