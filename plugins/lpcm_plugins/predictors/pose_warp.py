"""The `pose-warp` predictor: each decoded neighbour, moved into this scan's rays (spec/predictors.md).

Most of a scene stands still, so another scan shows it too once the sensor's motion is undone. The encoder starts from
the scans' poses, which may be rough, and refines that motion on the range images. It stores the result as integers, so
a decoder only follows them.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from lpcm_core.contracts import HOLE, Grid, Reference
from lpcm_core.errors import require
from lpcm_core.kit.lattice import sample_of
from lpcm_core.kit.moving import posed
from lpcm_core.kit.poses import pose_of, quaternion_of
from lpcm_core.kit.wire import Cursor, Packer

from .registration import Target, rough_poses

UNITS = np.array([2.0**-20] * 4 + [2.0**-12] * 3)  # of a stored quaternion, and of a translation in metres
ROUNDS = 4  # of refinement, at most
SETTLED_M = 0.1  # a round that moves the points by less is the last
MANY_ROWS = 48  # from here on, every other row is enough to align by
NEAR_M, LEAST_SHARE = 0.1, 0.03  # a guide that is so near in a smaller share of the cells is left out
NEAR_SAMPLE = 2048


@dataclass(frozen=True)
class _Warp:
    """A reference, by its index, and the motion from its sensor's frame to this one's."""

    reference: int
    integers: tuple[int, ...]  # in UNITS

    @classmethod
    def of(cls, reference: int, motion: np.ndarray) -> _Warp:
        numbers = np.nan_to_num(np.append(quaternion_of(motion[:3, :3]), motion[:3, 3])).clip(-1e5, 1e5)
        return cls(reference, tuple(np.rint(numbers / UNITS).astype(np.int64).tolist()))

    def guide(self, grid: Grid, points: np.ndarray) -> np.ndarray:
        """The ranges at which the grid's rays meet a (3, rows, columns) surface, after the motion."""
        assert grid.rays
        numbers = self.integers * UNITS
        return grid.rays.project(posed(points, pose_of(numbers[:4], numbers[4:])))


# `analyse` has to make each guide in order to judge it, and leaves it here for the call of `guide` that follows. That
# only saves time: `guide` makes the same one if it is missing, as it is in a decoder.
_made: WeakKeyDictionary[Grid, dict[_Warp, np.ndarray]] = WeakKeyDictionary()
_made_lock = threading.Lock()


class PoseWarp:
    def locate(self, clouds: Sequence[np.ndarray]) -> list[np.ndarray]:
        return rough_poses(clouds)

    def analyse(self, grid: Grid, ranges: np.ndarray, references: Sequence[Reference]) -> bytes | None:
        assert grid.rays
        with np.errstate(all="ignore"):
            target = Target(grid.rays.points(ranges), ranges, grid.step_m)
        side, guides = Packer(), {}
        for index, reference in enumerate(references):
            warp = _aligned(index, reference, grid, target)
            guide = warp.guide(grid, reference.points)
            if _near_share(guide, ranges, grid.step_m) > LEAST_SHARE:
                side.count(warp.reference).integers(warp.integers)
                guides[warp] = guide
        with _made_lock:
            _made[grid] = guides
        return bytes(side) or None

    def guide(self, grid: Grid, side: bytes, references: Sequence[Reference]) -> list[np.ndarray]:
        return [guide for _, guide in self.warped(grid, side, references)]

    def warped(self, grid: Grid, side: bytes, references: Sequence[Reference]) -> list[tuple[Reference, np.ndarray]]:
        """Each reference that the side information names, with its guide."""
        with _made_lock:
            made = _made.pop(grid, {})
        found = []
        for warp in _unpack(side, len(references)):
            reference = references[warp.reference]
            found.append((reference, made[warp] if warp in made else warp.guide(grid, reference.points)))
        return found


def _unpack(side: bytes, reference_count: int) -> list[_Warp]:
    cursor = Cursor(side)
    warps: list[_Warp] = []
    while cursor:
        warp = _Warp(reference=cursor.count(), integers=tuple(cursor.integers(len(UNITS))))
        require(len(warps) <= warp.reference < reference_count, "a warp names no reference")
        require(max(map(abs, warp.integers)) < 1 << 30, "a warp is out of range")
        warps.append(warp)
    return warps


def _aligned(index: int, reference: Reference, grid: Grid, target: Target) -> _Warp:
    """The warp that lays a reference on the target."""
    assert grid.rays and reference.grid.rays
    between_scans = np.eye(4) if reference.motion is None else reference.motion
    motion = np.linalg.inv(grid.rays.mount) @ between_scans @ reference.grid.rays.mount
    row_stride = 2 if grid.mask.shape[1] >= MANY_ROWS else 1
    sparse = np.ascontiguousarray(reference.points[:, ::row_stride, ::2])
    for _ in range(ROUNDS):
        change, moved_m = target.correction(_Warp.of(index, motion).guide(grid, sparse))
        motion = change @ motion
        if moved_m < SETTLED_M:
            break
    return _Warp.of(index, motion)


def _near_share(guide: np.ndarray, ranges: np.ndarray, step_m: float) -> float:
    actual = sample_of(ranges.ravel(), NEAR_SAMPLE).astype(np.int64)
    guessed = sample_of(guide.ravel(), NEAR_SAMPLE)
    return float(np.mean((guessed != HOLE) & (np.abs(actual - guessed) * step_m < NEAR_M)))
