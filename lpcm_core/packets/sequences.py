"""A sequence of integers as a list for the coder (spec/packets.md, "Sequences").

Counters, times and angles go up by nearly the same step each time. So what is coded is how far each difference lies
from the usual one, in units of whatever divides all of those.
"""

import numpy as np

from ..errors import require
from ..kit.wire import Packer
from ..pipeline.planes import PlaneReader, PlaneWriter

ALL_BITS = 64
COUNTED_VALUES = 1 << 20  # below this, counting the values is quicker than sorting them


def residuals_of(values: np.ndarray, bits: int, order: int) -> np.ndarray:
    """The int64 differences along the last axis of uint64 `values`, which wrap round at 2^bits."""
    for _ in range(order):
        values = np.diff(values, prepend=np.uint64(0))
    return (values << np.uint64(ALL_BITS - bits)).view(np.int64) >> (ALL_BITS - bits)


def write_sequence(planes: PlaneWriter, role: int, values: np.ndarray, bits: int, order: int) -> None:
    firsts, others = np.split(residuals_of(values, bits, order), [order])
    usual = np.partition(others, len(others) // 2)[len(others) // 2] if len(others) else 0
    unit = max(int(np.gcd.reduce(others - usual)), 1)
    planes.raw(role, Packer().integers([*firsts, usual]).count(unit))
    planes.list(role, (others - usual) // unit)


def read_sequence(planes: PlaneReader, role: int, count: int, order: int) -> np.ndarray:
    """uint64. Only as many low bits count as the writer was told of."""
    head = planes.raw(role)
    *firsts, usual = head.integers(min(order, count) + 1)
    others = planes.list(role, count - len(firsts)).astype(np.uint64) * np.uint64(head.count()) + np.int64(usual).view(
        np.uint64
    )
    values = np.concatenate([np.array(firsts, np.int64).view(np.uint64), others])
    for _ in range(order):
        values = np.cumsum(values)
    return values


def ranked(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The unsigned values that occur, rising, as uint64; and each value's int32 rank among them."""
    if values.max(initial=0) >= COUNTED_VALUES:
        table, ranks = np.unique(values, return_inverse=True)
        return table.astype(np.uint64), ranks.astype(np.int32)
    indices = values.astype(np.intp)
    occurs = np.bincount(indices.ravel()) > 0
    return np.flatnonzero(occurs).astype(np.uint64), (np.cumsum(occurs, dtype=np.int32) - 1).take(indices)


def write_table(planes: PlaneWriter, role: int, table: np.ndarray) -> None:
    """Values on a lattice, floats too, are a few kinds of steps apart. So the steps are ranked in their turn."""
    kinds, steps = ranked(np.diff(table, prepend=np.uint64(0)))
    planes.raw(role, Packer().count(len(table)).count(len(kinds)))
    write_sequence(planes, role, kinds, ALL_BITS, order=1)
    write_sequence(planes, role, steps.astype(np.uint64), ALL_BITS, order=0)


def read_table(planes: PlaneReader, role: int, most: int) -> np.ndarray:
    head = planes.raw(role)
    size = head.count(most)
    kinds = read_sequence(planes, role, head.count(size), order=1)
    return np.cumsum(looked_up(kinds, read_sequence(planes, role, size, order=0)))


def looked_up(table: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    require(ranks.size and ranks.min() >= 0 and ranks.max() < len(table), "a rank is out of range")
    return table.take(ranks.astype(np.intp))


def write_ranked(planes: PlaneWriter, role: int, values: np.ndarray, order: int) -> None:
    table, ranks = ranked(values)
    write_table(planes, role, table)
    write_sequence(planes, role, ranks.astype(np.uint64), ALL_BITS, order)


def read_ranked(planes: PlaneReader, role: int, count: int, order: int) -> np.ndarray:
    table = read_table(planes, role, count)
    return looked_up(table, read_sequence(planes, role, count, order))
