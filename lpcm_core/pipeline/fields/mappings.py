"""How the values of a column become integers, and back (spec/fields.md, "Mappings").

A coder does best on small integers whose neighbours are alike. So a column is stored as its indices: on a lattice if it
is floats with few digits, in a palette if it has few values that lie far apart, and otherwise in its common stride.
"""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from ...errors import require
from ...kit.lattice import SHARE, Lattice, find_lattice, sample_of
from ...kit.wire import Cursor, Packer
from ..bits import from_ordered, ordered, rounded

PALETTE_SIZE = 4096
PALETTE_REPEATS = 3  # a palette is tried if each value of a sample comes more often than this, on average,
PALETTE_GAP = 64  # and the values lie more strides apart than this
POINTS_PER_ENTRY = 64  # that pay for storing it
STRIDE_SAMPLE = 64
INT32_REACH = (1 << 31) - 1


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


@dataclass(frozen=True)
class Decimals:
    """Floats on a lattice."""

    lattice: Lattice

    def indices(self, values: np.ndarray) -> np.ndarray:
        if values.dtype == np.float32:
            indices = self.lattice.indices_from(0, values, INT32_REACH)
            if indices.min() > -INT32_REACH and indices.max() < INT32_REACH:
                return indices
        return self.lattice.indices(values).astype(np.int64)

    def values(self, indices: np.ndarray, type: np.dtype) -> np.ndarray:
        return self.lattice.values(indices, type) if type == np.float32 else rounded(self.lattice.values(indices), type)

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
        gaps = np.diff(self.entries, prepend=0)
        packer.count(Tag.PALETTE).count(len(gaps)).integers(gaps.tolist())


type Mapping = Steps | Decimals | Palette


def unpack_mapping(cursor: Cursor) -> Mapping:
    tag = cursor.count(max(Tag))
    if tag == Tag.STEPS:
        return Steps(*cursor.integers(2))
    if tag == Tag.LATTICE:
        return Decimals(Lattice.unpack(cursor))
    gaps = cursor.integers(cursor.count(PALETTE_SIZE))
    require(gaps, "a palette is empty")
    return Palette(np.cumsum(np.array(gaps, np.int64)))


def find_mapping(values: np.ndarray, likely: Mapping | None = None) -> Mapping:
    """A mapping for values that are not all equal. `likely` is the one that an earlier scan had."""
    sample = sample_of(values)
    if values.dtype.kind == "f":
        if isinstance(likely, Decimals) and likely.lattice.share(sample) >= SHARE:
            return likely
        if lattice := find_lattice(values):
            return Decimals(lattice)
    steps = _find_steps(values)
    return _find_palette(values, steps.indices(sample)) or steps


def _find_steps(values: np.ndarray) -> Steps:
    """The greatest stride between all values. That of a sample is tried first, which is far quicker to check."""
    base = int(_integers(values[:1])[0])
    some_offsets = _integers(sample_of(values, STRIDE_SAMPLE)) - base
    stride = math.gcd(*some_offsets.tolist())
    if stride != 1:
        offsets = _integers(values) - base
        if not 0 < stride < 1 << 62 or (offsets // stride * stride != offsets).any():
            stride = int(np.gcd.reduce(offsets))
    return Steps(base, max(stride, 1))


def _find_palette(values: np.ndarray, sample: np.ndarray) -> Palette | None:
    """`sample` is some of the values, in strides."""
    distinct = np.unique(sample)
    are_few = PALETTE_REPEATS * len(distinct) < len(sample)
    if not (are_few and np.diff(distinct.astype(float)).sum() > PALETTE_GAP * len(distinct)):
        return None
    entries = np.unique(_integers(values))
    return Palette(entries) if len(entries) <= min(PALETTE_SIZE, len(values) // POINTS_PER_ENTRY) else None
