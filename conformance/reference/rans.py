"""coders.md, "`rans`" and its "Tables"."""

from bisect import bisect_right
from itertools import accumulate

from .arithmetic import Array, Reader, require, unfold
from .coders import decode_tokens
from .masks import decode_mask
from .planes import Context, Flags, List

# The first token and the size of each group.
type Groups = list[tuple[int, int]]

GROUPS = [(0, 72), (72, 33), (105, 33), (138, 33)]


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


def read_roots(bits: TableBits, groups: Groups) -> list[int]:
    """The roots of one context."""
    roots = [0] * sum(size for _, size in groups)
    for first, size in groups:
        n = bits.golomb(3 if first == 0 else 0)
        require(n <= size, "a table has too many tokens")
        root = 0
        for token in range(first, first + n):
            root += unfold(bits.golomb(3 if token == 0 else (root > 2) + (root > 12) + (root > 36) + (root > 100)))
            require(0 <= root <= 8192, "a root in a table is out of range")
            roots[token] = root
    return roots


def frequencies(roots: list[int], slots: int) -> list[int]:
    total = sum(root**2 for root in roots)
    if total == 0:
        return [slots]
    rare = sum(0 < root**2 * slots < 2 * total for root in roots)
    frequency = [max(root**2 * (slots - rare) // total, min(root, 1)) for root in roots]
    while (left := slots - sum(frequency)) > 0:
        for token, old in enumerate(frequency):
            frequency[token] += min(max(old * left // slots, old > 1), slots - sum(frequency))
    return frequency


def read_tables(data: bytes, last_context: int, groups: Groups, slots: int) -> list[list[int]]:
    """For each context, the start of each token and then `slots`, which the frequencies add up to."""
    bits = TableBits(data)
    starts = [[0, slots]] * 127
    context = -1
    while (gap := bits.golomb(0)) != 0:
        context += gap
        require(context <= last_context, "a table is for a context that the plane does not have")
        starts[context] = [0, *accumulate(frequencies(read_roots(bits, groups), slots))]
    return starts


class States:
    """So many states, and the words that follow them. Lane or value i uses state `i % count`."""

    def __init__(self, stream: Reader, count: int, tables: list[list[int]]) -> None:
        self.stream, self.count, self.tables = stream, count, tables
        self.states = [stream.unsigned(4) for _ in range(count)]
        require(min(self.states) >= 2**16, "a rANS state starts too low")

    def take_token(self, context: int, i: int) -> int:
        starts = self.tables[context]
        high, slot = divmod(self.states[i % self.count], starts[-1])
        token = bisect_right(starts, slot) - 1
        self.refill(i, (starts[token + 1] - starts[token]) * high + slot - starts[token])
        return token

    def refill(self, i: int, state: int) -> None:
        """Store a new state, with the next word if it is low."""
        self.states[i % self.count] = state << 16 | self.stream.unsigned(2) if state < 2**16 else state

    def finish(self) -> None:
        require(not self.stream.left(), "rANS words are left over")
        require(set(self.states) == {2**16}, "a rANS state does not end where it must")


def decode(stream: Reader, context: Context) -> Array:
    if isinstance(context, Flags):
        return decode_mask(stream.rest(), *context.mask.shape)
    tuning = stream.count(31)
    tables = read_tables(stream.blob(), int(context.classes.max()) if isinstance(context, List) else 126, GROUPS, 4096)
    raw = stream.blob()
    cells = context.mask.size
    states = States(stream, 8 if cells >= 65536 else 4 if cells >= 16384 else 1, tables)
    plane = decode_tokens(context, tuning, states.take_token, raw)
    states.finish()
    return plane
