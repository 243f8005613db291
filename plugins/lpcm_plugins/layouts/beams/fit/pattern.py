"""Learns how a sensor's points line up in firings.

So far each laser's phase is only known to within a step. Here it is shifted by whole steps, until the points of one
firing have one azimuth. Each row then gets the stagger that puts rays of like direction in one column.

Azimuths and shifts are in steps.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from lpcm_core.errors import NoFit
from lpcm_core.kit.statistics import median, quantile

from ..calibration import PHASE, SIDE, Calibration
from ..encoder.firings import Key, Keying, find_firings, is_organised, mean_azimuths, organised
from ..encoder.locating import locate, radii_of
from .by_laser import by_laser, lines, medians
from .sequence import find_sequence

ECHOES = ((1, 1), (2, 1), (1, 2), (3, 1), (1, 3))  # that are tried, as in `Keying`
ORGANISED_SHARE = 0.95  # of the points, whose laser must follow from their index
FEWEST_LINKS = 20  # pairs of points, to judge how the azimuth varies between two lasers
WIDEST_SIDE_M = 0.05


@dataclass(frozen=True, eq=False)
class _Scan:
    xyz: np.ndarray
    rows: np.ndarray  # -1 for a point on no ray
    on_rays: np.ndarray  # the indices of the others
    own_rows: np.ndarray  # and their rows
    on_steps: bool

    def whole(self, shifts: np.ndarray) -> np.ndarray:
        """Shifts that keep the points on the sensor's steps, if it has any."""
        return np.rint(shifts) if self.on_steps else shifts


def patterns(
    model: Calibration, xyz: np.ndarray, rows: np.ndarray, on_steps: bool
) -> Iterator[tuple[Calibration, Keying]]:
    """Ways to sort the points into firings. The encoder tries each."""
    on_rays = np.flatnonzero(rows >= 0)
    scan = _Scan(xyz, rows, on_rays, rows[on_rays], on_steps)
    azimuths = locate(model, xyz, rows).azimuths[on_rays]
    if not np.isfinite(azimuths).all():
        raise NoFit("the points' azimuths are not finite")

    along_rows = _wrapped(np.diff(azimuths[by_laser(scan.own_rows)]), model)
    along_rows = along_rows[np.abs(along_rows) > 0.5]  # not from an echo to its twin
    if not len(along_rows):
        raise NoFit("the lasers do not turn")
    spin = 1 if median(along_rows) > 0 else -1
    spacing = quantile(np.abs(along_rows), 0.3)  # between firings

    for ordered, keying in _organised_orders(model, rows, spin):
        shifts = _organised_shifts(ordered, keying, scan, azimuths, spacing)
        if shifts is not None:
            yield _settled(_shifted(ordered, scan.whole(shifts)), keying, scan), keying
            return

    sequence, groups = find_sequence(scan.own_rows, model.rows)
    sequence, shifts = _chained(replace(model, sequence=sequence, groups=groups), scan, azimuths)
    model = replace(model, sequence=sequence, groups=groups)
    shifts = scan.whole(shifts)
    if len(groups) > 1:
        shifts += _aligned(model, scan.own_rows, azimuths - shifts[scan.own_rows])
    model = _shifted(model, shifts)

    is_shared = on_steps and _shares_azimuths(model, scan, azimuths, shifts, spacing)
    for keying in _keyings(on_steps, is_shared, spin, spacing, is_in_time_order=len(groups) == 1):
        yield _settled(model, keying, scan), keying


def _wrapped(steps: np.ndarray, model: Calibration) -> np.ndarray:
    """Within half a turn of 0."""
    return steps - model.azimuth_steps * np.rint(steps / model.azimuth_steps)


def _shifted(model: Calibration, shifts: np.ndarray) -> Calibration:
    return model.with_constant(PHASE, model.lasers[PHASE] + shifts)


def _organised_orders(model: Calibration, rows: np.ndarray, spin: int) -> Iterator[tuple[Calibration, Keying]]:
    """The orders, firing by firing or laser by laser, in which each point's laser follows from its index."""
    count = model.rows
    for echoes, group_size in itertools.product(ECHOES, (count, 1)):
        keying = Keying(Key.INDEX, spin, echoes=echoes)
        plain = replace(model, sequence=np.arange(count, dtype=np.int32), groups=(group_size,) * (count // group_size))
        if not is_organised(plain, keying, len(rows)):
            continue
        places = organised(plain, keying, len(rows)).rows.astype(np.int64)
        votes = np.bincount(places * (count + 1) + rows + 1, minlength=count * (count + 1))
        votes = votes.reshape(count, count + 1)[:, 1:]  # by place and row, without the points on no ray
        sequence = votes.argmax(axis=1).astype(np.int32)
        if len(set(sequence.tolist())) == count and votes.max(axis=1).sum() > ORGANISED_SHARE * votes.sum():
            yield replace(plain, sequence=sequence), keying


def _organised_shifts(
    model: Calibration, keying: Keying, scan: _Scan, azimuths: np.ndarray, spacing: float
) -> np.ndarray | None:
    """Each laser's azimuth beyond that of the fullest; None if the firings repeat, and so are really echoes."""
    firings = organised(model, keying, len(scan.rows)).firings
    fullest = np.bincount(scan.own_rows).argmax()
    of_fullest = np.where(scan.rows == fullest, scan.rows, np.int32(-1))
    means = mean_azimuths(firings, firings[-1] + 1, of_fullest, locate(model, scan.xyz, scan.rows), model.azimuth_steps)
    if np.mean(np.abs(np.diff(means)) < spacing / 4) > 0.3:
        return None
    return medians(scan.own_rows, model.rows, _wrapped(azimuths - means[firings[scan.on_rays]], model))


class _Links:
    """The changes of azimuth from each point to the next, by the rows of the two."""

    def __init__(self, model: Calibration, rows: np.ndarray, azimuths: np.ndarray) -> None:
        by_after = by_laser(rows[1:])
        order = by_after[by_laser(rows[:-1][by_after])]
        self._changes = _wrapped(np.diff(azimuths), model)[order]
        self.sizes = np.bincount(rows[:-1] * model.rows + rows[1:], minlength=model.rows**2).reshape(model.rows, -1)
        self._ends = self.sizes.cumsum().reshape(self.sizes.shape)

    def between(self, before: int, after: int) -> np.ndarray:
        end = self._ends[before, after]
        return self._changes[end - self.sizes[before, after] : end]

    def spread(self, before: int, after: int) -> float:
        changes = self.between(before, after)
        return np.mean(np.abs(changes - median(changes)).clip(0, 3)) if len(changes) > FEWEST_LINKS else 0.0


def _chained(model: Calibration, scan: _Scan, azimuths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A sequence in which each group starts with a firing, and each laser's azimuth beyond its group's first."""
    shifts = np.zeros(model.rows)
    if max(model.groups) == 1:
        return model.sequence, shifts
    links = _Links(model, scan.own_rows, azimuths)
    cycles = []
    for cycle in model.grouped():
        spreads = np.array([links.spread(before, after) for before, after in zip(np.roll(cycle, 1), cycle)])
        if spreads.max() > 2 * spreads[0] + 0.05:  # the azimuth varies most from one firing to the next
            cycle = np.roll(cycle, -int(spreads.argmax()))
        for place, laser in enumerate(cycle[1:], 1):
            before = cycle[links.sizes[cycle[:place], laser].argmax()]
            shifts[laser] = shifts[before] + _typical(links.between(before, laser), scan.on_steps)
        cycles.append(cycle)
    return np.concatenate(cycles), shifts


def _typical(changes: np.ndarray, on_steps: bool) -> float:
    """The commonest whole number if there is a clear one, and otherwise the median."""
    if not len(changes):
        return 0.0
    distinct, sizes = np.unique(np.rint(changes), return_counts=True)
    return float(distinct[sizes.argmax()] if on_steps and sizes.max() > len(changes) / 4 else median(changes))


def _aligned(model: Calibration, rows: np.ndarray, azimuths: np.ndarray) -> np.ndarray:
    """For each laser, the shift that lays its group's azimuths over those of the other groups.

    A sensor fires at only some of its steps, unevenly. So cross-correlating the steps in use finds the shift.
    """
    steps = model.azimuth_steps
    group_of_row = np.repeat(np.arange(len(model.groups)), model.groups)[np.argsort(model.sequence)]
    is_used = np.zeros((len(model.groups), steps), np.float32)
    is_used[group_of_row[rows], np.rint(azimuths).astype(np.int64) % steps] = 1
    spectra = np.fft.rfft(is_used)
    fullest, *others = np.argsort(-is_used.sum(axis=1))

    lags = np.arange(-(steps // 16), steps // 16 + 1)
    shifts = np.zeros(len(is_used))
    uses = is_used[fullest].copy()
    for group in others:
        overlaps = np.fft.irfft(spectra[group] * np.fft.rfft(uses > 0).conj(), steps)[lags]
        shifts[group] = lags[(np.rint(overlaps) - np.abs(lags) / steps).argmax()]  # on a tie, the shortest
        uses += np.roll(is_used[group], -int(shifts[group]))
    fires_at_every_step = np.count_nonzero(uses) >= 0.95 * steps  # then any shift fits as well as any other
    return np.zeros(model.rows) if fires_at_every_step else shifts[group_of_row]


def _shares_azimuths(model: Calibration, scan: _Scan, azimuths: np.ndarray, shifts: np.ndarray, spacing: float) -> bool:
    """Whether the scan has about one distinct azimuth for each firing."""
    steps = np.rint(azimuths - shifts[scan.own_rows]).astype(np.int64) % model.azimuth_steps
    distinct = np.count_nonzero(np.bincount(steps))
    fullest_row = np.bincount(scan.own_rows).max()
    return bool(distinct < 1.3 * fullest_row or distinct < 1.3 * np.ptp(azimuths) / spacing)


def _keyings(on_steps: bool, is_shared: bool, spin: int, spacing: float, is_in_time_order: bool) -> list[Keying]:
    if is_shared:
        return [Keying(Key.AZIMUTH, spin, width=1)]
    width = max(round(0.6 * spacing), 1 if on_steps else 2)
    by_azimuth = Keying(Key.AZIMUTH, spin, width)
    return [by_azimuth, Keying(Key.ORDER, spin)] if is_in_time_order else [by_azimuth]


def _settled(model: Calibration, keying: Keying, scan: _Scan) -> Calibration:
    """The model with phases that bring each laser nearest to its firing, and with its staggers."""
    radii = radii_of(scan.xyz)[scan.on_rays]
    if not scan.on_steps:
        for _ in range(4):
            model = _nearer_off_steps(model, _past_firings(model, keying, scan), scan.own_rows, radii)
    elif not keying.shares_azimuths:
        for _ in range(2):
            past = medians(scan.own_rows, model.rows, _past_firings(model, keying, scan))
            model = _shifted(model, np.rint(past - past[model.sequence[0]]))
    return replace(model, staggers=_staggers(model, keying, scan, radii))


def _past_firings(model: Calibration, keying: Keying, scan: _Scan) -> np.ndarray:
    """How far each point on a ray lies past the mean azimuth of its firing."""
    spherical = locate(model, scan.xyz, scan.rows)
    firings = find_firings(model, keying, scan.rows, spherical)
    means = mean_azimuths(firings.numbers, len(firings.azimuths), scan.rows, spherical, model.azimuth_steps)
    return _wrapped(spherical.azimuths[scan.on_rays] - means[firings.numbers[scan.on_rays]], model)


def _nearer_off_steps(model: Calibration, past: np.ndarray, rows: np.ndarray, radii: np.ndarray) -> Calibration:
    """With no steps to tell them, phases and side offsets come from the firings: past * radius is linear in radius."""
    usual = medians(rows, model.rows, past)
    past = past - usual[rows]
    scale = 4 * median(np.abs(past)) + 1e-6
    weights = np.minimum(radii, 10) ** 2 / (1 + (past / scale) ** 2) ** 2
    shifts, sides = lines(rows, model.rows, radii, past * radii, weights)
    sides_m = (sides * model.handedness * 2 * np.pi / model.azimuth_steps).clip(-WIDEST_SIDE_M, WIDEST_SIDE_M)
    return _shifted(model, usual + shifts).with_constant(SIDE, model.lasers[SIDE] + sides_m)


def _staggers(model: Calibration, keying: Keying, scan: _Scan, radii: np.ndarray) -> np.ndarray:
    """How many firings ahead each laser points, at its usual radius."""
    firings = find_firings(model, keying, scan.rows, locate(model, scan.xyz, scan.rows))
    steps = np.diff(firings.azimuths)
    spacing = steps[np.abs(steps) <= 3 * quantile(np.abs(steps), 0.75)].mean() if len(steps) else 0  # less gaps
    if not abs(spacing) > 1e-3:
        return np.zeros(model.rows, np.int32)
    usual_radii = np.maximum(medians(scan.own_rows, model.rows, radii), 1)
    parallax = model.lasers[SIDE] / usual_radii * model.azimuth_steps / (2 * np.pi)
    ahead = _wrapped(model.lasers[PHASE] + model.handedness * parallax, model)
    return np.rint(ahead / spacing).astype(np.int32)
