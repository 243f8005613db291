"""Frequency tables for rANS: stored as rounded square roots of counts, then scaled (spec/coders.md, "Tables")."""

import numpy as np

from lpcm_core.errors import require
from lpcm_core.kit.jit import i32, i64, inline, kernel

from ..image.tokens import FIRST_TOKENS, NO_CONTEXT, TOKENS, USED_TOKENS

PRECISION = 12
TOTAL = 1 << PRECISION
COUNTS_A_ROOT = 2.0  # a count is stored as the square root of itself over this; finer would not pay for itself
LARGEST_ROOT = 1 << 13


@inline
def _put(bits: np.ndarray, at: int, value: int, order: int) -> int:
    """Append an Exp-Golomb code to an array of single bits."""
    value += 1 << order
    length = 0
    while value >> length + 1:
        length += 1
    for _ in range(length - order):
        bits[at], at = 0, at + 1
    for bit in range(length + 1):
        bits[at + bit] = value >> length - bit & 1
    return at + length + 1


@inline
def _get(bits: np.ndarray, at: int, order: int) -> tuple[int, int]:
    """A value and the next position, which is past the end if the bits ran out."""
    length = order
    while at < len(bits) and not bits[at] and length < 24:
        at, length = at + 1, length + 1
    value = 0
    for bit in range(at, min(at + length + 1, len(bits))):
        value = 2 * value + int(bits[bit])
    return max(value - (1 << order), 0), at + length + 1


@inline
def _order(previous: int) -> int:
    return int(previous > 2) + int(previous > 12) + int(previous > 36) + int(previous > 100)


@kernel
def _write_roots(roots: np.ndarray, bits: np.ndarray) -> int:
    at, last = 0, -1
    for context in range(min(len(roots), NO_CONTEXT)):
        row, any_used = roots[context], 0
        for token in range(USED_TOKENS):
            any_used |= row[token]
        if any_used:
            at, last = _put(bits, at, context - last, 0), context
            for anchor in range(4):
                first, stop = FIRST_TOKENS[anchor], FIRST_TOKENS[anchor + 1]
                while stop > first and not row[stop - 1]:
                    stop -= 1
                at, previous = _put(bits, at, stop - first, 0 if anchor else 3), 0
                for token in range(first, stop):
                    change = int(row[token]) - previous
                    at = _put(
                        bits, at, 2 * change if change >= 0 else -2 * change - 1, 3 if token == 0 else _order(previous)
                    )
                    previous += change
    return _put(bits, at, 0, 0)


@kernel
def _read_roots(bits: np.ndarray, roots: np.ndarray) -> int:
    """Returns the number of bits read, or -1 if they break the format."""
    gap, at = _get(bits, 0, 0)
    context = gap - 1
    while gap:
        if context >= min(len(roots), NO_CONTEXT):
            return -1
        for anchor in range(4):
            (size, at), previous = _get(bits, at, 0 if anchor else 3), 0
            if size > FIRST_TOKENS[anchor + 1] - FIRST_TOKENS[anchor]:
                return -1
            for token in range(FIRST_TOKENS[anchor], FIRST_TOKENS[anchor] + size):
                folded, at = _get(bits, at, 3 if token == 0 else _order(previous))
                previous += folded >> 1 ^ -(folded & 1)
                if not 0 <= previous <= LARGEST_ROOT:
                    return -1
                roots[context, token] = previous
        gap, at = _get(bits, at, 0)
        context += gap
    return at if at <= len(bits) else -1


@kernel
def _scale(roots: np.ndarray, entries: np.ndarray) -> None:
    """Set each token's entry to start << 16 | frequency. A context with no table always gives token 0, for free."""
    for context in range(len(roots)):
        row, out, weight, used = roots[context], entries[context], 0, 0
        for token in range(USED_TOKENS):
            weight += i64(row[token]) ** 2
        if not weight:
            out[0] = TOTAL
            continue
        rare = 0
        for token in range(USED_TOKENS):
            rare += 0 < i64(row[token]) ** 2 * TOTAL < 2 * weight
        for token in range(USED_TOKENS):
            out[token] = max(i64(row[token]) ** 2 * (TOTAL - rare) // weight, min(row[token], 1))
            used += i64(out[token])
        while used < TOTAL:  # hand out what rounding down left over, a share of each frequency at a time
            left = TOTAL - used
            for token in range(USED_TOKENS):
                more = min(max(i64(out[token]) * left // TOTAL, i64(out[token] > 1)), TOTAL - used)
                out[token] += more
                used += more
        start = 0
        for token in range(USED_TOKENS):
            start, out[token] = start + i64(out[token]), start << 16 | i64(out[token])


def _entries(roots: np.ndarray) -> np.ndarray:
    entries = np.zeros(roots.shape, np.uint32)
    _scale(roots, entries)
    return entries.ravel()


@kernel
def _count_roots(keys: np.ndarray, counts: np.ndarray) -> None:
    for i in range(len(keys)):
        counts[keys[i]] += 1
    for key in range(len(counts)):
        root = i32(np.sqrt(np.float32(counts[key]) * np.float32(1 / COUNTS_A_ROOT)) + np.float32(0.5))
        counts[key] = min(root, i32(LARGEST_ROOT)) if key < NO_CONTEXT * TOKENS else 0


def write_tables(keys: np.ndarray, contexts: int) -> tuple[bytes, np.ndarray]:
    """The stored tables for keys in so many contexts, and the entry of each key."""
    roots = np.zeros((contexts, TOKENS), np.int32)
    _count_roots(keys, roots.ravel())
    bits = np.empty(32 * contexts * (USED_TOKENS + 5) + 8, np.uint8)
    return np.packbits(bits[: _write_roots(roots, bits)]).tobytes(), _entries(roots)


def read_tables(data: bytes, contexts: int) -> np.ndarray:
    roots = np.zeros((contexts, TOKENS), np.int32)
    require(_read_roots(np.unpackbits(np.frombuffer(data, np.uint8)), roots) >= 0, "a frequency table is broken")
    return _entries(roots)


@kernel
def _fill_slots(entries: np.ndarray, slots: np.ndarray) -> None:
    for context in range(len(entries) // TOKENS):
        for token in range(1, USED_TOKENS if entries[context * TOKENS] != TOTAL else 0):
            entry = i64(entries[context * TOKENS + token])
            run = slots[context * TOTAL + (entry >> 16) :]
            for slot in range(entry & 0xFFFF):
                run[slot] = token


def slots_of(entries: np.ndarray) -> np.ndarray:
    """The token that owns each slot of each context."""
    slots = np.zeros(len(entries) // TOKENS * TOTAL, np.uint8)
    _fill_slots(entries, slots)
    return slots
