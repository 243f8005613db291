"""Finds the numbers among the bytes that no cell has.

Each width and byte order is tried at each offset, by an estimate, and the cheapest way to cover the bytes that change
is kept. Then each number's best base and order are settled by coding it.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...pipeline.planes import PlaneWriter
from ..description import HIGHEST_ORDER, Number
from ..group import write_number
from ..integers import read_integers
from ..sequences import residuals_of
from .trials import Sample

WIDTHS = (1, 2, 4, 8)
MOST_VARYING_BYTES = 1024  # more are no counters; the middle ones are then left to zstd
ESTIMATED_PACKETS, TRIED_PACKETS = 128, 1024
NUMBER_BITS = 160  # for a number's description, its streams and its table
NEAREST_BASES = 24
RANKED_SHARE = 0.5  # of the values, that may be distinct


def find_numbers(sample: Sample, offsets: np.ndarray) -> tuple[Number, ...]:
    """Among some offsets."""
    is_free = np.zeros(sample.size, bool)
    is_free[offsets] = True
    varying = np.flatnonzero(is_free & sample.varies())
    varying = np.delete(varying, np.s_[MOST_VARYING_BYTES // 2 : -MOST_VARYING_BYTES // 2])
    cover = _cheapest_cover(sample, varying.tolist(), is_free)

    packets = sample.middle(TRIED_PACKETS).packets
    values = np.array([_values(packets, number) for number in cover])
    return tuple(_settled(number, values[: index + 1], sample) for index, number in enumerate(cover))


def _values(packets: np.ndarray, number: Number) -> np.ndarray:
    return read_integers(packets, number.offset, number.width, number.is_big_endian)


def _difference_bits(values: np.ndarray, width: int, order: int) -> np.ndarray:
    """An estimate of the bits for one value, for each row of `values`."""
    residuals = residuals_of(values, 8 * width, order)[:, order:]
    middle = residuals.shape[1] // 2
    misses = residuals - np.partition(residuals, middle, axis=1)[:, middle, None]
    units = np.maximum(np.gcd.reduce(misses[:, :: max(middle // 6, 1)], axis=1, keepdims=True), 1)
    units[(misses % units).any(axis=1)] = 1
    return np.minimum(np.log2(1 + 3 * np.abs(misses / units)).mean(axis=1), 8 * width)


def _rank_bits(values: np.ndarray, width: int) -> np.ndarray:
    distinct = 1 + np.count_nonzero(np.diff(np.sort(values, axis=1)), axis=1)
    return np.log2(distinct) + 8 * width * distinct / values.shape[1]


def _estimates(sample: Sample, width: int, offsets: list[int]) -> Iterator[tuple[Number, float]]:
    """Each number of a width, with its bits for one packet."""
    packets = sample.middle(ESTIMATED_PACKETS).packets
    numbers = [Number(offset, width, is_big) for offset in offsets for is_big in (False, True)[:width]]
    if numbers:
        values = np.array([_values(packets, number) for number in numbers])
        ways = [_difference_bits(values, width, order) for order in range(HIGHEST_ORDER + 1)]
        bits = np.min([*ways, _rank_bits(values, width)], axis=0) + NUMBER_BITS / len(packets)
        yield from zip(numbers, bits.tolist())


def _cheapest_cover(sample: Sample, varying: list[int], is_free: np.ndarray) -> list[Number]:
    """By dynamic programming, from the last byte back.

    Of equals the widest wins, since its high bytes may yet change.
    """
    starting: dict[int, list[tuple[Number, float]]] = {}
    for width in reversed(WIDTHS):
        near = {offset - back for offset in varying for back in range(width)}
        offsets = sorted(at for at in near if at >= 0 and np.count_nonzero(is_free[at : at + width]) == width)
        for number, bits in _estimates(sample, width, offsets):
            starting.setdefault(number.offset, []).append((number, bits + _oddness(number)))

    must_cover = set(varying)
    costs, choices = [0.0] * (sample.size + 1), {}
    for offset in reversed(range(sample.size)):
        costs[offset] = np.inf if offset in must_cover else costs[offset + 1]
        for number, bits in starting.get(offset, ()):
            if bits + costs[offset + number.width] < costs[offset]:
                costs[offset], choices[offset] = bits + costs[offset + number.width], number

    cover, offset = [], 0
    while offset < sample.size:
        cover += [choices[offset]] if offset in choices else []
        offset += choices[offset].width if offset in choices else 1
    return cover


def _oddness(number: Number) -> float:
    """Too little to do more than settle ties."""
    return 1e-6 / number.width


def _settled(number: Number, values: np.ndarray, sample: Sample) -> Number:
    """`values` has a row for each number so far, and this one's is the last."""

    def cost(way: Number) -> int:
        planes = PlaneWriter(sample.coder)
        write_number(planes, way, values[-1] if way.base is None else values[-1] - values[way.base])
        return planes.size

    ways = [replace(number, order=order) for order in range(HIGHEST_ORDER + 1)]
    if len(np.unique(values[-1])) <= RANKED_SHARE * values.shape[1]:
        ways += [replace(number, order=order, is_ranked=True) for order in range(HIGHEST_ORDER)]
    bases = np.arange(len(values) - 1)[: -NEAREST_BASES - 1 : -1]
    for order in range(HIGHEST_ORDER) if len(bases) else ():
        bits = _difference_bits((values[-1] - values[bases])[:, :ESTIMATED_PACKETS], number.width, order)
        ways.append(replace(number, order=order, base=int(bases[bits.argmin()])))
    return min(ways, key=cost)
