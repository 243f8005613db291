"""The optimiser that every network shares: Muon for the inner layers, and Adam for the last and for the biases.

Each step's batch is seeded by its number. So a run that resumes from its checkpoint ends with the very same weights.
"""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch

from lpcm_core.errors import LpcmError

from .layers import Model

TUNING_SHARE = 0.15  # of a task's rate, for weights that are already trained
ROUNDED_SHARE = 0.1  # of the steps, at the end, see the weights as they will be stored
LARGEST_WEIGHT = 127 / 64  # so that 8 bits still hold steps of 1/64
WARM_UP_STEPS = 50
CHECKPOINT_SECONDS = 20

log = logging.getLogger("lpcm")


class Task(Protocol):
    """What differs from one network to another."""

    rate: float  # of learning, at its peak

    def fresh(self, width: float, seed: int) -> Model: ...
    def loaded(self, data: bytes) -> Model: ...
    def exported(self, model: Model) -> bytes: ...
    def examples(self, inputs: Sequence[str], seed: int) -> Any: ...
    def batch(self, examples: Any, random: np.random.Generator) -> Sequence[np.ndarray]: ...
    def loss(self, model: Model, *batch: torch.Tensor) -> torch.Tensor: ...
    def scores(self, model: Model, examples: Any) -> dict[str, float]: ...


@dataclass(frozen=True)
class Run:
    steps: int
    seed: int
    device: str
    is_fresh: bool
    checkpoint: Path
    recipe: str  # its inputs and options, which a checkpoint must match

    def rate(self, task: Task, step: int) -> float:
        """It rises for a few steps, and then falls in a straight line to 0."""
        peak = task.rate * (1 if self.is_fresh else TUNING_SHARE)
        return peak * min((step + 1) / WARM_UP_STEPS, 1 - step / self.steps)


def optimise(task: Task, model: Model, examples: Any, run: Run) -> None:
    try:
        model.to(run.device)
    except (RuntimeError, AssertionError) as fault:
        raise LpcmError(f"torch cannot use the device {run.device!r}: {fault}") from fault
    *inner, last = model.weights
    optimisers = [
        torch.optim.Muon(inner, weight_decay=0.01, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam([last, *model.biases], betas=(0.9, 0.99)),
    ]
    stateful = [model, *optimisers]

    losses = []
    saved_at = time.monotonic()
    for step in range(_resume(run, stateful), run.steps):
        model.rounded = step >= (1 - ROUNDED_SHARE) * run.steps
        batch = task.batch(examples, np.random.default_rng([run.seed, step]))
        loss = task.loss(model, *(torch.from_numpy(array).to(run.device) for array in batch))
        _descend(model, loss, optimisers, run.rate(task, step))
        losses.append(loss.item())
        if time.monotonic() > saved_at + CHECKPOINT_SECONDS:
            log.info("step %d of %d: loss %.4f", step + 1, run.steps, np.mean(losses))
            _save(run, step + 1, stateful)
            saved_at, losses = time.monotonic(), []
    model.cpu()
    model.rounded = True


def _descend(model: Model, loss: torch.Tensor, optimisers: Sequence[torch.optim.Optimizer], rate: float) -> None:
    model.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    for optimiser in optimisers:
        optimiser.param_groups[0]["lr"] = rate
        optimiser.step()
    for weights in model.weights:
        weights.data.clamp_(-LARGEST_WEIGHT, LARGEST_WEIGHT)


def _resume(run: Run, stateful: Sequence[Any]) -> int:
    """Load the checkpoint, if there is one. Returns the steps that are done."""
    if not run.checkpoint.exists():
        return 0
    saved = torch.load(run.checkpoint, map_location=run.device)
    if saved["recipe"] != run.recipe:
        raise LpcmError(f"{run.checkpoint} is from a run with other inputs or options; remove it to start anew")
    for part, state in zip(stateful, saved["states"]):
        part.load_state_dict(state)
    return saved["step"]


def _save(run: Run, steps_done: int, stateful: Sequence[Any]) -> None:
    partial = run.checkpoint.with_suffix(".part")
    torch.save({"recipe": run.recipe, "step": steps_done, "states": [part.state_dict() for part in stateful]}, partial)
    partial.replace(run.checkpoint)
