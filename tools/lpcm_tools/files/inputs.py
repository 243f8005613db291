"""Reads a file or a folder as tracks of scans."""

from collections.abc import Iterator
from pathlib import Path

from lpcm_core.scans import Scan
from lpcm_core.storage import without_query

from ..storing.contents import Contents
from ..storing.wishes import Wishes

__all__ = ["Wishes", "read_scans"]


def read_scans(location: str | Path, track: str | None = None, poses: str | None = None) -> Iterator[Scan]:
    """The scans of any input, an LPCM file too."""
    if without_query(location).lower().endswith(".lpcm"):
        from lpcm_core.reader import Reader

        with Reader(location) as reader:
            for name in [track] if track is not None else [known.name for known in reader.tracks]:
                yield from reader.of_track(name)
    else:
        yield from Contents(location, Wishes(True, poses, track)).scans()
