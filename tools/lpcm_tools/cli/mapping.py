"""map, view, poses and eval."""

import math
import re
from pathlib import Path
from typing import Annotated

import typer

from lpcm_core.errors import LpcmError

from ..progress import shown
from . import options as o
from .printing import plural, print_json, print_table, printable

app = typer.Typer()

Box = Annotated[
    str | None, o.text_option("X0,Y0,X1,Y1", "Only points in this box, in metres. Six numbers bound z too.")
]
Seconds = Annotated[
    str | None, typer.Option("--time", metavar="A:B", help="Only scans so many seconds from the start.")
]
MapPoses = Annotated[str | None, typer.Option("--poses", metavar="SOURCE", help="A KITTI or TUM file, or 'estimate'.")]
Caption = Annotated[str, o.text_option("TEXT", "A line under the picture, such as the data's credit.")]


def _numbers(text: str | None, option: str, unit: str) -> tuple[float, ...] | None:
    try:
        return (
            tuple(float(word.removesuffix(unit)) for word in re.split(r"[,\s]+", text.strip(" ,[]()")))
            if text
            else None
        )
    except ValueError as fault:
        raise LpcmError(f"{option} takes numbers, not {text!r}") from fault


def _seconds(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    start, colon, end = text.partition(":")
    if not colon:
        raise LpcmError(f"--time takes a range of seconds such as 10:25.5, not {text!r}")
    return (_numbers(start, "--time", "s") or [0])[0], (_numbers(end, "--time", "s") or [math.inf])[0]


@app.command("map")
def map_command(
    file: o.File,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="PATH", help="A .ply, .pcd, .laz or .npy.")
    ] = None,
    bbox: Box = None,
    frames: o.Frames = None,
    time: Seconds = None,
    voxel: Annotated[float | None, o.length_option("Keep one point in each voxel of this size.")] = None,
    min_distance: Annotated[float | None, o.length_option("Keep points at least this far apart.")] = None,
    share: Annotated[float | None, typer.Option(min=0, max=1, help="Keep this share of the points, at random.")] = None,
    deskew: Annotated[bool, typer.Option("--deskew", help="Undo the motion within each scan, by point times.")] = False,
    poses: MapPoses = None,
    classify: Annotated[bool, typer.Option("--classify", help="Add a LAS class code to each point.")] = False,
    weights: Annotated[str | None, o.text_option("FILE", "A segmenter from `lpcm train`.")] = None,
    dtm: Annotated[str | None, o.text_option("TIFF", "Write the terrain's height.")] = None,
    dsm: Annotated[str | None, o.text_option("TIFF", "Write the surface's height.")] = None,
    chm: Annotated[str | None, o.text_option("TIFF", "Write the surface's height above the terrain.")] = None,
    cell: Annotated[float | None, o.length_option("The rasters' cell size; 50cm by default.")] = None,
    fields: o.Fields = None,
    track: o.TrackName = None,
    workers: o.Workers = None,
    force: o.Force = False,
) -> None:
    """Merge posed scans into one cloud, or into height rasters."""
    from ..maps import Selection, Thinning, write_map

    rasters = {name: path for name, path in {"dtm": dtm, "dsm": dsm, "chm": chm}.items() if path}
    count = write_map(
        file,
        output,
        Selection(_numbers(bbox, "--bbox", "m"), frames, _seconds(time), poses, deskew),
        Thinning(voxel, min_distance, share),
        rasters=rasters,
        cell=cell or 0.5,
        classify=classify,
        weights=weights,
        fields=o.names(fields),
        track=track,
        force=force,
        workers=workers,
        progress=shown,
    )
    print(f"{plural(count, 'point')} in {printable(', '.join(filter(None, [output, *rasters.values()])))}")


@app.command()
def view(
    file: o.File,
    output: Annotated[str, typer.Option("--output", "-o", parser=o.png, metavar="PNG", help="Where to write.")],
    scan: Annotated[int | None, typer.Option(metavar="N", help="Show this scan's insides, not the map.")] = None,
    bbox: Box = None,
    frames: o.Frames = None,
    time: Seconds = None,
    poses: MapPoses = None,
    caption: Caption = "",
    track: o.TrackName = None,
    force: o.Force = False,
) -> None:
    """Draw a PNG of the map from above, or of one scan's range image, segments, prediction and bits."""
    from lpcm_core.reader import Reader

    from .. import pictures
    from ..files.staging import staged_file
    from ..maps import Selection

    with Reader(file, fields=(), track=track) as reader, staged_file(output, force, [file]) as path:
        if scan is None:
            pictures.draw_map(
                reader, path, Selection(_numbers(bbox, "--bbox", "m"), frames, _seconds(time), poses), caption, shown
            )
        else:
            pictures.draw_scan(reader, scan, path, caption)


@app.command()
def poses(
    file: o.File,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="PATH", help="Standard output by default.")
    ] = None,
    format: Annotated[str | None, o.text_option("NAME", "kitti or tum. A path that ends in .tum chooses tum.")] = None,
    track: o.TrackName = None,
    force: o.Force = False,
) -> None:
    """Write the poses, world from sensor, as a KITTI or TUM file."""
    from lpcm_core.reader import Reader

    from ..files.poses import pose_lines
    from ..files.staging import staged_file

    format = (format or ("tum" if Path(output or "").suffix == ".tum" else "kitti")).lower()
    if format not in ("kitti", "tum"):
        raise LpcmError(f"poses are written as kitti or tum, not {format!r}")
    with Reader(file, track=track) as reader:
        text = "".join(f"{line}\n" for line in pose_lines(reader.poses, reader.stamps_ns, format == "tum"))
    if output is None:
        print(text, end="")
        return
    with staged_file(output, force, [file]) as path:
        path.write_text(text)


@app.command("eval")
def eval_command(
    original: Annotated[str, typer.Argument(metavar="ORIGINAL", help="Any input, or an LPCM file.")],
    decoded: Annotated[str, typer.Argument(metavar="DECODED", help="Likewise.")],
    peak: Annotated[float | None, o.length_option("For PSNR; by default the largest scan's diagonal.")] = None,
    kernel: Annotated[float | None, o.length_option("The entropy's Gaussian kernel; 5cm by default.")] = None,
    track: o.TrackName = None,
    json: o.Json = False,
) -> None:
    """Measure how far decoded scans lie from their originals."""
    from ..evaluation import evaluate

    result = evaluate(original, decoded, peak=peak, kernel=kernel or 0.05, track=track)
    if json:
        print_json(result)
        return
    mm = lambda length: "none: the counts differ" if length is None else f"{1000 * length:.4f} mm"  # noqa: E731
    db = lambda level: f"{'infinite' if level is None else f'{level:.2f} dB'} (peak {result.peak:.4g} m)"  # noqa: E731
    entropies = f"{result.original_entropy:.4f} and {result.decoded_entropy:.4f} (kernel {100 * result.kernel:g} cm)"
    rows = [
        ("points", f"{result.original_points:,} and {result.decoded_points:,}, in {plural(result.scans, 'scan')}"),
        ("max error, in order", mm(result.max_error)),
        ("RMS error, in order", mm(result.rms_error)),
        ("max nearest distance", mm(result.max_nearest)),
        ("symmetric nearest distance", mm(result.symmetric_nearest)),
        ("D1 PSNR", db(result.d1_psnr_db)),
        ("D2 PSNR", db(result.d2_psnr_db)),
        ("Renyi entropy", f"nats {entropies}"),
    ]
    print_table(rows)
