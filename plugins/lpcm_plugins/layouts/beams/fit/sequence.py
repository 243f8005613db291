"""Learns the order in which a driver lists its lasers, from a scan in which many rays have no point.

Lasers that take turns form a group, which runs through all the firings before the next group starts. A cloud in time
order is one group, and one that goes laser by laser has a group for each. Here every point has a row.
"""

import numpy as np

from .by_laser import medians

RUN = 512  # points; about SAMPLED_RUNS such stretches show a group's cycle
SAMPLED_RUNS = 24
FEW_SKIPS = 0.02  # a point: a cycle that costs no more needs no rival


def find_sequence(rows: np.ndarray, count: int) -> tuple[np.ndarray, tuple[int, ...]]:
    """The rows in point order, and the sizes of their groups."""
    groups = _find_groups(rows, count)
    sequence = [row for members in groups for row in _in_order(members, rows)]
    return np.array(sequence, np.int32), tuple(map(len, groups))


def _find_groups(rows: np.ndarray, count: int) -> list[np.ndarray]:
    """Sort the lasers by where their points lie in the cloud, and cut where few neighbouring points cross."""
    by_time = np.argsort(medians(rows, count, np.arange(len(rows))), kind="stable")
    places = np.argsort(by_time)[rows]
    low, high = np.minimum(places[:-1], places[1:]), np.maximum(places[:-1], places[1:])
    crossings = np.cumsum(np.bincount(low, minlength=count) - np.bincount(high, minlength=count))[:-1]
    groups = np.split(by_time, np.flatnonzero(crossings < 2 + 0.1 * len(rows) / count) + 1)
    lasers_take_turns = np.count_nonzero(np.diff(places)) > len(rows) / 2
    if lasers_take_turns and max(map(len, groups)) > count / 2:
        return [by_time]  # a laser with few returns crosses little, and is no group of its own
    return groups


def _in_order(members: np.ndarray, rows: np.ndarray) -> list[int]:
    """A group's rows in their cycle, from the one that comes first. Any that the sample missed come last."""
    if len(members) == 1:
        return members.tolist()
    is_member = np.zeros(rows.max() + 1 + members.max(), bool)
    is_member[members] = True
    own = rows[is_member.take(rows)]
    runs = own[: len(own) // RUN * RUN].reshape(-1, RUN)
    sample = runs[:: len(runs) // SAMPLED_RUNS + 1].ravel() if len(runs) else np.append(own, members[0])
    cycle = _by_successors(sample)
    if _skips(cycle, sample) > FEW_SKIPS * len(sample):
        cycle = min(_by_insertion(sample), cycle, key=lambda cycle: _skips(cycle, sample))
    if len(own) and own[0] in cycle:
        first = cycle.index(own[0])
        cycle = cycle[first:] + cycle[:first]
    return cycle + [row for row in members.tolist() if row not in cycle]


def _by_insertion(rows: np.ndarray) -> list[int]:
    """A cycle in which each laser, the fullest first, is put in the gap that its points most often fall in."""
    lasers, sizes = np.unique(rows, return_counts=True)
    cycle: list[int] = []
    places = np.full(rows.max() + 1, -1)  # in the cycle, by row
    for laser in lasers[np.argsort(-sizes, kind="stable")].tolist():
        gap = 0
        if len(cycle) > 1:
            placed = np.flatnonzero(places[rows] >= 0)
            following = np.searchsorted(placed, np.flatnonzero(rows == laser)).clip(1, len(placed) - 1)
            before, after = places[rows[placed[following - 1]]], places[rows[placed[following]]]
            # Each point votes for all the gaps from the placed point before it to the one after.
            votes = np.cumsum(np.bincount(before, minlength=len(cycle)) - np.bincount(after, minlength=len(cycle)))
            gap = int(votes.argmax()) + 1
        cycle.insert(gap, laser)
        places[cycle] = np.arange(len(cycle))
    return cycle


def _by_successors(rows: np.ndarray) -> list[int]:
    """A cycle that links each laser to its commonest successor, greedily. It survives a shuffle of short runs."""
    chains = {laser: [laser] for laser in np.unique(rows).tolist()}  # the chain that each laser is in
    pairs, sizes = np.unique(rows[:-1].astype(np.int64) << 16 | rows[1:], return_counts=True)
    for pair in pairs[np.argsort(-sizes, kind="stable")].tolist():
        laser, successor = divmod(pair, 1 << 16)
        head, tail = chains[laser], chains[successor]
        if head is not tail and head[-1] == laser and tail[0] == successor:
            head += tail
            chains.update(dict.fromkeys(tail, head))
    return list(dict.fromkeys(laser for chain in chains.values() for laser in chain))


def _skips(cycle: list[int], rows: np.ndarray) -> float:
    """About what it costs to pass over lasers of the cycle, from each point to the next."""
    places = np.zeros(rows.max() + 1, np.int64)
    places[cycle] = np.arange(len(cycle))
    passed_over = (np.diff(places[rows]) - 1) % len(cycle)
    return float(np.log1p(passed_over).sum())
