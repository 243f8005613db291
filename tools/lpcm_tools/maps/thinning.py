"""Thins points as they stream by, with memory only for those that are kept."""

from dataclasses import dataclass

import numpy as np

from lpcm_core.errors import LpcmError
from lpcm_core.kit.jit import inline, kernel


@dataclass(frozen=True)
class Thinning:
    voxel: float | None = None  # metres: the first point in each voxel is kept
    min_distance: float | None = None  # metres: a point is kept if no kept one is nearer
    share: float | None = None  # of the points, at random
    seed: int = 0


@inline
def _slot(x: int, y: int, z: int, size: int) -> int:
    mixed = (x * 0x2545F4914F6CDD1D + y) * 0x369DEA0F31A53F85 + z
    return ((mixed ^ mixed >> 29) * 0x27BB2EE687B0B0FD >> 24) & size - 1


@kernel
def _insert(
    xyz: np.ndarray, side: float, apart: bool, table: np.ndarray, kept: np.ndarray, count: int, chosen: np.ndarray
) -> int:
    """`table` is a hash of rows of `kept` by their cells, with -1 in a free slot. Returns the new count."""
    for i in range(len(xyz)):
        x, y, z = xyz[i, 0], xyz[i, 1], xyz[i, 2]
        a, b, c, free = np.floor(x / side), np.floor(y / side), np.floor(z / side), True
        for near in range(27 if apart else 1):
            slot = _slot(
                int(a) + (near + 1) % 3 - 1,
                int(b) + (near // 3 + 1) % 3 - 1,
                int(c) + (near // 9 + 1) % 3 - 1,
                len(table),
            )
            while free and table[slot] >= 0:
                u, v, w = kept[table[slot], 0], kept[table[slot], 1], kept[table[slot], 2]
                if apart:
                    free = (u - x) ** 2 + (v - y) ** 2 + (w - z) ** 2 >= side * side
                else:
                    free = np.floor(u / side) != a or np.floor(v / side) != b or np.floor(w / side) != c
                slot = slot + 1 & len(table) - 1
            if not free:
                break
        chosen[i] = free
        if free:
            slot = _slot(int(a), int(b), int(c), len(table))
            while table[slot] >= 0:
                slot = slot + 1 & len(table) - 1
            table[slot], kept[count, 0], kept[count, 1], kept[count, 2] = count, x, y, z
            count += 1
    return count


class Thinner:
    def __init__(self, thinning: Thinning) -> None:
        if thinning.voxel and thinning.min_distance:
            raise LpcmError("thin by --voxel or by --min-distance, not by both")
        self._thinning, self._random = thinning, np.random.default_rng(thinning.seed)
        self._table, self._kept, self._count = np.empty(0, np.int32), np.empty((0, 3)), 0

    def keeps(self, xyz: np.ndarray) -> np.ndarray:
        """The indices to keep among the next (N, 3) points."""
        share = self._thinning.share
        indices = np.arange(len(xyz)) if share is None else np.flatnonzero(self._random.random(len(xyz)) < share)
        if not (self._thinning.voxel or self._thinning.min_distance):
            return indices
        if self._count + len(indices) > len(self._kept):
            old, size = self._kept[: self._count], 1 << (self._count + len(indices)).bit_length()
            self._table, self._kept, self._count = np.full(2 * size, -1, np.int32), np.empty((size, 3)), 0
            self._add(old)
        return indices[self._add(xyz.take(indices, axis=0))]

    def _add(self, xyz: np.ndarray) -> np.ndarray:
        side, chosen = self._thinning.voxel or self._thinning.min_distance or 1.0, np.empty(len(xyz), bool)
        self._count = _insert(xyz, side, not self._thinning.voxel, self._table, self._kept, self._count, chosen)
        return chosen
