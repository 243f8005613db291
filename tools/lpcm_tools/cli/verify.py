"""lpcm verify."""

from typing import Annotated

import typer

from ..progress import shown
from . import options as o
from .printing import print_json
from .reports import failure_as_json, verdict_of


def command(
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
    with failure_as_json(json), o.executor_at(cluster, workers) as (executor, workers):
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
        print(verdict_of(found, against, wishes, max_error, fields))
