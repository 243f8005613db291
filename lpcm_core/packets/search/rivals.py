"""Narrows all the cells that a packet could have down to a few rivals, on a small sample."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from operator import attrgetter

import numpy as np

from ..description import Cells, Description
from .cutting import with_bytes, with_fields
from .grids import find_grids, phases_of
from .known import known_cells
from .trials import Sample

QUICK_BYTES = 128 << 10
MOST_MOVES = 8
CLOSE_RIVAL = 1.2
CUT_GRIDS = 2  # of each stride, whose cells are cut into fields
LEFT_BYTE_COST = 2  # on so few packets an image pays much for its tables, and the estimate nothing


def rival_cells(sample: Sample) -> dict[Cells, str]:
    """The table's best, each with its maker; and the search's, with none."""
    judge = _Judge(sample)
    table = {cells: maker for maker, cells in known_cells(sample)}
    known = {cells: table[cells] for cells in _finalists(judge, table)}
    return known | {cells: "" for cells in _found_cells(judge, sample) if cells not in known}


class _Judge:
    """Ranks rival cells on a few packets. Each byte that they leave counts by the size of its changes."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample.of_about(QUICK_BYTES)
        self.cost = functools.cache(self._cost)
        self._after_packet = _change_costs(np.diff(self.sample.packets, axis=0))

    def _cost(self, cells: Cells) -> float:
        packets, left = self.sample.packets, Description(self.sample.size, cells=cells).left_offsets
        byte_costs = self._after_packet[left]
        for back in {cells.block_stride, cells.block_stride // 2} - {0}:  # a block may be a pair
            has_block_before = left >= back
            later = left[has_block_before]
            after_block = _change_costs(packets[1:, later] - packets[1:, later - back])
            byte_costs[has_block_before] = np.minimum(byte_costs[has_block_before], after_block)
        return self.sample.cells_cost(cells) + LEFT_BYTE_COST * float(byte_costs.sum())

    def ranked(self, rivals: Iterable[Cells]) -> list[Cells]:
        """Those that fit, the best first."""
        return sorted((each for each in rivals if each.fits(self.sample.size)), key=self.cost)

    def close(self, rivals: Iterable[Cells]) -> list[Cells]:
        ranked = self.ranked(rivals)
        return [each for each in ranked if self.cost(each) <= CLOSE_RIVAL * self.cost(ranked[0])]


def _change_costs(changes: np.ndarray) -> np.ndarray:
    """In bytes, for each column of (packets, offsets) differences of bytes."""
    signed = changes.view(np.int8).astype(np.float32)
    return np.log2(1 + 5 * np.abs(signed - np.median(signed, axis=0))).sum(axis=0) / 8


def _found_cells(judge: _Judge, sample: Sample) -> list[Cells]:
    """From the bytes alone."""
    rough = judge.ranked(with_bytes(judge.sample, grid) for grid in find_grids(sample))
    stride_of = attrgetter("stride")
    by_stride = [list(own)[:CUT_GRIDS] for _, own in groupby(sorted(rough, key=stride_of), key=stride_of)]
    likeliest = judge.close(cells for own in by_stride for cells in own)[: 2 * CUT_GRIDS]
    cut = [with_fields(judge.sample, cells) for grid in likeliest for cells in phases_of(grid)]
    return [_moved(judge, cells) for cells in _finalists(judge, cut)]


def _finalists(judge: _Judge, rivals: Iterable[Cells]) -> list[Cells]:
    """The best, and a close one of another stride: which is right may show only once their lasers are in order."""
    close = judge.close(rivals)
    return close[:1] + [each for each in close if each.stride != close[0].stride][:1]


def _moved(judge: _Judge, cells: Cells) -> Cells:
    for _ in range(MOST_MOVES):
        best = judge.ranked([cells, *_moves(cells)])[0]
        if best is cells:
            break
        cells = best
    return cells


def _moves(cells: Cells) -> Iterator[Cells]:
    """A header may pass for a cell, and a tail for a block."""
    for step in (-cells.stride, cells.stride):
        yield replace(cells, start=cells.start + step)
    for change in (-1, 1):
        if cells.lasers % cells.count == 0 and cells.blocks > 1:
            count, blocks_in_a_firing = cells.count + change, cells.lasers // cells.count
            resized = replace(cells, count=count, lasers=blocks_in_a_firing * count)
            yield from (resized, replace(resized, start=cells.start - change * cells.stride))
        yield replace(cells, blocks=cells.blocks + change)
        yield replace(cells, blocks=cells.blocks + change, start=cells.start - change * cells.block_stride)
