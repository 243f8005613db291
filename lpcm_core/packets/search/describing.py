"""From a sample of packets to the description that codes it smallest."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ..description import Cells, Description
from .checks import cancel_checks
from .cutting import with_bytes, with_fields
from .grids import find_grids, phases_of
from .known import known_cells
from .numbers import MOST_VARYING_BYTES, find_numbers
from .relations import with_relations
from .rows import with_rows
from .trials import Sample

FEWEST_VARYING_BYTES = 96  # of a packet that may have cells
QUICK_BYTES = 128 << 10  # of the sample by which rival cells are ranked
RELATED_BYTES = 256 << 10
FEWEST_PACKETS = 8
MOST_MOVES = 8
CLOSE_RIVAL = 1.2
CUT_GRIDS = 2  # of each stride, whose cells are cut into fields
LEFT_BYTE_COST = 2  # on so few packets an image pays much for its tables, and the estimate nothing


class Described(NamedTuple):
    description: Description
    maker: str = ""  # if the table knew its packets
    cells: Cells | None = None  # as people would describe them: the table's, even if the search's are a little smaller


def describe(sample: Sample) -> Described:
    cancelled = replace(sample, packets=sample.packets.copy())
    checks = cancel_checks(cancelled)
    varying = np.count_nonzero(cancelled.varies())

    def completed(cells: Cells | None) -> Description:
        description = Description(sample.size, checks, cells and _refined(cancelled, cells))
        return replace(description, numbers=find_numbers(cancelled, description.left_offsets))

    makers: dict[Cells | None, str] = {}  # of each rival
    if varying >= FEWEST_VARYING_BYTES:
        judge = _Judge(cancelled)
        table = {cells: maker for maker, cells in known_cells(cancelled)}
        makers |= {cells: table[cells] for cells in _finalists(judge, table)}
        makers |= {cells: "" for cells in _found_cells(judge, cancelled) if cells not in makers}
    if not any(makers.values()) and (varying <= MOST_VARYING_BYTES or not makers):
        makers[None] = ""

    rivals = [(completed(cells), maker) for cells, maker in makers.items()]
    costs = {description: sample.cost(description) for description, _ in rivals}
    rivals.sort(key=lambda rival: costs[rival[0]])
    best = rivals[0][0]
    known = [(each, maker) for each, maker in rivals if maker and costs[each] <= CLOSE_RIVAL * costs[best]]
    shown, maker = next(iter(known), (best, ""))
    return Described(best, maker, shown.cells)


class _Judge:
    """Ranks rival cells on a few packets. Each byte that they leave counts by the size of its changes."""

    def __init__(self, sample: Sample) -> None:
        self.sample = _about(sample, QUICK_BYTES)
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


def _about(sample: Sample, size: int) -> Sample:
    return sample.middle(max(size // sample.size, FEWEST_PACKETS))


def _found_cells(judge: _Judge, sample: Sample) -> list[Cells]:
    """From the bytes alone."""
    rough = judge.ranked(with_bytes(judge.sample, grid) for grid in find_grids(sample))
    by_stride = [list(own)[:CUT_GRIDS] for _, own in groupby(sorted(rough, key=_stride), key=_stride)]
    likeliest = judge.close(cells for own in by_stride for cells in own)[: 2 * CUT_GRIDS]
    cut = [with_fields(judge.sample, cells) for grid in likeliest for cells in phases_of(grid)]
    return [_moved(judge, cells) for cells in _finalists(judge, cut)]


def _stride(cells: Cells) -> int:
    return cells.stride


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
            resized = replace(
                cells, count=cells.count + change, lasers=cells.lasers // cells.count * (cells.count + change)
            )
            yield from (resized, replace(resized, start=cells.start - change * cells.stride))
        yield replace(cells, blocks=cells.blocks + change)
        yield replace(cells, blocks=cells.blocks + change, start=cells.start - change * cells.block_stride)


def _refined(sample: Sample, cells: Cells) -> Cells:
    related = _about(sample, RELATED_BYTES)
    ordered = with_rows(sample, with_relations(related, cells))
    refined = with_relations(related, replace(ordered, fields=cells.fields))
    return refined if refined.fits(sample.size) else cells
