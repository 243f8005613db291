"""Finds what the sensor measured: each point's laser, firing, range and azimuth.

For a still scan that is one pass. For a motion-compensated one, `moved.py` first finds the motion.
"""

import functools
from dataclasses import dataclass

import numpy as np

from lpcm_core.kit.jit import kernel

from ..calibration import Calibration, cones_of
from ..motion import Motion
from .firings import Firings, Key, find_firings, organised
from .labels import is_return
from .locating import SphericalPoints, locate, nearest_cones
from .no_returns import sample_without_range
from .profile import EncoderProfile

ORIGIN_REACHES = 30  # once moved, a point with no return lies within so many of the origin


@dataclass(frozen=True, eq=False)
class Measurements:
    measured: np.ndarray  # (3, N): the points in the sensor's frame, with the motion undone
    rows: np.ndarray  # -1 for a point that is on no ray
    spherical: SphericalPoints
    firings: Firings
    motion: Motion | None

    @functools.cached_property
    def some_without_range(self) -> np.ndarray:
        return sample_without_range(self.rows)


def measure(
    model: Calibration, profile: EncoderProfile, measured: np.ndarray, rows: np.ndarray, motion: Motion | None = None
) -> Measurements | None:
    """Of points in the sensor's frame, given their rows. None if no point has one."""
    if rows.max() < 0:
        return None
    spherical = locate(model, measured, rows, profile.floats(model))
    return Measurements(measured, rows, spherical, find_firings(model, profile.keying, rows, spherical), motion)


def find_rows(model: Calibration, profile: EncoderProfile, measured: np.ndarray) -> np.ndarray:
    """Each measured point's laser, or -1: by its index, or by the nearest cone."""
    if profile.keying.key != Key.INDEX:
        return nearest_cones(cones_of(model), measured, profile.reach_m)
    is_moved = profile.time_source or model.mount is not None
    rows = np.empty(measured.shape[1], np.int32)
    by_index = organised(model, profile.keying, len(rows)).rows
    _rows_of_returns(measured, by_index, ORIGIN_REACHES * profile.reach_m if is_moved else 0.0, rows)
    return rows


@kernel
def _rows_of_returns(xyz: np.ndarray, by_index: np.ndarray, nearest_m: float, rows: np.ndarray) -> None:
    """Fill `rows` with those `by_index`, and with -1 for each point that is no return."""
    x, y, z = xyz[0], xyz[1], xyz[2]
    for i in range(len(rows)):
        is_away = abs(x[i]) + abs(y[i]) + abs(z[i]) > nearest_m
        rows[i] = by_index[i] | (np.int32(is_return(x[i], y[i], z[i]) & is_away) - 1)
