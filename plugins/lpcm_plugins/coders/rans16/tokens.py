"""A 16-bit residual as a token, which is entropy coded, and raw bits (spec/rans16.md, "Tokens").

The residual is folded, in the zigzag order 0, -1, 1, -2, 2. One below 8 is its own token. A larger one's token has its
exponent and its two top bits. Each anchor has such tokens, and one more says that a value equals its guide.
"""

import numpy as np

from lpcm_core.kit.jit import inline
from lpcm_core.kit.vectors import Vector, maximum, minimum, viewed

from ..rans.tables import Alphabet

TOKENS_AN_ANCHOR = 34
PREDICTED, ABOVE, BEFORE, GUIDE = range(4)  # the anchors: what a residual is counted from
TOKENS = GUIDE * TOKENS_AN_ANCHOR + 1
STRIDE = 128  # a key is context * STRIDE + token
PRECISION = 11
ALPHABET = Alphabet((*range(0, TOKENS, TOKENS_AN_ANCHOR), TOKENS), STRIDE, PRECISION)

CONTEXTS = 64
NO_CONTEXT = CONTEXTS  # of a lane that has no value: it takes no bits
KEYS = (CONTEXTS + 1) * STRIDE


def _meanings() -> np.ndarray:
    """(3, STRIDE): each token's anchor, its top bits, and its number of raw bits."""
    of_anchor = [(value, 0) for value in range(8)] + [(top, bits) for bits in range(2, 15) for top in (2, 3)]
    meanings = [(anchor, top, bits) for anchor in range(GUIDE + 1) for top, bits in of_anchor]
    return np.array(meanings[:STRIDE], np.uint32).T.copy()


ANCHORS, TOPS, RAW_BITS = _meanings()


@inline
def folded(residual: Vector) -> Vector:
    """uint16 from int16."""
    return viewed((residual << 1) ^ (residual >> 15), np.uint16)


@inline
def unfolded(number: Vector) -> Vector:
    """int16 from uint16."""
    return viewed(number >> 1, np.int16) ^ -viewed(number & 1, np.int16)


@inline
def half_octaves(number: Vector) -> Vector:
    """Twice the exponent of a 16-bit number, plus its second bit: the top of a float32."""
    return (viewed(number.astype(np.int32).astype(np.float32), np.int32) >> 22) - 2 * 127


@inline
def token_of(number: Vector) -> Vector:
    """int32, among those of its anchor, for a folded residual."""
    return minimum(number.astype(np.int32), maximum(half_octaves(number) + 2, 8))
