"""From a point to its laser, and to its place on that laser's cone: the inverse of `../casting.py`.

Points are (3, N) metres in the sensor's frame. A *radius* is a distance from the sensor's axis.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from lpcm_core.kit import limits
from lpcm_core.kit.jit import i32, inline, kernel
from lpcm_core.kit.moving import load_points
from lpcm_core.kit.vectors import (
    LANES,
    WIDE_LANES,
    Vector,
    bits_of,
    gather,
    load_tail,
    load_wide,
    maximum,
    minimum,
    scatter,
    spread,
    store,
    store_tail,
    viewed,
    where,
)

from ....trigonometry import atan2
from ..blocks import BLOCK, Block, constant, new_block, set_rows
from ..calibration import COS, HEIGHT, OFFSET, PHASE, RADIAL, SIDE, SIN, Calibration

FARTHEST_M = 1e6
ROW_BITS = limits.GRID_ROWS - 1
ELEVATION_BINS = 4096


@dataclass(frozen=True, eq=False)
class SphericalPoints:
    """Points on their lasers' cones, unrounded. Each array is (N,) floats."""

    ranges: np.ndarray  # range units
    azimuths: np.ndarray  # the firing's, in steps
    vertical_deviations: np.ndarray  # metres above the cone


def radii_of(xyz: np.ndarray) -> np.ndarray:
    """Several times as quick as `np.hypot`, which guards against overflows that no point in reach has."""
    return np.sqrt(xyz[0] * xyz[0] + xyz[1] * xyz[1])


def locate(model: Calibration, xyz: np.ndarray, rows: np.ndarray, type: Any = np.float64) -> SphericalPoints:
    """Each point's place on the cone of its row, computed in floats of some type.

    That of a row of -1 has no meaning.
    """
    steps_per_radian = model.handedness * model.azimuth_steps / (2 * math.pi)
    zero_steps = steps_per_radian * model.quarter_turns * (math.pi / 2)
    out = np.empty((3, len(rows)), type)
    block, turned = new_block(model, type), np.zeros((2, BLOCK), type)
    _locate(np.ascontiguousarray(xyz), rows, block, 1 / model.range_unit, steps_per_radian, zero_steps, turned, out)
    return SphericalPoints(out[0], out[1], out[2])


@kernel
def _locate(
    xyz: np.ndarray,
    rows: np.ndarray,
    block: Block,
    units_per_metre: float,
    steps_per_radian: float,
    zero_steps: float,
    turned: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill the (3, N) `out` with the arrays of `SphericalPoints`. `turned` is room for a block's x and y."""
    ranges, azimuths, vertical_deviations = out[0], out[1], out[2]
    for start in range(0, len(rows), BLOCK):
        count = min(len(rows) - start, BLOCK)
        for i in range(0, count, LANES):
            set_rows(block, i, maximum(load_tail(rows, start + i).astype(np.int32), 0))
            x, y, z = load_points(xyz, start + i, out)
            cos, sin, side = constant(block, COS, i), constant(block, SIN, i), constant(block, SIDE, i)

            # The ray starts to the side of the axis. So the point lies `ahead` along the azimuth, and `side` off it.
            ahead = np.sqrt(maximum(x * x + y * y - side * side, 0))
            store(turned, i, where(ahead > 0, x * ahead + y * side, 1))
            store(turned, BLOCK + i, y * ahead - x * side)

            forward, up = ahead - constant(block, RADIAL, i), z - constant(block, HEIGHT, i)
            store_tail(ranges, start + i, (forward * cos + up * sin) * units_per_metre - constant(block, OFFSET, i))
            store_tail(vertical_deviations, start + i, up * cos - forward * sin)

        for i in range(0, count, WIDE_LANES):
            angle = atan2(load_wide(turned, BLOCK + i), load_wide(turned, i))
            phase = load_wide(block.constants, PHASE * BLOCK + i)
            store_tail(azimuths, start + i, angle * steps_per_radian - zero_steps - phase)


def nearest_cones(cones: np.ndarray, xyz: np.ndarray, reach_m: float) -> np.ndarray:
    """Each point's int32 row, or -1 if it is not within reach of any of the (2, rows) slopes and intercepts."""
    rows = np.empty(xyz.shape[1], np.int32)
    cones = cones.astype(np.float32)
    if _nearest_cones(xyz, cones, reach_m, np.zeros(ELEVATION_BINS, np.int32), rows):
        _follow_cycle(xyz, cones, reach_m, np.zeros(cones.shape[1], np.int32), rows)
    return rows


@kernel
def _nearest_cones(
    xyz: np.ndarray, cones: np.ndarray, reach_m: float, by_elevation: np.ndarray, rows: np.ndarray
) -> bool:
    """Three tries, from quick to sure: the row of the points before, that last seen at this elevation, and all rows.

    Returns whether a point lies so near the apex that it is within reach of several cones.
    """
    slopes, intercepts = cones[0], cones[1]
    slope_gap = abs(slopes[0] - slopes[-1]) / len(slopes)
    doubts = 0
    apex = intercepts[len(intercepts) // 2]
    run_row = -1  # where points come laser by laser
    for i in range(0, len(rows), LANES):
        x, y, z = load_points(xyz, i, cones)
        radius = np.sqrt(x * x + y * y)
        is_open = (radius > 0) & (radius + abs(z) < FARTHEST_M)
        doubts |= bits_of(is_open & (radius * slope_gap < reach_m))
        row = spread(i32(-1))

        if run_row >= 0:
            is_near = is_open & (abs(z - radius * slopes[run_row] - intercepts[run_row]) <= reach_m)
            row, is_open = where(is_near, run_row, row), is_open ^ is_near
        if bits_of(is_open):
            elevation = where(is_open, (z - apex) / (radius + abs(z - apex)), 0)  # from -1 to 1
            bin = ((elevation + 1) * (ELEVATION_BINS / 2 - 1)).astype(np.int32)
            seen = gather(by_elevation, bin)
            is_near = is_open & (abs(z - radius * gather(slopes, seen) - gather(intercepts, seen)) <= reach_m)
            row, is_open = where(is_near, seen, row), is_open ^ is_near
            if bits_of(is_open):
                nearest, miss_m = _nearest_cone(slopes, intercepts, radius, z)
                is_near = is_open & (miss_m <= reach_m)
                scatter(by_elevation, bin, where(is_near, nearest, seen))
                row = where(is_near, nearest, row)
            last = row[LANES - 1]
            run_row = last if last == row[LANES - 2] and last == row[LANES - 4] else -1
        store_tail(rows, i, row)
    return doubts != 0


@kernel
def _follow_cycle(xyz: np.ndarray, cones: np.ndarray, reach_m: float, followers: np.ndarray, rows: np.ndarray) -> None:
    """A driver lists its lasers in a cycle. So a point takes the row that last came in its place, if that is in reach.

    `followers` is (rows,) zeros.
    """
    previous = 0
    for i in range(len(rows)):
        if rows[i] >= 0:
            expected = followers[previous]
            radius = np.sqrt(xyz[0, i] * xyz[0, i] + xyz[1, i] * xyz[1, i])
            if abs(xyz[2, i] - radius * cones[0, expected] - cones[1, expected]) <= reach_m:
                rows[i] = expected
            followers[previous] = rows[i]
            previous = rows[i]


@inline
def _nearest_cone(slopes: np.ndarray, intercepts: np.ndarray, radius: Vector, z: Vector) -> tuple[Vector, Vector]:
    """The row and the miss. A miss's low bits are replaced by its row, so one minimum of integers finds both."""
    least = spread(i32(0x7FFFFFFF))
    for row in range(len(slopes)):
        miss = viewed(z - radius * slopes[row] - intercepts[row], np.int32)
        least = minimum(least, miss & (0x7FFFFFFF - ROW_BITS) | row)
    return least & ROW_BITS, viewed(least, np.float32)
