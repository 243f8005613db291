"""The `pose-warp` predictor: each decoded neighbour, moved into this scan's rays."""

import threading
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from lpcm_core.contracts import HOLE, Grid, Reference
from lpcm_core.errors import require
from lpcm_core.kit.lattice import sample_of
from lpcm_core.kit.moving import posed
from lpcm_core.kit.poses import pose_of, quaternion_of
from lpcm_core.kit.wire import Cursor, Packer

from .registration import Target, rough_poses

UNITS = np.array([2.0**-20] * 4 + [2.0**-12] * 3)  # of a stored quaternion and translation
ROUNDS, SETTLED_M = 4, 0.1
LEAST_SHARE = 0.03  # of the cells: a guide that is near fewer is left out

_warps: WeakKeyDictionary[Grid, dict[bytes, np.ndarray]] = WeakKeyDictionary()  # from `analyse`, for `guide`
_lock = threading.Lock()


def _integers(motion: np.ndarray) -> list[int]:
    numbers = np.nan_to_num(np.append(quaternion_of(motion[:3, :3]), motion[:3, 3])).clip(-1e5, 1e5)
    return np.rint(numbers / UNITS).astype(np.int64).tolist()


def _warp(grid: Grid, points: np.ndarray, integers: list[int]) -> np.ndarray:
    assert grid.rays
    numbers = integers * UNITS
    return grid.rays.project(posed(points, pose_of(numbers[:4], numbers[4:])))


class PoseWarp:
    def locate(self, clouds: Sequence[np.ndarray]) -> list[np.ndarray]:
        return rough_poses(clouds)

    def analyse(self, grid: Grid, ranges: np.ndarray, references: Sequence[Reference]) -> bytes | None:
        assert grid.rays
        side, warps = Packer(), {}
        with np.errstate(all="ignore"):
            target = Target(grid.rays.points(ranges), ranges, grid.step_m)
        for index, reference in enumerate(references):
            assert reference.grid.rays
            given = np.eye(4) if reference.motion is None else reference.motion
            motion = np.linalg.inv(grid.rays.mount) @ given @ reference.grid.rays.mount
            sparse = np.ascontiguousarray(reference.points[:, :: 1 + (len(ranges) >= 48), ::2])  # enough to align by
            for _ in range(ROUNDS):
                change, distance = target.correction(_warp(grid, sparse, _integers(motion)))
                motion = change @ motion
                if distance < SETTLED_M:
                    break
            guide = _warp(grid, reference.points, integers := _integers(motion))
            sample, guessed = sample_of(ranges.ravel(), 2048).astype(np.int64), sample_of(guide.ravel(), 2048)
            if np.mean((guessed != HOLE) & (np.abs(sample - guessed) * grid.step_m < 0.1)) > LEAST_SHARE:
                warps[bytes(entry := Packer().count(index).integers(integers))] = guide
                side += entry
        with _lock:
            _warps[grid] = warps
        return bytes(side) or None

    def guide(self, grid: Grid, side: bytes, references: Sequence[Reference]) -> list[np.ndarray]:
        return [warp for _, warp in self.warps(grid, side, references)]

    def warps(self, grid: Grid, side: bytes, references: Sequence[Reference]) -> list[tuple[Reference, np.ndarray]]:
        cursor = Cursor(side)
        found: list[tuple[Reference, np.ndarray]] = []
        with _lock:
            known = _warps.pop(grid, {})
        while cursor:
            index, integers = cursor.count(), cursor.integers(7)
            require(len(found) <= index < len(references), "a warp names no reference")
            require(max(map(abs, integers)) < 1 << 30 and len(found) < len(references), "a warp is out of range")
            warp = known.get(bytes(Packer().count(index).integers(integers)))
            found.append((references[index], _warp(grid, references[index].points, integers) if warp is None else warp))
        return found
