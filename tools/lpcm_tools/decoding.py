"""An LPCM file back into files."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack
from pathlib import Path

from lpcm_core.errors import LpcmError
from lpcm_core.reader import Reader
from lpcm_core.scans import Scan

from .files.outputs import Folder, Output, Queue, restore_recordings, write_scans
from .files.staging import check_folder, relative, staged_folder
from .progress import Progress, silent


def counted(scans: Iterator[Scan], advance: Callable[[int], None]) -> Iterator[Scan]:
    for scan in scans:
        advance(1)
        yield scan


def chosen_numbers(count: int, frames: slice | None) -> range:
    numbers = range(count)[frames or slice(None)]
    if frames and not numbers:
        raise LpcmError(f"--frames selects none of the {count} scans")
    return numbers


def decode(
    source: str | Path,
    target: str | Path,
    *,
    format: str | None = None,
    frames: slice | None = None,
    track: str | None = None,
    fields: Sequence[str] | None = None,
    max_error: float = 0.0,
    force: bool = False,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: Progress = silent,
) -> int:
    """Restore the whole input under `target`; or, given `format`, `frames` or `track`, only scans. Returns how many."""
    with ExitStack() as stack:
        whole = stack.enter_context(Reader(source, track=track))
        outputs = [Output.of(known, format) for known in whole.tracks if track in (None, known.name)]
        readers = [
            stack.enter_context(Reader(source, workers, fields=fields, track=output.track.name, executor=executor))
            for output in outputs
        ]
        numbers = [chosen_numbers(len(reader), frames) for reader in readers]
        every_name = [output.names(reader.names) for output, reader in zip(outputs, readers)]
        names = [[known[number] for number in chosen] for known, chosen in zip(every_name, numbers)]
        everything = format is None and frames is None and track is None
        attachments = whole.attachments if everything else []
        files = [relative(name.partition("\0")[0]) for name in attachments if not name.endswith("/")]
        check_folder(target, [*files, *(name for known in names for name in known)], force, [source])
        folder = Folder(stack.enter_context(staged_folder(target, force, [source])))
        advance = stack.enter_context(progress("decoding", sum(map(len, numbers))))

        def queue_of(reader: Reader, chosen: range) -> Queue:
            return Queue(reader.names, chosen, lambda some: counted(reader.scans(some), advance))

        queues = {
            output.track.name: queue_of(reader, chosen) for output, reader, chosen in zip(outputs, readers, numbers)
        }
        if everything:
            restore_recordings(whole, queues.get, folder)
        for output, known in zip(outputs, names):
            if rest := queues[output.track.name].rest():
                write_scans(output, rest, known, folder, max_error)
        for name in attachments:
            if "\0" not in name:
                folder.attach(whole, name)
    return sum(map(len, numbers))
