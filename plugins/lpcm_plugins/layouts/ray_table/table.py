"""A vector for each ray, in the order in which the sensor lists them. A point is its range times its ray's vector."""

import functools
from dataclasses import dataclass

import numpy as np

from lpcm_core.contracts import Context, Role
from lpcm_core.errors import require
from lpcm_core.kit import limits
from lpcm_core.kit.lattice import Lattice
from lpcm_core.kit.wire import Cursor, Packer, flags_of

from ...coders.rans.coder import Rans
from ..sequence.head import cells_in_order

FINEST_BITS = 30
LARGEST_TERM_M = 1e6  # of the ranges' lattice, so that no range overflows float32


@dataclass(frozen=True, eq=False)
class RayTable:
    steps: np.ndarray  # (3, rays) int32: the vectors, in units of 2^-bits. Their lengths need only be about 1
    bits: int
    ranges: Lattice
    rounds_ranges: bool = False  # to float32, as the driver did
    rounds_vectors: bool = False
    period: int = 1  # with `runs`, it puts the rays in a grid as `sequence` does its points
    runs: int = 1

    def __len__(self) -> int:
        return self.steps.shape[1]

    @functools.cached_property
    def vectors(self) -> np.ndarray:
        return _rounded(self.steps * 2.0**-self.bits, self.rounds_vectors)

    @functools.cached_property
    def directions(self) -> np.ndarray:
        return self.vectors / np.maximum(np.linalg.norm(self.vectors, axis=0), 1e-9)

    @functools.cached_property
    def grid(self) -> tuple[np.ndarray, np.ndarray]:
        """Each ray's cell, and the (1, rows, columns) cells that have a ray."""
        return cells_in_order(len(self), self.period, self.runs)

    def lengths(self, ranges: np.ndarray) -> np.ndarray:
        return _rounded(self.ranges.values(ranges), self.rounds_ranges)

    def cast(self, rays: np.ndarray, ranges: np.ndarray) -> np.ndarray:
        """(3, N) metres."""
        return self.vectors.take(rays, axis=1) * self.lengths(ranges)

    def pack(self) -> bytes:
        packer = Packer().count(len(self)).count(self.period).count(self.runs).count(self.bits)
        self.ranges.pack(packer.count(flags_of(self.rounds_ranges, self.rounds_vectors)))
        cells, has_ray = self.grid
        for axis in self.steps:
            plane = np.zeros(has_ray.shape[1:], np.int32)
            plane.ravel()[cells] = axis
            packer.blob(Rans().encode(plane, _context(has_ray)) if axis.any() else b"")
        return bytes(packer)

    @classmethod
    def unpack(cls, data: bytes) -> RayTable:
        cursor = Cursor(data)
        count, period, runs = cursor.count(limits.PART_POINTS), cursor.count(), cursor.count()
        require(count and 0 < period * runs <= limits.GRID_ROWS, "a table of rays is out of range")
        bits = cursor.count(FINEST_BITS)
        rounds_ranges, rounds_vectors = cursor.flags(2)
        ranges = Lattice.unpack(cursor)
        require(max(abs(ranges.multiplier), abs(ranges.offset)) <= LARGEST_TERM_M, "a table of rays is out of range")
        cells, has_ray = cells_in_order(count, period, runs)
        steps = np.zeros((3, count), np.int32)
        for axis in steps:
            if coded := cursor.blob():
                axis[:] = Rans().decode(coded, _context(has_ray)).ravel()[cells]
        return cls(steps, bits, ranges, rounds_ranges, rounds_vectors, period, runs)


def _context(has_ray: np.ndarray) -> Context:
    return Context(Role.GRID, has_ray.shape[1:], has_ray[0])


def _rounded(values: np.ndarray, to_float32: bool) -> np.ndarray:
    return values.astype(np.float32).astype(np.float64) if to_float32 else values
