"""A coder turns a plane of integers into bytes, and back."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol, Self, runtime_checkable

import numpy as np

from .geometry import Grid


class Role(IntEnum):
    """What a stream holds. The streams of column j of the schema have the role FIELD + j."""

    MEMBERS = 0  # which of the scan's points a part holds
    GRID = 1  # the grid's shape, and whatever else a layout needs first
    MASK = 2  # which cells hold a point
    ORDER = 3  # the order of the points among their cells
    SIDE = 4  # a predictor's side information
    RANGE = 5
    DEPARTURE = 6  # how far each point lies off its cell's ray
    ROUNDING = 7  # which way the source rounded each coordinate
    CORRECTION = 8  # what the layout got wrong
    HASHES = 9
    FIELD = 16


@dataclass(frozen=True, eq=False)
class Context:
    """All that both sides know of a plane before it is coded.

    A plane is a list if `shape` has one dimension, a mask if it has two and `mask` is None, and otherwise an image.
    """

    role: int
    shape: tuple[int, ...]
    mask: np.ndarray | None = None  # the cells that have a value; the others decode as anything
    guides: Sequence[np.ndarray] = ()  # predictions of this image, with HOLE
    earlier: Sequence[np.ndarray] = ()  # decoded images of other quantities on the same cells
    classes: np.ndarray | None = None  # for a list: uint8 below 32, shared by values of like size
    grid: Grid | None = None  # for the first layer of the ranges and of each field
    ranges: np.ndarray | None = None  # for that of a field: the grid's

    @property
    def is_mask(self) -> bool:
        return self.mask is None and len(self.shape) == 2


class Coder(Protocol):
    """Turns an int32 plane into bytes, and back."""

    def encode(self, plane: np.ndarray, context: Context) -> bytes:
        """Code a plane of more than 24 values that are not all equal. The plane must stay as it is."""

    def decode(self, data: bytes, context: Context) -> np.ndarray:
        """A new int32 array of the context's shape."""


@runtime_checkable
class ShedsFields(Protocol):
    """Optional: a coder whose model has a share that only fields need, which a file of bare x, y, z can leave out."""

    @property
    def without_fields(self) -> Self: ...


@runtime_checkable
class MetersCells(Protocol):
    """Optional: a coder that can say where its bits go, for the picture that `lpcm view` draws of a scan."""

    def cell_bits(self, plane: np.ndarray, context: Context) -> np.ndarray:
        """The bits that each cell of an image costs, as floats in the image's shape."""
