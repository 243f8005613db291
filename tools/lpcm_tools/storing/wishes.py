"""How to read an input."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Wishes:
    scans_only: bool = False
    poses: str | None = None  # a file, a topic, "none" or "estimate"
    track: str | Sequence[str] | None = None  # read only the scans of this track, or of these
    bin_fields: str | None = None
    reorder: bool = False
    attach: tuple[str, ...] = ()  # patterns of paths that are never read as scans
    exclude: tuple[str, ...] = ()  # patterns of paths that are no part of the input
    strict: bool = False  # stop at a file that would be kept as it is, or only in part as scans
    as_release_1: bool = False  # see `Input`

    @property
    def tracks(self) -> tuple[str, ...] | None:
        return track_names(self.track)

    @property
    def keeps_all(self) -> bool:
        return not self.scans_only and self.tracks is None


def track_names(track: str | Sequence[str] | None) -> tuple[str, ...] | None:
    """None stands for all."""
    return (track,) if isinstance(track, str) else tuple(dict.fromkeys(track or ())) or None
