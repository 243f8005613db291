"""What each cell of an image would cost under the shared front end."""

import numpy as np

from lpcm_core.contracts import Context

from .residuals import find_residuals, to_symbols, tuning_for
from .tokens import CONTEXTS, RAW_BITS, TOKENS
from .wavefront import skewed, unskewed, wave_shape


def cell_bits(plane: np.ndarray, context: Context) -> np.ndarray:
    """(rows, columns) bits, with ideal tables that cost nothing themselves."""
    keys = to_symbols(plane, context, tuning_for(plane, context)).keys
    counts = np.bincount(keys, minlength=CONTEXTS * TOKENS).reshape(CONTEXTS, TOKENS)
    bits = np.log2(np.maximum(counts.sum(axis=1, keepdims=True), 1) / np.maximum(counts, 1)) + RAW_BITS
    return unskewed(bits.astype(np.float32).take(keys).reshape(wave_shape(plane.shape)), plane.shape)


def cell_predictions(plane: np.ndarray, context: Context) -> np.ndarray:
    """What each cell's residual is counted from."""
    wave = skewed(plane)
    find_residuals(wave, context, tuning_for(plane, context))
    return plane - unskewed(wave, plane.shape)
