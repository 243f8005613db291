"""Finds the step of a lattice by coherence.

Turn each value into a unit vector at the angle 2 pi * value / step. For the right step the vectors agree, and the
length of their mean, the coherence, is near 1. For any other they cancel. One FFT of a histogram tries all steps at
once. Differences between points of one laser are used, since those do not depend on its unknown offset.
"""

import math

import numpy as np

from lpcm_core.kit.jit import kernel
from lpcm_core.kit.lattice import sample_of
from lpcm_core.kit.vectors import LANES, load_tail, spread, store_tail, sum_of

COHERENT = 0.3  # the least coherence that counts as a lattice
FEWEST_DIFFERENCES = 200


def spectrum(differences: np.ndarray, span: float, bins: int, padding: int) -> np.ndarray:
    """At index i, the coherence of the differences for a step of span * padding / i."""
    counts = np.bincount(np.rint(differences * (bins / span)).astype(np.int64) % bins, minlength=bins)
    sums = np.fft.rfft(counts.astype(np.float32), bins * padding).real
    cycles_a_bin = np.arange(len(sums), dtype=np.float32) / (bins * padding)
    return sums / (np.sinc(cycles_a_bin) * max(len(differences), 1))  # rounding to bins blurs the finer steps


def swept_sums(angles: np.ndarray, levers: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """For each of some evenly spaced slopes, the complex mean of the unit vectors at `angles - slope * levers`."""
    spacing = slopes[1] - slopes[0] if len(slopes) > 1 else 0.0
    turns = np.array([angles - slopes[0] * levers, -spacing * levers], np.float32)
    sums = np.empty(len(slopes), np.complex64)
    _sweep(np.cos(turns), np.sin(turns), sums)
    return sums / len(angles)


@kernel
def _sweep(cos: np.ndarray, sin: np.ndarray, sums: np.ndarray) -> None:
    """The first rows of (2, N) `cos` and `sin` are the vectors. From one slope to the next they turn by the second."""
    for slope in range(len(sums)):
        real, imaginary = spread(np.float32(0)), spread(np.float32(0))
        for i in range(0, cos.shape[1], LANES):
            x, y, turn_x, turn_y = (
                load_tail(cos[0], i),
                load_tail(sin[0], i),
                load_tail(cos[1], i),
                load_tail(sin[1], i),
            )
            real, imaginary = real + x, imaginary + y
            store_tail(cos[0], i, x * turn_x - y * turn_y)
            store_tail(sin[0], i, x * turn_y + y * turn_x)
        sums[slope] = complex(sum_of(real), sum_of(imaginary))


def fundamental(coherence: np.ndarray, lowest: int, highest: int, share: float) -> int:
    """The index of the lowest peak that reaches a share of the highest, or 0. The others are its harmonics."""
    past_first_lobe = int(np.argmax(coherence < COHERENT / 2))
    start = max(lowest, past_first_lobe)
    band = coherence[start:highest]
    if not len(band) or band.max() < COHERENT:
        return 0
    peak = int(np.argmax(band >= share * band.max()))
    while peak + 1 < len(band) and band[peak + 1] > band[peak]:
        peak += 1
    return start + peak


def phases(rows: np.ndarray, count: int, steps: np.ndarray) -> tuple[np.ndarray, float]:
    """Each laser's mean offset from whole steps, and the coherence of all the points about those."""
    angles = (2 * math.pi * (steps - np.rint(steps))).astype(np.float32)
    sums = np.bincount(rows, np.cos(angles), count) + 1j * np.bincount(rows, np.sin(angles), count)
    return np.angle(sums) / (2 * math.pi), float(np.abs(sums).sum() / len(rows))


def find_decimals(xyz: np.ndarray) -> float:
    """The parts of a metre that coordinates were rounded to, or 0."""
    sample = sample_of(xyz, 1000).ravel()
    for decimals in (1e2, 1e3, 1e4):
        steps = decimals * sample
        if np.cos((2 * math.pi * (steps - np.rint(steps))).astype(np.float32)).mean() > 0.5:
            return decimals
    return 0.0
