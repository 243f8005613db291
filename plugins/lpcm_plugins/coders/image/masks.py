"""Codes a mask bit by bit, with an adaptive probability for each pattern of neighbours (spec/coders.md, "Masks")."""

import numpy as np

from lpcm_core.errors import require
from lpcm_core.kit.jit import i64, inline, kernel, u32

BLOCK = 8  # cells that one flag can stand for, where all around them is alike
FLAGS, SEEKING, PATTERNS = 1024, 1056, 1184  # where two further kinds of pattern start, and their end
SLOWEST = 7  # a probability moves by 1 / 2^shift of its error, and the shift grows to this with use
PAD, ALL = 8, 0x0101010101010101
SHIFTS = np.array([min(max(uses, 1).bit_length(), SLOWEST) for uses in range(256)], np.uint8)
LOW, HIGH, CODE, COUNT = range(4)


@inline
def _code(
    bit: int, pattern: int, state: tuple[int, int, int, int], odds: np.ndarray, data: np.ndarray, decoding: bool
) -> tuple[int, tuple[int, int, int, int]]:
    """One step of a binary arithmetic coder that needs no carry. `odds` holds probability << 8 | uses."""
    low, high, code, count = state
    entry = i64(odds[u32(pattern)])
    one, uses = entry >> 8, min((entry & 255) + 1, 255)
    middle, shift = low + ((high - low) * one >> 16), i64(SHIFTS[u32(uses)])
    bit = int(code <= middle) if decoding else bit
    low, high = (low, middle) if bit else (middle + 1, high)
    odds[u32(pattern)] = (one + (65535 - one >> shift) if bit else one - (one >> shift)) << 8 | uses
    while (low ^ high) >> 24 == 0:
        if decoding:
            code = (code << 8 | (i64(data[count]) if count < len(data) else 0)) & 0xFFFFFFFF
        else:
            data[count] = low >> 24
        low, high, count = low << 8 & 0xFFFFFFFF, (high << 8 | 255) & 0xFFFFFFFF, count + 1
    return bit, (low, high, code, count)


@kernel
def _walk(rows: np.ndarray, words: np.ndarray, columns: int, data: np.ndarray, decoding: bool, odds: np.ndarray) -> int:
    """`rows` is the mask with two rows above and PAD cells to each side, and `words` the same by eights.

    Returns the number of bytes written or read.
    """
    code = 0
    for at in range(4 * decoding):
        code = code << 8 | (i64(data[at]) if at < len(data) else 0)
    state = (0, 0xFFFFFFFF, code, 4 * decoding)
    for row in range(2, len(rows)):
        line, up, far, left, calm = rows[row, PAD:], rows[row - 1, PAD - 2 :], rows[row - 2, PAD:], 0, 0
        for start in range(0, columns, BLOCK):
            word, last, changed = u32(start // BLOCK + 1), left & 1, 0
            above = words[row - 1, word]
            if left & 15 == 15 * last and start + BLOCK <= columns:
                pattern = (
                    FLAGS + 2 * last + (above == ALL * last) + 4 * calm + 16 * (words[row - 2, word] == ALL * last)
                )
                changed, state = _code(int(words[row, word] != ALL * last), pattern, state, odds, data, decoding)
                calm = (calm << 1 | changed) & 3
                if not changed:
                    words[row, word], left = ALL * last, (left << BLOCK | 255 * last) & 4095
                    continue
            for j in range(u32(start), u32(min(start + BLOCK, columns))):
                around = (up[j] & up[j + 4]) | up[j + 1] << 1 | up[j + 2] << 2 | up[j + 3] << 3 | far[j] << 4
                pattern = i64(around) << 5 | left & 15 | 16 * (left >> 4 == 255 * (left & 1))
                if changed:  # the block's first change is still to come
                    pattern = SEEKING + (i64(around) >> 1 & 7) * 16 + 2 * (i64(j) - start) + last
                bit, state = _code(i64(line[j]), pattern, state, odds, data, decoding)
                line[j], left, changed = bit, (left << 1 | bit) & 4095, changed & (bit == last)
    if not decoding:
        data[state[COUNT]] = state[HIGH] >> 24
    return state[COUNT] - 3 if decoding else state[COUNT] + 1


def _run(mask: np.ndarray | int, shape: tuple[int, ...], data: np.ndarray, decoding: bool) -> tuple[np.ndarray, int]:
    rows = np.zeros((shape[0] + 2, -(-shape[1] // BLOCK) * BLOCK + 2 * PAD), np.uint8)
    (inner := rows[2:, PAD : PAD + shape[1]])[:] = mask
    return inner, _walk(rows, rows.view(np.int64), shape[1], data, decoding, np.full(PATTERNS, 1 << 23, np.uint32))


def encode_mask(mask: np.ndarray) -> bytes:
    data = np.empty(5 * mask.size + 8, np.uint8)  # one bit can shift out all four bytes
    return data[: _run(mask, mask.shape, data, False)[1]].tobytes()


def decode_mask(data: bytes, shape: tuple[int, ...]) -> np.ndarray:
    mask, size = _run(0, shape, np.frombuffer(bytearray(data), np.uint8), True)
    require(size == len(data), "a mask's bytes do not end with its bits")
    return mask.astype(np.int32)
