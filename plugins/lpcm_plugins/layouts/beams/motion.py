"""Motion compensation with a constant-velocity model (spec/beams.md, "Motion").

Some sources move each point by the sensor's pose at the time it was measured, which takes it off its ray. An encoder
undoes that, or *deskews*, and a decoder does it again.

A point's *sweep time* is in sweeps. The pose at time t is `start + t * rate`, where each of the two has six terms: a
rotation vector in radians, then a translation in metres. Points are (3, N) float64 metres.
"""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from lpcm_core.errors import require
from lpcm_core.kit.jit import inline, kernel
from lpcm_core.kit.moving import load_points, posed, store_points
from lpcm_core.kit.vectors import LANES, WIDE_LANES, Vector, bits_of, load_tail, load_wide, store_tail
from lpcm_core.kit.wire import Cursor, Packer

from ...trigonometry import atan2

RATE, START = 0, 1  # the rows of `Motion.terms`
POSE_TERMS = 6
LARGEST_TERM = 1e3  # the format's limit
BLOCK = 512  # points that stay in the cache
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

    def applied(self, xyz: np.ndarray, sweep_times: np.ndarray) -> np.ndarray:
        """The points after the pose at each one's time."""
        moved = np.empty_like(xyz)
        _move(xyz, sweep_times, self.terms, moved)
        return moved

    def deskew(self, xyz: np.ndarray, sweep_times: np.ndarray, type: Any = np.float64) -> tuple[np.ndarray, np.ndarray]:
        """The points as they were measured, and their sweep times, computed in floats of some type.

        By POINT_AZIMUTH the times follow from the measured points. Those given are then only a first guess, which
        picks the side of the seam where the sweep's end meets its start.
        """
        rounds = DESKEW_ROUNDS if self.time_source == TimeSource.POINT_AZIMUTH else 0
        measured, sweep_times = np.empty(xyz.shape, type), sweep_times.astype(type, copy=bool(rounds))
        _deskew(xyz, sweep_times, self.terms.astype(type), rounds, measured)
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


def azimuth_turns(xyz: np.ndarray, type: Any = np.float64) -> np.ndarray:
    """Each point's angle from x towards y, in turns from -1/2 to 1/2, computed in floats of some type."""
    turns = np.empty(xyz.shape[1], type)
    _azimuth_turns(np.ascontiguousarray(xyz), turns)
    return turns


def unmounted(xyz: np.ndarray, mount: np.ndarray | None) -> np.ndarray:
    """Points in the sensor's frame, given its 3 x 4 pose in theirs. (0, 0, 0) stands for no return, so it stays."""
    if mount is None:
        return xyz
    inverse_rotation = mount[:, :3].T
    inverse_translation = -(inverse_rotation * mount[:, 3]).sum(axis=1)
    moved = posed(xyz, np.column_stack([inverse_rotation, inverse_translation]))
    _keep_zeros(np.ascontiguousarray(xyz), moved)
    return moved


@kernel
def _keep_zeros(xyz: np.ndarray, moved: np.ndarray) -> None:
    """Put each of the (3, N) `moved` points back that was (0, 0, 0)."""
    x, y, z = xyz[0], xyz[1], xyz[2]
    for i in range(0, len(x), LANES):
        if bits_of(load_tail(x, i) == 0):
            for point in range(i, min(i + LANES, len(x))):
                if x[point] == 0 and y[point] == 0 and z[point] == 0:
                    moved[:, point] = 0


@inline
def _turns(x: Vector, y: Vector) -> Vector:
    return atan2(y, x) * (0.5 / math.pi)


@kernel
def _azimuth_turns(xyz: np.ndarray, turns: np.ndarray) -> None:
    """Fill the (N,) `turns` from the (3, N) `xyz`."""
    x, y = xyz[0], xyz[1]
    for i in range(0, len(turns), WIDE_LANES):
        store_tail(turns, i, _turns(load_wide(x, i).astype(turns.dtype), load_wide(y, i).astype(turns.dtype)))


type Triple = tuple[Vector, Vector, Vector]


@inline
def _terms_at(terms: np.ndarray, first: int, t: Vector) -> Triple:
    """Three terms of the pose at some times."""
    rate, start = terms[RATE], terms[START]
    return (
        start[first] + t * rate[first],
        start[first + 1] + t * rate[first + 1],
        start[first + 2] + t * rate[first + 2],
    )


@inline
def _rotated(point: Triple, rotation: Triple, forwards: bool) -> Triple:
    """Rodrigues' formula for a rotation vector, or if not `forwards` its opposite.

    Its two factors are Taylor series in the squared angle, which give the same bits on every machine.
    """
    (x, y, z), (a, b, c) = point, rotation
    u = a * a + b * b + c * c
    sine_factor = 1 + u * (-1 / 6 + u * (1 / 120 + u * (-1 / 5040)))  # sin(angle) / angle
    cosine_factor = 1 / 2 + u * (-1 / 24 + u * (1 / 720 + u * (-1 / 40320)))  # (1 - cos(angle)) / angle^2
    sine_factor = sine_factor if forwards else -sine_factor
    cross_x, cross_y, cross_z = b * z - c * y, c * x - a * z, a * y - b * x
    return (
        x + (sine_factor * cross_x + cosine_factor * (b * cross_z - c * cross_y)),
        y + (sine_factor * cross_y + cosine_factor * (c * cross_x - a * cross_z)),
        z + (sine_factor * cross_z + cosine_factor * (a * cross_y - b * cross_x)),
    )


@kernel
def _move(xyz: np.ndarray, sweep_times: np.ndarray, terms: np.ndarray, moved: np.ndarray) -> None:
    """Apply to each of the (3, N) `xyz` the pose that the (2, 6) `terms` give at its sweep time."""
    for i in range(0, len(sweep_times), LANES):
        t = load_tail(sweep_times, i)
        x, y, z = _rotated(load_points(xyz, i, moved), _terms_at(terms, 0, t), True)
        dx, dy, dz = _terms_at(terms, 3, t)
        store_points(moved, i, (x + dx, y + dy, z + dz))


@kernel
def _deskew(xyz: np.ndarray, sweep_times: np.ndarray, terms: np.ndarray, rounds: int, measured: np.ndarray) -> None:
    """Undo that pose. In each of so many `rounds` the times become the azimuths that were found, and it is done again.

    A round goes over a block of points before the next starts, since it is one long chain for each vector.
    """
    for start in range(0, len(sweep_times), BLOCK):
        stop = min(start + BLOCK, len(sweep_times))
        for round in range(rounds + 1):
            for i in range(start, stop if round else start, WIDE_LANES):
                turns = _turns(load_wide(measured[0], i), load_wide(measured[1], i))
                store_tail(sweep_times, i, turns + np.rint(load_wide(sweep_times, i) - turns))
            for i in range(start, stop, LANES):
                t = load_tail(sweep_times, i)
                (x, y, z), (dx, dy, dz) = load_points(xyz, i, measured), _terms_at(terms, 3, t)
                store_points(measured, i, _rotated((x - dx, y - dy, z - dz), _terms_at(terms, 0, t), False))
