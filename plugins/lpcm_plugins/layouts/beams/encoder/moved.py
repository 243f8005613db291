"""Measures a motion-compensated scan.

That is a circle: the motion is found from the points' lasers and times, and those are only sure once the motion is
undone. So it starts from guessed lasers and times of some points, finds the motion, sorts all the deskewed points, and
finds the motion again with the times that their firings give.
"""

import functools
from dataclasses import replace

import numpy as np

from lpcm_core.contracts import Cloud

from ..calibration import Calibration, cones_of
from ..motion import Motion, TimeSource, azimuth_turns, unmounted
from .firings import Key
from .labels import returns_of
from .locating import locate, nearest_cones, radii_of
from .measuring import Measurements, find_rows, measure
from .profile import EncoderProfile
from .sweep_times import between_knots, field_times, firing_times, stored_times, sweep_knots
from .tracking import Sample, track, track_cones, tracked_sample

GUESSED_POINTS = 12_000  # enough for every laser to have some
FEWEST_TRACKED = 64  # points
GUESS_REACHES = 5  # a guessed laser holds while its cone is within so many reaches
WIDEST_SEAM = 0.05  # turns to each side of it


def leading_points(model: Calibration, xyz: np.ndarray, rows: np.ndarray) -> int:
    """How many of the first points lie about on the cones that `rows` gives them, before another sensor's begin."""
    radii = radii_of(xyz)
    is_near = np.abs(locate(model, xyz, rows).vertical_deviations) < 0.01 * radii + 0.1  # room for the motion
    lead = np.cumsum(is_near - 0.6)  # it grows while three points in five are near
    return int(lead.argmax()) + 1


class MovedScan:
    """There is a way to measure it for each source of times."""

    def __init__(self, model: Calibration, profile: EncoderProfile, cloud: Cloud) -> None:
        self._model, self._profile, self._cloud = model, profile, cloud
        self._floats = profile.floats(model)
        self._stride = len(cloud) // GUESSED_POINTS | 1
        self._some = unmounted(np.ascontiguousarray(cloud.xyz[:, :: self._stride]), model.mount)
        self._some_rows = self._guess_rows(self._some, self._stride)
        self._tracked = tracked_sample(self._some, self._some_rows)  # among some

    def measure(self) -> Measurements | None:
        """None if no point lies on a ray."""
        if len(self._tracked) < FEWEST_TRACKED:
            return None
        match self._profile.time_source:
            case TimeSource.POINT_AZIMUTH:
                return self._by_point_azimuths()
            case TimeSource.STORED:
                return self._by_stored_times()
        return self._by_firing_times()

    def share_on_rays(self) -> float:
        """Of its returns, judged on some of them with a rough motion."""
        if len(self._tracked) < FEWEST_TRACKED:
            return 0.0
        times = self._guessed_times(self._some, self._stride)
        motion = track_cones(self._model, self._still(), self._sample(times[self._tracked]))
        measured, _ = motion.deskew(self._some, times, self._floats)
        rows = nearest_cones(cones_of(self._model), measured, GUESS_REACHES * self._profile.reach_m)
        return float(np.count_nonzero(rows >= 0) / returns_of(self._some).sum())

    @functools.cached_property
    def _xyz(self) -> np.ndarray:
        """All the points, in the sensor's frame."""
        return unmounted(self._cloud.xyz, self._model.mount)

    @functools.cached_property
    def _guessed_rows(self) -> np.ndarray:
        return self._guess_rows(self._xyz, stride=1)

    def _guess_rows(self, xyz: np.ndarray, stride: int) -> np.ndarray:
        """The laser of every `stride`-th point, as far as that can be told before the motion is undone."""
        model, profile = self._model, self._profile
        if profile.labeller:
            rows = profile.labeller(self._cloud, returns_of(self._cloud.xyz[:, ::stride]), stride)
        else:
            rows = nearest_cones(cones_of(model), xyz, GUESS_REACHES * profile.reach_m)
        if profile.leading:
            rows[leading_points(model, xyz, rows) :] = -1
        return rows

    def _guessed_times(self, xyz: np.ndarray, stride: int) -> np.ndarray:
        """Of every `stride`-th point. They need no firings."""
        profile = self._profile
        if profile.time_source == TimeSource.POINT_AZIMUTH:
            return azimuth_turns(xyz, self._floats)
        if profile.time_source == TimeSource.STORED:
            return field_times(self._cloud, profile.time_field, stride)
        places, turns = sweep_knots(self._some, self._some_rows, profile.keying.spin)
        return between_knots(places * (self._stride / stride), turns, xyz.shape[1])

    def _by_point_azimuths(self) -> Measurements | None:
        times = self._guessed_times(self._xyz, stride=1)
        motion = self._track(self._still(), times)
        return self._sorted(self._deskew_across_seam(motion, times), motion)

    def _by_stored_times(self) -> Measurements | None:
        times = self._guessed_times(self._xyz, stride=1)
        motion = self._track(self._still(), times)
        found = self._sorted(self._deskewed(motion, times), motion)
        if found is None:
            return None
        motion, times = stored_times(self._model, motion, found.rows, found.firings, times, self._cloud.bound)
        return self._finished(found, motion, times)

    def _by_firing_times(self) -> Measurements | None:
        model, profile = self._model, self._profile
        times = self._guessed_times(self._xyz, stride=1)
        if profile.keying.key != Key.AZIMUTH:  # then the firings, and so the times, need no motion
            if not (rough := measure(model, profile, self._xyz, self._guessed_rows)):
                return None
            firing_times(model, profile.time_source, rough.firings, times)
        motion = self._track(self._still(), times)
        found = self._sorted(self._deskewed(motion, times), motion)
        if found is None:
            return None
        firing_times(model, profile.time_source, found.firings, times)
        return self._finished(found, self._track(motion, times), times)

    def _still(self) -> Motion:
        return Motion.still(self._profile.time_source)

    def _sample(self, times: np.ndarray) -> Sample:
        return Sample(self._some.take(self._tracked, axis=1), self._some_rows[self._tracked], times.astype(np.float64))

    def _track(self, start: Motion, times: np.ndarray) -> Motion:
        return track(self._model, start, self._profile.on_steps, self._sample(times[self._tracked * self._stride]))

    def _deskewed(self, motion: Motion, times: np.ndarray) -> np.ndarray:
        return motion.deskew(self._xyz, times, self._floats)[0]

    def _sorted(self, measured: np.ndarray, motion: Motion) -> Measurements | None:
        """Where the cones alone cannot tell the lasers, a guess holds if its cone bears it out."""
        model, profile = self._model, self._profile
        if profile.keying.key == Key.INDEX or (profile.is_sharp and not profile.leading):
            return measure(model, profile, measured, find_rows(model, profile, measured), motion)
        off_cones_m = locate(model, measured, self._guessed_rows, self._floats).vertical_deviations
        rows = np.where(np.abs(off_cones_m) < GUESS_REACHES * profile.reach_m, self._guessed_rows, np.int32(-1))
        return measure(model, profile, measured, rows, motion)

    def _finished(self, found: Measurements, motion: Motion, times: np.ndarray) -> Measurements:
        """With the decoder's own motion and times. The rows and firings stay."""
        measured = self._deskewed(motion, times)
        spherical = locate(self._model, measured, found.rows, self._floats)
        firings = replace(found.firings, are_shared=self._profile.keying.shares_azimuths)
        return Measurements(measured, found.rows, spherical, firings, motion)

    def _deskew_across_seam(self, motion: Motion, times: np.ndarray) -> np.ndarray:
        """Near the seam a point may be of the sweep's start or of its end. The cones tell which."""
        measured, times = motion.deskew(self._xyz, times, self._floats)
        near = np.flatnonzero(np.abs(times) > 0.5 - WIDEST_SEAM)
        this_side, this_times = measured.take(near, axis=1), times[near]
        other_times = this_times - np.sign(this_times)
        other_side, other_times = motion.deskew(self._xyz.take(near, axis=1), other_times, self._floats)

        both = np.flatnonzero(~_is_outside_sweep(other_times) | _is_outside_sweep(this_times))
        this_misfit = self._misfit(this_side.take(both, axis=1), this_times[both])
        is_other = self._misfit(other_side.take(both, axis=1), other_times[both]) < this_misfit
        measured[:, near[both[is_other]]] = other_side[:, both[is_other]]
        return measured

    def _misfit(self, points: np.ndarray, times: np.ndarray) -> np.ndarray:
        """It is worst to lie outside the sweep, then off the cones, then off the source's decimals."""
        is_off_cones = nearest_cones(cones_of(self._model), points, self._profile.reach_m) < 0
        in_steps = points * self._model.decimals
        off_decimals = np.abs(in_steps - np.rint(in_steps)).sum(axis=0)
        return 4 * _is_outside_sweep(times) + 2 * is_off_cones + off_decimals


def _is_outside_sweep(times: np.ndarray) -> np.ndarray:
    return np.abs(times) > 0.50001
