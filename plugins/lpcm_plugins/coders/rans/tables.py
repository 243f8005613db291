"""Frequency tables for rANS (spec/coders.md, "Tables").

A count of n is only known to about its square root, so a table stores rounded roots: finer would not pay for itself.
Each root is stored as its change from the one before, in an Exp-Golomb code. Both sides then square the roots and scale
them to TOTAL slots. Roots are (contexts, TOKENS) int32, and bits are held one to a byte.
"""

import numpy as np

from lpcm_core.errors import require
from lpcm_core.kit.jit import f32, i32, i64, inline, kernel

from ..image.tokens import ADAPTIVE, ANCHOR_COUNT, FIRST_TOKENS, NO_CONTEXT, TOKENS, USED_TOKENS
from .states import TOTAL

COUNTS_A_ROOT = 2.0  # a count is divided by this before its root is taken
LARGEST_ROOT = 1 << 13
LONGEST_CODE = 24  # bits after an Exp-Golomb code's leading 1
BROKEN = -1


def write_tables(keys: np.ndarray, contexts: int) -> tuple[bytes, np.ndarray]:
    """The stored tables for keys in so many contexts, and the entry of each key."""
    roots = np.zeros((contexts, TOKENS), np.int32)
    _count_roots(keys, roots.ravel())
    most_codes = contexts * (USED_TOKENS + ANCHOR_COUNT + 1)
    bits = np.empty(32 * most_codes + 8, np.uint8)
    size = _write_roots(roots, bits)
    return np.packbits(bits[:size]).tobytes(), _entries(roots)


def read_tables(data: bytes, contexts: int) -> np.ndarray:
    """The entry of each key."""
    roots = np.zeros((contexts, TOKENS), np.int32)
    bits = np.unpackbits(np.frombuffer(data, np.uint8))
    require(_read_roots(bits, roots) != BROKEN, "a frequency table is broken")
    return _entries(roots)


def slots_of(entries: np.ndarray) -> np.ndarray:
    """The token that owns each slot of each context."""
    slots = np.zeros(len(entries) // TOKENS * TOTAL, np.uint8)
    _fill_slots(entries, slots)
    return slots


def _entries(roots: np.ndarray) -> np.ndarray:
    entries = np.zeros(roots.shape, np.uint32)
    _scale(roots, entries)
    return entries.ravel()


@kernel
def _count_roots(keys: np.ndarray, roots: np.ndarray) -> None:
    """Fill flat zeros with the root of each key's count. Cells with no value get no table."""
    counts = roots
    for i in range(len(keys)):
        counts[keys[i]] += 1
    for key in range(len(counts)):
        root = i32(np.sqrt(f32(counts[key]) * f32(1 / COUNTS_A_ROOT)) + f32(0.5))
        roots[key] = min(root, i32(LARGEST_ROOT)) if key < NO_CONTEXT * TOKENS else 0


@inline
def _put_golomb(bits: np.ndarray, at: int, value: int, order: int) -> int:
    """Append value + 2^order, highest bit first, after a 0 for each bit by which it is longer than 2^order."""
    value += 1 << order
    top_bit = 0
    while value >> (top_bit + 1):
        top_bit += 1
    for _ in range(top_bit - order):
        bits[at] = 0
        at += 1
    for place in range(top_bit, -1, -1):
        bits[at] = (value >> place) & 1
        at += 1
    return at


@inline
def _get_golomb(bits: np.ndarray, at: int, order: int) -> tuple[int, int]:
    """A value and the next position, which is past the end if the bits ran out."""
    top_bit = order
    while at < len(bits) and not bits[at] and top_bit < LONGEST_CODE:
        at += 1
        top_bit += 1
    end = at + top_bit + 1
    value = 0
    for place in range(at, min(end, len(bits))):
        value = 2 * value + int(bits[place])
    return max(value - (1 << order), 0), end


@inline
def _size_order(anchor: int) -> int:
    """The code's order for how many of an anchor's tokens are listed."""
    return 3 if anchor == ADAPTIVE else 0


@inline
def _change_order(token: int, previous_root: int) -> int:
    """The code's order for a root's change, which is larger after a larger root."""
    if token == 0:
        return 3
    return int(previous_root > 2) + int(previous_root > 12) + int(previous_root > 36) + int(previous_root > 100)


@kernel
def _write_roots(roots: np.ndarray, bits: np.ndarray) -> int:
    """For each context in use, its distance from the last and then its roots. Returns the number of bits."""
    at, last_context = 0, -1
    for context in range(min(len(roots), NO_CONTEXT)):
        row = roots[context]
        is_used = 0
        for token in range(USED_TOKENS):
            is_used |= row[token]
        if not is_used:
            continue
        at = _put_golomb(bits, at, context - last_context, 0)
        last_context = context
        for anchor in range(ANCHOR_COUNT):
            first, stop = FIRST_TOKENS[anchor], FIRST_TOKENS[anchor + 1]
            while stop > first and not row[stop - 1]:  # zeros at the end are left out
                stop -= 1
            at = _put_golomb(bits, at, stop - first, _size_order(anchor))
            root = 0
            for token in range(first, stop):
                change = int(row[token]) - root
                folded = 2 * change if change >= 0 else -2 * change - 1
                at = _put_golomb(bits, at, folded, _change_order(token, root))
                root += change
    return _put_golomb(bits, at, 0, 0)


@kernel
def _read_roots(bits: np.ndarray, roots: np.ndarray) -> int:
    """Mirrors `_write_roots`. Returns the number of bits read, or BROKEN."""
    distance, at = _get_golomb(bits, 0, 0)
    context = distance - 1
    while distance:
        if context >= min(len(roots), NO_CONTEXT):
            return BROKEN
        for anchor in range(ANCHOR_COUNT):
            first = FIRST_TOKENS[anchor]
            size, at = _get_golomb(bits, at, _size_order(anchor))
            if size > FIRST_TOKENS[anchor + 1] - first:
                return BROKEN
            root = 0
            for token in range(first, first + size):
                folded, at = _get_golomb(bits, at, _change_order(token, root))
                root += (folded >> 1) ^ -(folded & 1)
                if not 0 <= root <= LARGEST_ROOT:
                    return BROKEN
                roots[context, token] = root
        distance, at = _get_golomb(bits, at, 0)
        context += distance
    return at if at <= len(bits) else BROKEN


@kernel
def _scale(roots: np.ndarray, entries: np.ndarray) -> None:
    """Set each token's entry to start << 16 | frequency. A context with no table always gives token 0, for free."""
    for context in range(len(roots)):
        row, frequencies = roots[context], entries[context]
        total = 0
        for token in range(USED_TOKENS):
            total += i64(row[token]) ** 2
        if not total:
            frequencies[0] = TOTAL
            continue
        _share_slots(row, total, frequencies)
        start = 0
        for token in range(USED_TOKENS):
            frequency = i64(frequencies[token])
            entries[context, token] = start << 16 | frequency
            start += frequency


@inline
def _share_slots(roots: np.ndarray, total: int, frequencies: np.ndarray) -> None:
    """Share the slots by the squares of one context's roots, with at least one for each token that occurs."""
    rare = 0  # tokens whose share is under two slots, and so may be rounded up
    for token in range(USED_TOKENS):
        rare += 0 < i64(roots[token]) ** 2 * TOTAL < 2 * total
    used = 0
    for token in range(USED_TOKENS):
        share = i64(roots[token]) ** 2 * (TOTAL - rare) // total
        frequencies[token] = max(share, min(roots[token], 1))
        used += i64(frequencies[token])
    while used < TOTAL:  # hand out what rounding down left over, a share of each frequency at a time
        left = TOTAL - used
        for token in range(USED_TOKENS):
            share = max(i64(frequencies[token]) * left // TOTAL, i64(frequencies[token] > 1))
            more = min(share, TOTAL - used)
            frequencies[token] += more
            used += more


@kernel
def _fill_slots(entries: np.ndarray, slots: np.ndarray) -> None:
    """Write each token into its slots. They are zeros, so token 0 has its own already."""
    for context in range(len(entries) // TOKENS):
        if entries[context * TOKENS] == TOTAL:
            continue
        for token in range(1, USED_TOKENS):
            entry = i64(entries[context * TOKENS + token])
            own = slots[context * TOTAL + (entry >> 16) :]
            for slot in range(entry & 0xFFFF):
                own[slot] = token
