"""Runs a frame's predictors when a layout comes to its ranges (spec/frames.md, "Ranges and guides").

A predictor works in two steps. `analyse` sees the true ranges, and returns side information for the file. `guide` sees
only that and the decoded references, so the encoder and the decoder get the same guides.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ..contracts import Grid, Placement, PlaneSink, PlaneSource, Predictor, Reference, Role
from ..errors import LpcmError
from ..kit import limits

HAS_SIDE = b"\1"  # leads the side information, which may itself be empty; an empty stream means no guide


@dataclass(frozen=True, eq=False)
class RangeImage:
    """A part as later frames see it."""

    grid: Grid
    ranges: np.ndarray  # (rows, columns) int32: the first layer


type RangeImages = Sequence[RangeImage | None]  # of a frame's first parts; None for one that has no rays


def range_image(placement: Placement) -> RangeImage | None:
    return RangeImage(placement.grid, placement.ranges[0]) if placement.grid.rays else None


@dataclass(frozen=True, eq=False)
class ReferenceFrame:
    """A coded frame that another is predicted from."""

    images: RangeImages
    distance: int  # its position less the predicted frame's
    motion: np.ndarray | None = None  # as in `Reference`


@dataclass(frozen=True, eq=False)
class Prediction:
    """The predictors of one part, and what they may look at."""

    predictors: Sequence[Predictor] = ()
    references: Sequence[Reference] = ()

    @classmethod
    def of_part(
        cls, index: int, predictors: Sequence[Predictor], reference_frames: Sequence[ReferenceFrame]
    ) -> Prediction:
        """A part is predicted from the parts of the same index, since those are of the same sensor."""
        references = []
        for other in reference_frames:
            image = other.images[index] if index < len(other.images) else None
            if image:
                references.append(Reference(image.grid, image.ranges, other.distance, other.motion))
        return cls(predictors, references)

    def write(self, planes: PlaneSink, grid: Grid, ranges: np.ndarray) -> list[np.ndarray]:
        """Write each predictor's side information for the (rows, columns) `ranges`. Returns the guides."""
        if not grid.rays:
            return []
        guides: list[np.ndarray] = []
        for predictor in self.predictors:
            side = self._side(predictor, grid, ranges)
            planes.raw(Role.SIDE, b"" if side is None else HAS_SIDE + side)
            if side is not None:
                guides += self._guides(predictor, grid, side)
        return guides[: limits.GUIDES]

    def read(self, planes: PlaneSource, grid: Grid) -> list[np.ndarray]:
        """Read each predictor's side information. Returns the guides."""
        if not grid.rays:
            return []
        guides: list[np.ndarray] = []
        for predictor in self.predictors:
            if stream := planes.raw(Role.SIDE).rest():
                guides += self._guides(predictor, grid, side=stream[len(HAS_SIDE) :])
        return guides[: limits.GUIDES]

    def _side(self, predictor: Predictor, grid: Grid, ranges: np.ndarray) -> bytes | None:
        side = predictor.analyse(grid, ranges.copy(), self.references)  # a copy, since these are yet to be coded
        if side is not None and not isinstance(side, bytes | bytearray | memoryview):
            raise _misuse(predictor, f"analyse must return bytes or None, not {type(side).__name__}")
        return None if side is None else bytes(side)

    def _guides(self, predictor: Predictor, grid: Grid, side: bytes) -> list[np.ndarray]:
        as_decoded = [Reference(known.grid, known.ranges, known.distance) for known in self.references]  # no motion
        returned = predictor.guide(grid, side, as_decoded)
        if not isinstance(returned, Iterable) or (isinstance(returned, np.ndarray) and returned.ndim < 3):
            raise _misuse(predictor, f"guide must return a list of arrays, not {_described(returned)}")
        guides = list(returned)
        shape = grid.mask.shape[1:]
        for guide in guides:
            if not isinstance(guide, np.ndarray) or guide.shape != shape or guide.dtype != np.int32:
                raise _misuse(predictor, f"each guide must be an int32 array of shape {shape}, not {_described(guide)}")
        return guides


def _misuse(predictor: Predictor, fault: str) -> LpcmError:
    return LpcmError(f"the predictor {type(predictor).__name__}: {fault}")


def _described(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype} and shape {value.shape}"
    return type(value).__name__


NO_PREDICTION = Prediction()
