"""Codes a mask bit by bit, with an adaptive probability for each pattern of neighbours (spec/coders.md, "Masks")."""

import numpy as np

from lpcm_core.errors import require
from lpcm_core.jit import kernel

PATTERNS = 1 << 10
SLOWEST = 7  # a probability moves by 1 / 2^shift of its error, and the shift grows to this with use
PAD = 2


@kernel
def _code(
    rows: np.ndarray, data: np.ndarray, decoding: bool, odds: np.ndarray, uses: np.ndarray, patterns: np.ndarray
) -> int:
    """A binary arithmetic coder that needs no carry. `rows` is the mask with PAD cells above and to each side.

    Returns the number of bytes written or read.
    """
    low, high, code, count = 0, 0xFFFFFFFF, 0, 0
    while decoding and count < 4:
        code, count = code << 8 | (int(data[count]) if count < len(data) else 0), count + 1
    for row in range(PAD, len(rows)):
        line, up, far, left = rows[row, PAD:], rows[row - 1], rows[row - 2], 0
        for j in range(len(patterns)):
            patterns[j] = (up[j] & up[j + 4]) | up[j + 1] << 1 | up[j + 2] << 2 | up[j + 3] << 3 | far[j + 2] << 4
        for j in range(len(patterns)):
            pattern = np.uint32(int(patterns[j]) << 5 | left & 15 | 16 * (left >> 4 == 255 * (left & 1)))
            one = int(odds[pattern])
            middle = low + ((high - low) * one >> 16)
            bit = int(code <= middle) if decoding else int(line[j])
            line[j], left = bit, (left << 1 | bit) & 4095
            shift = SLOWEST
            if uses[pattern] < 1 << SLOWEST - 1:
                uses[pattern] += 1
                shift = 1
                while uses[pattern] >> shift:
                    shift += 1
            if bit:
                high, odds[pattern] = middle, one + (65535 - one >> shift)
            else:
                low, odds[pattern] = middle + 1, one - (one >> shift)
            while (low ^ high) >> 24 == 0:
                if decoding:
                    code = (code << 8 | (int(data[count]) if count < len(data) else 0)) & 0xFFFFFFFF
                else:
                    data[count] = low >> 24
                low, high, count = low << 8 & 0xFFFFFFFF, (high << 8 | 255) & 0xFFFFFFFF, count + 1
    if not decoding:
        data[count] = high >> 24
    return count - 3 if decoding else count + 1


def _run(mask: np.ndarray | int, shape: tuple[int, ...], data: np.ndarray, decoding: bool) -> tuple[np.ndarray, int]:
    rows = np.zeros((shape[0] + PAD, shape[1] + 2 * PAD), np.uint8)
    rows[PAD:, PAD:-PAD] = mask
    odds, uses = np.full(PATTERNS, 1 << 15, np.uint16), np.zeros(PATTERNS, np.uint8)
    return rows[PAD:, PAD:-PAD], _code(rows, data, decoding, odds, uses, np.empty(shape[1], np.uint8))


def encode_mask(mask: np.ndarray) -> bytes:
    data = np.empty(4 * mask.size + 8, np.uint8)  # one bit can shift out all four bytes
    return data[: _run(mask, mask.shape, data, False)[1]].tobytes()


def decode_mask(data: bytes, shape: tuple[int, ...]) -> np.ndarray:
    mask, size = _run(0, shape, np.frombuffer(bytearray(data), np.uint8), True)
    require(size == len(data), "a mask's bytes do not end with its bits")
    return mask.astype(np.int32)
