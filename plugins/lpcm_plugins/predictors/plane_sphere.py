"""The `plane-sphere` predictor: a plane for each region of ground, and a sphere for each region of an object."""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from lpcm_core.contracts import HOLE, Context, Grid, Reference, Role
from lpcm_core.errors import require
from lpcm_core.kit.deflating import deflate, inflate
from lpcm_core.kit.wire import Cursor, Packer

from ..coders.image.costs import cell_bits
from .segmenter import NAME, Kind, Segmenter

BLOCK = (4, 32)  # the cells that share one entry of the contour map
TILE = (16, 256)  # no region is larger, since no real surface is one plane for long
MOST_REGIONS, FEWEST_CELLS = 255, 200
PLANE, NEAR_SIDE, FAR_SIDE = range(3)
PLANE_UNIT, SPHERE_UNIT_M = 2.0**-13, 2.0**-6
LONG = 1 << 12  # range steps, for a ray's direction
CONTOUR_BITS = 40  # what a region adds to the contour map, about

type Shape = tuple[int, ...]  # a kind, and then 3 numbers of a plane or 4 of a sphere


def _rays(grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's point at range 0, and its move for each step of range, as (3, cells)."""
    assert grid.rays
    starts, ends = (grid.rays.points(np.full(grid.mask.shape[1:], size, np.int32)).reshape(3, -1) for size in (0, LONG))
    return starts, (ends - starts) / LONG


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first[0] * second[0] + first[1] * second[1]) + first[2] * second[2]


def _met(shape: Shape, starts: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """The range at which each ray meets a surface, or HOLE."""
    with np.errstate(all="ignore"):
        if shape[0] == PLANE:
            normal = np.array(shape[1:4]) * PLANE_UNIT
            ranges = (1 - _dot(normal, starts)) / _dot(normal, moves)
        else:
            apart, radius = starts - np.array(shape[1:4])[:, None] * SPHERE_UNIT_M, shape[4] * SPHERE_UNIT_M
            a, b = _dot(moves, moves), _dot(apart, moves)
            root = np.sqrt(b * b - a * (_dot(apart, apart) - radius * radius))
            ranges = ((root if shape[0] == FAR_SIDE else -root) - b) / a
        return np.where((ranges > 0) & (ranges < 2**30), np.rint(ranges), HOLE).astype(np.int32)


def _fitted(xyz: np.ndarray, ground: bool) -> Shape:
    """Least squares, made robust: n . p = 1 for a plane, with a term in p . p for a sphere."""
    columns = xyz if ground else np.vstack([xyz, _dot(xyz, xyz)])
    weights = np.ones(xyz.shape[1])
    for _ in range(4):
        weighted = columns * weights
        terms = np.linalg.solve(weighted @ columns.T + 1e-9 * np.eye(len(columns)), weighted.sum(axis=1))
        errors = np.abs(terms @ columns - 1)
        weights = 1 / (1 + (errors / (2 * np.median(errors) + 1e-9)) ** 2) ** 2
    if ground:
        return PLANE, *np.rint(terms / PLANE_UNIT).clip(-1e9, 1e9).astype(int).tolist()
    centre = (-terms[:3] / (2 * terms[3] + 1e-30)).clip(-1e5, 1e5)
    radius, middle = np.median(np.linalg.norm(xyz - centre[:, None], axis=0)), np.median(xyz, axis=1)
    side = NEAR_SIDE if (middle - centre) @ middle < 0 else FAR_SIDE
    return side, *np.rint(np.append(centre, radius) / SPHERE_UNIT_M).astype(int).tolist()


def _blocks_of(shape: tuple[int, ...], block: Sequence[int]) -> np.ndarray:
    """The number of each cell's block."""
    rows, columns = (np.arange(size) // side for size, side in zip(shape, block))
    return rows[:, None] * (columns[-1] + 1) + columns


def _regions(kinds: np.ndarray, mask: np.ndarray, blocks: np.ndarray) -> tuple[np.ndarray, list[Kind]]:
    """The contour map, whose regions are connected blocks of one kind within one tile; and each region's kind."""
    from scipy import ndimage

    counts = np.bincount((blocks * len(Kind) + kinds)[mask], minlength=(blocks.max() + 1) * len(Kind))
    votes = counts.reshape(-1, blocks[0, -1] + 1, len(Kind))
    winners = np.where(votes.max(axis=2) > np.prod(BLOCK) / 3, votes.argmax(axis=2), -1)
    tiles = _blocks_of(winners.shape, np.floor_divide(TILE, BLOCK).tolist())
    keys = np.zeros(winners.shape, np.int64)
    for kind in Kind:
        connected = ndimage.label(winners == kind)[0]
        keys += (connected > 0) * ((connected * (tiles.max() + 1) + tiles) * len(Kind) + kind)
    distinct, contours = np.unique(np.append(0, keys), return_inverse=True)
    return contours[1:], [Kind(key % len(Kind)) for key in distinct[1:].tolist()]


def _members(contours: np.ndarray, blocks: np.ndarray, mask: np.ndarray) -> Iterator[np.ndarray]:
    """The flat cells of each region in turn."""
    labels = (contours[blocks] * mask).ravel().astype(np.uint16)
    return iter(
        np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels, minlength=contours.max() + 1)))[1:-1]
    )


class PlaneSphere:
    """`planes=false` or `spheres=false` leaves one kind of surface out. `always=true` keeps those that do not pay."""

    def __init__(self, planes: bool = True, spheres: bool = True, always: bool = False) -> None:
        self._always = bool(always)
        self._wanted = (bool(spheres), bool(planes))
        self._segmenter = Segmenter()

    def with_weights(self, name: str, data: bytes) -> Self | None:
        other = type(self)(self._wanted[1], self._wanted[0], self._always)
        other._segmenter = Segmenter(data)
        return other if name == NAME and other._segmenter.network else None

    def analyse(self, grid: Grid, ranges: np.ndarray, references: Sequence[Reference]) -> bytes | None:
        assert grid.rays
        xyz, mask, blocks = grid.rays.points(ranges), grid.mask[0], _blocks_of(ranges.shape, BLOCK)
        contours, kinds = _regions(self._segmenter.kinds(xyz), mask, blocks)
        (starts, moves), guide, found = _rays(grid), np.full(ranges.shape, HOLE, np.int32), {}
        for region, (kind, cells) in enumerate(zip(kinds, _members(contours, blocks, mask)), 1):
            if len(cells) >= FEWEST_CELLS and self._wanted[kind == Kind.GROUND]:
                shape = _fitted(xyz.reshape(3, -1)[:, cells[:: len(cells) // FEWEST_CELLS]], kind == Kind.GROUND)
                guide.ravel()[cells], found[region] = _met(shape, starts[:, cells], moves[:, cells]), (shape, cells)
        plain = cell_bits(ranges, Context(Role.RANGE, ranges.shape, mask)).ravel()
        saved = plain - cell_bits(ranges, Context(Role.RANGE, ranges.shape, mask, [guide])).ravel()
        gains = {
            r: saved[cells].sum() - 8 * len(Packer().integers(shape)) - CONTOUR_BITS
            for r, (shape, cells) in found.items()
        }
        paying = [region for region in gains if gains[region] > 0 or self._always]
        kept = sorted(sorted(paying, key=gains.__getitem__)[-MOST_REGIONS:])
        numbers, side = np.zeros(len(kinds) + 1, np.uint8), Packer().count(BLOCK[0]).count(BLOCK[1]).count(len(kept))
        for number, region in enumerate(kept, 1):
            numbers[region] = number
            side.integers(found[region][0])
        side += deflate(numbers[contours].tobytes())
        guide.ravel()[numbers[contours][blocks].ravel() == 0] = HOLE
        worth = plain.sum() - cell_bits(ranges, Context(Role.RANGE, ranges.shape, mask, [guide])).sum() > 8 * len(side)
        return bytes(side) if kept and (worth or self._always) else None

    def guide(self, grid: Grid, side: bytes, references: Sequence[Reference]) -> list[np.ndarray]:
        cursor, mask, shapes = Cursor(side), grid.mask[0], []
        block = cursor.count(1024), cursor.count(1024)
        for _ in range(cursor.count(MOST_REGIONS)):
            (kind,) = cursor.integers(1)
            shapes.append((kind, *cursor.integers(3 if kind == PLANE else 4)))
            require(
                kind in (PLANE, NEAR_SIDE, FAR_SIDE) and max(map(abs, shapes[-1])) < 1 << 31,
                "a surface is out of range",
            )
        require(min(block), "a contour map's blocks are empty")
        blocks = _blocks_of(mask.shape, block)
        contours = np.frombuffer(inflate(cursor.rest(), int(blocks.max()) + 1), np.uint8).astype(np.int32)
        require(len(contours) == blocks.max() + 1 and contours.max() <= len(shapes), "a contour map is broken")
        (starts, moves), guide = _rays(grid), np.full(mask.shape, HOLE, np.int32)
        for shape, cells in zip(shapes, _members(contours, blocks, mask)):
            guide.ravel()[cells] = _met(shape, starts[:, cells], moves[:, cells])
        return [guide]
