"""The encoder's few choices for the NLMS filter on one image."""

from dataclasses import dataclass

import numpy as np

from lpcm_core.contracts import HOLE, Context, Role
from lpcm_core.kit.lattice import sample_of
from lpcm_core.kit.wire import Cursor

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
    guide = sample_of(context.guides[0].ravel()) if context.guides else 0
    errors = np.abs(sample_of(plane.ravel()) - np.where(guide == HOLE, 0, guide))
    errors = errors[sample_of(mask.ravel())]
    return has_hits(len(errors), int(np.count_nonzero(errors == 0)), int(np.count_nonzero(errors == 1)))


def has_hits(values: int, hits: int, near_misses: int) -> bool:
    """From how many of some values equal their guide, and how many are off by 1."""
    return bool(hits > max(HIT_SHARE * values, HIT_SPIKE * near_misses))
