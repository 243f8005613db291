"""How the values of a column become integers, and back (spec/fields.md, "Mappings")."""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from ...errors import require
from ...kit.jit import i32, kernel
from ...kit.lattice import SHARE, Lattice, find_lattice, sample_of
from ...kit.wire import Cursor, Packer
from ..bits import from_ordered, ordered, rounded

PALETTE_SIZE = 4096


class Tag(IntEnum):
    STEPS = 0
    LATTICE = 1
    PALETTE = 2


def _integers(values: np.ndarray) -> np.ndarray:
    return (values if values.dtype.kind == "u" else ordered(values)).astype(np.int64)


@dataclass(frozen=True)
class Steps:
    """Integers, or the ordered bits of floats, as base + k * stride."""

    base: int
    stride: int = 1

    def indices(self, values: np.ndarray) -> np.ndarray:
        indices = _integers(values) - self.base
        return indices if self.stride == 1 else indices // self.stride

    def values(self, indices: np.ndarray, type: np.dtype) -> np.ndarray:
        return from_ordered(indices * np.int64(self.stride) + np.int64(self.base), type)

    def pack(self, packer: Packer) -> None:
        packer.count(Tag.STEPS).integers([self.base, self.stride])


@kernel
def _nearest(values: np.ndarray, offset: float, scale: float, indices: np.ndarray) -> bool:
    """`Lattice.indices` in one pass, for the common case. False if one does not fit 32 bits."""
    strays = 0
    for i in range(len(values)):
        index = np.rint((values[i] - offset) * scale)
        strays += not abs(index) < 2**31
        indices[i] = i32(index if abs(index) < 2**31 else 0.0)
    return not strays


@dataclass(frozen=True)
class Decimals:
    """Floats on a lattice."""

    lattice: Lattice

    def indices(self, values: np.ndarray) -> np.ndarray:
        if values.dtype == np.float32 and _nearest(
            values, self.lattice.offset, 1 / self.lattice.step, found := np.empty(len(values), np.int32)
        ):
            return found
        return self.lattice.indices(values).astype(np.int64)

    def values(self, indices: np.ndarray, type: np.dtype) -> np.ndarray:
        return rounded(self.lattice.values(indices), type)

    def pack(self, packer: Packer) -> None:
        self.lattice.pack(packer.count(Tag.LATTICE))


@dataclass(frozen=True, eq=False)
class Palette:
    """A few distinct values, by their rank."""

    entries: np.ndarray  # int64, rising

    def indices(self, values: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.entries, _integers(values))

    def values(self, indices: np.ndarray, type: np.dtype) -> np.ndarray:
        return from_ordered(self.entries, type).take(indices, mode="clip")

    def pack(self, packer: Packer) -> None:
        packer.count(Tag.PALETTE).count(len(self.entries)).integers(np.diff(self.entries, prepend=0).tolist())


type Mapping = Steps | Decimals | Palette


def unpack_mapping(cursor: Cursor) -> Mapping:
    tag = cursor.count(max(Tag))
    if tag == Tag.STEPS:
        return Steps(*cursor.integers(2))
    if tag == Tag.LATTICE:
        return Decimals(Lattice.unpack(cursor))
    entries = np.cumsum(np.array(cursor.integers(cursor.count(PALETTE_SIZE)), np.int64))
    require(len(entries), "a palette is empty")
    return Palette(entries)


def steps_of(values: np.ndarray) -> Steps:
    base = int(_integers(values[:1])[0])
    stride = math.gcd(*(_integers(sample_of(values, 64)) - base).tolist())
    if stride != 1:
        offsets = _integers(values) - base
        if not 0 < stride < 1 << 62 or (offsets // stride * stride != offsets).any():  # far quicker than the gcd
            stride = int(np.gcd.reduce(offsets))
    return Steps(base, max(stride, 1))


def find_mapping(values: np.ndarray, likely: Mapping | None = None) -> Mapping:
    """A mapping for values that are not all equal. `likely` is the one that an earlier scan had."""
    sample = sample_of(values)
    if values.dtype.kind == "f":
        if isinstance(likely, Decimals) and likely.lattice.share(sample) >= SHARE:
            return likely
        if lattice := find_lattice(values):
            return Decimals(lattice)
    steps = steps_of(values)
    distinct = np.unique(steps.indices(sample))
    if 3 * len(distinct) < len(sample) and np.diff(distinct.astype(float)).sum() > 64 * len(distinct):
        entries = np.unique(_integers(values))
        if len(entries) <= min(PALETTE_SIZE, len(values) // 64):
            return Palette(entries)
    return steps
