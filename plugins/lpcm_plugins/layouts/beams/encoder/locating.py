"""From a point to its laser, and to its place on that laser's cone: the inverse of `../casting.py`.

Points are (3, N) metres in the sensor's frame. A *radius* is a distance from the sensor's axis.
"""

import math
from dataclasses import dataclass

import numpy as np

from lpcm_core.kit import limits
from lpcm_core.kit.jit import f32, i32, inline, kernel, u32

from ....trigonometry import atan2
from ..calibration import CONSTANTS, COS, HEIGHT, OFFSET, PHASE, RADIAL, SIDE, SIN, Calibration

FARTHEST_M = 1e6
RUN = 64  # points that are checked against one cone together
ROW_BITS = limits.GRID_ROWS - 1
BLOCK = 256  # points whose lasers' constants are gathered together, so that the arithmetic is vectorised
MIXED = -2  # in place of a row


@dataclass(frozen=True, eq=False)
class SphericalPoints:
    """Points on their lasers' cones, unrounded. Each array is (N,) float64."""

    ranges: np.ndarray  # range units
    azimuths: np.ndarray  # the firing's, in steps
    vertical_deviations: np.ndarray  # metres above the cone


def locate(model: Calibration, xyz: np.ndarray, rows: np.ndarray) -> SphericalPoints:
    """Each point's place on the cone of its row. What a row of -1 gets has no meaning."""
    steps_per_radian = model.handedness * model.azimuth_steps / (2 * math.pi)
    zero_steps = steps_per_radian * model.quarter_turns * (math.pi / 2)
    lasers, work = np.ascontiguousarray(model.lasers), np.empty((CONSTANTS, BLOCK))
    out = np.empty((3, len(rows)))
    _locate(xyz, rows, lasers, 1 / model.range_unit, steps_per_radian, zero_steps, work, out)
    return SphericalPoints(*out)


@kernel
def _locate(
    xyz: np.ndarray,
    rows: np.ndarray,
    lasers: np.ndarray,
    units_per_metre: float,
    steps_per_radian: float,
    zero_steps: float,
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill the (3, N) `out` with the arrays of `SphericalPoints`. `work` is (CONSTANTS, BLOCK)."""
    cos, sin = work[COS], work[SIN]
    radial, height, side = work[RADIAL], work[HEIGHT], work[SIDE]
    phase, offset = work[PHASE], work[OFFSET]
    row_in_work = MIXED
    for start in range(0, len(rows), BLOCK):
        stop = start + BLOCK
        row_in_work = _gather_constants(lasers, rows[start:stop], row_in_work, work)
        x, y, z = xyz[0, start:stop], xyz[1, start:stop], xyz[2, start:stop]
        ranges, azimuths, vertical_deviations = out[0, start:stop], out[1, start:stop], out[2, start:stop]
        for i in range(len(x)):
            # The ray starts to the side of the axis. So the point lies `ahead` along the azimuth, and `side` off it.
            ahead = np.sqrt(max(x[i] * x[i] + y[i] * y[i] - side[i] * side[i], 0.0))
            angle = atan2(y[i] * ahead - x[i] * side[i], x[i] * ahead + y[i] * side[i])
            azimuths[i] = angle * steps_per_radian - zero_steps - phase[i]
            ranges[i] = ahead - radial[i]  # for now
        for i in range(len(x)):
            forward, up = ranges[i], z[i] - height[i]
            ranges[i] = (forward * cos[i] + up * sin[i]) * units_per_metre - offset[i]
            vertical_deviations[i] = up * cos[i] - forward * sin[i]


@inline
def _gather_constants(lasers: np.ndarray, rows: np.ndarray, row_in_work: int, work: np.ndarray) -> int:
    """Give each point of a block its laser's constants, unless they are there. Returns their one row, or MIXED."""
    others = 0
    for i in range(len(rows)):
        others += rows[i] != rows[0]
    if others or rows[0] != row_in_work:
        for constant in range(CONSTANTS):
            line, by_row = work[constant], lasers[constant]
            for i in range(len(rows)):
                line[i] = by_row[u32(max(rows[i], 0))]
    return MIXED if others else rows[0]


def nearest_cones(cones: np.ndarray, xyz: np.ndarray, reach_m: float) -> np.ndarray:
    """Each point's int32 row, or -1 if it is not within reach of any of the (2, rows) slopes and intercepts."""
    rows = np.empty(xyz.shape[1], np.int32)
    _nearest_cones(xyz, cones, reach_m, np.arange(cones.shape[1], dtype=np.uint32), rows)
    return rows


@kernel
def _nearest_cones(xyz: np.ndarray, cones: np.ndarray, reach_m: float, followers: np.ndarray, rows: np.ndarray) -> None:
    """A driver lists its lasers in a cycle. So the one that last followed the previous point's is tried first."""
    slopes, intercepts = cones[0], cones[1]
    previous = u32(0)
    for start in range(0, len(rows), RUN):
        stop = start + RUN
        x, y, z, run = xyz[0, start:stop], xyz[1, start:stop], xyz[2, start:stop], rows[start:stop]
        if followers[previous] == previous:  # where points come laser by laser, a whole run is checked at once
            slope, intercept = slopes[previous], intercepts[previous]
            strays = 0
            for i in range(len(run)):
                radius = np.sqrt(x[i] * x[i] + y[i] * y[i])
                is_near = abs(z[i] - radius * slope - intercept) <= reach_m
                strays += not (is_near & (radius > 0) & (radius < FARTHEST_M))
                run[i] = previous
            if not strays:
                continue
        for i in range(len(run)):
            radius = np.sqrt(x[i] * x[i] + y[i] * y[i])
            row = followers[previous]
            miss_m = abs(z[i] - radius * slopes[row] - intercepts[row])
            if not miss_m <= reach_m and radius > 0:
                row = _nearest_cone(slopes, intercepts, radius, z[i])
                miss_m = abs(z[i] - radius * slopes[row] - intercepts[row])
            run[i] = -1
            if miss_m <= reach_m and 0 < radius < FARTHEST_M:
                run[i] = row
                followers[previous] = row
                previous = row


@inline
def _nearest_cone(slopes: np.ndarray, intercepts: np.ndarray, radius: float, z: float) -> np.uint32:
    """A miss's low bits are replaced by its row. So one integer minimum, which can be vectorised, finds both."""
    least = i32(0x7FFFFFFF)
    for row in range(len(slopes)):
        miss = f32(abs(z - radius * slopes[row] - intercepts[row]))
        least = min(least, i32((miss.view(np.int32) & i32(0x7FFFFFFF - ROW_BITS)) | i32(row)))
    return u32(least & ROW_BITS)
