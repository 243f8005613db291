"""Takes an image through the NLMS filter and the network, one step of its wave at a time.

Every step of every pass begins and ends alike, so the encoder and the decoder cannot drift apart. In between, the
encoder looks up each value's span among the counts, the decoder searches for the value that owns its slot, and the
trainer only keeps the network's inputs.
"""

from typing import NamedTuple

import numpy as np

from lpcm_core.contracts import HOLE, Context
from lpcm_core.kit.jit import f32, kernel
from lpcm_core.kit.vectors import LANES, store

from ...networks.companding import ONE_BITS
from ...networks.products import FEWEST_COLUMNS
from ...networks.runtime import Dense, run_dense
from ..image import nlms, walk
from ..image.nlms import JUMPED_FROM, MEAN_SIZE, PREDICTED, SCALE, SIZE1, SIZE_SHIFT, VALUE1
from ..image.tuning import Tuning, tuning_for
from ..image.walk import Walk, walk_of
from ..image.wavefront import LAG, skewed, wave_shape
from . import mixture
from .mixture import OUTPUTS_A_BELL, Alphabet
from .taps import ROW_REACH, STEP_REACH, Design, Plane, PlaneModel, gather, here, planes_for


class _Pass(NamedTuple):
    """What the network works on, within one image."""

    planes: np.ndarray  # all that its taps can read
    features: np.ndarray  # of the design
    anchors: np.ndarray  # likewise
    channels: np.ndarray  # (channels, lanes) float32: its inputs, and then each layer's outputs
    inverse_scales: np.ndarray  # (lanes,) float32
    bells: np.ndarray  # (bells + 1, 3, lanes) float32
    work: np.ndarray  # (mixture.SEARCH_ROWS, lanes) int32


def _new_pass(design: Design, context: Context, channels: int) -> _Pass:
    lanes = context.shape[0]
    return _Pass(
        planes=planes_for(context),
        features=design.features,
        anchors=design.anchors,
        channels=np.zeros((channels, max(lanes, FEWEST_COLUMNS)), np.float32),
        inverse_scales=np.zeros(lanes, np.float32),
        bells=np.zeros((len(design.anchors) + 1, 3, lanes), np.float32),
        work=np.empty((mixture.SEARCH_ROWS, lanes), np.int32),
    )


def find_spans(
    model: PlaneModel, plane: np.ndarray, context: Context, tuning: Tuning, alphabet: Alphabet
) -> np.ndarray:
    """(steps, 2, lanes) int32: where each value's counts start and end. A cell with no value has none."""
    wave = skewed(plane)
    spans = np.empty((len(wave), 2, len(plane)), np.int32)
    state = _new_pass(model.design, context, model.network.channels)
    _encode(wave, alphabet, walk_of(context, tuning), model.network, state, spans)
    return spans


def decode_wave(
    model: PlaneModel, context: Context, tuning: Tuning, alphabet: Alphabet, states: np.ndarray, data: bytes
) -> tuple[np.ndarray, int]:
    """The (steps, lanes) values, and how many bytes they took. They are taken out of the lanes' rANS `states`."""
    wave = np.zeros(wave_shape(context.shape), np.int32)
    state = _new_pass(model.design, context, model.network.channels)
    stream = np.frombuffer(bytearray(data), np.uint8)
    return wave, _decode(wave, alphabet, walk_of(context, tuning), model.network, state, states, stream)


def examples(design: Design, plane: np.ndarray, context: Context) -> tuple[np.ndarray, np.ndarray]:
    """For training: each value's (N, F) features, and its (N, K + 2) anchors, scale and value, less its prediction."""
    wave = skewed(plane)
    filter = walk_of(context, tuning_for(plane, context))
    state = _new_pass(design, context, channels=len(design.features) * len(wave))
    _keep_inputs(wave, filter, state)
    steps, lanes = np.nonzero(filter.live)

    def at(tap: np.ndarray | tuple[int, int, int]) -> np.ndarray:
        source, rows, columns = tap
        return state.planes[source, steps + STEP_REACH + columns + LAG * rows, lanes + ROW_REACH + rows]

    predicted = at((Plane.PREDICTED, 0, 0))
    scales = ((at((Plane.MEAN, 0, 0)) << SIZE_SHIFT) + ONE_BITS).view(np.float32)
    anchors = [np.where(values == HOLE, 0, values - predicted) for values in map(at, design.anchors)]
    truths = np.column_stack([*anchors, scales, wave[steps, lanes] - predicted])
    features = state.channels.reshape(len(wave), len(design.features), -1)[steps, :, lanes]
    return features.astype(np.int16), truths.astype(np.float32)


@kernel
def _begin(filter: Walk, step: int, state: _Pass, inputs: np.ndarray) -> None:
    """Run the filter's prediction, show it to the taps, and gather the network's `inputs`."""
    int_state, float_state, lanes = filter.int_state, filter.float_state, len(state.inverse_scales)
    if step == 0:
        walk.start(filter)
    walk.predict(filter, step)
    for i in range(0, lanes, LANES):
        store(int_state, PREDICTED + i, nlms.prediction(i, int_state, float_state))
    predicted = here(state.planes, step, Plane.PREDICTED.value)
    before = here(state.planes, step, Plane.BEFORE.value)
    mean = here(state.planes, step, Plane.MEAN.value)
    for i in range(lanes):
        predicted[i] = int_state[PREDICTED + i]
        before[i] = int_state[JUMPED_FROM + i]
        mean[i] = int_state[MEAN_SIZE + i]
    for i in range(lanes):
        state.inverse_scales[i] = f32(1) / float_state[SCALE + i]
    gather(state.planes, step, state.features, state.inverse_scales, inputs)


@kernel
def _find_bells(filter: Walk, step: int, network: Dense, state: _Pass) -> None:
    """Run the network, and turn its outputs into each lane's distribution."""
    run_dense(network, state.channels)
    outputs = state.channels[len(state.channels) - OUTPUTS_A_BELL * len(state.anchors) :]
    mixture.shape_bells(state.planes, step, state.anchors, outputs, filter.float_state[SCALE:], state.bells)


@kernel
def _end(filter: Walk, step: int, wave: np.ndarray, state: _Pass) -> None:
    """Let the filter learn, and show the taps each lane's value and the size of its error."""
    int_state, lanes = filter.int_state, len(state.inverse_scales)
    values, line, live = here(state.planes, step, Plane.VALUE.value), wave[step], filter.live[step]
    for i in range(lanes):
        values[i] = line[i] if live[i] else int_state[VALUE1 + i]
    walk.learn(filter, step, wave)
    sizes = here(state.planes, step, Plane.SIZE.value)
    for i in range(lanes):
        sizes[i] = int_state[SIZE1 + i]


@kernel
def _encode(
    wave: np.ndarray, alphabet: Alphabet, filter: Walk, network: Dense, state: _Pass, spans: np.ndarray
) -> None:
    """Fill `spans` for a wave of values."""
    ranks = state.work[0]
    for step in range(len(wave)):
        line, live = wave[step], filter.live[step]
        _begin(filter, step, state, state.channels)
        _find_bells(filter, step, network, state)
        predicted = here(state.planes, step, Plane.PREDICTED.value)
        for side in range(2):  # a value's counts end where those of the next start
            for i in range(len(ranks)):
                ranks[i] = line[i] - alphabet.least + side if live[i] else 0
            mixture.count_below(ranks, predicted, alphabet, state.bells, spans[step, side])
        _end(filter, step, wave, state)


@kernel
def _decode(
    wave: np.ndarray,
    alphabet: Alphabet,
    filter: Walk,
    network: Dense,
    state: _Pass,
    states: np.ndarray,
    data: np.ndarray,
) -> int:
    """Fill a wave with its values. Returns the bytes read, which are more than there are if they ran out."""
    ranks = state.work[mixture.RANKS]
    at = 0
    for step in range(len(wave)):
        line = wave[step]
        _begin(filter, step, state, state.channels)
        _find_bells(filter, step, network, state)
        predicted = here(state.planes, step, Plane.PREDICTED.value)
        mixture.search(states, predicted, alphabet, state.bells, state.work)
        at = mixture.pop_found(states, filter.live[step, : len(ranks)], state.work, data, at)
        if at > len(data):
            break
        for i in range(len(ranks)):
            line[i] = ranks[i] + alphabet.least
        _end(filter, step, wave, state)
    return at


@kernel
def _keep_inputs(wave: np.ndarray, filter: Walk, state: _Pass) -> None:
    """Gather the inputs of every step, one after another, in the channels."""
    for step in range(len(wave)):
        _begin(filter, step, state, state.channels[step * len(state.features) :])
        _end(filter, step, wave, state)
