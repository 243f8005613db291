"""Finds the decimal or binary grid that floating-point values were rounded to.

A sensor counts in whole units, or a file has three decimals, and the values are floats only in name. Their index on
that lattice needs far fewer bits. The search tries each usual divisor on a sample, coarsest first.
"""

import math
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from ..errors import require
from .jit import kernel
from .statistics import median
from .vectors import LANES, clip, load_tail, store_tail, where
from .wire import Cursor, Packer, flags_of

SAMPLE = 512
SHARE = 0.95  # of the sample, to be met exactly; corrections pay for the rest
MOST_STEPS = 2.0**52  # beyond this, a float64 cannot hold every index
LEAST_SPACINGS = 4  # a step must span so many neighbouring floats, or any values would seem to lie on the lattice
NEAR_SPACINGS = 1.5  # how far a value may lie off the lattice through rounding alone
COMMON_SAMPLE = 8 * SAMPLE  # a common factor of a smaller sample may be chance
LEAST_FOR_COMMON = 64

_DECIMAL = {10.0**power for power in range(10)}
_BINARY = {2.0**power for power in range(21)}
_FULL_SCALE = {255, 65535}  # an 8-bit or 16-bit value, scaled to 1
_DIVISORS = np.array(sorted(_DECIMAL | _BINARY | _FULL_SCALE))
_DEFAULT_TERMS = (1.0, 1.0, 0.0)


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

    def indices_from(self, origin: int, values: np.ndarray, reach: int) -> np.ndarray:
        """Likewise as int32, for flat float32 or float64 values: counted from an origin, and clipped to its reach."""
        indices = np.empty(len(values), np.int32)
        _nearest(values, self.offset, self.divisor / self.multiplier, float(origin), float(reach), indices)
        return indices

    def values(self, indices: np.ndarray, type: Any = np.float64) -> np.ndarray:
        """The float64 value at each index, which may then be rounded to float32."""
        values = np.empty(indices.shape, type)
        usual = indices if indices.dtype == np.int32 else indices.astype(np.float64, copy=False)
        self.fill(usual.ravel(), 0.0, values.ravel())
        return values

    def fill(self, indices: np.ndarray, origin: float, values: np.ndarray) -> None:
        """Likewise into a flat array, for flat int32 or float64 indices that are counted from an origin."""
        _at_indices(indices, origin, float(self.multiplier), float(self.divisor), float(self.offset), values)

    def share(self, values: np.ndarray) -> float:
        """The share of `values` that the lattice gives exactly, in their own type."""
        with np.errstate(all="ignore"):
            exact = self.values(self.indices(values)).astype(values.dtype) == values
        return int(np.count_nonzero(exact)) / max(exact.size, 1)

    def pack(self, packer: Packer) -> Packer:
        """Flags for the terms that differ from their defaults, and then those."""
        terms = (self.multiplier, self.divisor, self.offset)
        is_given = [term != default for term, default in zip(terms, _DEFAULT_TERMS)]
        return packer.count(flags_of(*is_given)).reals(compress(terms, is_given))

    @classmethod
    def unpack(cls, cursor: Cursor) -> Lattice:
        is_given = cursor.flags(len(_DEFAULT_TERMS))
        terms = [cursor.real() if given else default for given, default in zip(is_given, _DEFAULT_TERMS)]
        lattice = cls(*terms)
        require(lattice.divisor >= 1, "a lattice's divisor is below 1")
        return lattice


@kernel
def _nearest(values: np.ndarray, offset: float, scale: float, origin: float, reach: float, indices: np.ndarray) -> None:
    for i in range(0, len(values), LANES):
        index = np.rint((load_tail(values, i).astype(np.float64) - offset) * scale)
        store_tail(indices, i, clip(where(abs(index) < MOST_STEPS, index, 0) - origin, reach))


@kernel
def _at_indices(
    indices: np.ndarray, origin: float, multiplier: float, divisor: float, offset: float, values: np.ndarray
) -> None:
    """The order of the operations is part of the format. Adding a 0 would lose the sign of another."""
    origin, offset = origin or -0.0, offset or -0.0
    if divisor == 1:
        for i in range(len(indices)):
            values[i] = (indices[i] + origin) * multiplier + offset
    else:
        for i in range(len(indices)):
            values[i] = (indices[i] + origin) * multiplier / divisor + offset


def sample_of(values: np.ndarray, size: int = SAMPLE) -> np.ndarray:
    """About `size` entries along the last axis, at an odd stride so that no period of lasers is missed."""
    stride = (values.shape[-1] // size) | 1
    return values[..., ::stride]


def find_lattice(values: np.ndarray) -> Lattice | None:
    """The coarsest lattice that holds nearly all of the floats `values`, if it is coarser than their own type."""
    values = values.ravel()
    sample = sample_of(values)
    sample = sample[np.isfinite(sample) & (sample != 0)]
    for divisor in _likely_divisors(sample):
        finest = _best_form(1, divisor, sample)
        if finest.share(sample) < SHARE / 2:
            continue
        indices = finest.indices(sample_of(values, COMMON_SAMPLE)).astype(np.int64)
        common = _common_factor(indices)  # as in steps of 2 mm, or of 0.05
        candidates = [finest]
        if common > 1 and len(sample) > LEAST_FOR_COMMON:
            candidates.insert(0, _best_form(common, divisor, sample))
        for lattice in candidates:
            if lattice.share(sample) >= SHARE:
                return lattice
    return None


def _common_factor(indices: np.ndarray) -> int:
    """That of a few is mostly 1 already."""
    return 1 if math.gcd(*sample_of(indices, 16).tolist()) == 1 else int(np.gcd.reduce(indices))


def _likely_divisors(sample: np.ndarray) -> list[float]:
    """Those that turn nearly all of some finite values into whole numbers, to within their rounding."""
    if not len(sample) or (largest := float(np.abs(sample).max())) > MOST_STEPS:
        return []
    with np.errstate(over="ignore"):  # the largest float16 has no neighbour above
        spacing = np.spacing(np.abs(sample)).astype(np.float64)
    is_coarse = _DIVISORS * median(spacing) <= 1 / LEAST_SPACINGS
    divisors = _DIVISORS[is_coarse & (_DIVISORS * largest < MOST_STEPS)]
    whole_counts = np.empty(len(divisors), np.int64)
    _count_whole(sample.astype(np.float64), spacing, divisors, whole_counts)
    return divisors[whole_counts >= SHARE * len(sample)].tolist()


@kernel
def _count_whole(values: np.ndarray, spacings: np.ndarray, divisors: np.ndarray, counts: np.ndarray) -> None:
    """For each divisor, how many of the values it makes whole numbers, to within their rounding."""
    for index, divisor in enumerate(divisors):
        count = 0
        for i in range(len(values)):
            scaled = values[i] * divisor
            count += abs(scaled - np.rint(scaled)) <= NEAR_SPACINGS * spacings[i] * divisor
        counts[index] = count


def _best_form(multiple: int, divisor: float, sample: np.ndarray) -> Lattice:
    """The way of computing steps of `multiple / divisor` that gives most of the sample to the last bit."""
    dividing = Lattice(float(multiple), divisor)
    if dividing.share(sample) == 1:
        return dividing
    multiplying = [
        Lattice(multiple / divisor),
        Lattice(float(np.float32(multiple / divisor))),
        Lattice(multiple * float(np.float32(1 / divisor))),
    ]
    return max([dividing, *multiplying], key=lambda lattice: lattice.share(sample))
