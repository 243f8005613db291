"""A predictor makes guides: predicted range images, which the coder may lean on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, runtime_checkable

import numpy as np

from .geometry import Grid


@dataclass(frozen=True, eq=False)
class Reference:
    """A decoded scan that a later one is predicted from. Its grid always has rays."""

    grid: Grid
    ranges: np.ndarray  # (rows, columns) int32: the first layer, before corrections
    distance: int  # its number less the predicted scan's
    motion: np.ndarray | None = None  # in `analyse` only: 4 x 4, from its coordinates to the predicted scan's

    @cached_property
    def points(self) -> np.ndarray:
        """Its surface in its own sensor's frame: (3, rows, columns) metres, NaN where it has no range."""
        assert self.grid.rays
        return self.grid.rays.points(self.ranges)


class Predictor(Protocol):
    """Makes guides for a grid that has rays. Any predictor may be given no references, and an intra one always is."""

    def analyse(self, grid: Grid, ranges: np.ndarray, references: Sequence[Reference]) -> bytes | None:
        """Side information for the (rows, columns) `ranges`, or None to give no guide. Only the encoder runs this."""

    def guide(self, grid: Grid, side: bytes, references: Sequence[Reference]) -> Sequence[np.ndarray]:
        """A list of (rows, columns) int32 guides with HOLE where nothing is predicted, the same on every machine."""


@runtime_checkable
class Locator(Protocol):
    """Optional: an inter predictor that can find the `motion` of its references when the scans have no poses."""

    def locate(self, clouds: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        """A rough 4 x 4 pose for each (N, 3) cloud of a GOP. They are not stored."""
