"""Finds when each point of a motion-compensated scan was measured, in sweeps.

A first guess is enough to find the motion. Once the firings are known, the times must be exactly those that a decoder
will compute, or the points would not come back to where they were.
"""

from dataclasses import replace

import numpy as np

from lpcm_core.contracts import Cloud
from lpcm_core.kit.jit import kernel, u32
from lpcm_core.kit.lattice import sample_of

from ..calibration import Calibration
from ..motion import RATE, Motion, TimeSource, azimuth_turns, firing_sweep_times
from .firings import Firings
from .labels import swept_turns
from .tracking import LEVERS_M, is_beyond_vehicle

BLOCKS = 64  # of points along a scan; a block's mean azimuth is free of the lasers' phases
ALTERNATIONS = 3  # rounds of fitting the firings' times to the rows', and back
FINEST_TICK, COARSEST_TICK = 2.0**-28, 2.0**-6  # sweeps
EXACT_TICK_M = 2e-7  # how far one tick may move a point that is to be exact


def guessed_times(xyz: np.ndarray, rows: np.ndarray, time_source: TimeSource, spin: int) -> np.ndarray:
    """Times from the azimuths and the order of the points, which need no firings."""
    if time_source == TimeSource.POINT_AZIMUTH:
        return azimuth_turns(xyz)
    return between_knots(*sweep_knots(xyz, rows, spin), len(rows))


def between_knots(places: np.ndarray, turns: np.ndarray, count: int) -> np.ndarray:
    """`np.interp` at each of so many points, without its search for each."""
    times = np.empty(count)
    _interpolate(places, turns, times)
    return times


@kernel
def _interpolate(places: np.ndarray, turns: np.ndarray, times: np.ndarray) -> None:
    times[: int(places[0]) + 1] = turns[0]
    for knot in range(len(places) - 1):
        slope = (turns[knot + 1] - turns[knot]) / (places[knot + 1] - places[knot])
        first = int(places[knot]) + 1
        stretch = times[first : int(places[knot + 1]) + 1]
        for i in range(len(stretch)):
            stretch[i] = turns[knot] + slope * (np.int32(first + i) - places[knot])
    times[int(places[-1]) + 1 :] = turns[-1]


def sweep_knots(xyz: np.ndarray, rows: np.ndarray, spin: int) -> tuple[np.ndarray, np.ndarray]:
    """Some places in the order of the points, and the turns swept by each."""
    far = np.flatnonzero((rows >= 0) & is_beyond_vehicle(xyz))
    if not len(far):
        return np.zeros(1), np.zeros(1)
    turns = swept_turns(xyz.take(far, axis=1), spin, backwards=0.25)
    blocks = min(len(far), BLOCKS)

    def block_means(values: np.ndarray) -> np.ndarray:
        return values[: len(far) // blocks * blocks].reshape(blocks, -1).mean(axis=1)

    return block_means(far), block_means(turns)


def field_times(cloud: Cloud, name: str, stride: int = 1) -> np.ndarray:
    """A time field of every `stride`-th point, scaled to run from about 0 to 1."""
    values = cloud.hints[name][::stride] if name in cloud.hints else np.zeros(len(cloud))[::stride]
    times = np.nan_to_num(values.astype(np.float64), copy=False, posinf=0, neginf=0)
    first, last = np.quantile(sample_of(times), [0.02, 0.98])
    return ((times - first) / (last - first + 1e-300)).clip(-2, 3)


def firing_times(model: Calibration, time_source: TimeSource, firings: Firings, times: np.ndarray) -> None:
    """Set the time of each point that has a firing to the decoder's."""
    _set_times(firing_sweep_times(time_source, firings.azimuths, model.azimuth_steps), firings.numbers, times)


@kernel
def _set_times(by_firing: np.ndarray, firings: np.ndarray, times: np.ndarray) -> None:
    for i in range(len(times)):
        if firings[i] >= 0:
            times[i] = by_firing[u32(firings[i])]


def stored_times(
    model: Calibration, motion: Motion, rows: np.ndarray, firings: Firings, times: np.ndarray, bound_m: float
) -> tuple[Motion, np.ndarray]:
    """The motion with `times` as ticks for each firing and each row, and the time that those give each point."""
    count = len(firings.azimuths)
    by_firing, firing_sizes = np.zeros((2, count))
    by_row, row_sizes = np.zeros((2, model.rows))
    for _ in range(ALTERNATIONS):
        _mean_terms(times, firings.numbers, rows, by_row, by_firing, firing_sizes)
        _mean_terms(times, rows, firings.numbers, by_firing, by_row, row_sizes)
    seen = np.flatnonzero(firing_sizes)
    by_firing = np.interp(np.arange(count), seen, by_firing[seen])

    metres_a_sweep = np.abs(motion.terms[RATE] * LEVERS_M).sum()
    tick_m = max(bound_m / 20, EXACT_TICK_M)
    tick = float(np.clip(tick_m / (metres_a_sweep + 1e-12), FINEST_TICK, COARSEST_TICK))
    ticks = np.rint(np.concatenate([by_firing, by_row]) / tick).astype(np.int32)

    firing_ticks, row_ticks = np.split(ticks.astype(np.float64), [count])
    point_ticks = firing_ticks.take(firings.numbers, mode="clip") + row_ticks.take(rows, mode="clip")
    return replace(motion, ticks=ticks, tick=tick), point_ticks * tick


@kernel
def _mean_terms(
    values: np.ndarray,
    keys: np.ndarray,
    other_keys: np.ndarray,
    other_terms: np.ndarray,
    means: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """For each key, the mean of its points' values less their other term. A point with a key of -1 is left out."""
    for key in range(len(means)):
        means[key] = sizes[key] = 0
    for i in range(len(values)):
        if min(keys[i], other_keys[i]) >= 0:
            means[u32(keys[i])] += values[i] - other_terms[u32(other_keys[i])]
            sizes[u32(keys[i])] += 1
    for key in range(len(means)):
        means[key] /= max(sizes[key], 1)
