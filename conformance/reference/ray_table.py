"""ray-table.md: the layout for a sensor whose rays are the same in every scan."""

import numpy as np

from . import rans
from .arithmetic import Array, Reader, f32, read_lattice, require
from .planes import DEPARTURE, GRID, MASK, Layout, Part, Picture
from .sequence import cut_into_rows

ROUNDED_LENGTHS, ROUNDED_VECTORS = 1, 2


def read_picture(blob: bytes, mask: Array) -> Array:
    """X, Y or Z. `rans` takes no notice of a picture's role, so any will do."""
    if not blob:
        return np.zeros(mask.shape, np.int64)
    return rans.decode(Reader(blob), Picture(mask, DEPARTURE, (), (), None))


class RayTable:
    def __init__(self, data: bytes) -> None:
        """The table."""
        reader = Reader(data)
        rays, period, runs = reader.count(2**22, least=1), reader.count(), reader.count()
        self.cells, self.has_ray = cut_into_rows(rays, period, runs)
        bits, self.rounding = reader.count(30), reader.count(3)
        self.lattice = read_lattice(reader)
        require(abs(self.lattice.multiplier) <= 1e6, "the multiplier of a ray table's lattice is too large")
        require(abs(self.lattice.offset) <= 1e6, "the offset of a ray table's lattice is too large")
        integers = np.array([read_picture(reader.blob(), self.has_ray[0]).flat[self.cells] for _ in range(3)])
        self.vectors = self.single(integers * 2.0**-bits, ROUNDED_VECTORS)

    def single(self, v: Array, flag: int) -> Array:
        return f32(v).astype(np.float64) if self.rounding & flag else v

    def decode(self, part: Part) -> Layout:
        """A part, in its four steps."""
        occupied = self.has_ray
        require(occupied.size <= 65536 + 64 * part.points, "a grid has too many cells")
        no_return_fill = part.stream(GRID).count(2)

        if part.points < len(self.cells):
            occupied = occupied & part.mask(MASK, occupied.shape)
        require(np.count_nonzero(occupied) == part.points, "a grid's occupied cells are not the part's points")
        present = occupied.flat[self.cells]
        cells = self.cells[present]

        mask = part.mask(MASK, occupied.shape) & occupied if no_return_fill else occupied
        step = self.lattice.multiplier / self.lattice.divisor
        ranges = part.ranges(mask, step)

        xyz = self.vectors[:, present] * self.single(self.lattice.at(ranges.flat[cells]), ROUNDED_LENGTHS)
        xyz[:, ~mask.flat[cells]] = np.nan if no_return_fill == 2 else 0.0
        staggers = np.zeros(occupied.shape[1], np.int64)
        return Layout(occupied, mask, cells, ranges, step, xyz, staggers, np.zeros_like(ranges), None)
