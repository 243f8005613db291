"""Where a decoder's tokens come from: interleaved rANS states, or plain bytes grouped by context."""

from typing import NamedTuple

import numpy as np

from lpcm_core.errors import require
from lpcm_core.kit import limits
from lpcm_core.kit.jit import i32, i64, kernel, u32

from ..image.tokens import ANCHOR, CONTEXTS, NO_CONTEXT, TOKENS, residual_of
from .tables import PRECISION, TOTAL

BATCH = limits.GRID_ROWS  # the most tokens taken at once; each array has room past its end for one batch
LOWEST_STATE = 1 << 16
WORD, BIT, WORDS_END, BITS_END, GROUPED, STATES = range(6)  # the entries of `Source.places`


class Source(NamedTuple):
    places: np.ndarray  # int64
    states: np.ndarray  # int64: the rANS states; or each context's next byte, then each context's end
    words: np.ndarray  # uint16: the rANS stream
    slots: np.ndarray  # uint8: the token of each slot; or the tokens themselves
    entries: np.ndarray  # uint32
    raw: np.ndarray  # uint32


def _padded(data: bytes, type: str) -> np.ndarray:
    size = np.dtype(type).itemsize
    padded = np.zeros(len(data) // size + BATCH + 3, f"<{type}")
    padded.view(np.uint8)[: len(data)] = np.frombuffer(data, np.uint8)
    return padded.astype(type, copy=False)


def rans_source(states: np.ndarray, words: bytes, slots: np.ndarray, entries: np.ndarray, raw: bytes) -> Source:
    places = np.array([0, 0, len(words) // 2, 8 * len(raw), False, len(states)])
    return Source(places, states, _padded(words, "u2"), slots, entries, _padded(raw, "u4"))


def grouped_source(sizes: np.ndarray, tokens: bytes, raw: bytes) -> Source:
    ends = np.cumsum(sizes)
    places, unused = np.array([0, 0, 0, 8 * len(raw), True, 0]), np.empty(0, np.uint32)
    return Source(
        places,
        np.concatenate([ends - sizes, ends]),
        _padded(b"", "u2"),
        _padded(tokens, "u1"),
        unused,
        _padded(raw, "u4"),
    )


@kernel
def take(source: Source, contexts: np.ndarray, residuals: np.ndarray, anchors: np.ndarray) -> bool:
    """Decode a token for each context, with its raw bits. False if the source ran dry."""
    places, states, words, slots, entries, raw = source
    word, bit, last_state = places[WORD], places[BIT], places[STATES] - 1
    if places[GROUPED]:
        for i in range(len(contexts)):
            context, token = contexts[i], i64(0)
            if context != NO_CONTEXT:
                if states[context] == states[CONTEXTS + context]:
                    return False
                token = i64(slots[states[context]])
                states[context] += 1
            anchors[i] = token
    else:
        for i in range(len(contexts)):
            context, state = i64(contexts[i]), states[u32(i & last_state)]
            token = i64(slots[u32(context * TOTAL + (state & TOTAL - 1))])
            entry = i64(entries[u32(context * TOKENS + token)])
            state = (entry & 0xFFFF) * (state >> PRECISION) + (state & TOTAL - 1) - (entry >> 16)
            low = i64(state < LOWEST_STATE)
            states[u32(i & last_state)] = state << 16 * low | i64(words[u32(word)]) & -low
            word += low
            anchors[i] = token
    for i in range(len(contexts)):
        token = i64(np.uint8(anchors[i]))
        residual, bit = residual_of(token, raw, bit)
        residuals[i], anchors[i] = i32(residual), ANCHOR[token]
    places[WORD], places[BIT] = word, bit
    return word <= places[WORDS_END] and bit <= places[BITS_END]


def check_spent(source: Source) -> None:
    """A source that held the plane, and no more, ends where its encoder began."""
    places, states = source.places, source.states
    if places[GROUPED]:
        spent = (states[:CONTEXTS] == states[CONTEXTS:]).all()
    else:
        spent = places[WORD] == places[WORDS_END] and (states == LOWEST_STATE).all()
    require(spent and 0 <= places[BITS_END] - places[BIT] < 8, "a plane's bytes do not end with its values")
