"""Finds where a packet's cells lie, from its bytes alone.

A byte is much like the one a cell before, and like the one a block before. Those periods give the strides. The cells
then lie where the bytes at each place within a cell are most alike: a block's own header does not fit that pattern.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..description import WIDEST_FIELD, Cells
from .trials import Sample, byte_counts, entropy_bits

COMPARED_BYTES = 1 << 17
LONGEST_CELL = 32
LONGEST_PERIOD = 4200  # bytes: a block of 256 cells of 16
FEWEST_CELLS = 8  # of a block
ROUND_COUNT = 8  # makers like a multiple of this for the number of their lasers
LONGEST_BLOCK_HEADER = 48
CLEAR_PERIODS = (0.15, 0.5)  # how far up from the least unlikeness to the usual one a cell's stride may lie
BLOCK_PERIODS, MOST_BLOCKS_IN_A_PERIOD = 3, 8
UNEXPLAINED_BITS = 8
HEADER_BYTE_BITS = 1.5  # or every byte would rather have a table of its own
MOST_HEADER_CELLS = 4
MOST_GRIDS = 4  # for each stride; and as many whose blocks divide the best one's, which may be several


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

    grids: list[Cells] = []
    for stride in sorted({stride for near in _near_unlikeness(packets) for stride in _cell_strides(near)}):
        blocks = [
            block
            for block_stride in _block_strides(by_lag, stride)
            for block in _likely_blocks(counts, busy, stride, block_stride)
        ]
        ranked = [block.grid for block in sorted(blocks, key=lambda block: block.bits)]
        shorter = [grid for grid in ranked[MOST_GRIDS:] if not ranked[0].block_stride % grid.block_stride]
        grids += filter(None, (_trimmed(counts, grid) for grid in ranked[:MOST_GRIDS] + shorter[:MOST_GRIDS]))
        grids.append(Cells(busy.start, 1, 0, len(busy) // stride, stride, len(busy) // stride))
    return grids


def phases_of(grid: Cells) -> Iterator[Cells]:
    """With no block's header to go by, a cell may start anywhere. A few starts let each integer be whole in one."""
    for back in range(1 if grid.block_stride else min(grid.stride, WIDEST_FIELD, grid.start + 1)):
        yield replace(grid, start=grid.start - back)


def _near_unlikeness(packets: np.ndarray) -> np.ndarray:
    """Two measures, for each lag from 1: how much two bytes differ in size, and how often they differ at all.

    The second shows floats, whose bytes are of any size. Padding is alike at every lag, so only bytes that vary count.
    """
    sizes = np.log2(packets + np.float32(1))
    varying = np.flatnonzero((packets != packets[0]).any(axis=0))
    varying = varying[varying >= LONGEST_CELL]
    measures = np.zeros((2, LONGEST_CELL))
    for lag in range(1, LONGEST_CELL + 1) if len(varying) else ():
        changes = sizes[:, varying] - sizes[:, varying - lag]
        measures[:, lag - 1] = np.mean(changes**2), np.mean(changes != 0)
    return measures


def _cell_strides(near: np.ndarray) -> set[int]:
    """From a measure of unlikeness for each lag from 1."""
    levels = near.min() + np.array(CLEAR_PERIODS) * (np.median(near) - near.min())
    strides = [1 + int(np.argmax(near <= level)) for level in levels]
    halves = [stride // 2 for stride in strides if stride % 2 == 0 and near[stride // 2 - 1] < np.median(near)]
    return {*strides, *halves}


def _block_strides(by_lag: np.ndarray, stride: int) -> list[int]:
    """A block's period is the best of all, or stands out from those a cell to either side.

    A laser may come round only every few blocks, so a clear period may be that many.
    """
    shortest = FEWEST_CELLS * stride
    lags = np.arange(shortest, min(len(by_lag) - stride, LONGEST_PERIOD))
    dips = by_lag[lags] - (by_lag[lags - stride] + by_lag[lags + stride]) / 2
    is_aligned = by_lag[lags] <= np.minimum(by_lag[lags - 1], by_lag[lags + 1])
    periods = [
        period
        for measure in (by_lag[lags], dips * is_aligned)
        for period in lags[np.argsort(measure)[:BLOCK_PERIODS]].tolist()
    ]
    counts = range(1, MOST_BLOCKS_IN_A_PERIOD + 1)
    return sorted(
        {period // count for period in periods for count in counts if not period % count and period >= count * shortest}
    )


class _Block(NamedTuple):
    grid: Cells  # with as many such blocks as the packet has room for
    bits: (
        float  # that the packets would take, if each place within a cell and each byte of the header had its own table
    )


def _likely_blocks(counts: np.ndarray, busy: range, stride: int, period: int) -> Iterator[_Block]:
    """With the likeliest number of cells, and with the largest round one."""
    padded = np.pad(counts[busy.start : busy.stop], ((busy.start % period, -busy.stop % period), (0, 0)))
    folded = padded.reshape(-1, period, 256).sum(axis=0, dtype=np.int32)
    header_bits = entropy_bits(folded) + HEADER_BYTE_BITS * folded.sum(axis=1)
    laps = np.arange(-stride, stride * (2 * period // stride + 2)) % period
    running_counts = np.cumsum(folded[laps].reshape(-1, stride, 256), axis=0, dtype=np.int32).reshape(-1, 256)
    running_header_bits = np.cumsum(header_bits[laps], dtype=np.float64)[stride - 1 :]

    def block_of(count: int) -> _Block:
        length = count * stride
        place_bits = entropy_bits(running_counts[length:][: period + stride] - running_counts[: period + stride])
        cell_bits = np.convolve(place_bits, np.ones(stride), "valid")[:period]
        bits = (
            cell_bits
            + running_header_bits[period]
            - (running_header_bits[length:][:period] - running_header_bits[:period])
        )
        start = int(bits.argmin())
        return _Block(
            Cells(start, (len(counts) - start - length) // period + 1, period, count, stride, count), bits.min()
        )

    fewest = max((period - min(LONGEST_BLOCK_HEADER, period // 4)) // stride, FEWEST_CELLS)
    cell_counts = range(period // stride, fewest - 1, -1)
    tried = [count for index, count in enumerate(cell_counts) if index < MOST_HEADER_CELLS or not count % ROUND_COUNT]
    blocks = sorted(
        (block for count in tried if (block := block_of(count)).grid.blocks > 0), key=lambda block: block.bits
    )
    largest_round = max((count for count in tried if not count % ROUND_COUNT), default=0)
    yield from (block for block in blocks if block is blocks[0] or block.grid.count == largest_round)


def _block_gains(counts: np.ndarray, grid: Cells) -> np.ndarray:
    """For each block, the bits that its bytes save by being those of cells. A block that never changes saves none."""
    by_place = counts[grid.offsets[:, None] + np.arange(grid.stride)].reshape(grid.blocks, grid.count, grid.stride, 256)
    by_block = by_place.sum(axis=1)
    pooled = by_block.sum(axis=0) + 0.5
    bits = np.log2(pooled.sum(axis=1, keepdims=True) / pooled)
    varies = (np.count_nonzero(by_place, axis=3) > 1).mean(axis=(1, 2))
    return np.where(varies > 0.25 * varies.max(), (by_block * (UNEXPLAINED_BITS - bits)).sum(axis=(1, 2)), 0)


def _trimmed(counts: np.ndarray, grid: Cells) -> Cells | None:
    """Less the blocks at either end that are none, such as padding."""
    real = np.flatnonzero(_block_gains(counts, grid) > 0).tolist()
    return (
        replace(grid, start=grid.start + real[0] * grid.block_stride, blocks=real[-1] - real[0] + 1) if real else None
    )
