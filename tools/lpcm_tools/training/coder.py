"""Trains the neural coder's networks to give each value a likely distribution.

The examples are the very inputs that the coder gathers. The loss is the bits that its mixture would spend.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from lpcm_core.contracts import Context, Grid, Role
from lpcm_core.errors import LpcmError
from lpcm_plugins.coders.image.costs import cell_bits
from lpcm_plugins.coders.neural import coder as neural
from lpcm_plugins.coders.neural import mixture, passes
from lpcm_plugins.coders.neural.taps import PlaneModel
from lpcm_plugins.networks.weights import ONE

from ..files.inputs import read_scans
from ..images import as_coded
from .designs import field_design, range_design
from .layers import Form, Model, scaled

BATCH = 4096  # values
MOST_SCANS = 64  # of each input
VALUES_A_PLANE = 30_000
VARIANTS, VALUES_A_VARIANT = 3, 6000  # of each plane, as if from other sensors
FEWEST_VALUES = 2000  # of a plane that is worth learning from
MOST_BITS = 12  # a value: a plane that takes more is noise
SCORED_BATCHES = 200
HIDDEN = {"range": (96, 48, 32), "field": (64, 36, 24)}
# One set of weights serves every bound and every kind of frame, so each input is seen in several ways.
RANGE_PASSES: list[dict[str, Any]] = [
    {"max_error": 0, "gop": 16},
    {"max_error": 0, "gop": 8, "gop_shape": "low-delay"},
    {"max_error": 0.002, "gop": 3},
    {"max_error": 0.01, "gop": 5},
    {"max_error": 0.01, "gop": 8, "gop_shape": "low-delay"},
]
FIELD_PASSES: list[dict[str, Any]] = [{"max_error": bound, "inter": "none"} for bound in (0, 0, 0, 0.005)]

type Examples = tuple[np.ndarray, np.ndarray]


def _images(input: str, ranges: bool) -> Iterator[tuple[np.ndarray, Context]]:
    """The input's images of ranges, or of fields, that are worth learning from."""
    scans = list(itertools.islice(read_scans(input), MOST_SCANS))
    for options in RANGE_PASSES if ranges else FIELD_PASSES:
        defaults = {"inter": "pose-warp", "fields": "x,y,z" if ranges else None}
        coded = as_coded(scans, **defaults | options)
        for plane, context in (each for seen in coded for each in seen.planes):
            if context.grid is None or context.mask is None or (context.role == Role.RANGE) != ranges:
                continue
            count = context.mask.sum()
            if count > FEWEST_VALUES and neural.FEWEST_BITS < cell_bits(plane, context).sum() / count < MOST_BITS:
                yield plane, context


def _as_another_sensor(plane: np.ndarray, context: Context, random: np.random.Generator) -> tuple[np.ndarray, Context]:
    """An image mirrored, thinned and given another step, so that a network cannot know its sensors by heart."""
    assert context.grid and context.mask is not None
    rows, columns = random.choice([1, 1, 2, 3], 2) * random.choice([1, -1], 2)

    def view(values: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(values[..., ::rows, ::columns])

    if context.role != Role.RANGE:  # a field's zero and its unit are arbitrary
        zero = random.choice([0, random.choice(plane[context.mask])])
        unit = random.choice([1, -1, random.uniform(0.1, 1)])
        plane = np.rint((plane - zero) * unit).astype(np.int32) * context.mask
    return view(plane), replace(
        context,
        shape=view(plane).shape,
        mask=view(context.mask),
        guides=[*map(view, context.guides)],
        earlier=[*map(view, context.earlier)],
        grid=Grid(view(context.grid.mask), context.grid.step_m * 2 ** random.uniform(-1, 1)),
        ranges=None if context.ranges is None else view(context.ranges),
    )


def _tail(distance: torch.Tensor) -> torch.Tensor:
    """The share of a bell that lies beyond so many widths, on one side."""
    a, b, c = mixture.BELL
    t = distance.abs().clamp(max=mixture.FARTHEST)
    return 0.5 / (1 + t * (a + t * (b + c * t * t))).square().square()


def bits_of(outputs: torch.Tensor, truths: torch.Tensor) -> torch.Tensor:
    """What each value costs. `truths` is (N, K + 2): anchors, scale and value."""
    offsets, widths, logits = outputs.view(len(outputs), -1, 3).permute(2, 1, 0).contiguous()  # each (K, N)
    anchors, scales, values = truths.T.contiguous().split([len(offsets), 1, 1])
    sharpness = torch.exp2(-2 * widths) / scales
    distances = (values - anchors - offsets * scales).abs()
    beyond_near_edge = _tail((distances - 0.5) * sharpness)
    beyond_far_edge = _tail((distances + 0.5) * sharpness)
    holds_centre = distances < 0.5
    masses = torch.where(holds_centre, 1 - beyond_near_edge, beyond_near_edge) - beyond_far_edge
    weights = torch.softmax(logits * (2 * math.log(2)), dim=0)
    return -torch.log2((weights * masses).sum(dim=0) + 2.0**-mixture.PRECISION)


class CoderTask:
    rate = 0.006

    def __init__(self, name: str) -> None:
        self._name = name
        self._design = range_design() if name == "range" else field_design()

    def fresh(self, width: float, seed: int) -> Model:
        forms = [*map(Form, HIDDEN[self._name]), Form(self._design.outputs)]
        model = Model(len(self._design.features), scaled(forms, width), seed)
        # The first bell starts narrow and heavy, the others wider and lighter, and the last very wide.
        _, log_widths, log_weights = model.biases[-1].data.view(-1, mixture.OUTPUTS_A_BELL).T
        log_widths[1:] = 0.7
        log_weights[1:] = -1
        log_widths[-1] = 3.5 if self._name == "range" else 1.2
        return model

    def loaded(self, data: bytes) -> Model:
        found = PlaneModel.unpack(data)
        self._design = found.design
        return Model.of(found.layers)

    def exported(self, model: Model) -> bytes:
        return PlaneModel.pack(self._design, model.network())

    def _sample(self, plane: np.ndarray, context: Context, size: int, random: np.random.Generator) -> Examples:
        features, truths = passes.examples(self._design, plane, context)
        chosen = random.permutation(len(truths))[:size]
        return features[chosen], truths[chosen]

    def examples(self, inputs: Sequence[str], seed: int) -> Examples:
        random = np.random.default_rng(seed)
        found = []
        for plane, context in (image for input in inputs for image in _images(input, self._name == "range")):
            found.append(self._sample(plane, context, VALUES_A_PLANE, random))
            for _ in range(VARIANTS):
                found.append(self._sample(*_as_another_sensor(plane, context, random), VALUES_A_VARIANT, random))
        if not found:
            raise LpcmError(f"the inputs have no {self._name} images to learn from")
        features, truths = map(np.concatenate, zip(*found))
        return features, truths

    def batch(self, examples: Examples, random: np.random.Generator) -> Sequence[np.ndarray]:
        chosen = random.integers(len(examples[0]), size=BATCH)
        return [array.take(chosen, axis=0) for array in examples]

    def loss(self, model: Model, *batch: torch.Tensor) -> torch.Tensor:
        return bits_of(model(batch[0].float() / ONE), batch[1]).mean()

    def scores(self, model: Model, examples: Examples) -> dict[str, float]:
        batches = (self.batch(examples, np.random.default_rng(seed)) for seed in range(SCORED_BATCHES))
        with torch.no_grad():
            losses = [self.loss(model, *map(torch.from_numpy, batch)) for batch in batches]
        return {"bits a value": float(np.mean(losses))}
