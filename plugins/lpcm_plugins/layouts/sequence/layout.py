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
from lpcm_core.kit.jit import kernel
from lpcm_core.kit.lattice import Lattice, sample_of
from lpcm_core.kit.moving import scatter
from lpcm_core.kit.statistics import median, quantile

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
        period = find_period(cloud.xyz)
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
        fill, has_range = find_no_returns(cloud.xyz)
        xyz = np.compress(has_range, cloud.xyz, axis=1) if fill else cloud.xyz
        lattices = [lattice] * 3 if lattice else choose_lattices(cloud, xyz)
        head = self._head(len(cloud), fill, xyz, lattices)
        planes.raw(Role.GRID, head.pack())

        cells, occupied = head.cells(len(cloud))
        mask, cells_with_range = occupied, cells
        if fill:
            cells_with_range = cells[has_range]
            mask = np.zeros_like(occupied)
            mask.ravel()[cells_with_range] = True
            planes.mask(Role.MASK, mask)

        points = np.zeros((3, *mask.shape[1:]), np.int32)
        for plane, axis, own, origin in zip(points, xyz, lattices, head.origin):
            steps = own.indices_from(origin, axis, REACH)
            scatter(steps, cells_with_range, plane.ravel())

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

    def _head(self, count: int, fill: NoReturnFill, xyz: np.ndarray, lattices: list[Lattice]) -> Head:
        period = self.period if count >= SEARCH_POINTS else 1
        rows = min(count // SHORTEST_RUN, 16 * (1 + count // 65536), 64)  # whole vectors of lanes, if they are long
        origin = [0, 0, 0]  # directions are seen from the sensor
        if self.mode == Mode.AXES and xyz.size:
            origin = [int(median(own.indices(sample_of(axis)))) for own, axis in zip(lattices, xyz)]
        return Head(self.mode, period, max(rows // period, 1), fill, origin, lattices, self.stiffness)


def _helpers(mode: Mode, before: list[np.ndarray]) -> list[np.ndarray]:
    """A jump in one coordinate hints at one in the next. Of the directions' planes, only the departures are alike."""
    return before if mode == Mode.AXES else before[FIRST_DEPARTURE:]


def find_no_returns(xyz: np.ndarray) -> tuple[NoReturnFill, np.ndarray]:
    """The commoner way in which the points mark no return, and which of them have a range."""
    has_range = np.empty(xyz.shape[1], bool)
    zeros, not_finite = _find_ranges(xyz, has_range)
    if not_finite > zeros:
        return NoReturnFill.NAN, has_range | ~xyz.any(axis=0) if zeros else has_range
    return NoReturnFill.ZERO if zeros else NoReturnFill.NONE, has_range


@kernel
def _find_ranges(xyz: np.ndarray, has_range: np.ndarray) -> tuple[int, int]:
    """Mark the (3, N) points that are neither (0, 0, 0) nor not finite. Returns how many are each."""
    x, y, z = xyz[0], xyz[1], xyz[2]
    zeros = not_finite = 0
    for i in range(len(has_range)):
        size = abs(x[i]) + abs(y[i]) + abs(z[i])
        has_range[i] = (size > 0) & (size < np.inf)
        zeros += size == 0
        not_finite += not size < np.inf
    return zeros, not_finite


def find_period(xyz: np.ndarray) -> int:
    """The lag at which a point best predicts another: the number of beams that take turns."""
    lags = np.arange(1, limits.GRID_ROWS + 1)
    starts = sample_of(np.arange(xyz.shape[1] - len(lags)), PERIOD_SAMPLE)
    with np.errstate(all="ignore"):
        windows = np.lib.stride_tricks.sliding_window_view(xyz, len(lags) + 1, axis=1)[:, starts]
        distances = np.abs(windows[..., 1:] - windows[..., :1]).sum(axis=0).astype(np.float32)
        distances[np.isnan(distances)] = 1
        floor = quantile(sample_of(distances.ravel(), PERIOD_SAMPLE**2), 1e-3)  # so that repeated points count less
        bits = np.log2(distances + np.float32(floor + 1e-9)).mean(axis=0)
        return int(lags[np.argmax(bits <= bits.min() + PERIOD_SLACK_BITS)])
