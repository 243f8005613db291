"""A residual as a token, which is entropy coded, and raw bits, which are not (spec/coders.md, "Tokens").

A residual is first folded, in the zigzag order 0, -1, 1, -2, 2. A small one is its own token. A larger one's token has
its exponent and its top bits, as a tiny float would. Its low bits are nearly random, so they stay raw and the tables
stay small. The token also names the anchor that the residual is counted from; the rare anchors have coarser tokens.

A key is context * TOKENS + token. A symbol is key * LANES + the lane in its vector: all that an entropy coder needs.
"""

from typing import NamedTuple

import numpy as np

from lpcm_core.kit.jit import i64, inline
from lpcm_core.kit.vectors import (
    LANES,
    Vector,
    count_of,
    lane_numbers,
    load,
    maximum,
    packed,
    running_sums,
    store,
    union_of,
    viewed,
    where,
)

ADAPTIVE, ABOVE, BEFORE, GUIDE = range(4)  # the anchors: the filter's prediction, and three for an object's edge
ANCHOR_COUNT = 4
FINE_TOKENS, COARSE_TOKENS = 72, 33  # of the adaptive anchor, and of each other
USED_TOKENS = FINE_TOKENS + 3 * COARSE_TOKENS
FIRST_TOKENS = (0, FINE_TOKENS, FINE_TOKENS + COARSE_TOKENS, FINE_TOKENS + 2 * COARSE_TOKENS, USED_TOKENS)  # by anchor
TOKENS = 256
CONTEXTS = 128
NO_CONTEXT = CONTEXTS - 1  # no token has it


def _meanings() -> np.ndarray:
    """For each token: its anchor << 16 | its number of raw bits << 8 | the top bits above those."""
    fine = [(value, 0) for value in range(8)]
    fine += [(top, bits) for bits in (1, 2, 3) for top in (4, 5, 6, 7)]
    fine += [(top, bits) for bits in range(5, 31) for top in (2, 3)]
    coarse = [(0, 0), *((1, bits) for bits in range(32))]
    by_anchor = enumerate([fine, coarse, coarse, coarse])
    meanings = [anchor << 16 | bits << 8 | top for anchor, tokens in by_anchor for top, bits in tokens]
    return np.array(meanings + [0] * (TOKENS - USED_TOKENS), np.int32)


MEANINGS = _meanings()
RAW_BITS = MEANINGS >> 8 & 255


class Symbols(NamedTuple):
    """A plane, ready for an entropy coder."""

    symbols: np.ndarray  # uint32, one for each value
    raw: bytes

    @property
    def keys(self) -> np.ndarray:
        return self.symbols // LANES


type Written = tuple[int, int, int]  # the symbols so far, the raw bits so far, and those of them in the last word


@inline
def write_symbols(
    residual: Vector,
    anchor: Vector,
    context: Vector,
    is_live: Vector,
    symbols: np.ndarray,
    raw: np.ndarray,
    written: Written,
) -> Written:
    """Append the live lanes' symbols, and their raw bits to int64 words. `symbols` has room for a vector more."""
    folded = where(is_live, (residual << 1) ^ (residual >> 31), 0)
    token, bits = _token_of(folded, anchor)
    count, position, word = written
    store(symbols, count, packed((context * TOKENS + token) * LANES + lane_numbers(), is_live))
    position, word = _write_raw_bits(folded & ~(-1 << bits), bits, raw, position, word)
    return count + count_of(is_live), position, word


@inline
def _token_of(folded: Vector, anchor: Vector) -> tuple[Vector, Vector]:
    """The token, and its number of raw bits: the inverse of MEANINGS. A float's bits give the exponent and top bits."""
    unsigned = viewed(folded, np.uint32)
    halved = viewed((unsigned >> 1) & ~(unsigned >> 9), np.int32)  # the cleared bits keep it from rounding up
    quarters = (viewed(halved.astype(np.float32), np.int32) >> 21) - 4 * 126  # 4 * exponent + the next two bits
    exponent = quarters >> 2

    is_tiny, is_small = exponent < 3, exponent < 6
    fine = where(is_tiny, folded, where(is_small, quarters - 4, (quarters >> 1) + 8))
    fine_bits = where(is_small, exponent - 2, exponent - 1)
    coarse = FINE_TOKENS + COARSE_TOKENS * (anchor - 1) + where(exponent < 1, folded, exponent + 1)

    is_fine = anchor == ADAPTIVE
    return where(is_fine, fine, coarse), maximum(where(is_fine, fine_bits, exponent), 0)


@inline
def _write_raw_bits(numbers: Vector, bits: Vector, raw: np.ndarray, position: int, word: int) -> tuple[int, int]:
    """Nearly always all lanes' numbers fit one word together, and are appended as one."""
    ends = running_sums(bits)
    total = i64(ends[LANES - 1])
    if total < 64:
        together = union_of(numbers.astype(np.int64) << (ends - bits).astype(np.int64))
        return _append(together, total, raw, position, word)
    for lane in range(LANES):
        position, word = _append(i64(numbers[lane]), i64(bits[lane]), raw, position, word)
    return position, word


@inline
def _append(number: int, bits: int, raw: np.ndarray, position: int, word: int) -> tuple[int, int]:
    """The last word is stored each time, full or not, which is quicker than a branch that cannot be predicted."""
    filled = position & 63
    word |= number << filled
    overflow = (number >> 1) >> (63 - filled)
    raw[np.uint64(position >> 6)] = word
    is_full = -((filled + bits) >> 6)  # all ones, or none
    return position + bits, overflow | (word & ~is_full)


@inline
def read_residuals(meaning: Vector, raw: np.ndarray, position: int) -> tuple[Vector, Vector, int]:
    """Some tokens' residuals and anchors, with their raw bits from a position in int32 words; and the next position."""
    top, bits, anchor = meaning & 255, (meaning >> 8) & 255, meaning >> 16
    ends = running_sums(bits)
    starts = ends - bits + np.int32(position & 31)

    low_words = viewed(load(raw, position >> 5)[starts >> 5], np.uint32)
    high_words = viewed(load(raw, (position >> 5) + 1)[starts >> 5], np.uint32)
    shifts = viewed(starts & 31, np.uint32)
    window = viewed((low_words >> shifts) | (high_words << 1 << (31 - shifts)), np.int32)

    folded = (top << bits) | (window & ~(-1 << bits))
    residual = viewed(viewed(folded, np.uint32) >> 1, np.int32) ^ -(folded & 1)
    return residual, anchor, position + i64(ends[LANES - 1])
