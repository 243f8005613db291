"""Trains the segmenter on SemanticKITTI's labels."""

from collections.abc import Sequence

import numpy as np
import torch

from lpcm_core.errors import LpcmError
from lpcm_plugins.networks import segmenter
from lpcm_plugins.networks.runtime import run_image
from lpcm_plugins.networks.segmenter import Kind
from lpcm_plugins.networks.weights import ONE

from ..images import as_coded
from ..storing.contents import Contents
from ..storing.wishes import Wishes
from .crops import Images, ImageTask
from .layers import Form, Model

UNLABELLED = -100
LABELS = {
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


class SegmenterTask(ImageTask):
    inputs, crop = segmenter.INPUTS, (16, 384)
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
        kinds = np.full(1 << 16, UNLABELLED, np.int8)
        for kind, labels in LABELS.items():
            kinds[list(labels)] = kind
        items = (scan for input in inputs for scan in Contents(input, Wishes(poses="none")).scans())
        found: Images = []
        random = np.random.default_rng(seed)
        for scan in (item for item in items if "label" in (item.points.dtype.names or ())):
            members, placement = next(as_coded([scan], fields="x,y,z", max_error=0.001)).parts[0]
            if rays := placement.grid.rays:
                truth = np.full(placement.occupied.shape, UNLABELLED, np.int8)
                truth.ravel()[placement.cells] = kinds[scan.points["label"][members] & 0xFFFF]
                xyz = rays.points(placement.ranges[0])
                for view, (rows, columns) in enumerate(VIEWS):
                    slopes = random.normal(0, SLOPE * bool(view), 2)
                    tilted = np.array([xyz[0], xyz[1], xyz[2] + slopes[0] * xyz[0] + slopes[1] * xyz[1]])
                    found.append(
                        [
                            segmenter.inputs_of(tilted[:, ::rows, ::columns]).astype(np.int16),
                            truth[:1, ::rows, ::columns],
                        ]
                    )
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
        confusion, network = np.zeros((len(Kind), len(Kind))), model.network()
        for features, truth in examples[:: len(VIEWS)]:
            known = truth[0] != UNLABELLED
            np.add.at(
                confusion, (truth[0][known], run_image(network, features.astype(np.float32)).argmax(axis=0)[known]), 1
            )
        right = np.diag(confusion)
        ious = right / np.maximum(confusion.sum(axis=0) + confusion.sum(axis=1) - right, 1)
        by_kind = {f"{kind.name.lower()} IoU": float(ious[kind]) for kind in Kind}
        return by_kind | {"mIoU": float(ious.mean()), "accuracy": float(right.sum() / confusion.sum())}
