"""The order of the points, as departures from the order that the grid implies."""

import numpy as np

from lpcm_core.contracts import Role
from lpcm_core.errors import require
from lpcm_core.jit import inline, kernel
from lpcm_core.pipeline.planes import PlaneReader, PlaneWriter, narrow
from lpcm_core.wire import Packer

from .model import Model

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
                cells[np.uint32(count)] = cell
                count += flat[np.uint32(cell)]
        for firing in range(columns if end - first > 1 else 0):
            for slot in range(first, end):
                column = firing + starts[np.uint32(slot)]
                cell = lines[np.uint32(slot)] * columns + (column - columns if column >= columns else column)
                cells[np.uint32(count)] = cell
                count += flat[np.uint32(cell)]
        first = end


def implied_cells(model: Model, occupied: np.ndarray, echoes_apart: bool) -> np.ndarray:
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
        rank = _unused_at(tree, np.int64(values[i])) if to_ranks else np.int64(values[i])
        values[i] = rank if to_ranks else _unused_before(tree, rank)
        _use(tree, rank)


def _full_tree(count: int) -> np.ndarray:
    nodes = np.arange((1 << count.bit_length()) + 1, dtype=np.int32)
    return nodes & -nodes


def _classes(lengths: np.ndarray) -> np.ndarray:
    """What the lengths of a run and of the two before it say about its jump."""
    short = np.concatenate([[0, 0], lengths == 1]).astype(np.uint8)
    return short[2:] + 2 * short[1:-1] + 4 * short[:-2]


def _runs(ranks: np.ndarray, advance: int) -> tuple[np.ndarray, np.ndarray]:
    """The length of each run in which the rank grows by `advance`, and the jump that starts it."""
    steps = np.diff(ranks, prepend=np.int32(-advance))
    breaks = steps != advance
    breaks[0] = True
    starts = np.flatnonzero(breaks)
    return np.diff(starts, append=len(ranks)), steps[starts] - advance


def write_order(planes: PlaneWriter, model: Model, occupied: np.ndarray, cells: np.ndarray) -> None:
    best = None
    for apart in (False, True)[: len(occupied)]:
        rank_of = np.empty(occupied.size, np.int32)
        rank_of[implied_cells(model, occupied, apart)] = np.arange(len(cells), dtype=np.int32)
        ranks = rank_of.take(cells)
        lengths, jumps = _runs(ranks, 1)
        if best is None or len(jumps) < len(best[2]):
            best = (apart, ranks, jumps, lengths)
    assert best
    apart, ranks, jumps, lengths = best
    if shuffled := len(jumps) * SHUFFLED > len(cells):
        _among_unused(ranks, _full_tree(len(ranks)), False)
        lengths, jumps = _runs(ranks, 0)
        jumps[1:][jumps[1:] == (jumps[:-1] > 0) - jumps[:-1]] = 0
    planes.raw(Role.ORDER, Packer().count(apart + 2 * shuffled).count(len(jumps)))
    planes.list(Role.ORDER, lengths[:-1] - 1)
    planes.list(Role.ORDER, jumps, _classes(lengths))


@kernel
def _restore_returns(jumps: np.ndarray) -> None:
    """No run but the first can have a jump of 0, so 0 stands for the way back from the jump before."""
    for i in range(1, len(jumps)):
        if jumps[i] == 0:
            jumps[i] = (jumps[i - 1] > 0) - jumps[i - 1]


def read_order(planes: PlaneReader, model: Model, occupied: np.ndarray) -> np.ndarray:
    head = planes.raw(Role.ORDER)
    flags = head.count(3)
    implied = implied_cells(model, occupied, bool(flags & 1))
    count, runs = len(implied), head.count(len(implied))
    require(runs, "the points have no order")
    lengths = narrow(planes.list(Role.ORDER, runs - 1)).astype(np.int64) + 1
    lengths = np.append(lengths, count - lengths.sum())
    require(lengths.min() > 0, "the runs of the order do not add up")
    jumps = narrow(planes.list(Role.ORDER, runs, _classes(lengths))).astype(np.int64)
    if flags & 2:
        _restore_returns(jumps)
        ranks = np.repeat(np.cumsum(jumps), lengths)
        require(ranks.min() >= 0 and (ranks + np.arange(count)).max() < count, "the order leaves the grid")
        ranks = ranks.astype(np.int32)
        _among_unused(ranks, _full_tree(count), True)
        return implied.take(ranks)
    starts = np.cumsum(jumps) + np.cumsum(lengths) - lengths
    rising = np.argsort(starts)
    require((starts[rising] == np.cumsum(lengths[rising]) - lengths[rising]).all(), "the order repeats a point")
    return np.concatenate([implied[start : start + length] for start, length in zip(starts.tolist(), lengths.tolist())])
