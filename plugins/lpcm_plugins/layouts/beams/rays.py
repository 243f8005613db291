"""From a cell's integers to its point, and from a point to its place on a ray."""

import math
from dataclasses import dataclass

import numpy as np

from lpcm_core.kit import limits
from lpcm_core.kit.jit import i32, inline, kernel, u32

from ...trigonometry import atan2, sincos
from .calibration import CONSTANTS, COS, HEIGHT, OFFSET, PHASE, RADIAL, SIDE, SIN, Calibration, Float32Rounding

RANGE, DEGREES, RADIANS, SINES, HORIZONTAL, PRODUCTS, DIRECTION_FIRST, DIRECTION, OFFSETS = map(int, Float32Rounding)
RUN = 64
ROW_BITS = limits.GRID_ROWS - 1
BLOCK = 256  # points whose lasers' constants are gathered together, so that the arithmetic is vectorised


@dataclass(frozen=True, eq=False)
class Cells:
    """A scan's integers. Every plane is (layers, rows, columns) int32."""

    mask: np.ndarray
    firings: np.ndarray  # (columns,) int32: each firing's azimuth, in steps
    stride: float  # range units in one step of `ranges`
    centre: float  # range units added to every range
    turns: np.ndarray | None = None  # azimuth steps beyond the firing's
    lateral_deviations: np.ndarray | None = None  # departures from the ray, to its left
    vertical_deviations: np.ndarray | None = None  # and upwards
    side_step: float = 0.0  # metres
    lift_step: float = 0.0


@inline
def _single(value: float, rounded: int) -> float:
    return np.float64(np.float32(value)) if rounded else value


@kernel
def _cast_row(
    laser: np.ndarray,
    scalars: np.ndarray,
    switches: tuple[int, int],
    azimuths: np.ndarray,
    planes: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    xyz: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """The points of one row, in metres in the sensor's frame. Each line here is a line of the spec."""
    mask, ranges, turns, lateral_deviations, vertical_deviations = planes
    float32_rounding, axes = switches
    stride, centre, unit, azimuth_steps, degrees = scalars[0], scalars[1], scalars[2], scalars[3], scalars[4]
    side_step, lift_step = scalars[5], scalars[6]
    cos, sin, radial, height, side = laser[COS], laser[SIN], laser[RADIAL], laser[HEIGHT], laser[SIDE]
    phase, offset = laser[PHASE], laser[OFFSET] + centre
    x, y, z = xyz
    for j in range(len(x)):
        r = _single((ranges[j] * stride + offset) * unit, float32_rounding & RANGE)
        steps = (azimuths[j] + turns[j]) + phase
        steps -= azimuth_steps * np.floor(steps / azimuth_steps)
        s, c = sincos(
            _single(_single(steps * degrees, float32_rounding & DEGREES) * (math.pi / 180), float32_rounding & RADIANS)
        )
        s, c = _single(-s if axes & 4 else s, float32_rounding & SINES), _single(c, float32_rounding & SINES)
        c, s = (-s, c) if axes & 1 else (c, s)
        c, s = (-c, -s) if axes & 2 else (c, s)
        length = r if float32_rounding & DIRECTION_FIRST else _single(r * cos, float32_rounding & HORIZONTAL)
        along_x = _single(cos * c, float32_rounding & DIRECTION) if float32_rounding & DIRECTION_FIRST else c
        along_y = _single(cos * s, float32_rounding & DIRECTION) if float32_rounding & DIRECTION_FIRST else s
        lift = vertical_deviations[j] * lift_step
        out, left = radial - lift * sin, side + lateral_deviations[j] * side_step
        px = _single(length * along_x, float32_rounding & PRODUCTS) + _single(
            out * c - left * s, float32_rounding & OFFSETS
        )
        py = _single(length * along_y, float32_rounding & PRODUCTS) + _single(
            out * s + left * c, float32_rounding & OFFSETS
        )
        pz = _single(r * sin, float32_rounding & PRODUCTS) + (height + lift * cos)
        x[j] = px if mask[j] else 0 * c
        y[j] = py if mask[j] else 0 * s
        z[j] = pz if mask[j] else 0 * sin


@kernel
def _cast(
    lasers: np.ndarray,
    scalars: np.ndarray,
    switches: tuple[int, int],
    firings: np.ndarray,
    starts: np.ndarray,
    planes: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    xyz: np.ndarray,
) -> None:
    """Planes are (layers * rows, columns), or one row of zeros.

    `firings` is the table twice over, and a row's part begins at its start.
    """
    mask, ranges, turns, lateral_deviations, vertical_deviations = planes
    for i in range(len(mask)):
        row = i % len(lasers)
        lines = (
            mask[i],
            ranges[i],
            turns[i % len(turns)],
            lateral_deviations[i % len(lateral_deviations)],
            vertical_deviations[i % len(vertical_deviations)],
        )
        _cast_row(lasers[row], scalars, switches, firings[starts[row] :], lines, (xyz[0, i], xyz[1, i], xyz[2, i]))


def cast(model: Calibration, cells: Cells, ranges: np.ndarray) -> np.ndarray:
    """Every cell's point, as (3, cells) in the sensor's frame."""
    columns = len(cells.firings)
    given = (cells.mask, ranges, cells.turns, cells.lateral_deviations, cells.vertical_deviations)
    zeros = np.zeros(columns, np.int32)
    mask, ranges, turns, lateral_deviations, vertical_deviations = (
        (zeros if plane is None else plane).reshape(-1, columns) for plane in given
    )
    steps = (cells.stride, cells.centre, model.range_unit, model.azimuth_steps, model.degrees)
    scalars = np.array([*steps, cells.side_step, cells.lift_step])
    switches = (int(model.float32_rounding), model.axes)
    xyz = np.empty((3, *mask.shape))
    firings, starts = np.tile(cells.firings.astype(np.float64), 2), -model.staggers % columns
    _cast(
        model.lasers.T.copy(),
        scalars,
        switches,
        firings,
        starts,
        (mask, ranges, turns, lateral_deviations, vertical_deviations),
        xyz,
    )
    return xyz.reshape(3, -1)


@dataclass(frozen=True, eq=False)
class SphericalPoints:
    """Points on their lasers' cones, unrounded."""

    ranges: np.ndarray  # range units
    azimuths: np.ndarray  # the firing's, in steps
    vertical_deviations: np.ndarray  # metres above the cone


@kernel
def _locate(
    xyz: np.ndarray, rows: np.ndarray, lasers: np.ndarray, scalars: np.ndarray, work: np.ndarray, out: np.ndarray
) -> None:
    """`work` is (CONSTANTS, BLOCK). `out` is (3, N): range, azimuth and lift."""
    per_metre, per_radian, zero = scalars[0], scalars[1], scalars[2]
    cos, sin, radial, height, side, phase, offset = work[0], work[1], work[2], work[3], work[4], work[5], work[6]
    filled = -2  # the one laser whose constants fill `work`, if any
    for start in range(0, len(rows), BLOCK):
        stop = start + BLOCK
        block, x, y, z = rows[start:stop], xyz[0, start:stop], xyz[1, start:stop], xyz[2, start:stop]
        ranges, azimuths, vertical_deviations = out[0, start:stop], out[1, start:stop], out[2, start:stop]
        changes = 0
        for i in range(len(block)):
            changes += block[i] != block[0]
        for constant in range(CONSTANTS if changes or block[0] != filled else 0):
            line, table = work[constant], lasers[constant]
            for i in range(len(block)):
                line[i] = table[u32(max(block[i], 0))]
        filled = -2 if changes else block[0]
        for i in range(len(block)):
            flat = np.sqrt(max(x[i] * x[i] + y[i] * y[i] - side[i] * side[i], 0.0))
            angle = atan2(y[i] * flat - x[i] * side[i], x[i] * flat + y[i] * side[i])
            azimuths[i] = angle * per_radian - zero - phase[i]
            ranges[i] = flat - radial[i]
        for i in range(len(block)):
            forward, up = ranges[i], z[i] - height[i]
            ranges[i] = (forward * cos[i] + up * sin[i]) * per_metre - offset[i]
            vertical_deviations[i] = up * cos[i] - forward * sin[i]


def locate(model: Calibration, xyz: np.ndarray, rows: np.ndarray) -> SphericalPoints:
    per_radian = model.handedness * model.azimuth_steps / (2 * math.pi)
    scalars = np.array([1 / model.range_unit, per_radian, per_radian * (model.axes & 3) * (math.pi / 2)])
    out = np.empty((3, len(rows)))
    _locate(xyz, rows, np.ascontiguousarray(model.lasers), scalars, np.empty((CONSTANTS, BLOCK)), out)
    return SphericalPoints(*out)


@kernel
def _nearest_cones(xyz: np.ndarray, cones: np.ndarray, reach: float, follower: np.ndarray, rows: np.ndarray) -> None:
    """`cones` is (2, rows): slope and intercept. The laser that last came after the previous one is tried first."""
    x, y, z, slopes, intercepts = xyz[0], xyz[1], xyz[2], cones[0], cones[1]
    previous = u32(0)
    for start in range(0, len(rows), RUN):
        xs, ys, zs, run = (
            x[start : start + RUN],
            y[start : start + RUN],
            z[start : start + RUN],
            rows[start : start + RUN],
        )
        if follower[previous] == previous:  # where points come laser by laser, a whole run is checked at once
            slope, intercept, strays = slopes[previous], intercepts[previous], 0
            for i in range(len(run)):
                flat = np.sqrt(xs[i] * xs[i] + ys[i] * ys[i])
                strays += not ((abs(zs[i] - flat * slope - intercept) <= reach) & (flat > 0) & (flat < 1e6))
                run[i] = previous
            if not strays:
                continue
        for i in range(len(run)):
            flat, row = np.sqrt(xs[i] * xs[i] + ys[i] * ys[i]), follower[previous]
            miss = abs(zs[i] - flat * slopes[row] - intercepts[row])
            if not miss <= reach and flat > 0:
                least = i32(0x7FFFFFFF)  # a float32 distance with the row in its low bits: integer minima vectorise
                for other in range(len(slopes)):
                    distance = np.float32(abs(zs[i] - flat * slopes[other] - intercepts[other]))
                    least = min(least, i32(distance.view(np.int32) & i32(0x7FFFFFFF - ROW_BITS) | i32(other)))
                row = u32(least & ROW_BITS)
                miss = abs(zs[i] - flat * slopes[row] - intercepts[row])
            run[i] = -1
            if miss <= reach and 0 < flat < 1e6:
                run[i], follower[previous], previous = row, row, row


def cones_of(model: Calibration) -> np.ndarray:
    slopes = model.lasers[SIN] / model.lasers[COS]
    return np.array([slopes, model.lasers[HEIGHT] - model.lasers[RADIAL] * slopes])


def nearest_cones(cones: np.ndarray, xyz: np.ndarray, reach: float) -> np.ndarray:
    """Each point's row, or -1 if it is not within `reach` metres of any cone."""
    rows = np.empty(xyz.shape[1], np.int32)
    _nearest_cones(xyz, cones, reach, np.arange(cones.shape[1], dtype=np.uint32), rows)
    return rows
