"""Thins points as they stream by, with memory only for those that are kept.

The kept points lie in a hash table by their cubic cells, with linear probing. A new point is compared with those of its
own cell, or for a least distance with those of the 27 cells around it.
"""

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


FREE = -1  # a slot of the table


@inline
def _first_slot(a: int, b: int, c: int, size: int) -> int:
    """A cell's hash, in a table whose size is a power of two."""
    mixed = (a * 0x2545F4914F6CDD1D + b) * 0x369DEA0F31A53F85 + c
    return (((mixed ^ (mixed >> 29)) * 0x27BB2EE687B0B0FD) >> 24) & (size - 1)


@kernel
def _insert(
    xyz: np.ndarray, side: float, apart: bool, table: np.ndarray, kept: np.ndarray, count: int, is_kept: np.ndarray
) -> int:
    """Add those of the (N, 3) points that have room to the first `count` of `kept`. Returns the new count.

    `table` holds rows of `kept`. With `apart` a point needs `side` metres to every other, and otherwise an empty cell.
    """
    last_slot = len(table) - 1
    for i in range(len(xyz)):
        x, y, z = xyz[i, 0], xyz[i, 1], xyz[i, 2]
        a, b, c = np.floor(x / side), np.floor(y / side), np.floor(z / side)
        has_room = True
        for neighbour in range(27 if apart else 1):
            da, db, dc = (neighbour + 1) % 3 - 1, (neighbour // 3 + 1) % 3 - 1, (neighbour // 9 + 1) % 3 - 1  # 0 first
            slot = _first_slot(int(a) + da, int(b) + db, int(c) + dc, len(table))
            while has_room and table[slot] != FREE:
                u, v, w = kept[table[slot], 0], kept[table[slot], 1], kept[table[slot], 2]
                if apart:
                    has_room = (u - x) ** 2 + (v - y) ** 2 + (w - z) ** 2 >= side * side
                else:
                    has_room = np.floor(u / side) != a or np.floor(v / side) != b or np.floor(w / side) != c
                slot = (slot + 1) & last_slot
            if not has_room:
                break
        is_kept[i] = has_room
        if has_room:
            slot = _first_slot(int(a), int(b), int(c), len(table))
            while table[slot] != FREE:
                slot = (slot + 1) & last_slot
            table[slot] = count
            kept[count, 0], kept[count, 1], kept[count, 2] = x, y, z
            count += 1
    return count


class Thinner:
    def __init__(self, thinning: Thinning) -> None:
        if thinning.voxel and thinning.min_distance:
            raise LpcmError("thin by --voxel or by --min-distance, not by both")
        self._share = thinning.share
        self._side_m = thinning.voxel or thinning.min_distance
        self._apart = not thinning.voxel
        self._random = np.random.default_rng(thinning.seed)
        self._table = np.empty(0, np.int32)
        self._kept = np.empty((0, 3))
        self._count = 0

    def keeps(self, xyz: np.ndarray) -> np.ndarray:
        """The indices to keep among the next (N, 3) points."""
        indices = np.arange(len(xyz))
        if self._share is not None:
            indices = np.flatnonzero(self._random.random(len(xyz)) < self._share)
        if not self._side_m:
            return indices
        if self._count + len(indices) > len(self._kept):
            self._grow(self._count + len(indices))
        return indices[self._add(xyz.take(indices, axis=0))]

    def _grow(self, needed: int) -> None:
        """The table is at most half full, so probes stay short."""
        old = self._kept[: self._count]
        size = 1 << needed.bit_length()
        self._table = np.full(2 * size, FREE, np.int32)
        self._kept = np.empty((size, 3))
        self._count = 0
        self._add(old)

    def _add(self, xyz: np.ndarray) -> np.ndarray:
        assert self._side_m
        is_kept = np.empty(len(xyz), bool)
        self._count = _insert(xyz, self._side_m, self._apart, self._table, self._kept, self._count, is_kept)
        return is_kept
