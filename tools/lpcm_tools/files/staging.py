"""Output is written beside its target, synced and renamed, so that a failure leaves nothing and spoils nothing."""

import errno
import os
import secrets
import shutil
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import dropwhile
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from lpcm_core.errors import LpcmError
from lpcm_core.registry import installed
from lpcm_core.storage import filesystem, is_url, local, remote_errors

from .companions import companions_of

type Location = str | Path

STANDARD_OUTPUT = "-"
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def relative(name: str) -> PurePosixPath:
    """A stored name as a path that cannot leave its folder."""
    parts = [part.replace("\0", "_") for part in name.split("/") if part not in ("", ".")]
    if os.name == "nt":
        parts = [part.replace("\\", "_").replace(":", "_") for part in parts]
    return PurePosixPath(*("__" if part == ".." else part for part in parts or ["_"]))


def stays_inside(name: str, target: str) -> bool:
    """Whether a link of this name can lead only to something under the same root.

    It must first go up, through real folders, and then only down. Any link on its way down keeps the same rule.
    """
    path = PurePosixPath(target)
    down = list(dropwhile(lambda part: part == "..", path.parts))
    if not target or "\0" in target or path.is_absolute() or (os.name == "nt" and {"\\", ":"} & set(target)):
        return False
    return ".." not in down and len(path.parts) - len(down) < len(PurePosixPath(name).parts)


@contextmanager
def _signals_deferred() -> Iterator[None]:
    """A signal that would stop the program takes effect only after the block."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    arrived: list[int] = []
    handlers = {number: handler for number in STOP_SIGNALS if (handler := signal.getsignal(number)) is not None}
    for number in handlers:
        signal.signal(number, lambda number, _: arrived.append(number))
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number in arrived[:1]:
            signal.raise_signal(number)


def _sync(path: Path) -> None:
    if path.is_file() or os.name != "nt":
        descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def start_writing_back(path: Path) -> None:
    """Let the disk start on a finished file now, so that the sync at the end has little to wait for."""
    if sys.platform == "linux":
        with suppress(OSError), path.open("rb") as file:  # it is only a hint
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _same(first: Location, second: Location) -> bool:
    second = local(second)
    if is_url(first) or is_url(second):
        return str(first) == str(second)
    return Path(first).exists() and Path(second).exists() and Path(first).samefile(second)


def check_free(target: Location, force: bool, inputs: Iterable[Location] = ()) -> None:
    """Refuse to write a file over an input, over a folder, or without `force` over anything."""
    target = local(target)
    if target == STANDARD_OUTPUT:
        return
    if str(target).endswith(("/", os.sep)):
        raise LpcmError(f"{target} is a folder; name a file in it")
    if is_url(target):
        with remote_errors(target):
            files, path = filesystem(str(target))
            taken, folder = files.exists(path), False
    else:
        taken, folder = os.path.lexists(target), Path(target).is_dir()
    if taken and any(_same(target, source) for source in inputs):
        raise LpcmError(f"{target} is an input; write to another path")
    if folder or (taken and not force):
        raise LpcmError(f"{target} is a folder" if folder else f"{target} exists; --force replaces it")


@contextmanager
def _stage(folder: Path) -> Iterator[Path]:
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    stage = folder / f".lpcm-{secrets.token_hex(4)}.part"
    try:
        stage.mkdir(parents=True)
        yield stage
    except OSError as fault:
        if fault.filename is None and fault.errno in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT):
            fault.filename = str(folder)  # a failed write does not know its file
        raise
    finally:
        with _signals_deferred():
            shutil.rmtree(stage, ignore_errors=True)
            for path in created:
                if path.is_dir() and not any(path.iterdir()):
                    path.rmdir()


def _upload(path: Path, url: str) -> None:
    with remote_errors(url):
        files, remote = filesystem(url)
        files.put_file(str(path), remote)


@contextmanager
def staged_file(target: Location, force: bool, inputs: Iterable[Location] = ()) -> Iterator[Path]:
    """A path to write, with the target's name. It becomes the target if the block ends well."""
    target = local(target)
    check_free(target, force, inputs)
    if target == STANDARD_OUTPUT:
        with TemporaryDirectory() as folder:
            yield (path := Path(folder, "output"))
            with path.open("rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        return
    if is_url(target):
        with TemporaryDirectory() as folder:
            yield (path := Path(folder, str(target).rpartition("/")[2]))
            _upload(path, str(target))
        return
    target = Path(target).resolve()
    with _stage(target.parent) as stage:
        yield (path := stage / target.name)
        _sync(path)
        check_free(target, force)
        path.replace(target)
        _sync(target.parent)


def check_folder(target: Location, names: Iterable[PurePosixPath], force: bool, inputs: Iterable[Location]) -> None:
    """Refuse to write files under a folder through a link, over a folder or an input, or without `force` over any."""
    target = local(target)
    if target == STANDARD_OUTPUT:
        raise LpcmError("a folder cannot go to standard output; name one")
    if not is_url(target) and not os.path.lexists(target):
        return
    for name in names:
        for folder in () if is_url(target) else [Path(target, parent) for parent in name.parents]:
            if (folder.is_symlink() and folder != Path(target)) or folder.is_file():
                raise LpcmError(f"{folder} is a link or a file, where the output needs a folder")
        replaces_link = force and not is_url(target) and Path(target, name).is_symlink()
        if not replaces_link:
            check_free(f"{str(target).rstrip('/')}/{name}", force, inputs)


@contextmanager
def staged_folder(target: Location, force: bool, inputs: Iterable[Location] = ()) -> Iterator[Path]:
    """A folder to fill. Its files move into the target if the block ends well; the target's other files stay."""
    target = local(target)
    check_folder(target, (), force, inputs)
    if not is_url(target) and Path(target).is_file():
        raise LpcmError(f"{target} is a file, where the output needs a folder")
    with TemporaryDirectory() if is_url(target) else _stage(Path(target)) as stage:
        (fresh := Path(stage, "new")).mkdir()
        yield fresh
        found = {PurePosixPath(path.relative_to(fresh)): path for path in fresh.rglob("*")}
        files = {name: path for name, path in found.items() if not _is_folder(path)}
        in_folders = [name / ".lpcm-folder" for name in found if name not in files]
        plugins = installed("format")  # an old log would be taken for the new database's, and ruin it
        companions = {
            PurePosixPath(each) for name in files for each in companions_of(str(name), plugins)
        } - files.keys()
        check_folder(target, [*files, *companions, *in_folders], force, inputs)
        if is_url(target):
            for name in (name for name, path in files.items() if path.is_file()):
                _upload(files[name], f"{str(target).rstrip('/')}/{name}")
            return
        links = [Path(target, name) for name, path in files.items() if path.is_symlink()]
        for path in (path for path in found.values() if not path.is_symlink()):
            _sync(path)
        with _signals_deferred():
            _commit(fresh, Path(target), Path(stage), links, [Path(target, name) for name in companions])


def _is_folder(path: Path) -> bool:
    return path.is_dir(follow_symlinks=False)


def _commit(fresh: Path, target: Path, spare: Path, links: Iterable[Path], stale: Iterable[Path]) -> None:
    """Move all of `fresh` into `target`, or nothing. What is replaced or `stale` waits in `spare` until the end."""
    moves: list[tuple[Path, Path]] = []

    def move(source: Path, destination: Path) -> None:
        source.rename(destination)
        moves.append((source, destination))

    def merge(source: Path, destination: Path) -> None:
        for new in list(source.iterdir()):
            old = destination / new.name
            if _is_folder(new) and _is_folder(old):
                status = new.stat()
                merge(new, old)
                with suppress(PermissionError):  # only its owner may set a folder's time
                    os.utime(old, ns=(status.st_atime_ns, status.st_mtime_ns))
                continue
            if os.path.lexists(old):
                move(old, spare / f"old-{len(moves)}")
            move(new, old)
        _sync(destination)

    try:
        for path in filter(os.path.lexists, stale):
            move(path, spare / f"old-{len(moves)}")
        merge(fresh, target)
        for link in links:
            if not link.resolve().is_relative_to(target.resolve()):
                raise LpcmError(f"{link} would lead out of {target}, through a link that is already there")
    except BaseException:
        for source, destination in reversed(moves):
            destination.rename(source)
        raise
