"""A layout puts each point in a cell of a grid of integers, writes the grid as planes, and reads it back."""

from collections.abc import Iterable, Sequence
from typing import Protocol, Self, runtime_checkable

import numpy as np

from ..errors import require
from ..kit.wire import Cursor
from .geometry import Cloud, Grid, Placement


class PlaneSink(Protocol):
    """Where `Layout.split` writes. Each role is a queue, which `Layout.join` must read in the same order."""

    @property
    def size(self) -> int:
        """The bytes written so far."""

    def trial(self) -> PlaneSink:
        """An empty sink with the same coder and no predictors, to find what something would cost."""

    def raw(self, role: int, data: bytes | bytearray) -> None:
        """Bytes that are stored as they are."""

    def list(self, role: int, values: np.ndarray, classes: np.ndarray | None = None) -> None:
        """Integers that are coded with no prediction, each under its class."""

    def mask(self, role: int, mask: np.ndarray) -> None:
        """A (layers, rows, columns) bool plane."""

    def image(
        self, role: int, plane: np.ndarray, mask: np.ndarray, earlier: Sequence[np.ndarray] = (), centred: bool = False
    ) -> None:
        """A (layers, rows, columns) plane whose values are predicted from their neighbours, and if `centred` from 0."""

    def ranges(self, plane: np.ndarray, grid: Grid) -> None:
        """The range image, with the predictors' help. A layout writes exactly one."""


class PlaneSource(Protocol):
    """Mirrors `PlaneSink`. Planes are int32, or int64 where a value needs it, and are 0 outside their mask."""

    def raw(self, role: int) -> Cursor: ...

    def list(self, role: int, size: int, classes: np.ndarray | None = None) -> np.ndarray: ...

    def mask(self, role: int, shape: tuple[int, ...]) -> np.ndarray: ...

    def image(
        self, role: int, mask: np.ndarray, earlier: Sequence[np.ndarray] = (), centred: bool = False
    ) -> np.ndarray: ...

    def ranges(self, grid: Grid) -> np.ndarray: ...


def narrow(plane: np.ndarray) -> np.ndarray:
    """Refuse a decoded plane that is wider than the 32 bits which its reader can take."""
    require(plane.dtype == np.int32, "a plane is too wide")
    return plane


class Layout(Protocol):
    """Puts each point in a cell of a grid of integers, and back. The core corrects whatever it gets wrong."""

    data: bytes  # the fitted model, which the file stores

    def fit(self, cloud: Cloud) -> Iterable[Self]:
        """Copies of this layout with models that may suit `cloud`. The encoder keeps the one that codes it smallest."""

    def restore(self, version: int, data: bytes) -> Self:
        """The copy of this layout that stored `data`."""

    def describe(self) -> str:
        """The model, in one line."""

    def holds(self, cloud: Cloud) -> bool:
        """Whether the model suits a later scan."""

    def split(self, cloud: Cloud, planes: PlaneSink) -> Placement | None:
        """Write the planes of all the points that fit, or write nothing and return None."""

    def join(self, count: int, planes: PlaneSource) -> Placement:
        """Read the planes of `count` points."""


@runtime_checkable
class LearnsFromScans(Protocol):
    """Optional: a layout whose model shows only in what several scans share. It is asked where no other fits."""

    def learn(self, clouds: Sequence[Cloud]) -> Iterable[Self]:
        """As `fit`, from some scans of one track. It should give up quickly if they do not suit it."""


@runtime_checkable
class LeavesRest(Protocol):
    """Optional: a layout that brings its own second model, for the points which its first one leaves."""

    @property
    def rest(self) -> Self | None:
        """A copy that takes every point, or None if this one does."""
