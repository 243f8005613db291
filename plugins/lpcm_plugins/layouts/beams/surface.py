"""A grid's rays as predictors use them: from ranges to a surface, and back (spec/beams.md, "Rays").

To predict one scan from another, the other's points are rendered into this grid as a range image. Rounding each
point to its nearest cell would be coarse, so neighbouring points are joined into a surface and each ray is intersected
with that, keeping the nearest hit as a z-buffer does. It takes three passes:

1. Resample each row of the surface at evenly spaced azimuths, the *bins*.
2. In each bin, join the samples of neighbouring rows, and find where each laser's cone crosses that line.
3. Interpolate between bins at each cell's own azimuth.

Nothing is interpolated across an edge in depth. A *radius* is a distance from the sensor's axis, in metres; an azimuth
is in bins. The result is a guide, so the format fixes every operation and its order.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lpcm_core.contracts import HOLE
from lpcm_core.kit.jit import i32, inline, kernel, u32

from ...trigonometry import atan2
from .calibration import COS, OFFSET, PHASE, RADIAL, SIDE, Calibration, Float32Rounding, cones_of
from .casting import Cells, cast

# All of these values are the format's.
FAR = 1e6  # a radius that stands for nothing there
LEAST_RADIUS = 0.1
FEWEST_BINS, MOST_BINS = 64, 1 << 13
BRIDGE = 3  # points are joined if they are at most so many columns or rows apart
WIDEST_SPAN = 12  # and, in a row, less than so many bins
EDGE_IN_ROW = 0.08  # the relative change of radius, between neighbours in a row, that makes an edge
EDGE_BETWEEN_ROWS = 0.05  # the same between rows
LEVEL_SLOPE = 0.2  # a line that is less steep is no edge however long it is, as on the ground
MOST_PARALLAX = 8.0  # bins
RANGE_LIMIT = 1 << 30  # steps

NONE_YET = -BRIDGE - 1  # a column or a row that is too far back to join

# The columns of `_cross_cones`'s table of the latest sample in each bin.
RADIUS, HEIGHT, CONES_ABOVE, ROW = range(4)


@dataclass(frozen=True, eq=False)
class Surface:
    """The `Rays` of a part's first layer. They know nothing of motion, deviations or float32 rounding."""

    model: Calibration
    cells: Cells

    @property
    def mount(self) -> np.ndarray:
        """The 4 x 4 pose of the sensor in the scan's frame."""
        if self.model.mount is None:
            return np.eye(4)
        return np.vstack([self.model.mount, [0, 0, 0, 1]])

    def points(self, ranges: np.ndarray) -> np.ndarray:
        """The (3, rows, columns) points of a (rows, columns) range image, in metres; NaN outside the mask."""
        unrounded = replace(self.model, float32_rounding=Float32Rounding(0))
        every_ray = Cells(np.ones_like(self.cells.mask[:1]), self.cells.firings, self.cells.stride, self.cells.centre)
        xyz = cast(unrounded, every_ray, ranges, np.arange(ranges.size, dtype=np.int32)).reshape(3, *ranges.shape)
        np.copyto(xyz, np.nan, where=~self.cells.mask[0])
        return xyz

    def project(self, xyz: np.ndarray) -> np.ndarray:
        """The (rows, columns) int32 ranges at which the rays meet the (3, ., .) points of any grid, or HOLE."""
        model, bins = self.model, self._bins
        radii, azimuths = np.empty((2, *xyz.shape[1:]))
        origin = model.handedness * bins * model.quarter_turns / 4
        _to_polar(xyz.reshape(3, -1), self._bins_per_radian, origin, bins, radii.ravel(), azimuths.ravel())

        samples = np.zeros((2, bins))
        cones_above = np.empty(bins, np.int64)
        latest = np.full((bins, 4), float(NONE_YET))
        hits = np.full((model.rows, bins), FAR)
        _intersect(radii, xyz[2], azimuths, cones_of(model), samples, cones_above, latest, hits)

        ranges = np.empty(self.cells.mask.shape[1:], np.int32)
        _sample_cells(hits, self._cell_azimuths, self._row_terms, ranges)
        return ranges

    @cached_property
    def _bins(self) -> int:
        """The bins in one turn, so that a bin is about as wide as a firing."""
        firings = self.cells.firings
        swept_steps = int(np.abs(np.diff(firings.astype(np.int64))).sum())
        firings_per_turn = self.model.azimuth_steps * (len(firings) - 1) // max(swept_steps, 1)
        return min(max(firings_per_turn, FEWEST_BINS), MOST_BINS)

    @property
    def _bins_per_radian(self) -> float:
        return self.model.handedness * self._bins / (2 * math.pi)

    @cached_property
    def _cell_azimuths(self) -> np.ndarray:
        """(rows, columns), from 0 to the number of bins."""
        model, bins = self.model, self._bins
        azimuths = (model.by_row(self.cells.firings) + model.lasers[PHASE, :, None]) * (bins / model.azimuth_steps)
        azimuths -= bins * np.floor(azimuths / bins)
        return azimuths.clip(0, bins)

    @cached_property
    def _row_terms(self) -> np.ndarray:
        """(rows, 4), as `_sample_cells` takes them."""
        lasers = self.model.lasers
        with np.errstate(all="ignore"):
            parallax = lasers[SIDE] * self._bins_per_radian
            steps_per_metre = 1 / (lasers[COS] * (self.model.range_unit * self.cells.stride))
            offset = (lasers[OFFSET] + self.cells.centre) / self.cells.stride
        return np.column_stack([parallax, lasers[RADIAL], steps_per_metre, offset])


@inline
def _wrapped(index: int, bins: int) -> np.uint32:
    """`index % bins` without a division, for an index that is less than a turn out of range."""
    return u32(index + bins if index < 0 else index - bins if index >= bins else index)


@inline
def _short_way(span: float, bins: int) -> float:
    """A difference of azimuths, brought within half a turn."""
    if span > bins / 2:
        return span - bins
    if span < -bins / 2:
        return span + bins
    return span


@kernel
def _to_polar(
    xyz: np.ndarray, bins_per_radian: float, origin: float, bins: int, radii: np.ndarray, azimuths: np.ndarray
) -> None:
    """Give each of the (3, N) points its radius, or FAR if it does not count, and its azimuth from the `origin` bin."""
    x, y, z = xyz[0], xyz[1], xyz[2]
    for i in range(len(radii)):
        radius = np.sqrt(x[i] * x[i] + y[i] * y[i])
        azimuth = atan2(y[i], x[i]) * bins_per_radian - origin
        counts = (radius > LEAST_RADIUS) & (radius < FAR) & (abs(z[i]) < FAR)
        radii[i] = radius if counts else FAR
        azimuths[i] = azimuth - bins * np.floor(azimuth / bins)


@kernel
def _intersect(
    radii: np.ndarray,
    heights: np.ndarray,
    azimuths: np.ndarray,
    cones: np.ndarray,
    samples: np.ndarray,
    cones_above: np.ndarray,
    latest: np.ndarray,
    hits: np.ndarray,
) -> None:
    """Passes 1 and 2, a row at a time. The first three arrays are the surface's points, by its rows and columns.

    `hits` is (rows, bins), starts as FAR, and gets the least radius at which each cone meets the surface. `samples`,
    `cones_above` and `latest` are room for the work.
    """
    for row in range(len(heights)):
        _resample_row(radii[row], heights[row], azimuths[row], samples)
        _cross_cones(row, samples, cones, cones_above, latest, hits)


@kernel
def _resample_row(radii: np.ndarray, heights: np.ndarray, azimuths: np.ndarray, samples: np.ndarray) -> None:
    """Pass 1, for one row of points. The (2, bins) `samples` gets each bin's radius, or FAR, and its z in metres."""
    bin_radii, bin_heights, bins = samples[0], samples[1], samples.shape[1]
    for k in range(bins):
        bin_radii[k] = FAR

    # Each point goes to its nearest bin, so that one with no neighbour is not lost.
    for j in range(len(radii)):
        if radii[j] < FAR:
            at = _wrapped(int(azimuths[j] + 0.5), bins)
            if radii[j] < bin_radii[at]:
                bin_radii[at], bin_heights[at] = radii[j], heights[j]

    # A line between neighbours is more exact, so it replaces whatever is not clearly in front of it.
    previous = NONE_YET
    for j in range(len(radii)):
        if radii[j] < FAR:
            if j - previous <= BRIDGE:
                start = azimuths[previous]
                span = _short_way(azimuths[j] - start, bins)
                widening = radii[j] - radii[previous]
                if abs(span) < WIDEST_SPAN and abs(widening) < EDGE_IN_ROW * radii[j]:
                    for k in range(math.ceil(min(start, start + span)), math.ceil(max(start, start + span))):
                        share = (k - start) / span
                        at = _wrapped(k, bins)
                        radius = radii[previous] + share * widening
                        if radius < (1 + EDGE_IN_ROW) * bin_radii[at]:
                            bin_radii[at] = radius
                            bin_heights[at] = heights[previous] + share * (heights[j] - heights[previous])
            previous = j


@inline
def _zero_crossing(first: float, second: float) -> float:
    """The share of the way from `first` to `second` at which a straight line is 0, kept from 0 to 1."""
    return min(max(first / (first - second), 0.0), 1.0) if first != second else 0.0


@kernel
def _cross_cones(
    row: int, samples: np.ndarray, cones: np.ndarray, cones_above: np.ndarray, latest: np.ndarray, hits: np.ndarray
) -> None:
    """Pass 2: join a row's (2, bins) `samples` to the `latest` of earlier rows, and lower `hits` where a cone crosses.

    `latest` is (bins, 4). `cones` is (2, rows), from the top down. So if m cones pass above one end of a line and n
    above the other, those numbered from m to n cross it. `cones_above` is room for these (bins,) counts.
    """
    radii, heights = samples[0], samples[1]
    slopes, intercepts = cones[0], cones[1]
    for k in range(len(radii)):
        cones_above[k] = 0
    for cone in range(len(slopes)):
        slope, intercept = slopes[cone], intercepts[cone]
        for k in range(len(radii)):
            cones_above[k] += int(heights[k] < radii[k] * slope + intercept)

    for k in range(len(radii)):
        if radii[k] < FAR:
            last_radius, last_height = latest[k, RADIUS], latest[k, HEIGHT]
            last_count = int(latest[k, CONES_ABOVE])
            if row - latest[k, ROW] <= BRIDGE:
                run = radii[k] - last_radius
                joined = abs(run) < EDGE_BETWEEN_ROWS * last_radius or abs(
                    heights[k] - last_height
                ) < LEVEL_SLOPE * abs(run)
                for cone in range(min(last_count, cones_above[k]), max(last_count, cones_above[k])):
                    last_over_cone = last_height - (last_radius * slopes[cone] + intercepts[cone])
                    over_cone = heights[k] - (radii[k] * slopes[cone] + intercepts[cone])
                    share = _zero_crossing(last_over_cone, over_cone)
                    share = share if joined else np.rint(share)  # at an edge, the end that is nearer to the cone
                    hits[cone, k] = min(hits[cone, k], last_radius + share * run)
            latest[k, RADIUS], latest[k, HEIGHT] = radii[k], heights[k]
            latest[k, CONES_ABOVE], latest[k, ROW] = cones_above[k], row


@inline
def _between_bins(first: float, second: float, share: float) -> float:
    """The radius at a share of the way from one bin's to the next one's. At an edge it is the closer bin's."""
    if abs(second - first) < EDGE_IN_ROW * min(first, second):
        return first + share * (second - first)
    return second if share >= 0.5 else first


@kernel
def _sample_cells(hits: np.ndarray, azimuths: np.ndarray, row_terms: np.ndarray, ranges: np.ndarray) -> None:
    """Pass 3: fill the (rows, columns) `ranges` from the (rows, bins) `hits`, at the cells' `azimuths`.

    A row's terms are: its parallax, in bins at a radius of one metre; its ray's radial start, in metres; the range
    steps in a metre of radius; and its range offset, in steps.
    """
    bins = hits.shape[1]
    for row in range(len(ranges)):
        radii = hits[row]
        parallax, radial = row_terms[row, 0], row_terms[row, 1]
        steps_per_metre, offset = row_terms[row, 2], row_terms[row, 3]
        for j in range(ranges.shape[1]):
            # A ray that starts beside the axis sees near things at another azimuth than its own.
            azimuth = azimuths[row, j]
            rough_radius = radii[_wrapped(int(azimuth + 0.5), bins)]
            azimuth += min(max(parallax / rough_radius, -MOST_PARALLAX), MOST_PARALLAX)

            whole = math.floor(azimuth)
            radius = _between_bins(radii[_wrapped(whole, bins)], radii[_wrapped(whole + 1, bins)], azimuth - whole)
            steps = np.rint((radius - radial) * steps_per_metre - offset)
            ranges[row, j] = i32(steps) if radius < FAR and abs(steps) < RANGE_LIMIT else HOLE
