"""Rounds places on the rays to integers, spending the error bound where it saves the most."""

import math
from dataclasses import dataclass

import numpy as np

from lpcm_core.kit.jit import i32, kernel, u32
from lpcm_core.kit.lattice import sample_of

from ..calibration import Calibration
from ..rays import Cells
from .firings import Key
from .placing import EncoderProfile, Measurements

SAFETY = 0.995  # of the bound; the rest is for rounding to the stored type
REACH = 2.0**30


@dataclass(frozen=True)
class Steps:
    bound: float  # metres that the layout may spend
    stride: float
    centre: float
    side: float = 0.0
    lift: float = 0.0


def choose_steps(model: Calibration, profile: EncoderProfile, measurements: Measurements, bound: float) -> Steps:
    spacing = model.range_stride * model.range_unit
    if profile.on_steps and spacing:  # all that is off the lattices is noise, or the rounding to decimals
        bound = max(SAFETY * bound - (0.87 / model.decimals if model.decimals else 3.5 * profile.noise), 0)
        merged = min(int(2 * bound / spacing) + 1, 1 << 24)
        return Steps(bound, merged * model.range_stride, (merged - 1) / 2 * model.range_stride)
    ranges, vertical_deviations = (
        sample_of(values[measurements.rows >= 0], 2048)
        for values in (measurements.located.ranges, measurements.located.vertical_deviations)
    )
    bound = SAFETY * bound or max(2 * profile.noise, 2e-5)
    upward = min(bound / math.sqrt(3), 1.5 * float(np.quantile(np.abs(vertical_deviations), 0.8)) + 0.05 * bound)
    radial = math.sqrt((bound**2 - upward**2) * (0.9 if profile.on_steps else 0.5))
    stride, centre = 2 * radial / model.range_unit, 0.0
    if spacing > 0.5 * radial:
        steps = ranges / model.range_stride
        off = float(np.quantile(np.abs(steps - np.rint(steps)), 0.98)) * spacing
        if off < 1.2 * radial:
            merged = int(2 * (1.2 * radial - off) / spacing) + 1
            stride, centre = merged * model.range_stride, (merged - 1) / 2 * model.range_stride
            radial = max(centre * model.range_unit + off, 0.7 * radial)
    sideways = math.sqrt(max(bound**2 - upward**2 - radial**2, 0.01 * bound**2))
    return Steps(bound, stride, centre, 2 * sideways, 2 * upward)


@kernel
def _ranges(ranges: np.ndarray, cells: np.ndarray, stride: float, centre: float, plane: np.ndarray) -> None:
    for i in range(len(cells)):
        if cells[i] >= 0:
            plane[u32(cells[i])] = i32(min(max(np.rint((ranges[i] - centre) * (1 / stride)), -REACH), REACH))


@kernel
def _departures(
    located: tuple[np.ndarray, np.ndarray, np.ndarray],
    xyz: np.ndarray,
    cells: np.ndarray,
    firings: tuple[np.ndarray, np.ndarray],
    scalars: np.ndarray,
    planes: np.ndarray,
) -> None:
    """Fill (4, cells) planes with turns, sides and lifts, given their ranges. Each is 0 wherever the bound allows."""
    (ranges, own, vertical_deviations), (numbers, azimuths) = located, firings
    bound, stride, centre, unit, azimuth_steps = scalars[0], scalars[1], scalars[2], scalars[3], scalars[4]
    step_radians, turned, side_step, lift_step = scalars[5], scalars[6], scalars[7], scalars[8]
    for i in range(len(cells)):
        cell = cells[i]
        if cell < 0:
            continue
        steps, flat = own[i] - azimuths[numbers[i]], np.sqrt(xyz[0, i] * xyz[0, i] + xyz[1, i] * xyz[1, i])
        steps -= azimuth_steps * np.rint(steps * (1 / azimuth_steps))
        radial = (ranges[i] - (planes[3, cell] * stride + centre)) * unit
        left = bound * bound - radial * radial
        lift = vertical_deviations[i] if lift_step else 0.0
        side = steps * step_radians * flat
        if lift * lift + min(side * side, side_step * side_step / 4) > left and lift_step:
            planes[2, cell] = i32(min(max(np.rint(lift / lift_step), -REACH), REACH))
            lift -= planes[2, cell] * lift_step
        if turned and side * side + lift * lift > left:
            planes[0, cell] = i32(np.rint(steps))
            side -= planes[0, cell] * step_radians * flat
        if side * side + lift * lift > left and side_step:
            planes[1, cell] = i32(min(max(np.rint(side / side_step), -REACH), REACH))


def quantise(
    model: Calibration,
    profile: EncoderProfile,
    steps: Steps,
    measurements: Measurements,
    cells: np.ndarray,
    mask: np.ndarray,
) -> tuple[Cells, np.ndarray]:
    """A scan's integers, and its ranges. `cells` is -1 for each point that has no range."""
    measured, located, firings = measurements.measured, measurements.located, measurements.firings
    shared_azimuths = profile.keying.key == Key.AZIMUTH and profile.keying.width == 1 and profile.on_steps
    if shared_azimuths and not steps.lift:
        ranges = np.zeros(mask.shape, np.int32)
        _ranges(located.ranges, cells, float(steps.stride), float(steps.centre), ranges.ravel())
        return Cells(mask, firings.azimuths, steps.stride, steps.centre), ranges
    planes = np.zeros((4, mask.size), np.int32)
    _ranges(located.ranges, cells, float(steps.stride), float(steps.centre), planes[3])
    radians = model.handedness * 2 * math.pi / model.azimuth_steps
    scalars = [
        steps.bound,
        steps.stride,
        steps.centre,
        model.range_unit,
        model.azimuth_steps,
        radians,
        profile.on_steps,
    ]
    places, turning = (
        (located.ranges, located.azimuths, located.vertical_deviations),
        (firings.numbers, firings.azimuths),
    )
    _departures(places, measured, cells, turning, np.array([*scalars, steps.side, steps.lift]), planes)
    turns, lateral_deviations, vertical_deviations = (
        plane.reshape(mask.shape) if plane.any() else None for plane in planes[:3]
    )
    side_step, lift_step = steps.side * (lateral_deviations is not None), steps.lift * (vertical_deviations is not None)
    scan = Cells(
        mask,
        firings.azimuths,
        steps.stride,
        steps.centre,
        turns,
        lateral_deviations,
        vertical_deviations,
        side_step,
        lift_step,
    )
    return scan, planes[3].reshape(mask.shape)
