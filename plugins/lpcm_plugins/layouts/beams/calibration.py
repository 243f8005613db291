"""The sensor model that a file stores: a cone for each laser, the lattices on them, and the driver's rounding."""

from dataclasses import dataclass, field
from enum import IntFlag

import numpy as np

from lpcm_core.errors import require
from lpcm_core.kit import limits
from lpcm_core.kit.wire import Cursor, Packer

# The rows of `Calibration.lasers`.
COS, SIN = 0, 1  # of the elevation
RADIAL, HEIGHT, SIDE = 2, 3, 4  # where the ray starts, in metres: along its azimuth, up, and to its left
PHASE = 5  # added to the firing's azimuth, in azimuth steps
OFFSET = 6  # added to the range, in range units
CONSTANTS = 7

MOST_STEPS = 1 << 24  # of azimuth in one turn


class Float32Rounding(IntFlag):
    """Which intermediate values the driver rounded to float32."""

    RANGE = 1
    DEGREES = 2
    RADIANS = 4
    SINES = 8
    HORIZONTAL = 16  # range times the cosine of the elevation
    PRODUCTS = 32  # each coordinate, before its offset is added
    DIRECTION_FIRST = 64  # not a rounding: the two cosines are multiplied before the range is
    DIRECTION = 128  # that product
    OFFSETS = 256  # the offset from the axis, along x and along y


@dataclass(frozen=True, eq=False)
class Calibration:
    lasers: np.ndarray  # (CONSTANTS, rows) float64, by falling elevation
    range_unit: float  # metres
    range_stride: int  # units between the ranges that the sensor gives; 0 if they are on no lattice
    azimuth_steps: int  # azimuth steps
    degrees: float  # in one azimuth step
    axes: int = 0  # bits 0 and 1: quarter turns from the x axis to azimuth 0; bit 2: azimuth runs clockwise
    float32_rounding: Float32Rounding = Float32Rounding(0)  # noqa: RUF009
    decimals: float = 0.0  # coordinates were rounded to 1 / decimals metres; 0 if they were not
    mount: np.ndarray | None = None  # 3 x 4: the sensor's pose in the cloud's frame
    sequence: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))  # the rows, in point order
    groups: tuple[int, ...] = ()  # the sizes of the runs of `sequence` that go through all the firings together
    staggers: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))  # each row's first column

    @property
    def rows(self) -> int:
        return self.lasers.shape[1]

    @property
    def handedness(self) -> int:
        return -1 if self.axes & 4 else 1

    def by_row(self, by_firing: np.ndarray) -> np.ndarray:
        """(rows, columns): the value of each cell's firing."""
        twice = np.lib.stride_tricks.sliding_window_view(np.tile(by_firing, 2), len(by_firing))
        return twice[-self.staggers % len(by_firing)]

    def grouped(self) -> list[np.ndarray]:
        return np.split(self.sequence, np.cumsum(self.groups)[:-1])

    def pack(self) -> bytes:
        packer = Packer()
        for count in (
            self.rows,
            self.range_stride,
            self.azimuth_steps,
            self.axes,
            self.float32_rounding,
            len(self.groups),
            *self.groups,
        ):
            packer.count(int(count))
        packer.reals([self.range_unit, self.degrees, self.decimals])
        packer.count(self.mount is not None).reals([] if self.mount is None else self.mount.ravel())
        packer.integers(np.diff(self.sequence, prepend=0)).integers(self.staggers)
        # Like bytes side by side, for Deflate's sake.
        return (
            bytes(packer) + self.lasers.astype("<f8").view(np.uint8).reshape(CONSTANTS, -1, 8).swapaxes(1, 2).tobytes()
        )

    @classmethod
    def unpack(cls, data: bytes) -> Calibration:
        cursor = Cursor(data)
        rows, stride, azimuth_steps = cursor.count(limits.GRID_ROWS), cursor.count(1 << 20), cursor.count(MOST_STEPS)
        axes, float32_rounding = cursor.count(7), Float32Rounding(cursor.count(511))
        groups = tuple(cursor.count(rows) for _ in range(cursor.count(rows)))
        unit, degrees, decimals = cursor.reals(3)
        mount = np.reshape(cursor.reals(12), (3, 4)) if cursor.count(1) else None
        sequence, staggers = np.cumsum(cursor.integers(rows), dtype=np.int64), np.array(cursor.integers(rows), np.int64)
        shuffled = np.frombuffer(cursor.take(8 * CONSTANTS * rows), np.uint8).reshape(CONSTANTS, 8, rows)
        lasers = shuffled.swapaxes(1, 2).copy().view("<f8")[..., 0].astype(np.float64)
        require(sorted(sequence) == list(range(rows)) and sum(groups) == rows > 0, "a sensor's lasers are out of order")
        require((np.abs(lasers) <= 1e9).all() and np.abs(staggers).max() < 1 << 24, "a laser is out of range")
        require((lasers[COS] >= 1e-6).all(), "a laser points along the axis")
        require(1e-9 <= unit <= 1e3 and 359 < degrees * azimuth_steps < 361, "a sensor's steps are out of range")
        require(decimals == 0 or 1 <= decimals <= 1e9, "a sensor's decimals are out of range")
        require(mount is None or np.abs(mount).max() <= 1e9, "a sensor's mount is out of range")
        order = (sequence.astype(np.int32), groups, staggers.astype(np.int32))
        return cls(lasers, unit, stride, azimuth_steps, degrees, axes, float32_rounding, decimals, mount, *order)
