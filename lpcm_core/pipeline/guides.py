"""Runs a frame's predictors when a layout comes to its ranges (spec/frames.md, "Ranges and guides").

A predictor works in two steps. `analyse` sees the true ranges, and returns side information for the file. `guide` sees
only that and the decoded references, so the encoder and the decoder get the same guides.
"""

from collections.abc import Sequence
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
class Anchor:
    """A coded frame that another is predicted from."""

    images: RangeImages
    distance: int  # its position less the predicted frame's
    motion: np.ndarray | None = None  # its pose in the predicted scan's frame, if the encoder knows it


@dataclass(frozen=True, eq=False)
class Prediction:
    """The predictors of one part, and what they may look at."""

    predictors: Sequence[Predictor] = ()
    references: Sequence[Reference] = ()

    @classmethod
    def of_part(cls, index: int, predictors: Sequence[Predictor], anchors: Sequence[Anchor]) -> Prediction:
        """A part is predicted from the parts of the same index, since those are of the same sensor."""
        references = []
        for anchor in anchors:
            image = anchor.images[index] if index < len(anchor.images) else None
            if image:
                references.append(Reference(image.grid, image.ranges, anchor.distance, anchor.motion))
        return cls(predictors, references)

    def write(self, planes: PlaneSink, grid: Grid, ranges: np.ndarray) -> list[np.ndarray]:
        """Write each predictor's side information for the (rows, columns) `ranges`. Returns the guides."""
        if not grid.rays:
            return []
        guides: list[np.ndarray] = []
        for predictor in self.predictors:
            side = predictor.analyse(grid, ranges, self.references)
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

    def _guides(self, predictor: Predictor, grid: Grid, side: bytes) -> Sequence[np.ndarray]:
        as_decoded = [Reference(known.grid, known.ranges, known.distance) for known in self.references]  # no motion
        guides = predictor.guide(grid, side, as_decoded)
        if any(guide.shape != grid.mask.shape[1:] or guide.dtype != np.int32 for guide in guides):
            raise LpcmError(f"the predictor {type(predictor).__name__} gave a guide that is not int32 (rows, columns)")
        return guides


NO_PREDICTION = Prediction()
