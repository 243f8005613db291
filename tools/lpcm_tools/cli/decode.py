"""lpcm decode."""

import time
from typing import Annotated

from ..progress import shown
from . import options as o
from .printing import plural, printable


def command(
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
    restored = plural(count, "scan") if count else "the files are"
    print(f"{restored} in the folder {printable(output)}, {time.perf_counter() - start:.1f} s")
