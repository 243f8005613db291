"""lpcm view."""

from typing import Annotated

import typer

from ..progress import shown
from . import options as o
from . import places


def command(
    file: o.File,
    output: Annotated[str, typer.Option("--output", "-o", parser=o.png, metavar="PNG", help="Where to write.")],
    scan: Annotated[int | None, typer.Option(metavar="N", help="Show this scan's insides, not the map.")] = None,
    bbox: places.Box = None,
    frames: o.Frames = None,
    time: places.Seconds = None,
    poses: places.MapPoses = None,
    caption: o.Caption = "",
    track: o.TrackName = None,
    force: o.Force = False,
) -> None:
    """Draw a PNG of the map from above, or of one scan's range image, segments, prediction and bits."""
    from lpcm_core.reader import Reader

    from .. import pictures
    from ..files.staging import staged_file

    with Reader(file, fields=(), track=track) as reader, staged_file(output, force, [file]) as path:
        if scan is None:
            pictures.draw_map(reader, path, places.selection(bbox, frames, time, poses), caption, shown)
        else:
            pictures.draw_scan(reader, scan, path, caption)
