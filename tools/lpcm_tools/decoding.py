"""An LPCM file back into files."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from lpcm_core.errors import LpcmError
from lpcm_core.reader import Reader

from .files.destinations import Folder
from .files.outputs import Output, write_scans
from .files.staging import check_folder, staged_folder
from .progress import Progress, counted, silent
from .restoring.restorer import Restorer, stored_paths
from .storing.wishes import track_names


def chosen_numbers(count: int, frames: slice | None) -> range:
    numbers = range(count)[frames or slice(None)]
    if frames and not numbers:
        raise LpcmError(f"--frames selects none of the {count} scans")
    return numbers


@dataclass(frozen=True)
class _Choice:
    """The scans of one track that are to be written as new files."""

    reader: Reader
    output: Output
    numbers: range
    names: list[PurePosixPath]


def _choices(reader: Reader, tracks: Sequence[str] | None, format: str | None, frames: slice | None) -> list[_Choice]:
    known = {track.name: track for track in reader.tracks}
    choices = []
    for name in tracks or known:
        view = reader.of_track(name)
        numbers = chosen_numbers(len(view), frames)
        output = Output.of(known[name], format)
        names = output.names(view.names)
        choices.append(_Choice(view, output, numbers, [names[number] for number in numbers]))
    return choices


def decode(
    source: str | Path,
    target: str | Path,
    *,
    format: str | None = None,
    frames: slice | None = None,
    track: str | Sequence[str] | None = None,
    fields: Sequence[str] | None = None,
    max_error: float = 0.0,
    force: bool = False,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: Progress = silent,
) -> int:
    """Restore the whole input under `target`; or, given `format`, `frames` or `track`, only scans. Returns how many."""
    tracks = track_names(track)
    restores_all = format is None and frames is None and tracks is None
    with Reader(source, workers, fields=fields, executor=executor) as reader:
        choices = [] if restores_all else _choices(reader, tracks, format, frames)
        if not restores_all and not choices:
            raise LpcmError("the file holds no scans; decode it whole")
        paths = stored_paths(reader) if restores_all else (name for choice in choices for name in choice.names)
        check_folder(target, paths, force, [source])  # before the work, though the commit checks again
        count = len(reader.archive.index.frames) if restores_all else sum(len(choice.numbers) for choice in choices)
        with staged_folder(target, force, [source]) as root, progress("decoding", count) as advance:
            folder = Folder(root)
            if restores_all:
                Restorer(reader, folder, advance, has_all_fields=fields is None).run(max_error)
            for choice in choices:
                scans = counted(choice.reader.scans(choice.numbers), advance)
                write_scans(choice.output, scans, choice.names, folder, max_error)
            folder.finish()
    return count
