"""Which of a scan's points a part holds (spec/frames.md, "Members").

Points are counted among the free ones, which no earlier part took, and are stored as runs. So the last part, which
takes all that is left, costs nothing.
"""

import numpy as np

from ..contracts import Role
from ..errors import require
from ..kit import limits
from ..kit.jit import inline, kernel
from ..kit.wire import Packer
from .columns import Members
from .planes import PlaneReader, PlaneWriter


def write_members(planes: PlaneWriter, taken: np.ndarray) -> None:
    """Write rising ranks among the free points. A part that takes the first ones needs no stream."""
    if taken[-1] == len(taken) - 1:
        return
    gaps, lengths_less_one = np.empty((2, len(taken)), np.int32)
    runs = _find_runs(taken, gaps, lengths_less_one)
    planes.raw(Role.MEMBERS, Packer().count(runs))
    planes.list(Role.MEMBERS, gaps[:runs])
    planes.list(Role.MEMBERS, lengths_less_one[:runs])


@kernel
def _find_runs(taken: np.ndarray, gaps: np.ndarray, lengths_less_one: np.ndarray) -> int:
    """For each run of ranks that rise by 1, how many were passed over before it, and its length.

    Returns their count.
    """
    runs, start, next_free = 0, 0, 0
    for i in range(1, len(taken) + 1):
        if i == len(taken) or taken[i] != taken[i - 1] + 1:
            gaps[runs], lengths_less_one[runs] = taken[start] - next_free, i - start - 1
            runs, start, next_free = runs + 1, i, taken[i - 1] + 1
    return runs


def _read_runs(planes: PlaneReader, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The gap before each run, and its length."""
    runs = planes.raw(Role.MEMBERS).count(count)
    gaps, lengths_less_one = both = np.array([planes.list(Role.MEMBERS, runs) for _ in range(2)], np.int64)
    is_in_range = runs and both.min() >= 0 and both.max() <= limits.PART_POINTS
    require(is_in_range and lengths_less_one.sum() + runs == count, "a part's runs do not add up")
    require(gaps.sum() + count <= limits.PART_POINTS, "a part's points lie too far apart")
    return gaps, lengths_less_one + 1


class FreePoints:
    """Follows which points of a scan are still to be decoded, without listing all those of a huge one."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._next = 0  # every point from here on is free
        self._skipped = np.empty(0, np.int64)  # the free points before it

    def take(self, count: int, planes: PlaneReader) -> Members:
        """The points of the next part."""
        is_listed = planes.has(Role.MEMBERS)
        if not is_listed and not len(self._skipped):
            self._next += count
            return slice(self._next - count, self._next)
        gaps, lengths = _read_runs(planes, count) if is_listed else (np.zeros(1, np.int64), np.array([count]))
        reached = int(gaps.sum()) + count  # among the free points
        end = self._next + max(reached - len(self._skipped), 0)
        require(end <= self._count, "a part holds points that its scan does not have")

        members, passed_over = np.empty(count, np.int64), np.empty(reached - count, np.int64)
        _deal(gaps, lengths, self._skipped, self._next, members, passed_over)
        self._skipped = np.concatenate([passed_over, self._skipped[reached:]])
        self._next = end
        return members


@kernel
def _deal(
    gaps: np.ndarray,
    lengths: np.ndarray,
    skipped: np.ndarray,
    next_point: int,
    members: np.ndarray,
    passed_over: np.ndarray,
) -> None:
    """Share out the free points by runs. They are those `skipped`, and then all from the next point on."""
    passed = taken = 0
    for run in range(len(gaps)):
        _list_free(passed + taken, skipped, next_point, passed_over[passed : passed + gaps[run]])
        passed += gaps[run]
        _list_free(passed + taken, skipped, next_point, members[taken : taken + lengths[run]])
        taken += lengths[run]


@inline
def _list_free(rank: int, skipped: np.ndarray, next_point: int, points: np.ndarray) -> None:
    """Fill `points` with the free ones from some rank on."""
    for i in range(len(points)):
        points[i] = next_point + rank + i - len(skipped)
    for i in range(min(len(points), len(skipped) - rank)):
        points[i] = skipped[rank + i]
