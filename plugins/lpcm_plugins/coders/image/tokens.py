"""A residual as a token, which is entropy coded, and raw bits, which are not (spec/coders.md, "Tokens").

A residual is first folded, in the zigzag order 0, -1, 1, -2, 2. A small one is its own token. A larger one's token has
its exponent and its top bits, as a tiny float would. Its low bits are nearly random, so they stay raw and the tables
stay small. The token also names the anchor that the residual is counted from; the rare anchors have coarser tokens.

A key is context * TOKENS + token: the one number that an entropy coder needs of a cell.
"""

from dataclasses import dataclass

import numpy as np

from lpcm_core.kit.jit import f32, i32, i64, inline, kernel, u32

ADAPTIVE, ABOVE, BEFORE, GUIDE = range(4)  # the anchors: the filter's prediction, and three for an object's edge
ANCHOR_COUNT = 4
FINE_TOKENS, COARSE_TOKENS = 72, 33  # of the adaptive anchor, and of each other
USED_TOKENS = FINE_TOKENS + 3 * COARSE_TOKENS
FIRST_TOKENS = (0, FINE_TOKENS, FINE_TOKENS + COARSE_TOKENS, FINE_TOKENS + 2 * COARSE_TOKENS, USED_TOKENS)  # by anchor
TOKENS = 256
CONTEXTS = 128
NO_CONTEXT = CONTEXTS - 1  # of a cell that has no value: it takes no token


def _table() -> np.ndarray:
    """(3, TOKENS): each token's least folded residual, its number of raw bits, and its anchor."""
    fine = [(value, 0) for value in range(8)]
    fine += [(top << bits, bits) for bits in (1, 2, 3) for top in (4, 5, 6, 7)]
    fine += [(top << bits, bits) for bits in range(5, 31) for top in (2, 3)]
    coarse = [(0, 0), *((1 << bits, bits) for bits in range(32))]
    table = np.zeros((3, TOKENS), np.int64)
    for anchor, tokens in enumerate([fine, coarse, coarse, coarse]):
        for token, (least, bits) in enumerate(tokens, FIRST_TOKENS[anchor]):
            table[:, token] = least, bits, anchor
    return table


LEAST, RAW_BITS, ANCHOR = _table()


@dataclass(frozen=True, eq=False)
class Symbols:
    """A plane, ready for an entropy coder."""

    keys: np.ndarray  # uint16, one for each cell
    raw: bytes


def symbols_of(residuals: np.ndarray, keys: np.ndarray) -> Symbols:
    """From int32 residuals, and for each its context * TOKENS + anchor. Both arrays are used up."""
    _tokenise(residuals, keys)
    words = np.empty(len(keys) + 1, "<u4")
    bits = _pack_raw_bits(residuals, keys, words)
    return Symbols(keys, words.view(np.uint8)[: (bits + 7) // 8].tobytes())


@inline
def _top_bit(folded: np.uint32) -> np.int32:
    """floor(log2) of a number above 1, from a float's exponent, which unlike a loop can be vectorised."""
    halved = i32((folded >> 1) & ~(folded >> 9))  # the cleared bits keep it from rounding up
    return i32((f32(halved).view(np.int32) >> 23) - 126)


@kernel
def _tokenise(residuals: np.ndarray, keys: np.ndarray) -> None:
    """Fold each residual in place, and replace the anchor in the low byte of its key by its token.

    This is the inverse of the table, as arithmetic.
    """
    for i in range(len(keys)):
        folded = u32((residuals[i] << 1) ^ (residuals[i] >> 31))
        anchor = i32(keys[i] & 255)
        exponent = _top_bit(folded)
        next_two_bits = i32((folded >> u32(max(exponent - 2, 0))) & 3)

        in_quarters = 4 * exponent - 4 + next_two_bits
        in_halves = 2 * exponent + 8 + (next_two_bits >> 1)
        fine = folded if folded < 8 else in_quarters if folded < 64 else in_halves
        coarse = FINE_TOKENS + COARSE_TOKENS * (anchor - 1) + (folded if folded < 2 else exponent + 1)

        keys[i] = i32(keys[i] & 0xFF00) + i32(coarse if anchor else fine)
        residuals[i] = i32(folded)


@kernel
def _pack_raw_bits(folded: np.ndarray, keys: np.ndarray, words: np.ndarray) -> int:
    """Write the raw bits into 32-bit words, least significant first. Returns how many there are.

    The current word is stored on every round, full or not, which is quicker than a branch that cannot be predicted.
    """
    pending, filled, count = i64(0), i64(0), i64(0)
    for i in range(len(keys)):
        bits = RAW_BITS[keys[i] & 255]
        low_bits = i64(folded[i]) & ((i64(1) << bits) - 1)
        pending |= low_bits << filled
        filled += bits
        words[u32(count)] = pending & 0xFFFFFFFF
        count += filled >> 5  # if the word is full, move on to the next
        pending >>= filled & 32
        filled &= 31
    words[count] = pending
    return int(32 * count + filled)


@inline
def residual_of(token: int, words: np.ndarray, position: int) -> tuple[int, int]:
    """A token's residual, from the raw bits at a position; and the next position."""
    at = u32(position >> 5)
    bits = RAW_BITS[token]
    window = i64(words[at]) | i64(words[at + u32(1)]) << 32
    low_bits = (window >> (position & 31)) & ((i64(1) << bits) - 1)
    folded = LEAST[token] + low_bits
    return (folded >> 1) ^ -(folded & 1), position + bits
