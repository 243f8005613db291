"""The order of the points, as runs in the order that the grid implies (spec/beams.md, "The order").

A driver lists its points firing by firing or laser by laser, as the calibration records. A point's *rank* is its place
in that implied order. Most clouds are then one run of rising ranks, or a few, and each run is stored as its length and
the *jump* to its start.

For a cloud that was shuffled, ranks give way to their Lehmer code: each point's *index* among the ranks that no earlier
point took. Indices stay small while the shuffle is local. A Fenwick tree converts between the two in O(N log N).

Cells are flat int32 indices into a (layers, rows, columns) grid. `encoder/order.py` finds the runs.
"""

import numpy as np

from lpcm_core.contracts import PlaneSource, Role, narrow
from lpcm_core.errors import require
from lpcm_core.kit.jit import i64, inline, kernel, u32

from .calibration import Calibration

# The order's flags.
ECHOES_APART = 1  # an echo follows its group's whole firing, and not its own first return
SHUFFLED = 2  # the runs are of indices, and not of ranks

# The kind of a run whose signed length is -1 or less, 0, 1, 2, 3, 4, 5, and 6 or more.
RUN_KINDS = np.array([1, 0, 3, 3, 3, 3, 3, 2], np.uint8)
KIND_COUNT = 4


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
    first_points = np.cumsum(sizes) - sizes

    if flags & SHUFFLED:
        swap_back_jumps(jumps, True)
        steps = np.repeat(np.where(lengths < 0, -1, 0), sizes)  # within a run the index falls by 1, or stays
        steps[first_points] = jumps
        return _cells_at_indices(implied, np.cumsum(steps))
    return _cells_of_runs(implied, np.cumsum(jumps) + first_points, sizes)


def _cells_at_indices(implied: np.ndarray, indices: np.ndarray) -> np.ndarray:
    count = len(implied)
    # Point i finds only count - i ranks unused.
    require(indices.min() >= 0 and (indices + np.arange(count)).max() < count, "the order leaves the grid")
    ranks = indices.astype(np.int32)
    convert_lehmer(ranks, to_ranks=True)
    return implied.take(ranks)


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
        source = implied[first_ranks[run] :]
        target = cells[filled : filled + sizes[run]]
        for i in range(len(target)):
            target[i] = source[i]
        filled += sizes[run]


def implied_cells(model: Calibration, occupied: np.ndarray, echoes_apart: bool) -> np.ndarray:
    """(N,): the occupied cells, by rank."""
    layers, rows, columns = occupied.shape
    # A line is one row of one layer, numbered layer * rows + row.
    lines = model.sequence[:, None] + rows * np.arange(layers, dtype=np.int32)
    group_ends = np.cumsum(model.groups)
    if echoes_apart:
        lines = np.concatenate([group.T.ravel() for group in np.split(lines, group_ends[:-1])])
    lines = lines.ravel()
    staggers = model.staggers[lines % rows] % columns
    cells = np.empty(np.count_nonzero(occupied) + 1, np.int32)  # the walk may write one past the last
    _walk(occupied.reshape(-1, columns), lines, staggers, group_ends * layers, cells)
    return cells[:-1]


@kernel
def _walk(
    occupied: np.ndarray, lines: np.ndarray, staggers: np.ndarray, group_ends: np.ndarray, cells: np.ndarray
) -> None:
    """List the occupied cells: group by group, then firing by firing, then line by line.

    `occupied` is (layers * rows, columns). `lines` has its rows in point order, and `staggers` the column of each
    one's first firing. `group_ends` cuts both into groups. To spare a branch, every cell is written, and the count
    moves on only past an occupied one.
    """
    columns = occupied.shape[1]
    is_occupied = occupied.reshape(occupied.size)
    count, group_start = 0, 0
    for group_end in group_ends:
        if group_end - group_start == 1:  # the same walk, without its inner loop
            line_start, stagger = lines[group_start] * columns, staggers[group_start]
            for column in range(stagger, stagger + columns):
                cell = line_start + (column - columns if column >= columns else column)
                cells[u32(count)] = cell
                count += is_occupied[u32(cell)]
        elif group_end > group_start:
            for firing in range(columns):
                for slot in range(group_start, group_end):
                    column = firing + staggers[u32(slot)]
                    cell = lines[u32(slot)] * columns + (column - columns if column >= columns else column)
                    cells[u32(count)] = cell
                    count += is_occupied[u32(cell)]
        group_start = group_end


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


def convert_lehmer(values: np.ndarray, to_ranks: bool) -> None:
    """Turn (N,) int32 ranks into indices among the ranks not used so far, or back, in place."""
    # A Fenwick tree of ones over a power of two of ranks: each node holds the size of its span, its lowest set bit.
    nodes = np.arange((1 << len(values).bit_length()) + 1, dtype=np.int32)
    _convert_lehmer(values, nodes & -nodes, to_ranks)


@kernel
def _convert_lehmer(values: np.ndarray, unused: np.ndarray, to_ranks: bool) -> None:
    """`unused` is a Fenwick tree with a 1 for each rank. Each of the (N,) `values` takes its rank out of it."""
    for i in range(len(values)):
        rank = _rank_at(unused, i64(values[i])) if to_ranks else i64(values[i])
        values[i] = rank if to_ranks else _index_of(unused, rank)
        _take_out(unused, rank)


@inline
def _rank_at(unused: np.ndarray, index: int) -> int:
    """The unused rank that has `index` unused ranks before it."""
    rank, span = 0, (len(unused) - 1) >> 1
    while span:
        in_span = unused[rank + span]
        rank, index = (rank + span, index - in_span) if in_span <= index else (rank, index)
        span >>= 1
    return rank


@inline
def _index_of(unused: np.ndarray, rank: int) -> int:
    """How many ranks before this one are unused."""
    index = 0
    while rank:
        index += unused[rank]
        rank &= rank - 1
    return index


@inline
def _take_out(unused: np.ndarray, rank: int) -> None:
    """Count a rank as used."""
    node = rank + 1
    while node < len(unused):
        unused[node] -= 1
        node += node & -node
