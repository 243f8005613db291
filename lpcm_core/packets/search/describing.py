"""From a sample of packets to the description that codes it smallest."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..description import Cells, Check, Description
from .checks import cancel_checks
from .numbers import MOST_VARYING_BYTES, find_numbers
from .relations import with_relations
from .rivals import CLOSE_RIVAL, rival_cells
from .rows import with_rows
from .trials import Sample

FEWEST_VARYING_BYTES = 96  # of a packet that may have cells
RELATED_BYTES = 256 << 10  # of the sample on which each field's choices are tried


class Described(NamedTuple):
    description: Description
    maker: str = ""  # if the table knew its packets
    cells: Cells | None = None  # as people would describe them: the table's, even if the search's are a little smaller


class _Rival(NamedTuple):
    description: Description
    maker: str
    cost: int


def describe(sample: Sample) -> Described:
    cancelled = replace(sample, packets=sample.packets.copy())
    checks = cancel_checks(cancelled)
    rivals = []
    for cells, maker in _proposals(cancelled):
        description = _completed(cancelled, checks, cells)
        rivals.append(_Rival(description, maker, sample.cost(description)))
    rivals.sort(key=lambda rival: rival.cost)

    best = rivals[0]
    shown = next((rival for rival in rivals if rival.maker and rival.cost <= CLOSE_RIVAL * best.cost), best)
    return Described(best.description, shown.maker, shown.description.cells)


def _proposals(sample: Sample) -> list[tuple[Cells | None, str]]:
    """Each with its maker. A packet that no table knows may also be numbers alone, if those are not too many."""
    varying = np.count_nonzero(sample.varies())
    makers = rival_cells(sample) if varying >= FEWEST_VARYING_BYTES else {}
    may_have_no_cells = not makers or (varying <= MOST_VARYING_BYTES and not any(makers.values()))
    return [*makers.items(), (None, "")] if may_have_no_cells else [*makers.items()]


def _completed(sample: Sample, checks: tuple[Check, ...], cells: Cells | None) -> Description:
    description = Description(sample.size, checks, cells and _refined(sample, cells))
    return replace(description, numbers=find_numbers(sample, description.left_offsets))


def _refined(sample: Sample, cells: Cells) -> Cells:
    """The rows are found with the fields' relations, and those again once the rows are in order."""
    related = sample.of_about(RELATED_BYTES)
    ordered = with_rows(sample, with_relations(related, cells))
    refined = with_relations(related, replace(ordered, fields=cells.fields))
    return refined if refined.fits(sample.size) else cells
