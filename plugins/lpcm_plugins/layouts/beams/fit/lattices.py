"""Finds the lattices on the cones: the sensor's azimuth steps, its range step, and the source's decimals.

For a motion-compensated scan each lattice also sharpens the motion, in terms that the cones cannot see: the azimuths
give its yaw rate, and the ranges its level speed. That in turn brings the next lattice into focus.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from lpcm_core.errors import NoFit
from lpcm_core.kit.lattice import sample_of

from ..calibration import Calibration
from ..encoder.constraints import decimal_errors
from ..encoder.locating import locate
from ..encoder.tracking import YAW_RATE, Sample, refined, track
from ..motion import POSE_TERMS, RATE, Motion, azimuth_turns
from . import azimuths, ranges
from .coherence import find_decimals
from .grouping import CONE_POINTS, Lasers
from .polishing import polished

LATTICE_POINTS = 40_000
FEW_POINTS = 300  # a laser with fewer gives all of them to a sample
YAW, SLIDE = slice(YAW_RATE, YAW_RATE + 1), slice(3, 5)  # among the terms of a motion's rate
ALTERNATIONS = 3  # rounds of fitting the lasers to the motion, and back


@dataclass(frozen=True, eq=False)
class Lattices:
    model: Calibration
    motion: Motion | None
    on_steps: bool  # the azimuths are


@dataclass(frozen=True, eq=False)
class _Sample:
    """Points in the mount's frame, under one motion."""

    xyz: np.ndarray
    rows: np.ndarray
    times: np.ndarray
    motion: Motion | None
    first_measured: np.ndarray | None = None  # under the first motion, as it was found for the whole scan

    @cached_property
    def measured(self) -> np.ndarray:
        if self.first_measured is not None:
            return self.first_measured
        return self.motion.deskew(self.xyz, self.times)[0] if self.motion else self.xyz

    @cached_property
    def few(self) -> _Sample:
        """Enough of them for a motion."""
        chosen = sample_of(np.arange(len(self.rows)), CONE_POINTS)
        xyz, measured = self.xyz.take(chosen, axis=1), self.measured.take(chosen, axis=1)
        return _Sample(xyz, self.rows[chosen], self.times[chosen], self.motion, measured)

    def under(self, motion: Motion) -> _Sample:
        return _Sample(self.xyz, self.rows, self.times, motion)

    def with_rate_changed(self, terms: slice, change: np.ndarray | float) -> _Sample:
        assert self.motion
        changed = Motion(self.motion.time_source, self.motion.terms.copy())
        changed.terms[RATE, terms] += change
        return self.under(changed)


def find_lattices(model: Calibration, lasers: Lasers, xyz: np.ndarray) -> Lattices:
    """`model` has only its cones. `xyz` is the cloud in the mount's frame."""
    motion = lasers.fit.motion
    measured, times = motion.deskew(xyz, lasers.times) if motion else (xyz, lasers.times)
    chosen = sample_on_cones(model, measured, lasers.rows, lasers.fit.noise_m, LATTICE_POINTS)
    sample = _Sample(
        xyz.take(chosen, axis=1), lasers.rows[chosen], times[chosen], motion, measured.take(chosen, axis=1)
    )

    stepped, sample = _find_azimuths(model, sample, lasers.fit.noise_m)
    model, sample = _find_ranges(stepped or model, sample)
    if stepped and model.range_stride:
        model, sample = _settle(model, sample)
    return Lattices(model, sample.motion, on_steps=bool(stepped))


def laser_sample(rows: np.ndarray, is_usable: np.ndarray, size: int) -> np.ndarray:
    """The indices of about `size` of the usable points, and of all those of a laser that has few."""
    if not is_usable.any():
        raise NoFit("no point lies on a cone")
    has_few = np.bincount(rows[is_usable], minlength=rows.max() + 1) < FEW_POINTS
    is_chosen = is_usable & has_few[rows]
    is_chosen[sample_of(np.flatnonzero(is_usable), size)] = True
    return np.flatnonzero(is_chosen)


def sample_on_cones(
    model: Calibration, measured: np.ndarray, rows: np.ndarray, noise_m: float, size: int
) -> np.ndarray:
    is_near = np.abs(locate(model, measured, rows).vertical_deviations) < max(5 * noise_m, 1e-4)
    return laser_sample(rows, (rows >= 0) & is_near, size)


def _find_azimuths(model: Calibration, sample: _Sample, noise_m: float) -> tuple[Calibration | None, _Sample]:
    """The model with azimuth steps, if the points keep to any."""
    steps, stretch = azimuths.find_steps(sample.measured, sample.rows, is_moving=bool(sample.motion))
    if not steps:
        return None, sample
    if sample.motion:
        sample = sample.with_rate_changed(YAW, (stretch - 1) * 2 * math.pi * _spin(sample))
    model = azimuths.with_steps(model, steps)
    stepped = azimuths.with_azimuths(model, sample.measured, sample.rows, noise_m)
    if stepped or not sample.motion:
        return stepped, sample

    few = sample.few
    turned = sample.with_rate_changed(YAW, azimuths.best_yaw(steps, few.measured, few.rows, few.times))
    stepped = azimuths.with_azimuths(model, turned.measured, turned.rows, noise_m)
    return stepped, turned if stepped else sample


def _spin(sample: _Sample) -> float:
    """The sign of the change of azimuth with time."""
    few = sample.few
    return np.sign(np.median(np.diff(azimuth_turns(few.measured)[np.lexsort((few.times, few.rows))])))


def _find_ranges(model: Calibration, sample: _Sample) -> tuple[Calibration, _Sample]:
    step = ranges.find_step(model, sample.measured, sample.rows)
    if not step:
        return model, sample
    if sample.motion:
        few = sample.few
        slide = ranges.best_slide(model, ranges.rounded_step(step), few.measured, few.rows, few.times)
        sample = sample.with_rate_changed(SLIDE, slide)
    return ranges.with_ranges(model, step, sample.measured, sample.rows), sample


def _settle(model: Calibration, sample: _Sample) -> tuple[Calibration, _Sample]:
    """With both lattices known, polish the lasers and the motion, until they are sharp enough to show any decimals."""
    few = Sample(sample.few.xyz, sample.few.rows, sample.few.times)
    for _ in range(ALTERNATIONS):
        if sample.motion:
            model = polished(model, sample.measured, sample.rows)
            sample = sample.under(track(model, sample.motion, True, few))
    decimals = find_decimals(sample.measured)
    if decimals and sample.motion:
        on_decimals = partial(decimal_errors, decimals)
        motion = refined(sample.motion, on_decimals, POSE_TERMS, few, rounds=4, precision_m=1e-7)
        sample = sample.under(motion)
    return replace(polished(model, sample.measured, sample.rows), decimals=decimals), sample
