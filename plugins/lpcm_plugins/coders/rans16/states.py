"""rANS on a vector of 32-bit states, which take both tokens and raw bits (spec/rans16.md, "The states").

`../rans/states.py` explains rANS. Here the states that run full or low exchange words with the stream together, by one
permutation. Raw bits are a state's low bits, so they need no stream of their own.
"""

import numpy as np

from lpcm_core.kit.jit import i64, inline, kernel
from lpcm_core.kit.vectors import (
    LANES,
    Vector,
    count_of,
    dealt,
    gather,
    lane_numbers,
    load,
    packed,
    spread,
    store,
    viewed,
    where,
)

from ..rans.states import LOWEST_STATE
from .tokens import ANCHORS, CONTEXTS, NO_CONTEXT, PRECISION, RAW_BITS, STRIDE, TOPS

TOTAL = 1 << PRECISION
SLOTS = (CONTEXTS + 1) * TOTAL + LANES

# A decoder's slot says all in 32 bits, from the lowest: its token's frequency, its place among that token's slots, and
# the token's raw bits, top bits and anchor. An encoder's entry has the raw bits in the same place.
PLACE_SHIFT, BITS_SHIFT, TOP_SHIFT, ANCHOR_SHIFT = 12, 23, 27, 30
FREQUENCY_BITS = (1 << PLACE_SHIFT) - 1
_MEANINGS = ANCHORS << ANCHOR_SHIFT | TOPS << TOP_SHIFT | RAW_BITS << BITS_SHIFT


@kernel
def push_all(keys: np.ndarray, numbers: np.ndarray, entries: np.ndarray, states: np.ndarray, words: np.ndarray) -> int:
    """Code the (steps, lanes) keys and their folded residuals, last to first. Returns where the words start.

    `entries` are the tables'. `words` is filled from its end, and has room for a vector more than it needs.
    """
    for key in range(NO_CONTEXT * STRIDE):
        entry = entries[key]
        entries[key] = (
            entry & FREQUENCY_BITS | entry >> 16 << PLACE_SHIFT & (TOTAL - 1 << PLACE_SHIFT) | _MEANINGS[key % STRIDE]
        )
    entries[NO_CONTEXT * STRIDE : (NO_CONTEXT + 1) * STRIDE] = TOTAL
    states[:] = LOWEST_STATE

    steps, lanes = keys.shape
    last_state, at = len(states) - 1, len(words)
    for step in range(steps - 1, -1, -1):
        for i in range(lanes - 2 * LANES, -1, -2 * LANES):
            cell, own = step * lanes + i, i & last_state
            first_entry, second_entry = gather(entries, load(keys, cell)), gather(entries, load(keys, cell + LANES))
            second, at = _push_bits(load(states, own + LANES), second_entry, load(numbers, cell + LANES), words, at)
            first, at = _push_bits(load(states, own), first_entry, load(numbers, cell), words, at)
            second, at = _push_token(second, second_entry, words, at)
            first, at = _push_token(first, first_entry, words, at)
            store(states, own, first)
            store(states, own + LANES, second)
    return at


@inline
def _make_room(state: Vector, is_full: Vector, words: np.ndarray, at: int) -> tuple[Vector, int]:
    """The full states each give a word, which go before `at` in the order of their lanes."""
    store(words, at - LANES, packed(state, ~is_full))
    return where(is_full, state >> 16, state), at - count_of(is_full)


@inline
def _push_bits(state: Vector, entry: Vector, number: Vector, words: np.ndarray, at: int) -> tuple[Vector, int]:
    bits = (entry >> BITS_SHIFT) & 15
    state, at = _make_room(state, (state >> 16) << bits >> 16 != 0, words, at)
    return state << bits | number.astype(np.uint32) & ((1 << bits) - 1), at


@inline
def _push_token(state: Vector, entry: Vector, words: np.ndarray, at: int) -> tuple[Vector, int]:
    frequency, start = viewed(entry & FREQUENCY_BITS, np.int32), viewed(entry >> PLACE_SHIFT, np.int32) & (TOTAL - 1)
    state, at = _make_room(state, viewed(state >> (32 - PRECISION), np.int32) >= frequency, words, at)

    # A float32 division is off by 1 at most, which the remainder shows. Halving keeps the state a signed number.
    halved = viewed(state >> 1, np.int32).astype(np.float32)
    quotient = np.rint(halved * (2 / frequency.astype(np.float32))).astype(np.int32)
    remainder = viewed(state, np.int32) - quotient * frequency
    remainder = where(
        remainder < 0,
        remainder + frequency - TOTAL,
        where(remainder >= frequency, remainder - frequency + TOTAL, remainder),
    )
    return viewed((quotient << PRECISION) + start + remainder, np.uint32), at


@kernel
def fill_slots(entries: np.ndarray, contexts: int, slots: np.ndarray) -> None:
    """Fill the slots of so many contexts from their tables' entries, and those of NO_CONTEXT."""
    for context in range(contexts):
        if entries[context * STRIDE] == TOTAL:
            _leave_free(slots, context)
            continue
        token, end = 0, 0
        while end < TOTAL:
            frequency = i64(entries[context * STRIDE + token] & FREQUENCY_BITS)
            _fill(slots, context * TOTAL + end, frequency, _MEANINGS[token])
            token, end = token + 1, end + frequency
    _leave_free(slots, NO_CONTEXT)


@inline
def _leave_free(slots: np.ndarray, context: int) -> None:
    """Give token 0 all of a context's slots.

    Most contexts have that from the plane before, and stay out of the cache.
    """
    if slots[context * TOTAL] != TOTAL:
        _fill(slots, context * TOTAL, TOTAL, _MEANINGS[0])


@inline
def _fill(slots: np.ndarray, start: int, frequency: int, meaning: np.uint32) -> None:
    """One token's slots. The next token overwrites what goes too far, or the next context sees it and starts anew."""
    slot = spread(np.uint32(meaning | frequency)) | viewed(lane_numbers(), np.uint32) << PLACE_SHIFT
    for place in range(0, frequency, LANES):
        store(slots, start + place, slot)
        slot = slot + (LANES << PLACE_SHIFT)


@inline
def pop(
    first_context: Vector,
    second_context: Vector,
    own: int,
    states: np.ndarray,
    slots: np.ndarray,
    words: np.ndarray,
    at: int,
) -> tuple[Vector, Vector, int]:
    """Take a token and its raw bits from each of two vectors of states.

    Returns for each lane its anchor << 16 | its folded residual, and the next word.
    """
    first, first_slot, at = _pop_token(load(states, own), first_context, slots, words, at)
    second, second_slot, at = _pop_token(load(states, own + LANES), second_context, slots, words, at)
    first, first_found, at = _pop_bits(first, first_slot, words, at)
    second, second_found, at = _pop_bits(second, second_slot, words, at)
    store(states, own, first)
    store(states, own + LANES, second)
    return first_found, second_found, at


@inline
def _refill(state: Vector, words: np.ndarray, at: int) -> tuple[Vector, int]:
    is_low = state >> 16 == 0
    return where(is_low, state << 16 | dealt(load(words, at).astype(np.uint32), is_low), state), at + count_of(is_low)


@inline
def _pop_token(
    state: Vector, context: Vector, slots: np.ndarray, words: np.ndarray, at: int
) -> tuple[Vector, Vector, int]:
    slot = gather(slots, viewed(context, np.uint32) << PRECISION | state & (TOTAL - 1))
    state = (slot & FREQUENCY_BITS) * (state >> PRECISION) + ((slot >> PLACE_SHIFT) & (TOTAL - 1))
    state, at = _refill(state, words, at)
    return state, slot, at


@inline
def _pop_bits(state: Vector, slot: Vector, words: np.ndarray, at: int) -> tuple[Vector, Vector, int]:
    bits = (slot >> BITS_SHIFT) & 15
    number = ((slot >> TOP_SHIFT) & 7) << bits | state & ((1 << bits) - 1)
    state, at = _refill(state >> bits, words, at)
    return state, slot >> ANCHOR_SHIFT << 16 | number, at
