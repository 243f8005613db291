"""Finds the driver's own constants and where it rounded to float32, so that its points come out exact to the last bit.

Without that, the corrections take a few bits for each coordinate. Drivers differ in only a few ways: the unit of range,
the convention for the azimuth, and which intermediate values are float32. The range is tried first, then the angle,
since a wrong one spoils the most bits; then the best few of each with every product. The one that gets most coordinates
exactly is then tuned, laser by laser.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lpcm_core.kit.jit import kernel
from lpcm_core.kit.lattice import sample_of

from ..calibration import COS, HEIGHT, OFFSET, PHASE, RADIAL, SIDE, SIN, Calibration, Float32Rounding
from ..casting import Cells, cast
from ..encoder.constraints import sum_normal_equations
from ..encoder.locating import locate
from .by_laser import spread_sample

NEGLIGIBLE_M = 2e-6  # an offset this small is the fit's own error
START = [RADIAL, HEIGHT]  # of a ray, in its upright plane
DIRECTION = [COS, SIN]
NUDGE = 1e-6  # of a constant, to find its derivative
PLAIN_ROUNDS, MINIMAX_ROUNDS, MINIMAX_DAMPING = 3, 11, 8
TYPICAL_SAMPLE = 64  # errors of each laser and axis
TUNING_SIZES = (8, 3, 1, 1, 1 / 4, 1 / 16, 1 / 64)  # units of the last place
PHASE_UNIT = 3e-8  # radians: about that unit, for an azimuth

NONE = Float32Rounding(0)
ANGLE_ROUNDINGS = (NONE, Float32Rounding.RADIANS, Float32Rounding.RADIANS | Float32Rounding.DEGREES)
# A convention for the azimuth shows only in how the angle is rounded.
_ANGLE_WAYS = [(axes, rounding) for axes in range(8) for rounding in ANGLE_ROUNDINGS if rounding or not axes]
PRODUCT_ROUNDINGS = (
    NONE,
    Float32Rounding.SINES,
    Float32Rounding.HORIZONTAL,
    Float32Rounding.SINES | Float32Rounding.HORIZONTAL,
    Float32Rounding.DIRECTION_FIRST | Float32Rounding.DIRECTION,
    Float32Rounding.DIRECTION_FIRST | Float32Rounding.DIRECTION | Float32Rounding.SINES,
)


def from_apex(model: Calibration) -> Calibration:
    """The same rays, with ranges counted from the point nearest to all of them, as a driver would count."""
    lasers = model.lasers.copy()
    starts = lasers[START] + lasers[OFFSET] * model.range_unit * lasers[DIRECTION]
    from_apex_m = _along_rays_from_apex(starts, *lasers[DIRECTION])

    stride = _millimetre_stride(model.range_unit, from_apex_m)
    unit_m = model.range_unit / stride
    units = np.rint(from_apex_m / unit_m)
    lasers[START] = starts - units * unit_m * lasers[DIRECTION]
    lasers[OFFSET] = units % stride

    for constant in (RADIAL, HEIGHT, SIDE):
        if np.median(np.abs(lasers[constant])) < NEGLIGIBLE_M:
            lasers[constant, np.abs(lasers[constant]) < 50 * NEGLIGIBLE_M] = 0
    return replace(model, lasers=lasers, range_unit=0.001 if stride > 1 else model.range_unit, range_stride=stride)


def _along_rays_from_apex(starts: np.ndarray, cos: np.ndarray, sin: np.ndarray) -> np.ndarray:
    """How far each ray's start lies past the point that most rays pass through, found by least absolute misses."""
    radial, height = starts
    across = height * cos - radial * sin
    normals = np.array([-sin, cos]).T
    weights = np.ones(len(cos))
    for _ in range(6):
        apex_radial, apex_height = np.linalg.lstsq(normals * weights[:, None], across * weights, rcond=1e-3)[0]
        misses = np.abs(across + apex_radial * sin - apex_height * cos)
        weights = 1 / (misses + np.median(misses) + 1e-9)
    return (radial - apex_radial) * cos + (height - apex_height) * sin


def _millimetre_stride(step_m: float, offsets_m: np.ndarray) -> int:
    """The millimetres in a range step, if the lasers' offsets are whole millimetres and not whole steps; else 1."""

    def typical_fraction(values: np.ndarray) -> float:
        return np.median(np.abs(values - np.rint(values)))

    stride = round(step_m * 1000)
    is_in_millimetres = abs(step_m * 1000 - stride) < 1e-9 and typical_fraction(offsets_m * 1000) < 0.01
    return stride if is_in_millimetres and typical_fraction(offsets_m / step_m) > 0.01 else 1


def with_float32_rounding(model: Calibration, xyz: np.ndarray, rows: np.ndarray) -> Calibration:
    """The model that gets most of the float32 coordinates exactly."""
    model = replace(model, staggers=np.zeros(model.rows, np.int32))
    small = _Sample(model, xyz, rows, size=max(1024 // model.rows, 8))
    starts = sorted(_range_variants(model), key=small.score, reverse=True)[:3]
    angles = sorted(_ANGLE_WAYS, key=lambda way: small.score(_with_angles(starts[0], *way)), reverse=True)[:3]
    turned = [_with_angles(start, *way) for start in starts for way in angles]
    best = max([*(variant for model in turned for variant in _product_variants(model)), *starts], key=small.score)

    large = _Sample(best, xyz, rows, size=min(max(len(rows) // best.rows, 64), 32768 // best.rows))
    offsets = [constant for constant in (RADIAL, HEIGHT, SIDE) if np.median(np.abs(best.lasers[constant]))]
    best = _refitted(best, large, [COS, SIN, PHASE, *offsets])
    if not best.float32_rounding:
        return best
    best = _tuned(best, _Sample(best, xyz, rows, size=256))
    if not offsets:
        return best
    best = _refitted(best, large, [COS, SIN, PHASE, *offsets])
    best = _refitted(best, large, offsets)
    with_rounded_offsets = replace(best, float32_rounding=best.float32_rounding | Float32Rounding.OFFSETS)
    return max(best, with_rounded_offsets, key=large.score)


class _Sample:
    """`size` points of each laser, laid out as a grid, so that any model can cast them."""

    def __init__(self, model: Calibration, xyz: np.ndarray, rows: np.ndarray, size: int) -> None:
        chosen = spread_sample(rows, model.rows, size).ravel()
        self._xyz = xyz.take(chosen, axis=1)
        self._rows = rows[chosen]
        self._shape = (1, model.rows, size)
        self._cells = np.arange(model.rows * size, dtype=np.int32)
        self._wanted = self._xyz.astype(np.float32)
        self._integers: dict[int, tuple[Cells, np.ndarray]] = {}  # they depend only on the azimuth's convention

    def hits(self, model: Calibration) -> np.ndarray:
        """How many of each laser's coordinates the model gets exactly."""
        is_exact = self._cast(model).astype(np.float32) == self._wanted
        return is_exact.reshape(3, model.rows, -1).sum(axis=(0, 2))

    def score(self, model: Calibration) -> int:
        return int(np.count_nonzero(self._cast(model).astype(np.float32) == self._wanted))

    def errors(self, model: Calibration) -> np.ndarray:
        """(rows, 3 * size): how far each coordinate is from the model's, in metres."""
        return self._by_row(self._xyz - self._cast(model))

    def last_places(self, model: Calibration) -> np.ndarray:
        """Likewise, each one's unit of the last place. A small coordinate inherits the rounding of its larger ones."""
        floor = np.abs(self._wanted).max(axis=0) / (4 if model.float32_rounding else 256)
        return self._by_row(np.spacing(np.maximum(np.abs(self._wanted), floor)))

    def _by_row(self, values: np.ndarray) -> np.ndarray:
        return np.hstack(list(values.reshape(3, self._shape[1], -1)))

    def _cast(self, model: Calibration) -> np.ndarray:
        if model.axes not in self._integers:
            spherical = locate(model, self._xyz, self._rows)
            ranges = np.rint(spherical.ranges / model.range_stride).astype(np.int32).reshape(self._shape)
            azimuths = np.rint(spherical.azimuths).astype(np.int32).reshape(self._shape)
            firings = np.zeros(self._shape[2], np.int32)  # each point has its whole azimuth as a deviation
            cells = Cells(np.ones(self._shape, bool), firings, model.range_stride, 0, azimuth_deviations=azimuths)
            self._integers[model.axes] = cells, ranges
        return cast(model, *self._integers[model.axes], self._cells, all_have_ranges=True)


def _single(values: np.ndarray | float) -> np.ndarray:
    return np.asarray(values, np.float32).astype(np.float64)


def _range_variants(model: Calibration) -> Iterator[Calibration]:
    """The ways to get from a count of range units to z."""
    units = (
        (model.range_unit, NONE),
        (model.range_unit, Float32Rounding.RANGE),
        (float(_single(model.range_unit)), Float32Rounding.RANGE),
    )
    variants = itertools.product(units, (False, True), (NONE, Float32Rounding.PRODUCTS))
    for (unit, of_range), has_single_directions, of_products in variants:
        lasers = model.lasers.copy()
        lasers[DIRECTION] *= model.range_unit / unit
        if has_single_directions:
            lasers[DIRECTION] = _single(lasers[DIRECTION])
        yield replace(model, lasers=lasers, range_unit=unit, float32_rounding=of_range | of_products)


def _with_angles(model: Calibration, axes: int, rounding: Float32Rounding) -> Calibration:
    """One way to get from a count of azimuth steps to an angle."""
    degrees = float(_single(model.degrees)) if Float32Rounding.DEGREES in rounding else model.degrees
    return replace(_in_convention(model, axes), degrees=degrees, float32_rounding=model.float32_rounding | rounding)


def _product_variants(model: Calibration) -> Iterator[Calibration]:
    """The ways to get from that angle to x and y."""
    return (replace(model, float32_rounding=model.float32_rounding | rounding) for rounding in PRODUCT_ROUNDINGS)


def _in_convention(model: Calibration, axes: int) -> Calibration:
    """The same rays with other `axes`. A phase that is near a thousandth of a degree is taken to be one."""
    other = replace(model, axes=axes)
    phases = other.handedness * (model.lasers[PHASE] - other.quarter_turns * model.azimuth_steps / 4)
    degrees = (phases - np.rint(phases)) * 360 / model.azimuth_steps
    degrees = np.where(np.abs(degrees - degrees.round(3)) < 3e-5, degrees.round(3), degrees)
    return other.with_constant(PHASE, degrees * model.azimuth_steps / 360)


def _tuned(model: Calibration, sample: _Sample) -> Calibration:
    """Move each laser's constants by a few units of float32's last place, wherever that gets more bits right."""
    best_hits = sample.hits(model)
    phase_unit = PHASE_UNIT * (model.azimuth_steps / (2 * math.pi))
    for size, constant, sign in itertools.product(TUNING_SIZES, (COS, SIN, PHASE), (1, -1)):
        values = model.lasers[constant]
        unit = phase_unit if constant == PHASE else np.spacing(np.abs(values).astype(np.float32))
        moved = model.with_constant(constant, values + sign * size * unit)
        hits = sample.hits(moved)
        is_better = hits > best_hits + 1  # one more may be chance
        model = replace(model, lasers=np.where(is_better, moved.lasers, model.lasers))
        best_hits = np.where(is_better, hits, best_hits)
    return model


def _refitted(model: Calibration, sample: _Sample, constants: list[int]) -> Calibration:
    """Refit some constants of each laser to the errors that the model leaves, where that gets no fewer bits right."""
    units = sample.last_places(model)
    smooth = replace(model, float32_rounding=NONE)
    smooth_errors = sample.errors(smooth)
    derivatives = []
    for constant in constants:
        nudged = smooth.with_constant(constant, model.lasers[constant] + NUDGE)
        derivatives.append((smooth_errors - sample.errors(nudged)) / (NUDGE * units))

    # With no rounding on the way, each error is the last rounding alone, so it is bounded and a minimax fit is best.
    minimax_rounds = 0 if model.float32_rounding else MINIMAX_ROUNDS
    change = _solve_by_row(np.stack(derivatives, axis=1), sample.errors(model) / units, minimax_rounds)

    lasers = model.lasers.copy()
    lasers[constants] += np.nan_to_num(change.T).clip(-1e-3, 1e-3)
    is_no_worse = sample.hits(replace(model, lasers=lasers)) >= sample.hits(model)
    return replace(model, lasers=np.where(is_no_worse, lasers, model.lasers))


def _solve_by_row(design: np.ndarray, errors: np.ndarray, minimax_rounds: int) -> np.ndarray:
    """(rows, constants) changes, from (rows, constants, coordinates) derivatives and errors in last places.

    Least squares without the outliers comes first. Then damped rounds weigh the largest errors most.
    """
    rows, constants, _ = design.shape
    change, left = np.zeros((rows, constants)), errors.copy()
    normal, pulls, weights = (
        np.empty((rows, constants, constants)),
        np.empty((rows, constants)),
        np.empty((2, errors.shape[1])),
    )
    for round in range(PLAIN_ROUNDS + minimax_rounds):
        if round <= PLAIN_ROUNDS:
            sizes = np.sort(np.abs(sample_of(left.reshape(rows, 3, -1), TYPICAL_SAMPLE)))
            outlier_limits = 6 * np.maximum(sizes[..., sizes.shape[2] // 2], 0.3)
        is_minimax = round >= PLAIN_ROUNDS
        _sum_by_row(design, left, outlier_limits, is_minimax, weights, normal, pulls)
        normal += np.eye(constants) * (1e-9 * normal + 1e-9)
        step = np.linalg.solve(normal, pulls[:, :, None])[:, :, 0] / (MINIMAX_DAMPING if is_minimax else 1)
        change += step
        left -= (step[:, None] @ design)[:, 0]
    return change


@kernel
def _sum_by_row(
    design: np.ndarray,
    errors: np.ndarray,
    outlier_limits: np.ndarray,
    is_minimax: bool,
    weights: np.ndarray,
    normal: np.ndarray,
    pulls: np.ndarray,
) -> None:
    """For each row, under weights that are the errors' tenth power if `is_minimax`. Each axis has its own limit."""
    rows, _, coordinates = design.shape
    each_axis = coordinates // 3
    for row in range(rows):
        for axis in range(3):
            own_errors, own_weights = errors[row, axis * each_axis :], weights[0, axis * each_axis :]
            for i in range(each_axis):
                size = abs(own_errors[i])
                weight = min(size, 0.55) ** 10 + 1e-9 if is_minimax else 1.0
                own_weights[i] = weight if size < outlier_limits[row, axis] else 0.0
        sum_normal_equations(design[row], errors[row], weights[0], weights[1], normal[row], pulls[row])
