"""From a sample of packets to the description that codes it smallest."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..description import Cells, Description
from .checks import cancel_checks
from .cutting import with_fields
from .grids import ROUND_COUNT, find_grids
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
CLOSE_RIVAL = 1.15
LEFT_BYTE_COST = 1.3  # on so few packets an image pays much for its tables, and the estimate nothing
ODD_COUNT_COST = 1.05  # an odd cell in each block is most often its header, which is cheaper as a number


class Described(NamedTuple):
    description: Description
    maker: str = ""  # if the table knew its packets


def describe(sample: Sample) -> Described:
    cancelled = replace(sample, packets=sample.packets.copy())
    checks = cancel_checks(cancelled)
    varying = np.count_nonzero(cancelled.varies())
    maker, rivals = _rival_cells(cancelled) if varying >= FEWEST_VARYING_BYTES else ("", [])
    descriptions = [Description(sample.size, checks, _refined(cancelled, cells)) for cells in rivals]
    if not descriptions or (not maker and varying <= MOST_VARYING_BYTES):
        descriptions.append(Description(sample.size, checks))
    completed = [replace(each, numbers=find_numbers(cancelled, each.left_offsets)) for each in descriptions]
    return Described(min(completed, key=sample.cost), maker)


class _Judge:
    """Ranks rival cells on a few packets. Each byte that they leave counts by the size of its changes."""

    def __init__(self, sample: Sample) -> None:
        self.sample = _about(sample, QUICK_BYTES)
        changes = np.diff(self.sample.packets, axis=0).view(np.int8).astype(np.float32)
        changes = np.abs(changes - np.median(changes, axis=0))
        self._byte_costs = np.log2(1 + 5 * changes).sum(axis=0) / 8

    def cost(self, cells: Cells) -> float:
        left = Description(self.sample.size, cells=cells).left_offsets
        oddness = ODD_COUNT_COST if cells.blocks > 1 and cells.count % ROUND_COUNT else 1
        return oddness * (self.sample.cells_cost(cells) + LEFT_BYTE_COST * float(self._byte_costs[left].sum()))

    def best(self, rivals: Iterable[Cells | None]) -> Cells | None:
        return min((each for each in rivals if each and each.fits(self.sample.size)), key=self.cost, default=None)


def _about(sample: Sample, size: int) -> Sample:
    return sample.middle(max(size // sample.size, FEWEST_PACKETS))


def _rival_cells(sample: Sample) -> tuple[str, list[Cells]]:
    """The table's best, with its maker, and the search's.

    Two cells may pass for one until their lasers are in order.
    """
    judge = _Judge(sample)
    makers = {cells: maker for maker, cells in known_cells(sample)}
    known = judge.best(makers)
    found = sorted(filter(None, (with_fields(judge.sample, grid) for grid in find_grids(sample))), key=judge.cost)
    finer = [each for each in found if each.stride < found[0].stride and not found[0].stride % each.stride][:1]
    close = [each for each in finer if judge.cost(each) < CLOSE_RIVAL * judge.cost(found[0])]
    rivals = [known, *(_moved(judge, cells) for cells in found[:1] + close)]
    return makers[known] if known else "", [cells for cells in rivals if cells]


def _moved(judge: _Judge, cells: Cells) -> Cells:
    for _ in range(MOST_MOVES):
        best = judge.best([cells, *_moves(cells)]) or cells
        if best is cells:
            break
        cells = best
    return cells


def _moves(cells: Cells) -> Iterator[Cells]:
    """A header may pass for a cell, and a tail for a block."""
    for step in (-cells.stride, cells.stride):
        yield replace(cells, start=cells.start + step)
    for change in (-1, 1):
        yield replace(cells, blocks=cells.blocks + change)
        yield replace(cells, blocks=cells.blocks + change, start=cells.start - change * cells.block_stride)


def _refined(sample: Sample, cells: Cells) -> Cells:
    related = _about(sample, RELATED_BYTES)
    ordered = with_rows(sample, with_relations(related, cells))
    refined = with_relations(related, replace(ordered, fields=cells.fields))
    return refined if refined.fits(sample.size) else cells
