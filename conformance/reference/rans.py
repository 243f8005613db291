"""coders.md, "`rans`" and its "Tables"."""

from bisect import bisect_right
from itertools import accumulate

from .arithmetic import Array, Reader, require, unfold
from .coders import TOKENS, decode_tokens
from .masks import decode_mask
from .planes import Context, Flags, List


class TableBits:
    def __init__(self, data: bytes) -> None:
        self.bits = "".join(f"{byte:08b}" for byte in data)
        self.at = 0

    def golomb(self, k: int) -> int:
        one = self.bits.find("1", self.at)
        z = one - self.at
        self.at = one + 1 + z + k
        require(one >= 0 and self.at <= len(self.bits), "the bits of the tables run out")
        require(z + k <= 24, "a number in the tables is too long")
        return int(self.bits[one : self.at], 2) - 2**k


def read_roots(bits: TableBits) -> list[int]:
    """The roots of one context."""
    roots = [0] * len(TOKENS)
    for first, size in (0, 72), (72, 33), (105, 33), (138, 33):
        n = bits.golomb(3 if first == 0 else 0)
        require(n <= size, "a table has too many tokens")
        root = 0
        for token in range(first, first + n):
            root += unfold(bits.golomb(3 if token == 0 else (root > 2) + (root > 12) + (root > 36) + (root > 100)))
            require(0 <= root <= 8192, "a root in a table is out of range")
            roots[token] = root
    return roots


def frequencies(roots: list[int]) -> list[int]:
    total = sum(root**2 for root in roots)
    if total == 0:
        return [4096]
    rare = sum(0 < root**2 * 4096 < 2 * total for root in roots)
    frequency = [max(root**2 * (4096 - rare) // total, min(root, 1)) for root in roots]
    while (left := 4096 - sum(frequency)) > 0:
        for token, old in enumerate(frequency):
            frequency[token] += min(max(old * left // 4096, old > 1), 4096 - sum(frequency))
    return frequency


def read_tables(data: bytes, last_context: int) -> list[list[int]]:
    """For each context, the start of each token and then 4096."""
    bits = TableBits(data)
    starts = [[0, 4096]] * 127
    context = -1
    while (gap := bits.golomb(0)) != 0:
        context += gap
        require(context <= last_context, "a table is for a context that the plane does not have")
        starts[context] = [0, *accumulate(frequencies(read_roots(bits)))]
    return starts


def decode(stream: Reader, context: Context) -> Array:
    if isinstance(context, Flags):
        return decode_mask(stream.rest(), *context.mask.shape)
    tuning = stream.count(31)
    tables = read_tables(stream.blob(), int(context.classes.max()) if isinstance(context, List) else 126)
    raw = stream.blob()
    cells = context.mask.size
    states = [stream.unsigned(4) for _ in range(8 if cells >= 65536 else 4 if cells >= 16384 else 1)]
    require(min(states) >= 2**16, "a rANS state starts too low")

    def next_token(token_context: int, lane: int) -> int:
        starts, state = tables[token_context], states[lane % len(states)]
        slot = state & 4095
        token = bisect_right(starts, slot) - 1
        state = (starts[token + 1] - starts[token]) * (state >> 12) + slot - starts[token]
        if state < 2**16:
            state = state << 16 | stream.unsigned(2)
        states[lane % len(states)] = state
        return token

    plane = decode_tokens(context, tuning, next_token, raw)
    require(not stream.left(), "rANS words are left over")
    require(set(states) == {2**16}, "a rANS state does not end where it must")
    return plane
