"""Range asymmetric numeral systems (rANS), with 32-bit states that move 16 bits at a time (spec/coders.md, "rans").

A token owns `frequency` of the TOTAL slots, from `start`. Pushing it multiplies the state by about TOTAL / frequency,
and leaves one of its slots in the low bits. So a state is a stack: the encoder pushes the last token first.

An entry is start << 16 | frequency. Neither direction has a branch, since none could be predicted.
"""

import numpy as np

from lpcm_core.kit.jit import i64, inline, u32

PRECISION = 12
TOTAL = 1 << PRECISION
LOWEST_STATE = 1 << 16
STATE, WORD = np.dtype("<u4"), np.dtype("<u2")  # as they are stored

# With these, a product and a shift divide exactly every state that a frequency can meet.
RECIPROCAL_BITS = 44
RECIPROCALS = np.array([0, *(-(-(1 << RECIPROCAL_BITS) // frequency) for frequency in range(1, TOTAL + 1))], np.uint64)


@inline
def push(state: int, entry: int, words: np.ndarray, at: int) -> tuple[int, int]:
    """The state with a token added, and the next free word. Words are written backwards."""
    start, frequency = entry >> 16, entry & 0xFFFF
    is_full = i64(state >= frequency << (32 - PRECISION))
    words[u32(at)] = state & 0xFFFF  # it stays only if the state is full
    state >>= 16 * is_full
    quotient = i64((np.uint64(state) * RECIPROCALS[u32(frequency)]) >> np.uint64(RECIPROCAL_BITS))
    remainder = state - quotient * frequency
    return (quotient << PRECISION) + start + remainder, at - is_full


@inline
def pop(state: int, entry: int, words: np.ndarray, at: int) -> tuple[int, int]:
    """The state less the token that owns its slot, and the next word to read."""
    start, frequency = entry >> 16, entry & 0xFFFF
    slot = state & (TOTAL - 1)
    state = frequency * (state >> PRECISION) + slot - start
    is_low = i64(state < LOWEST_STATE)
    refill = i64(words[u32(at)]) & -is_low
    return (state << 16 * is_low) | refill, at + is_low
