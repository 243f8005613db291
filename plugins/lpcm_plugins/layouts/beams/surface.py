"""A grid's rays as predictors use them: ranges to a surface, and a surface to ranges (spec/beams.md, "Rays")."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lpcm_core.contracts import HOLE
from lpcm_core.kit.jit import i32, inline, kernel, u32

from ...trigonometry import atan2
from .calibration import COS, OFFSET, PHASE, RADIAL, SIDE, Calibration
from .rays import Cells, cast, cones_of

FAR = 1e6  # metres: stands for nothing there
BRIDGE = 3  # a surface goes on over fewer missing cells than this
WIDEST = 12  # bins between neighbours on one surface
ALONG, ACROSS, LEVEL = 0.08, 0.05, 0.2  # the steepest changes that are no edge
MOST_BINS = 1 << 13


@inline
def _wrapped(index: int, bins: int) -> np.uint32:
    return u32(index + bins if index < 0 else index - bins if index >= bins else index)


@kernel
def _polar(xyz: np.ndarray, per_radian: float, zero: float, bins: int, flats: np.ndarray, places: np.ndarray) -> None:
    """Each of the (3, N) points' distance from the axis, or FAR, and its azimuth in bins."""
    x, y, z = xyz[0], xyz[1], xyz[2]
    for i in range(len(flats)):
        flat = np.sqrt(x[i] * x[i] + y[i] * y[i])
        place = atan2(y[i], x[i]) * per_radian - zero
        flats[i] = flat if (flat > 0.1) & (flat < FAR) & (abs(z[i]) < FAR) else FAR
        places[i] = place - bins * np.floor(place / bins)


@kernel
def _resample(flats: np.ndarray, heights: np.ndarray, places: np.ndarray, line: np.ndarray) -> None:
    """One row of a surface at whole bins. `line` is (2, bins): the nearest distance from the axis, and its height."""
    near, up, bins, last = line[0], line[1], line.shape[1], -BRIDGE - 1
    for k in range(bins):
        near[k] = FAR
    for j in range(len(flats)):
        if flats[j] < FAR:
            at = _wrapped(int(places[j] + 0.5), bins)
            if flats[j] < near[at]:
                near[at], up[at] = flats[j], heights[j]
    for j in range(len(flats)):
        if flats[j] < FAR:
            if j - last <= BRIDGE:
                start, span, rise = places[last], places[j] - places[last], flats[j] - flats[last]
                span = span - bins if span > bins / 2 else span + bins if span < -bins / 2 else span
                if abs(span) < WIDEST and abs(rise) < ALONG * flats[j]:
                    for k in range(math.ceil(min(start, start + span)), math.ceil(max(start, start + span))):
                        share, at = (k - start) / span, _wrapped(k, bins)
                        flat = flats[last] + share * rise
                        if flat < (1 + ALONG) * near[at]:
                            near[at], up[at] = flat, heights[last] + share * (heights[j] - heights[last])
            last = j


@kernel
def _cross(
    row: int, line: np.ndarray, cones: np.ndarray, counts: np.ndarray, above: np.ndarray, met: np.ndarray
) -> None:
    """Join a resampled row to the one above, and lower `met` (cones, bins) where a cone passes between them.

    `above` is (bins, 4): the latest point's distance, height, count of cones over it, and row.
    """
    near, up, slopes, intercepts = line[0], line[1], cones[0], cones[1]
    for k in range(len(near)):
        counts[k] = 0
    for cone in range(len(slopes)):
        slope, intercept = slopes[cone], intercepts[cone]
        for k in range(len(near)):
            counts[k] += up[k] < near[k] * slope + intercept
    for k in range(len(near)):
        if near[k] < FAR:
            flat, height, count = above[k, 0], above[k, 1], int(above[k, 2])
            if row - above[k, 3] <= BRIDGE:
                run = near[k] - flat
                joined = abs(run) < ACROSS * flat or abs(up[k] - height) < LEVEL * abs(run)
                for cone in range(min(count, counts[k]), max(count, counts[k])):
                    first = height - (flat * slopes[cone] + intercepts[cone])
                    second = up[k] - (near[k] * slopes[cone] + intercepts[cone])
                    share = min(max(first / (first - second), 0.0), 1.0) if first != second else 0.0
                    met[cone, k] = min(met[cone, k], flat + (share if joined else np.rint(share)) * run)
            above[k, 0], above[k, 1], above[k, 2], above[k, 3] = near[k], up[k], counts[k], row


@kernel
def _sweep(
    polar: np.ndarray, heights: np.ndarray, cones: np.ndarray, work: tuple[np.ndarray, ...], met: np.ndarray
) -> None:
    line, counts, above = work[0], work[1].view(np.int64)[0], work[2]
    for row in range(len(heights)):
        _resample(polar[0, row], heights[row], polar[1, row], line)
        _cross(row, line, cones, counts, above, met)


@kernel
def _sample(met: np.ndarray, places: np.ndarray, terms: np.ndarray, ranges: np.ndarray) -> None:
    """Each cell's range. `places` are azimuths in bins; `terms` is (rows, 4): parallax, radial, scale and offset."""
    bins = met.shape[1]
    for row in range(len(ranges)):
        line, parallax, radial, scale, offset = met[row], terms[row, 0], terms[row, 1], terms[row, 2], terms[row, 3]
        for j in range(ranges.shape[1]):
            place = places[row, j]
            place += min(max(parallax / line[_wrapped(int(place + 0.5), bins)], -8.0), 8.0)
            whole = math.floor(place)
            first, second, share = line[_wrapped(whole, bins)], line[_wrapped(whole + 1, bins)], place - whole
            joined = abs(second - first) < ALONG * min(first, second)
            flat = first + share * (second - first) if joined else second if share >= 0.5 else first
            value = np.rint((flat - radial) * scale - offset)
            ranges[row, j] = i32(value) if flat < FAR and abs(value) < 2**30 else HOLE


@dataclass(frozen=True, eq=False)
class Surface:
    model: Calibration
    cells: Cells

    @property
    def mount(self) -> np.ndarray:
        return np.eye(4) if self.model.mount is None else np.vstack([self.model.mount, [0, 0, 0, 1]])

    def points(self, ranges: np.ndarray) -> np.ndarray:
        cells = Cells(np.ones_like(self.cells.mask[:1]), self.cells.firings, self.cells.stride, self.cells.centre)
        xyz = cast(replace(self.model, float32_rounding=type(self.model.float32_rounding)(0)), cells, ranges).reshape(
            3, *ranges.shape
        )
        np.copyto(xyz, np.nan, where=~self.cells.mask[0])
        return xyz

    @cached_property
    def _bins(self) -> int:
        span = int(np.abs(np.diff(self.cells.firings.astype(np.int64))).sum())
        return min(max(self.model.azimuth_steps * (len(self.cells.firings) - 1) // max(span, 1), 64), MOST_BINS)

    @cached_property
    def _targets(self) -> tuple[np.ndarray, np.ndarray]:
        model, lasers, bins = self.model, self.model.lasers, self._bins
        places = (model.by_row(self.cells.firings) + lasers[PHASE, :, None]) * (bins / model.azimuth_steps)
        places -= bins * np.floor(places / bins)
        with np.errstate(all="ignore"):
            parallax = lasers[SIDE] * (model.handedness * bins / (2 * math.pi))
            scale = 1 / (lasers[COS] * (model.range_unit * self.cells.stride))
            offset = (lasers[OFFSET] + self.cells.centre) / self.cells.stride
        return places.clip(0, bins), np.column_stack([parallax, lasers[RADIAL], scale, offset])

    def project(self, xyz: np.ndarray) -> np.ndarray:
        model, bins = self.model, self._bins
        per_radian, polar = model.handedness * bins / (2 * math.pi), np.empty((2, *xyz.shape[1:]))
        zero = model.handedness * bins * (model.axes & 3) / 4
        _polar(xyz.reshape(3, -1), per_radian, zero, bins, polar[0].ravel(), polar[1].ravel())
        work = (np.zeros((2, bins)), np.empty((1, bins)), np.full((bins, 4), -BRIDGE - 1.0))
        met, ranges = np.full((model.rows, bins), FAR), np.empty(self.cells.mask.shape[1:], np.int32)
        _sweep(polar, xyz[2], cones_of(model), work, met)
        _sample(met, *self._targets, ranges)
        return ranges
