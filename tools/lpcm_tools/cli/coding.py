"""encode, decode, verify, recover and demo."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lpcm_core.errors import LpcmError
from lpcm_core.storage import without_query

from ..files.staging import STANDARD_OUTPUT
from ..progress import shown
from . import options as o
from .printing import note, plural, print_json, printable, results_beside, size_text, track_label

if TYPE_CHECKING:
    from ..storing.wishes import Wishes
    from ..verifying import Verification

app = typer.Typer()

LISTED_TRACKS = 20  # in the report of `encode`


def _report(file: str | Path, original: int, seconds: float) -> None:
    from ..summary import summarise

    summary = summarise(file, sampled_gops=0)
    for track in summary.tracks[:LISTED_TRACKS] if len(summary.tracks) + bool(summary.attachments) > 1 else ():
        note(f"track {track_label(track.name)}: {plural(track.scans, 'scan')}, {size_text(track.bytes)}")
    if len(summary.tracks) > LISTED_TRACKS:
        note(f"and {plural(len(summary.tracks) - LISTED_TRACKS, 'more track')}")
    if summary.attachments:
        sizes = f"{size_text(summary.attachment_bytes)} to {size_text(summary.attachment_stored_bytes)}"
        note(f"{plural(summary.attachments, 'attachment')}: {sizes}")
    scans = plural(sum(track.scans for track in summary.tracks), "scan")
    rate = (
        f"{8 * (summary.bytes - summary.attachment_stored_bytes) / summary.points:.2f} bpp, " if summary.points else ""
    )
    sizes = f"{size_text(original)} to {size_text(summary.bytes)}, ratio {original / summary.bytes:.1f}"
    print(f"{scans}, {sizes}, {rate}{seconds:.1f} s")


def _verdict(
    found: Verification, against: str | None, wishes: Wishes, max_error: float | None, fields: str | None
) -> str:
    verdict = f"ok: {plural(found.scans, 'scan')}"
    if not found.against:
        return verdict
    losses = {
        f"moves of up to {1000 * (max_error or 0):g} mm": max_error,
        f"fields other than {fields}": fields,
        "the order of the points": wishes.reorder,
        "other tracks": wishes.tracks is not None,
        "what is no scan": not wishes.keeps_all,
        f"paths that match {', '.join(wishes.exclude)}": wishes.exclude,
        f"all but the scans and messages of {plural(len(found.against.rewritten), 'file')}": found.against.rewritten,
    }
    verdict += f", and all of {without_query(against)} is in the file"
    if lost := [loss for loss, is_given_up in losses.items() if is_given_up]:
        verdict += f", except: {'; '.join(lost)}"
    if count := len(found.against.recompressed):
        verdict += f". {plural(count, 'file')} will keep the same content, perhaps in other bytes"
    return printable(verdict)


@contextmanager
def _failure_as_json(json: bool) -> Iterator[None]:
    """A script that asked for JSON gets it in either case."""
    try:
        yield
    except (LpcmError, OSError) as fault:
        if json:
            print_json({"ok": False, "error": str(fault)})
        raise


@app.command()
def encode(
    input: o.Input,
    output: o.Output,
    preset: Annotated[str, o.text_option("NAME", "fast, best or paper.")] = "fast",
    max_error: Annotated[float | None, o.length_option("How far a point may move. Lossless by default.")] = None,
    fields: o.Fields = None,
    scans_only: o.ScansOnly = False,
    reorder: Annotated[bool, typer.Option("--reorder", help="Give up the order of the points.")] = False,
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
    with _failure_as_json(json and not is_piped), o.executor_at(cluster, workers) as (executor, workers):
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
            _report(output, done.bytes_read, seconds)
        if done.verification:
            print(_verdict(done.verification, input, wishes, max_error, fields))


@app.command()
def decode(
    file: o.File,
    output: o.Output,
    format: Annotated[
        str | None, o.text_option("NAME", "Convert the scans: npy, pcd, ply, bin, las, laz, bag, mcap.")
    ] = None,
    frames: o.Frames = None,
    track: o.TrackNames = None,
    fields: o.Fields = None,
    max_error: Annotated[float | None, o.length_option("How far a conversion may move a point.")] = None,
    workers: o.Workers = None,
    cluster: o.Cluster = None,
    force: o.Force = False,
) -> None:
    """Restore what was stored into a folder, or convert its scans."""
    start = time.perf_counter()
    from .. import decoding

    with o.executor_at(cluster, workers) as (executor, workers):
        count = decoding.decode(
            file,
            output,
            format=format,
            frames=frames,
            track=track,
            fields=o.names(fields),
            max_error=max_error or 0.0,
            force=force,
            workers=workers,
            executor=executor,
            progress=shown,
        )
    print(f"{plural(count, 'scan')} in the folder {printable(output)}, {time.perf_counter() - start:.1f} s")


@app.command()
def verify(
    file: o.File,
    against: Annotated[str | None, o.text_option("INPUT", "Also check that all of this is in the file.")] = None,
    max_error: Annotated[float | None, o.length_option("How far a point may have moved.")] = None,
    reorder: Annotated[bool, typer.Option("--reorder", help="The order of the points may differ.")] = False,
    scans_only: o.ScansOnly = False,
    fields: o.Fields = None,
    track: o.TrackNames = None,
    bin_fields: o.BinFields = None,
    attach: o.Attach = None,
    exclude: o.Exclude = None,
    workers: o.Workers = None,
    cluster: o.Cluster = None,
    json: o.Json = False,
) -> None:
    """Restore every file into a hash. With --against, repeat the options that gave something up."""
    from .. import verifying
    from ..storing.wishes import Wishes

    wishes = Wishes(scans_only, None, track, bin_fields, reorder, tuple(attach or ()), tuple(exclude or ()))
    with _failure_as_json(json), o.executor_at(cluster, workers) as (executor, workers):
        found = verifying.check(
            file,
            against,
            wishes,
            max_error=max_error or 0.0,
            fields=o.names(fields),
            workers=workers,
            executor=executor,
            progress=shown,
        )
    if json:
        print_json({"ok": True, **vars(found)})
    else:
        print(_verdict(found, against, wishes, max_error, fields))


@app.command()
def recover(file: o.File, output: o.Output, json: o.Json = False, force: o.Force = False) -> int:
    """Save what is whole in a cut or damaged file. Exits 0 if all was saved, 3 if part was, 1 if nothing was."""
    from .. import recovering

    recovery = recovering.recover(file, output, force=force, progress=shown)
    with results_beside(output):
        if json:
            print_json(recovery)
        else:
            for line in recovery.damage:
                note(line)
            print(f"saved {plural(recovery.saved_scans, 'scan')}")
            for name, numbers in recovery.lost_scans.items():
                print(f"lost from track {printable(repr(name))}: scans {', '.join(map(str, numbers))}")
            for path in recovery.lost_attachments:
                print(f"lost, or kept only in part: {printable(path)}")
            if not recovery.end_known:
                print("the file's index is missing: whatever followed its last whole record is lost")
    return 0 if recovery.complete else 3


@app.command()
def demo(
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="DIR", help="Keep the files here.")] = None,
    scans: Annotated[int, typer.Option(min=1, metavar="N", help="Scans to simulate.")] = 16,
    force: o.Force = False,
) -> None:
    """Encode, decode and check a simulated drive."""
    from ..demo import STORED, run_demo
    from ..files.staging import check_free, staged_folder

    if output:
        check_free(f"{output.rstrip('/')}/{STORED}", force)
    start = time.perf_counter()
    note(f"Simulating {plural(scans, 'scan')} of a 64-laser sensor in a street. This data is synthetic.")
    with staged_folder(output, force) if output else tempfile.TemporaryDirectory() as folder:
        size, exact = run_demo(Path(folder), scans, shown)
        if not exact:
            raise LpcmError("the restored drive differs from the original")
        _report(Path(folder, STORED), size, time.perf_counter() - start)
    print("The synthetic drive came back byte for byte. For your own scans, the command is `encode`.")
