"""What each cell of an image would cost under the shared front end."""

import numpy as np

from lpcm_core.contracts import Context
from lpcm_core.kit.jit import kernel
from lpcm_core.kit.vectors import LANES, load, store

from . import nlms, walk
from .residuals import to_symbols
from .tokens import CONTEXTS, RAW_BITS, TOKENS
from .tuning import tuning_for
from .walk import Walk, walk_of
from .wavefront import skewed, unskewed, wave_shape


def cell_bits(plane: np.ndarray, context: Context) -> np.ndarray:
    """(rows, columns) bits: each token's information within its context, and its raw bits. Tables cost nothing."""
    assert context.mask is not None
    keys = to_symbols(plane, context, tuning_for(plane, context)).keys
    counts = np.bincount(keys, minlength=CONTEXTS * TOKENS).reshape(CONTEXTS, TOKENS)
    totals = counts.sum(axis=1, keepdims=True)
    bits_by_key = np.log2(np.maximum(totals, 1) / np.maximum(counts, 1)) + RAW_BITS
    wave = np.zeros(wave_shape(plane.shape), np.float32)
    wave[skewed(context.mask)] = bits_by_key.take(keys)
    return unskewed(wave, plane.shape)


def cell_predictions(plane: np.ndarray, context: Context) -> np.ndarray:
    """What each cell's residual is counted from."""
    wave = skewed(plane)
    predictions = np.empty_like(wave)
    _predict(wave, walk_of(context, tuning_for(plane, context)), predictions)
    return unskewed(predictions, plane.shape)


@kernel
def _predict(wave: np.ndarray, filter: Walk, predictions: np.ndarray) -> None:
    """Fill a wave with what the residuals of another are counted from."""
    int_state, float_state = filter.int_state, filter.float_state
    steps, lanes = wave.shape
    walk.start(filter)
    for step in range(steps):
        walk.predict(filter, step)
        for i in range(0, lanes, LANES):
            value, predicted = load(wave, step * lanes + i), nlms.prediction(i, int_state, float_state)
            _, residual = nlms.choose_anchors(
                i, value, predicted, int_state, float_state, filter.hits, filter.guides > 0
            )
            store(predictions, step * lanes + i, value - residual)
        walk.learn(filter, step, wave)
