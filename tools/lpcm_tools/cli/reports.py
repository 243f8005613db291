"""What `encode`, `verify` and `demo` say of a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from lpcm_core.errors import LpcmError
from lpcm_core.storage import without_query

from .printing import note, plural, print_json, printable, size_text, track_label

if TYPE_CHECKING:
    from ..storing.wishes import Wishes
    from ..summary import Summary
    from ..verifying import Verification

LISTED_TRACKS = 20


def print_sizes(file: str | Path, original_bytes: int, seconds: float) -> None:
    from ..summary import summarise

    summary = summarise(file, sampled_gops=0)
    _note_contents(summary)
    facts = [
        *_counts(summary),
        f"{size_text(original_bytes)} to {size_text(summary.bytes)}",
        f"ratio {original_bytes / summary.bytes:.1f}",
    ]
    if summary.points:
        facts.append(f"{8 * (summary.bytes - summary.attachment_stored_bytes) / summary.points:.2f} bpp")
    print(", ".join([*facts, f"{seconds:.1f} s"]))


def _counts(summary: Summary) -> list[str]:
    scans = sum(track.scans for track in summary.tracks)
    packets = sum(stream.count for stream in summary.packets if stream.lasers)
    counts = {"scan": scans, "packet": packets}
    return [plural(count, noun) for noun, count in counts.items() if count] or [plural(0, "scan")]


def _note_contents(summary: Summary) -> None:
    if len(summary.tracks) > 1 or summary.attachments:
        for track in summary.tracks[:LISTED_TRACKS]:
            note(f"track {track_label(track.name)}: {plural(track.scans, 'scan')}, {size_text(track.bytes)}")
    if len(summary.tracks) > LISTED_TRACKS:
        note(f"and {plural(len(summary.tracks) - LISTED_TRACKS, 'more track')}")
    if summary.attachments:
        sizes = f"{size_text(summary.attachment_bytes)} to {size_text(summary.attachment_stored_bytes)}"
        note(f"{plural(summary.attachments, 'attachment')}: {sizes}")


def verdict_of(
    found: Verification, against: str | None, wishes: Wishes, max_error: float | None, fields: str | None
) -> str:
    verdict = f"ok: {plural(found.scans, 'scan')}"
    if not found.against:
        return verdict
    losses = {
        f"moves of up to {1000 * (max_error or 0):g} mm": found.scans and max_error,
        f"fields other than {fields}": found.scans and fields,
        "the order of the points": found.scans and wishes.reorder,
        "other tracks": wishes.tracks is not None,
        "what is no scan": not wishes.keeps_all,
        f"paths that match {', '.join(wishes.exclude)}": wishes.exclude,
        f"all but the scans and messages of {plural(len(found.against.rewritten), 'file')}": found.against.rewritten,
    }
    verdict += f", and all of {without_query(against)} is in the file"
    if lost := [loss for loss, is_given_up in losses.items() if is_given_up]:
        verdict += f", except: {'; '.join(lost)}"
    if count := len(found.against.recompressed):
        verdict += f". {plural(count, 'file')} will keep the same content, perhaps in other bytes"
    return printable(verdict)


@contextmanager
def failure_as_json(json: bool) -> Iterator[None]:
    """A script that asked for JSON gets it in either case."""
    try:
        yield
    except (LpcmError, OSError) as fault:
        if json:
            print_json({"ok": False, "error": str(fault)})
        raise
