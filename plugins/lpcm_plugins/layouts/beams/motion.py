"""Motion compensation: each point was moved by the sensor's pose at its moment of the sweep."""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from lpcm_core.errors import require
from lpcm_core.kit.jit import kernel
from lpcm_core.kit.moving import posed
from lpcm_core.kit.wire import Cursor, Packer

from ...trigonometry import atan2


class TimeSource(IntEnum):
    """What tells a point's moment."""

    NONE = 0
    POINT_AZIMUTH = 1  # in turns, from -1/2 to 1/2
    FIRING_AZIMUTH = 2  # in turns, from the first firing
    FIRING_NUMBER = 3  # over the number of firings
    STORED = 4  # a term for its firing and one for its row, which the encoder took from a field


@kernel
def _move(xyz: np.ndarray, moments: np.ndarray, terms: np.ndarray, forwards: bool, out: np.ndarray) -> None:
    """Apply or undo the pose terms[1] + moment * terms[0]; each is a rotation vector and a translation."""
    wx, wy, wz, tx, ty, tz = terms[0, 0], terms[0, 1], terms[0, 2], terms[0, 3], terms[0, 4], terms[0, 5]
    wx0, wy0, wz0, tx0, ty0, tz0 = terms[1, 0], terms[1, 1], terms[1, 2], terms[1, 3], terms[1, 4], terms[1, 5]
    xs, ys, zs, new_x, new_y, new_z = xyz[0], xyz[1], xyz[2], out[0], out[1], out[2]
    for i in range(len(moments)):
        s = moments[i]
        a, b, c = wx0 + s * wx, wy0 + s * wy, wz0 + s * wz
        dx, dy, dz = tx0 + s * tx, ty0 + s * ty, tz0 + s * tz
        x, y, z = (xs[i], ys[i], zs[i]) if forwards else (xs[i] - dx, ys[i] - dy, zs[i] - dz)
        u = a * a + b * b + c * c  # Rodrigues' formula, as series in the angle squared
        first = 1 + u * (-1 / 6 + u * (1 / 120 + u * (-1 / 5040)))
        second = 1 / 2 + u * (-1 / 24 + u * (1 / 720 + u * (-1 / 40320)))
        first = first if forwards else -first
        cx, cy, cz = b * z - c * y, c * x - a * z, a * y - b * x
        x += first * cx + second * (b * cz - c * cy)
        y += first * cy + second * (c * cx - a * cz)
        z += first * cz + second * (a * cy - b * cx)
        new_x[i], new_y[i], new_z[i] = (x + dx, y + dy, z + dz) if forwards else (x, y, z)


@kernel
def _turns(xyz: np.ndarray, near: np.ndarray, out: np.ndarray) -> None:
    x, y = xyz[0], xyz[1]
    for i in range(len(out)):
        out[i] = atan2(y[i], x[i]) * (0.5 / math.pi)
    for i in range(len(near)):
        out[i] += np.rint(near[i] - out[i])


def azimuth_turns(xyz: np.ndarray, near: np.ndarray | None = None) -> np.ndarray:
    """From -1/2 to 1/2, or within half a turn of `near`."""
    _turns(xyz, np.empty(0) if near is None else near, turns := np.empty(xyz.shape[1]))
    return turns


@dataclass(frozen=True, eq=False)
class Motion:
    time_source: TimeSource
    terms: np.ndarray  # (2, 6): the change over one sweep, and the pose at moment 0
    ticks: np.ndarray | None = None  # for STORED: int32 terms of the firings and then of the rows
    tick: float = 0.0  # of a sweep

    def applied(self, xyz: np.ndarray, moments: np.ndarray, forwards: bool = True) -> np.ndarray:
        out = np.empty_like(xyz)
        _move(xyz, moments, self.terms, forwards, out)
        return out

    def deskew(self, xyz: np.ndarray, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points as measured, and their moments. By POINT_AZIMUTH, `moments` only picks the side of the seam."""
        measured = self.applied(xyz, moments, forwards=False)
        for _ in range(3 if self.time_source == TimeSource.POINT_AZIMUTH else 0):
            moments = azimuth_turns(measured, moments)
            measured = self.applied(xyz, moments, forwards=False)
        return measured, moments

    def pack(self, packer: Packer) -> None:
        stored = self.terms if self.terms[1].any() else self.terms[:1]
        packer.count(len(stored)).reals(stored.ravel()).reals([self.tick] * (self.time_source == TimeSource.STORED))

    @classmethod
    def unpack(cls, time_source: TimeSource, cursor: Cursor) -> Motion:
        terms = np.zeros(12)
        stored = cursor.reals(6 * cursor.count(2))
        terms[: len(stored)] = stored
        tick = cursor.reals(1)[0] if time_source == TimeSource.STORED else 0.0
        require(np.abs(terms).max() <= 1e3 and abs(tick) <= 1, "a scan's motion is out of range")
        return cls(time_source, terms.reshape(2, 6), tick=tick)


def firing_moments(time_source: TimeSource, firings: np.ndarray, azimuth_steps: int) -> np.ndarray:
    if time_source == TimeSource.FIRING_NUMBER:
        return np.arange(len(firings)) / len(firings)
    return np.abs(firings.astype(np.int64) - firings[0]) / azimuth_steps


def unmounted(xyz: np.ndarray, mount: np.ndarray | None) -> np.ndarray:
    """Points in the sensor's frame. (0, 0, 0) stands for no return, so it stays."""
    if mount is None:
        return xyz
    back = mount[:, :3].T
    moved = posed(xyz, np.column_stack([back, -(back * mount[:, 3]).sum(axis=1)]))
    moved[:, np.flatnonzero((xyz[0] == 0) & (xyz[1] == 0) & (xyz[2] == 0))] = 0
    return moved
