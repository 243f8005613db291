"""The `sequence` plugin: any cloud, rounded to a lattice and cut into rows in its own order (spec/sequence.md).

Points that follow each other in a file mostly lie near each other, so each is predicted from those before it. Where
several beams take turns, each gets its own row. The planes are x, y and z, or for a sweeping beam its `directions`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Self

import numpy as np

from lpcm_core.contracts import Cloud, Grid, Placement, PlaneSink, PlaneSource, Role, narrow
from lpcm_core.kit import limits
from lpcm_core.kit.lattice import Lattice, sample_of
from lpcm_core.kit.moving import scatter

from .curve import curve_order
from .directions import FIRST_DEPARTURE, PLANES, from_directions, to_directions
from .head import Head, Mode, NoReturnFill
from .steps import centred_half, choose_lattices

SEARCH_POINTS = 4096  # a smaller cloud is taken as it is
STIFFNESSES = (28, 34, 40)  # that are tried
REACH = (1 << 30) - 1  # steps from the origin; corrections carry a point that lies farther
SHORTEST_RUN = 512  # points: each row's filter has to learn anew
PERIOD_SAMPLE = 96
PERIOD_SLACK_BITS = 0.3  # the shortest lag this near the best is taken, since its multiples do as well


class Half(IntEnum):
    """Which cubic lattice of a body-centred one a layout takes."""

    NONE = 0
    FIRST = 1
    SECOND = 2


@dataclass(frozen=True)
class Sequence:
    """The fields are the encoder's choices. Each part stores its own, so there is no model."""

    mode: Mode = Mode.AXES
    period: int = 1
    stiffness: int = 0  # how little the direction's tracker expects its turning to change
    curved: bool = False  # points whose order is free are sorted along a curve
    half: Half = Half.NONE
    data: bytes = b""

    def fit(self, cloud: Cloud) -> Iterator[Self]:
        yield self
        if len(cloud) < SEARCH_POINTS:
            return
        period = _find_period(cloud.xyz)
        if period > 1:
            yield replace(self, period=period)
        if cloud.unordered:
            yield replace(self, curved=True, half=Half.NONE)
        if cloud.unordered and cloud.bound:
            yield replace(self, curved=True, half=Half.FIRST)
        for stiffness in STIFFNESSES:
            yield replace(self, mode=Mode.DIRECTIONS, period=period, stiffness=stiffness)

    def restore(self, version: int, data: bytes) -> Self:
        return self

    def describe(self) -> str:
        if self.curved:
            return "no rays; along a space-filling curve"
        turns = f", {self.period} beams in turn" if self.period > 1 else ""
        return f"no rays; by {Mode(self.mode).name.lower()}{turns}"

    def holds(self, cloud: Cloud) -> bool:
        return True

    @property
    def rest(self) -> Self | None:
        return replace(self, half=Half.SECOND) if self.half == Half.FIRST else None

    def split(self, cloud: Cloud, planes: PlaneSink) -> Placement | None:
        if not (self.curved and cloud.unordered):
            return self._split_in_order(cloud, planes, None)
        lattice, taken = None, np.arange(len(cloud))
        if self.half and cloud.bound:
            lattice, taken = centred_half(cloud, is_second=self.half == Half.SECOND)
        if not len(taken):
            return None
        taken = taken[curve_order(cloud.xyz.take(taken, axis=1))]
        along_curve = replace(cloud, xyz=cloud.xyz.take(taken, axis=1))
        return replace(self._split_in_order(along_curve, planes, lattice), taken=taken)

    def _split_in_order(self, cloud: Cloud, planes: PlaneSink, lattice: Lattice | None) -> Placement:
        fill, has_range = _find_no_returns(cloud.xyz)
        xyz = np.compress(has_range, cloud.xyz, axis=1) if fill else cloud.xyz
        lattices = [lattice] * 3 if lattice else choose_lattices(cloud, xyz)
        indices = [own.indices(axis) for own, axis in zip(lattices, xyz)]
        head = self._head(len(cloud), fill, indices, lattices)
        planes.raw(Role.GRID, head.pack())

        cells, occupied = head.cells(len(cloud))
        mask, cells_with_range = occupied, cells
        if fill:
            cells_with_range = cells[has_range]
            mask = np.zeros_like(occupied)
            mask.ravel()[cells_with_range] = True
            planes.mask(Role.MASK, mask)

        points = np.zeros((3, *mask.shape[1:]), np.int32)
        for plane, steps, origin in zip(points, indices, head.origin):
            steps -= origin
            steps.clip(-REACH, REACH, out=steps)
            scatter(steps.astype(np.int32), cells_with_range, plane.ravel())

        is_directed = self.mode == Mode.DIRECTIONS
        images = list((to_directions(mask[0], points, self.stiffness) if is_directed else points)[:, None])
        grid = Grid(mask, lattices[0].step)
        planes.ranges(images[0], grid)
        for index in range(1, len(images)):
            planes.image(Role.DEPARTURE, images[index], mask, _helpers(self.mode, images[:index]), centred=is_directed)
        return Placement(cells, head.xyz(points, cells, mask), occupied, grid, images[0])

    def join(self, count: int, planes: PlaneSource) -> Placement:
        head = Head.unpack(planes.raw(Role.GRID))

        cells, occupied = head.cells(count)
        mask = planes.mask(Role.MASK, occupied.shape) & occupied if head.fill else occupied

        is_directed = head.mode == Mode.DIRECTIONS
        grid = Grid(mask, head.lattices[0].step)
        images = [planes.ranges(grid)]
        for _ in range(1, PLANES if is_directed else 3):
            images.append(narrow(planes.image(Role.DEPARTURE, mask, _helpers(head.mode, images), centred=is_directed)))

        points = np.concatenate(images)
        if is_directed:
            points = from_directions(mask[0], points, head.stiffness)
        return Placement(cells, head.xyz(points, cells, mask), occupied, grid, images[0])

    def _head(self, count: int, fill: NoReturnFill, indices: list[np.ndarray], lattices: list[Lattice]) -> Head:
        period = self.period if count >= SEARCH_POINTS else 1
        rows = min(count // SHORTEST_RUN, 16 * (1 + count // 65536), 64)  # whole vectors of lanes, if they are long
        origin = [0, 0, 0]  # directions are seen from the sensor
        if self.mode == Mode.AXES and len(indices[0]):
            origin = [int(np.median(sample_of(axis))) for axis in indices]
        return Head(self.mode, period, max(rows // period, 1), fill, origin, lattices, self.stiffness)


def _helpers(mode: Mode, before: list[np.ndarray]) -> list[np.ndarray]:
    """A jump in one coordinate hints at one in the next. Of the directions' planes, only the departures are alike."""
    return before if mode == Mode.AXES else before[FIRST_DEPARTURE:]


def _find_no_returns(xyz: np.ndarray) -> tuple[NoReturnFill, np.ndarray]:
    """The commoner way in which the points mark no return, and which of them have a range."""
    with np.errstate(all="ignore"):
        sizes = np.abs(xyz[0]) + np.abs(xyz[1]) + np.abs(xyz[2])
        is_finite, is_zero = sizes < np.inf, sizes == 0
    zeros = np.count_nonzero(is_zero)
    not_finite = len(sizes) - np.count_nonzero(is_finite)
    if not_finite > zeros:
        return NoReturnFill.NAN, is_finite
    return (NoReturnFill.ZERO, is_finite & ~is_zero) if zeros else (NoReturnFill.NONE, is_finite)


def _find_period(xyz: np.ndarray) -> int:
    """The lag at which a point best predicts another: the number of beams that take turns."""
    lags = np.arange(1, limits.GRID_ROWS + 1)
    starts = sample_of(np.arange(xyz.shape[1] - len(lags)), PERIOD_SAMPLE)
    with np.errstate(all="ignore"):
        distances = np.abs(xyz[:, starts[:, None] + lags] - xyz[:, starts, None]).sum(axis=0)
        floor = np.nanquantile(np.append(distances, 0), 1e-3)  # so that repeated points do not count for everything
        bits = np.log2(np.nan_to_num(distances, nan=1) + floor + 1e-9).mean(axis=0)
        return int(lags[np.argmax(bits <= bits.min() + PERIOD_SLACK_BITS)])
