"""A residual as a token, which is entropy coded, and raw bits, which are not (spec/coders.md, "Tokens")."""

from dataclasses import dataclass

import numpy as np

from lpcm_core.kit.jit import i32, i64, inline, kernel, u32

ADAPTIVE, ABOVE, BEFORE, GUIDE = range(4)  # the anchors that a residual can be counted from
FINE_TOKENS, COARSE_TOKENS = 72, 33  # of the adaptive anchor, and of each other
TOKENS = 256
CONTEXTS = 128
NO_CONTEXT = CONTEXTS - 1  # of a cell that has no value: it takes no token


def _table() -> np.ndarray:
    """Each token's least folded residual, its number of raw bits, and its anchor."""
    fine = [(value, 0) for value in range(8)]
    fine += [(top << bits, bits) for bits in (1, 2, 3) for top in (4, 5, 6, 7)]
    fine += [(top << bits, bits) for bits in range(5, 31) for top in (2, 3)]
    coarse = [(0, 0), *((1 << bits, bits) for bits in range(32))]
    rows = [(*token, anchor) for anchor, tokens in enumerate([fine, coarse, coarse, coarse]) for token in tokens]
    return np.array(rows + [(0, 0, 0)] * (TOKENS - len(rows)), np.int64).T.copy()


LEAST, RAW_BITS, ANCHOR = _table()
USED_TOKENS = FINE_TOKENS + 3 * COARSE_TOKENS
FIRST_TOKENS = (0, FINE_TOKENS, FINE_TOKENS + COARSE_TOKENS, FINE_TOKENS + 2 * COARSE_TOKENS, USED_TOKENS)


@dataclass(frozen=True, eq=False)
class Symbols:
    """A plane, ready for an entropy coder."""

    keys: np.ndarray  # uint16: context * TOKENS + token, for each cell
    raw: bytes


@kernel
def _tokenise(residuals: np.ndarray, keys: np.ndarray) -> None:
    """Fold each int32 residual in place, and replace the anchor in the low byte of its key by its token."""
    for i in range(len(keys)):
        folded = u32(residuals[i] << 1 ^ residuals[i] >> 31)
        anchor = i32(keys[i] & 255)
        top = np.float32(i32(folded >> 1 & ~(folded >> 9))).view(np.int32)  # the cleared bits keep it from rounding up
        exponent = i32((top >> 23) - 126)
        mantissa = i32(folded >> u32(max(exponent - 2, 0)) & 3)
        fine = (
            folded if folded < 8 else 4 * exponent - 4 + mantissa if folded < 64 else 2 * exponent + 8 + (mantissa >> 1)
        )
        coarse = FINE_TOKENS + COARSE_TOKENS * (anchor - 1) + (folded if folded < 2 else exponent + 1)
        keys[i] = i32(keys[i] & 0xFF00) + i32(coarse if anchor else fine)
        residuals[i] = i32(folded)


@kernel
def _pack(folded: np.ndarray, keys: np.ndarray, words: np.ndarray) -> int:
    """Write the raw bits, least significant first. Returns how many there are."""
    pending, filled, count = i64(0), i64(0), i64(0)
    for i in range(len(keys)):
        bits = RAW_BITS[keys[i] & 255]
        pending |= (i64(folded[i]) & (i64(1) << bits) - 1) << filled
        filled += bits
        words[u32(count)] = pending & 0xFFFFFFFF
        count += filled >> 5
        pending >>= filled & 32
        filled &= 31
    words[count] = pending
    return int(32 * count + filled)


def symbols_of(residuals: np.ndarray, keys: np.ndarray) -> Symbols:
    """`keys` holds context * TOKENS + anchor. Both arrays are used up."""
    _tokenise(residuals, keys)
    words = np.empty(len(keys) + 1, "<u4")
    bits = _pack(residuals, keys, words)
    return Symbols(keys, words.view(np.uint8)[: (bits + 7) // 8].tobytes())


@inline
def residual_of(token: int, words: np.ndarray, position: int) -> tuple[int, int]:
    """A token's residual, from the raw bits at a position; and the next position."""
    at, bits = u32(position >> 5), RAW_BITS[token]
    window = i64(words[at]) | i64(words[at + u32(1)]) << 32
    folded = LEAST[token] + (window >> (position & 31) & (i64(1) << bits) - 1)
    return folded >> 1 ^ -(folded & 1), position + bits
