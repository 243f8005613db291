"""beams.md, "Rays": from a plane of ranges to points, and from points to a guide."""

import math
from itertools import pairwise

import numpy as np

from .arithmetic import HOLE, Array, atan2, clamp, whole
from .sensor import Sweep

FAR = 1e6


class Rays:
    """The first layer of a part. A surface is x, y and z for each cell of a grid, or NaNs where it has no point."""

    def __init__(self, sweep: Sweep, mask: Array) -> None:
        self.sweep, self.model, self.mask = sweep, sweep.model, mask
        self.step = sweep.stride * self.model.unit
        span = int(abs(np.diff(sweep.firings)).sum())
        self.bins = min(max(self.model.azimuth_steps * (len(sweep.firings) - 1) // max(span, 1), 64), 8192)
        self.hand = -1 if self.model.axes & 4 else 1
        self.per_radian = self.hand * self.bins / (2 * math.pi)

    def points(self, ranges: Array) -> Array:
        row, column = np.mgrid[: self.mask.shape[0], : self.mask.shape[1]]
        return np.where(self.mask, self.sweep.cast(row, column, ranges), np.nan)

    def project(self, surface: Array) -> Array:
        x, y, z = surface
        flat = np.sqrt(x * x + y * y)
        place = self.wrap(atan2(y, x) * self.per_radian - self.hand * self.bins * (self.model.axes & 3) / 4)
        counts = (flat > 0.1) & (flat < FAR) & (abs(z) < FAR)
        points = np.stack([np.indices(x.shape)[1], place, flat, z], axis=-1)
        return self.sample(self.meet([self.resample(row[kept].tolist()) for row, kept in zip(points, counts)]))

    def wrap(self, p: Array) -> Array:
        return p - self.bins * np.floor(p / self.bins)

    def resample(self, points: list[list[float]]) -> tuple[Array, Array]:
        """First: `near` and `up` of one row, from the column, place, flat and z of each point that counts."""
        bins = self.bins
        near, up = [FAR] * bins, [0.0] * bins
        for _, place, flat, z in points:
            k = math.floor(place + 0.5) % bins
            if flat < near[k]:
                near[k], up[k] = flat, z
        for (p_column, p_place, p_flat, p_z), (q_column, q_place, q_flat, q_z) in pairwise(points):
            across, rise = q_place - p_place, q_flat - p_flat
            across = across - bins if across > bins / 2 else across + bins if across < -bins / 2 else across
            if q_column - p_column <= 3 and abs(across) < 12 and abs(rise) < 0.08 * q_flat:
                ends = p_place, p_place + across
                for k in range(math.ceil(min(ends)), math.ceil(max(ends))):
                    share = (k - p_place) / across
                    flat = p_flat + share * rise
                    if flat < (1 + 0.08) * near[k % bins]:
                        near[k % bins], up[k % bins] = flat, p_z + share * (q_z - p_z)
        return np.array(near), np.array(up)

    def meet(self, resampled: list[tuple[Array, Array]]) -> Array:
        """Second: `met`. All bins go down the rows together, and `p_...` is the latest sample in each."""
        model = self.model
        slope = model.sin / model.cos
        intercept = model.height - model.radial * slope
        cone = np.arange(model.rows)[:, None]
        met = np.full((model.rows, self.bins), FAR)
        p_row, p_count = np.full(self.bins, -4), np.zeros(self.bins, np.int64)
        p_near, p_up = np.zeros(self.bins), np.zeros(self.bins)
        for row, (near, up) in enumerate(resampled):
            sample = near < FAR
            count = (up < near * slope[cone] + intercept[cone]).sum(axis=0)
            between = (np.minimum(p_count, count) <= cone) & (cone < np.maximum(p_count, count))
            i, k = np.nonzero(between & sample & (row - p_row <= 3))
            run = near[k] - p_near[k]
            joined = (abs(run) < 0.05 * p_near[k]) | (abs(up[k] - p_up[k]) < 0.2 * abs(run))
            first = p_up[k] - (p_near[k] * slope[i] + intercept[i])
            second = up[k] - (near[k] * slope[i] + intercept[i])
            share = np.where(first != second, clamp(first / (first - second), 0, 1), 0)
            met[i, k] = np.minimum(met[i, k], p_near[k] + np.where(joined, share, np.rint(share)) * run)
            p_row[sample], p_count[sample], p_near[sample], p_up[sample] = row, count[sample], near[sample], up[sample]
        return met

    def sample(self, met: Array) -> Array:
        """Third: the guide."""
        model, sweep, bins = self.model, self.sweep, self.bins
        row, column = np.mgrid[: self.mask.shape[0], : self.mask.shape[1]]
        steps = sweep.firings[sweep.firing(row, column)] + model.phase[row]
        place = clamp(self.wrap(steps * (bins / model.azimuth_steps)), 0, bins)
        nearest = met[row, whole(np.floor(place + 0.5)) % bins]
        place = place + clamp(model.side[row] * self.per_radian / nearest, -8, 8)
        k = whole(np.floor(place))
        first, second, share = met[row, k % bins], met[row, (k + 1) % bins], place - k
        smooth = abs(second - first) < 0.08 * np.minimum(first, second)
        flat = np.where(smooth, first + share * (second - first), np.where(share >= 0.5, second, first))
        per_metre = 1 / (model.cos[row] * (model.unit * sweep.stride))
        value = np.rint((flat - model.radial[row]) * per_metre - (model.offset[row] + sweep.centre) / sweep.stride)
        return whole(np.where((flat < FAR) & (abs(value) < 2**30), value, HOLE))
