"""Motion compensation with a constant-velocity model (spec/beams.md, "Motion").

Some sources move each point by the sensor's pose at the time it was measured, which takes it off its ray. An encoder
undoes that, or *deskews*, and a decoder does it again.

A point's *sweep time* is in sweeps. The pose at time t is `start + t * rate`, where each of the two has six terms: a
rotation vector in radians, then a translation in metres. Points are (3, N) float64 metres.
"""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from lpcm_core.errors import require
from lpcm_core.kit.jit import inline, kernel
from lpcm_core.kit.moving import posed
from lpcm_core.kit.wire import Cursor, Packer

from ...trigonometry import atan2

RATE, START = 0, 1  # the rows of `Motion.terms`
POSE_TERMS = 6
LARGEST_TERM = 1e3  # the format's limit
DESKEW_ROUNDS = 3  # of fixed-point iteration, where a point's time depends on where it was measured


class TimeSource(IntEnum):
    """What tells a point's sweep time."""

    NONE = 0  # there is no motion
    POINT_AZIMUTH = 1  # in turns, from -1/2 to 1/2
    FIRING_AZIMUTH = 2  # in turns, from the first firing
    FIRING_NUMBER = 3  # over the number of firings
    STORED = 4  # a term for its firing and one for its row, which the encoder took from a field


@dataclass(frozen=True, eq=False)
class Motion:
    """The sensor's motion during one scan."""

    time_source: TimeSource
    terms: np.ndarray  # (2, POSE_TERMS): the change over one sweep, and the pose at time 0
    ticks: np.ndarray | None = None  # for STORED: (columns + rows,) int32, the firings' times and then the rows'
    tick: float = 0.0  # for STORED: the sweeps in one tick

    @classmethod
    def still(cls, time_source: TimeSource) -> Motion:
        return cls(time_source, np.zeros((2, POSE_TERMS)))

    def changed(self, change: np.ndarray) -> Motion:
        """With a flat change added to its terms."""
        return Motion(self.time_source, self.terms + change.reshape(2, POSE_TERMS))

    def applied(self, xyz: np.ndarray, sweep_times: np.ndarray, forwards: bool = True) -> np.ndarray:
        """The points after the pose at each one's time, or if not `forwards` after its inverse."""
        moved = np.empty_like(xyz)
        _move(xyz, sweep_times, self.terms, forwards, moved)
        return moved

    def deskew(self, xyz: np.ndarray, sweep_times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points as they were measured, and their sweep times.

        By POINT_AZIMUTH the times follow from the measured points. Those given are then only a first guess, which
        picks the side of the seam where the sweep's end meets its start.
        """
        measured = self.applied(xyz, sweep_times, forwards=False)
        if self.time_source == TimeSource.POINT_AZIMUTH:
            for _ in range(DESKEW_ROUNDS):
                sweep_times = azimuth_turns(measured, near=sweep_times)
                measured = self.applied(xyz, sweep_times, forwards=False)
        return measured, sweep_times

    def pack(self, packer: Packer) -> None:
        """Append all but the time source and the ticks, which have their own places in the head."""
        stored = self.terms if self.terms[START].any() else self.terms[:START]
        packer.count(len(stored)).reals(stored.ravel())
        if self.time_source == TimeSource.STORED:
            packer.reals([self.tick])

    @classmethod
    def unpack(cls, time_source: TimeSource, cursor: Cursor) -> Motion:
        stored = cursor.reals(POSE_TERMS * cursor.count(2))
        terms = np.zeros(2 * POSE_TERMS)
        terms[: len(stored)] = stored
        tick = cursor.real() if time_source == TimeSource.STORED else 0.0
        require(np.abs(terms).max() <= LARGEST_TERM and abs(tick) <= 1, "a scan's motion is out of range")
        return cls(time_source, terms.reshape(2, POSE_TERMS), tick=tick)


def firing_sweep_times(time_source: TimeSource, firings: np.ndarray, azimuth_steps: int) -> np.ndarray:
    """Each firing's time by FIRING_NUMBER or FIRING_AZIMUTH. `firings` is their (columns,) azimuths in steps."""
    if time_source == TimeSource.FIRING_NUMBER:
        return np.arange(len(firings)) / len(firings)
    return np.abs(firings.astype(np.int64) - firings[0]) / azimuth_steps


def azimuth_turns(xyz: np.ndarray, near: np.ndarray | None = None) -> np.ndarray:
    """Each point's angle from x towards y, in turns: from -1/2 to 1/2, or within half a turn of its `near`."""
    turns = np.empty(xyz.shape[1])
    _azimuth_turns(xyz, np.empty(0) if near is None else near, turns)
    return turns


def unmounted(xyz: np.ndarray, mount: np.ndarray | None) -> np.ndarray:
    """Points in the sensor's frame, given its 3 x 4 pose in theirs. (0, 0, 0) stands for no return, so it stays."""
    if mount is None:
        return xyz
    inverse_rotation = mount[:, :3].T
    inverse_translation = -(inverse_rotation * mount[:, 3]).sum(axis=1)
    moved = posed(xyz, np.column_stack([inverse_rotation, inverse_translation]))
    no_returns = np.flatnonzero((xyz[0] == 0) & (xyz[1] == 0) & (xyz[2] == 0))
    moved[:, no_returns] = 0
    return moved


@kernel
def _azimuth_turns(xyz: np.ndarray, near: np.ndarray, turns: np.ndarray) -> None:
    """Fill the (N,) `turns` from the (3, N) `xyz`. `near` is (N,) turns, or empty."""
    x, y = xyz[0], xyz[1]
    for i in range(len(turns)):
        turns[i] = atan2(y[i], x[i]) * (0.5 / math.pi)
    for i in range(len(near)):
        turns[i] += np.rint(near[i] - turns[i])


@inline
def _rotated(x: float, y: float, z: float, a: float, b: float, c: float, forwards: bool) -> tuple[float, float, float]:
    """Rodrigues' formula for the point (x, y, z) and the rotation vector (a, b, c), or if not `forwards` its opposite.

    Its two factors are Taylor series in the squared angle, which give the same bits on every machine.
    """
    u = a * a + b * b + c * c
    sine_factor = 1 + u * (-1 / 6 + u * (1 / 120 + u * (-1 / 5040)))  # sin(angle) / angle
    cosine_factor = 1 / 2 + u * (-1 / 24 + u * (1 / 720 + u * (-1 / 40320)))  # (1 - cos(angle)) / angle^2
    sine_factor = sine_factor if forwards else -sine_factor
    cross_x, cross_y, cross_z = b * z - c * y, c * x - a * z, a * y - b * x
    x += sine_factor * cross_x + cosine_factor * (b * cross_z - c * cross_y)
    y += sine_factor * cross_y + cosine_factor * (c * cross_x - a * cross_z)
    z += sine_factor * cross_z + cosine_factor * (a * cross_y - b * cross_x)
    return x, y, z


@kernel
def _move(xyz: np.ndarray, sweep_times: np.ndarray, terms: np.ndarray, forwards: bool, moved: np.ndarray) -> None:
    """Apply or undo, for each of the (3, N) `xyz`, the pose that the (2, 6) `terms` give at its sweep time."""
    # The terms are read before the loop, since for all the compiler knows a store to `moved` could change them.
    rate, start = terms[RATE], terms[START]
    rate_a, rate_b, rate_c = rate[0], rate[1], rate[2]
    rate_x, rate_y, rate_z = rate[3], rate[4], rate[5]
    start_a, start_b, start_c = start[0], start[1], start[2]
    start_x, start_y, start_z = start[3], start[4], start[5]
    xs, ys, zs = xyz[0], xyz[1], xyz[2]
    new_xs, new_ys, new_zs = moved[0], moved[1], moved[2]
    for i in range(len(sweep_times)):
        t = sweep_times[i]
        a, b, c = start_a + t * rate_a, start_b + t * rate_b, start_c + t * rate_c
        dx, dy, dz = start_x + t * rate_x, start_y + t * rate_y, start_z + t * rate_z
        x, y, z = (xs[i], ys[i], zs[i]) if forwards else (xs[i] - dx, ys[i] - dy, zs[i] - dz)
        x, y, z = _rotated(x, y, z, a, b, c, forwards)
        new_xs[i], new_ys[i], new_zs[i] = (x + dx, y + dy, z + dz) if forwards else (x, y, z)
