"""The `plane-sphere` predictor: the intra prediction of the published scheme (spec/predictors.md).

The segmenter divides the range image into regions. Each region of ground gets a plane, and each region of an object a
sphere. The side information is those surfaces and a contour map, which has a region's number for each block of cells.
A surface is kept only if it saves more bits than it costs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from lpcm_core.contracts import HOLE, Context, Grid, Reference, Role
from lpcm_core.errors import require
from lpcm_core.kit.deflating import deflate, inflate
from lpcm_core.kit.wire import Cursor, Packer

from ..coders.image.costs import cell_bits
from ..networks.segmenter import NAME, Kind, Segmenter
from .surfaces import Lines, Surface, fit_plane, fit_sphere

BLOCK = (4, 32)  # the rows and columns that share one entry of the contour map
TILE = (16, 256)  # no region is larger, since no real surface is one plane for long
LARGEST_BLOCK = 1024
MOST_REGIONS = 255
FEWEST_CELLS = 200  # of a region, and about as many are fitted to
CONTOUR_BITS = 40  # what a region adds to the contour map, about


@dataclass(frozen=True, eq=False)
class _Region:
    number: int  # in the first contour map, from 1
    cells: np.ndarray  # flat
    surface: Surface
    ranges: np.ndarray  # of the surface at those cells


class PlaneSphere:
    """`planes=false` or `spheres=false` leaves one kind of surface out. `always=true` keeps those that do not pay."""

    def __init__(self, planes: bool = True, spheres: bool = True, always: bool = False) -> None:
        self._planes = bool(planes)
        self._spheres = bool(spheres)
        self._always = bool(always)
        self._segmenter = Segmenter()

    def with_weights(self, name: str, data: bytes) -> Self | None:
        if name != NAME:
            return None
        other = type(self)(self._planes, self._spheres, self._always)
        other._segmenter = Segmenter(data)
        return other if other._segmenter.network else None  # unpacking refuses broken weights now

    def analyse(self, grid: Grid, ranges: np.ndarray, references: Sequence[Reference]) -> bytes | None:
        assert grid.rays
        xyz, mask = grid.rays.points(ranges), grid.mask[0]
        blocks = _block_numbers(ranges.shape, BLOCK)
        contours, kinds = _find_regions(self._segmenter.kinds(xyz), mask, blocks)
        regions = self._fit_regions(xyz.reshape(3, -1), Lines.of(grid), kinds, _cells_by_region(contours, blocks, mask))

        plain_bits = _cell_bits(ranges, mask, None)
        kept = self._paying(regions, savings=plain_bits - _cell_bits(ranges, mask, regions))
        side = _pack(kept, contours, len(kinds))

        saved_bits = plain_bits.sum() - _cell_bits(ranges, mask, kept).sum()
        return side if kept and (saved_bits > 8 * len(side) or self._always) else None

    def guide(self, grid: Grid, side: bytes, references: Sequence[Reference]) -> list[np.ndarray]:
        cursor, mask = Cursor(side), grid.mask[0]
        block = cursor.count(LARGEST_BLOCK), cursor.count(LARGEST_BLOCK)
        surfaces = [Surface.unpack(cursor) for _ in range(cursor.count(MOST_REGIONS))]
        require(min(block), "a contour map's blocks are empty")

        blocks = _block_numbers(mask.shape, block)
        block_count = int(blocks.max()) + 1
        contours = np.frombuffer(inflate(cursor.rest(), block_count), np.uint8).astype(np.int32)
        require(len(contours) == block_count and contours.max() <= len(surfaces), "a contour map is broken")

        lines = Lines.of(grid)
        guide = np.full(mask.shape, HOLE, np.int32)
        for surface, cells in zip(surfaces, _cells_by_region(contours, blocks, mask)):
            guide.ravel()[cells] = surface.ranges(lines.at(cells))
        return [guide]

    def _fit_regions(
        self, xyz: np.ndarray, lines: Lines, kinds: Sequence[Kind], members: Sequence[np.ndarray]
    ) -> list[_Region]:
        regions = []
        for number, (kind, cells) in enumerate(zip(kinds, members), 1):
            is_ground = kind == Kind.GROUND
            if len(cells) < FEWEST_CELLS or not (self._planes if is_ground else self._spheres):
                continue
            sample = xyz[:, cells[:: len(cells) // FEWEST_CELLS]]
            surface = fit_plane(sample) if is_ground else fit_sphere(sample)
            regions.append(_Region(number, cells, surface, surface.ranges(lines.at(cells))))
        return regions

    def _paying(self, regions: Sequence[_Region], savings: np.ndarray) -> list[_Region]:
        """Those that save most, in their order. `savings` is the bits saved at each flat cell."""
        gains = {
            region: savings[region.cells].sum() - 8 * len(region.surface.pack()) - CONTOUR_BITS for region in regions
        }
        paying = [region for region in regions if gains[region] > 0 or self._always]
        best = sorted(paying, key=gains.__getitem__)[-MOST_REGIONS:]
        return sorted(best, key=lambda region: region.number)


def _cell_bits(ranges: np.ndarray, mask: np.ndarray, regions: Sequence[_Region] | None) -> np.ndarray:
    """What each flat cell costs with a guide of some regions' surfaces, or with none."""
    guides = []
    if regions is not None:
        guide = np.full(ranges.shape, HOLE, np.int32)
        for region in regions:
            guide.ravel()[region.cells] = region.ranges
        guides.append(guide)
    return cell_bits(ranges, Context(Role.RANGE, ranges.shape, mask, guides)).ravel()


def _pack(kept: Sequence[_Region], contours: np.ndarray, region_count: int) -> bytes:
    side = Packer().count(BLOCK[0]).count(BLOCK[1]).count(len(kept))
    new_numbers = np.zeros(region_count + 1, np.uint8)
    for number, region in enumerate(kept, 1):
        new_numbers[region.number] = number
        side += region.surface.pack()
    return bytes(side) + deflate(new_numbers[contours].tobytes())


def _block_numbers(shape: tuple[int, ...], block: Sequence[int]) -> np.ndarray:
    """The number of each cell's block, counted row by row."""
    block_rows = np.arange(shape[0]) // block[0]
    block_columns = np.arange(shape[1]) // block[1]
    return block_rows[:, None] * (block_columns[-1] + 1) + block_columns


def _find_regions(kinds: np.ndarray, mask: np.ndarray, blocks: np.ndarray) -> tuple[np.ndarray, list[Kind]]:
    """The flat contour map, whose regions are connected blocks of one kind within one tile; and each region's kind."""
    from scipy import ndimage  # slow to import, and a decoder does not need it

    block_kinds = _block_kinds(kinds, mask, blocks)
    tiles = _block_numbers(block_kinds.shape, np.floor_divide(TILE, BLOCK).tolist())
    keys = np.zeros(block_kinds.shape, np.int64)  # one for each patch, tile and kind; 0 for no region
    for kind in Kind:
        patches, _ = ndimage.label(block_kinds == kind)
        key = (patches * (tiles.max() + 1) + tiles) * len(Kind) + kind
        keys += (patches > 0) * key
    distinct, contours = np.unique(np.append(0, keys), return_inverse=True)  # with a 0, so that it keeps number 0
    return contours[1:], [Kind(key % len(Kind)) for key in distinct[1:].tolist()]


def _block_kinds(kinds: np.ndarray, mask: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """(block rows, block columns): the commonest kind of each, or -1 if that has no more than a third of its cells."""
    counts = np.bincount((blocks * len(Kind) + kinds)[mask], minlength=(blocks.max() + 1) * len(Kind))
    votes = counts.reshape(-1, blocks[0, -1] + 1, len(Kind))
    return np.where(votes.max(axis=2) > np.prod(BLOCK) / 3, votes.argmax(axis=2), -1)


def _cells_by_region(contours: np.ndarray, blocks: np.ndarray, mask: np.ndarray) -> list[np.ndarray]:
    """The flat cells of each region in turn, from region 1."""
    numbers = (contours[blocks] * mask).ravel().astype(np.uint16)
    ends = np.cumsum(np.bincount(numbers, minlength=contours.max() + 1))
    _, *regions, _ = np.split(np.argsort(numbers, kind="stable"), ends)
    return regions
