"""Checks a file by restoring it, through the code that `decode` uses, and then against its source."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lpcm_core.errors import LpcmError
from lpcm_core.kit.schema import field_names
from lpcm_core.reader import Reader

from ..files.trees import Tree
from ..progress import Progress, silent
from ..restoring.restorer import Restorer
from ..storing.contents import tree_for
from ..storing.items import Losses
from ..storing.wishes import Wishes
from .against import Against, Comparison
from .records import check_records
from .scratch import Scratch


@dataclass(frozen=True)
class Verification:
    scans: int
    files: int  # that were restored
    against: Comparison | None


def _check_options(reader: Reader, max_error: float, reorder: bool) -> None:
    """Whoever is about to delete the originals must know what was given up."""
    for stored in reader.archive.tracks.values():
        if stored.max_error > max_error or stored.reordered > reorder:
            option = "--reorder" if stored.max_error <= max_error else f"--max-error {1000 * stored.max_error:g}mm"
            raise LpcmError(f"the file was written with {option}; if that is right, give it here too")


def check(
    source: str | Path,
    against: str | Path | Tree | None = None,
    wishes: Wishes = Wishes(),
    *,
    max_error: float = 0.0,
    fields: Sequence[str] | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: Progress = silent,
) -> Verification:
    """`verify`, with all that it found."""
    with Reader(source, workers, executor=executor) as reader:
        tree = None
        if against is not None:
            _check_options(reader, max_error, wishes.reorder)
            tree = against if isinstance(against, Tree) else tree_for(against, wishes)
            tree.leave_out(source)
        check_records(source)
        scans, scratch = len(reader.archive.poses), Scratch(compares=tree is not None)
        with progress("verifying", scans) as advance:
            restorer = Restorer(reader, scratch, advance)
            restorer.run()
            for track in sorted(restorer.unwritten_tracks & reader.archive.gops_by_track.keys()):
                for _ in reader.of_track(track).scans(restorer.supply.left(track)):
                    advance(1)
        if tree is None:
            return Verification(scans, len(scratch.files), None)
        losses = Losses(bool(max_error) or wishes.reorder, field_names(fields))
        with progress("comparing", sum(listed.size for listed in tree.listed.values())) as advance:
            return Verification(
                scans, len(scratch.files), Against(reader, scratch, tree, wishes, losses).compare(advance)
            )


def verify(source: str | Path, against: str | Path | None = None, wishes: Wishes = Wishes(), **options: Any) -> int:
    """Raise an `LpcmError` at the first fault. All of `against` must be in the file. Returns the number of scans."""
    return check(source, against, wishes, **options).scans
