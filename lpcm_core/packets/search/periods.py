"""Finds the periods of a packet's bytes: a byte is much like the one a cell before, and the one a block before."""

import numpy as np

LONGEST_CELL = 32
LONGEST_PERIOD = 4200  # bytes: a block of 256 cells of 16
FEWEST_CELLS = 8  # of a block
CLEAR_PERIODS = (0.15, 0.5)  # how far up from the least unlikeness to the usual one a cell's stride may lie
BLOCK_PERIODS, MOST_BLOCKS_IN_A_PERIOD = 3, 8


def unlikeness(rows: np.ndarray) -> np.ndarray:
    """For each lag from 0, the mean squared difference in size of two bytes that lie so far apart in a row."""
    sizes = np.log2(rows + 1.0)
    length = sizes.shape[1]
    spectrum = np.fft.rfft(sizes, 2 << length.bit_length())
    products = np.fft.irfft((spectrum.real**2 + spectrum.imag**2).sum(axis=0))[:length]
    squares = (sizes**2).sum(axis=0)
    energies = np.cumsum(squares)[::-1] + np.cumsum(squares[::-1])[::-1]
    return (energies - 2 * products) / np.arange(length, 0, -1) / len(rows)


def cell_strides(packets: np.ndarray) -> list[int]:
    return sorted({stride for near in _near_unlikeness(packets) for stride in _clear_lags(near)})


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


def _clear_lags(near: np.ndarray) -> set[int]:
    """From a measure of unlikeness for each lag from 1."""
    levels = near.min() + np.array(CLEAR_PERIODS) * (np.median(near) - near.min())
    strides = [1 + int(np.argmax(near <= level)) for level in levels]
    halves = [stride // 2 for stride in strides if stride % 2 == 0 and near[stride // 2 - 1] < np.median(near)]
    return {*strides, *halves}


def block_strides(by_lag: np.ndarray, stride: int) -> list[int]:
    """From the `unlikeness`. A block's period is the best of all, or stands out from those a cell to either side.

    A laser may come round only every few blocks, so a clear period may be that many.
    """
    shortest = FEWEST_CELLS * stride
    lags = np.arange(shortest, min(len(by_lag) - stride, LONGEST_PERIOD))
    dips = by_lag[lags] - (by_lag[lags - stride] + by_lag[lags + stride]) / 2
    is_aligned = by_lag[lags] <= np.minimum(by_lag[lags - 1], by_lag[lags + 1])
    best = lags[np.argsort(by_lag[lags])[:BLOCK_PERIODS]].tolist()
    clearest = lags[np.argsort(dips * is_aligned)[:BLOCK_PERIODS]].tolist()
    counts = range(1, MOST_BLOCKS_IN_A_PERIOD + 1)
    parts = {period // count for period in best + clearest for count in counts if not period % count}
    return sorted(part for part in parts if part >= shortest)
