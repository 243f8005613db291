"""Repeats a source's rounding of its coordinates to decimals (spec/beams.md, "Rounding to decimals").

A cast value differs a little from the one that the source rounded. That matters only near a rounding edge, midway
between two decimals. So each *doubtful* value, which lies in a narrow band about an edge, has a flag that says
whether it went to the nearest decimal or to the other one. Its distance from the edge is the flag's context.

A *step* is 1 / decimals metres. `encoder/decimals.py` chooses the band and the flags.
"""

from typing import NamedTuple

import numpy as np

from lpcm_core.contracts import PlaneSource, Role, narrow
from lpcm_core.errors import require
from lpcm_core.kit.jit import inline, kernel, u32
from lpcm_core.kit.vectors import LANES, count_of, lane_numbers, load_tail, packed, store, store_tail, where

WIDTH_UNITS = 1024  # the band's width, to each side of an edge, is stored in these parts of a step
WIDEST = WIDTH_UNITS // 2  # half a step
CLASSES = 4  # of distance from the edge, within the band
INDEX_SHIFT, IS_LOWER = 4, 8  # a doubt is its value's index << 4, plus 8 if the other decimal is lower, plus its class


class Doubts(NamedTuple):
    """The doubtful ones among the flattened (3, N) coordinates."""

    doubts: np.ndarray  # int32
    classes: np.ndarray  # uint8


def read_rounding(planes: PlaneSource, xyz: np.ndarray, decimals: float) -> None:
    """Round the (3, N) `xyz`, in metres, in place."""
    width = planes.raw(Role.ROUNDING).count(WIDEST)
    require(width, "the rounding band is empty")
    doubts, classes = round_to_nearest(xyz, decimals, width)
    flags = narrow(planes.list(Role.ROUNDING, len(doubts), classes))
    settle_doubts(xyz.ravel(), doubts, decimals, np.empty(0), flags)


def round_to_nearest(xyz: np.ndarray, decimals: float, width: int) -> Doubts:
    """Round the (3, N) `xyz` in place, and list the values that lay within `width` WIDTH_UNITS of an edge."""
    room = np.empty(xyz.size + LANES, np.int32)
    doubts = room[: _round_and_list(xyz.ravel(), decimals, width / WIDTH_UNITS, room)]
    return Doubts(doubts, doubts.astype(np.uint8) & (IS_LOWER - 1))


@kernel
def _round_and_list(values: np.ndarray, decimals: float, width_steps: float, doubts: np.ndarray) -> int:
    """Round the flat `values`, in metres, in place. Returns the number of `doubts`."""
    classes_per_step = CLASSES / width_steps
    count = 0
    for i in range(0, len(values), LANES):
        scaled = load_tail(values, i) * decimals
        nearest = np.rint(scaled)
        store_tail(values, i, nearest / decimals)

        from_edge = 0.5 - abs(scaled - nearest)
        is_doubtful = from_edge < width_steps  # never past the end, since a 0 lies as far from an edge as can be
        own_class = where(is_doubtful, from_edge * classes_per_step, 0).astype(np.int32)
        doubt = (lane_numbers() + i) << INDEX_SHIFT | IS_LOWER * (scaled < nearest).astype(np.int32) | own_class
        store(doubts, count, packed(doubt, is_doubtful))
        count += count_of(is_doubtful)
    return count


@inline
def _other_decimal(nearest: float, doubt: int, decimals: float) -> float:
    """The decimal across the edge, in metres. A zero keeps the sign of `nearest`."""
    direction = -1 if doubt & IS_LOWER else 1
    return np.copysign((np.rint(nearest * decimals) + direction) / decimals, nearest)


@kernel
def settle_doubts(
    values: np.ndarray, doubts: np.ndarray, decimals: float, actual: np.ndarray, flags: np.ndarray
) -> None:
    """Move each doubtful one of the flat, rounded `values` to its other decimal if its int32 flag is set.

    A decoder gives the flags, and an empty `actual`. An encoder gives the source's flat values, and gets the flags.
    """
    for i in range(len(doubts)):
        index = u32(doubts[i] >> INDEX_SHIFT)
        if len(actual):
            flags[i] = abs(actual[index] - _other_decimal(values[index], doubts[i], decimals)) * decimals < 0.5
        if flags[i]:
            values[index] = _other_decimal(values[index], doubts[i], decimals)
