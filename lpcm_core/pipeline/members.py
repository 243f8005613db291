"""Which of a scan's points a part holds (spec/frames.md, "Members").

Points are counted among the free ones, which no earlier part took, and are stored as runs. So the last part, which
takes all that is left, costs nothing.
"""

import numpy as np

from ..contracts import Role
from ..errors import require
from ..kit import limits
from ..kit.wire import Packer
from .planes import PlaneReader, PlaneWriter

type Members = np.ndarray | slice  # indices into the scan's points


def write_members(planes: PlaneWriter, taken: np.ndarray) -> None:
    """Write rising ranks among the free points. A part that takes the first ones needs no stream."""
    if taken[-1] == len(taken) - 1:
        return
    run_starts = np.flatnonzero(np.diff(taken, prepend=-2) != 1)
    run_lengths = np.diff(run_starts, append=len(taken))
    passed_over = taken[run_starts] - run_starts  # in all, before each run
    planes.raw(Role.MEMBERS, Packer().count(len(run_starts)))
    planes.list(Role.MEMBERS, np.diff(passed_over, prepend=0))
    planes.list(Role.MEMBERS, run_lengths - 1)


def _read_ranks(planes: PlaneReader, count: int) -> np.ndarray:
    runs = planes.raw(Role.MEMBERS).count(count)
    gaps = planes.list(Role.MEMBERS, runs)
    lengths_less_one = planes.list(Role.MEMBERS, runs)
    both = np.concatenate([gaps, lengths_less_one])
    is_in_range = runs and both.min() >= 0 and both.max() <= limits.PART_POINTS
    require(is_in_range and lengths_less_one.sum() + runs == count, "a part's runs do not add up")
    require(gaps.sum() + count <= limits.PART_POINTS, "a part's points lie too far apart")
    return np.arange(count) + np.repeat(np.cumsum(gaps), lengths_less_one + 1)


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
        ranks = _read_ranks(planes, count) if is_listed else np.arange(count)
        end = self._next + max(int(ranks[-1]) + 1 - len(self._skipped), 0)
        require(end <= self._count, "a part holds points that its scan does not have")
        free = np.concatenate([self._skipped, np.arange(self._next, end)])
        self._skipped = np.delete(free, ranks)
        self._next = end
        return free[ranks]
