"""Chooses the doubtful band and the flags that repeat a source's rounding to decimals. See `../decimals.py`."""

import numpy as np

from lpcm_core.contracts import PlaneSink, Role
from lpcm_core.kit.lattice import sample_of
from lpcm_core.kit.wire import Packer

from ..decimals import WIDEST, WIDTH_UNITS, round_to_nearest, settle_doubts

SAMPLE_POINTS = 1024
CAUGHT_SHARE = 0.97  # of the misses, which the band should hold; the core's corrections take the others
WIDTH_MARGIN = 1.25  # since the width comes from a sample
WIDTH_WITHOUT_MISSES = 2  # the points outside the sample may still have some


def write_rounding(planes: PlaneSink, xyz: np.ndarray, actual: np.ndarray, decimals: float) -> None:
    """Round the cast (3, N) `xyz` in place, as near to the source's `actual` as flags can."""
    width = _choose_width(xyz, actual, decimals)
    doubts, classes = round_to_nearest(xyz, decimals, width)
    flags = np.empty(len(doubts), np.int32)
    settle_doubts(xyz.ravel(), doubts, decimals, actual.ravel(), flags)
    planes.raw(Role.ROUNDING, Packer().count(width))
    planes.list(Role.ROUNDING, flags, classes)


def _choose_width(xyz: np.ndarray, actual: np.ndarray, decimals: float) -> int:
    """The width, in WIDTH_UNITS, of a band that holds most misses: values that plain rounding puts one step off."""
    with np.errstate(all="ignore"):
        scaled = sample_of(xyz, SAMPLE_POINTS) * decimals
        wanted = np.rint(sample_of(actual, SAMPLE_POINTS) * decimals)
        misses = scaled[np.abs(np.rint(scaled) - wanted) == 1]
    if not len(misses):
        return WIDTH_WITHOUT_MISSES
    from_edge = np.sort(0.5 - np.abs(misses - np.rint(misses)))
    width_steps = from_edge[int(CAUGHT_SHARE * (len(from_edge) - 1))]
    return min(int(width_steps * WIDTH_MARGIN * WIDTH_UNITS) + 1, WIDEST)
