"""The `rans` coder: the front end's tokens through interleaved rANS states, with a stored table for each context.

The encoder sees all of a plane's tokens before it codes any, so its tables are exact and need not adapt. That makes
each token one lookup and one multiplication.
"""

import math

import numpy as np

from lpcm_core.contracts import Context
from lpcm_core.errors import require
from lpcm_core.kit.jit import i64, kernel, u32
from lpcm_core.kit.wire import Cursor, Packer

from ..image.masks import decode_mask, encode_mask
from ..image.residuals import from_tokens, to_symbols
from ..image.sources import rans_source
from ..image.tokens import CONTEXTS
from ..image.tuning import Tuning, tuning_for
from .states import LOWEST_STATE, push
from .tables import read_tables, write_tables

STATE = np.dtype("<u4")
WORD = np.dtype("<u2")


class Rans:
    def encode(self, plane: np.ndarray, context: Context) -> bytes:
        if context.is_mask:
            return encode_mask(plane)
        tuning = tuning_for(plane, context)
        symbols = to_symbols(plane, context, tuning)
        tables, entries = write_tables(symbols.symbols, _context_count(context))

        states = np.empty(_state_count(context), STATE)
        words = np.empty(len(symbols.symbols) + 1, WORD)
        first_word = _push_all(symbols.symbols, entries, states, words)

        head = Packer().count(tuning.pack()).blob(tables).blob(symbols.raw)
        return b"".join([head, states.data, words[first_word:].data])

    def decode(self, data: bytes, context: Context) -> np.ndarray:
        if context.is_mask:
            return decode_mask(data, context.shape)
        cursor = Cursor(data)
        tuning = Tuning.unpack(cursor)
        tables = read_tables(cursor.blob(), _context_count(context))
        raw = cursor.blob()

        states = np.frombuffer(cursor.take(STATE.itemsize * _state_count(context)), STATE).astype(np.int64)
        words = cursor.rest()
        require(min(states.tolist()) >= LOWEST_STATE and len(words) % WORD.itemsize == 0, "a rANS stream is broken")

        return from_tokens(rans_source(states, words, tables.slots, tables.entries, raw), context, tuning)


def _state_count(context: Context) -> int:
    """A power of two. More states run faster, since they do not wait for each other; each costs about three bytes."""
    cells = math.prod(context.shape)
    return 8 if cells >= 1 << 16 else 4 if cells >= 1 << 14 else 1


def _context_count(context: Context) -> int:
    if context.mask is not None:
        return CONTEXTS
    return 1 if context.classes is None else int(context.classes.max()) + 1


@kernel
def _push_all(symbols: np.ndarray, entries: np.ndarray, states: np.ndarray, words: np.ndarray) -> int:
    """Code the symbols last to first, and fill `words` from its end. Returns where the words start.

    A symbol goes to the state of its lane, modulo their number, as the decoder will take it.
    """
    states[:] = LOWEST_STATE
    at = len(words) - 1
    last_state = len(states) - 1
    for index in range(len(symbols) - 1, -1, -1):
        symbol = i64(symbols[np.uint64(index)])
        own = np.uint64(symbol & last_state)
        states[own], at = push(i64(states[own]), i64(entries[np.uint64(symbol >> 3)]), words, at)
    return at + 1
