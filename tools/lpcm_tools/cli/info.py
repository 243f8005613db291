"""lpcm info."""

from typing import TYPE_CHECKING

from . import options as o
from .printing import packets_row, plural, print_json, print_table, printable, size_text, track_label

if TYPE_CHECKING:
    from ..summary import TrackSummary

LONGEST_FRAME = 100  # characters; a CRS may have thousands
MOST_STREAMS = 12


def command(file: o.File, json: o.Json = False) -> None:
    """Show a file's tracks and packets, the sensors that were found, and its bytes by stream."""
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
    if summary.packets:
        print("\npackets, among the attachments:")
        print_table([packets_row(stream) for stream in summary.packets[:MOST_STREAMS]], indent="  ")
    if len(summary.packets) > MOST_STREAMS:
        print(f"  and {plural(len(summary.packets) - MOST_STREAMS, 'smaller stream')}")
    for track in summary.tracks:
        print(f"\ntrack {track_label(track.name)}: {plural(track.scans, 'scan')}, {plural(track.points, 'point')}")
        _print_facts(track)
        print()
        _print_streams(track)


def _print_facts(track: TrackSummary) -> None:
    error = f"within {1000 * track.max_error_m:g} mm" if track.max_error_m else "lossless"
    posed = f"{track.posed} of {track.scans}"
    facts = [
        ("size", f"{size_text(track.bytes)}, {8 * track.bytes / max(track.points, 1):.2f} bpp"),
        ("error", f"{error}, reordered" if track.reordered else error),
        ("source", track.format),
        ("frame", track.frame[:LONGEST_FRAME]),
        ("poses", f"{posed}, {track.estimated} estimated" if track.estimated else posed),
        ("duration", "" if track.seconds is None else f"{track.seconds:.1f} s"),
        ("fields", ", ".join(track.fields)),
        *(("layout", f"{name}: {count / track.sampled_points:.1%} of points") for name, count in track.layouts.items()),
        ("coding", ", ".join(track.plugins)),
    ]
    print_table([(name, text) for name, text in facts if text], indent="  ")


def _print_streams(track: TrackSummary) -> None:
    title = "stream" if track.sampled_scans == track.scans else f"stream ({track.sampled_scans} scans)"
    points = max(track.sampled_points, 1)
    rows = [(name, f"{size:,}", f"{8 * size / points:.3f}") for name, size in track.streams.items()]
    print_table([(title, "bytes", "bpp"), *rows], indent="  ")
