"""Trains the voxel-flow network on the residual of the range image."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch

from lpcm_core.contracts import HOLE
from lpcm_core.errors import LpcmError
from lpcm_plugins.networks.weights import ONE
from lpcm_plugins.predictors import voxel_flow

from ..files.inputs import read_scans
from ..images import Seen, as_coded
from .crops import Images, ImageTask
from .layers import Form, Model

MOST_SCANS = 64  # of each input
NOISE_M = 0.01
GOPS = (("ibi", 9), ("ibi", 3), ("low-delay", 8))  # so that it meets references near and far
SCORED_IMAGES = 16
WIDE = (1, 3)


def sampled(flow: torch.Tensor, warps: torch.Tensor) -> torch.Tensor:
    """The runtime's trilinear sampling, from (N, 3, H, W) flows and (N, 2, H, W) ranges that are 0 in a hole."""
    count, _, rows, columns = warps.shape
    own_x = torch.arange(columns, device=flow.device)
    own_y = torch.arange(rows, device=flow.device)[:, None]
    later = (0.5 + flow[:, 2] / 4).clamp(voxel_flow.LEAST_BLEND, 1 - voxel_flow.LEAST_BLEND)
    corner_values, corner_weights = [], []
    for frame, sign, share in ((0, -1, 1 - later), (1, 1, later)):
        x = own_x + sign * flow[:, 0]
        y = own_y + sign * voxel_flow.ROW_FLOW * flow[:, 1]
        for corner in range(4):
            column = x.detach().floor() + (corner & 1)
            row = y.detach().floor() + (corner >> 1)
            cells = (row.clamp(0, rows - 1) * columns + column.clamp(0, columns - 1)).long()
            value = warps[:, frame].reshape(count, -1).gather(1, cells.view(count, -1)).view_as(column)
            is_known = (column >= 0) & (column < columns) & (row >= 0) & (row < rows) & (value != 0)
            corner_values.append(value)
            corner_weights.append((1 - (x - column).abs()) * (1 - (y - row).abs()) * share * is_known)
    values, weights = torch.stack(corner_values), torch.stack(corner_weights)
    heaviest = values.gather(0, weights.max(dim=0, keepdim=True).indices)
    weights = weights * ((values - heaviest).abs() <= voxel_flow.EDGE * heaviest)
    return ((weights * values).sum(dim=0) + 1e-6 * heaviest[0]) / (weights.sum(dim=0) + 1e-6)


def _bits(flow: torch.Tensor, ranges: torch.Tensor) -> torch.Tensor:
    """A coder blends a guide's slope in, and takes its value after a jump; this stands for what is left to code."""
    warps, truth = ranges[:, :2], ranges[:, 2]
    guide = sampled(flow, warps)
    errors = (guide - truth) / NOISE_M
    is_known = (truth != 0) & (guide.detach() > 1e-3)
    has_slope = is_known[..., 1:] & is_known[..., :-1]
    return 0.4 * _mean_bits(errors.diff(), has_slope) + 0.1 * _mean_bits(errors, is_known)


def _mean_bits(errors: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
    return (torch.log2(1 + errors.square()) * counts).sum() / (counts.sum() + 1)


def _example(seen: Seen) -> list[np.ndarray] | None:
    """The network's inputs, and the two warps and the truth in metres; None unless each reference gave a guide."""
    image = seen.range_image()
    distances = [other - seen.frame.position for other in seen.frame.references]
    if not image or not distances or len(image.context.guides) != len(distances):
        return None
    first, last = image.context.guides[0], image.context.guides[-1]
    inputs = voxel_flow.inputs_of(image.grid, first, last, (distances[0], distances[-1]))
    ranges = np.stack([first, last, image.ranges])
    metres = np.where(ranges == HOLE, 0, ranges * image.grid.step_m)
    return [inputs.astype(np.int16), metres.astype(np.float32)]


class FlowTask(ImageTask):
    inputs = voxel_flow.INPUTS
    forms = (
        Form(8, (3, 3), down=(1, 2)),
        Form(12, (3, 3), down=(2, 2)),
        Form(16, (3, 3), down=(2, 2)),
        Form(16, WIDE, down=(1, 2)),
        Form(8, WIDE, up=(1, 2)),
        Form(8, WIDE, up=(2, 2), skip=3),
        Form(8, WIDE, up=(2, 2), skip=2),
        Form(voxel_flow.OUTPUTS, WIDE, up=(1, 2), skip=1),
    )

    def fresh(self, width: float, seed: int) -> Model:
        model = super().fresh(width, seed)
        model.biases[-1].data[:2] = 0.35  # at a flow of 0 the sampling has a kink, and no gradient leads off it
        return model

    def examples(self, inputs: Sequence[str], seed: int) -> Images:
        found: Images = []
        for input in inputs:
            scans = list(itertools.islice(read_scans(input), MOST_SCANS))
            for shape, gop in GOPS:
                coded = as_coded(scans, inter="pose-warp", fields="x,y,z", gop=gop, gop_shape=shape)
                found += filter(None, map(_example, coded))
        if not found:
            raise LpcmError("the inputs have no scans that follow each other on a spinning sensor's rays")
        return found

    def loss(self, model: Model, *batch: torch.Tensor) -> torch.Tensor:
        return _bits(model(batch[0].float() / ONE), batch[1])

    def scores(self, model: Model, examples: Images) -> dict[str, float]:
        some = examples[:: len(examples) // SCORED_IMAGES + 1]
        with torch.no_grad():
            losses = [self.loss(model, *(torch.from_numpy(array)[None] for array in example)) for example in some]
        return {"loss": float(np.mean(losses))}
