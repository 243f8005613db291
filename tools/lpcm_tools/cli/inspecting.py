"""info, ls, dump and plugins."""

from typing import TYPE_CHECKING, Annotated

import typer

from . import options as o
from .printing import note, plural, print_json, print_table, printable, size_text, track_label

if TYPE_CHECKING:
    from ..summary import TrackSummary

app = typer.Typer()
plugins = typer.Typer()
app.add_typer(plugins, name="plugins")


def _print_track(track: TrackSummary) -> None:
    name = track_label(track.name)
    print(f"\ntrack {name}: {plural(track.scans, 'scan')}, {plural(track.points, 'point')}")
    bound = f"within {1000 * track.max_error_m:g} mm" if track.max_error_m else "lossless"
    facts = [
        ("size", f"{size_text(track.bytes)}, {8 * track.bytes / max(track.points, 1):.2f} bpp"),
        ("error", bound + ", reordered" * track.reordered),
        ("source", track.format),
        ("frame", track.frame[:100]),
        ("poses", f"{track.posed} of {track.scans}" + f", {track.estimated} estimated" * bool(track.estimated)),
        ("duration", "" if track.seconds is None else f"{track.seconds:.1f} s"),
        ("fields", ", ".join(track.fields)),
        *(("layout", f"{name}: {count / track.sampled_points:.1%} of points") for name, count in track.layouts.items()),
        ("coding", ", ".join(track.plugins)),
    ]
    print_table([fact for fact in facts if fact[1]], "  ")
    sampled = f" ({track.sampled_scans} scans)" * (track.sampled_scans < track.scans)
    rows = [
        (name, f"{size:,}", f"{8 * size / max(track.sampled_points, 1):.3f}") for name, size in track.streams.items()
    ]
    print()
    print_table([(f"stream{sampled}", "bytes", "bpp"), *rows], "  ")


@app.command()
def info(file: o.File, json: o.Json = False) -> None:
    """Show a file's tracks, the sensors that were found, and its bytes by stream."""
    from ..summary import summarise

    summary = summarise(file)
    if json:
        print_json(summary)
        return
    print(f"{printable(file)}: format version {summary.version}, {summary.bytes:,} bytes")
    sizes = f"{size_text(summary.attachment_bytes)} stored in {size_text(summary.attachment_stored_bytes)}"
    print(f"{plural(summary.attachments, 'attachment')}: {sizes}")
    rest = summary.bytes - summary.attachment_stored_bytes - sum(track.bytes for track in summary.tracks)
    print(f"sensor models, weights and tables: {size_text(rest)}")
    for track in summary.tracks:
        _print_track(track)


@app.command()
def ls(file: o.File, json: o.Json = False) -> None:
    """List the stored paths, whether each comes back byte for byte, and the topics of each recording."""
    from ..listing import list_paths

    paths = list_paths(file)
    if json:
        print_json(
            [
                {name: value for name, value in vars(each).items() if value is not None or name == "size"}
                for each in paths
            ]
        )
        return
    width = max((len(f"{each.size or 0:,}") for each in paths), default=0)
    for each in paths:
        size = "?" if each.size is None else f"{each.size:,}"
        link = f" -> {each.link}" if each.link else ""
        print(f"{size:>{width}}  {'exact' if each.exact else '     '}  {printable(each.path + link)}")
        rows = [(topic.name, topic.type, f"{topic.count:,}") for topic in each.topics or ()]
        print_table(rows, " " * (width + 11))


@app.command()
def dump(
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
    damaged, opening = False, "["
    for entry in dumping.entries(file, dumping.Filter(o.names(type), frames, track, offset), hex):
        damaged |= "fault" in entry
        if json:
            print(opening, end="")
            print_json(entry)
            opening = ","
        else:
            print("\n".join(map(printable, dumping.lines_of(entry))))
    if json:
        print("]" if opening == "," else "[]")
    return 3 * damaged


@plugins.command()
def check(name: Annotated[str, typer.Argument(metavar="NAME", help="A plugin's id, with any parameters.")]) -> int:
    """Test every plugin of an id against its contract."""
    from ..checking import check_plugin

    failed = False
    for kind, test, fault in check_plugin(name):
        print(
            f"{'FAIL' if fault else 'ok  '} {kind} {printable(name)}: {test}" + f": {printable(fault)}" * bool(fault),
            flush=True,
        )
        failed |= bool(fault)
    return int(failed)


@plugins.callback(invoke_without_command=True)
def list_plugins(context: typer.Context, json: o.Json = False) -> None:
    """List the installed plugins, or check one."""
    from lpcm_core.registry import registry

    if context.invoked_subcommand:
        return
    rows = [(plugin.kind, plugin.id, plugin.version, plugin.summary) for plugin in registry().plugins()]
    if json:
        print_json([dict(zip(("kind", "id", "version", "summary"), row)) for row in rows])
    else:
        print_table([("kind", "id", "version", "summary"), *rows])
    for name, fault in registry().failures.items():
        note(f"lpcm: the entry point {printable(name)} failed to load: {printable(fault)}")
