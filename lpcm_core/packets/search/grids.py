"""Finds where a packet's cells lie, from its bytes alone.

The `periods` give the strides. The cells then lie where the bytes at each place within a cell are most alike, since a
block's own header does not fit that pattern.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..description import WIDEST_FIELD, Cells
from .periods import FEWEST_CELLS, block_strides, cell_strides, unlikeness
from .trials import Sample, byte_counts, entropy_bits

COMPARED_BYTES = 1 << 17
ROUND_COUNT = 8  # makers like a multiple of this for the number of their lasers
LONGEST_BLOCK_HEADER = 48
LARGEST_HEADER_SHARE = 4  # a header is at most one in so many of a block's bytes
MOST_HEADER_CELLS = 4  # beyond a header of so many cells, only round counts are tried
UNEXPLAINED_BITS = 8
HEADER_BYTE_BITS = 1.5  # or every byte would rather have a table of its own
LIVELY_SHARE = 0.25  # a block has at least this share of the varying bytes of the liveliest
MOST_GRIDS = 4  # for each stride; and as many whose blocks divide the best one's, which may be several


class _Block(NamedTuple):
    grid: Cells  # with as many such blocks as the packet has room for
    bits: float  # if each place within a cell, and each byte of the header, had a table of its own


def find_grids(sample: Sample) -> list[Cells]:
    """The likeliest few. They have no fields yet, and a laser for each cell of a block."""
    varying = np.flatnonzero(sample.varies())
    busy = range(int(varying[0]), int(varying[-1]) + 1)
    packets = sample.packets[:: max(sample.packets.size // COMPARED_BYTES, 1)]
    by_lag = unlikeness(packets[:, busy.start : busy.stop])[: 2 * len(busy) // 3]
    counts = byte_counts(packets)

    grids: list[Cells] = []
    for stride in cell_strides(packets):
        folds = (_Fold(counts, busy, stride, period) for period in block_strides(by_lag, stride))
        blocks = sorted((block for fold in folds for block in fold.likely_blocks()), key=_bits)
        ranked = [block.grid for block in blocks]
        shorter = [grid for grid in ranked[MOST_GRIDS:] if not ranked[0].block_stride % grid.block_stride]
        grids += filter(None, (_trimmed(counts, grid) for grid in ranked[:MOST_GRIDS] + shorter[:MOST_GRIDS]))
        without_blocks = Cells(busy.start, 1, 0, len(busy) // stride, stride, len(busy) // stride)
        grids.append(without_blocks)
    return grids


def phases_of(grid: Cells) -> Iterator[Cells]:
    """With no block's header to go by, a cell may start anywhere. A few starts let each integer be whole in one."""
    for back in range(1 if grid.block_stride else min(grid.stride, WIDEST_FIELD, grid.start + 1)):
        yield replace(grid, start=grid.start - back)


def _bits(block: _Block) -> float:
    return block.bits


class _Fold:
    """The counts of the bytes, with all blocks of one period laid over each other.

    Running sums go twice round the period, so that cells at any start are judged by one subtraction.
    """

    def __init__(self, counts: np.ndarray, busy: range, stride: int, period: int) -> None:
        self._size, self._stride, self._period = len(counts), stride, period
        padded = np.pad(counts[busy.start : busy.stop], ((busy.start % period, -busy.stop % period), (0, 0)))
        folded = padded.reshape(-1, period, 256).sum(axis=0, dtype=np.int32)
        laps = np.arange(-stride, stride * (2 * period // stride + 2)) % period
        by_place = folded[laps].reshape(-1, stride, 256)
        self._running_counts = np.cumsum(by_place, axis=0, dtype=np.int32).reshape(-1, 256)
        header_bits = entropy_bits(folded) + HEADER_BYTE_BITS * folded.sum(axis=1)
        self._running_header_bits = np.cumsum(header_bits[laps], dtype=np.float64)[stride - 1 :]

    def likely_blocks(self) -> list[_Block]:
        """With the likeliest number of cells, and with the largest round one."""
        longest_header = min(LONGEST_BLOCK_HEADER, self._period // LARGEST_HEADER_SHARE)
        most = self._period // self._stride
        fewest = max((self._period - longest_header) // self._stride, FEWEST_CELLS)
        counts = range(most, fewest - 1, -1)
        tried = [count for count in counts if most - count < MOST_HEADER_CELLS or not count % ROUND_COUNT]
        blocks = sorted((block for block in map(self._best_placed, tried) if block.grid.blocks > 0), key=_bits)
        largest_round = most - most % ROUND_COUNT
        return [block for block in blocks if block is blocks[0] or block.grid.count == largest_round]

    def _best_placed(self, count: int) -> _Block:
        period, stride, length = self._period, self._stride, count * self._stride
        counts, as_header = self._running_counts, self._running_header_bits
        place_bits = entropy_bits(counts[length:][: period + stride] - counts[: period + stride])
        cell_bits = np.convolve(place_bits, np.ones(stride), "valid")[:period]
        header_bits = as_header[period] - (as_header[length:][:period] - as_header[:period])
        start = int((cell_bits + header_bits).argmin())
        blocks = (self._size - start - length) // period + 1
        return _Block(Cells(start, blocks, period, count, stride, count), cell_bits[start] + header_bits[start])


def _block_gains(counts: np.ndarray, grid: Cells) -> np.ndarray:
    """For each block, the bits that its bytes save by being those of cells. A block that never changes saves none."""
    by_place = counts[grid.offsets[:, None] + np.arange(grid.stride)].reshape(grid.blocks, grid.count, grid.stride, 256)
    by_block = by_place.sum(axis=1)
    pooled = by_block.sum(axis=0) + 0.5
    bits = np.log2(pooled.sum(axis=1, keepdims=True) / pooled)
    varies = (np.count_nonzero(by_place, axis=3) > 1).mean(axis=(1, 2))
    return np.where(varies > LIVELY_SHARE * varies.max(), (by_block * (UNEXPLAINED_BITS - bits)).sum(axis=(1, 2)), 0)


def _trimmed(counts: np.ndarray, grid: Cells) -> Cells | None:
    """Less the blocks at either end that are none, such as padding."""
    real = np.flatnonzero(_block_gains(counts, grid) > 0).tolist()
    if not real:
        return None
    return replace(grid, start=grid.start + real[0] * grid.block_stride, blocks=real[-1] - real[0] + 1)
