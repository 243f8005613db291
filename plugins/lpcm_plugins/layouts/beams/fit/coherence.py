"""Finds the step of a lattice by coherence.

Turn each value into a unit vector at the angle 2 pi * value / step. For the right step the vectors agree, and the
length of their mean, the coherence, is near 1. For any other they cancel. One FFT of a histogram tries all steps at
once. Differences between points of one laser are used, since those do not depend on its unknown offset.
"""

import math

import numpy as np

from lpcm_core.kit.lattice import sample_of

COHERENT = 0.3  # the least coherence that counts as a lattice
FEWEST_DIFFERENCES = 200


def spectrum(differences: np.ndarray, span: float, bins: int, padding: int) -> np.ndarray:
    """At index i, the coherence of the differences for a step of span * padding / i."""
    counts = np.bincount(np.rint(differences * (bins / span)).astype(np.int64) % bins, minlength=bins)
    return np.fft.rfft(counts.astype(np.float32), bins * padding).real / max(len(differences), 1)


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
        if np.cos(2 * math.pi * decimals * sample).mean() > 0.5:
            return decimals
    return 0.0
