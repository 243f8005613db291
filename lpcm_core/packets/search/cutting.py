"""Turns a bare grid into cells with fields: which bytes belong together, and how many lasers there are."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...kit import limits
from ..description import WIDEST_FIELD, Cells, Field
from .grids import unlikeness
from .trials import Sample

COMPARED_BYTES = 1 << 16
LIKELY_LASERS = 3
MOST_BLOCKS_IN_A_FIRING = 8


def with_fields(sample: Sample, grid: Cells) -> Cells | None:
    """The widest field comes first. It is most often the range."""
    likely = _likely_lasers(sample, grid)
    is_one_turn = grid.blocks == 1 and grid.count > limits.GRID_ROWS // 8
    cells = replace(grid, is_transposed=True) if is_one_turn else replace(grid, lasers=likely[0])
    if not replace(cells, fields=(Field(grid.stride - 1, 1),)).fits(sample.size):
        return None
    cells = replace(cells, fields=_cheapest_cut(sample, cells))
    variants = [each for each in _variants(cells, likely) if each.fits(sample.size)]
    return min(variants, key=lambda each: sample.cells_cost(each), default=None)


def _likely_lasers(sample: Sample, grid: Cells) -> list[int]:
    """After so many cells, the bytes are most alike again."""
    places = (grid.offsets[:, None] + np.arange(grid.stride)).ravel()
    joined = sample.packets.take(places, axis=1).ravel()[:COMPARED_BYTES]
    by_lag = unlikeness(joined[None])[grid.stride : len(joined) // 2 : grid.stride][: limits.GRID_ROWS]
    lasers = 1 + np.arange(len(by_lag))
    is_plausible = (grid.count % lasers == 0) | (lasers % grid.count == 0) & (
        lasers <= MOST_BLOCKS_IN_A_FIRING * grid.count
    )
    return lasers[is_plausible][np.argsort(by_lag[is_plausible])[:LIKELY_LASERS]].tolist() or [1]


def _cheapest_cut(sample: Sample, cells: Cells) -> tuple[Field, ...]:
    """By dynamic programming over the bytes of a cell."""
    best: dict[int, tuple[int, tuple[Field, ...]]] = {0: (0, ())}
    for end in range(1, cells.stride + 1):
        ways = []
        for width in range(min(WIDEST_FIELD, end), 0, -1):
            cost, fields = best[end - width]
            for is_big_endian in (False, True)[:width]:
                field = Field(end - width, width, is_big_endian, leads=True, is_ranked=width == WIDEST_FIELD)
                ways.append((cost + sample.field_cost(cells, field, sample.images(cells)), (*fields, field)))
        best[end] = min(ways, key=lambda way: way[0])
    return best[cells.stride][1]


def _variants(cells: Cells, likely_lasers: list[int]) -> Iterator[Cells]:
    yield cells
    if cells.blocks == 1:
        yield replace(cells, lasers=cells.count, is_transposed=True)
    for lasers in dict.fromkeys([*likely_lasers, cells.count]):
        upright = replace(cells, lasers=lasers, is_transposed=False)
        yield upright
        if cells.blocks % 2 == 0:
            yield from (paired(replace(upright, lasers=each)) for each in {lasers, max(lasers // 2, 1)})


def paired(cells: Cells) -> Cells:
    """With each second block as the second echo of the block before."""
    echoes = (
        replace(field, offset=field.offset + cells.block_stride, echo=index, is_ranked=False)
        for index, field in enumerate(cells.fields)
    )
    return replace(
        cells, blocks=cells.blocks // 2, block_stride=2 * cells.block_stride, fields=(*cells.fields, *echoes)
    )
