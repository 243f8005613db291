"""coders.md, "The NLMS filter". Each array has an entry for each lane, and all reals are binary32."""

from collections.abc import Callable

import numpy as np

from .arithmetic import HOLE, ONE_BITS, Array, bits, f32, float_of, i32, whole
from .planes import Picture

HIT, GAP, JUMP = 1, 2, 4


def gap(a: Array, b: Array) -> Array:
    return f32((a - b).astype(np.int32))


def clip(v: Array, m: Array | float) -> Array:
    return np.fmin(np.fmax(v, -m), m)  # fmax turns a NaN into -m


def tent(v: Array, m: Array) -> Array:
    return 2 * clip(v, m) - clip(v, 2 * m)


def of_lane_above(state: Array) -> Array:
    """`A.state`."""
    above = np.zeros_like(state)
    above[1:] = state[:-1]
    return above


def step_of_cells(shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The step and the lane at which each cell of a picture is met."""
    row, column = np.indices(shape)
    return column + 2 * row, row


def by_step(plane: Array, outside: int) -> Array:
    """A (rows, columns) plane as (steps, lanes)."""
    rows, columns = plane.shape
    skewed = np.full((columns + 2 * (rows - 1), rows), outside, plane.dtype)
    skewed[step_of_cells(plane.shape)] = plane
    return skewed


class Hint:
    """A guide or an earlier plane, and each lane's state for it."""

    def __init__(self, plane: Array, is_guide: bool) -> None:
        self.values, self.is_guide = by_step(plane, HOLE if is_guide else 0), is_guide
        self.e, self.f, self.we, self.wf, self.typical = np.zeros((5, len(plane)), np.float32)

    def predict(self, nlms: NlmsFilter) -> None:
        now, last = self.values[nlms.step], self.values[max(nlms.step - 1, 0)]
        if self.is_guide:
            self.e = np.where((now != HOLE) & (last != HOLE), tent(gap(now, last), nlms.m), 0)
            self.f = np.where(now != HOLE, tent(gap(now, nlms.value1), nlms.m), 0)
        else:
            t = self.typical + 0.25
            d = clip(np.where(nlms.live & (nlms.flags1 & GAP == 0), gap(now, last), 0), 4 * t)
            self.e, self.f = d / t * nlms.scale, self.e
            self.typical = self.typical + (abs(d) + 0.001 - self.typical) * 0.0625


class NlmsFilter:
    def __init__(self, picture: Picture, tuning: int) -> None:
        self.mask = picture.mask
        self.hits, self.coarseness, self.reach = bool(tuning & 1), tuning >> 1 & 3, 3 << (tuning >> 3)
        self.guides = [Hint(plane, is_guide=True) for plane in picture.guides]
        self.hints = self.guides + [Hint(plane, is_guide=False) for plane in picture.earlier]
        lanes = len(picture.mask)
        self.value1, self.value2, self.before, self.flags1, self.flags2 = np.zeros((5, lanes), np.int64)
        self.size1, self.size2, self.size3 = np.zeros((3, lanes), np.int64)
        self.mean: Array = np.full(lanes, 768, np.int64)
        self.slope1, self.slope2, self.slope3 = np.zeros((3, lanes), np.float32)
        self.w = np.zeros((7, lanes), np.float32)
        self.w[0] = -0.125

    def run(
        self,
        decode: Callable[[NlmsFilter, Array], Array],
        watch: Callable[[NlmsFilter, int], None] = lambda nlms, phase: None,
    ) -> Array:
        """The picture. `decode` gives the values of the live lanes, and `watch` is called after each phase."""
        live = by_step(self.mask, False)
        values = np.zeros(live.shape, np.int64)
        for step in range(len(live)):
            self.step, self.live = step, live[step]
            self.predict()
            watch(self, 1)
            self.value = self.value1.copy()
            lanes = np.flatnonzero(self.live)
            if len(lanes):
                self.value[lanes] = decode(self, lanes)
            values[step] = self.value
            watch(self, 2)
            self.learn()
            watch(self, 3)
        return values[step_of_cells(self.mask.shape)]

    def predict(self) -> None:
        """1. Predict."""
        self.scale = scale = float_of((self.mean << 15) + ONE_BITS)
        self.m = m = self.reach * scale
        self.above = of_lane_above(self.value2)
        slopes = [clip(of_lane_above(slope), 2 * m) for slope in (self.slope2, self.slope1, self.slope3)]
        self.x = np.array([self.slope1, self.slope2, self.slope3, *slopes, tent(gap(self.above, self.value1), m)])
        wx, xx = self.w * self.x, self.x * self.x
        self.sum = ((wx[0] + wx[1]) + wx[2]) + ((wx[3] + wx[4]) + (wx[5] + wx[6]))
        self.energy = ((2 * scale * scale + xx[0]) + (xx[1] + xx[2])) + ((xx[3] + xx[4]) + (xx[5] + xx[6]))
        for hint in self.hints:
            hint.predict(self)
            self.sum = self.sum + (hint.we * hint.e + hint.wf * hint.f)
            self.energy = self.energy + (hint.e * hint.e + hint.f * hint.f)
        self.predicted = i32(self.value1 + whole(np.rint(clip(self.sum, 2.0**30))))
        self.guided = np.zeros_like(self.value1)
        for guide in reversed(self.guides):
            now = guide.values[self.step]
            self.guided = np.where(now != HOLE, now, self.guided)

        near = 5 * self.size1 + 2 * self.size2 + of_lane_above(3 * self.size2 + 2 * self.size1 + self.size3)
        level = np.minimum((near + 19 * self.mean) >> 12, 30) >> self.coarseness
        flags_above = of_lane_above(self.flags2)
        if self.hits:
            run = 2 * (self.flags1 & HIT) + (self.flags2 & HIT) + (flags_above & HIT)
            kind = run - (run > 1)
        else:
            kind = (self.flags1 & (GAP | JUMP) != 0) + 2 * (flags_above & JUMP != 0)
        self.context = 4 * level + kind

    def learn(self) -> None:
        """3. Learn."""
        value = self.value
        hit = self.hits & self.live & (value == self.guided)
        taken = self.live & ~hit
        slope = np.where(taken, gap(value, self.value1), 0)
        rate = np.float32(0.125 + 7.5 / (30 + self.step))
        gain = np.where(taken, rate * clip(slope - self.sum, 0.625 * self.scale) / self.energy, 0)
        self.w += gain * self.x
        for hint in self.hints:
            hint.we += gain * hint.e
            hint.wf += gain * hint.f
        self.slope1, self.slope2, self.slope3 = tent(slope, 1.5 * self.m), self.slope1, self.slope2
        jump = abs(slope) > 2 * self.m
        self.size2, self.size3, self.value2 = self.size1, self.size2, self.value1
        self.before = np.where(jump, self.value1, self.before)
        size = (bits(abs(gap(value, self.predicted)) + 1) - ONE_BITS) >> 15
        self.size1 = np.where(taken, np.minimum(size, self.mean + 896), self.size1)
        self.mean = np.where(taken, self.mean + (np.minimum(size - self.mean, 640) >> 4), self.mean)
        self.value1 = np.where(taken, value, self.value1)
        self.flags1, self.flags2 = HIT * hit + GAP * ~self.live + JUMP * jump, self.flags1
