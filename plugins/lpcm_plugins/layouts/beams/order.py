"""The order of the points, as departures from the order that the grid implies."""

import numpy as np

from lpcm_core.contracts import PlaneSink, PlaneSource, Role, narrow
from lpcm_core.errors import require
from lpcm_core.kit.jit import i64, inline, kernel, u32
from lpcm_core.kit.wire import Packer

from .calibration import Calibration

KINDS = np.array([1, 0, 3, 3, 3, 3, 3, 2], np.uint8)  # of runs of length -1 and below, 0, and up to 6 and above
SHUFFLED = 64  # with runs shorter than this on average, counting only the unused points is worth its time


@kernel
def _walk(occupied: np.ndarray, lines: np.ndarray, starts: np.ndarray, ends: np.ndarray, cells: np.ndarray) -> None:
    """List the occupied cells. For each group of lines, up to its end, and each firing, take each line's cell."""
    columns, flat, count, first = occupied.shape[1], occupied.reshape(occupied.size), 0, 0
    for end in ends:
        if end - first == 1:  # the same walk, without its inner loop
            line, start = lines[first] * columns, starts[first]
            for firing in range(start, start + columns):
                cell = line + (firing - columns if firing >= columns else firing)
                cells[u32(count)] = cell
                count += flat[u32(cell)]
        for firing in range(columns if end - first > 1 else 0):
            for slot in range(first, end):
                column = firing + starts[u32(slot)]
                cell = lines[u32(slot)] * columns + (column - columns if column >= columns else column)
                cells[u32(count)] = cell
                count += flat[u32(cell)]
        first = end


def implied_cells(model: Calibration, occupied: np.ndarray, echoes_apart: bool) -> np.ndarray:
    """An echo follows its first return, or with `echoes_apart` the whole firing of its group."""
    layers, rows, columns = occupied.shape
    lines, ends = model.sequence[:, None] + rows * np.arange(layers, dtype=np.int32), np.cumsum(model.groups)
    if echoes_apart:
        lines = np.concatenate([group.T.ravel() for group in np.split(lines, ends[:-1])])
    lines = lines.ravel()
    cells = np.empty(np.count_nonzero(occupied) + 1, np.int32)
    _walk(occupied.reshape(-1, columns), lines, model.staggers[lines % rows] % columns, ends * layers, cells)
    return cells[:-1]


@inline
def _use(tree: np.ndarray, rank: int) -> None:
    """Take a rank out of a Fenwick tree that counts the unused ranks."""
    node = rank + 1
    while node < len(tree):
        tree[node] -= 1
        node += node & -node


@inline
def _unused_before(tree: np.ndarray, rank: int) -> int:
    count = 0
    while rank:
        count += tree[rank]
        rank &= rank - 1
    return count


@inline
def _unused_at(tree: np.ndarray, index: int) -> int:
    rank, bit = 0, (len(tree) - 1) >> 1
    while bit:
        below = tree[rank + bit]
        rank, index = (rank + bit, index - below) if below <= index else (rank, index)
        bit >>= 1
    return rank


@kernel
def _among_unused(values: np.ndarray, tree: np.ndarray, to_ranks: bool) -> None:
    """In place, turn ranks into indices among the ranks not used so far, or back."""
    for i in range(len(values)):
        rank = _unused_at(tree, i64(values[i])) if to_ranks else i64(values[i])
        values[i] = rank if to_ranks else _unused_before(tree, rank)
        _use(tree, rank)


def _full_tree(count: int) -> np.ndarray:
    nodes = np.arange((1 << count.bit_length()) + 1, dtype=np.int32)
    return nodes & -nodes


def _classes(lengths: np.ndarray) -> np.ndarray:
    """What the signed lengths of a run and of the one before it say about its jump."""
    kinds = KINDS.take(lengths + 1, mode="clip")
    kinds[1:] += 4 * kinds[:-1]
    return kinds


@kernel
def _find_runs(rank_of: np.ndarray, cells: np.ndarray, lengths: np.ndarray, jumps: np.ndarray) -> int:
    """Each run of ranks that rise by 1: how many follow its first, and how far that lies beyond the expected one."""
    runs, start, expected = 0, 0, 0
    for i in range(len(cells)):
        rank = rank_of[u32(cells[i])]
        if rank != expected or i == 0:
            lengths[max(runs - 1, 0)], jumps[runs] = i - start - 1, rank - expected
            runs, start = runs + 1, i
        expected = rank + 1
    lengths[runs - 1] = len(cells) - start - 1
    return runs


def _shuffled_runs(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each run of indices that stay or that fall by 1: how many follow its first, negative if they fall; its jump."""
    steps = np.diff(indices, prepend=0)
    goes_on = (steps == 0) | (steps == -1)
    goes_on[0] = False
    goes_on[1:] &= ~goes_on[:-1] | (steps[1:] == steps[:-1])
    starts = np.flatnonzero(~goes_on)
    lengths, jumps = np.diff(starts, append=len(steps)) - 1, steps[starts]
    _swap_returns(jumps, False)
    return np.where(steps.take(starts + 1, mode="clip") < 0, -lengths, lengths), jumps


@kernel
def _swap_returns(jumps: np.ndarray, decoding: bool) -> None:
    """A jump of 0 is rare and the way back from the jump before is common, so each stands for the other."""
    back = 0
    for i in range(len(jumps)):
        given = jumps[i]
        jumps[i] = back if given == 0 else 0 if given == back else given
        true = jumps[i] if decoding else given
        back = (true > 0) - true


def write_order(planes: PlaneSink, model: Calibration, occupied: np.ndarray, cells: np.ndarray) -> None:
    def ranked(apart: bool) -> tuple[bool, np.ndarray, np.ndarray, np.ndarray]:
        rank_of = np.empty(occupied.size, np.int32)
        _rank(implied_cells(model, occupied, apart), rank_of)
        runs = np.empty((2, len(cells)), np.int32)
        lengths, jumps = runs[:, : _find_runs(rank_of, cells, *runs)]
        return apart, rank_of, lengths, jumps

    apart, rank_of, lengths, jumps = min(map(ranked, (False, True)[: len(occupied)]), key=lambda found: len(found[2]))
    if shuffled := len(jumps) * SHUFFLED > len(cells):
        _among_unused(ranks := rank_of.take(cells), _full_tree(len(cells)), False)
        lengths, jumps = _shuffled_runs(ranks)
    planes.raw(Role.ORDER, Packer().count(apart + 2 * shuffled).count(len(jumps)))
    planes.list(Role.ORDER, lengths)
    planes.list(Role.ORDER, jumps, _classes(lengths))


@kernel
def _rank(cells: np.ndarray, rank_of: np.ndarray) -> None:
    for rank in range(len(cells)):
        rank_of[u32(cells[rank])] = rank


@kernel
def _copy_runs(implied: np.ndarray, starts: np.ndarray, sizes: np.ndarray, cells: np.ndarray) -> None:
    at = 0
    for run in range(len(starts)):
        source, target = implied[starts[run] :], cells[at : at + sizes[run]]
        for i in range(len(target)):
            target[i] = source[i]
        at += sizes[run]


def read_order(planes: PlaneSource, model: Calibration, occupied: np.ndarray) -> np.ndarray:
    head = planes.raw(Role.ORDER)
    flags = head.count(3)
    implied = implied_cells(model, occupied, bool(flags & 1))
    count, runs = len(implied), head.count(len(implied))
    lengths = narrow(planes.list(Role.ORDER, runs)).astype(np.int64)
    sizes = np.abs(lengths) + 1
    require(sizes.sum() == count, "the runs of the order do not add up")
    jumps, firsts = narrow(planes.list(Role.ORDER, runs, _classes(lengths))).astype(np.int64), np.cumsum(sizes) - sizes
    if flags & 2:
        _swap_returns(jumps, True)
        steps = np.repeat(-(lengths < 0).astype(np.int64), sizes)
        steps[firsts] = jumps
        indices = np.cumsum(steps)
        require(indices.min() >= 0 and (indices + np.arange(count)).max() < count, "the order leaves the grid")
        _among_unused(ranks := indices.astype(np.int32), _full_tree(count), True)
        return implied.take(ranks)
    starts = np.cumsum(jumps) + firsts
    rising = np.argsort(starts)
    require((starts[rising] == np.cumsum(sizes[rising]) - sizes[rising]).all(), "the order repeats a point")
    _copy_runs(implied, starts, sizes, cells := np.empty_like(implied))
    return cells
