"""The optimiser that every network shares: seeded, and resumable from a checkpoint."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch

from lpcm_core.errors import LpcmError

from .layers import Model

TUNING_SHARE = 0.15  # of a task's rate, for weights that are already trained
ROUNDED_SHARE = 0.1  # of the steps, at the end, see the weights as they will be stored
LARGEST_WEIGHT = 127 / 64
CHECKPOINT_SECONDS = 20

log = logging.getLogger("lpcm")


class Task(Protocol):
    rate: float

    def fresh(self, width: float, seed: int) -> Model: ...
    def loaded(self, data: bytes) -> Model: ...
    def exported(self, model: Model) -> bytes: ...
    def examples(self, inputs: Sequence[str], seed: int) -> Any: ...
    def batch(self, examples: Any, random: np.random.Generator) -> Sequence[np.ndarray]: ...
    def loss(self, model: Model, *batch: torch.Tensor) -> torch.Tensor: ...
    def scores(self, model: Model, examples: Any) -> dict[str, float]: ...


def optimise(
    task: Task,
    model: Model,
    examples: Any,
    steps: int,
    seed: int,
    device: str,
    fresh: bool,
    checkpoint: Path,
    recipe: str,
) -> None:
    try:
        model.to(device)
    except (RuntimeError, AssertionError) as fault:
        raise LpcmError(f"torch cannot use the device {device!r}: {fault}") from fault
    inner = list(model.weights)[:-1]
    optimisers = [
        torch.optim.Muon(inner, weight_decay=0.01, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam([model.weights[-1], *model.biases], betas=(0.9, 0.99)),
    ]
    parts: list[Any] = [model, *optimisers]
    first, saved_at, losses = 0, time.monotonic(), []
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=device)
        if saved["recipe"] != recipe:
            raise LpcmError(f"{checkpoint} is from a run with other inputs or options; remove it to start anew")
        first = saved["step"]
        for part, state in zip(parts, saved["states"]):
            part.load_state_dict(state)
    for step in range(first, steps):
        model.rounded = step >= (1 - ROUNDED_SHARE) * steps
        batch = task.batch(examples, np.random.default_rng([seed, step]))
        loss = task.loss(model, *(torch.from_numpy(array).to(device) for array in batch))
        model.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = (
                task.rate * (1 if fresh else TUNING_SHARE) * min((step + 1) / 50, 1 - step / steps)
            )
            optimiser.step()
        for weights in model.weights:
            weights.data.clamp_(-LARGEST_WEIGHT, LARGEST_WEIGHT)
        losses.append(loss.item())
        if time.monotonic() > saved_at + CHECKPOINT_SECONDS:
            log.info("step %d of %d: loss %.4f", step + 1, steps, np.mean(losses))
            state = {"recipe": recipe, "step": step + 1, "states": [part.state_dict() for part in parts]}
            torch.save(state, partial := checkpoint.with_suffix(".part"))
            partial.replace(checkpoint)
            saved_at, losses = time.monotonic(), []
    model.cpu().rounded = True
