"""The `sequence` plugin."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Self

import numpy as np

from lpcm_core.contracts import Cloud, Grid, Placement, PlaneSink, PlaneSource, Role, narrow
from lpcm_core.errors import require
from lpcm_core.kit import limits
from lpcm_core.kit.lattice import Lattice, sample_of
from lpcm_core.kit.moving import at_cells, scatter
from lpcm_core.kit.wire import Packer

from .curve import curve_order
from .directions import MOST_STIFFNESS, from_directions, to_directions
from .steps import centred_half, choose_lattices

SEARCH_POINTS = 4096
REACH = (1 << 30) - 1  # steps from the origin; corrections carry a point that lies farther
VOIDS = (None, 0.0, np.nan)


class Mode(IntEnum):
    AXES = 0
    DIRECTIONS = 1


def _cells(count: int, period: int, runs: int) -> tuple[np.ndarray, np.ndarray]:
    """Each point's cell, and the occupied cells. Of each run of points, every `period`-th goes to the same row."""
    columns = -(-count // (period * runs))
    cells = np.arange(period * runs * columns, dtype=np.int32).reshape(runs, period, columns).swapaxes(1, 2).ravel()
    occupied = np.ones(len(cells), bool)
    occupied[cells[count:]] = False
    return cells[:count], occupied.reshape(1, period * runs, columns)


def _period(xyz: np.ndarray) -> int:
    """The lag at which a point best predicts another: the number of beams that take turns."""
    starts = sample_of(np.arange(xyz.shape[1] - limits.GRID_ROWS), 96)
    later = xyz[:, starts[:, None] + np.arange(1, limits.GRID_ROWS + 1)]
    distances = np.abs(later - xyz[:, starts, None]).sum(axis=0)
    costs = np.log2(np.nan_to_num(distances, nan=1) + np.nanquantile(np.append(distances, 0), 1e-3) + 1e-9).mean(axis=0)
    return int(np.argmax(costs <= costs.min() + 0.3)) + 1


@dataclass(frozen=True)
class Sequence:
    """The fields are the encoder's choices. Each part stores its own, so there is no model."""

    mode: Mode = Mode.AXES
    period: int = 1
    stiffness: int = 0  # how little the direction's tracker expects its turning to change
    curved: bool = False  # points whose order is free are sorted along a curve
    half: int = 0  # 1 and 2: it takes that half of a body-centred lattice
    data: bytes = b""

    def fit(self, cloud: Cloud) -> Iterator[Self]:
        yield self
        if len(cloud) >= SEARCH_POINTS:
            with np.errstate(all="ignore"):
                period = _period(cloud.xyz)
            if period > 1:
                yield replace(self, period=period)
            if cloud.unordered:
                yield from (replace(self, curved=True, half=half) for half in range(1 + (cloud.bound > 0)))
            for stiffness in (28, 34, 40):
                yield replace(self, mode=Mode.DIRECTIONS, period=period, stiffness=stiffness)

    def restore(self, version: int, data: bytes) -> Self:
        return self

    def describe(self) -> str:
        if self.curved:
            return "no rays; along a space-filling curve"
        return f"no rays; by {self.mode.name.lower()}" + f", {self.period} beams in turn" * (self.period > 1)

    def holds(self, cloud: Cloud) -> bool:
        return True

    @property
    def rest(self) -> Self | None:
        """The layout for the points that this one leaves."""
        return replace(self, half=2) if self.half == 1 else None

    def split(self, cloud: Cloud, planes: PlaneSink) -> Placement | None:
        if not (self.curved and cloud.unordered):
            return self._split(cloud, planes, None)
        with np.errstate(all="ignore"):
            lattice, taken = (
                centred_half(cloud, self.half == 2) if self.half and cloud.bound else (None, np.arange(len(cloud)))
            )
        if not len(taken):
            return None
        taken = taken[curve_order(cloud.xyz.take(taken, axis=1))]
        return replace(self._split(replace(cloud, xyz=cloud.xyz.take(taken, axis=1)), planes, lattice), taken=taken)

    def _split(self, cloud: Cloud, planes: PlaneSink, given: Lattice | None) -> Placement:
        count = len(cloud)
        period = self.period if count >= SEARCH_POINTS else 1
        runs = max(min(count // 512, 16 * (1 + count // 65536), 64) // period, 1)
        cells, occupied = _cells(count, period, runs)
        with np.errstate(all="ignore"):
            sizes = np.abs(cloud.xyz[0]) + np.abs(cloud.xyz[1]) + np.abs(cloud.xyz[2])
            finite, zero = sizes < np.inf, sizes == 0
            void = int(np.array([0, np.count_nonzero(zero), count - np.count_nonzero(finite)]).argmax())
            ranged = finite & ~zero if void == 1 else finite
            xyz = cloud.xyz if not void else np.compress(ranged, cloud.xyz, axis=1)
            lattices = [given] * 3 if given else choose_lattices(cloud, xyz)
        indices = [lattice.indices(axis) for lattice, axis in zip(lattices, xyz)]
        origin = [int(np.median(sample_of(axis))) if self.mode == Mode.AXES and len(axis) else 0 for axis in indices]
        head = Packer().count(self.mode).count(period).count(runs).count(void).integers(origin)
        for lattice in lattices:
            lattice.pack(head)
        planes.raw(Role.GRID, head.count(self.stiffness) if self.mode == Mode.DIRECTIONS else head)
        mask, filled = occupied, cells
        if void:
            mask, filled = np.zeros_like(occupied), cells[ranged]
            mask.ravel()[filled] = True
            planes.mask(Role.MASK, mask)
        points = np.zeros((3, *mask.shape[1:]), np.int32)
        for plane, axis, start in zip(points, indices, origin):
            axis -= start
            scatter(axis.clip(-REACH, REACH, out=axis).astype(np.int32), filled, plane.ravel())
        first, *others = (points if self.mode == Mode.AXES else to_directions(mask[0], points, self.stiffness))[:, None]
        planes.ranges(first, grid := Grid(mask, lattices[0].step))
        for index, plane in enumerate(others):
            planes.image(
                Role.DEPARTURE, plane, mask, _earlier(self.mode, [first, *others[:index]]), self.mode == Mode.DIRECTIONS
            )
        return Placement(cells, _joined(points, cells, mask, lattices, origin, void), occupied, grid, first)

    def join(self, count: int, planes: PlaneSource) -> Placement:
        head = planes.raw(Role.GRID)
        mode, period, runs, void = Mode(head.count(max(Mode))), head.count(), head.count(), head.count(2)
        require(0 < period * runs <= limits.GRID_ROWS, "a grid's size is out of range")
        origin, lattices = head.integers(3), [Lattice.unpack(head) for _ in range(3)]
        stiffness = head.count(MOST_STIFFNESS) if mode == Mode.DIRECTIONS else 0
        cells, occupied = _cells(count, period, runs)
        mask = planes.mask(Role.MASK, occupied.shape) & occupied if void else occupied
        decoded = [planes.ranges(grid := Grid(mask, lattices[0].step))]
        for _ in range(2 if mode == Mode.AXES else 3):
            decoded.append(narrow(planes.image(Role.DEPARTURE, mask, _earlier(mode, decoded), mode == Mode.DIRECTIONS)))
        points = np.concatenate(decoded)
        if mode == Mode.DIRECTIONS:
            points = from_directions(mask[0], points, stiffness)
        return Placement(cells, _joined(points, cells, mask, lattices, origin, void), occupied, grid, decoded[0])


def _earlier(mode: Mode, before: list[np.ndarray]) -> list[np.ndarray]:
    return before if mode == Mode.AXES else before[2:]


def _joined(
    points: np.ndarray, cells: np.ndarray, mask: np.ndarray, lattices: list[Lattice], origin: list[int], void: int
) -> np.ndarray:
    xyz = np.empty((3, len(cells)))
    for axis, plane, lattice, start in zip(xyz, points, lattices, origin):
        axis[:] = lattice.values(at_cells(plane, cells) + float(start))
    if void:
        xyz[:, ~at_cells(mask, cells)] = VOIDS[void]
    return xyz
