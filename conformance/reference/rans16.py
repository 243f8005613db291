"""rans16.md: the `rans16` coder. Each array of the filter has an entry for each lane."""

from collections.abc import Iterable
from itertools import groupby

import numpy as np

from . import rans
from .arithmetic import Array, Reader, clamp, i32, require, unfold, whole
from .nlms import by_step, of_lane_above, step_of_cells
from .planes import Context, Flags, List, Picture

MARK = bytes([32])
GROUPS = [(0, 34), (34, 34), (68, 34), (102, 1)]

# The top, the number of raw bits and the anchor of each token.
SIZES = [(token, 0) for token in range(8)] + [(top, bits) for bits in range(2, 15) for top in (2, 3)]
TOKENS = [(top, bits, anchor) for anchor in range(3) for top, bits in SIZES] + [(0, 0, 3)]


def i16(v: Array) -> Array:
    return whole(v.astype(np.int16))


def clip(v: Array, m: Array) -> Array:
    return clamp(v, -m, m)


def tent(v: Array, m: Array) -> Array:
    return 32 * (2 * clip(v, m) - clip(v, 2 * m))


class States(rans.States):
    """The states, which give raw bits too."""

    def take_raw_bits(self, bits: int, i: int) -> int:
        state = self.states[i % self.count]
        self.refill(i, state >> bits)
        return state & ((1 << bits) - 1)

    def take(self, contexts: list[int], numbers: Iterable[int]) -> Array:
        """The residuals and the anchors of the lanes, or the values of a list, that have these rising numbers."""
        taken = []
        for _, batch in groupby(numbers, lambda i: i // 16):
            tokens = {i: TOKENS[self.take_token(contexts[i], i)] for i in batch}
            for i, (top, bits, anchor) in tokens.items():
                taken.append((unfold(top << bits | self.take_raw_bits(bits, i)), anchor))
        return np.array(taken, np.int64).reshape(-1, 2).T


class Filter:
    """Pictures."""

    def __init__(self, picture: Picture, options: int) -> None:
        self.mask = picture.mask
        self.hits, self.centred, self.coarseness = bool(options & 2), bool(options & 4), options >> 3 & 3
        self.guides = i16(picture.guides[0]) if picture.guides else np.zeros(self.mask.shape, np.int64)
        lanes = len(picture.mask)
        self.value1, self.value2, self.before, self.size1, self.size2 = np.zeros((5, lanes), np.int64)
        self.slope1, self.slope2, self.slope3, self.trend = np.zeros((4, lanes), np.int64)
        self.event1, self.event2, self.break1, self.break2 = np.zeros((4, lanes), np.int64)
        self.mean: Array = np.full(lanes, 112, np.int64)
        self.w: Array = np.zeros((7, lanes), np.int64)

    def run(self, states: States) -> Array:
        live, guides = by_step(self.mask, False), by_step(self.guides, 0)
        values = np.zeros(live.shape, np.int64)
        for step in range(len(live)):
            self.live, self.guide = live[step], guides[step]
            self.predict()
            values[step] = self.decode(states)
            self.learn(values[step])
        return values[step_of_cells(self.mask.shape)]

    def predict(self) -> None:
        """1. Predict."""
        self.scale = self.mean + 32
        self.reach = reach = 3 * self.scale >> 4
        self.above = of_lane_above(self.value2)
        self.base = base = self.guide if self.centred else self.value1
        own = [self.slope1, self.slope2, self.slope3, self.trend]
        slopes = [clip(of_lane_above(slope), 32 * reach) for slope in (self.slope2, self.slope1)]
        self.x = np.array([*own, *slopes, tent(i16(self.above - base), reach)])
        total = i16(11 + (self.w * self.x >> 16).sum(axis=0))
        self.predicted = i16(base + (total >> 4))
        self.turned = total >> 3 & 1

        near = np.minimum(12 * np.minimum(self.mean, 1023) + 3 * self.size1 + of_lane_above(self.size2) + 128, 12288)
        e = np.frexp(near)[1] - 1  # frexp's exponent is the bit length
        level = (2 * e + (near >> (e - 1) & 1) - 14) >> self.coarseness
        if self.hits:
            run = 2 * self.break1 + self.break2 + of_lane_above(self.event2)
            kind = run - (run > 1)
        else:
            kind = self.break1 | of_lane_above(self.event2)
        self.context = 4 * level + kind

    def decode(self, states: States) -> Array:
        """2. Decode. A lane that is not live gives 0."""
        lanes = np.flatnonzero(self.live)
        residual, anchor = states.take(self.context.tolist(), lanes.tolist())
        start = np.array([self.predicted, self.above, self.before, self.guide])[anchor, lanes]
        value = np.zeros_like(self.value1)
        value[lanes] = i16(np.where(self.turned[lanes], start - residual, start + residual))
        return value

    def learn(self, value: Array) -> None:
        """3. Learn."""
        scale, reach = self.scale, self.reach
        hit = self.hits & self.live & (value == self.guide)
        taken = self.live & ~hit
        rise = np.where(taken, i16(value - self.base), 0)
        jump = abs(rise) > 2 * reach

        self.slope1, self.slope2, self.slope3 = tent(rise, reach + (reach >> 1)), self.slope1, self.slope2
        self.size2, self.value2 = self.size1, self.value1
        self.before = np.where(jump, self.value1, self.before)
        error = i16(value - self.predicted)
        step = np.where(i16(error - self.turned) < 0, -192, 192)
        self.w = np.where(taken, clamp(self.w + step * np.sign(self.x), -32768, 32767), self.w)
        self.trend = np.where(taken, self.trend + (self.slope1 >> 3) - (self.trend >> 3), self.trend)
        size = 16 * np.minimum(abs(error), 1023)
        self.size1 = np.where(taken, np.minimum(size, 4 * np.minimum(scale, 1023)), self.size1)
        target = np.minimum(np.minimum(size, scale + (scale >> 1)), 3200)
        self.mean = np.where(taken, self.mean + ((target - self.mean) >> 3), self.mean)
        self.value1 = np.where(taken, value, self.value1)
        event = hit if self.hits else jump
        self.event1, self.event2 = whole(event), self.event1
        self.break1, self.break2 = whole(event | ~self.live), self.break1


def widen(plane: Array, wide: Reader) -> None:
    """Add the high parts of the wide values."""
    n = wide.count(plane.size, least=1)
    gaps, high = rans.decode(wide, List(np.ones(2 * n, bool), np.arange(2).repeat(n))).reshape(2, n)
    require(gaps.min() >= 0, "a gap between wide cells is negative")
    cells = np.cumsum(gaps + 1) - 1
    require(cells[-1] < plane.size, "a wide cell lies outside its plane")
    plane.flat[cells] = i32(plane.flat[cells] + (high << 16))


def decode(stream: Reader, context: Context) -> Array:
    """A plane."""
    if isinstance(context, Flags) or not stream.data.startswith(MARK, stream.at):
        return rans.decode(stream, context)
    stream.take(1)
    options = stream.count(95)
    signed = options & 1
    wide = Reader(stream.blob())
    tables = rans.read_tables(stream.blob(), 63, GROUPS, 2048)
    states = States(stream, 16 << (options >> 5), tables)
    if isinstance(context, Picture):
        plane = Filter(context, options).run(states)
    else:
        assert isinstance(context, List)
        require(signed, "a rans16 list is not signed")
        plane, _anchors = states.take(context.classes.tolist(), range(len(context.classes)))
    states.finish()
    if not signed:
        plane %= 2**16
    if wide.left():
        widen(plane, wide)
    return plane
