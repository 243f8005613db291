"""info, dump and plugins."""

from typing import TYPE_CHECKING

import typer

from . import options as o
from .printing import note, plural, print_json, print_table, printable, size_text

if TYPE_CHECKING:
    from ..summary import TrackSummary

app = typer.Typer()
plugins = typer.Typer()
app.add_typer(plugins, name="plugins")


def _print_track(track: "TrackSummary") -> None:
    print(f"\ntrack {printable(repr(track.name))}: {plural(track.scans, 'scan')}, {plural(track.points, 'point')}")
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
