"""What a `sequence` part says of itself first, and the grid that follows from it (spec/sequence.md)."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from lpcm_core.errors import require
from lpcm_core.kit import limits
from lpcm_core.kit.lattice import Lattice
from lpcm_core.kit.moving import at_cells
from lpcm_core.kit.wire import Cursor, Packer

from .directions import MOST_STIFFNESS


class Mode(IntEnum):
    AXES = 0
    DIRECTIONS = 1


class NoReturnFill(IntEnum):
    """What a point outside the mask is."""

    NONE = 0  # there is no such point, and no mask is stored
    ZERO = 1
    NAN = 2

    @property
    def coordinate(self) -> float:
        return np.nan if self == NoReturnFill.NAN else 0.0


def cells_in_order(count: int, period: int, runs: int) -> tuple[np.ndarray, np.ndarray]:
    """Each point's cell, and the occupied cells. Of each run of points, every `period`-th goes to the same row."""
    rows = period * runs
    columns = -(-count // rows)
    numbered = np.arange(rows * columns, dtype=np.int32).reshape(runs, period, columns)
    cells = numbered.swapaxes(1, 2).ravel()
    occupied = np.ones(len(cells), bool)
    occupied[cells[count:]] = False
    return cells[:count], occupied.reshape(1, rows, columns)


@dataclass(frozen=True, eq=False)
class Head:
    mode: Mode
    period: int  # beams that take turns
    runs: int  # stretches of the sequence that are coded side by side, since the coder advances all rows together
    fill: NoReturnFill
    origin: Sequence[int]  # in lattice steps; it keeps the planes within 32 bits
    lattices: Sequence[Lattice]  # for x, y and z
    stiffness: int

    def pack(self) -> Packer:
        packer = Packer().count(self.mode).count(self.period).count(self.runs).count(self.fill).integers(self.origin)
        for lattice in self.lattices:
            lattice.pack(packer)
        if self.mode == Mode.DIRECTIONS:
            packer.count(self.stiffness)
        return packer

    @classmethod
    def unpack(cls, cursor: Cursor) -> Head:
        mode = Mode(cursor.count(max(Mode)))
        period = cursor.count()
        runs = cursor.count()
        fill = NoReturnFill(cursor.count(max(NoReturnFill)))
        require(0 < period * runs <= limits.GRID_ROWS, "a grid's size is out of range")
        origin = cursor.integers(3)
        lattices = [Lattice.unpack(cursor) for _ in range(3)]
        stiffness = cursor.count(MOST_STIFFNESS) if mode == Mode.DIRECTIONS else 0
        return cls(mode, period, runs, fill, origin, lattices, stiffness)

    def cells(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        return cells_in_order(count, self.period, self.runs)

    def xyz(self, points: np.ndarray, cells: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """(3, N) metres, from (3, rows, columns) lattice steps."""
        xyz = np.empty((3, len(cells)))
        for axis, plane, lattice, origin in zip(xyz, points, self.lattices, self.origin):
            indices = at_cells(plane, cells) if self.period > 1 else plane.ravel()[: len(cells)]
            lattice.fill(indices, float(origin), axis)
        if self.fill:
            xyz[:, ~at_cells(mask, cells)] = self.fill.coordinate
        return xyz
