"""Frequency tables for rANS (spec/coders.md, "Tables").

A count of n is only known to about its square root, so a table stores rounded roots: finer would not pay for itself.
Each root is stored as its change from the one before, in an Exp-Golomb code. Both sides then square the roots and scale
them to TOTAL slots.
"""

from typing import NamedTuple

import numpy as np

from lpcm_core.errors import require
from lpcm_core.kit.jit import f32, i32, i64, inline, kernel
from lpcm_core.kit.vectors import (
    LANES,
    aligned_zeros,
    bits_of,
    count_of,
    load,
    maximum,
    minimum,
    spread,
    store,
    viewed,
    where,
)
from lpcm_core.kit.workspace import per_thread

from ..image.tokens import ADAPTIVE, ANCHOR_COUNT, CONTEXTS, FIRST_TOKENS, NO_CONTEXT, TOKENS, USED_TOKENS
from .golomb import LONGEST_CODE_BYTES, WINDOW_BYTES, get_golomb, put_golomb
from .states import TOTAL

COUNTS_A_ROOT = 2.0  # a count is divided by this before its root is taken
LARGEST_ROOT = 1 << 13
MOST_CODES = CONTEXTS * (USED_TOKENS + ANCHOR_COUNT + 1) + 1


class Tables(NamedTuple):
    """A thread's one set of tables, which serves one plane at a time."""

    entries: np.ndarray  # uint32 for each key: start << 16 | frequency
    slots: np.ndarray  # uint8, for a decoder: the token that owns each slot of each context
    roots: np.ndarray  # int32, for each token of one context
    stored: np.ndarray  # uint8, for an encoder


@per_thread
def _tables() -> Tables:
    return Tables(
        entries=aligned_zeros(CONTEXTS * TOKENS, np.uint32),
        slots=np.zeros(CONTEXTS * TOTAL, np.uint8),
        roots=aligned_zeros(TOKENS, np.int32),
        stored=np.empty(MOST_CODES * LONGEST_CODE_BYTES, np.uint8),
    )


def write_tables(symbols: np.ndarray, contexts: int) -> tuple[bytes, np.ndarray]:
    """The stored tables for symbols in so many contexts, and the entry of each key."""
    tables = _tables()
    size = _write(symbols, contexts, tables)
    return tables.stored[:size].tobytes(), tables.entries


def read_tables(data: bytes, contexts: int) -> Tables:
    tables = _tables()
    require(_read(np.frombuffer(data + bytes(WINDOW_BYTES), np.uint8), contexts, tables), "a frequency table is broken")
    return tables


@inline
def _size_order(anchor: int) -> int:
    """The code's order for how many of an anchor's tokens are listed."""
    return 3 if anchor == ADAPTIVE else 0


@inline
def _change_order(token: int, previous_root: int) -> int:
    """The code's order for a root's change, which is larger after a larger root."""
    order = int(previous_root > 2) + int(previous_root > 12) + int(previous_root > 36) + int(previous_root > 100)
    return order if token else 3


@kernel
def _write(symbols: np.ndarray, contexts: int, tables: Tables) -> int:
    """For each context in use, store its distance from the last and its roots. Returns the number of bytes."""
    counts, roots, stored = tables.entries, tables.roots, tables.stored
    counts[: contexts * TOKENS] = 0
    for symbol in symbols:
        counts[symbol // np.uint32(LANES)] += 1

    written, last_context = (0, 0), -1
    for context in range(contexts):
        if not _find_roots(counts, context, roots):
            continue
        written = put_golomb(stored, written, context - last_context, 0)
        last_context = context
        for anchor in range(ANCHOR_COUNT):
            first, stop = FIRST_TOKENS[anchor], FIRST_TOKENS[anchor + 1]
            while stop > first and not roots[stop - 1]:  # zeros at the end are left out
                stop -= 1
            written = put_golomb(stored, written, stop - first, _size_order(anchor))
            root = 0
            for token in range(first, stop):
                change = i64(roots[token]) - root
                written = put_golomb(stored, written, (change << 1) ^ (change >> 63), _change_order(token, root))
                root += change
        _scale(roots, tables.entries[context * TOKENS :])
    bits, _ = put_golomb(stored, written, 0, 0)
    return (bits + 7) // 8


@inline
def _find_roots(counts: np.ndarray, context: int, roots: np.ndarray) -> bool:
    """Fill `roots` for one context, unless it has no token."""
    seen = spread(np.uint32(0))
    for token in range(0, USED_TOKENS, LANES):
        seen = seen | load(counts, context * TOKENS + token)
    if not bits_of(seen != 0):
        return False
    for token in range(0, USED_TOKENS, LANES):
        count = viewed(load(counts, context * TOKENS + token), np.int32).astype(np.float32)
        root = (np.sqrt(count * f32(1 / COUNTS_A_ROOT)) + 0.5).astype(np.int32)
        store(roots, token, minimum(root, LARGEST_ROOT))
    return True


@kernel
def _read(stored: np.ndarray, contexts: int, tables: Tables) -> bool:
    """Mirrors `_write`, and fills the slots too. Returns False if the tables are broken."""
    roots = tables.roots
    distance, at = get_golomb(stored, 0, 0)
    listed = distance - 1
    for context in range(min(contexts, NO_CONTEXT)):
        entries, slots = tables.entries[context * TOKENS :], tables.slots[context * TOTAL :]
        has_roots = False
        if distance and context == listed:
            has_roots, at = _read_roots(stored, at, roots)
            if at < 0:
                return False
            distance, at = get_golomb(stored, at, 0)
            listed += distance
        if has_roots:
            _scale(roots, entries)
            _fill_slots(entries, slots)
        else:
            _leave_free(entries, slots)
    return distance == 0 and at <= 8 * (len(stored) - WINDOW_BYTES)


@inline
def _read_roots(stored: np.ndarray, at: int, roots: np.ndarray) -> tuple[bool, int]:
    """Fill `roots` for one context. Returns whether any is not 0, and the next position, or -1 if they are broken."""
    roots[:] = 0
    has_roots = False
    for anchor in range(ANCHOR_COUNT):
        first = FIRST_TOKENS[anchor]
        size, at = get_golomb(stored, at, _size_order(anchor))
        if size > FIRST_TOKENS[anchor + 1] - first:
            return False, -1
        root = 0
        for token in range(first, first + size):
            folded, at = get_golomb(stored, at, _change_order(token, root))
            root += (folded >> 1) ^ -(folded & 1)
            if not 0 <= root <= LARGEST_ROOT:
                return False, -1
            roots[token] = root
            has_roots |= root > 0
    return has_roots, at


@inline
def _scale(roots: np.ndarray, entries: np.ndarray) -> None:
    """Set one context's entries from its roots, which become the frequencies."""
    frequencies = roots
    left = TOTAL - _share_slots(roots)
    while left:  # hand out what rounding down left over, a share of each frequency at a time
        to_share = i32(left)
        for token in range(0, USED_TOKENS, LANES):
            frequency = load(frequencies, token)
            share = maximum((frequency * to_share) >> 12, (frequency > 1).astype(np.int32))
            ends = np.cumulative_sum(share)
            store(frequencies, token, frequency + minimum(share, maximum(i32(left) - (ends - share), 0)))
            left = max(left - i64(ends[LANES - 1]), 0)
            if not left:
                break
    start = i32(0)
    for token in range(0, USED_TOKENS, LANES):
        frequency = load(frequencies, token)
        ends = np.cumulative_sum(frequency) + start
        store(entries, token, (ends - frequency) << 16 | frequency)
        start = ends[LANES - 1]


@inline
def _share_slots(roots: np.ndarray) -> int:
    """Replace each root by its square's share of the slots, and at least 1 if it is not 0. Returns their sum.

    The products fit a float64's digits, so its division rounds down as that of integers would.
    """
    total = 0
    for token in range(USED_TOKENS):
        total += i64(roots[token]) * i64(roots[token])
    rare = 0  # tokens whose share is under two slots, and so may be rounded up
    for token in range(0, USED_TOKENS, LANES):
        root = load(roots, token)
        rare += count_of((root > 0) & (root * root < i32((2 * total + TOTAL - 1) // TOTAL)))
    used = spread(i32(0))
    for token in range(0, USED_TOKENS, LANES):
        root = load(roots, token)
        if bits_of(root > 0):
            share = ((root * root).astype(np.float64) * (TOTAL - rare) / total).astype(np.int32)
            frequency = maximum(share, minimum(root, 1))
            store(roots, token, frequency)
            used = used + frequency
    return i64(np.cumulative_sum(used)[LANES - 1])


@inline
def _fill_slots(entries: np.ndarray, slots: np.ndarray) -> None:
    """Write each token of one context into its slots."""
    for token in range(USED_TOKENS):
        entry = i64(entries[token])
        start, frequency = entry >> 16, entry & 0xFFFF
        for slot in range(start, start + frequency, LANES):  # the next token overwrites what goes too far
            store(slots, slot, spread(np.uint8(token)))


@inline
def _leave_free(entries: np.ndarray, slots: np.ndarray) -> None:
    """A context with no table always gives token 0, at no cost."""
    entries[0] = TOTAL
    if slots[0] or slots[TOTAL - 1]:  # slots rise with their tokens, and the context before may have spilt into the first
        slots[:TOTAL] = 0
