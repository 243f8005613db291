"""Chooses the cubic lattice that a cloud's points are rounded to."""

import math

import numpy as np

from lpcm_core.contracts import Cloud
from lpcm_core.kit.lattice import Lattice, find_lattice, sample_of

FINEST, COARSEST = 1e-90, 1e90
DETAIL = 16  # steps in a typical move from one point to the next; corrections carry what is finer, at no loss


def _own_lattices(cloud: Cloud, xyz: np.ndarray) -> list[Lattice | None]:
    if cloud.stored.kind != "f":
        counts = np.rint(sample_of(xyz, 4096).T / cloud.scale).clip(-(2**62), 2**62).astype(np.int64)
        return [Lattice(abs(unit) * max(int(common), 1)) for unit, common in zip(cloud.scale, np.gcd.reduce(counts))]
    return [find_lattice(sample_of(xyz, 1024).astype(cloud.stored)) if cloud.scale == (1, 1, 1) else None] * 3


def _voxels(values: np.ndarray, spacing: float) -> Lattice | None:
    """The lattice of values that are the centres of voxels, wherever their grid starts."""
    distinct = np.unique(sample := sample_of(values, 4096))
    if not 8 < len(distinct) < len(sample) / 2 or (step := float(np.quantile(np.diff(distinct), 0.3))) < 64 * spacing:
        return None
    step, offset = np.polyfit(np.cumsum(np.rint(np.diff(distinct, prepend=distinct[0]) / step)), distinct, 1).tolist()
    lattice = Lattice(step, offset=offset)
    return (
        lattice if np.quantile(np.abs(lattice.values(lattice.indices(sample)) - sample), 0.99) < 2 * spacing else None
    )


def _merged(own: Lattice, error: float, whole: bool) -> Lattice:
    """As many steps as one as keep each within `error` of the centre; an odd number if that must be a step too."""
    reach = min(error / own.step, 2.0**40)
    count = 2 * int(reach) + 1 if whole else int(2 * reach) + 1
    return Lattice(own.multiplier * count, own.divisor, (count + 1) % 2 * own.step / 2)


def centred_half(cloud: Cloud, second: bool) -> tuple[Lattice, np.ndarray]:
    """One of the two cubic lattices of a body-centred one, and the points that it takes: the second takes all.

    That covers space with half as many points as one cubic lattice. It pays only where order is free, since each half
    is a part of its own.
    """
    reach = 0.99 * cloud.bound  # the rest is for rounding to the stored type
    step = 4 * reach / math.sqrt(5)
    near = ((cloud.xyz - step * np.rint(cloud.xyz / step)) ** 2).sum(axis=0) <= reach**2
    return Lattice(step, offset=second * step / 2), np.flatnonzero(near | second)


def choose_lattices(cloud: Cloud, xyz: np.ndarray) -> list[Lattice]:
    """One for each axis. `xyz` are the cloud's finite points."""
    if not xyz.size:
        return [Lattice()] * 3
    sample = sample_of(xyz)
    whole = cloud.stored.kind != "f"
    sizes = np.sort(np.abs(sample).max(axis=0))
    spacings = sizes[[len(sizes) // 2, -1]] * (0.0 if whole else float(np.finfo(cloud.stored).eps))
    error = 0.999 * cloud.bound / math.sqrt(3) - min(spacings[1] / 2, cloud.bound / 8)
    step = 2 * error
    if error <= spacings[0] / 2:
        moves = np.abs(sample_of(xyz[:, 1:]) - sample_of(xyz[:, :-1])).max(axis=0, initial=0)
        fine = max(
            float(np.quantile(np.append(moves, 0), 0.25)) / DETAIL, spacings[0] / 2, float(np.ptp(sample)) / 2**29
        )
        step = 2.0 ** math.ceil(math.log2(min(max(fine, FINEST), COARSEST)))
    lattices = []
    for own, axis in zip(_own_lattices(cloud, xyz), xyz):
        voxels = None if whole or len(axis) < 4096 or (own and not cloud.bound) else _voxels(axis, spacings[1])
        if voxels and voxels.step > max(step * bool(cloud.bound), own.step if own else 0):
            lattices.append(voxels)
            continue
        merged = own and _merged(own, error, whole)
        lattices.append(merged if merged and (whole or not cloud.bound or merged.step > step) else Lattice(step))
    return lattices
