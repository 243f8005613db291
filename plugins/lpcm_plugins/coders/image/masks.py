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
SETTLED = 1 << SLOWEST  # uses, beyond which none need be counted
SHIFTS = np.array([min((uses + 1).bit_length(), SLOWEST) for uses in range(256)], np.uint8)  # by the uses before

WORD = 0xFFFFFFFF
CODE_BYTES = 4
type State = tuple[int, int, int, int]  # the interval's low and high end, a decoder's code in it, and the bytes so far


def encode_mask(mask: np.ndarray) -> bytes:
    rows, flags = _padded(mask.shape)
    flags[:] = mask
    data = np.empty(5 * mask.size + 8, np.uint8)  # one flag can shift out all four bytes
    size = _encode(rows, rows.view(np.int64), mask.shape[1], data, _new_odds(), np.empty(rows.shape[1], np.uint8))
    return data[:size].tobytes()


def decode_mask(data: bytes, shape: tuple[int, ...]) -> np.ndarray:
    rows, flags = _padded(shape)
    stored = np.frombuffer(bytearray(data), np.uint8)
    size = _decode(rows, rows.view(np.int64), shape[1], stored, _new_odds(), np.empty(rows.shape[1], np.uint8))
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
    if_set = -bit  # all ones, or none: a branch here could not be predicted
    low, high = low + ((middle + 1 - low) & ~if_set), high + ((middle - high) & if_set)

    uses = entry & 255
    change = (probability ^ (if_set & 65535)) >> i64(SHIFTS[u32(uses)])  # of the way to 65535, or to 0
    odds[u32(pattern)] = entry + (((change ^ ~if_set) - ~if_set) << 8) + (uses < SETTLED)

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
def _encode(
    rows: np.ndarray, words: np.ndarray, columns: int, data: np.ndarray, odds: np.ndarray, room: np.ndarray
) -> int:
    return _walk(rows, words, columns, data, False, odds, room)


@kernel
def _decode(
    rows: np.ndarray, words: np.ndarray, columns: int, data: np.ndarray, odds: np.ndarray, room: np.ndarray
) -> int:
    return _walk(rows, words, columns, data, True, odds, room)


@inline
def _walk(
    rows: np.ndarray,
    words: np.ndarray,
    columns: int,
    data: np.ndarray,
    decoding: bool,
    odds: np.ndarray,
    around: np.ndarray,
) -> int:
    """Code the padded uint8 `rows`, which `words` sees by blocks. Returns the number of bytes written or read.

    `around` is room for what the rows above say of each flag of a row.
    """
    code, count = 0, CODE_BYTES * decoding
    for at in range(count):
        code = code << 8 | _next_byte(data, at)
    state = (0, WORD, code, count)

    for row in range(TOP_PAD, len(rows)):
        line = rows[row, SIDE_PAD:]
        up = rows[row - 1, SIDE_PAD - 2 :]  # so up[j + 2] is right above line[j]
        far = rows[row - 2, SIDE_PAD:]
        for j in range(columns):
            around[j] = (up[j] & up[j + 4]) | up[j + 1] << 1 | up[j + 2] << 2 | up[j + 3] << 3 | far[j] << 4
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

            j, stop = start, min(start + BLOCK, columns)
            while is_seeking and j < stop:
                pattern = SEEKING_PATTERNS + 8 * (i64(around[u32(j)]) & 14) + 2 * (j - start) + last
                bit, state = _code(i64(line[u32(j)]), pattern, state, odds, data, decoding)
                line[u32(j)], recent, j = bit, (recent << 1 | bit) & RECENT, j + 1
                is_seeking = bit == last
            while j < stop:
                is_in_long_run = recent >> 4 == 255 * (recent & 1)
                pattern = i64(around[u32(j)]) << 5 | 16 * is_in_long_run | (recent & 15)
                bit, state = _code(i64(line[u32(j)]), pattern, state, odds, data, decoding)
                line[u32(j)], recent, j = bit, (recent << 1 | bit) & RECENT, j + 1

    _, high, _, count = state
    if decoding:
        return count - (CODE_BYTES - 1)  # it has read so far ahead
    data[count] = high >> 24  # followed by zeros, this byte lies within the interval
    return count + 1
