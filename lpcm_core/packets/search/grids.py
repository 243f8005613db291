"""Finds where a packet's cells lie, from its bytes alone.

A byte is much like the one a cell before, and like the one a block before. Those periods give the strides. The cells
then lie where the bytes at each place within a cell are most alike: a block's own header does not fit that pattern.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..description import Cells
from .trials import Sample, byte_counts, entropy_bits

COMPARED_BYTES = 1 << 17
LONGEST_CELL = 32
FEWEST_CELLS = 8  # of a block
ROUND_COUNT = 8  # makers like a multiple of this for the number of their lasers
LONGEST_BLOCK_HEADER = 48
CLEAR_PERIODS = (0.15, 0.5)  # how far up from the least unlikeness to the usual one a cell's stride may lie
BLOCK_PERIODS, MOST_BLOCKS_IN_A_PERIOD = 3, 8
UNEXPLAINED_BITS = 8
MOST_GRIDS = 4


def unlikeness(rows: np.ndarray) -> np.ndarray:
    """For each lag from 0, the mean squared difference in size of two bytes that lie so far apart in a row."""
    sizes = np.log2(rows + 1.0)
    length = sizes.shape[1]
    spectrum = np.fft.rfft(sizes, 2 << length.bit_length())
    products = np.fft.irfft((spectrum.real**2 + spectrum.imag**2).sum(axis=0))[:length]
    squares = (sizes**2).sum(axis=0)
    energies = np.cumsum(squares)[::-1] + np.cumsum(squares[::-1])[::-1]
    return (energies - 2 * products) / np.arange(length, 0, -1) / len(rows)


def find_grids(sample: Sample) -> list[Cells]:
    """The likeliest few. They have no fields yet, and a laser for each cell of a block."""
    varying = np.flatnonzero(sample.varies())
    busy = range(int(varying[0]), int(varying[-1]) + 1)
    packets = sample.packets[:: max(sample.packets.size // COMPARED_BYTES, 1)]
    by_lag = unlikeness(packets[:, busy.start : busy.stop])[: 2 * len(busy) // 3]
    counts = byte_counts(packets)

    in_blocks: dict[Cells, float] = {}
    plain: list[Cells] = []
    for stride in sorted(_cell_strides(by_lag[1 : LONGEST_CELL + 1]) | _cell_strides(_inequality(packets, busy))):
        plain += _phases(Cells(busy.start, 1, 0, len(busy) // stride, stride, len(busy) // stride))
        for block_stride in _block_strides(by_lag, stride):
            for grid in _blocks(counts, busy, stride, block_stride):
                in_blocks[grid] = _gain(counts, grid)
    likeliest = sorted(in_blocks, key=in_blocks.__getitem__, reverse=True)[:MOST_GRIDS]
    return likeliest + plain


def _phases(grid: Cells) -> Iterator[Cells]:
    """With no block's header to go by, a cell may start anywhere. Its integers are most often aligned."""
    for back in range(min(grid.stride, 4, grid.start + 1)):
        yield replace(grid, start=grid.start - back)


def _inequality(packets: np.ndarray, busy: range) -> np.ndarray:
    """For each lag from 1, how often two bytes differ at all. It shows floats, whose bytes are of any size."""
    rows = packets[:, busy.start : busy.stop]
    return np.array([np.mean(rows[:, lag:] != rows[:, :-lag]) for lag in range(1, LONGEST_CELL + 1)])


def _cell_strides(near: np.ndarray) -> set[int]:
    """From a measure of unlikeness for each lag from 1."""
    levels = near.min() + np.array(CLEAR_PERIODS) * (np.median(near) - near.min())
    strides = [1 + int(np.argmax(near <= level)) for level in levels]
    halves = [stride // 2 for stride in strides if stride % 2 == 0 and near[stride // 2 - 1] < np.median(near)]
    return {*strides, *halves}


def _block_strides(by_lag: np.ndarray, stride: int) -> list[int]:
    """A laser may come round only every few blocks, so a clear period may be that many."""
    shortest = FEWEST_CELLS * stride
    periods = (shortest + np.argsort(by_lag[shortest:])[:BLOCK_PERIODS]).tolist()
    parts = {
        period // count for period in periods for count in range(1, MOST_BLOCKS_IN_A_PERIOD + 1) if not period % count
    }
    return sorted(part for part in parts if part >= shortest)


def _blocks(counts: np.ndarray, busy: range, stride: int, block_stride: int) -> Iterator[Cells]:
    """For each likely number of cells in a block, the place at which they fit best."""
    whole_blocks = len(busy) // block_stride
    folded = counts[busy.start : busy.start + whole_blocks * block_stride].reshape(-1, block_stride, 256).sum(axis=0)
    most = block_stride // stride
    for count in {most, most - most % ROUND_COUNT}:
        if block_stride - count * stride > LONGEST_BLOCK_HEADER:
            continue
        first = (busy.start + _likeliest_phase(folded, stride, count)) % block_stride
        blocks = (len(counts) - first - count * stride) // block_stride + 1
        if blocks > 0 and (grid := _trimmed(counts, Cells(first, blocks, block_stride, count, stride, count))):
            yield grid


def _likeliest_phase(folded: np.ndarray, stride: int, count: int) -> int:
    """Where in the folded block the cells start, so that each place within a cell has the least entropy."""
    period = len(folded)
    laps = folded[np.arange(-stride, stride * (2 * period // stride + 2)) % period]
    running = np.cumsum(laps.reshape(-1, stride, 256), axis=0, dtype=np.int32).reshape(-1, 256)
    place_bits = entropy_bits(running[count * stride :][: period + stride] - running[: period + stride])
    return int(np.convolve(place_bits, np.ones(stride), "valid")[:period].argmin())


def _block_gains(counts: np.ndarray, grid: Cells) -> np.ndarray:
    """For each block, the bits that its bytes save by being those of cells. A block that never changes saves none."""
    by_place = counts[grid.offsets[:, None] + np.arange(grid.stride)].reshape(grid.blocks, grid.count, grid.stride, 256)
    by_block = by_place.sum(axis=1)
    pooled = by_block.sum(axis=0) + 0.5
    bits = np.log2(pooled.sum(axis=1, keepdims=True) / pooled)
    varies = (np.count_nonzero(by_place, axis=3) > 1).mean(axis=(1, 2))
    return np.where(varies > 0.25 * varies.max(), (by_block * (UNEXPLAINED_BITS - bits)).sum(axis=(1, 2)), 0)


def _gain(counts: np.ndarray, grid: Cells) -> float:
    return float(_block_gains(counts, grid).sum())


def _trimmed(counts: np.ndarray, grid: Cells) -> Cells | None:
    """Less the blocks at either end that are none, such as padding."""
    real = np.flatnonzero(_block_gains(counts, grid) > 0).tolist()
    return (
        replace(grid, start=grid.start + real[0] * grid.block_stride, blocks=real[-1] - real[0] + 1) if real else None
    )
