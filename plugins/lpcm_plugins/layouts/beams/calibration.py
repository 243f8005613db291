"""The sensor model that a file stores (spec/beams.md, "The calibration").

Each laser sweeps a cone about the sensor's z axis. The sensor reports whole numbers of range units and of azimuth
steps, so its points lie on a lattice on each cone. The model holds the cones, the lattices, the order in which the
driver lists the lasers, and how the driver rounded as it made coordinates.
"""

import functools
from dataclasses import dataclass, field, replace
from enum import IntFlag

import numpy as np

from lpcm_core.errors import require
from lpcm_core.kit import limits
from lpcm_core.kit.wire import Cursor, Packer

# Indices into the first axis of `Calibration.lasers`.
COS, SIN = 0, 1  # of the elevation
RADIAL, HEIGHT, SIDE = 2, 3, 4  # where the ray starts, in metres: along its azimuth, up, and to its left
PHASE = 5  # added to the firing's azimuth, in azimuth steps
OFFSET = 6  # added to the range, in range units
CONSTANTS = 7
STAGGER = CONSTANTS  # follows them in `Calibration.by_laser`

# The bits of `Calibration.axes`.
QUARTER_TURN, HALF_TURN = 1, 2  # together, the angle from the x axis to azimuth 0
CLOCKWISE = 4  # the azimuth grows clockwise, seen from above

# The format's limits.
MOST_STEPS = 1 << 24  # of azimuth in one turn
MOST_RANGE_STRIDE = 1 << 20
STAGGER_LIMIT = 1 << 24
LARGEST_CONSTANT = 1e9  # of a laser or of the mount
LEAST_COSINE = 1e-6  # a cone's slope is divided by it

FLOAT64_BYTES = 8


class Float32Rounding(IntFlag):
    """Which intermediate values the driver rounded to float32. Rounding the same ones gives its very bits."""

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
    """All that encoder and decoder both know of a sensor. Each laser is one row of the grid."""

    lasers: np.ndarray  # (CONSTANTS, rows) float64, by falling elevation
    range_unit: float  # metres
    range_stride: int  # units between the ranges that the sensor gives; 0 if they are on no lattice
    azimuth_steps: int  # in one turn
    degrees: float  # in one azimuth step
    axes: int = 0  # the convention for the azimuth: QUARTER_TURN, HALF_TURN and CLOCKWISE
    float32_rounding: Float32Rounding = Float32Rounding(0)  # noqa: RUF009
    decimals: float = 0.0  # coordinates were rounded to 1 / decimals metres; 0 if they were not
    mount: np.ndarray | None = None  # 3 x 4: the sensor's pose in the cloud's frame
    sequence: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))  # the rows, in point order
    groups: tuple[int, ...] = ()  # the sizes of the runs of `sequence` that go through all the firings together
    # The column of each row's first firing. The lasers of one firing may point in different directions, and shifting
    # the rows puts rays of like azimuth in one column, where they predict each other.
    staggers: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))

    @property
    def rows(self) -> int:
        return self.lasers.shape[1]

    @property
    def handedness(self) -> int:
        """1 if the azimuth grows from x towards y, and -1 if it grows the other way."""
        return -1 if self.axes & CLOCKWISE else 1

    @property
    def quarter_turns(self) -> int:
        """From the x axis to azimuth 0."""
        return self.axes & (QUARTER_TURN | HALF_TURN)

    @functools.cached_property
    def by_laser(self) -> np.ndarray:
        """(rows, 8) float64: each laser's constants and its stagger, which fill one vector."""
        table = np.zeros((self.rows, CONSTANTS + 1))
        table[:, :CONSTANTS] = self.lasers.T
        table[: len(self.staggers), STAGGER] = self.staggers  # the fit finds them last
        return table

    def with_constant(self, constant: int, values: np.ndarray | float) -> Calibration:
        """With other values of one of the lasers' constants."""
        lasers = self.lasers.copy()
        lasers[constant] = values
        return replace(self, lasers=lasers)

    def by_row(self, by_firing: np.ndarray) -> np.ndarray:
        """Spread a (columns,) value for each firing over the (rows, columns) cells, minding the staggers."""
        columns = len(by_firing)
        rotations = np.lib.stride_tricks.sliding_window_view(np.tile(by_firing, 2), columns)
        return rotations[-self.staggers % columns]

    def grouped(self) -> list[np.ndarray]:
        """The rows of each group, in point order."""
        return np.split(self.sequence, np.cumsum(self.groups)[:-1])

    def pack(self) -> bytes:
        packer = Packer()
        packer.count(self.rows).count(self.range_stride).count(self.azimuth_steps)
        packer.count(self.axes).count(self.float32_rounding)
        packer.count(len(self.groups))
        for size in self.groups:
            packer.count(size)
        packer.reals([self.range_unit, self.degrees, self.decimals])
        if self.mount is None:
            packer.count(0)
        else:
            packer.count(1).reals(self.mount.ravel())
        packer.integers(np.diff(self.sequence, prepend=0))
        packer.integers(self.staggers)
        return bytes(packer) + _pack_lasers(self.lasers)

    @classmethod
    def unpack(cls, data: bytes) -> Calibration:
        """Raises `DamagedError` for a model that the format does not allow."""
        cursor = Cursor(data)
        rows = cursor.count(limits.GRID_ROWS)
        range_stride = cursor.count(MOST_RANGE_STRIDE)
        azimuth_steps = cursor.count(MOST_STEPS)
        axes = cursor.count(QUARTER_TURN | HALF_TURN | CLOCKWISE)
        float32_rounding = Float32Rounding(cursor.count(sum(Float32Rounding)))
        group_count = cursor.count(rows)
        groups = tuple(cursor.count(rows) for _ in range(group_count))
        range_unit, degrees, decimals = cursor.reals(3)
        mounted = cursor.count(1)
        mount = np.reshape(cursor.reals(12), (3, 4)) if mounted else None
        sequence = np.cumsum(cursor.integers(rows), dtype=np.int64)
        staggers = np.array(cursor.integers(rows), np.int64)
        lasers = _unpack_lasers(cursor, rows)

        each_row_once = sorted(sequence) == list(range(rows))
        require(rows > 0 and each_row_once and sum(groups) == rows, "a sensor's lasers are out of order")
        constants_in_range = (np.abs(lasers) <= LARGEST_CONSTANT).all()
        require(constants_in_range and np.abs(staggers).max() < STAGGER_LIMIT, "a laser is out of range")
        require((lasers[COS] >= LEAST_COSINE).all(), "a laser points along the axis")
        steps_fill_a_turn = 359 < degrees * azimuth_steps < 361
        require(1e-9 <= range_unit <= 1e3 and steps_fill_a_turn, "a sensor's steps are out of range")
        require(decimals == 0 or 1 <= decimals <= 1e9, "a sensor's decimals are out of range")
        require(mount is None or np.abs(mount).max() <= LARGEST_CONSTANT, "a sensor's mount is out of range")

        return cls(
            lasers=lasers,
            range_unit=range_unit,
            range_stride=range_stride,
            azimuth_steps=azimuth_steps,
            degrees=degrees,
            axes=axes,
            float32_rounding=float32_rounding,
            decimals=decimals,
            mount=mount,
            sequence=sequence.astype(np.int32),
            groups=groups,
            staggers=staggers.astype(np.int32),
        )


def cones_of(model: Calibration) -> np.ndarray:
    """(2, rows): each cone's slope and intercept. Its z in metres is `slope * distance from the axis + intercept`."""
    slopes = model.lasers[SIN] / model.lasers[COS]
    intercepts = model.lasers[HEIGHT] - model.lasers[RADIAL] * slopes
    return np.array([slopes, intercepts])


def _pack_lasers(lasers: np.ndarray) -> bytes:
    """A byte shuffle: the lasers' bytes of like significance lie side by side, where Deflate finds their repeats."""
    by_laser = lasers.astype("<f8").view(np.uint8).reshape(CONSTANTS, -1, FLOAT64_BYTES)
    return by_laser.swapaxes(1, 2).tobytes()


def _unpack_lasers(cursor: Cursor, rows: int) -> np.ndarray:
    shuffled = np.frombuffer(cursor.take(CONSTANTS * FLOAT64_BYTES * rows), np.uint8)
    by_laser = shuffled.reshape(CONSTANTS, FLOAT64_BYTES, rows).swapaxes(1, 2).copy()
    return by_laser.view("<f8")[..., 0].astype(np.float64)
