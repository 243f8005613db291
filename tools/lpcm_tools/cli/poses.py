"""lpcm poses."""

from pathlib import Path
from typing import Annotated

import typer

from lpcm_core.errors import LpcmError

from . import options as o


def command(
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
