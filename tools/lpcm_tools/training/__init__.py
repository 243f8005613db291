"""Trains the networks with torch, and exports their integer weights. Nothing else in LPCM needs torch."""

from collections.abc import Sequence
from pathlib import Path

from lpcm_core.errors import LpcmError, missing_extra
from lpcm_core.kit.weights import read_weights, weights_file
from lpcm_core.storage import is_url
from lpcm_plugins.networks.weights import shipped

from ..files.staging import check_free, staged_file

NETWORKS = ("range", "field", "voxel-flow", "segmenter")
FRESH, SHIPPED = "fresh", "shipped"


def train(
    network: str,
    inputs: Sequence[str],
    output: str,
    *,
    steps: int = 2000,
    start: str = SHIPPED,
    width: float = 1.0,
    seed: int = 0,
    device: str = "cpu",
    held_out: Sequence[str] = (),
    force: bool = False,
) -> dict[str, float]:
    """Train one network, or go on from OUTPUT.checkpoint. Returns its scores on `held_out`, or else on `inputs`."""
    if network not in NETWORKS:
        raise LpcmError(f"there is no network {network!r}; choose from {', '.join(NETWORKS)}")
    check_free(output, force, inputs)
    weights = _start_weights(network, start)
    with missing_extra("train"):
        from .coder import CoderTask
        from .flow import FlowTask
        from .loop import Run, Task, optimise
        from .segmenter import SegmenterTask
    image_tasks: dict[str, Task] = {"voxel-flow": FlowTask(), "segmenter": SegmenterTask()}
    task = image_tasks.get(network) or CoderTask(network)
    model = task.fresh(width, seed) if weights is None else task.loaded(weights)
    examples = task.examples(inputs, seed)
    checkpoint = Path(f"{Path(output).name if is_url(output) else output}.checkpoint")
    recipe = repr((network, list(inputs), steps, start, width, seed))
    optimise(task, model, examples, Run(steps, seed, device, weights is None, checkpoint, recipe))
    with staged_file(output, force) as path:
        path.write_bytes(weights_file(network, task.exported(model)))
    checkpoint.unlink(missing_ok=True)
    return task.scores(model, task.examples(held_out, seed) if held_out else examples)


def _start_weights(network: str, start: str) -> bytes | None:
    """None for a fresh network."""
    if start == FRESH:
        return None
    if start == SHIPPED:
        return shipped(network)
    name, weights = read_weights(start)
    if name != network:
        raise LpcmError(f"{start} holds the {name} network, not the {network} one")
    return weights
