"""Rounds places on the rays to integers, spending the error bound where it saves the most.

Ranges cost nearly all the bits, so they get most of the bound. If the sensor has a range step of its own, whole numbers
of them are merged. A point that lies off its ray has deviations, and each of those is 0 wherever the bound allows.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lpcm_core.kit.jit import inline, kernel
from lpcm_core.kit.lattice import sample_of
from lpcm_core.kit.moving import load_points
from lpcm_core.kit.vectors import (
    LANES,
    Vector,
    bits_of,
    clip,
    gather,
    lane_numbers,
    load_tail,
    maximum,
    minimum,
    scatter,
    spread,
    where,
)

from ..calibration import Calibration
from ..casting import Cells
from .measuring import Measurements
from .profile import EncoderProfile

SAFETY = 0.995  # of the bound; the rest is for rounding to the stored type
REACH = 2.0**30  # steps
HALF_DIAGONAL = 0.87  # of a cube: how far rounding to decimals can move a point, in their steps
NOISE_REACH = 3.5  # typical noises: how far off its place on the lattices a point may be taken to lie
MOST_MERGED = 1 << 24
LEAST_BOUND_M = 2e-5  # for exact points off their rays: finer steps would cost what they save the corrections
SAMPLE = 2048


@dataclass(frozen=True)
class Steps:
    bound_m: float  # that the layout may spend
    stride: float  # range units in one step of the ranges
    centre: float  # range units from the first of some merged ranges to their middle
    lateral_m: float = 0.0
    vertical_m: float = 0.0


def choose_steps(model: Calibration, profile: EncoderProfile, measurements: Measurements, bound_m: float) -> Steps:
    if profile.on_steps and model.range_stride:
        return _steps_on_lattices(model, profile, bound_m)
    return _steps_off_lattices(model, profile, measurements, bound_m)


def _merged(model: Calibration, count: int) -> tuple[float, float]:
    """The stride and the centre that make so many of the sensor's ranges one."""
    return count * model.range_stride, (count - 1) / 2 * model.range_stride


def _steps_on_lattices(model: Calibration, profile: EncoderProfile, bound_m: float) -> Steps:
    """All that is off the lattices is noise, or the rounding to decimals. The rest of the bound goes to the ranges."""
    off_lattices_m = HALF_DIAGONAL / model.decimals if model.decimals else NOISE_REACH * profile.noise_m
    bound_m = max(SAFETY * bound_m - off_lattices_m, 0)
    spacing_m = model.range_stride * model.range_unit
    return Steps(bound_m, *_merged(model, min(int(2 * bound_m / spacing_m) + 1, MOST_MERGED)))


def _steps_off_lattices(
    model: Calibration, profile: EncoderProfile, measurements: Measurements, bound_m: float
) -> Steps:
    """Share the bound among three errors at right angles. Each step is twice its error."""
    on_rays = measurements.rows >= 0
    bound_m = SAFETY * bound_m or max(2 * profile.noise_m, LEAST_BOUND_M)

    # Upwards: enough that most points need no deviation, and at most an equal share.
    off_cones = np.abs(sample_of(measurements.spherical.vertical_deviations[on_rays], SAMPLE))
    vertical_m = min(bound_m / math.sqrt(3), 1.5 * float(np.quantile(off_cones, 0.8)) + 0.05 * bound_m)

    # Along the ray: nearly all the rest if the azimuths are on steps, and otherwise half.
    radial_m = math.sqrt((bound_m**2 - vertical_m**2) * (0.9 if profile.on_steps else 0.5))
    stride, centre = 2 * radial_m / model.range_unit, 0.0

    # The sensor's own ranges are better, if they are coarse enough to matter and the points keep to them.
    spacing_m = model.range_stride * model.range_unit
    if spacing_m > 0.5 * radial_m:
        steps = sample_of(measurements.spherical.ranges[on_rays], SAMPLE) / model.range_stride
        off_steps_m = float(np.quantile(np.abs(steps - np.rint(steps)), 0.98)) * spacing_m
        room_m = 1.2 * radial_m - off_steps_m
        if room_m > 0:
            stride, centre = _merged(model, int(2 * room_m / spacing_m) + 1)
            radial_m = max(centre * model.range_unit + off_steps_m, 0.7 * radial_m)

    # Sideways: what is left, and at least a tenth.
    lateral_m = math.sqrt(max(bound_m**2 - vertical_m**2 - radial_m**2, 0.01 * bound_m**2))
    return Steps(bound_m, stride, centre, 2 * lateral_m, 2 * vertical_m)


def quantise(
    model: Calibration,
    profile: EncoderProfile,
    steps: Steps,
    measurements: Measurements,
    cells: np.ndarray,
    occupied: np.ndarray,
    is_organised: bool,
) -> tuple[Cells, np.ndarray]:
    """Returns the rays of the grid, with each cell's deviations from its own; and the plane of ranges along them.

    `cells` has each point's flat cell, or -1. In an organised cloud a point with no row has a cell, but no range.
    """
    spherical, firings = measurements.spherical, measurements.firings
    size, shape = occupied.size, occupied.shape
    with_spare = np.zeros(size + 1, np.int32)  # each plane has a spare cell, for the points that have no range
    mask = np.zeros(size + 1 if is_organised else 0, bool)
    _round_ranges(
        spherical.ranges, cells, measurements.rows, float(steps.stride), float(steps.centre), with_spare, mask
    )
    ranges, mask = with_spare[:size].reshape(shape), mask[:size].reshape(shape) if is_organised else occupied
    if firings.are_shared and profile.on_steps and not steps.vertical_m:  # every point is on its ray
        return Cells(mask, firings.azimuths, steps.stride, steps.centre), ranges

    constants = _Constants(
        bound_m=float(steps.bound_m),
        stride=float(steps.stride),
        centre=float(steps.centre),
        lateral_step_m=float(steps.lateral_m),
        vertical_step_m=float(steps.vertical_m),
        range_unit=model.range_unit,
        azimuth_steps=float(model.azimuth_steps),
        radians_per_step=model.handedness * 2 * math.pi / model.azimuth_steps,
        on_steps=bool(profile.on_steps),
    )
    points = _Points(
        xyz=measurements.measured,
        rows=measurements.rows,
        ranges=spherical.ranges,
        azimuths=spherical.azimuths,
        vertical_deviations=spherical.vertical_deviations,
        firings=firings.numbers,
    )
    planes = np.zeros((3 if steps.vertical_m else 1, size + 1), np.int32)
    are_used = _round_deviations(points, cells, firings.azimuths, constants, planes)
    azimuth, lateral, vertical = (planes[i, :size].reshape(shape) if used else None for i, used in enumerate(are_used))
    integers = Cells(
        mask,
        firings.azimuths,
        steps.stride,
        steps.centre,
        azimuth_deviations=azimuth,
        lateral_deviations=lateral,
        vertical_deviations=vertical,
        lateral_step_m=0.0 if lateral is None else steps.lateral_m,
        vertical_step_m=0.0 if vertical is None else steps.vertical_m,
    )
    return integers, ranges


class _Constants(NamedTuple):
    bound_m: float
    stride: float
    centre: float
    lateral_step_m: float
    vertical_step_m: float
    range_unit: float
    azimuth_steps: float
    radians_per_step: float
    on_steps: bool


class _Points(NamedTuple):
    """`Measurements` for a kernel."""

    xyz: np.ndarray
    rows: np.ndarray
    ranges: np.ndarray
    azimuths: np.ndarray
    vertical_deviations: np.ndarray
    firings: np.ndarray


@inline
def _nearest(steps: Vector) -> Vector:
    """As floats."""
    return clip(np.rint(steps), REACH)


@inline
def _range_steps(ranges: Vector, stride: float, centre: float) -> Vector:
    """Here a range becomes an integer: from range units to whole steps."""
    return _nearest((ranges - centre) * (1 / stride))


@inline
def _cells_with_range(cells: np.ndarray, rows: np.ndarray, i: int, spare: int) -> Vector:
    cell = load_tail(cells, i)
    return where((cell | load_tail(rows, i) >= 0) & (lane_numbers() < len(cells) - i), cell, spare)


@kernel
def _round_ranges(
    ranges: np.ndarray,
    cells: np.ndarray,
    rows: np.ndarray,
    stride: float,
    centre: float,
    plane: np.ndarray,
    mask: np.ndarray,
) -> None:
    """Put each point's range in its cell of a flat plane, and mark the cell unless `mask` is empty."""
    for i in range(0, len(cells), LANES):
        cell = _cells_with_range(cells, rows, i, len(plane) - 1)
        scatter(plane, cell, _range_steps(load_tail(ranges, i), stride, centre))
        if len(mask):
            scatter(mask, cell, spread(1))


@kernel
def _round_deviations(
    points: _Points, cells: np.ndarray, firing_azimuths: np.ndarray, constants: _Constants, planes: np.ndarray
) -> tuple[bool, bool, bool]:
    """Fill flat zeros with the azimuth, lateral and vertical deviations. Returns which of them are not all 0.

    Each is set only while the point is still out of the bound. With no steps for the last two, they have no planes.
    """
    lateral_step_m, vertical_step_m = constants.lateral_step_m, constants.vertical_step_m
    spare = planes.shape[1] - 1
    has_azimuth = has_lateral = has_vertical = False
    for i in range(0, len(cells), LANES):
        cell = _cells_with_range(cells, points.rows, i, spare)
        ranges = load_tail(points.ranges, i)
        rounded = _range_steps(ranges, constants.stride, constants.centre) * constants.stride + constants.centre
        radial_m = (ranges - rounded) * constants.range_unit
        room = constants.bound_m * constants.bound_m - radial_m * radial_m  # squared metres

        x, y, _ = load_points(points.xyz, i, points.ranges)
        metres_a_step = constants.radians_per_step * np.sqrt(x * x + y * y)
        firing_azimuth = gather(firing_azimuths, maximum(load_tail(points.firings, i), 0)).astype(points.ranges.dtype)
        past_firing = load_tail(points.azimuths, i) - firing_azimuth
        past_firing = past_firing - constants.azimuth_steps * np.rint(past_firing * (1 / constants.azimuth_steps))
        lateral_m = past_firing * metres_a_step
        vertical_m = where(vertical_step_m != 0, load_tail(points.vertical_deviations, i), 0)

        if vertical_step_m:
            least_lateral = minimum(lateral_m * lateral_m, lateral_step_m * lateral_step_m / 4)  # once it is rounded
            steps = where(vertical_m * vertical_m + least_lateral > room, _nearest(vertical_m / vertical_step_m), 0)
            has_vertical |= _put(planes[2], cell, steps)
            vertical_m = vertical_m - steps * vertical_step_m
        if constants.on_steps:
            steps = where(lateral_m * lateral_m + vertical_m * vertical_m > room, _nearest(past_firing), 0)
            has_azimuth |= _put(planes[0], cell, steps)
            lateral_m = lateral_m - steps * metres_a_step
        if lateral_step_m:
            steps = where(
                lateral_m * lateral_m + vertical_m * vertical_m > room, _nearest(lateral_m / lateral_step_m), 0
            )
            has_lateral |= _put(planes[1], cell, steps)
    return has_azimuth, has_lateral, has_vertical


@inline
def _put(plane: np.ndarray, cell: Vector, steps: Vector) -> bool:
    """Returns whether any cell but the spare one got a deviation."""
    scatter(plane, cell, steps)
    return bits_of((steps != 0) & (cell != len(plane) - 1)) != 0
