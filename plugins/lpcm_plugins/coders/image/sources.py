"""Where a decoder's tokens come from: interleaved rANS states, or plain bytes that are grouped by context.

A token's context depends on the values before it, so the filter's kernel must ask for tokens step by step. Both kinds
of source share one type, so that it is compiled once.

Nothing is checked for each token. Every array has room for one batch past its end, and the batch is checked as a whole.
"""

from typing import NamedTuple

import numpy as np

from lpcm_core.errors import require
from lpcm_core.kit import limits
from lpcm_core.kit.jit import i32, i64, inline, kernel, u32

from ..rans.states import LOWEST_STATE, TOTAL, pop
from .tokens import ANCHOR, CONTEXTS, NO_CONTEXT, TOKENS, residual_of

BATCH = limits.GRID_ROWS  # the most tokens taken at once
NEXT_WORD, NEXT_BIT, WORDS_END, BITS_END, IS_GROUPED = range(5)  # the entries of `Source.places`


class Source(NamedTuple):
    places: np.ndarray  # int64
    states: np.ndarray  # int64: the rANS states; or each context's next byte, and then each context's end
    words: np.ndarray  # uint16: the rANS stream
    tokens: np.ndarray  # uint8: the token of each rANS slot of each context; or the grouped tokens themselves
    entries: np.ndarray  # uint32: each key's place among the rANS slots
    raw: np.ndarray  # uint32: the raw bits


def rans_source(states: np.ndarray, words: bytes, slots: np.ndarray, entries: np.ndarray, raw: bytes) -> Source:
    places = np.array([0, 0, len(words) // 2, 8 * len(raw), False])
    return Source(places, states, _padded(words, "u2"), slots, entries, _padded(raw, "u4"))


def grouped_source(sizes: np.ndarray, tokens: bytes, raw: bytes) -> Source:
    """`sizes` is the number of tokens in each context."""
    ends = np.cumsum(sizes)
    return Source(
        places=np.array([0, 0, 0, 8 * len(raw), True]),
        states=np.concatenate([ends - sizes, ends]),
        words=_padded(b"", "u2"),
        tokens=_padded(tokens, "u1"),
        entries=np.empty(0, np.uint32),
        raw=_padded(raw, "u4"),
    )


def _padded(data: bytes, type: str) -> np.ndarray:
    size = np.dtype(type).itemsize
    padded = np.zeros(len(data) // size + BATCH + 3, f"<{type}")
    padded.view(np.uint8)[: len(data)] = np.frombuffer(data, np.uint8)
    return padded.astype(type, copy=False)


@kernel
def take(source: Source, contexts: np.ndarray, residuals: np.ndarray, anchors: np.ndarray) -> bool:
    """Decode a residual and its anchor in each of a batch of contexts. Returns False if the source ran dry."""
    places = source.places
    tokens = anchors  # for now
    if not places[IS_GROUPED]:
        _take_rans(source, contexts, tokens)
    elif not _take_grouped(source, contexts, tokens):
        return False
    bit = places[NEXT_BIT]
    for i in range(len(contexts)):
        token = i64(np.uint8(tokens[i]))
        residual, bit = residual_of(token, source.raw, bit)
        residuals[i] = i32(residual)
        anchors[i] = ANCHOR[token]
    places[NEXT_BIT] = bit
    return places[NEXT_WORD] <= places[WORDS_END] and bit <= places[BITS_END]


@inline
def _take_rans(source: Source, contexts: np.ndarray, tokens: np.ndarray) -> None:
    """Token i comes from state i, modulo their number. A cell with no value has a table that takes no bits."""
    states = source.states
    last_state = len(states) - 1
    next_word = source.places[NEXT_WORD]
    for i in range(len(contexts)):
        context = i64(contexts[i])
        state = states[u32(i & last_state)]
        token = i64(source.tokens[u32(context * TOTAL + (state & (TOTAL - 1)))])
        entry = i64(source.entries[u32(context * TOKENS + token)])
        states[u32(i & last_state)], next_word = pop(state, entry, source.words, next_word)
        tokens[i] = token
    source.places[NEXT_WORD] = next_word


@inline
def _take_grouped(source: Source, contexts: np.ndarray, tokens: np.ndarray) -> bool:
    """Returns False if a context has no token left."""
    cursors = source.states
    for i in range(len(contexts)):
        context = contexts[i]
        token = i64(0)
        if context != NO_CONTEXT:
            if cursors[context] == cursors[CONTEXTS + context]:
                return False
            token = i64(source.tokens[cursors[context]])
            cursors[context] += 1
        tokens[i] = token
    return True


def check_spent(source: Source) -> None:
    """A source that held the plane, and no more, ends where its encoder began."""
    places, states = source.places, source.states
    if places[IS_GROUPED]:
        is_spent = (states[:CONTEXTS] == states[CONTEXTS:]).all()
    else:
        is_spent = places[NEXT_WORD] == places[WORDS_END] and (states == LOWEST_STATE).all()
    spare_bits = places[BITS_END] - places[NEXT_BIT]
    require(is_spent and 0 <= spare_bits < 8, "a plane's bytes do not end with its values")
