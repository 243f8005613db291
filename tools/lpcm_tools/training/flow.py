"""Trains the voxel-flow network on the residual of the range image."""

from collections.abc import Sequence

import numpy as np
import torch

from lpcm_core.contracts import HOLE, Role
from lpcm_core.errors import LpcmError
from lpcm_plugins.networks.weights import ONE
from lpcm_plugins.predictors import voxel_flow

from ..files.inputs import read_scans
from ..images import as_coded
from .crops import Images, ImageTask
from .layers import Form, Model

MOST_SCANS = 64  # of each input
NOISE_M = 0.01
WIDE = (1, 3)


def sampled(flow: torch.Tensor, warps: torch.Tensor) -> torch.Tensor:
    """The runtime's trilinear sampling, from (N, 3, H, W) flows and (N, 2, H, W) ranges that are 0 in a hole."""
    count, _, rows, columns = warps.shape
    across, down = torch.arange(columns, device=flow.device), torch.arange(rows, device=flow.device)[:, None]
    later, values, weights = (0.5 + flow[:, 2] / 4).clamp(1 / 64, 63 / 64), [], []
    for frame, sign in enumerate((-1, 1)):
        x, y = across + sign * flow[:, 0], down + sign * voxel_flow.ROW_FLOW * flow[:, 1]
        for corner in range(4):
            u, v = x.detach().floor() + (corner & 1), y.detach().floor() + (corner >> 1)
            cells = (v.clamp(0, rows - 1) * columns + u.clamp(0, columns - 1)).long()
            value = warps[:, frame].reshape(count, -1).gather(1, cells.view(count, -1)).view_as(u)
            known = (u >= 0) & (u < columns) & (v >= 0) & (v < rows) & (value != 0)
            values.append(value)
            weights.append((1 - (x - u).abs()) * (1 - (y - v).abs()) * (later if frame else 1 - later) * known)
    corners, shares = torch.stack(values), torch.stack(weights)
    centre = corners.gather(0, shares.max(dim=0, keepdim=True).indices)
    shares = shares * ((corners - centre).abs() <= voxel_flow.EDGE * centre)
    return ((shares * corners).sum(dim=0) + 1e-6 * centre[0]) / (shares.sum(dim=0) + 1e-6)


def _bits(flow: torch.Tensor, ranges: torch.Tensor) -> torch.Tensor:
    """A coder blends a guide's slope in, and takes its value after a jump; this stands for what is left to code."""
    guide, truth = sampled(flow, ranges[:, :2]), ranges[:, 2]
    errors, known = (guide - truth) / NOISE_M, (truth != 0) & (guide.detach() > 1e-3)
    both = known[..., 1:] & known[..., :-1]
    slopes = (torch.log2(1 + errors.diff().square()) * both).sum() / (both.sum() + 1)
    return 0.4 * slopes + 0.1 * (torch.log2(1 + errors.square()) * known).sum() / (known.sum() + 1)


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
            scans = [scan for scan, _ in zip(read_scans(input), range(MOST_SCANS))]
            for shape, gop in (("ibi", 9), ("ibi", 3), ("low-delay", 8)):
                for seen in as_coded(scans, inter="pose-warp", fields="x,y,z", gop=gop, gop_shape=shape):
                    plane, context = next(((p, c) for p, c in seen.planes if c.role == Role.RANGE), (None, None))
                    distances = [other - seen.frame.position for other in seen.frame.references]
                    if plane is not None and context and context.grid and len(context.guides) == len(distances) > 0:
                        warps = context.guides[0], context.guides[-1]
                        features = voxel_flow.inputs_of(context.grid, *warps, (distances[0], distances[-1]))
                        ranges = np.stack([*warps, plane])
                        metres = np.where(ranges == HOLE, 0, ranges * context.grid.step_m).astype(np.float32)
                        found.append([features.astype(np.int16), metres])
        if not found:
            raise LpcmError("the inputs have no scans that follow each other on a spinning sensor's rays")
        return found

    def loss(self, model: Model, *batch: torch.Tensor) -> torch.Tensor:
        return _bits(model(batch[0].float() / ONE), batch[1])

    def scores(self, model: Model, examples: Images) -> dict[str, float]:
        pairs = [
            [torch.from_numpy(array)[None] for array in example] for example in examples[:: len(examples) // 16 + 1]
        ]
        with torch.no_grad():
            return {"loss": float(np.mean([self.loss(model, *pair) for pair in pairs]))}
