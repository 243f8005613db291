"""The `rans` coder: the front end's tokens through interleaved rANS states, with a table for each context.

The encoder sees all of a plane's tokens before it codes any, so its tables are exact and need not adapt. That makes
each token one lookup and one multiplication.
"""

import math

import numpy as np

from lpcm_core.contracts import Context
from lpcm_core.errors import require
from lpcm_core.kit.jit import i64, kernel, u32
from lpcm_core.kit.vectors import LANES, spread, store
from lpcm_core.kit.wire import Cursor, Packer
from lpcm_core.kit.workspace import per_thread

from ..image.masks import decode_mask, encode_mask
from ..image.residuals import from_tokens, to_symbols
from ..image.sources import rans_source
from ..image.tokens import CONTEXTS, FIRST_TOKENS, NO_CONTEXT, TOKENS
from ..image.tuning import Tuning, tuning_for
from .states import LOWEST_STATE, PRECISION, STATE, TOTAL, WORD, push
from .tables import Alphabet, own_tables, read_tables, write_tables

ALPHABET = Alphabet(FIRST_TOKENS, TOKENS, PRECISION)


class Rans:
    def encode(self, plane: np.ndarray, context: Context) -> bytes:
        if context.is_mask:
            return encode_mask(plane)
        tuning = tuning_for(plane, context)
        symbols, raw = to_symbols(plane, context, tuning)

        tables, contexts = own_tables(), _context_count(context)
        _count(symbols, tables.entries[: contexts * TOKENS])
        stored = write_tables(tables, ALPHABET, contexts)

        states = np.empty(_state_count(context), STATE)
        words = np.empty(len(symbols) + 1, WORD)
        first_word = _push_all(symbols, tables.entries, states, words)

        head = Packer().count(tuning.pack()).blob(stored).blob(raw)
        return b"".join([head, states.data, words[first_word:].data])

    def decode(self, data: bytes, context: Context) -> np.ndarray:
        if context.is_mask:
            return decode_mask(data, context.shape)
        cursor = Cursor(data)
        tuning = Tuning.unpack(cursor)
        contexts, slots = _context_count(context), _slots()
        entries = read_tables(cursor.blob(), ALPHABET, contexts)
        _fill_slots(entries, contexts, slots)
        raw = cursor.blob()

        states = np.frombuffer(cursor.take(STATE.itemsize * _state_count(context)), STATE).astype(np.int64)
        words = cursor.rest()
        require(min(states.tolist()) >= LOWEST_STATE and len(words) % WORD.itemsize == 0, "a rANS stream is broken")

        return from_tokens(rans_source(states, words, slots, entries, raw), context, tuning)


def _state_count(context: Context) -> int:
    """A power of two. More states run faster, since they do not wait for each other; each costs about three bytes."""
    cells = math.prod(context.shape)
    return 8 if cells >= 1 << 16 else 4 if cells >= 1 << 14 else 1


def _context_count(context: Context) -> int:
    if context.mask is not None:
        return NO_CONTEXT
    return 1 if context.classes is None else int(context.classes.max()) + 1


@per_thread
def _slots() -> np.ndarray:
    """The token that owns each slot of each context."""
    return np.zeros(CONTEXTS * TOTAL, np.uint8)


@kernel
def _count(symbols: np.ndarray, counts: np.ndarray) -> None:
    """Count each key."""
    counts[:] = 0
    for symbol in symbols:
        counts[symbol // u32(LANES)] += 1


@kernel
def _push_all(symbols: np.ndarray, entries: np.ndarray, states: np.ndarray, words: np.ndarray) -> int:
    """Code the symbols last to first, and fill `words` from its end. Returns where the words start.

    A symbol goes to the state of its lane, modulo their number, as the decoder will take it.
    """
    states[:] = LOWEST_STATE
    at = len(words) - 1
    last_state = len(states) - 1
    for index in range(len(symbols) - 1, -1, -1):
        symbol = symbols[u32(index)]
        own = u32(symbol & last_state)
        states[own], at = push(i64(states[own]), i64(entries[symbol // u32(LANES)]), words, at)
    return at + 1


@kernel
def _fill_slots(entries: np.ndarray, contexts: int, slots: np.ndarray) -> None:
    """Write each token into its slots, by vectors. The next token overwrites what goes too far."""
    for context in range(contexts):
        first_key, first_slot = context * TOKENS, context * TOTAL
        if entries[first_key] == TOTAL and not slots[first_slot] and not slots[first_slot + TOTAL - 1]:
            continue  # token 0 has them all already, as in most contexts
        token, end = 0, 0
        while end < TOTAL:
            start, end = end, end + i64(entries[first_key + token] & 0xFFFF)
            for slot in range(start, end, LANES):
                store(slots, first_slot + slot, spread(np.uint8(token)))
            token += 1
