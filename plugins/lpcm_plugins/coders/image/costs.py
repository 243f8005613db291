"""What each cell of an image would cost under the shared front end."""

import numpy as np

from lpcm_core.contracts import Context

from .residuals import find_residuals, to_symbols
from .tokens import CONTEXTS, RAW_BITS, TOKENS
from .tuning import tuning_for
from .wavefront import skewed, unskewed, wave_shape


def cell_bits(plane: np.ndarray, context: Context) -> np.ndarray:
    """(rows, columns) bits: each token's information within its context, and its raw bits. Tables cost nothing."""
    keys = to_symbols(plane, context, tuning_for(plane, context)).keys
    counts = np.bincount(keys, minlength=CONTEXTS * TOKENS).reshape(CONTEXTS, TOKENS)
    totals = counts.sum(axis=1, keepdims=True)
    bits_by_key = np.log2(np.maximum(totals, 1) / np.maximum(counts, 1)) + RAW_BITS
    wave = bits_by_key.astype(np.float32).take(keys).reshape(wave_shape(plane.shape))
    return unskewed(wave, plane.shape)


def cell_predictions(plane: np.ndarray, context: Context) -> np.ndarray:
    """What each cell's residual is counted from."""
    wave = skewed(plane)
    find_residuals(wave, context, tuning_for(plane, context))
    return plane - unskewed(wave, plane.shape)
