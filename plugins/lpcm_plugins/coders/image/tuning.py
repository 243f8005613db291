"""The encoder's few choices for the NLMS filter on one image."""

from dataclasses import dataclass

import numpy as np

from lpcm_core.contracts import HOLE, Context, Role
from lpcm_core.kit.jit import i64, inline, kernel
from lpcm_core.kit.lattice import SAMPLE
from lpcm_core.kit.wire import Cursor

NO_GUIDE = np.empty(0, np.int32)
HIT_SHARE = 0.04  # of the values, that must equal their guide
HIT_SPIKE = 3.0  # times as many as are off by 1: a spike at the guide, not the middle of a smooth spread
COARSER_BELOW = (30_000, 6000, 1500)  # values; below each, half as many contexts, since each needs a stored table


@dataclass(frozen=True)
class Tuning:
    hits: bool = False  # many values equal their guide, or 0 if there is none
    coarseness: int = 0  # 0 to 3: fewer contexts, and so fewer tables
    reach: int = 0  # 0 to 3: how steep a slope may be before it counts as a jump

    def pack(self) -> int:
        return self.hits | self.coarseness << 1 | self.reach << 3

    @classmethod
    def unpack(cls, cursor: Cursor) -> Tuning:
        bits = cursor.count(most=31)
        return cls(hits=bool(bits & 1), coarseness=(bits >> 1) & 3, reach=bits >> 3)


def tuning_for(plane: np.ndarray, context: Context) -> Tuning:
    if context.mask is None:
        return Tuning()
    count = np.count_nonzero(context.mask)
    return Tuning(
        hits=_has_hits(plane, context.mask, context),
        coarseness=sum(int(count < size) for size in COARSER_BELOW),
        reach=0 if context.role == Role.RANGE else 1,  # ranges jump at every edge
    )


def _has_hits(plane: np.ndarray, mask: np.ndarray, context: Context) -> bool:
    guide = context.guides[0].ravel() if context.guides else NO_GUIDE
    return has_hits(*_count_hits(plane.ravel(), mask.ravel(), guide, plane.size // SAMPLE | 1))


@inline
def guide_at(guide: np.ndarray, cell: int) -> int:
    """In a flat guide, which may be empty. Where there is none, it is 0."""
    return i64(guide[cell]) if len(guide) and guide[cell] != HOLE else 0


@kernel
def _count_hits(values: np.ndarray, mask: np.ndarray, guide: np.ndarray, stride: int) -> tuple[int, int, int]:
    """The arguments of `has_hits`, from every so many cells of flat planes."""
    count = hits = near_misses = 0
    for cell in range(0, len(values), stride):
        if mask[cell]:
            miss = abs(values[cell] - guide_at(guide, cell))
            count, hits, near_misses = count + 1, hits + (miss == 0), near_misses + (miss == 1)
    return count, hits, near_misses


def has_hits(values: int, hits: int, near_misses: int) -> bool:
    """From how many of some values equal their guide, and how many are off by 1."""
    return bool(hits > max(HIT_SHARE * values, HIT_SPIKE * near_misses))
