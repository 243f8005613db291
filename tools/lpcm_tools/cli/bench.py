"""lpcm bench."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple
from typing import TYPE_CHECKING, Annotated, Any

import typer

from . import options as o
from .printing import note, plural, print_json, print_table

if TYPE_CHECKING:
    from lpcm_core.scans import Scan

    from ..bench.measuring import Row

PLOTTED_BOUNDS_M = (0, 0.002, 0.005, 0.01, 0.02)
COLUMNS = ("codec", "keeps", "bpp", "ratio", "max error mm", "encode ms", "decode ms")
STAGE_COLUMNS = ("stage", "encode", "budget", "decode", "budget")

type Experiment = tuple[Callable[[Any], Iterable[Sequence[object]]], object]  # with its argument


def command(
    input: o.Input,
    preset: Annotated[
        list[str] | None, o.text_option("NAME", "May be repeated. By default all, or fast with a plugin.")
    ] = None,
    max_error: o.MaxError = None,
    fields: o.Fields = None,
    reorder: o.Reorder = False,
    scans: Annotated[int, typer.Option(min=1, metavar="N", help="How many of the first scans to use.")] = 16,
    coder: Annotated[str | None, o.text_option("PLUGIN", "Replaces the preset's coder.")] = None,
    intra: Annotated[str | None, o.text_option("PLUGINS", "Replaces its intra predictors.")] = None,
    inter: Annotated[str | None, o.text_option("PLUGINS", "Replaces its inter predictors.")] = None,
    poses: o.Poses = None,
    track: o.TrackName = None,
    workers: Annotated[int, typer.Option(min=1, metavar="N", help="LPCM's threads. The peers use one.")] = 1,
    paper: Annotated[bool, typer.Option("--paper", help="Run the published scheme's experiments.")] = False,
    calls: Annotated[bool, typer.Option("--calls", help="Time every command and API call.")] = False,
    profile: Annotated[bool, typer.Option("--profile", help="Time each stage, beside its budget.")] = False,
    plot: Annotated[
        str | None,
        typer.Option(parser=o.png, metavar="PNG", help="Draw rate against distortion, and size against speed."),
    ] = None,
    caption: o.Caption = "",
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
        runs: list[Experiment] = [(experiment, sample) for experiment in EXPERIMENTS] if paper else []
        if calls:
            runs += [(call_times.api_times, sample), (call_times.command_times, input)]
        _print_experiments(runs, json)
        return
    options = {"workers": workers, "reorder": reorder, "coder": coder, "intra": intra, "inter": inter}
    if profile:
        _print_stages(sample, preset or ["fast"], max_error or 0.0, options, json)
        return
    if plot:
        check_free(plot, force)
    presets = preset or (["fast"] if coder or intra or inter else list(PRESETS))
    rows = list(compare(sample, presets, PLOTTED_BOUNDS_M if plot else [max_error or 0.0], **options))
    if plot:
        from ..pictures import draw_benchmark

        with staged_file(plot, force) as path:
            draw_benchmark(rows, path, caption)
    if json:
        print_json(rows)
        return
    note(f"{plural(len(sample), 'scan')} in memory; times are for one scan, after the sensor's fit")
    print_table([COLUMNS, *map(_cells, rows)])


def _cells(row: Row) -> tuple[str, ...]:
    sizes = f"{row.bpp:.2f}", f"{row.ratio:.1f}"
    times = f"{row.encode_ms:.1f}", f"{row.decode_ms:.1f}"
    return row.codec, row.keeps, *sizes, f"{row.max_error_mm:.3f}", *times


def _print_stages(
    sample: Sequence[Scan], presets: Sequence[str], max_error: float, options: dict[str, Any], json: bool
) -> None:
    from ..bench.stages import TARGET, profile

    if len(presets) > 1:
        raise typer.BadParameter("--profile takes one --preset")
    rows = profile(sample, presets[0], max_error, **options)
    if json:
        print_json(rows)
        return
    note(f"nanoseconds a point; the budget is {TARGET[0]} times as fast as LAZ to encode, and {TARGET[1]} to decode")
    print_table([STAGE_COLUMNS, *((row.stage, *(f"{ns:.1f}" for ns in astuple(row)[1:])) for row in rows)])


def _print_experiments(runs: Sequence[Experiment], json: bool) -> None:
    if json:
        print_json({experiment.__name__: list(experiment(argument)) for experiment, argument in runs})
        return
    for experiment, argument in runs:
        print(f"\n{experiment.__doc__}")
        print_table(experiment(argument))
