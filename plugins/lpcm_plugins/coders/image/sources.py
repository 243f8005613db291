"""Where a decoder's tokens come from: interleaved rANS states, or plain bytes that are grouped by context.

A token's context depends on the values before it, so the filter's kernel must ask for tokens step by step. Both kinds
of source share one type, so that it is compiled once.

Nothing is checked for each token. Every array has room for one batch past its end, and the batch is checked as a whole.
"""

from typing import NamedTuple

import numpy as np

from lpcm_core.kit import limits
from lpcm_core.kit.jit import i64, inline
from lpcm_core.kit.vectors import LANES, Vector, count_of, lane_numbers, packed, store

from ..rans.states import LOWEST_STATE, TOTAL, pop
from .tokens import CONTEXTS, MEANINGS

BATCH = limits.GRID_ROWS  # the most tokens taken at once
_PADDING = bytes(4 * (BATCH + 2 * LANES))
_NO_ENTRIES = np.empty(0, np.uint32)


class Source(NamedTuple):
    is_grouped: bool
    states: np.ndarray  # int64: the rANS states; or each context's next byte, and then each context's end
    words: np.ndarray  # uint16: the rANS stream
    tokens: np.ndarray  # uint8: the token of each rANS slot of each context; or the grouped tokens themselves
    entries: np.ndarray  # uint32: each key's place among the rANS slots
    raw: np.ndarray  # int32: the raw bits
    word_count: int
    raw_bits: int


def rans_source(states: np.ndarray, words: bytes, slots: np.ndarray, entries: np.ndarray, raw: bytes) -> Source:
    return Source(
        False, states, _padded(words, "<u2"), slots, entries, _padded(raw, "<i4"), len(words) // 2, 8 * len(raw)
    )


def grouped_source(sizes: np.ndarray, tokens: bytes, raw: bytes) -> Source:
    """`sizes` is the number of tokens in each context."""
    ends = np.cumsum(sizes)
    cursors = np.concatenate([ends - sizes, ends])
    grouped = _padded(tokens, "u1").copy()  # writable, as the slots are
    return Source(True, cursors, _padded(b"", "<u2"), grouped, _NO_ENTRIES, _padded(raw, "<i4"), 0, 8 * len(raw))


def _padded(data: bytes, type: str) -> np.ndarray:
    return np.frombuffer(data + _PADDING[len(data) % 4 :], type)


@inline
def request(i: int, context: Vector, is_live: Vector, requests: np.ndarray, count: int) -> int:
    """Add context * TOTAL + lane to a batch's `requests`, for each live lane from lane i. Returns their count."""
    store(requests, count, packed(context * TOTAL + (lane_numbers() + i), is_live))
    return count + count_of(is_live)


@inline
def take(source: Source, requests: np.ndarray, count: int, next_word: int, meanings: np.ndarray) -> int:
    """Give each lane that asked its token's meaning. Returns the next word, which is past the end if none is left."""
    if source.is_grouped:
        return _take_grouped(source, requests, count, meanings)
    states = source.states
    last_state = len(states) - 1
    for index in range(count):
        wanted = i64(requests[index])
        lane = wanted & (TOTAL - 1)
        first_slot = wanted - lane
        own = np.uint64(lane & last_state)
        state = states[own]
        token = i64(source.tokens[np.uint64(first_slot + (state & (TOTAL - 1)))])
        entry = i64(source.entries[np.uint64((first_slot >> 4) + token)])
        states[own], next_word = pop(state, entry, source.words, next_word)
        meanings[np.uint64(lane)] = MEANINGS[np.uint64(token)]
    return next_word


@inline
def _take_grouped(source: Source, requests: np.ndarray, count: int, meanings: np.ndarray) -> int:
    cursors = source.states
    for index in range(count):
        context, lane = divmod(i64(requests[index]), TOTAL)
        if cursors[context] == cursors[CONTEXTS + context]:
            return source.word_count + 1
        meanings[lane] = MEANINGS[source.tokens[cursors[context]]]
        cursors[context] += 1
    return 0


@inline
def has_run_dry(source: Source, next_word: int, next_bit: int) -> bool:
    return next_word > source.word_count or next_bit > source.raw_bits


@inline
def is_spent(source: Source, next_word: int, next_bit: int) -> bool:
    """A source that held the plane, and no more, ends where its encoder began."""
    states = source.states
    for i in range(CONTEXTS if source.is_grouped else len(states)):
        if states[i] != (states[CONTEXTS + i] if source.is_grouped else LOWEST_STATE):
            return False
    return next_word == source.word_count and source.raw_bits - next_bit < 8
