"""The `ray-table` plugin. A scan is then only which rays it has, and their ranges."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from lpcm_core.contracts import Cloud, Grid, Placement, PlaneSink, PlaneSource, Role
from lpcm_core.errors import NoFit, require
from lpcm_core.kit import limits
from lpcm_core.kit.wire import Packer

from ..sequence.head import NoReturnFill
from ..sequence.layout import REACH, find_no_returns
from .matching import NO_RAY, TOLERANCE, directions_of, rays_of
from .table import RayTable

HELD_SHARE = 0.7  # of a scan's points


class RayTableLayout:
    table: RayTable  # only the copies that `fit`, `learn` and `restore` make have one

    def __init__(self) -> None:
        self.data = b""

    def _having(self, table: RayTable, data: bytes) -> Self:
        layout = type(self)()
        layout.table, layout.data = table, data
        return layout

    def fit(self, cloud: Cloud) -> Iterator[Self]:
        return self.learn([cloud])

    def learn(self, clouds: Sequence[Cloud]) -> Iterator[Self]:
        from .learning import learn_table  # a decoder never needs it

        try:
            table = learn_table(clouds)
        except NoFit as reason:
            logging.getLogger("lpcm").debug("no table of rays was found: %s", reason)
            return
        yield self._having(table, table.pack())

    def restore(self, version: int, data: bytes) -> Self:
        return self._having(RayTable.unpack(data), data)

    def describe(self) -> str:
        return (
            f"{len(self.table):,} rays, ranges in steps of {1000 * self.table.ranges.step:.3g} mm" if self.data else ""
        )

    def holds(self, cloud: Cloud) -> bool:
        return bool(np.count_nonzero(self._rays(cloud) != NO_RAY) >= HELD_SHARE * len(cloud))

    def _rays(self, cloud: Cloud) -> np.ndarray:
        return rays_of(directions_of(cloud.xyz), self.table.directions, TOLERANCE + 2.0**-self.table.bits)

    def split(self, cloud: Cloud, planes: PlaneSink) -> Placement | None:
        table, rays = self.table, self._rays(cloud)
        taken = np.flatnonzero(rays != NO_RAY)
        if 2 * len(taken) < len(cloud) or table.grid[1].size > limits.grid_cells(len(taken)) or not len(taken):
            return None
        xyz, rays = cloud.xyz.take(taken, axis=1), rays[taken]
        fill, has_range = find_no_returns(xyz)
        planes.raw(Role.GRID, Packer().count(fill))

        cells = table.grid[0][rays]
        occupied = self._cells_set(cells)
        if len(rays) < len(table):
            planes.mask(Role.MASK, occupied)
        mask = self._cells_set(cells[has_range]) if fill else occupied
        if fill:
            planes.mask(Role.MASK, mask)

        vectors = table.vectors.take(rays, axis=1)
        with np.errstate(all="ignore"):
            lengths = (xyz * vectors).sum(axis=0) / (vectors * vectors).sum(axis=0)
        ranges = np.zeros(mask.shape, np.int32)
        ranges.ravel()[cells] = table.ranges.indices_from(0, lengths, REACH)
        ranges *= mask
        grid = Grid(mask, table.ranges.step)
        planes.ranges(ranges, grid)
        placement = self._placement(rays, occupied, grid, ranges, fill)
        return placement if len(taken) == len(cloud) else replace(placement, taken=taken)

    def join(self, count: int, planes: PlaneSource) -> Placement:
        fill = NoReturnFill(planes.raw(Role.GRID).count(max(NoReturnFill)))
        cells, occupied = self.table.grid
        require(occupied.size <= limits.grid_cells(count), "a grid's size is out of range")
        if count < len(self.table):
            occupied = planes.mask(Role.MASK, occupied.shape) & occupied
        rays = np.flatnonzero(occupied.ravel()[cells])
        require(len(rays) == count, "a part's count is wrong")
        mask = planes.mask(Role.MASK, occupied.shape) & occupied if fill else occupied
        grid = Grid(mask, self.table.ranges.step)
        return self._placement(rays, occupied, grid, planes.ranges(grid), fill)

    def _cells_set(self, cells: np.ndarray) -> np.ndarray:
        flags = np.zeros_like(self.table.grid[1])
        flags.ravel()[cells] = True
        return flags

    def _placement(
        self, rays: np.ndarray, occupied: np.ndarray, grid: Grid, ranges: np.ndarray, fill: NoReturnFill
    ) -> Placement:
        cells = self.table.grid[0][rays]
        xyz = self.table.cast(rays, ranges.ravel()[cells])
        if fill:
            xyz[:, ~grid.mask.ravel()[cells]] = fill.coordinate
        return Placement(cells, xyz, occupied, grid, ranges)
