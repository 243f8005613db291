"""What a narrow plane says of itself first (spec/rans16.md, "A plane")."""

from typing import NamedTuple

from lpcm_core.kit.vectors import SHORT_LANES
from lpcm_core.kit.wire import Cursor, Packer, flags_of

MARK = 32  # the first byte. That of `rans` is a tuning, which is lower
MOST_COARSENESS = 3
MOST_STATE_DOUBLINGS = 2


class Head(NamedTuple):
    is_signed: bool  # the values lie from -2^15, and not from 0
    hits: bool  # many values equal their guide, or 0 if there is none
    is_centred: bool  # a value is predicted from its guide, and not from the value to its left
    coarseness: int  # fewer contexts, and so fewer tables
    state_doublings: int

    @property
    def least(self) -> int:
        """Of the values that fit."""
        return -(1 << 15) if self.is_signed else 0

    @property
    def states(self) -> int:
        return SHORT_LANES << self.state_doublings

    def pack(self) -> Packer:
        flags = flags_of(self.is_signed, self.hits, self.is_centred)
        return Packer([MARK]).count(flags | self.coarseness << 3 | self.state_doublings << 5)

    @classmethod
    def unpack(cls, cursor: Cursor) -> Head:
        cursor.take(1)
        bits = cursor.count(most=31 | MOST_STATE_DOUBLINGS << 5)
        return cls(bool(bits & 1), bool(bits & 2), bool(bits & 4), bits >> 3 & MOST_COARSENESS, bits >> 5)


def is_narrow(data: bytes) -> bool:
    return data[:1] == bytes([MARK])
