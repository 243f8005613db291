"""The Lehmer code of a permutation: each rank's index among the ranks that no earlier one took.

The unused ranks are set bits. A cursor stays at the word of the last rank, and knows how many unused ranks lie before
that word. So a local shuffle moves it by a few words. For a long way it passes over whole blocks, by their counts.
"""

from typing import NamedTuple

import numpy as np

from lpcm_core.kit.jit import i64, inline, kernel, u32
from lpcm_core.kit.vectors import count_bits

WORD_SHIFT, BLOCK_SHIFT = 6, 5  # a word has 2^6 ranks, and a block 2^5 words
BLOCK = 1 << BLOCK_SHIFT
_NTH_BIT = np.argsort(1 - (np.arange(256)[:, None] >> np.arange(8) & 1), kind="stable").astype(np.uint8)  # of each byte


class _Unused(NamedTuple):
    words: np.ndarray  # int64
    blocks: np.ndarray  # int64: how many bits each has set


def _all_unused(count: int) -> _Unused:
    blocks = (count >> WORD_SHIFT + BLOCK_SHIFT) + 1
    return _Unused(np.full(blocks * BLOCK, -1), np.full(blocks, BLOCK << WORD_SHIFT))


def to_indices(ranks: np.ndarray) -> None:
    """Turn an (N,) int32 permutation into its code, in place."""
    _to_indices(ranks, _all_unused(len(ranks)))


def to_ranks(indices: np.ndarray) -> None:
    """The reverse. Index i must be below N - i."""
    _to_ranks(indices, _all_unused(len(indices)))


@kernel
def _to_indices(values: np.ndarray, unused: _Unused) -> None:
    words = unused.words
    word, before = 0, 0
    for i in range(len(values)):
        rank = i64(values[i])
        target = rank >> WORD_SHIFT
        while word < target:
            is_whole = word % BLOCK == 0 and word + BLOCK <= target
            word, before = _forwards(unused, word, before, is_whole)
        while word > target:
            is_whole = word % BLOCK == 0 and word - BLOCK >= target
            word, before = _backwards(unused, word, before, is_whole)
        values[i] = before + count_bits(words[u32(word)] & ~(-1 << (rank & 63)))
        _take_out(unused, rank)


@kernel
def _to_ranks(values: np.ndarray, unused: _Unused) -> None:
    words, blocks = unused
    word, before = 0, 0
    for i in range(len(values)):
        index = i64(values[i])
        while index < before:
            is_whole = word % BLOCK == 0 and index < before - blocks[u32(word // BLOCK - 1)]
            word, before = _backwards(unused, word, before, is_whole)
        while index >= before + count_bits(words[u32(word)]):
            is_whole = word % BLOCK == 0 and index >= before + blocks[u32(word // BLOCK)]
            word, before = _forwards(unused, word, before, is_whole)
        rank = word << WORD_SHIFT | _nth_bit(words[u32(word)], index - before)
        values[i] = rank
        _take_out(unused, rank)


@inline
def _forwards(unused: _Unused, word: int, before: int, is_whole: bool) -> tuple[int, int]:
    """Move the cursor by a word, or by a whole block."""
    if is_whole:
        return word + BLOCK, before + unused.blocks[u32(word // BLOCK)]
    return word + 1, before + count_bits(unused.words[u32(word)])


@inline
def _backwards(unused: _Unused, word: int, before: int, is_whole: bool) -> tuple[int, int]:
    if is_whole:
        return word - BLOCK, before - unused.blocks[u32(word // BLOCK - 1)]
    return word - 1, before - count_bits(unused.words[u32(word - 1)])


@inline
def _take_out(unused: _Unused, rank: int) -> None:
    unused.words[u32(rank >> WORD_SHIFT)] ^= i64(1) << (rank & 63)
    unused.blocks[u32(rank >> WORD_SHIFT + BLOCK_SHIFT)] -= 1


@inline
def _nth_bit(word: int, n: int) -> int:
    """The place of the set bit that has n below it. Halving finds its byte, and a table the bit."""
    place = 0
    for width in (32, 16, 8):
        in_low = count_bits((word >> place) & ~(-1 << width))
        is_high = -i64(n >= in_low)  # all ones, or none: a branch here could not be predicted
        place, n = place + (width & is_high), n - (in_low & is_high)
    return place + i64(_NTH_BIT[(word >> place) & 255, u32(n)])
