"""Learns the order in which a sensor lists its lasers, and how their points line up in firings."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..calibration import PHASE, SIDE, Calibration
from ..encoder.firings import Key, Keying, find_firings, is_organised, mean_azimuths, organised
from ..rays import locate
from .cones import lines, medians

ECHOES = ((1, 1), (2, 1), (1, 2), (3, 1), (1, 3))


def _wrapped(steps: np.ndarray, azimuth_steps: int) -> np.ndarray:
    return steps - azimuth_steps * np.rint(steps / azimuth_steps)


def _cycle(rows: np.ndarray) -> list[int]:
    """The cyclic order of the lasers. Each is put in the gap that its points most often fall in."""
    lasers, sizes = np.unique(rows, return_counts=True)
    cycle: list[int] = []
    places = np.full(rows.max() + 1, -1)
    for laser in lasers[np.argsort(-sizes, kind="stable")].tolist():
        gap = 0
        if len(cycle) > 1:
            placed = np.flatnonzero(places[rows] >= 0)
            after = np.searchsorted(placed, np.flatnonzero(rows == laser)).clip(1, len(placed) - 1)
            first, last = places[rows[placed[after - 1]]], places[rows[placed[after]]]
            edges = np.bincount(first, minlength=len(cycle)) - np.bincount(last, minlength=len(cycle))
            gap = int(np.cumsum(edges).argmax()) + 1
        cycle.insert(gap, laser)
        places[cycle] = np.arange(len(cycle))
    return cycle


def _chain(rows: np.ndarray) -> list[int]:
    """The order of the lasers from their commonest successors, which survives a shuffle of short runs."""
    chains = {laser: [laser] for laser in np.unique(rows).tolist()}
    pairs, sizes = np.unique(rows[:-1].astype(np.int64) << 16 | rows[1:], return_counts=True)
    for pair in pairs[np.argsort(-sizes, kind="stable")].tolist():
        before, after = chains[pair >> 16], chains[pair & 0xFFFF]
        if before is not after and (before[-1], after[0]) == (pair >> 16, pair & 0xFFFF):
            before += after
            chains.update(dict.fromkeys(after, before))
    return list(dict.fromkeys(laser for chain in chains.values() for laser in chain))


def _skips(cycle: list[int], rows: np.ndarray) -> float:
    places = np.zeros(rows.max() + 1, np.int64)
    places[cycle] = np.arange(len(cycle))
    return float(np.log1p((np.diff(places[rows]) - 1) % len(cycle)).sum())


def _sequence(rows: np.ndarray, count: int) -> tuple[np.ndarray, tuple[int, ...]]:
    """The rows in point order, and the sizes of the groups that run through the firings together."""
    by_time = np.argsort(medians(rows, count, np.arange(len(rows))), kind="stable")
    places = np.argsort(by_time)[rows]
    low, high = np.minimum(places[:-1], places[1:]), np.maximum(places[:-1], places[1:])
    crossings = np.cumsum(np.bincount(low, minlength=count) - np.bincount(high, minlength=count))[:-1]
    groups = np.split(by_time, np.flatnonzero(crossings < 2 + 0.1 * len(rows) / count) + 1)
    if np.count_nonzero(np.diff(places)) > len(rows) / 2 and max(map(len, groups)) > count / 2:
        groups = [by_time]  # a laser with few returns crosses little, and is no group of its own
    sequence = []
    for members in groups:
        own = rows[np.isin(rows, members)] if len(members) > 1 else members
        runs = own[: len(own) // 512 * 512].reshape(-1, 512)
        some = runs[:: len(runs) // 24 + 1].ravel() if len(runs) else np.append(own, members[0])
        cycle = min(_cycle(some), _chain(some), key=lambda cycle: _skips(cycle, some))
        cycle = np.roll(cycle, -cycle.index(own[0]) if len(own) and own[0] in cycle else 0).tolist()
        sequence += cycle + [row for row in members.tolist() if row not in cycle]
    return np.array(sequence, np.int32), tuple(map(len, groups))


def _as_organised(model: Calibration, rows: np.ndarray, spin: int) -> Iterator[tuple[Calibration, Keying]]:
    """The orders of an organised cloud in which each point's laser follows from its index."""
    count = model.rows
    for echoes, group in itertools.product(ECHOES, (count, 1)):
        keying = Keying(Key.INDEX, spin, echoes=echoes)
        plain = replace(model, sequence=np.arange(count, dtype=np.int32), groups=(group,) * (count // group))
        if is_organised(plain, keying, len(rows)):
            places = organised(plain, keying, len(rows))[0].astype(np.int64)
            votes = np.bincount(places * (count + 1) + rows + 1, minlength=count * (count + 1)).reshape(count, -1)[
                :, 1:
            ]
            sequence = votes.argmax(axis=1).astype(np.int32)
            if len(set(sequence.tolist())) == count and votes.max(axis=1).sum() > 0.95 * votes.sum():
                yield replace(plain, sequence=sequence), keying


def _commonest(values: np.ndarray, on_steps: bool) -> float:
    if not len(values):
        return 0.0
    distinct, sizes = np.unique(np.rint(values), return_counts=True)
    return float(distinct[sizes.argmax()] if on_steps and sizes.max() > len(values) / 4 else np.median(values))


def _chained(
    model: Calibration, rows: np.ndarray, azimuths: np.ndarray, on_steps: bool
) -> tuple[np.ndarray, np.ndarray]:
    """A sequence in which each group starts with a firing, and each laser's azimuth beyond its group's first."""
    sequence, shifts = [group.copy() for group in model.grouped()], np.zeros(model.rows)
    if max(model.groups) == 1:
        return model.sequence, shifts
    steps, pairs = _wrapped(np.diff(azimuths), model.azimuth_steps), rows[:-1].astype(np.int64) * model.rows + rows[1:]
    order = np.argsort(pairs)
    steps, pairs = steps[order], pairs[order]

    def link(before: int, after: int) -> np.ndarray:
        return steps[slice(*np.searchsorted(pairs, [before * model.rows + after, before * model.rows + after + 1]))]

    for cycle in sequence:
        links = [link(before, after) for before, after in zip(np.roll(cycle, 1), cycle)]
        spreads = np.array([np.mean(np.abs(s - np.median(s)).clip(0, 3)) if len(s) > 20 else 0.0 for s in links])
        if spreads.max() > 2 * spreads[0] + 0.05:  # the azimuth varies most from one firing to the next
            cycle[:] = np.roll(cycle, -int(spreads.argmax()))
        for place, laser in enumerate(cycle[1:], 1):
            before = max(cycle[:place], key=lambda row: len(link(row, laser)))
            shifts[laser] = shifts[before] + _commonest(link(before, laser), on_steps)
    return np.concatenate(sequence), shifts


def _aligned(model: Calibration, rows: np.ndarray, azimuths: np.ndarray) -> np.ndarray:
    """For each laser, the shift that lays its group's azimuths over those of the other groups."""
    groups = np.repeat(np.arange(len(model.groups)), model.groups)[np.argsort(model.sequence)]
    used = np.zeros((groups.max() + 1, model.azimuth_steps), np.float32)
    used[groups[rows], np.rint(azimuths).astype(np.int64) % model.azimuth_steps] = 1
    spectra, fullest = np.fft.rfft(used), np.argsort(-used.sum(axis=1))
    lags = np.arange(-(model.azimuth_steps // 16), model.azimuth_steps // 16 + 1)
    shifts, firings = np.zeros(len(used)), used[fullest[0]].copy()
    for group in fullest[1:]:
        overlaps = np.fft.irfft(spectra[group] * np.fft.rfft(firings > 0).conj(), model.azimuth_steps)[lags]
        shifts[group] = lags[(np.rint(overlaps) - np.abs(lags) / model.azimuth_steps).argmax()]
        firings += np.roll(used[group], -int(shifts[group]))
    return shifts[groups] if np.count_nonzero(firings) < 0.95 * model.azimuth_steps else 0 * shifts[groups]


def _shifted(model: Calibration, shifts: np.ndarray, lateral_deviations: np.ndarray | float = 0.0) -> Calibration:
    lasers = model.lasers.copy()
    lasers[PHASE] += shifts
    lasers[SIDE] += lateral_deviations
    return replace(model, lasers=lasers)


def _settled(model: Calibration, keying: Keying, xyz: np.ndarray, rows: np.ndarray, on_steps: bool) -> Calibration:
    """The model with phases that bring each laser nearest to its firing, and staggers that line rows up by azimuth."""
    on_rays = np.flatnonzero(rows >= 0)
    own, flat = rows[on_rays], np.hypot(xyz[0], xyz[1])[on_rays]
    shared = on_steps and keying.key == Key.AZIMUTH and keying.width == 1
    for _ in range(0 if shared else 2 if on_steps else 4):
        located = locate(model, xyz, rows)
        firings = find_firings(model, keying, rows, located.azimuths, located.ranges)
        numbers = np.where(rows < 0, -1, firings.numbers).astype(np.int32)
        means = mean_azimuths(numbers, len(firings.azimuths), located.azimuths, located.ranges, model.azimuth_steps)
        beyond = _wrapped(located.azimuths[on_rays] - means[numbers[on_rays]], model.azimuth_steps)
        middle = medians(own, model.rows, beyond)
        if on_steps:
            model = _shifted(model, np.rint(middle - middle[model.sequence[0]]))
        else:
            beyond -= middle[own]
            weights = np.minimum(flat, 10) ** 2 / (1 + (beyond / (4 * np.median(np.abs(beyond)) + 1e-6)) ** 2) ** 2
            shifts, lateral_deviations = lines(own, model.rows, flat, beyond * flat, weights)
            lateral_deviations = (lateral_deviations * model.handedness * 2 * np.pi / model.azimuth_steps).clip(
                -0.05, 0.05
            )
            model = _shifted(model, middle + shifts, lateral_deviations)
    located = locate(model, xyz, rows)
    azimuths = find_firings(model, keying, rows, located.azimuths, located.ranges).azimuths
    steps = np.diff(azimuths)
    spacing = steps[np.abs(steps) <= 3 * np.quantile(np.abs(steps), 0.75)].mean() if len(steps) else 0
    parallax = model.lasers[SIDE] / np.maximum(medians(own, model.rows, flat), 1) * model.azimuth_steps / (2 * np.pi)
    ahead = _wrapped(model.lasers[PHASE] + model.handedness * parallax, model.azimuth_steps)
    return replace(model, staggers=np.rint(ahead / spacing if abs(spacing) > 1e-3 else 0 * ahead).astype(np.int32))


def patterns(
    model: Calibration, xyz: np.ndarray, rows: np.ndarray, on_steps: bool
) -> Iterator[tuple[Calibration, Keying]]:
    """Ways to sort the points into firings. `rows` is -1 for a point on no ray."""
    on_rays = np.flatnonzero(rows >= 0)
    own, azimuths = rows[on_rays], locate(model, xyz, rows).azimuths[on_rays]
    order = np.argsort(own, kind="stable")
    steps = _wrapped(np.diff(azimuths[order]), model.azimuth_steps)
    steps = steps[np.abs(steps) > 0.5]
    if not len(steps):
        return
    spin, spacing = 1 if np.median(steps) > 0 else -1, float(np.quantile(np.abs(steps), 0.3))
    for ordered, keying in _as_organised(model, rows, spin):
        located, numbers = locate(ordered, xyz, rows), organised(ordered, keying, len(rows))[1]
        first = np.where(rows == np.bincount(own).argmax(), numbers, -1).astype(np.int32)
        means = mean_azimuths(first, numbers[-1] + 1, located.azimuths, located.ranges, model.azimuth_steps)
        if np.mean(np.abs(np.diff(means)) < spacing / 4) > 0.3:
            continue  # its firings repeat, so they are echoes
        shifts = medians(own, model.rows, _wrapped(azimuths - means[numbers[on_rays]], model.azimuth_steps))
        yield _settled(_shifted(ordered, np.rint(shifts) if on_steps else shifts), keying, xyz, rows, on_steps), keying
        return
    sequence, groups = _sequence(own, model.rows)
    sequence, shifts = _chained(replace(model, sequence=sequence, groups=groups), own, azimuths, on_steps)
    model = replace(model, sequence=sequence, groups=groups)
    shifts = np.rint(shifts) if on_steps else shifts
    if len(groups) > 1:
        shifts += _aligned(model, own, azimuths - shifts[own])
    model = _shifted(model, shifts)
    keyings = [Keying(Key.AZIMUTH, spin, width) for width in {1 if on_steps else 2, max(round(0.6 * spacing), 1)}]
    if on_steps:
        distinct = len(np.unique(np.rint(azimuths - shifts[own]) % model.azimuth_steps))
        shared = distinct < 1.3 * np.bincount(own).max() or distinct < 1.3 * np.ptp(azimuths) / spacing
        keyings = [keying for keying in keyings if (keying.width == 1) == shared or len(keyings) == 1]
    else:
        shared, keyings = False, [max(keyings, key=lambda keying: keying.width)]
    for keying in keyings + [Keying(Key.ORDER, spin)] * (len(groups) == 1 and not shared):
        yield _settled(model, keying, xyz, rows, on_steps), keying
