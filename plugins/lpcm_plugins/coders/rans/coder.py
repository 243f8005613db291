"""The `rans` coder: tokens through interleaved rANS states, with one stored table for each context."""

import math

import numpy as np

from lpcm_core.contracts import Context
from lpcm_core.errors import require
from lpcm_core.kit.jit import i64, kernel, u32
from lpcm_core.kit.wire import Cursor, Packer

from ..image.masks import decode_mask, encode_mask
from ..image.residuals import Tuning, batch_size, from_tokens, to_symbols, tuning_for
from ..image.tokens import CONTEXTS
from .sources import LOWEST_STATE, rans_source
from .tables import PRECISION, read_tables, slots_of, write_tables

# With these, a product and a shift divide exactly every state that a frequency can meet.
RECIPROCALS = np.array([0, *(-(-(1 << 44) // frequency) for frequency in range(1, (1 << PRECISION) + 1))], np.uint64)


def state_count(values: int) -> int:
    """More states run faster, and each costs about three bytes."""
    return 8 if values >= 1 << 16 else 4 if values >= 1 << 14 else 1


def _contexts(context: Context) -> int:
    if context.mask is not None:
        return CONTEXTS
    return 1 if context.classes is None else int(context.classes.max()) + 1


@kernel
def _encode(keys: np.ndarray, batch: int, entries: np.ndarray, states: np.ndarray, words: np.ndarray) -> int:
    """Code the keys last to first, and fill `words` from its end. Returns where the words start."""
    at, last_state = len(words) - 1, len(states) - 1
    for start in range((len(keys) - 1) // batch * batch, -1, -batch):
        block = keys[start : start + batch]
        for i in range(len(block) - 1, -1, -1):
            entry, state = i64(entries[block[u32(i)]]), states[u32(i & last_state)]
            frequency = entry & 0xFFFF
            full = i64(state >= frequency << 32 - PRECISION)
            words[u32(at)] = state & 0xFFFF
            at -= full
            state >>= 16 * full
            quotient = i64(np.uint64(state) * RECIPROCALS[u32(frequency)] >> np.uint64(44))
            states[u32(i & last_state)] = (quotient << PRECISION) + state - quotient * frequency + (entry >> 16)
    return at + 1


class Rans:
    def encode(self, plane: np.ndarray, context: Context) -> bytes:
        if context.is_mask:
            return encode_mask(plane)
        tuning = tuning_for(plane, context)
        symbols = to_symbols(plane, context, tuning)
        tables, entries = write_tables(symbols.keys, _contexts(context))
        states, words = np.full(state_count(plane.size), LOWEST_STATE), np.empty(len(symbols.keys) + 1, "<u2")
        start = _encode(symbols.keys, batch_size(context), entries, states, words)
        head = Packer([tuning.pack()]).blob(tables).blob(symbols.raw)
        return b"".join([head, states.astype("<u4").data, words[start:].data])

    def decode(self, data: bytes, context: Context) -> np.ndarray:
        if context.is_mask:
            return decode_mask(data, context.shape)
        cursor = Cursor(data)
        tuning = Tuning.unpack(cursor.count(31))
        entries, raw = read_tables(cursor.blob(), _contexts(context)), cursor.blob()
        states = np.frombuffer(cursor.take(4 * state_count(math.prod(context.shape))), "<u4").astype(np.int64)
        words = cursor.rest()
        require(states.min() >= LOWEST_STATE and len(words) % 2 == 0, "a rANS stream is broken")
        return from_tokens(rans_source(states, words, slots_of(entries), entries, raw), context, tuning)
