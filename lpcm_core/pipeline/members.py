"""Which of a scan's points a part holds, among those that no earlier part took (spec/frames.md, "Members")."""

import numpy as np

from ..contracts import Role
from ..errors import require
from ..kit import limits
from ..kit.wire import Packer
from .planes import PlaneReader, PlaneWriter


def write_members(planes: PlaneWriter, taken: np.ndarray) -> None:
    """Write rising indices as runs. A part that takes the first free points needs no stream."""
    if taken[-1] == len(taken) - 1:
        return
    starts = np.flatnonzero(np.diff(taken, prepend=-2) != 1)
    lengths = np.diff(starts, append=len(taken))
    planes.raw(Role.MEMBERS, Packer().count(len(starts)))
    planes.list(Role.MEMBERS, np.diff(taken[starts] - starts, prepend=0))
    planes.list(Role.MEMBERS, lengths - 1)


class FreePoints:
    """Follows which points of a scan are still to be decoded."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._skipped = np.empty(0, np.int64)  # the free points before `_next`
        self._next = 0

    def take(self, count: int, planes: PlaneReader) -> np.ndarray | slice:
        if not planes.has(Role.MEMBERS) and not len(self._skipped):
            self._next += count
            return slice(self._next - count, self._next)
        ranks = _read_ranks(planes, count) if planes.has(Role.MEMBERS) else np.arange(count)
        fresh = max(int(ranks[-1]) + 1 - len(self._skipped), 0)
        require(self._next + fresh <= self._count, "a part holds points that its scan does not have")
        free = np.concatenate([self._skipped, np.arange(self._next, self._next + fresh)])
        self._skipped, self._next = np.delete(free, ranks), self._next + fresh
        return free[ranks]


def _read_ranks(planes: PlaneReader, count: int) -> np.ndarray:
    runs = planes.raw(Role.MEMBERS).count(count)
    gaps, lengths = planes.list(Role.MEMBERS, runs), planes.list(Role.MEMBERS, runs)
    sane = runs and min(gaps.min(), lengths.min()) >= 0 and max(gaps.max(), lengths.max()) <= limits.PART_POINTS
    require(sane and lengths.sum() + runs == count, "a part's runs do not add up")
    require(gaps.sum() + count <= limits.PART_POINTS, "a part's points lie too far apart")
    return np.arange(count) + np.repeat(np.cumsum(gaps), lengths + 1)
