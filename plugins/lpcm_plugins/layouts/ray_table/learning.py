"""Makes a table of rays from some scans.

The ranges' lattice comes first, since most clouds have none and that is quick to see. Then the scans' rays are merged
into one list. A ray's vector is its points over their ranges, and the driver's rounding is found by trying each way.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lpcm_core.contracts import Cloud
from lpcm_core.errors import NoFit
from lpcm_core.kit import limits
from lpcm_core.kit.lattice import Lattice, sample_of
from lpcm_core.kit.statistics import quantile

from ..sequence.layout import SEARCH_POINTS, SHORTEST_RUN, find_period
from .matching import NO_RAY, are_aligned, directions_of, rays_of
from .table import FINEST_BITS, RayTable

FEWEST_RAYS = 64
RANGE_STEPS_M = (
    0.05,
    0.04,
    0.025,
    0.02,
    0.012,
    0.01,
    0.008,
    0.005,
    0.004,
    2**-8,
    0.0025,
    0.002,
    0.001,
    5e-4,
    2.5e-4,
    1e-4,
)
NEAREST_POINTS = 200  # of a sample. If the vectors are coarse, only a short length tells its range
MOST_MERGED = 4000  # steps of range, under an error bound
FEWEST_STEPS = 8  # that those must span, or they could lie near one value by chance
ON_LATTICE, SURE_SHARE = 0.2, 0.9  # of a step; and of the points that must be so near it
RECURRING_SHARE = 0.7  # of a scan's points, whose rays another must have
CHANGED_SHARE = 0.02  # of those, whose ranges must differ: a copy of a scan proves nothing
COARSE_BITS = range(8, 20)  # a sensor's own vectors may be integers of so many bits
FINE_BITS = 26  # more than float32 shows
RANGE_SHARE, VECTOR_SHARE = 0.85, 0.3  # of an error bound
MOST_RUNS = 64


@dataclass(frozen=True, eq=False)
class _Returns:
    """Those of all the scans."""

    xyz: np.ndarray
    rays: np.ndarray
    ranges: np.ndarray  # whole steps
    ray_count: int

    def vectors(self, lengths: np.ndarray) -> np.ndarray:
        """For each ray, the mean of its points over their lengths. One that never had a return lies between others."""
        counts = np.bincount(self.rays, minlength=self.ray_count)
        seen = np.flatnonzero(counts)
        sums = [np.bincount(self.rays, axis / lengths, self.ray_count) for axis in self.xyz]
        return np.array([np.interp(np.arange(self.ray_count), seen, own[seen] / counts[seen]) for own in sums])


def learn_table(clouds: Sequence[Cloud]) -> RayTable:
    """Raises `NoFit` unless the rays recur. Those of a lone cloud are taken on trust."""
    step_m = _range_step(clouds[0].xyz)
    returns = _returns([cloud.xyz for cloud in clouds], step_m)
    bound_m = clouds[0].bound
    table = _bounded(returns, step_m, bound_m) if bound_m else _exact(returns, step_m, clouds[0].stored)
    period = find_period(table.vectors) if len(table) >= SEARCH_POINTS else 1
    return replace(table, period=period, runs=max(min(len(table) // SHORTEST_RUN, MOST_RUNS) // period, 1))


def _range_step(xyz: np.ndarray) -> float:
    with np.errstate(all="ignore"):
        lengths = np.unique(np.linalg.norm(sample_of(xyz), axis=0))
    nearest = lengths[(lengths > RANGE_STEPS_M[0]) & np.isfinite(lengths)][:NEAREST_POINTS]
    for step_m in RANGE_STEPS_M:
        steps = nearest / step_m
        is_on = np.abs(steps - np.rint(steps)) < ON_LATTICE
        if len(steps) >= FEWEST_RAYS // 2 and is_on.mean() > SURE_SHARE and np.ptp(steps) > FEWEST_STEPS:
            return step_m
    raise NoFit("the ranges lie on no lattice")


def _returns(scans: Sequence[np.ndarray], step_m: float) -> _Returns:
    directions = [directions_of(xyz) for xyz in scans]
    known = _merged(directions)
    if not FEWEST_RAYS <= known.shape[1] <= limits.PART_POINTS:
        raise NoFit("the rays are too few or too many")
    xyz, rays = np.hstack(scans), np.concatenate([rays_of(own, known) for own in directions])
    with np.errstate(all="ignore"):
        ranges = np.rint(np.linalg.norm(xyz, axis=0) / step_m)
    is_return = (rays != NO_RAY) & (ranges > 0) & (ranges < 1 << 30)
    returns = _Returns(
        xyz.compress(is_return, axis=1), rays[is_return], ranges[is_return].astype(np.int32), known.shape[1]
    )
    last_ranges = np.zeros(returns.ray_count, np.int32)
    last_ranges[returns.rays] = returns.ranges
    changes = np.count_nonzero(returns.ranges != last_ranges[returns.rays])
    if not len(returns.rays) or (len(scans) > 1 and changes < CHANGED_SHARE * len(returns.rays)):
        raise NoFit("the scans are copies of each other")
    return returns


def _merged(scans: Sequence[np.ndarray]) -> np.ndarray:
    """The directions of all the scans' rays, in their order. A new one goes after the last known one before it."""
    known, *others = sorted(scans, key=lambda directions: -directions.shape[1])
    for directions in others:
        if are_aligned(directions, known):
            known = np.where(np.isfinite(known), known, directions)
            continue
        directions = directions.compress(np.isfinite(directions).all(axis=0), axis=1)
        rays = rays_of(directions, known)
        is_new = rays == NO_RAY
        if np.count_nonzero(is_new) > (1 - RECURRING_SHARE) * len(rays):
            raise NoFit("the rays do not recur")
        known = np.insert(known, np.maximum.accumulate(rays)[is_new] + 1, directions[:, is_new], axis=1)
    return known


def _table(
    returns: _Returns, ranges: Lattice, bits: int, rounds_ranges: bool = False, rounds_vectors: bool = False
) -> RayTable:
    empty = RayTable(np.zeros((3, 0), np.int32), bits, ranges, rounds_ranges, rounds_vectors)
    vectors = returns.vectors(empty.lengths(returns.ranges))
    vectors = vectors.astype(np.float32) if rounds_vectors else vectors
    return replace(empty, steps=np.rint(np.clip(vectors, -1.5, 1.5) * 2.0**bits).astype(np.int32))


def _coarse_bits(returns: _Returns, step_m: float) -> int | None:
    """If the sensor's vectors are integers, how many bits they have."""
    vectors = sample_of(returns.xyz) / (sample_of(returns.ranges) * step_m)
    for bits in COARSE_BITS:
        scaled = vectors * 2.0**bits
        if np.mean((np.abs(scaled - np.rint(scaled)) < ON_LATTICE / 2).all(axis=0)) > SURE_SHARE:
            return bits
    return None


def _exact(returns: _Returns, step_m: float, stored: np.dtype) -> RayTable:
    """The way of rounding that gives most coordinates to the last bit."""

    def ways() -> Iterator[RayTable]:
        coarse_bits = _coarse_bits(returns, step_m)
        for step, rounds_ranges in ((step_m, False), (step_m, True), (float(np.float32(step_m)), True)):
            yield _table(returns, Lattice(step), coarse_bits or FINE_BITS, rounds_ranges)
            if not coarse_bits:
                yield _table(returns, Lattice(step), FINEST_BITS, rounds_ranges, rounds_vectors=True)

    def hits(table: RayTable) -> int:
        cast = table.cast(sample_of(returns.rays, SEARCH_POINTS), sample_of(returns.ranges, SEARCH_POINTS))
        return int(np.count_nonzero(cast.astype(np.float32) == sample_of(returns.xyz, SEARCH_POINTS)))

    return max(ways(), key=hits) if stored == np.float32 else next(ways())


def _bounded(returns: _Returns, step_m: float, bound_m: float) -> RayTable:
    """Ranges merge in runs, to the middle of each. Vectors keep as few bits as most points need."""
    far_m = quantile(sample_of(returns.ranges), 0.95) * step_m
    needed_bits = math.ceil(math.log2(max(far_m / (VECTOR_SHARE * bound_m), 1 << COARSE_BITS.start)))
    table = _table(returns, Lattice(step_m), min(needed_bits, _coarse_bits(returns, step_m) or FINE_BITS))
    merged = min(int(2 * RANGE_SHARE * bound_m / step_m) + 1, MOST_MERGED)
    return replace(table, ranges=Lattice(merged * step_m, offset=(merged - 1) * step_m / 2))
