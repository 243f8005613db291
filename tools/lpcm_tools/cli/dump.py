"""lpcm dump."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from . import options as o
from .printing import print_json, printable

if TYPE_CHECKING:
    from ..dumping import Entry

DAMAGED = 3  # the exit status


def command(
    file: o.File,
    type: Annotated[str | None, o.text_option("TYPES", "Only these records, such as frame,index.")] = None,
    frames: o.Frames = None,
    track: o.TrackName = None,
    offset: Annotated[
        int | None, typer.Option(min=0, metavar="BYTE", help="Only the record that holds this byte.")
    ] = None,
    hex: Annotated[bool, typer.Option("--hex", help="Add each record's bytes.")] = False,
    planes: Annotated[str | None, o.text_option("NPZ", "Save the planes and guides of the one frame chosen.")] = None,
    json: o.Json = False,
    force: o.Force = False,
) -> int:
    """Show every record, of a damaged file too. Exits 3 if there is damage."""
    from .. import dumping

    if planes:
        print("\n".join(dumping.save_planes(file, track, frames, planes, force)))
        return 0
    entries = dumping.entries(file, dumping.Filter(o.names(type), frames, track, offset), hex)
    is_damaged = False
    for entry in _printed_as_json(entries) if json else entries:
        is_damaged |= "fault" in entry
        if not json:
            print("\n".join(map(printable, dumping.lines_of(entry))))
    return DAMAGED if is_damaged else 0


def _printed_as_json(entries: Iterable[Entry]) -> Iterable[Entry]:
    """Print one JSON list as its entries come, since a file may have millions."""
    is_first = True
    for entry in entries:
        print("[" if is_first else ",", end="")
        print_json(entry)
        is_first = False
        yield entry
    print("[]" if is_first else "]")
