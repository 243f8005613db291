"""The encoder's way from a cloud to rows, firings and unrounded places on the rays."""

from dataclasses import dataclass, replace

import numpy as np

from lpcm_core.contracts import Cloud
from lpcm_core.kit.jit import kernel, u32
from lpcm_core.kit.lattice import sample_of

from ..calibration import Calibration
from ..motion import Motion, TimeSource, azimuth_turns, firing_moments, unmounted
from ..rays import SphericalPoints, cones_of, locate, nearest_cones
from .firings import Firings, Key, Keying, find_firings, is_organised, organised
from .labels import Labeller, returns_of, swept_turns
from .tracking import track

TRACKED_POINTS = 1500
NEAREST_TRACKED = 1.5  # metres; nearer points are often the vehicle, or stand for no return


@dataclass(frozen=True)
class EncoderProfile:
    """What the fit learned that only an encoder needs."""

    keying: Keying
    noise: float  # metres: how far a typical point is from its cone
    on_steps: bool  # azimuths are on the model's lattice
    time_source: TimeSource = TimeSource.NONE
    labeller: Labeller | None = None  # finds lasers before the motion is known
    time_field: str = ""  # for a STORED clock
    leading: bool = False  # another sensor's points follow this one's

    @property
    def reach(self) -> float:
        """How far from a cone a point may be, and still be its laser's."""
        return max(10 * self.noise, 3e-4)


@dataclass(frozen=True, eq=False)
class Measurements:
    measured: np.ndarray  # (3, N): the points in the sensor's frame, with the motion undone
    rows: np.ndarray  # -1 for a point that is on no ray
    located: SphericalPoints
    firings: Firings
    motion: Motion | None


def first_moments(xyz: np.ndarray, rows: np.ndarray, time_source: TimeSource, spin: int) -> np.ndarray:
    """Moments that need no firings."""
    if time_source == TimeSource.POINT_AZIMUTH:
        return azimuth_turns(xyz)
    far = np.flatnonzero((rows >= 0) & (np.abs(xyz[0]) + np.abs(xyz[1]) > NEAREST_TRACKED))
    if not len(far):
        return np.zeros(len(rows))
    turns = swept_turns(xyz.take(far, axis=1), spin, 0.25)
    blocks = min(len(far), 64)  # a block's mean is free of the lasers' phases
    whole = len(far) // blocks * blocks
    mean_indices, mean_turns = (values[:whole].reshape(blocks, -1).mean(axis=1) for values in (far, turns))
    return np.interp(np.arange(len(rows)), mean_indices, mean_turns)


def field_moments(cloud: Cloud, name: str) -> np.ndarray:
    """A time field, scaled to run from 0 to 1."""
    times = np.nan_to_num(cloud.hints.get(name, np.zeros(len(cloud))).astype(np.float64), posinf=0, neginf=0)
    first, last = np.quantile(sample_of(times), [0.02, 0.98])
    return ((times - first) / (last - first + 1e-300)).clip(-2, 3)


@kernel
def _mean_terms(
    values: np.ndarray,
    keys: np.ndarray,
    other_keys: np.ndarray,
    others: np.ndarray,
    means: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """For each key, the mean of its points' values less their other term. A point with a key of -1 is left out."""
    for key in range(len(means)):
        means[key] = sizes[key] = 0
    for i in range(len(values)):
        if min(keys[i], other_keys[i]) >= 0:
            means[u32(keys[i])] += values[i] - others[u32(other_keys[i])]
            sizes[u32(keys[i])] += 1
    for key in range(len(means)):
        means[key] /= max(sizes[key], 1)


def _ticked(
    motion: Motion, measurements: Measurements, moments: np.ndarray, rows: int, bound: float
) -> tuple[Motion, np.ndarray]:
    """The motion with the moments as a decoder will have them, and each point's."""
    count = len(measurements.firings.azimuths)
    (by_firing, sizes), (by_row, row_sizes) = np.zeros((2, count)), np.zeros((2, rows))
    for _ in range(3):
        _mean_terms(moments, measurements.firings.numbers, measurements.rows, by_row, by_firing, sizes)
        _mean_terms(moments, measurements.rows, measurements.firings.numbers, by_firing, by_row, row_sizes)
    by_firing = np.interp(np.arange(count), np.flatnonzero(sizes), by_firing[sizes > 0])
    swept = np.abs(motion.terms[0] * [10, 10, 10, 1, 1, 1]).sum()
    tick = float(np.clip(max(bound / 20, 2e-7) / (swept + 1e-12), 2.0**-28, 2.0**-6))
    ticks = np.rint(np.concatenate([by_firing, by_row]) / tick).astype(np.int32)
    of_firings, of_rows = np.split(ticks.astype(np.float64), [count])
    known = (
        of_firings.take(measurements.firings.numbers, mode="clip") + of_rows.take(measurements.rows, mode="clip")
    ) * tick
    return replace(motion, ticks=ticks, tick=tick), known


def leading_points(model: Calibration, xyz: np.ndarray, rows: np.ndarray) -> int:
    """How many of the first points lie about on the cones that `rows` gives them."""
    near = np.abs(locate(model, xyz, rows).vertical_deviations) < 0.01 * np.sqrt(xyz[0] ** 2 + xyz[1] ** 2) + 0.1
    return int(np.cumsum(near - 0.6).argmax()) + 1


def tracked_sample(xyz: np.ndarray, rows: np.ndarray, size: int = TRACKED_POINTS) -> np.ndarray:
    sample = np.arange(0, len(rows), len(rows) // (size * len(rows) // max(int(np.count_nonzero(rows >= 0)), 1)) | 1)
    return sample[(rows[sample] >= 0) & (np.abs(xyz[0, sample]) + np.abs(xyz[1, sample]) > NEAREST_TRACKED)]


def _sighting(
    model: Calibration, profile: EncoderProfile, measured: np.ndarray, rows: np.ndarray, motion: Motion | None
) -> Measurements | None:
    if rows.max() < 0:
        return None
    located = locate(model, measured, rows)
    firings = find_firings(model, profile.keying, rows, located.azimuths, located.ranges)
    return Measurements(measured, rows, located, firings, motion)


def _rows(model: Calibration, profile: EncoderProfile, measured: np.ndarray, guessed: np.ndarray | None) -> np.ndarray:
    if profile.keying.key == Key.INDEX:
        returns = returns_of(measured)
        if profile.time_source or model.mount is not None:  # no return is then only near (0, 0, 0)
            returns &= np.abs(measured).sum(axis=0) > 30 * profile.reach
        return np.where(returns, organised(model, profile.keying, measured.shape[1])[0], np.int32(-1))
    if guessed is None or (profile.reach < 3e-3 and not profile.leading):
        return nearest_cones(cones_of(model), measured, profile.reach)
    near = np.abs(locate(model, measured, guessed).vertical_deviations) < 5 * profile.reach
    return np.where(near, guessed, np.int32(-1))


def _across_seam(
    model: Calibration, profile: EncoderProfile, motion: Motion, xyz: np.ndarray, moments: np.ndarray
) -> np.ndarray:
    """The measured points. Near the seam a point has two possible moments, and the cones tell which is right."""
    measured, moments = motion.deskew(xyz, moments)
    near = np.flatnonzero(np.abs(moments) > 0.45)
    here = measured.take(near, axis=1)
    there, later = motion.deskew(xyz.take(near, axis=1), moments[near] - np.sign(moments[near]))

    def misfit(points: np.ndarray, when: np.ndarray) -> np.ndarray:
        off_grid = np.abs(points * model.decimals - np.rint(points * model.decimals)).sum(axis=0)
        return 4 * (np.abs(when) > 0.50001) + 2 * (nearest_cones(cones_of(model), points, profile.reach) < 0) + off_grid

    measured[:, near] = np.where(misfit(there, later) < misfit(here, moments[near]), there, here)
    return measured


def _known(model: Calibration, motion: Motion, measurements: Measurements, guessed: np.ndarray) -> np.ndarray:
    """The moment of each point that has a firing."""
    known, numbers = (
        firing_moments(motion.time_source, measurements.firings.azimuths, model.azimuth_steps),
        measurements.firings.numbers,
    )
    return np.where(numbers < 0, guessed, known.take(numbers, mode="clip"))


def sight(model: Calibration, profile: EncoderProfile, cloud: Cloud) -> Measurements | None:
    """None if no point lies on a ray."""
    if profile.keying.key == Key.INDEX and not is_organised(model, profile.keying, len(cloud)):
        profile = replace(profile, keying=replace(profile.keying, key=Key.AZIMUTH))
    xyz = unmounted(cloud.xyz, model.mount)
    if not profile.time_source:
        return _sighting(model, profile, xyz, _rows(model, profile, xyz, None), None)
    if profile.labeller:
        guessed = profile.labeller(cloud, returns_of(cloud.xyz))
    else:
        guessed = nearest_cones(cones_of(model), xyz, 5 * profile.reach)
    if profile.leading:
        guessed[leading_points(model, xyz, guessed) :] = -1
    sample = tracked_sample(xyz, guessed)
    if len(sample) < 64:
        return None
    motion = Motion(profile.time_source, np.zeros((2, 6)))
    stored = profile.time_source == TimeSource.STORED
    moments = (
        field_moments(cloud, profile.time_field)
        if stored
        else first_moments(xyz, guessed, profile.time_source, profile.keying.spin)
    )
    points, rows = xyz.take(sample, axis=1), guessed[sample]
    if profile.time_source == TimeSource.POINT_AZIMUTH:
        motion = track(model, motion, profile.on_steps, points, rows, moments[sample])
        measured = _across_seam(model, profile, motion, xyz, moments)
        return _sighting(model, profile, measured, _rows(model, profile, measured, guessed), motion)
    if stored or profile.keying.key == Key.AZIMUTH:  # otherwise the firings, and so the moments, need no motion
        motion = track(model, motion, profile.on_steps, points, rows, moments[sample])
    elif first := _sighting(model, profile, xyz, guessed, None):
        moments = _known(model, motion, first, moments)
        motion = track(model, motion, profile.on_steps, points, rows, moments[sample])
    measured = motion.deskew(xyz, moments)[0]
    if not (measurements := _sighting(model, profile, measured, _rows(model, profile, measured, guessed), motion)):
        return None
    if stored:  # from here on the moments are exactly the decoder's
        motion, moments = _ticked(motion, measurements, moments, model.rows, cloud.bound)
    else:
        moments = _known(model, motion, measurements, moments)
        motion = track(model, motion, profile.on_steps, points, rows, moments[sample])
    measured = motion.deskew(xyz, moments)[0]
    return replace(measurements, measured=measured, located=locate(model, measured, measurements.rows), motion=motion)
