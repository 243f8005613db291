"""lpcm train."""

from typing import Annotated

import typer

from . import options as o
from .printing import print_json, print_table


def command(
    network: Annotated[str, typer.Argument(metavar="NETWORK", help="range, field, voxel-flow or segmenter.")],
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT...", help="Scans to learn from.")],
    output: o.Output,
    steps: Annotated[int, typer.Option(min=0, metavar="N", help="Steps of the optimiser.")] = 2000,
    start: Annotated[str, o.text_option("WEIGHTS", "'shipped', 'fresh', or a weights file.")] = "shipped",
    width: Annotated[float, typer.Option(min=0.1, max=3, help="Scales the layers of a fresh network.")] = 1.0,
    seed: Annotated[int, typer.Option(min=0, metavar="N")] = 0,
    device: Annotated[str, o.text_option("NAME", "torch's name for it, such as cuda.")] = "cpu",
    held_out: Annotated[list[str] | None, o.text_option("INPUT", "Scans to score on. May be repeated.")] = None,
    json: o.Json = False,
    force: o.Force = False,
) -> None:
    """Train or fine-tune a network for `encode --weights`. The same command resumes a run that was stopped."""
    from .. import training

    scores = training.train(
        network,
        inputs,
        output,
        steps=steps,
        start=start,
        width=width,
        seed=seed,
        device=device,
        held_out=held_out or (),
        force=force,
    )
    if json:
        print_json(scores)
    else:
        print_table((name, f"{score:.4f}") for name, score in scores.items())
