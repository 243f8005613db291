"""An input into an LPCM file."""

import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from lpcm_core.errors import LpcmError
from lpcm_core.kit.schema import field_names
from lpcm_core.originals.catalogue import CatalogueBuilder, Original
from lpcm_core.scans import Attachment, Scan
from lpcm_core.storage import is_url, local
from lpcm_core.writer import Writer

from .files.staging import STANDARD_OUTPUT, check_free, staged_file
from .progress import Progress, silent
from .rereading import Rereading
from .storing.contents import Contents
from .storing.items import Apart, Item, Losses, TrackEnd
from .storing.placing import ESTIMATE
from .storing.wishes import Wishes

if TYPE_CHECKING:
    from .verifying import Verification


@dataclass(frozen=True)
class Encoding:
    bytes_read: int
    scans: int
    warnings: list[str]  # a message for each file that was odd
    verification: Verification | None


def _write(items: Iterable[Item], writer: Writer) -> int:
    """Returns the number of scans."""
    catalogue, scans = CatalogueBuilder(), 0
    for item in items:
        match item:
            case Scan():
                writer.write_scan(item)
                scans += 1
            case Attachment():
                writer.attach(item.path, item.data)
            case Apart():
                writer.attach_apart(item.path, item.data, item.packets)
            case TrackEnd():
                writer.end_track(item.name)
            case Original():
                for block in catalogue.add(item):
                    writer.attach_apart(block.path, block.data)
    for block in catalogue.finish():
        writer.attach_apart(block.path, block.data)
    return scans


@contextmanager
def _output(target: str | Path, force: bool, is_read_back: bool) -> Iterator[str | Path | BinaryIO]:
    if target == STANDARD_OUTPUT and sys.stdout.isatty():
        raise LpcmError("standard output is a terminal; redirect it, or name a file")
    if target == STANDARD_OUTPUT and not is_read_back:
        yield sys.stdout.buffer
    elif is_url(target) and not is_read_back:
        yield target  # an upload is atomic as it is
    else:
        with staged_file(target, force) as path:
            yield path


def store(
    source: str | Path,
    target: str | Path,
    wishes: Wishes = Wishes(),
    *,
    force: bool = False,
    verify: bool = False,
    executor: Executor | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Encoding:
    """`encode`, with all that it found. With `verify`, the file gets its name only once it has passed."""
    source, target = local(source), local(target)
    max_error, fields = options.get("max_error") or 0.0, field_names(options.get("fields"))
    contents = Contents(source, wishes, Losses(bool(max_error) or wishes.reorder, fields))
    tree = contents.tree
    tree.leave_out(target)
    check_free(target, force, [source, wishes.poses or source, *map(tree.path, tree.listed)])
    gop_executor = executor
    if executor and not tree.alone:
        gop_executor = Rereading(executor, str(source if is_url(source) else tree.root), wishes)
    verification = None
    with _output(target, force, verify) as output:
        with (
            progress("encoding", sum(listed.size for listed in tree.listed.values())) as contents.advance,
            Writer(output, reorder=wishes.reorder, executor=gop_executor, overwrite=True, **options) as writer,
            closing(contents.items()) as items,
        ):
            scans = _write(_posed(items, wishes), writer)
        if verify and isinstance(output, Path):
            from .verifying import check

            verification = check(
                output,
                tree,
                replace(wishes, strict=False),
                max_error=max_error,
                fields=fields,
                workers=options.get("workers"),
                executor=executor,
                progress=progress,
            )
    return Encoding(contents.bytes_read, scans, contents.notices.said, verification)


def _posed(items: Iterator[Item], wishes: Wishes) -> Iterator[Item]:
    if wishes.poses != ESTIMATE:
        return items
    from .odometry import with_estimated_poses  # its library is slow to import

    return with_estimated_poses(items)


def encode(source: str | Path, target: str | Path, wishes: Wishes = Wishes(), **options: Any) -> int:
    """Store a file or a folder. `options` are those of `store` and of `Writer`. Returns the bytes that were read."""
    return store(source, target, wishes, **options).bytes_read
