"""The order of the points, as runs in the order that the grid implies (spec/beams.md, "The order").

A driver lists its points firing by firing or laser by laser, as the calibration records. A point's *rank* is its place
in that implied order. Most clouds are then one run of rising ranks, or a few, and each run is stored as its length and
the *jump* to its start.

For a cloud that was shuffled, ranks give way to their Lehmer code: each point's *index* among the ranks that no earlier
point took. Indices stay small while the shuffle is local. `lehmer.py` converts between the two.

Cells are flat int32 indices into a (layers, rows, columns) grid. `encoder/order.py` finds the runs.
"""

import functools
import math

import numpy as np

from lpcm_core.contracts import PlaneSource, Role, narrow
from lpcm_core.errors import require
from lpcm_core.kit.jit import inline, kernel
from lpcm_core.kit.moving import at_cells
from lpcm_core.kit.vectors import (
    LANES,
    Vector,
    count_of,
    gather,
    lane_numbers,
    load_tail,
    packed,
    store,
    store_tail,
    where,
)

from .calibration import Calibration
from .lehmer import to_ranks

# The order's flags.
ECHOES_APART = 1  # an echo follows its group's whole firing, and not its own first return
SHUFFLED = 2  # the runs are of indices, and not of ranks

# The kind of a run whose signed length is -1 or less, 0, 1, 2, 3, 4, 5, and 6 or more.
RUN_KINDS = np.array([1, 0, 3, 3, 3, 3, 3, 2], np.uint8)
KIND_COUNT = 4
KEPT_ORDERS = 4


def read_order(planes: PlaneSource, model: Calibration, occupied: np.ndarray) -> np.ndarray:
    """(N,): each point's cell."""
    cursor = planes.raw(Role.ORDER)
    flags = cursor.count(ECHOES_APART | SHUFFLED)
    implied = implied_cells(model, occupied, bool(flags & ECHOES_APART))
    run_count = cursor.count(len(implied))

    lengths = narrow(planes.list(Role.ORDER, run_count)).astype(np.int64)
    sizes = np.abs(lengths) + 1  # a length counts the points after a run's first
    require(sizes.sum() == len(implied), "the runs of the order do not add up")
    jumps = narrow(planes.list(Role.ORDER, run_count, jump_classes(lengths))).astype(np.int64)

    if flags & SHUFFLED:
        swap_back_jumps(jumps, True)
        ranks = np.empty(len(implied), np.int32)
        require(_expand_runs(lengths, jumps, ranks), "the order leaves the grid")
        to_ranks(ranks)
        return at_cells(implied, ranks)
    if run_count == 1 and not jumps[0]:
        return implied
    first_points = np.cumsum(sizes) - sizes
    return _cells_of_runs(implied, np.cumsum(jumps) + first_points, sizes)


@kernel
def _expand_runs(lengths: np.ndarray, jumps: np.ndarray, indices: np.ndarray) -> bool:
    """Fill the (N,) `indices`. Returns False if one is out of range: point i finds only N - i ranks unused."""
    point, index = 0, 0
    for run in range(len(lengths)):
        step = -1 if lengths[run] < 0 else 0  # within a run the index falls by 1, or stays
        index += jumps[run] - step
        for _ in range(abs(lengths[run]) + 1):
            index += step
            if not 0 <= index < len(indices) - point:
                return False
            indices[point] = index
            point += 1
    return True


def _cells_of_runs(implied: np.ndarray, first_ranks: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    by_rank = np.argsort(first_ranks)
    end_to_end = np.cumsum(sizes[by_rank]) - sizes[by_rank]  # the first ranks of runs that leave no gap or overlap
    require((first_ranks[by_rank] == end_to_end).all(), "the order repeats a point")
    cells = np.empty_like(implied)
    _copy_runs(implied, first_ranks, sizes, cells)
    return cells


@kernel
def _copy_runs(implied: np.ndarray, first_ranks: np.ndarray, sizes: np.ndarray, cells: np.ndarray) -> None:
    """Fill the (N,) `cells` with one slice of the (N,) `implied` for each run."""
    filled = 0
    for run in range(len(first_ranks)):
        for i in range(0, sizes[run], LANES):  # the next run overwrites what goes too far
            store_tail(cells, filled + i, load_tail(implied, first_ranks[run] + i))
        filled += sizes[run]


def implied_cells(model: Calibration, occupied: np.ndarray, echoes_apart: bool) -> np.ndarray:
    """(N,): the occupied cells, by rank. They must not be changed, since those of a full grid serve every scan."""
    count = int(np.count_nonzero(occupied))
    if count == occupied.size:
        return _every_cell(model, occupied.shape, echoes_apart)
    return _walked(model, occupied, echoes_apart, count)


@functools.lru_cache(maxsize=KEPT_ORDERS)
def _every_cell(model: Calibration, shape: tuple[int, ...], echoes_apart: bool) -> np.ndarray:
    return _walked(model, np.ones(shape, bool), echoes_apart, math.prod(shape))


@functools.lru_cache(maxsize=KEPT_ORDERS)
def _lines(model: Calibration, layers: int, echoes_apart: bool) -> tuple[np.ndarray, np.ndarray]:
    """The lines in point order, and where each group of them ends. A line is numbered layer * rows + row."""
    lines = model.sequence[:, None] + model.rows * np.arange(layers, dtype=np.int32)
    group_ends = np.cumsum(model.groups)
    if echoes_apart:
        lines = np.concatenate([group.T.ravel() for group in np.split(lines, group_ends[:-1])])
    return lines.ravel(), group_ends * layers


def _walked(model: Calibration, occupied: np.ndarray, echoes_apart: bool, count: int) -> np.ndarray:
    layers, rows, columns = occupied.shape
    lines, group_ends = _lines(model, layers, echoes_apart)
    staggers = model.staggers[lines % rows] % columns
    cells = np.empty(count + LANES, np.int32)  # the walk may write a vector past the last
    _walk(occupied.reshape(-1, columns), lines * np.int32(columns), staggers, group_ends, cells)
    return cells[:-LANES]


@kernel
def _walk(
    occupied: np.ndarray, line_starts: np.ndarray, staggers: np.ndarray, group_ends: np.ndarray, cells: np.ndarray
) -> None:
    """List the occupied cells: group by group, then firing by firing, then line by line.

    `occupied` is (layers * rows, columns). `line_starts` has the first cell of each of its rows in point order, and
    `staggers` the column of each one's first firing. `group_ends` cuts both into groups.
    """
    columns = occupied.shape[1]
    count, group_start = 0, 0
    for group_end in group_ends:
        if group_end - group_start == 1:  # a vector is of firings
            start, stagger = line_starts[group_start], staggers[group_start]
            count = _list_stretch(occupied, start + stagger, start + columns, cells, count)
            count = _list_stretch(occupied, start, start + stagger, cells, count)
        else:  # a vector is of lines
            for firing in range(columns):
                for slot in range(group_start, group_end, LANES):
                    column = load_tail(staggers, slot) + firing
                    cell = load_tail(line_starts, slot) + where(column < columns, column, column - columns)
                    count = _list(cell, gather(occupied, cell) & (lane_numbers() < group_end - slot), cells, count)
        group_start = group_end


@inline
def _list_stretch(occupied: np.ndarray, start: int, stop: int, cells: np.ndarray, count: int) -> int:
    for first in range(start, stop, LANES):
        cell = lane_numbers() + first
        count = _list(cell, load_tail(occupied, first) & (cell < stop), cells, count)
    return count


@inline
def _list(cell: Vector, is_occupied: Vector, cells: np.ndarray, count: int) -> int:
    store(cells, count, packed(cell, is_occupied))
    return count + count_of(is_occupied)


def jump_classes(lengths: np.ndarray) -> np.ndarray:
    """The uint8 context of each run's jump: the run's kind, and that of the run before."""
    classes = RUN_KINDS.take(lengths + 1, mode="clip")
    classes[1:] += KIND_COUNT * classes[:-1]
    return classes


@kernel
def swap_back_jumps(jumps: np.ndarray, decoding: bool) -> None:
    """Turn the (runs,) jumps of a shuffled order into their codes, or back, in place.

    A jump of 0 is rare, and the way back from the jump before is common, so each stands for the other.
    """
    back = 0
    for i in range(len(jumps)):
        given = jumps[i]
        if given == 0:
            jumps[i] = back
        elif given == back:
            jumps[i] = 0
        jump = jumps[i] if decoding else given
        back = 1 - jump if jump > 0 else -jump
