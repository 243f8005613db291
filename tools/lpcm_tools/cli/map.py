"""lpcm map."""

from typing import Annotated

import typer

from ..progress import shown
from . import options as o
from . import places
from .printing import plural, printable


def command(
    file: o.File,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="PATH", help="A .ply, .pcd, .laz or .npy.")
    ] = None,
    bbox: places.Box = None,
    frames: o.Frames = None,
    time: places.Seconds = None,
    voxel: Annotated[float | None, o.length_option("Keep one point in each voxel of this size.")] = None,
    min_distance: Annotated[float | None, o.length_option("Keep points at least this far apart.")] = None,
    share: Annotated[float | None, typer.Option(min=0, max=1, help="Keep this share of the points, at random.")] = None,
    deskew: Annotated[bool, typer.Option("--deskew", help="Undo the motion within each scan, by point times.")] = False,
    poses: places.MapPoses = None,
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
    from ..maps import Thinning, write_map

    rasters = {name: path for name, path in {"dtm": dtm, "dsm": dsm, "chm": chm}.items() if path}
    count = write_map(
        file,
        output,
        places.selection(bbox, frames, time, poses, deskew),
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
    written = ", ".join(path for path in (output, *rasters.values()) if path)
    print(f"{plural(count, 'point')} in {printable(written)}")
