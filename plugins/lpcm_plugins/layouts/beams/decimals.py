"""Repeats a source's rounding of its coordinates to decimals (spec/beams.md, "Rounding to decimals").

A cast value differs a little from the one that the source rounded. That matters only near a rounding edge, midway
between two decimals. So each *doubtful* value, which lies in a narrow band about an edge, has a flag that says
whether it went to the nearest decimal or to the other one. Its distance from the edge is the flag's context.

A *step* is 1 / decimals metres. `encoder/decimals.py` chooses the band and the flags.
"""

from dataclasses import dataclass

import numpy as np

from lpcm_core.contracts import PlaneSource, Role, narrow
from lpcm_core.errors import require
from lpcm_core.kit.jit import i32, i64, inline, kernel, u32

WIDTH_UNITS = 1024  # the band's width, to each side of an edge, is stored in these parts of a step
WIDEST = WIDTH_UNITS // 2  # half a step
CLASSES = 4  # of distance from the edge, within the band
WORD = 8  # int8 marks in an int64


@dataclass(frozen=True, eq=False)
class Doubts:
    """The doubtful ones among the flattened (3, N) coordinates."""

    marks: np.ndarray  # int8 for each value: 0 if sure, else 1 + its class, negative if the other decimal is lower
    indices: np.ndarray  # (doubts,) int32: where the marks are not 0
    classes: np.ndarray  # (doubts,) uint8


def read_rounding(planes: PlaneSource, xyz: np.ndarray, decimals: float) -> None:
    """Round the (3, N) `xyz`, in metres, in place."""
    width = planes.raw(Role.ROUNDING).count(WIDEST)
    require(width, "the rounding band is empty")
    doubts = round_to_nearest(xyz, decimals, width)
    flags = narrow(planes.list(Role.ROUNDING, len(doubts.indices), doubts.classes))
    settle_doubts(xyz.ravel(), doubts.marks, doubts.indices, decimals, np.empty(0), flags)


def round_to_nearest(xyz: np.ndarray, decimals: float, width: int) -> Doubts:
    """Round the (3, N) `xyz` in place, and list the values that lay within `width` WIDTH_UNITS of an edge."""
    padding = -xyz.size % WORD
    marks = np.zeros(xyz.size + padding, np.int8)
    _round_and_mark(xyz.ravel(), decimals, width / WIDTH_UNITS, marks)
    indices = np.empty(len(marks) + 1, np.int32)
    classes = np.empty(len(marks) + 1, np.uint8)
    count = _list_doubts(marks, marks.view(np.int64), indices, classes)
    return Doubts(marks, indices[:count], classes[:count])


@kernel
def _round_and_mark(values: np.ndarray, decimals: float, width_steps: float, marks: np.ndarray) -> None:
    """Round the flat `values`, in metres, in place. Each gets one of `Doubts.marks`."""
    classes_per_step = CLASSES / width_steps
    for i in range(len(values)):
        scaled = values[i] * decimals
        nearest = np.rint(scaled)
        from_edge = 0.5 - abs(scaled - nearest)
        mark = 1 + np.floor(from_edge * classes_per_step) if from_edge < width_steps else 0.0
        marks[i] = np.int8(i32(mark if scaled > nearest else -mark))
        values[i] = nearest / decimals


@kernel
def _list_doubts(marks: np.ndarray, words: np.ndarray, indices: np.ndarray, classes: np.ndarray) -> int:
    """List the index and the class of each mark that is not 0, and return their number.

    `words` is `marks` seen as int64, so that eight sure values are passed over with one test.
    """
    count = 0
    for word in range(len(words)):
        if words[word]:
            for i in range(WORD * word, WORD * word + WORD):
                mark = i64(marks[u32(i)])
                # Always written and only sometimes kept, since a branch here would be unpredictable.
                indices[u32(count)] = i
                classes[u32(count)] = (abs(mark) - 1) & 0xFF
                count += int(mark != 0)
    return count


@inline
def _other_decimal(nearest: float, mark: int, decimals: float) -> float:
    """The decimal across the edge, in metres. A zero keeps the sign of `nearest`."""
    direction = 1 if mark > 0 else -1
    return np.copysign((np.rint(nearest * decimals) + direction) / decimals, nearest)


@kernel
def settle_doubts(
    values: np.ndarray, marks: np.ndarray, indices: np.ndarray, decimals: float, actual: np.ndarray, flags: np.ndarray
) -> None:
    """Move each doubtful one of the flat, rounded `values` to its other decimal if its int32 flag is set.

    A decoder gives the flags, and an empty `actual`. An encoder gives the source's flat values, and gets the flags.
    """
    for i in range(len(indices)):
        index = u32(indices[i])
        other = _other_decimal(values[index], marks[index], decimals)
        if len(actual):
            flags[i] = abs(actual[index] - other) * decimals < 0.5
        values[index] = other if flags[i] else values[index]
