"""Run-length codes the order of the points. `../order.py` explains ranks, indices and jumps, and reads them."""

from dataclasses import dataclass

import numpy as np

from lpcm_core.contracts import PlaneSink, Role
from lpcm_core.kit.jit import kernel, u32
from lpcm_core.kit.wire import Packer

from ..calibration import Calibration
from ..order import ECHOES_APART, SHUFFLED, convert_lehmer, implied_cells, jump_classes, swap_back_jumps

SHORT_RUN = 64  # points; with runs shorter than this on average, the Lehmer code is worth its time


@dataclass(frozen=True, eq=False)
class _Runs:
    flags: int
    lengths: np.ndarray  # (runs,): the points after each run's first; negative where indices fall
    jumps: np.ndarray  # (runs,)


def write_order(planes: PlaneSink, model: Calibration, occupied: np.ndarray, cells: np.ndarray) -> None:
    """`cells` is (N,) int32: each point's cell. They are the true ones of `occupied`."""
    runs, rank_of_cell = _rising_runs(model, occupied, cells, echoes_apart=False)
    has_echoes = len(occupied) > 1
    if has_echoes:
        runs_apart, ranks_apart = _rising_runs(model, occupied, cells, echoes_apart=True)
        if len(runs_apart.jumps) < len(runs.jumps):
            runs, rank_of_cell = runs_apart, ranks_apart
    if len(runs.jumps) * SHORT_RUN > len(cells):
        indices = rank_of_cell.take(cells)
        convert_lehmer(indices, to_ranks=False)
        runs = _shuffled_runs(indices, runs.flags)

    planes.raw(Role.ORDER, Packer().count(runs.flags).count(len(runs.jumps)))
    planes.list(Role.ORDER, runs.lengths)
    planes.list(Role.ORDER, runs.jumps, jump_classes(runs.lengths))


def _rising_runs(
    model: Calibration, occupied: np.ndarray, cells: np.ndarray, echoes_apart: bool
) -> tuple[_Runs, np.ndarray]:
    """The runs of ranks that rise by 1, and a flat plane with the rank of each occupied cell."""
    rank_of_cell = np.empty(occupied.size, np.int32)
    _invert(implied_cells(model, occupied, echoes_apart), rank_of_cell)
    lengths, jumps = np.empty((2, len(cells)), np.int32)
    count = _find_runs(rank_of_cell, cells, lengths, jumps)
    return _Runs(ECHOES_APART if echoes_apart else 0, lengths[:count], jumps[:count]), rank_of_cell


@kernel
def _invert(implied: np.ndarray, rank_of_cell: np.ndarray) -> None:
    """Give each of the (N,) `implied` cells its rank, in a flat plane."""
    for rank in range(len(implied)):
        rank_of_cell[u32(implied[rank])] = rank


@kernel
def _find_runs(rank_of_cell: np.ndarray, cells: np.ndarray, lengths: np.ndarray, jumps: np.ndarray) -> int:
    """Cut the (N,) `cells` into runs of ranks that rise by 1, and return their number. The outputs have room for N.

    A jump is how far a run's first rank lies beyond the one that would have continued the run before.
    """
    count, run_start, expected = 0, 0, 0
    for i in range(len(cells)):
        rank = rank_of_cell[u32(cells[i])]
        if rank != expected or i == 0:
            lengths[max(count - 1, 0)] = i - run_start - 1  # ends the run before; at point 0, overwritten later
            jumps[count] = rank - expected
            count += 1
            run_start = i
        expected = rank + 1
    lengths[count - 1] = len(cells) - run_start - 1
    return count


def _shuffled_runs(indices: np.ndarray, flags: int) -> _Runs:
    """The runs of the (N,) `indices` that stay, as for points in order, or that fall by 1, as for points in reverse."""
    steps = np.diff(indices, prepend=0)
    continues = (steps == 0) | (steps == -1)
    continues[0] = False
    continues[1:] &= ~continues[:-1] | (steps[1:] == steps[:-1])  # one run cannot both stay and fall
    starts = np.flatnonzero(~continues)

    lengths = np.diff(starts, append=len(steps)) - 1
    falls = steps.take(starts + 1, mode="clip") < 0
    jumps = steps[starts]
    swap_back_jumps(jumps, False)
    return _Runs(flags | SHUFFLED, np.where(falls, -lengths, lengths), jumps)
