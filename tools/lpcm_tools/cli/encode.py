"""lpcm encode."""

import time
from typing import Annotated

import typer

from ..files.staging import STANDARD_OUTPUT
from ..progress import shown
from . import options as o
from .printing import plural, print_json, results_beside, size_text
from .reports import failure_as_json, print_sizes, verdict_of


def command(
    input: o.Input,
    output: o.Output,
    preset: Annotated[str, o.text_option("NAME", "fast, best or paper.")] = "fast",
    max_error: o.MaxError = None,
    fields: o.Fields = None,
    scans_only: o.ScansOnly = False,
    reorder: o.Reorder = False,
    poses: o.Poses = None,
    track: o.TrackNames = None,
    bin_fields: o.BinFields = None,
    attach: o.Attach = None,
    exclude: o.Exclude = None,
    strict: Annotated[bool, typer.Option("--strict", help="Stop at a file that is broken or has no scans.")] = False,
    verify: Annotated[
        bool, typer.Option("--verify", help="Also restore it all, and compare it with the input.")
    ] = False,
    layout: Annotated[str | None, o.text_option("PLUGIN", "Replaces the preset's layout.")] = None,
    intra: Annotated[str | None, o.text_option("PLUGINS", "Predictors for I-frames, or 'none'.")] = None,
    inter: Annotated[str | None, o.text_option("PLUGINS", "Predictors for other frames, or 'none'.")] = None,
    coder: Annotated[str | None, o.text_option("PLUGIN", "Such as zstd:level=19.")] = None,
    gop: Annotated[int | None, typer.Option(metavar="N", help="Scans in a GOP.")] = None,
    gop_shape: Annotated[str | None, o.text_option("SHAPE", "ibp, ibi or low-delay.")] = None,
    weights: Annotated[list[str] | None, o.text_option("FILE", "Weights from `lpcm train`. May be repeated.")] = None,
    workers: o.Workers = None,
    cluster: o.Cluster = None,
    force: o.Force = False,
    json: o.Json = False,
) -> None:
    """Store a scan, a bag or a folder in one LPCM file. `-o -` is standard output."""
    start = time.perf_counter()
    from .. import encoding
    from ..storing.wishes import Wishes

    wishes = Wishes(scans_only, poses, track, bin_fields, reorder, tuple(attach or ()), tuple(exclude or ()), strict)
    plugins = {"layout": layout, "intra": intra, "inter": inter, "coder": coder, "weights": weights}
    is_piped = output == STANDARD_OUTPUT
    with failure_as_json(json and not is_piped), o.executor_at(cluster, workers) as (executor, workers):
        done = encoding.store(
            input,
            output,
            wishes,
            force=force,
            verify=verify,
            executor=executor,
            progress=shown,
            preset=preset,
            max_error=max_error,
            fields=o.names(fields),
            gop=gop,
            gop_shape=gop_shape,
            workers=workers,
            **plugins,
        )
    seconds = time.perf_counter() - start
    with results_beside(output):
        if json:
            print_json({"ok": True, **vars(done), "seconds": seconds})
            return
        if is_piped:
            print(f"{plural(done.scans, 'scan')}, {size_text(done.bytes_read)}, {seconds:.1f} s")
        else:
            print_sizes(output, done.bytes_read, seconds)
        if done.verification:
            print(verdict_of(done.verification, input, wishes, max_error, fields))
