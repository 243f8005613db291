"""Chooses the cubic lattice that a cloud's points are rounded to.

The best is the one that the source already rounded to, since that leaves nothing to correct. Under a bound, several of
its steps are merged into one. A cloud with no lattice of its own gets the coarsest that keeps the bound; or, with no
bound, one that is fine enough for its moves, and the corrections carry the rest.
"""

import math

import numpy as np

from lpcm_core.contracts import Cloud
from lpcm_core.kit.lattice import Lattice, find_lattice, sample_of
from lpcm_core.kit.statistics import quantile

FINEST, COARSEST = 1e-90, 1e90
DETAIL = 16  # steps in a typical move from one point to the next; corrections carry what is finer, at no loss
MOST_STEPS = 2**29  # across the cloud
SAMPLE = 4096
FEWEST_VOXELS = 8  # along an axis
VOXEL_SPACINGS = 64  # a voxel spans at least so many neighbouring floats


def choose_lattices(cloud: Cloud, xyz: np.ndarray) -> list[Lattice]:
    """One for each axis. `xyz` are the cloud's points that have a range."""
    if not xyz.size:
        return [Lattice()] * 3
    is_integer = cloud.stored.kind != "f"
    usual_spacing, widest_spacing = _spacings(xyz, cloud.stored)
    # Along each axis: a cube's half diagonal is the bound, less room for rounding to the stored type.
    error = 0.999 * cloud.bound / math.sqrt(3) - min(widest_spacing / 2, cloud.bound / 8)
    step = 2 * error if error > usual_spacing / 2 else _fine_step(xyz, usual_spacing)

    def for_axis(values: np.ndarray, own: Lattice | None) -> Lattice:
        may_be_voxels = not is_integer and len(values) >= SAMPLE and (cloud.bound or not own)
        voxels = _voxel_centres(values, widest_spacing) if may_be_voxels else None
        if voxels and voxels.step > max(step if cloud.bound else 0, own.step if own else 0):
            return voxels
        merged = own and _merged(own, error, is_integer)
        if merged and (is_integer or not cloud.bound or merged.step > step):
            return merged
        return Lattice(step)

    return [for_axis(values, own) for values, own in zip(xyz, _own_lattices(cloud, xyz))]


def centred_half(cloud: Cloud, is_second: bool) -> tuple[Lattice, np.ndarray]:
    """One of the two cubic lattices of a body-centred one, and the points that it takes: the second takes all.

    That covers space with half as many points as one cubic lattice. It pays only where order is free, since each half
    is a part of its own.
    """
    reach = 0.99 * cloud.bound  # the rest is for rounding to the stored type
    step = 4 * reach / math.sqrt(5)
    if is_second:
        return Lattice(step, offset=step / 2), np.arange(len(cloud))
    with np.errstate(all="ignore"):
        errors = cloud.xyz - step * np.rint(cloud.xyz / step)
        return Lattice(step), np.flatnonzero((errors**2).sum(axis=0) <= reach**2)


def _spacings(xyz: np.ndarray, stored: np.dtype) -> tuple[float, float]:
    """How far apart the stored floats are, at a usual point and at the farthest. For integers, 0."""
    sizes = np.sort(np.abs(sample_of(xyz)).max(axis=0))
    epsilon = float(np.finfo(stored).eps) if stored.kind == "f" else 0.0
    with np.errstate(all="ignore"):
        return sizes[len(sizes) // 2] * epsilon, sizes[-1] * epsilon


def _fine_step(xyz: np.ndarray, spacing: float) -> float:
    """A power of two for points that must be exact, since multiples of that are floats with no rounding."""
    with np.errstate(all="ignore"):
        moves = np.abs(sample_of(xyz[:, 1:]) - sample_of(xyz[:, :-1])).max(axis=0, initial=0)
        short_move = quantile(np.append(moves, 0), 0.25)
        extent = float(np.ptp(sample_of(xyz)))
    step = max(short_move / DETAIL, spacing / 2, extent / MOST_STEPS)
    return 2.0 ** math.ceil(math.log2(min(max(step, FINEST), COARSEST)))


def _own_lattices(cloud: Cloud, xyz: np.ndarray) -> list[Lattice | None]:
    """For integers, each axis's unit times their common factor. For floats, the decimals that all three share."""
    with np.errstate(all="ignore"):
        if cloud.stored.kind != "f":
            counts = np.rint(sample_of(xyz, SAMPLE).T / cloud.scale).clip(-(2**62), 2**62).astype(np.int64)
            factors = np.gcd.reduce(counts).tolist()
            return [Lattice(abs(unit) * max(factor, 1)) for unit, factor in zip(cloud.scale, factors)]
        if cloud.scale != (1, 1, 1):
            return [None] * 3
        return [find_lattice(sample_of(xyz, SAMPLE // 4).astype(cloud.stored))] * 3


def _voxel_centres(values: np.ndarray, spacing: float) -> Lattice | None:
    """The lattice of values that are the centres of voxels, wherever their grid starts."""
    sample = sample_of(values, SAMPLE)
    distinct = np.unique(sample)
    if not FEWEST_VOXELS < len(distinct) < len(sample) / 2:
        return None
    with np.errstate(all="ignore"):
        rough_step = float(np.quantile(np.diff(distinct), 0.3))
        if rough_step < VOXEL_SPACINGS * spacing:
            return None
        numbers = np.cumsum(np.rint(np.diff(distinct, prepend=distinct[0]) / rough_step))
        step, offset = np.polyfit(numbers, distinct, 1).tolist()
        lattice = Lattice(step, offset=offset)
        errors = np.abs(lattice.values(lattice.indices(sample)) - sample)
        return lattice if np.quantile(errors, 0.99) < 2 * spacing else None


def _merged(own: Lattice, error: float, is_integer: bool) -> Lattice:
    """As many steps as one as keep each within `error` of the centre; an odd number if that must be a step too."""
    reach = min(float(error) / own.step, 2.0**40)
    count = 2 * int(reach) + 1 if is_integer else int(2 * reach) + 1
    offset = 0.0 if count % 2 else own.step / 2
    return Lattice(own.multiplier * count, own.divisor, offset)
