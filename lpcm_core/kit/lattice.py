"""Finds the decimal or binary grid that floating-point values were rounded to."""

import math
from dataclasses import dataclass

import numpy as np

from ..errors import require
from .wire import Cursor, Packer

SAMPLE = 512
SHARE = 0.95  # of the sample, to be met exactly; corrections pay for the rest
MOST_STEPS = 2.0**52


@dataclass(frozen=True)
class Lattice:
    """The values k * multiplier / divisor + offset. Sources divide or multiply, and the last bit differs."""

    multiplier: float = 1.0
    divisor: float = 1.0
    offset: float = 0.0

    @property
    def step(self) -> float:
        return self.multiplier / self.divisor

    def indices(self, values: np.ndarray) -> np.ndarray:
        """The nearest k for each value, as float64; 0 for one that is not finite or is out of reach."""
        with np.errstate(all="ignore"):
            scaled = np.subtract(values, self.offset, dtype=np.float64)
            scaled *= self.divisor / self.multiplier
            np.rint(scaled, out=scaled)
            if not -MOST_STEPS < scaled.min(initial=0) <= scaled.max(initial=0) < MOST_STEPS:
                scaled[~(np.abs(scaled) < MOST_STEPS)] = 0
        return scaled

    def values(self, indices: np.ndarray) -> np.ndarray:
        values = indices.astype(np.float64)
        if self.multiplier != 1:
            values *= self.multiplier
        if self.divisor != 1:
            values /= self.divisor
        if self.offset:
            values += self.offset
        return values

    def share(self, values: np.ndarray) -> float:
        """The share of `values` that the lattice gives exactly, in their own type."""
        with np.errstate(all="ignore"):
            exact = self.values(self.indices(values)).astype(values.dtype) == values
        return int(np.count_nonzero(exact)) / max(exact.size, 1)

    def pack(self, packer: Packer) -> Packer:
        terms = (self.multiplier, self.divisor, self.offset)
        given = [term != default for term, default in zip(terms, (1, 1, 0))]
        packer.count(given[0] + 2 * given[1] + 4 * given[2])
        return packer.reals(term for term, stored in zip(terms, given) if stored)

    @classmethod
    def unpack(cls, cursor: Cursor) -> Lattice:
        given = cursor.count(7)
        lattice = cls(*(cursor.reals(1)[0] if given >> i & 1 else default for i, default in enumerate((1.0, 1.0, 0.0))))
        require(lattice.divisor >= 1, "a lattice's divisor is below 1")
        return lattice


def sample_of(values: np.ndarray, size: int = SAMPLE) -> np.ndarray:
    """About `size` entries along the last axis, at an odd stride so that no period of lasers is missed."""
    return values[..., :: values.shape[-1] // size | 1]


_DIVISORS = np.array(sorted({10.0**power for power in range(10)} | {2.0**power for power in range(21)} | {255, 65535}))


def _best_form(multiple: int, divisor: float, sample: np.ndarray) -> Lattice:
    if (plain := Lattice(float(multiple), divisor)).share(sample) == 1:
        return plain
    steps = (multiple / divisor, float(np.float32(multiple / divisor)), multiple * float(np.float32(1 / divisor)))
    return max([plain, *map(Lattice, steps)], key=lambda lattice: lattice.share(sample))


def find_lattice(values: np.ndarray) -> Lattice | None:
    """The coarsest lattice that holds nearly all of the floats `values`, if it is coarser than their own type."""
    sample = sample_of(values.ravel())
    sample = sample[np.isfinite(sample) & (sample != 0)]
    if not len(sample) or (largest := float(np.abs(sample).max())) > MOST_STEPS:
        return None
    spacing = np.spacing(np.abs(sample)).astype(np.float64)
    divisors = _DIVISORS[(_DIVISORS * np.median(spacing) <= 0.25) & (_DIVISORS * largest < MOST_STEPS)]
    scaled = sample.astype(np.float64) * divisors[:, None]
    near = np.mean(np.abs(scaled - np.rint(scaled)) <= 1.5 * spacing * divisors[:, None], axis=1) >= SHARE
    for divisor in divisors[near].tolist():
        best = _best_form(1, divisor, sample)
        if best.share(sample) >= SHARE / 2:
            common = math.gcd(*best.indices(sample_of(values.ravel(), 8 * SAMPLE)).astype(np.int64).tolist())
            forms = [_best_form(common, divisor, sample)] * (common > 1 and len(sample) > 64) + [best]
            if found := next((form for form in forms if form.share(sample) >= SHARE), None):
                return found
    return None
