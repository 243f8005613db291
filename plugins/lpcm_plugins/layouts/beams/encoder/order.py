"""Run-length codes the order of the points. `../order.py` explains ranks, indices and jumps, and reads them."""

from dataclasses import dataclass

import numpy as np

from lpcm_core.contracts import PlaneSink, Role
from lpcm_core.kit.jit import kernel, u32
from lpcm_core.kit.moving import at_cells
from lpcm_core.kit.vectors import LANES, count_of, lane_numbers, load_tail, packed, store
from lpcm_core.kit.wire import Packer

from ..calibration import Calibration
from ..lehmer import to_indices
from ..order import ECHOES_APART, SHUFFLED, implied_cells, jump_classes, swap_back_jumps

SHORT_RUN = 64  # points; with runs shorter than this on average, the Lehmer code is worth its time


@dataclass(frozen=True, eq=False)
class _Runs:
    flags: int
    lengths: np.ndarray  # (runs,): the points after each run's first; negative where indices fall
    jumps: np.ndarray  # (runs,)


def write_order(planes: PlaneSink, model: Calibration, occupied: np.ndarray, cells: np.ndarray) -> None:
    """`cells` is (N,) int32: each point's cell. They are the true ones of `occupied`."""
    runs, ranks = _rising_runs(model, occupied, cells, echoes_apart=False)
    if len(occupied) > 1 and len(runs.jumps) > 1:
        runs_apart, ranks_apart = _rising_runs(model, occupied, cells, echoes_apart=True)
        if len(runs_apart.jumps) < len(runs.jumps):
            runs, ranks = runs_apart, ranks_apart
    if len(runs.jumps) * SHORT_RUN > len(cells) and ranks is not None:
        to_indices(ranks)
        runs = _shuffled_runs(ranks, runs.flags)

    planes.raw(Role.ORDER, Packer().count(runs.flags).count(len(runs.jumps)))
    planes.list(Role.ORDER, runs.lengths)
    planes.list(Role.ORDER, runs.jumps, jump_classes(runs.lengths))


def _rising_runs(
    model: Calibration, occupied: np.ndarray, cells: np.ndarray, echoes_apart: bool
) -> tuple[_Runs, np.ndarray | None]:
    """The runs of ranks that rise by 1; and each point's rank, unless they are all one run."""
    flags, implied = ECHOES_APART if echoes_apart else 0, implied_cells(model, occupied, echoes_apart)
    if np.array_equal(implied, cells):
        return _Runs(flags, np.array([len(cells) - 1]), np.zeros(1, np.int32)), None
    rank_of_cell = np.empty(occupied.size, np.int32)
    _invert(implied, rank_of_cell)
    ranks, starts = at_cells(rank_of_cell, cells), np.empty(len(cells) + LANES, np.int32)
    count = _find_starts(ranks, starts)

    starts[count] = len(cells)
    lengths, firsts = starts[1 : count + 1] - starts[:count] - 1, ranks[starts[:count]]
    jumps = firsts.copy()  # how far a run's first rank lies beyond the one that would have continued the run before
    jumps[1:] -= firsts[:-1] + lengths[:-1] + 1
    return _Runs(flags, lengths, jumps), ranks


@kernel
def _invert(implied: np.ndarray, rank_of_cell: np.ndarray) -> None:
    """Give each of the (N,) `implied` cells its rank, in a flat plane."""
    for rank in range(len(implied)):
        rank_of_cell[u32(implied[rank])] = rank


@kernel
def _find_starts(ranks: np.ndarray, starts: np.ndarray) -> int:
    """List the points whose rank is not 1 above the one before, and return their number."""
    starts[0], count = 0, 1
    for i in range(1, len(ranks), LANES):
        point = lane_numbers() + i
        is_start = (load_tail(ranks, i) != load_tail(ranks, i - 1) + 1) & (point < len(ranks))
        store(starts, count, packed(point, is_start))
        count += count_of(is_start)
    return count


def _shuffled_runs(indices: np.ndarray, flags: int) -> _Runs:
    lengths, jumps = np.empty((2, len(indices)), np.int32)
    count = _find_shuffled_runs(indices, lengths, jumps)
    swap_back_jumps(jumps[:count], False)
    return _Runs(flags | SHUFFLED, lengths[:count], jumps[:count])


@kernel
def _find_shuffled_runs(indices: np.ndarray, lengths: np.ndarray, jumps: np.ndarray) -> int:
    """The runs of the (N,) `indices` that stay, as for points in order, or that fall by 1, as for points in reverse."""
    count, last_step, could_continue = 0, 0, False
    for i in range(len(indices)):
        step = indices[i] - (indices[i - 1] if i else 0)
        can_continue = (i > 0) & ((step == 0) | (step == -1))
        continues = can_continue & ((not could_continue) | (step == last_step))  # one run cannot both stay and fall
        jumps[u32(count)], lengths[u32(count)] = step, 0  # they stay only if it starts a run
        count += not continues
        lengths[u32(count - 1)] += continues * (2 * step + 1)
        last_step, could_continue = step, can_continue
    return count
