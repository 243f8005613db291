"""Turns a bare grid into cells with fields: which bytes belong together, and how many lasers there are."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...kit import limits
from ..description import WIDEST_FIELD, Cells, Field
from .periods import unlikeness
from .trials import Sample

COMPARED_BYTES = 1 << 16
LIKELY_LASERS = 3
MOST_BLOCKS_IN_A_FIRING = 8


def with_bytes(sample: Sample, grid: Cells) -> Cells:
    """With a field for each byte, which is enough to rank grids."""
    fields = tuple(Field(offset, 1) for offset in range(grid.stride))
    is_one_turn = grid.blocks == 1 and grid.count > limits.GRID_ROWS // 4
    lasers = grid.count if is_one_turn else _likely_lasers(sample, grid)[0]
    return replace(grid, fields=fields, lasers=lasers, is_transposed=is_one_turn)


def with_fields(sample: Sample, cells: Cells) -> Cells:
    """From what `with_bytes` gave."""
    cells = replace(cells, fields=_cheapest_cut(sample, cells))
    variants = _variants(cells, _likely_lasers(sample, cells))
    return min((each for each in variants if each.fits(sample.size)), key=sample.cells_cost)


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
