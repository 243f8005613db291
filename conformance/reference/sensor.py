"""beams.md, "The calibration" and "Casting"."""

import math
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from .arithmetic import Array, Reader, f32, require, sincos

RANGE, DEGREES, RADIANS, SINES, HORIZONTAL, PRODUCTS, DIRECTION_FIRST, DIRECTION, OFFSETS = (1 << i for i in range(9))


class Calibration:
    """The calibration: the plugin's data."""

    def __init__(self, data: bytes) -> None:
        reader = Reader(data)
        self.rows = rows = reader.count(1024, least=1)
        self.range_stride, self.azimuth_steps = reader.count(2**20), reader.count(2**24)
        self.axes, self.float32_rounding = reader.count(7), reader.count(511)
        self.groups = reader.list_of(reader.count)
        self.unit, self.degrees, self.decimals = reader.real(), reader.real(), reader.real()
        self.mount = np.reshape([reader.real(1e9) for _ in range(12)], (3, 4)) if reader.count(1) else None
        self.sequence = list(accumulate(reader.integer() for _ in range(rows)))
        self.staggers = np.array([reader.integer(2**24) for _ in range(rows)], np.int64)
        by_row = np.frombuffer(reader.take(56 * rows), np.uint8).reshape(56, rows).T.copy()
        constants = by_row.view("<f8").T
        self.cos, self.sin, self.radial, self.height, self.side, self.phase, self.offset = constants

        require(sum(self.groups) == rows, "a model's groups do not add up to its rows")
        require(1e-9 <= self.unit <= 1e3, "a model's unit is out of range")
        require(359 < self.degrees * self.azimuth_steps < 361, "a model's azimuth steps do not make a turn")
        require(self.decimals == 0 or 1 <= self.decimals <= 1e9, "a model's decimals are out of range")
        require(sorted(self.sequence) == list(range(rows)), "a model's sequence does not name each row once")
        require(np.all(abs(constants) <= 1e9) and np.all(self.cos >= 1e-6), "a model's constant is out of range")


class Sweep(NamedTuple):
    """A calibration, with what one part adds to it."""

    model: Calibration
    firings: Array
    stride: float
    centre: float

    def firing(self, row: Array, column: Array) -> Array:
        return (column - self.model.staggers[row]) % len(self.firings)

    def cast(
        self,
        row: Array,
        column: Array,
        ranges: Array,
        float32_rounding: int = 0,
        azimuth_deviations: Any = 0,
        aside: Any = 0.0,
        lift: Any = 0.0,
        ranged: Any = True,
    ) -> Array:
        """Casting: x, y and z of some cells. `aside` is `lateral * lateral_step`, and `ranged` is the mask there."""

        def single(v: Array, flag: int) -> Array:
            return f32(v).astype(np.float64) if float32_rounding & flag else v

        model = self.model
        cos, sin = model.cos[row], model.sin[row]
        r = single((ranges * self.stride + (model.offset[row] + self.centre)) * model.unit, RANGE)
        steps = (self.firings[self.firing(row, column)] + azimuth_deviations) + model.phase[row]
        steps = steps - model.azimuth_steps * np.floor(steps / model.azimuth_steps)
        s, c = sincos(single(single(steps * model.degrees, DEGREES) * (math.pi / 180), RADIANS))
        s, c = single(-s if model.axes & 4 else s, SINES), single(c, SINES)
        if model.axes & 1:
            c, s = -s, c
        if model.axes & 2:
            c, s = -c, -s
        if float32_rounding & DIRECTION_FIRST:
            length, u, v = r, single(cos * c, DIRECTION), single(cos * s, DIRECTION)
        else:
            length, u, v = single(r * cos, HORIZONTAL), c, s
        out, left = model.radial[row] - lift * sin, model.side[row] + aside
        x = single(length * u, PRODUCTS) + single(out * c - left * s, OFFSETS)
        y = single(length * v, PRODUCTS) + single(out * s + left * c, OFFSETS)
        z = single(r * sin, PRODUCTS) + (model.height[row] + lift * cos)
        return np.where(ranged, [x, y, z], [0.0 * c, 0.0 * s, 0.0 * sin])
