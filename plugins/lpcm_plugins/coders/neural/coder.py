"""The `neural` coder: a small integer network gives each value of an image its distribution (spec/neural.md)."""

import functools
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from lpcm_core.contracts import Context, Role
from lpcm_core.errors import require
from lpcm_core.kit.jit import kernel
from lpcm_core.kit.wire import Cursor, Packer

from ...networks.companding import ONE_BITS
from ...networks.products import FEWEST_COLUMNS
from ...networks.runtime import Dense, run_dense
from ...networks.weights import shipped
from ..image import nlms as model
from ..image.costs import cell_bits
from ..image.nlms import JUMPED_FROM, LIVE, MEAN_SIZE, PREDICTED, SCALE, SIZE1, VALUE, VALUE1
from ..image.residuals import Tuning, Walk, begin_step, end_step, tuning_for, walk_of
from ..image.wavefront import LAG, skewed, unskewed, wave_shape
from ..rans.coder import Rans
from . import mixture
from .mixture import LOWEST_STATE, MOST_VALUES, STATE_BYTES
from .taps import ROW_REACH, STEP_REACH, Design, Plane, PlaneModel, gather, planes_for, tap

NETWORKS = ("range", "field")
BY_RANS, BY_NETWORK = b"\0", b"\1"
FEWEST_BITS = 0.5  # a value: a plane that `rans` codes in fewer is not worth the network's time
ENCODE, DECODE, EXAMPLES = range(3)
_VALUE, _PREDICTED, _BEFORE, _SIZE, _MEAN = (
    int(Plane[name]) for name in ("VALUE", "PREDICTED", "BEFORE", "SIZE", "MEAN")
)


class _Pass(NamedTuple):
    planes: np.ndarray
    features: np.ndarray
    anchors: np.ndarray
    channels: np.ndarray  # (channels, lanes) float32; for EXAMPLES, so many rows for each step
    inverse_scales: np.ndarray
    bells: np.ndarray
    work: np.ndarray  # (6, lanes) int32
    spans: np.ndarray  # (steps, 2, lanes) int32, for an encoder
    states: np.ndarray
    data: np.ndarray


@kernel
def _run(mode: int, wave: np.ndarray, least: int, size: int, walk: Walk, network: Dense, p: _Pass) -> int:
    """Walk a (steps, lanes) wave. A decoder fills it, and gets the number of bytes read."""
    n, r, lanes, at = walk.integers, walk.reals, wave.shape[1], 0
    for step in range(len(wave)):
        begin_step(walk, step, wave[step])
        model.note_predictions(lanes, n, r)
        predicted, before, mean = (
            tap(p.planes, step, _PREDICTED, 0, 0),
            tap(p.planes, step, _BEFORE, 0, 0),
            tap(p.planes, step, _MEAN, 0, 0),
        )
        for i in range(lanes):
            predicted[i], before[i], mean[i] = n[PREDICTED + i], n[JUMPED_FROM + i], n[MEAN_SIZE + i]
        for i in range(lanes):
            p.inverse_scales[i] = np.float32(1) / r[SCALE + i]
        gather(p.planes, step, p.features, p.inverse_scales, p.channels[step * len(p.features) * (mode == EXAMPLES) :])
        if mode != EXAMPLES:
            run_dense(network, p.channels)
            outputs = p.channels[len(p.channels) - 3 * len(p.anchors) :]
            mixture.shape(p.planes, step, p.anchors, outputs, r[SCALE:], p.bells)
        if mode == ENCODE:
            for side in range(2):
                for i in range(lanes):
                    p.work[0, i] = wave[step, i] - least + side if n[LIVE + i] else 0
                mixture.count_below(p.work[0], predicted, least, size, p.bells, p.spans[step, side])
        elif mode == DECODE:
            mixture.search(p.states, predicted, least, size, p.bells, p.work)
            at = mixture.advance(p.states, walk.live[step], p.work, p.data, at)
            if at > len(p.data):
                break
            for i in range(lanes):
                wave[step, i] = n[VALUE + i] = p.work[0, i] + least
        values, sizes = tap(p.planes, step, _VALUE, 0, 0), tap(p.planes, step, _SIZE, 0, 0)
        for i in range(lanes):
            values[i] = n[VALUE + i] if n[LIVE + i] else n[VALUE1 + i]
        end_step(walk, step)
        for i in range(lanes):
            sizes[i] = n[SIZE1 + i]
    return at


def _pass(design: Design, context: Context, channels: int, encoding: bool, data: bytes = b"") -> _Pass:
    steps, lanes = wave_shape(context.shape)
    return _Pass(
        planes=planes_for(context),
        features=design.features,
        anchors=design.anchors,
        channels=np.zeros((channels, max(lanes, FEWEST_COLUMNS)), np.float32),
        inverse_scales=np.zeros(lanes, np.float32),
        bells=np.zeros((len(design.anchors) + 1, 3, lanes), np.float32),
        work=np.empty((6, lanes), np.int32),
        spans=np.empty((steps * encoding, 2, lanes), np.int32),
        states=np.full(lanes, LOWEST_STATE),
        data=np.frombuffer(bytearray(data), np.uint8),
    )


def _channels(network: Dense) -> int:
    return int(network.shapes[0, 1] + network.shapes[:, 0].sum())


def examples(design: Design, plane: np.ndarray, context: Context) -> tuple[np.ndarray, np.ndarray]:
    """For training: each value's (N, F) features, and its (N, K + 2) anchors, scale and value, less its prediction."""
    wave, walk = skewed(plane), walk_of(context, tuning_for(plane, context))
    p = _pass(design, context, len(design.features) * len(wave), False)
    _run(EXAMPLES, wave, 0, 0, walk, Dense(np.zeros((0, 3), int), *np.zeros((2, 0), np.float32)), p)
    steps, lanes = np.nonzero(walk.live)

    def at(taps: np.ndarray | tuple[int, int, int]) -> np.ndarray:
        plane, rows, columns = taps
        return p.planes[plane, steps + STEP_REACH + columns + LAG * rows, lanes + ROW_REACH + rows]

    predicted, scales = at((_PREDICTED, 0, 0)), ((at((_MEAN, 0, 0)) << 15) + ONE_BITS).view(np.float32)
    anchors = [
        np.where((values := at(taps)) == np.iinfo(np.int32).min, 0, values - predicted) for taps in design.anchors
    ]
    features = p.channels.reshape(len(wave), len(design.features), -1)[steps, :, lanes].astype(np.int16)
    return features, np.column_stack([*anchors, scales, wave[steps, lanes] - predicted]).astype(np.float32)


class Neural:
    """Lists, masks and any image on which a network does not pay go to `rans`."""

    def __init__(self) -> None:
        self._weights: Mapping[str, bytes] = {}
        self._rans = Rans()

    def with_weights(self, name: str, data: bytes) -> Self | None:
        if name not in NETWORKS:
            return None
        PlaneModel.unpack(data)
        other = type(self)()
        other._weights = {**self._weights, name: data}
        return other

    @functools.cached_property
    def data(self) -> bytes:
        return b"".join(Packer().blob(self._weights.get(name) or shipped(name)) for name in NETWORKS)

    def restore(self, version: int, data: bytes) -> Self:
        other = type(self)()
        other.data = data
        return other

    @functools.cached_property
    def _models(self) -> list[PlaneModel | None]:
        cursor = Cursor(self.data)
        return [PlaneModel.unpack(data) if (data := cursor.blob()) else None for _ in NETWORKS]

    @functools.cached_property
    def without_fields(self) -> Self:
        """For points that have only x, y and z, whose file need not carry the field network."""
        return self.restore(1, bytes(Packer().blob(Cursor(self.data).blob()).blob(b"")))

    def _model(self, context: Context) -> PlaneModel | None:
        usable = context.grid and context.mask is not None
        return self._models[context.role != Role.RANGE] if usable else None

    def _spans(self, plane: np.ndarray, context: Context) -> tuple[Packer, np.ndarray] | None:
        """The stream's head, and each cell's start and end among the counts; None if no network can take the plane."""
        if not (found := self._model(context)):
            return None
        values, tuning = plane[context.mask], tuning_for(plane, context)
        least, size = int(values.min()), int(values.max()) - int(values.min()) + 1
        if size > MOST_VALUES or abs(least) >= 1 << 29:
            return None
        p = _pass(found.design, context, _channels(found.network), True)
        _run(ENCODE, skewed(plane), least, size, walk_of(context, tuning), found.network, p)
        return Packer(BY_NETWORK).count(tuning.pack()).integers([least]).count(size), p.spans

    def cell_bits(self, plane: np.ndarray, context: Context) -> np.ndarray:
        if not (found := self._spans(plane, context)):
            return cell_bits(plane, context)
        counts = np.maximum(found[1][:, 1] - found[1][:, 0], 1)
        return unskewed((mixture.PRECISION - np.log2(counts)).astype(np.float32), context.shape)

    def encode(self, plane: np.ndarray, context: Context) -> bytes:
        plain = BY_RANS + self._rans.encode(plane, context)
        worth = context.mask is not None and 8 * len(plain) > FEWEST_BITS * np.count_nonzero(context.mask)
        if not worth or not (found := self._spans(plane, context)):
            return plain
        head, spans = found
        states, data = np.full(spans.shape[2], LOWEST_STATE), np.empty(3 * plane.size + 8, np.uint8)
        start = mixture.encode_spans(spans, states, data)
        coded = b"".join(
            [head, *(state.to_bytes(STATE_BYTES, "little") for state in states.tolist()), data[start:].data]
        )
        return min(plain, coded, key=len)

    def decode(self, data: bytes, context: Context) -> np.ndarray:
        cursor = Cursor(data)
        if not cursor.count(1):
            return self._rans.decode(cursor.rest(), context)
        found = self._model(context)
        require(found, "a network is asked for a plane that none can take")
        assert found
        tuning, (least,), size = Tuning.unpack(cursor.count(31)), cursor.integers(1), cursor.count(MOST_VALUES)
        states = [int.from_bytes(cursor.take(STATE_BYTES), "little") for _ in range(context.shape[0])]
        require(size and abs(least) < 1 << 29 and min(states) >= LOWEST_STATE, "a rANS stream is broken")
        p = _pass(found.design, context, _channels(found.network), False, cursor.rest())
        p.states[:] = states
        wave = np.zeros(wave_shape(context.shape), np.int32)
        used = _run(DECODE, wave, least, size, walk_of(context, tuning), found.network, p)
        require(used == len(p.data) and (p.states == LOWEST_STATE).all(), "a plane's bytes do not end with its values")
        return unskewed(wave, context.shape)
