"""Points, and the grid of cells that a layout puts them in."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

HOLE = -(1 << 31)  # in a guide, a cell with no prediction


@dataclass(frozen=True, eq=False)
class Cloud:
    """The points that a layout is to place."""

    xyz: np.ndarray  # (3, N) float64, metres
    bound: float  # how far a point may move, in metres; 0 asks for every bit
    stored: np.dtype  # the type that the coordinates will be rounded to
    scale: tuple[float, float, float]  # metres for one stored unit
    hints: Mapping[str, np.ndarray] = field(default_factory=dict)  # the other fields; a decoder never has them
    unordered: bool = False  # the layout may choose the order of the points

    def __len__(self) -> int:
        return self.xyz.shape[1]

    def subset(self, chosen: np.ndarray | slice) -> Cloud:
        """The points at some indices, with their hints."""
        hints = {name: values[chosen] for name, values in self.hints.items()}
        xyz = self.xyz[:, chosen] if isinstance(chosen, slice) else self.xyz.take(chosen, axis=1)
        return replace(self, xyz=np.ascontiguousarray(xyz), hints=hints)


class Rays(Protocol):
    """The geometry of a grid's first layer, in the sensor's frame. Both methods give the same bits on every machine."""

    @property
    def mount(self) -> np.ndarray:
        """The 4 x 4 pose of the sensor in the scan's frame."""

    def points(self, ranges: np.ndarray) -> np.ndarray:
        """The surface of a (rows, columns) range image: (3, rows, columns) metres, NaN outside the mask."""

    def project(self, xyz: np.ndarray) -> np.ndarray:
        """The (rows, columns) int32 range at which each ray meets a surface, with HOLE where it does not.

        `xyz` is a surface as the `points` of any grid give it, moved into this sensor's frame.
        """


@dataclass(frozen=True, eq=False)
class Grid:
    """The cells of one part. For a spinning sensor a row is a laser, a column a firing, and a layer an echo."""

    mask: np.ndarray  # (layers, rows, columns) bool: the cells that have a range
    step_m: float  # the length of one unit of range
    rays: Rays | None = None  # without them, no predictor runs


@dataclass(frozen=True, eq=False)
class Placement:
    """Where a layout put its points, and where a decoder will find them."""

    cells: np.ndarray  # (N,) int32: each point's flat cell, in point order; no two are equal
    xyz: np.ndarray  # (3, N) float64, not yet rounded to the stored type
    occupied: np.ndarray  # (layers, rows, columns) bool: the cells named in `cells`
    grid: Grid  # its mask has those of them that have a range
    ranges: np.ndarray  # int32, in the shape of `occupied`
    azimuths: Callable[[], np.ndarray] | None = None  # makes a like plane of each cell's azimuth, in whole steps
    staggers: np.ndarray | None = None  # (rows,) the column of each row's first firing
    taken: np.ndarray | None = None  # from `split`, if not all in order: its points' indices, rising unless unordered
