"""Finds what the sensor measured: each point's laser, firing, range and azimuth.

For a still scan that is one pass. A motion-compensated one is a circle: the motion is found from the points' lasers and
times, and those are only sure once the motion is undone. So it starts from guessed lasers and times, finds the motion,
sorts the deskewed points, and finds the motion again with the times that their firings give.
"""

from dataclasses import dataclass, replace

import numpy as np

from lpcm_core.contracts import Cloud

from ..calibration import Calibration, cones_of
from ..motion import Motion, TimeSource, unmounted
from .firings import Firings, Key, find_firings, is_organised, organised
from .labels import returns_of
from .locating import SphericalPoints, locate, nearest_cones
from .profile import EncoderProfile
from .sweep_times import field_times, firing_times, guessed_times, stored_times
from .tracking import track, tracked_sample

FEWEST_TRACKED = 64  # points
GUESS_REACHES = 5  # a guessed laser holds while its cone is within so many reaches
ORIGIN_REACHES = 30  # once moved, a point with no return lies within so many of the origin
NEAR_SEAM = 0.45  # turns from the middle of the sweep


@dataclass(frozen=True, eq=False)
class Measurements:
    measured: np.ndarray  # (3, N): the points in the sensor's frame, with the motion undone
    rows: np.ndarray  # -1 for a point that is on no ray
    spherical: SphericalPoints
    firings: Firings
    motion: Motion | None


def measure(model: Calibration, profile: EncoderProfile, cloud: Cloud) -> Measurements | None:
    """None if no point lies on a ray."""
    if profile.keying.key == Key.INDEX and not is_organised(model, profile.keying, len(cloud)):
        profile = replace(profile, keying=replace(profile.keying, key=Key.AZIMUTH))
    xyz = unmounted(cloud.xyz, model.mount)
    if not profile.time_source:
        return _measurements(model, profile, xyz, _rows(model, profile, xyz, guessed=None), motion=None)

    guessed = _guessed_rows(model, profile, cloud, xyz)
    sample = tracked_sample(xyz, guessed)
    if len(sample) < FEWEST_TRACKED:
        return None
    scan = _MovedScan(model, profile, xyz, guessed, sample)
    if profile.time_source == TimeSource.STORED:
        return scan.by_stored_times(field_times(cloud, profile.time_field), cloud.bound)
    times = guessed_times(xyz, guessed, profile.time_source, profile.keying.spin)
    if profile.time_source == TimeSource.POINT_AZIMUTH:
        return scan.by_point_azimuths(times)
    return scan.by_firing_times(times)


def leading_points(model: Calibration, xyz: np.ndarray, rows: np.ndarray) -> int:
    """How many of the first points lie about on the cones that `rows` gives them, before another sensor's begin."""
    radii = np.sqrt(xyz[0] ** 2 + xyz[1] ** 2)
    is_near = np.abs(locate(model, xyz, rows).vertical_deviations) < 0.01 * radii + 0.1  # room for the motion
    lead = np.cumsum(is_near - 0.6)  # it grows while three points in five are near
    return int(lead.argmax()) + 1


@dataclass(frozen=True, eq=False)
class _MovedScan:
    """A motion-compensated scan in the sensor's frame. There is a way to measure it for each source of times."""

    model: Calibration
    profile: EncoderProfile
    xyz: np.ndarray
    guessed: np.ndarray  # rows
    sample: np.ndarray  # the indices of the points that the motion is fitted to

    def by_point_azimuths(self, times: np.ndarray) -> Measurements | None:
        motion = self._track(Motion.still(self.profile.time_source), times)
        return self._sorted(self._deskew_across_seam(motion, times), motion)

    def by_stored_times(self, times: np.ndarray, bound_m: float) -> Measurements | None:
        motion = self._track(Motion.still(self.profile.time_source), times)
        found = self._sorted(motion.deskew(self.xyz, times)[0], motion)
        if found is None:
            return None
        motion, times = stored_times(self.model, motion, found.rows, found.firings, times, bound_m)
        return self._finished(found, motion, times)

    def by_firing_times(self, times: np.ndarray) -> Measurements | None:
        time_source = self.profile.time_source
        motion = Motion.still(time_source)
        if self.profile.keying.key != Key.AZIMUTH:  # then the firings, and so the times, need no motion
            rough = _measurements(self.model, self.profile, self.xyz, self.guessed, motion=None)
            assert rough  # the sample's points have rows
            times = firing_times(self.model, time_source, rough.firings, times)
        motion = self._track(motion, times)
        found = self._sorted(motion.deskew(self.xyz, times)[0], motion)
        if found is None:
            return None
        times = firing_times(self.model, time_source, found.firings, times)
        return self._finished(found, self._track(motion, times), times)

    def _track(self, start: Motion, times: np.ndarray) -> Motion:
        points, rows = self.xyz.take(self.sample, axis=1), self.guessed[self.sample]
        return track(self.model, start, self.profile.on_steps, points, rows, times[self.sample])

    def _sorted(self, measured: np.ndarray, motion: Motion) -> Measurements | None:
        rows = _rows(self.model, self.profile, measured, self.guessed)
        return _measurements(self.model, self.profile, measured, rows, motion)

    def _finished(self, found: Measurements, motion: Motion, times: np.ndarray) -> Measurements:
        """With the decoder's own motion and times. The rows and firings stay."""
        measured, _ = motion.deskew(self.xyz, times)
        return replace(found, measured=measured, spherical=locate(self.model, measured, found.rows), motion=motion)

    def _deskew_across_seam(self, motion: Motion, times: np.ndarray) -> np.ndarray:
        """Near the seam a point may be of the sweep's start or of its end. The cones tell which."""
        measured, times = motion.deskew(self.xyz, times)
        near = np.flatnonzero(np.abs(times) > NEAR_SEAM)
        this_side, this_times = measured.take(near, axis=1), times[near]
        other_side, other_times = motion.deskew(self.xyz.take(near, axis=1), this_times - np.sign(this_times))
        is_other = self._misfit(other_side, other_times) < self._misfit(this_side, this_times)
        measured[:, near] = np.where(is_other, other_side, this_side)
        return measured

    def _misfit(self, points: np.ndarray, times: np.ndarray) -> np.ndarray:
        """It is worst to lie outside the sweep, then off the cones, then off the source's decimals."""
        is_outside_sweep = np.abs(times) > 0.50001
        is_off_cones = nearest_cones(cones_of(self.model), points, self.profile.reach_m) < 0
        in_steps = points * self.model.decimals
        off_decimals = np.abs(in_steps - np.rint(in_steps)).sum(axis=0)
        return 4 * is_outside_sweep + 2 * is_off_cones + off_decimals


def _measurements(
    model: Calibration, profile: EncoderProfile, measured: np.ndarray, rows: np.ndarray, motion: Motion | None
) -> Measurements | None:
    if rows.max() < 0:
        return None
    spherical = locate(model, measured, rows)
    return Measurements(measured, rows, spherical, find_firings(model, profile.keying, rows, spherical), motion)


def _guessed_rows(model: Calibration, profile: EncoderProfile, cloud: Cloud, xyz: np.ndarray) -> np.ndarray:
    """Each point's laser, as far as that can be told before the motion is undone."""
    if profile.labeller:
        rows = profile.labeller(cloud, returns_of(cloud.xyz))
    else:
        rows = nearest_cones(cones_of(model), xyz, GUESS_REACHES * profile.reach_m)
    if profile.leading:
        rows[leading_points(model, xyz, rows) :] = -1
    return rows


def _rows(model: Calibration, profile: EncoderProfile, measured: np.ndarray, guessed: np.ndarray | None) -> np.ndarray:
    """Each measured point's laser: by its index, by the nearest cone, or else the guess where its cone bears it out."""
    if profile.keying.key == Key.INDEX:
        returns = returns_of(measured)
        if profile.time_source or model.mount is not None:
            returns &= np.abs(measured).sum(axis=0) > ORIGIN_REACHES * profile.reach_m
        return np.where(returns, organised(model, profile.keying, measured.shape[1]).rows, np.int32(-1))
    if guessed is None or (profile.is_sharp and not profile.leading):
        return nearest_cones(cones_of(model), measured, profile.reach_m)
    is_near = np.abs(locate(model, measured, guessed).vertical_deviations) < GUESS_REACHES * profile.reach_m
    return np.where(is_near, guessed, np.int32(-1))
