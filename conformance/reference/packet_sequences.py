"""packets.md, "Sequences". Their integers lie from 0 to below 2^64."""

from collections.abc import Iterable
from itertools import accumulate

from .arithmetic import require
from .planes import Part


def running_sums(values: Iterable[int]) -> list[int]:
    return [total % 2**64 for total in accumulate(values)]


def sequence(streams: Part, role: int, n: int, order: int) -> list[int]:
    head = streams.stream(role)
    first = [head.integer() for _ in range(min(order, n))]
    usual, unit = head.integer(), head.count()
    others = [usual + unit * v for v in streams.list(role, n - len(first)).tolist()]
    values = [value % 2**64 for value in first + others]
    for _ in range(order):
        values = running_sums(values)
    return values


def table(streams: Part, role: int, most: int) -> list[int]:
    head = streams.stream(role)
    size = head.count(most, least=1)
    kinds = sequence(streams, role, head.count(size), 1)
    steps = sequence(streams, role, size, 0)
    require(max(steps) < len(kinds), "a table's step is of no kind")
    return running_sums(kinds[step] for step in steps)


def ranked(streams: Part, role: int, n: int, order: int) -> list[int]:
    entries = table(streams, role, n)
    ranks = sequence(streams, role, n, order)
    require(max(ranks) < len(entries), "a sequence's rank lies outside its table")
    return [entries[rank] for rank in ranks]
