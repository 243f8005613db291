"""From a cell's integers to its point (spec/beams.md, "Casting").

This is the conversion from spherical to Cartesian coordinates that the sensor's driver made, with float32 roundings
in the driver's places, so that most points come out exact to the last bit. The format fixes every operation and its
order. Encoder and decoder both cast, so the encoder knows what is left to correct.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lpcm_core.kit.jit import inline, kernel

from ...trigonometry import sincos
from .calibration import (
    CLOCKWISE,
    COS,
    HALF_TURN,
    HEIGHT,
    OFFSET,
    PHASE,
    QUARTER_TURN,
    RADIAL,
    SIDE,
    SIN,
    Calibration,
    Float32Rounding,
)

# The flags as plain integers, for the kernels.
RANGE = int(Float32Rounding.RANGE)
DEGREES = int(Float32Rounding.DEGREES)
RADIANS = int(Float32Rounding.RADIANS)
SINES = int(Float32Rounding.SINES)
HORIZONTAL = int(Float32Rounding.HORIZONTAL)
PRODUCTS = int(Float32Rounding.PRODUCTS)
DIRECTION_FIRST = int(Float32Rounding.DIRECTION_FIRST)
DIRECTION = int(Float32Rounding.DIRECTION)
OFFSETS = int(Float32Rounding.OFFSETS)


@dataclass(frozen=True, eq=False)
class Cells:
    """A scan's integers other than its ranges, and their steps.

    The deviations take a point off its ray. Each is a (layers, rows, columns) int32 plane, or None for zeros.
    """

    mask: np.ndarray  # (layers, rows, columns) bool: the cells that have a range
    firings: np.ndarray  # (columns,) int32: each firing's azimuth, in steps
    stride: float  # range units in one step of the ranges
    centre: float  # range units added to every range
    azimuth_deviations: np.ndarray | None = None  # azimuth steps beyond the firing's
    lateral_deviations: np.ndarray | None = None  # to the ray's left
    vertical_deviations: np.ndarray | None = None  # upwards, at right angles to the ray
    lateral_step_m: float = 0.0
    vertical_step_m: float = 0.0


class _Constants(NamedTuple):
    """What all cells share, from `Cells` and `Calibration`. A kernel can take a named tuple, but no dataclass."""

    stride: float
    centre: float
    lateral_step_m: float
    vertical_step_m: float
    range_unit: float
    azimuth_steps: float
    degrees: float
    rounding: int
    axes: int


class _Planes(NamedTuple):
    """Each is (layers * rows, columns), or one row of that. Deviations that are all zero have a single row."""

    mask: np.ndarray
    ranges: np.ndarray
    azimuth_deviations: np.ndarray
    lateral_deviations: np.ndarray
    vertical_deviations: np.ndarray


def cast(model: Calibration, cells: Cells, ranges: np.ndarray) -> np.ndarray:
    """Every cell's point, as (3, layers * rows * columns) metres in the sensor's frame.

    A cell outside the mask gets zeros with the signs of its ray.
    """
    columns = len(cells.firings)
    zeros = np.zeros(columns, np.int32)
    given = (cells.mask, ranges, cells.azimuth_deviations, cells.lateral_deviations, cells.vertical_deviations)
    planes = _Planes(*((zeros if plane is None else plane).reshape(-1, columns) for plane in given))
    constants = _Constants(  # always of the same types, so that the kernel is compiled once
        stride=float(cells.stride),
        centre=float(cells.centre),
        lateral_step_m=float(cells.lateral_step_m),
        vertical_step_m=float(cells.vertical_step_m),
        range_unit=float(model.range_unit),
        azimuth_steps=float(model.azimuth_steps),
        degrees=float(model.degrees),
        rounding=int(model.float32_rounding),
        axes=int(model.axes),
    )
    firings_twice = np.tile(cells.firings.astype(np.float64), 2)
    first_firings = -model.staggers % columns
    xyz = np.empty((3, *planes.mask.shape))
    _cast_rows(model.lasers.T.copy(), constants, firings_twice, first_firings, planes, xyz)
    return xyz.reshape(3, -1)


@kernel
def _cast_rows(
    lasers: np.ndarray,
    constants: _Constants,
    firings_twice: np.ndarray,
    first_firings: np.ndarray,
    planes: _Planes,
    xyz: np.ndarray,
) -> None:
    """Fill the (3, layers * rows, columns) `xyz`. `lasers` is (rows, CONSTANTS).

    `first_firings` is the firing in each row's column 0. `firings_twice` is the firings' azimuths twice over, so that
    each staggered row finds its own in one slice.
    """
    mask, ranges, azimuth, lateral, vertical = planes
    for i in range(len(mask)):
        row = i % len(lasers)
        line = _Planes(
            mask[i], ranges[i], azimuth[i % len(azimuth)], lateral[i % len(lateral)], vertical[i % len(vertical)]
        )
        firings = firings_twice[first_firings[row] :]
        _cast_row(lasers[row], constants, firings, line, xyz[0, i], xyz[1, i], xyz[2, i])


@inline
def _single(value: float, rounded: int) -> float:
    """`value`, rounded to float32 if the flag is not 0."""
    return np.float64(np.float32(value)) if rounded else value


@inline
def _heading(steps: float, constants: _Constants) -> tuple[float, float]:
    """The x and y of the level unit vector at an azimuth in steps."""
    rounding, axes = constants.rounding, constants.axes
    steps -= constants.azimuth_steps * np.floor(steps / constants.azimuth_steps)
    degrees = _single(steps * constants.degrees, rounding & DEGREES)
    radians = _single(degrees * (math.pi / 180), rounding & RADIANS)
    y, x = sincos(radians)
    y = _single(-y if axes & CLOCKWISE else y, rounding & SINES)
    x = _single(x, rounding & SINES)
    x, y = (-y, x) if axes & QUARTER_TURN else (x, y)
    x, y = (-x, -y) if axes & HALF_TURN else (x, y)
    return x, y


@inline
def _along_ray(
    range_m: float, cos: float, sin: float, heading_x: float, heading_y: float, rounding: int
) -> tuple[float, float, float]:
    """The vector in metres from a ray's start to its point. `cos` and `sin` are those of its elevation."""
    direction_first = rounding & DIRECTION_FIRST
    length = range_m if direction_first else _single(range_m * cos, rounding & HORIZONTAL)
    x = _single(cos * heading_x, rounding & DIRECTION) if direction_first else heading_x
    y = _single(cos * heading_y, rounding & DIRECTION) if direction_first else heading_y
    rounded = rounding & PRODUCTS
    return _single(length * x, rounded), _single(length * y, rounded), _single(range_m * sin, rounded)


@kernel
def _cast_row(
    laser: np.ndarray,
    constants: _Constants,
    firings: np.ndarray,
    line: _Planes,
    x: np.ndarray,
    y: np.ndarray,
    z: np.ndarray,
) -> None:
    """Fill one row's (columns,) `x`, `y` and `z`, in metres. `firings` has each column's azimuth in steps."""
    mask, ranges, azimuth_deviations, lateral_deviations, vertical_deviations = line
    rounding = constants.rounding
    cos, sin = laser[COS], laser[SIN]
    radial, height, side = laser[RADIAL], laser[HEIGHT], laser[SIDE]
    phase, offset = laser[PHASE], laser[OFFSET] + constants.centre
    for j in range(len(x)):
        range_m = _single((ranges[j] * constants.stride + offset) * constants.range_unit, rounding & RANGE)
        heading_x, heading_y = _heading((firings[j] + azimuth_deviations[j]) + phase, constants)
        along_x, along_y, along_z = _along_ray(range_m, cos, sin, heading_x, heading_y, rounding)

        # The ray's start, shifted by the deviations.
        vertical_m = vertical_deviations[j] * constants.vertical_step_m
        outward = radial - vertical_m * sin
        leftward = side + lateral_deviations[j] * constants.lateral_step_m
        start_x = _single(outward * heading_x - leftward * heading_y, rounding & OFFSETS)
        start_y = _single(outward * heading_y + leftward * heading_x, rounding & OFFSETS)
        start_z = height + vertical_m * cos

        point_x, point_y, point_z = along_x + start_x, along_y + start_y, along_z + start_z
        x[j] = point_x if mask[j] else 0 * heading_x
        y[j] = point_y if mask[j] else 0 * heading_y
        z[j] = point_z if mask[j] else 0 * sin
