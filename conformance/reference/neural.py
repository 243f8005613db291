"""neural.md: the `neural` coder. All reals are binary32."""

import numpy as np

from . import rans
from .arithmetic import HOLE, ONE_BITS, Array, Reader, bits, clamp, f32, i32, require, whole
from .networks import Network, companded, power
from .nlms import NlmsFilter, by_step
from .planes import RANGE, Context, Grid, Picture

STEP_MARGIN, LANE_MARGIN = 12, 2  # how far a tap reaches


def read_tap(reader: Reader) -> list[int]:
    source, rows, columns = reader.integer(), reader.integer(3), reader.integer(9)
    require(0 <= source <= 11, "a tap has an unknown source")
    return [source, rows, columns]


class Model:
    def __init__(self, reader: Reader) -> None:
        features, bells = reader.count(256), reader.count(8)
        table = np.array([[reader.integer(), *read_tap(reader), *read_tap(reader)] for _ in range(features)])
        self.anchors = np.array([read_tap(reader) for _ in range(bells)])
        self.network = Network(reader, features, 3 * bells)
        self.scalings, self.a, self.b = table[:, :1], table[:, 1:4], table[:, 4:]
        require(np.all((self.scalings >= 0) & (self.scalings <= 3)), "a feature has an unknown scaling")
        require(
            all(layer.kernel == layer.down == layer.up == (1, 1) and not layer.skip for layer in self.network.layers),
            "a coder's network must be 1 by 1, with no skip",
        )


class Sources:
    """Sources: (source, step, lane), within margins that hold what lies elsewhere."""

    def __init__(self, picture: Picture, grid: Grid) -> None:
        live = by_step(picture.mask, False)
        steps, lanes = live.shape
        self.padded = np.zeros((12, steps + 2 * STEP_MARGIN, lanes + 2 * LANE_MARGIN), np.int64)
        self.padded[7:10] = HOLE
        self.padded[10] = (bits(f32(clamp(grid.step * 256, 2.0**-8, 2.0**8))) - ONE_BITS) >> 15
        self.inner = self.padded[:, STEP_MARGIN:-STEP_MARGIN, LANE_MARGIN:-LANE_MARGIN]
        self.inner[6] = 256 * live
        for source, guide in zip((7, 8), picture.guides):
            self.inner[source] = by_step(guide, HOLE)
        if grid.ranges is not None:
            self.inner[9] = by_step(np.where(grid.mask, grid.ranges, HOLE), HOLE)
        self.inner[11] = 512 * np.arange(lanes) // lanes

    def watch(self, nlms: NlmsFilter, phase: int) -> None:
        now = self.inner[:, nlms.step]
        if phase == 1:
            now[2], now[3], now[5] = nlms.predicted, nlms.before, nlms.mean
        elif phase == 2:
            now[1] = nlms.value
        else:
            now[4] = nlms.size1

    def read(self, taps: Array, step: int, lanes: Array) -> Array:
        """(taps, lanes)"""
        source, rows, columns = taps.T[:, :, None]
        return self.padded[source, STEP_MARGIN + step + columns + 2 * rows, LANE_MARGIN + lanes + rows]


def below(distance: Array) -> Array:
    t = np.minimum(abs(distance), 200)
    root = 1 + t * (0.2 + t * (0.1 + 0.0125 * (t * t)))
    tail = 0.5 / ((root * root) * (root * root))
    return np.where(distance < 0, tail, 1 - tail)


class PictureDecoder:
    """The stream, after its tuning, and phase 2."""

    def __init__(self, stream: Reader, model: Model, sources: Sources, rows: int) -> None:
        self.stream, self.model, self.sources = stream, model, sources
        self.least, self.size = stream.integer(2**29), stream.count(2**19, least=1)
        self.states = np.array([stream.unsigned(5) for _ in range(rows)], np.int64)
        require(self.states.min() >= 2**32, "a neural state starts too low")

    def features(self, step: int, lanes: Array, scale: Array) -> Array:
        a, b = self.sources.read(self.model.a, step, lanes), self.sources.read(self.model.b, step, lanes)
        d = i32(a - b)
        scaled = [companded(f32(d) * (1 / scale), 16), companded(f32(d), 18), clamp(d >> 1, -1023, 1023), 0 * d]
        scalings = self.model.scalings
        return np.where((a == HOLE) | (b == HOLE), 128 * (scalings == 3), np.choose(scalings, scaled))

    def for_lanes(self, nlms: NlmsFilter, lanes: Array) -> Array:
        """The values of the live lanes."""
        step, scale, predicted = nlms.step, nlms.scale[lanes], nlms.predicted[lanes]
        out = self.model.network.apply(self.features(step, lanes, scale)[:, None])[:, 0]

        # Bells
        anchor = self.sources.read(self.model.anchors, step, lanes)
        centre = np.where(anchor == HOLE, 0, f32(i32(anchor - predicted))) + f32(out[0::3]) * (1 / 128) * scale
        sharpness = power(-out[1::3]) / scale
        weight = power(out[2::3])
        total = sum(weight)

        def count(v: Array) -> Array:
            edge = f32(i32(v + self.least - predicted)) - 0.5
            share = sum(weight * below((edge - centre) * sharpness)) / total
            inside = whole(np.floor(share * (2**24 - self.size))) + v
            return np.where(v <= 0, 0, np.where(v >= self.size, 2**24, inside))

        # The value, found one bit at a time from the highest
        state = self.states[lanes]
        slot = state % 2**24
        v = np.zeros_like(slot)
        for bit in reversed(range((self.size - 1).bit_length())):
            v = np.where(count(v + (1 << bit)) <= slot, v + (1 << bit), v)
        start = count(v)
        self.states[lanes] = (count(v + 1) - start) * (state >> 24) + slot - start
        for lane in lanes:
            while self.states[lane] < 2**32:
                self.states[lane] = self.states[lane] << 8 | self.stream.unsigned(1)
        return self.least + v


class Neural:
    def __init__(self, data: bytes) -> None:
        reader = Reader(data)
        self.models = [Model(Reader(blob)) if blob else None for blob in (reader.blob(), reader.blob())]

    def decode(self, stream: Reader, context: Context) -> Array:
        """The stream."""
        if stream.count(1) == 0:
            return rans.decode(stream, context)
        require(isinstance(context, Picture) and context.grid, "a neural plane is not a picture with a grid")
        assert isinstance(context, Picture) and context.grid
        model = self.models[context.role != RANGE]
        require(model, "a neural plane's model is absent")
        assert model
        tuning = stream.count(31)
        sources = Sources(context, context.grid)
        decoder = PictureDecoder(stream, model, sources, len(context.mask))
        plane = NlmsFilter(context, tuning).run(decoder.for_lanes, sources.watch)
        require(not stream.left(), "neural bytes are left over")
        require(np.all(decoder.states == 2**32), "a neural state does not end where it must")
        return plane
