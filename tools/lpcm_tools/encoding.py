"""An input into an LPCM file."""

from collections.abc import Iterable
from concurrent.futures import Executor
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from lpcm_core.scans import Attachment, Scan
from lpcm_core.storage import is_url
from lpcm_core.writer import Writer

from .files.inputs import ESTIMATE, Contents, Wishes
from .files.staging import check_free, staged_file
from .progress import Progress, silent
from .rereading import Rereading


def _write(items: Iterable[Scan | Attachment], writer: Writer) -> None:
    track = None
    for item in items:
        if isinstance(item, Attachment):
            writer.attach(item.path, item.data)
            continue
        if track not in (None, item.track) and ":" not in item.track.format:
            writer.flush()  # a folder of scans has ended, so its last GOP need not wait in memory
        writer.write_scan(item)
        track = item.track


def encode(
    source: str | Path,
    target: str | Path,
    wishes: Wishes = Wishes(),
    *,
    force: bool = False,
    executor: Executor | None = None,
    progress: Progress = silent,
    **options: Any,
) -> int:
    """Store a file or a folder. `options` are those of `Writer`. Returns the size of what was read, in bytes."""
    contents = Contents(source, wishes)
    contents.tree.leave_out(target)
    inputs = [source, wishes.poses or source, *(contents.tree.root / name for name in contents.tree.sizes)]
    check_free(target, force, inputs)
    items: Iterable[Scan | Attachment] = contents
    if wishes.poses == ESTIMATE:
        from .odometry import with_estimated_poses

        items = with_estimated_poses(contents)
    if executor and not contents.tree.alone:
        executor = Rereading(executor, str(source if is_url(source) else contents.tree.root), wishes)
    with (
        progress("encoding", sum(contents.tree.sizes.values())) as contents.advance,
        nullcontext(target) if is_url(target) else staged_file(target, force) as path,  # an upload is atomic as it is
        Writer(path, reorder=wishes.reorder, executor=executor, overwrite=True, **options) as writer,
    ):
        _write(items, writer)
    return contents.bytes_read
