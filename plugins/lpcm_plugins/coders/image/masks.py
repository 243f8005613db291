"""Codes a mask with an adaptive binary arithmetic coder (spec/coders.md, "Masks").

Each flag is coded under the pattern of its decoded neighbours, as in JBIG. A mask is mostly long runs, so where the
last flags are alike, one decision says whether the next eight go on the same way. One kernel serves both directions:
the encoder reads each flag from the mask, and the decoder writes it there.
"""

import numpy as np

from lpcm_core.errors import require
from lpcm_core.kit.jit import i64, inline, kernel, u32

BLOCK = 8  # flags that one decision can stand for; as bytes, they are one 64-bit word
ALL_SET = 0x0101010101010101  # such a word
TOP_PAD, SIDE_PAD = 2, 8  # empty rows and columns around the mask, so that every flag has its neighbours
RECENT = 4095  # a row remembers its last 12 flags

# The patterns of a flag come first, then those of a block, then those of a flag before a block's first change.
BLOCK_PATTERNS, SEEKING_PATTERNS, PATTERNS = 1024, 1056, 1184

# A pattern's entry is probability << 8 | uses. The probability of a 1 is in 65,536ths. It moves by 1 / 2^shift of its
# error, and the shift grows with use, so it learns quickly and then settles.
EVEN_ODDS = 32768 << 8
SLOWEST = 7
SHIFTS = np.array([min(max(uses, 1).bit_length(), SLOWEST) for uses in range(256)], np.uint8)

WORD = 0xFFFFFFFF
CODE_BYTES = 4
type State = tuple[int, int, int, int]  # the interval's low and high end, a decoder's code in it, and the bytes so far


def encode_mask(mask: np.ndarray) -> bytes:
    rows, flags = _padded(mask.shape)
    flags[:] = mask
    data = np.empty(5 * mask.size + 8, np.uint8)  # one flag can shift out all four bytes
    size = _walk(rows, rows.view(np.int64), mask.shape[1], data, False, _new_odds())
    return data[:size].tobytes()


def decode_mask(data: bytes, shape: tuple[int, ...]) -> np.ndarray:
    rows, flags = _padded(shape)
    size = _walk(rows, rows.view(np.int64), shape[1], np.frombuffer(bytearray(data), np.uint8), True, _new_odds())
    require(size == len(data), "a mask's bytes do not end with its bits")
    return flags.astype(np.int32)


def _padded(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Empty rows of whole blocks with their padding, and the view of the mask within them."""
    height, columns = shape
    rows = np.zeros((TOP_PAD + height, columns + -columns % BLOCK + 2 * SIDE_PAD), np.uint8)
    return rows, rows[TOP_PAD:, SIDE_PAD : SIDE_PAD + columns]


def _new_odds() -> np.ndarray:
    return np.full(PATTERNS, EVEN_ODDS, np.uint32)


@inline
def _next_byte(data: np.ndarray, at: int) -> int:
    return i64(data[at]) if at < len(data) else 0


@inline
def _code(
    bit: int, pattern: int, state: State, odds: np.ndarray, data: np.ndarray, decoding: bool
) -> tuple[int, State]:
    """Code one decision. A byte leaves the interval once both ends agree on it, so there is never a carry."""
    low, high, code, count = state
    entry = i64(odds[u32(pattern)])
    probability = entry >> 8
    middle = low + (((high - low) * probability) >> 16)
    if decoding:
        bit = int(code <= middle)
    low, high = (low, middle) if bit else (middle + 1, high)

    uses = min((entry & 255) + 1, 255)
    shift = i64(SHIFTS[u32(uses)])
    probability += (65535 - probability) >> shift if bit else -(probability >> shift)
    odds[u32(pattern)] = probability << 8 | uses

    while (low ^ high) >> 24 == 0:
        if decoding:
            code = (code << 8 | _next_byte(data, count)) & WORD
        else:
            data[count] = low >> 24
        low = (low << 8) & WORD
        high = (high << 8 | 255) & WORD
        count += 1
    return bit, (low, high, code, count)


@kernel
def _walk(rows: np.ndarray, words: np.ndarray, columns: int, data: np.ndarray, decoding: bool, odds: np.ndarray) -> int:
    """Code the padded uint8 `rows`, which `words` sees by blocks. Returns the number of bytes written or read."""
    code, count = 0, CODE_BYTES * decoding
    for at in range(count):
        code = code << 8 | _next_byte(data, at)
    state = (0, WORD, code, count)

    for row in range(TOP_PAD, len(rows)):
        line = rows[row, SIDE_PAD:]
        up = rows[row - 1, SIDE_PAD - 2 :]  # so up[j + 2] is right above line[j]
        far = rows[row - 2, SIDE_PAD:]
        recent = 0  # this row's last flags, the latest in bit 0
        block_history = 0  # whether each of the last two blocks had a change
        for start in range(0, columns, BLOCK):
            last = recent & 1
            is_seeking = 0  # the block has a change, and it is still to come
            if recent & 15 == 15 * last and start + BLOCK <= columns:
                word = u32(start // BLOCK + 1)
                unchanged = ALL_SET * last
                is_like_up = words[row - 1, word] == unchanged
                is_like_far = words[row - 2, word] == unchanged
                pattern = BLOCK_PATTERNS + is_like_up + 2 * last + 4 * block_history + 16 * is_like_far
                is_seeking, state = _code(int(words[row, word] != unchanged), pattern, state, odds, data, decoding)
                block_history = (block_history << 1 | is_seeking) & 3
                if not is_seeking:
                    words[row, word] = unchanged
                    recent = (recent << BLOCK | 255 * last) & RECENT
                    continue

            for j in range(u32(start), u32(min(start + BLOCK, columns))):
                three_above = i64(up[j + 1] | up[j + 2] << 1 | up[j + 3] << 2)
                around = i64(up[j] & up[j + 4]) | three_above << 1 | i64(far[j]) << 4
                is_in_long_run = recent >> 4 == 255 * (recent & 1)
                pattern = around << 5 | 16 * is_in_long_run | (recent & 15)
                if is_seeking:
                    pattern = SEEKING_PATTERNS + 16 * three_above + 2 * (i64(j) - start) + last
                bit, state = _code(i64(line[j]), pattern, state, odds, data, decoding)
                line[j] = bit
                recent = (recent << 1 | bit) & RECENT
                is_seeking &= bit == last

    _, high, _, count = state
    if decoding:
        return count - (CODE_BYTES - 1)  # it has read so far ahead
    data[count] = high >> 24  # followed by zeros, this byte lies within the interval
    return count + 1
