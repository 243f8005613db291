"""bench, train and conformance."""

import shlex
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from lpcm_core.errors import LpcmError

from . import options as o
from .printing import note, plural, print_json, print_table, printable

app = typer.Typer()


PLOTTED_BOUNDS_M = (0, 0.002, 0.005, 0.01, 0.02)


@app.command()
def bench(
    input: o.Input,
    preset: Annotated[
        list[str] | None, o.text_option("NAME", "May be repeated. By default all, or fast with a plugin.")
    ] = None,
    max_error: Annotated[float | None, o.length_option("How far a point may move. Lossless by default.")] = None,
    fields: o.Fields = None,
    reorder: Annotated[bool, typer.Option("--reorder", help="Give up the order of the points.")] = False,
    scans: Annotated[int, typer.Option(min=1, metavar="N", help="How many of the first scans to use.")] = 16,
    coder: Annotated[str | None, o.text_option("PLUGIN", "Replaces the preset's coder.")] = None,
    intra: Annotated[str | None, o.text_option("PLUGINS", "Replaces its intra predictors.")] = None,
    inter: Annotated[str | None, o.text_option("PLUGINS", "Replaces its inter predictors.")] = None,
    poses: o.Poses = None,
    track: o.TrackName = None,
    workers: Annotated[int, typer.Option(min=1, metavar="N", help="LPCM's threads. The peers use one.")] = 1,
    paper: Annotated[bool, typer.Option("--paper", help="Run the published scheme's experiments.")] = False,
    calls: Annotated[bool, typer.Option("--calls", help="Time every command and API call.")] = False,
    plot: Annotated[
        str | None,
        typer.Option(parser=o.png, metavar="PNG", help="Draw rate against distortion, and size against speed."),
    ] = None,
    caption: Annotated[str, o.text_option("TEXT", "A line under the plot, such as the data's credit.")] = "",
    json: o.Json = False,
    force: o.Force = False,
) -> None:
    """Measure size and time beside LAZ, Draco, pcodec and zstd, in one run."""
    from lpcm_core.settings import PRESETS

    from ..bench import calls as call_times
    from ..bench.measuring import compare, sample_scans
    from ..bench.paper import EXPERIMENTS
    from ..files.staging import check_free, staged_file

    sample = sample_scans(input, scans, o.names(fields), track, poses)
    if paper or calls:
        runs = [(each, sample) for each in EXPERIMENTS] * paper + [
            (call_times.api_times, sample),
            (call_times.command_times, input),
        ] * calls
        _print_experiments(runs, json)
        return
    if plot:
        check_free(plot, force)
    presets = preset or (["fast"] if coder or intra or inter else list(PRESETS))
    options = {"workers": workers, "reorder": reorder, "coder": coder, "intra": intra, "inter": inter}
    rows = list(compare(sample, presets, PLOTTED_BOUNDS_M if plot else [max_error or 0.0], **options))
    if plot:
        from ..pictures import draw_benchmark

        with staged_file(plot, force) as path:
            draw_benchmark(rows, path, caption)
    if json:
        print_json(rows)
        return
    note(f"{plural(len(sample), 'scan')} in memory; times are for one scan, after the sensor's fit")
    head = ("codec", "keeps", "bpp", "ratio", "max error mm", "encode ms", "decode ms")
    numbers = [
        (
            r.codec,
            r.keeps,
            f"{r.bpp:.2f}",
            f"{r.ratio:.1f}",
            f"{r.max_error_mm:.3f}",
            f"{r.encode_ms:.1f}",
            f"{r.decode_ms:.1f}",
        )
        for r in rows
    ]
    print_table([head, *numbers])


def _print_experiments(runs: Sequence[tuple[Any, Any]], json: bool) -> None:
    if json:
        print_json({experiment.__name__: list(experiment(argument)) for experiment, argument in runs})
    for experiment, argument in () if json else runs:
        print(f"\n{experiment.__doc__}")
        print_table(experiment(argument))


@app.command()
def train(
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


@app.command()
def conformance(
    decoder: Annotated[
        str | None, o.text_option("COMMAND", "With {input} and {output} in it. LPCM's own by default.")
    ] = None,
    profile: Annotated[str, o.text_option("NAME", "baseline or full.")] = "full",
    only: Annotated[str, o.text_option("TEXT", "Only the streams with this in their names.")] = "",
    timeout: Annotated[float, typer.Option(min=0, metavar="SECONDS", help="For one stream.")] = 120,
    junit: Annotated[str | None, o.text_option("XML", "Also write a JUnit report.")] = None,
    workers: o.Workers = None,
    json: o.Json = False,
    force: o.Force = False,
) -> int:
    """Run a decoder on the conformance streams. Exits 1 if any fails."""
    from lpcm_conformance import reports, run_streams
    from lpcm_core.workers import cores

    from ..files.staging import check_free, staged_file

    if junit:
        check_free(junit, force)
    own = f"{shlex.quote(sys.executable)} -m lpcm_tools.conforming {{input}} {{output}}"
    results = []
    try:
        for result in run_streams(decoder or own, profile, only, timeout, workers or cores()):
            results.append(result)
            if not json:
                print(
                    printable(f"FAIL {result.stream}: {result.fault}" if result.fault else f"ok   {result.stream}"),
                    flush=True,
                )
    except ValueError as fault:
        raise LpcmError(str(fault)) from fault
    features, passed = reports.by_feature(results), sum(not result.fault for result in results)
    if junit:
        with staged_file(junit, force) as path:
            path.write_bytes(reports.junit(results))
    if json:
        print_json({"streams": results, "features": features})
    else:
        print()
        print_table((name, f"{good} of {count}") for name, (good, count) in features.items())
        print(f"\n{passed} of {len(results)} streams pass")
    return int(passed < len(results))
