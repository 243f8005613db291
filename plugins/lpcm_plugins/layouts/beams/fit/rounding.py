"""Finds where a driver rounded to float32, so that its points come out exact to the last bit."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..calibration import COS, HEIGHT, OFFSET, PHASE, RADIAL, SIDE, SIN, Calibration, Float32Rounding
from ..rays import Cells, cast, locate
from .lattices import by_row

NEGLIGIBLE = 2e-6  # metres: an offset this small is the fit's own error
ANGLES = (Float32Rounding(0), Float32Rounding.RADIANS, Float32Rounding.RADIANS | Float32Rounding.DEGREES)
PRODUCTS = (
    Float32Rounding(0),
    Float32Rounding.SINES,
    Float32Rounding.HORIZONTAL,
    Float32Rounding.SINES | Float32Rounding.HORIZONTAL,
    Float32Rounding.DIRECTION_FIRST | Float32Rounding.DIRECTION,
    Float32Rounding.DIRECTION_FIRST | Float32Rounding.DIRECTION | Float32Rounding.SINES,
)


def _single(values: np.ndarray | float) -> np.ndarray:
    return np.asarray(values, np.float32).astype(np.float64)


def from_apex(model: Calibration) -> Calibration:
    """The same rays, with ranges counted from the point nearest to all of them, as a driver would count."""
    lasers, step = model.lasers.copy(), model.range_unit
    cos, sin = lasers[COS], lasers[SIN]
    start = lasers[[RADIAL, HEIGHT]] + lasers[OFFSET] * step * lasers[[COS, SIN]]
    across, weights = start[1] * cos - start[0] * sin, np.ones(model.rows)
    for _ in range(6):
        apex = np.linalg.lstsq(np.array([-sin, cos]).T * weights[:, None], across * weights, rcond=1e-3)[0]
        misses = np.abs(across + apex[0] * sin - apex[1] * cos)
        weights = 1 / (misses + np.median(misses) + 1e-9)
    along = (start[0] - apex[0]) * cos + (start[1] - apex[1]) * sin
    stride = round(step * 1000)
    in_mm = np.median(np.abs(along * 1000 - np.rint(along * 1000))) < 0.01 and abs(step * 1000 - stride) < 1e-9
    stride = stride if in_mm and np.median(np.abs(along / step - np.rint(along / step))) > 0.01 else 1
    units = np.rint(along / (step / stride))
    lasers[[RADIAL, HEIGHT]] = start - units * (step / stride) * lasers[[COS, SIN]]
    lasers[OFFSET] = units % stride
    for constant in (RADIAL, HEIGHT, SIDE):
        if np.median(np.abs(lasers[constant])) < NEGLIGIBLE:
            lasers[constant, np.abs(lasers[constant]) < 50 * NEGLIGIBLE] = 0
    return replace(model, lasers=lasers, range_unit=0.001 if stride > 1 else step, range_stride=stride)


def _turned(model: Calibration, axes: int) -> Calibration:
    """The same rays in another convention for the azimuth."""
    lasers, other = model.lasers.copy(), replace(model, axes=axes)
    lasers[PHASE] = other.handedness * (lasers[PHASE] - (axes & 3) * model.azimuth_steps / 4)
    lasers[PHASE] -= np.rint(lasers[PHASE])
    return replace(other, lasers=lasers)


class _Sample:
    """Some points of each laser, and how many of their coordinates a model gets exactly."""

    def __init__(self, model: Calibration, xyz: np.ndarray, rows: np.ndarray, size: int) -> None:
        chosen = by_row(rows, model.rows, size).ravel()
        self._xyz, self._rows, self._shape = xyz.take(chosen, axis=1), rows[chosen], (1, model.rows, size)
        self._wanted = self._xyz.astype(np.float32)
        self._integers: dict[int, tuple[Cells, np.ndarray]] = {}

    def cast(self, model: Calibration) -> np.ndarray:
        if model.axes not in self._integers:
            located = locate(model, self._xyz, self._rows)
            ranges, turns = (
                np.rint(values).astype(np.int32).reshape(self._shape)
                for values in (located.ranges / model.range_stride, located.azimuths)
            )
            firings = np.zeros(self._shape[2], np.int32)
            self._integers[model.axes] = (
                Cells(np.ones(self._shape, bool), firings, model.range_stride, 0, turns=turns),
                ranges,
            )
        return cast(model, *self._integers[model.axes])

    def errors(self, model: Calibration) -> tuple[np.ndarray, np.ndarray]:
        """(rows, 3 * size): how far each coordinate is from the model's, and its unit of the last place."""
        floor = np.abs(self._wanted).max(axis=0) / (4 if model.float32_rounding else 256)
        both = (self._xyz - self.cast(model), np.spacing(np.maximum(np.abs(self._wanted), floor)))
        first, second = (np.hstack(list(values.reshape(3, model.rows, -1))) for values in both)
        return first, second

    def hits(self, model: Calibration) -> np.ndarray:
        exact = self.cast(model).astype(np.float32) == self._wanted
        return exact.reshape(3, model.rows, -1).sum(axis=(0, 2))


def _snapped(model: Calibration) -> np.ndarray:
    """Phases at the nearest thousandth of a degree, where they are that near."""
    degrees = model.lasers[PHASE] * 360 / model.azimuth_steps
    return np.where(np.abs(degrees - degrees.round(3)) < 3e-5, degrees.round(3), degrees) * model.azimuth_steps / 360


def _range_variants(model: Calibration) -> Iterator[Calibration]:
    single = float(_single(model.range_unit))
    for unit, float32_rounding in (
        (model.range_unit, Float32Rounding(0)),
        (model.range_unit, Float32Rounding.RANGE),
        (single, Float32Rounding.RANGE),
    ):
        for narrow, products in itertools.product((False, True), (Float32Rounding(0), Float32Rounding.PRODUCTS)):
            lasers = model.lasers.copy()
            lasers[[COS, SIN]] *= model.range_unit / unit
            if narrow:
                lasers[[COS, SIN]] = _single(lasers[[COS, SIN]])
            yield replace(model, lasers=lasers, range_unit=unit, float32_rounding=float32_rounding | products)


def _angle_variants(model: Calibration) -> Iterator[Calibration]:
    for axes, angle, products in itertools.product(range(8), ANGLES, PRODUCTS):
        if angle or not axes:
            turned = _turned(model, axes)
            turned.lasers[PHASE] = _snapped(turned)
            degrees = float(_single(model.degrees)) if Float32Rounding.DEGREES in angle else model.degrees
            yield replace(turned, degrees=degrees, float32_rounding=model.float32_rounding | angle | products)
    yield model


def _tuned(model: Calibration, sample: _Sample) -> Calibration:
    """Move each laser's constants by a few units of float32's last place, wherever that gets more bits right."""
    best = sample.hits(model)
    radians = model.azimuth_steps / (2 * math.pi)
    for size, constant, sign in itertools.product((8, 3, 1, 1, 1 / 4, 1 / 16, 1 / 64), (COS, SIN, PHASE), (1, -1)):
        lasers = model.lasers.copy()
        unit = 3e-8 * radians if constant == PHASE else np.spacing(np.abs(lasers[constant]).astype(np.float32))
        lasers[constant] += sign * size * unit
        hits = sample.hits(replace(model, lasers=lasers))
        model = replace(model, lasers=np.where(hits > best + 1, lasers, model.lasers))
        best = np.where(hits > best + 1, hits, best)
    return model


def _sharpened(model: Calibration, sample: _Sample, constants: list[int]) -> Calibration:
    """Refit some constants to what the recipe leaves, which is the last rounding alone, and towards the minimax fit."""
    smooth = replace(model, float32_rounding=Float32Rounding(0))
    (errors, units), before, columns = sample.errors(model), sample.errors(smooth)[0], []
    for constant in constants:
        lasers = model.lasers.copy()
        lasers[constant] += 1e-6
        columns.append((before - sample.errors(replace(smooth, lasers=lasers))[0]) / (1e-6 * units))
    design, errors = np.stack(columns, axis=1), errors / units  # (rows, constants, coordinates)
    change, left = np.zeros((model.rows, len(constants), 1)), errors
    for round in range(3 if model.float32_rounding else 14):
        by_axis = np.median(np.abs(left).reshape(model.rows, 3, -1), axis=2)
        spread = np.maximum(by_axis, 0.3).repeat(left.shape[1] // 3, axis=1)
        weights = (np.abs(left) < 6 * spread) * (np.minimum(np.abs(left), 0.55) ** 10 + 1e-9 if round > 2 else 1.0)
        normal = (design * weights[:, None]) @ design.swapaxes(1, 2)
        normal += np.eye(len(constants)) * (1e-9 * normal + 1e-9)
        change += np.linalg.solve(normal, design @ (weights * left)[:, :, None]) / (8 if round > 2 else 1)
        left = errors - (change * design).sum(axis=1)
    lasers = model.lasers.copy()
    lasers[constants] += np.nan_to_num(change[:, :, 0].T).clip(-1e-3, 1e-3)
    better = sample.hits(replace(model, lasers=lasers)) >= sample.hits(model)
    return replace(model, lasers=np.where(better, lasers, model.lasers))


def with_recipe(model: Calibration, xyz: np.ndarray, rows: np.ndarray) -> Calibration:
    model = replace(model, staggers=np.zeros(model.rows, np.int32))
    sample = _Sample(model, xyz, rows, max(1024 // model.rows, 8))

    def score(candidate: Calibration) -> int:
        return int(sample.hits(candidate).sum())

    starts = sorted(_range_variants(model), key=score, reverse=True)[:3]
    best = max((variant for start in starts for variant in _angle_variants(start)), key=score)
    sample = _Sample(best, xyz, rows, min(max(len(rows) // best.rows, 64), 32768 // best.rows))
    offsets = [constant for constant in (RADIAL, HEIGHT, SIDE) if np.median(np.abs(best.lasers[constant]))]
    best = _sharpened(best, sample, [COS, SIN, PHASE, *offsets])
    if best.float32_rounding:
        best = _tuned(best, _Sample(best, xyz, rows, 256))
    if best.float32_rounding and offsets:
        best = _sharpened(_sharpened(best, sample, [COS, SIN, PHASE, *offsets]), sample, offsets)
        best = max(best, replace(best, float32_rounding=best.float32_rounding | Float32Rounding.OFFSETS), key=score)
    return best
