"""Trains the segmenter on SemanticKITTI's labels."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from lpcm_core.errors import LpcmError
from lpcm_core.scans import Scan
from lpcm_plugins.networks import segmenter
from lpcm_plugins.networks.runtime import run_image
from lpcm_plugins.networks.segmenter import Kind
from lpcm_plugins.networks.weights import ONE

from ..images import as_coded
from ..storing.contents import Contents
from ..storing.wishes import Wishes
from .crops import Images, ImageTask
from .layers import Form, Model

LABEL_FIELD = "label"
UNLABELLED = -100  # which torch's loss passes over
LABELS = {  # SemanticKITTI's classes of each kind
    Kind.GROUND: (40, 44, 48, 49, 60, 72),
    Kind.BUILDING: (50, 51, 52),
    Kind.VEGETATION: (70, 71),
    Kind.VEHICLE: (10, 11, 13, 15, 16, 18, 20, 252, 256, 257, 258, 259),
    Kind.OTHER: (30, 31, 32, 80, 81, 99, 253, 254, 255),
}
SQUARE = (3, 3)
# Other sensors have fewer lasers and fewer firings, and may spin the other way: steps along rows and columns.
VIEWS = ((1, 1), (1, -1), (2, 1), (2, -2), (1, 2), (4, -1), (1, 1), (1, -2), (1, -1), (2, 2))
SLOPE = 0.05  # the spread of the tilts that all views but the first get


def _kinds_of(labels: np.ndarray) -> np.ndarray:
    """A label's low half is its class, and its high half its instance."""
    kinds = np.full(1 << 16, UNLABELLED, np.int8)
    for kind, classes in LABELS.items():
        kinds[list(classes)] = kind
    return kinds[labels & 0xFFFF]


def _views(scan: Scan, random: np.random.Generator) -> Iterator[list[np.ndarray]]:
    """The network's inputs and each cell's true kind, for each of the VIEWS; none if the scan has no rays."""
    members, placement = next(as_coded([scan], fields="x,y,z", max_error=0.001)).parts[0]
    if not placement.grid.rays:
        return
    truth = np.full(placement.occupied.shape, UNLABELLED, np.int8)
    truth.ravel()[placement.cells] = _kinds_of(scan.points[LABEL_FIELD][members])
    x, y, z = placement.grid.rays.points(placement.ranges[0])
    for number, (rows, columns) in enumerate(VIEWS):
        slope_x, slope_y = random.normal(0, SLOPE if number else 0, 2)
        tilted = np.array([x, y, z + slope_x * x + slope_y * y])
        yield [segmenter.inputs_of(tilted[:, ::rows, ::columns]).astype(np.int16), truth[:1, ::rows, ::columns]]


class SegmenterTask(ImageTask):
    inputs = segmenter.INPUTS
    crop = (16, 384)
    forms = (
        Form(12, SQUARE, down=(1, 2)),
        Form(20, SQUARE, down=(2, 2)),
        Form(32, SQUARE, down=(2, 2)),
        Form(32, SQUARE, down=(1, 4)),
        Form(32, SQUARE),
        Form(12, (1, 1), up=(1, 4)),
        Form(12, (1, 3), up=(2, 2), skip=3),
        Form(8, (1, 3), up=(2, 2), skip=2),
        Form(len(Kind), (1, 3), up=(1, 2), skip=1),
    )

    def examples(self, inputs: Sequence[str], seed: int) -> Images:
        random = np.random.default_rng(seed)
        found: Images = []
        for input in inputs:
            for scan in Contents(input, Wishes(poses="none")).scans():
                if LABEL_FIELD in (scan.points.dtype.names or ()):
                    found += _views(scan, random)
        if not found:
            raise LpcmError("the inputs have no spinning sensor's scans with SemanticKITTI labels")
        return found

    def loss(self, model: Model, *batch: torch.Tensor) -> torch.Tensor:
        logits, truth = model(batch[0].float() / ONE), batch[1][:, 0].long()
        weights = torch.tensor([1.0, 1, 1, 1.5, 3], device=logits.device)  # the rare kinds count for more
        total = torch.nn.functional.cross_entropy(logits, truth, weights, reduction="sum", label_smoothing=0.02)
        return total / ((truth != UNLABELLED).sum() + 1)

    def scores(self, model: Model, examples: Images) -> dict[str, float]:
        """Of the integer network, on whole scans."""
        network = model.network()
        confusion = np.zeros((len(Kind), len(Kind)))
        for features, (truth,) in examples[:: len(VIEWS)]:
            is_known = truth != UNLABELLED
            guess = run_image(network, features.astype(np.float32)).argmax(axis=0)
            np.add.at(confusion, (truth[is_known], guess[is_known]), 1)
        right = np.diag(confusion)
        ious = right / np.maximum(confusion.sum(axis=0) + confusion.sum(axis=1) - right, 1)
        by_kind = {f"{kind.name.lower()} IoU": float(ious[kind]) for kind in Kind}
        return by_kind | {"mIoU": float(ious.mean()), "accuracy": float(right.sum() / confusion.sum())}
