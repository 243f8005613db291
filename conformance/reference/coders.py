"""coders.md, "Tokens" and "Lists": the front end that `rans` and the byte coders share."""

from collections.abc import Callable

import numpy as np

from .arithmetic import Array, i32, require, unfold
from .nlms import NlmsFilter
from .planes import Context, List, Picture

# The least value, the number of raw bits and the anchor of each token.
TOKENS = [(token, 0, 0) for token in range(8)]
TOKENS += [(top << bits, bits, 0) for bits in range(1, 4) for top in range(4, 8)]
TOKENS += [(top << bits, bits, 0) for bits in range(5, 31) for top in (2, 3)]
TOKENS += [(least, bits, anchor) for anchor in (1, 2, 3) for least, bits in [(0, 0), *((1 << b, b) for b in range(32))]]

# Gives the next token of a context, to a lane of a picture or to the value of that number in a list.
type TokenSource = Callable[[int, int], int]


class Residuals:
    """Tokens, joined with their raw bits."""

    def __init__(self, next_token: TokenSource, raw: bytes) -> None:
        self.next_token, self.raw = next_token, raw
        self.at = 0  # in bits

    def take(self, context: int, lane: int) -> tuple[int, int]:
        """The next residual and its anchor."""
        least, bits, anchor = TOKENS[self.next_token(context, lane)]
        byte, bit = divmod(self.at, 8)
        self.at += bits
        require(self.at <= 8 * len(self.raw), "a plane's raw bits run out")
        extra = int.from_bytes(self.raw[byte : byte + 5], "little") >> bit & ((1 << bits) - 1)
        return unfold(least + extra), anchor

    def for_lanes(self, nlms: NlmsFilter, lanes: Array) -> Array:
        """The NLMS filter, "2. Decode": the values of the live lanes."""
        taken = [self.take(context, lane) for context, lane in zip(nlms.context[lanes].tolist(), lanes.tolist())]
        residual, anchor = np.array(taken).T
        starts = np.array([nlms.predicted, nlms.above, nlms.before, nlms.guided])
        return i32(starts[anchor, lanes] + residual)


def decode_tokens(context: Context, tuning: int, next_token: TokenSource, raw: bytes) -> Array:
    """A list or a picture."""
    residuals = Residuals(next_token, raw)
    if isinstance(context, Picture):
        plane = NlmsFilter(context, tuning).run(residuals.for_lanes)
    else:
        assert isinstance(context, List)
        plane = np.array([residuals.take(kind, i)[0] for i, kind in enumerate(context.classes.tolist())], np.int64)
    require(8 * len(raw) - residuals.at <= 7, "a plane's raw bits are left over")
    return plane
