"""Frequency tables for rANS (spec/coders.md, "Tables").

A count of n is only known to about its square root, so a table stores rounded roots: finer would not pay for itself.
Each root is stored as its change from the one before, in an Exp-Golomb code. Both sides then square the roots and scale
them to a power of two of slots. An entry is a token's first slot << 16 | its number of slots.
"""

from typing import NamedTuple

import numpy as np

from lpcm_core.errors import require
from lpcm_core.kit.jit import f32, i32, i64, inline, kernel, u32
from lpcm_core.kit.vectors import (
    LANES,
    aligned_zeros,
    bits_of,
    count_of,
    load,
    maximum,
    minimum,
    running_sums,
    spread,
    store,
    sum_of,
    viewed,
)
from lpcm_core.kit.workspace import per_thread

from .golomb import LONGEST_CODE_BYTES, WINDOW_BYTES, get_golomb, put_golomb

COUNTS_A_ROOT = 2.0  # a count is divided by this before its root is taken
LARGEST_ROOT = 1 << 13
GROUPS = 4  # of tokens, one for each anchor
MOST_KEYS = 1 << 15


class Alphabet(NamedTuple):
    """A key is context * stride + token."""

    first_tokens: tuple[int, ...]  # of each group, and then the number of tokens
    stride: int
    precision: int  # the slots are 2^precision


class Tables(NamedTuple):
    """A thread's one set of tables, which serves one plane at a time."""

    entries: np.ndarray  # uint32 for each key; an encoder counts the keys here first
    roots: np.ndarray  # int32, for each token of one context
    stored: np.ndarray  # uint8, for an encoder


@per_thread
def own_tables() -> Tables:
    return Tables(
        entries=aligned_zeros(MOST_KEYS, np.uint32),
        roots=aligned_zeros(MOST_KEYS, np.int32),
        stored=np.empty(MOST_KEYS * LONGEST_CODE_BYTES, np.uint8),
    )


def write_tables(tables: Tables, alphabet: Alphabet, contexts: int) -> bytes:
    """Turn the counts of so many contexts into entries. Returns the tables as they are stored."""
    return tables.stored[: _write(tables, alphabet, contexts)].tobytes()


def read_tables(data: bytes, alphabet: Alphabet, contexts: int) -> np.ndarray:
    """The entries of so many contexts. Those after the one that takes a context's last slot have no meaning."""
    tables, padded = own_tables(), np.frombuffer(data + bytes(WINDOW_BYTES), np.uint8)
    require(_read(padded, tables, alphabet, contexts), "a frequency table is broken")
    return tables.entries


@inline
def _size_order(group: int) -> int:
    """The code's order for how many of a group's tokens are listed."""
    return 0 if group else 3


@inline
def _change_order(token: int, previous_root: int) -> int:
    """The code's order for a root's change, which is larger after a larger root."""
    order = int(previous_root > 2) + int(previous_root > 12) + int(previous_root > 36) + int(previous_root > 100)
    return order if token else 3


@kernel
def _write(tables: Tables, alphabet: Alphabet, contexts: int) -> int:
    """For each context in use, store its distance from the last and its roots. Returns the number of bytes."""
    roots, stored = tables.roots[: alphabet.first_tokens[GROUPS]], tables.stored
    written, last_context = (0, 0), -1
    for context in range(contexts):
        entries = tables.entries[context * alphabet.stride :]
        if not _find_roots(entries, len(roots), tables.roots):
            continue
        written = put_golomb(stored, written, context - last_context, 0)
        last_context = context
        for group in range(GROUPS):
            first, stop = alphabet.first_tokens[group], alphabet.first_tokens[group + 1]
            while stop > first and not roots[stop - 1]:  # zeros at the end are left out
                stop -= 1
            written = put_golomb(stored, written, stop - first, _size_order(group))
            root = 0
            for token in range(first, stop):
                change = i64(roots[u32(token)]) - root
                written = put_golomb(stored, written, (change << 1) ^ (change >> 63), _change_order(token, root))
                root += change
        _scale(tables.roots, alphabet, entries)
    bits, _ = put_golomb(stored, written, 0, 0)
    return (bits + 7) // 8


@inline
def _find_roots(counts: np.ndarray, tokens: int, roots: np.ndarray) -> bool:
    """Fill `roots` from one context's counts, unless it has no token."""
    seen = spread(np.uint32(0))
    for token in range(0, tokens, LANES):
        seen = seen | load(counts, token)
    if not bits_of(seen != 0):
        return False
    for token in range(0, tokens, LANES):
        count = viewed(load(counts, token), np.int32).astype(np.float32)
        root = (np.sqrt(count * f32(1 / COUNTS_A_ROOT)) + 0.5).astype(np.int32)
        store(roots, token, minimum(root, LARGEST_ROOT))
    return True


@kernel
def _read(stored: np.ndarray, tables: Tables, alphabet: Alphabet, contexts: int) -> bool:
    """Mirrors `_write`. Returns False if the tables are broken."""
    distance, at = get_golomb(stored, 0, 0)
    listed = distance - 1
    for context in range(contexts):
        entries = tables.entries[context * alphabet.stride :]
        has_roots = False
        if distance and context == listed:
            has_roots, at = _read_roots(stored, at, alphabet, tables.roots)
            if at < 0:
                return False
            distance, at = get_golomb(stored, at, 0)
            listed += distance
        if has_roots:
            _scale(tables.roots, alphabet, entries)
        else:
            entries[0] = 1 << alphabet.precision  # a context with no table always gives token 0, at no cost
    return distance == 0 and at <= 8 * (len(stored) - WINDOW_BYTES)


@inline
def _read_roots(stored: np.ndarray, at: int, alphabet: Alphabet, roots: np.ndarray) -> tuple[bool, int]:
    """Fill `roots` for one context. Returns whether any is not 0, and the next position, or -1 if they are broken."""
    for token in range(0, alphabet.stride, LANES):
        store(roots, token, spread(0))
    has_roots = False
    for group in range(GROUPS):
        first = alphabet.first_tokens[group]
        size, at = get_golomb(stored, at, _size_order(group))
        if size > alphabet.first_tokens[group + 1] - first:
            return False, -1
        root = 0
        for token in range(first, first + size):
            folded, at = get_golomb(stored, at, _change_order(token, root))
            root += (folded >> 1) ^ -(folded & 1)
            if not 0 <= root <= LARGEST_ROOT:
                return False, -1
            roots[u32(token)] = root
            has_roots |= root > 0
    return has_roots, at


@inline
def _scale(roots: np.ndarray, alphabet: Alphabet, entries: np.ndarray) -> None:
    """Set one context's entries from its roots, which become the frequencies."""
    frequencies, tokens, slots = roots, alphabet.first_tokens[GROUPS], 1 << alphabet.precision
    left = slots - _share_slots(roots, tokens, slots)
    while left:  # hand out what rounding down left over, a share of each frequency at a time
        to_share = i32(left)
        for token in range(0, tokens, LANES):
            frequency = load(frequencies, token)
            share = maximum((frequency * to_share) >> alphabet.precision, (frequency > 1).astype(np.int32))
            ends = running_sums(share)
            store(frequencies, token, frequency + minimum(share, maximum(i32(left) - (ends - share), 0)))
            left = max(left - i64(ends[LANES - 1]), 0)
            if not left:
                break
    start = i32(0)
    for token in range(0, tokens, LANES):
        frequency = load(frequencies, token)
        ends = running_sums(frequency) + start
        store(entries, token, (ends - frequency) << 16 | frequency)
        start = ends[LANES - 1]


@inline
def _share_slots(roots: np.ndarray, tokens: int, slots: int) -> int:
    """Replace each root by its square's share of the slots, and at least 1 if it is not 0. Returns their sum.

    The products fit a float64's digits, so its division rounds down as that of integers would.
    """
    total = 0
    for token in range(tokens):
        total += i64(roots[token]) * i64(roots[token])
    rare = 0  # tokens whose share is under two slots, and so may be rounded up
    for token in range(0, tokens, LANES):
        root = load(roots, token)
        rare += count_of((root > 0) & (root * root < i32((2 * total + slots - 1) // slots)))
    used = spread(i32(0))
    for token in range(0, tokens, LANES):
        root = load(roots, token)
        if bits_of(root > 0):
            share = ((root * root).astype(np.float64) * (slots - rare) / total).astype(np.int32)
            frequency = maximum(share, minimum(root, 1))
            store(roots, token, frequency)
            used = used + frequency
    return i64(sum_of(used))
