"""Output is written beside its target, synced and renamed, so that a failure leaves nothing and spoils nothing."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from lpcm_core.errors import LpcmError
from lpcm_core.storage import filesystem, is_url, remote_errors

type Location = str | Path


def relative(name: str) -> PurePosixPath:
    """A stored name as a path that cannot leave its folder."""
    parts = [part.replace("\0", "_") for part in name.split("/") if part not in ("", ".")]
    if os.name == "nt":
        parts = [part.replace("\\", "_").replace(":", "_") for part in parts]
    return PurePosixPath(*("__" if part == ".." else part for part in parts or ["_"]))


def _sync(path: Path) -> None:
    if path.is_file() or os.name != "nt":
        descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _same(first: Location, second: Location) -> bool:
    if is_url(first) or is_url(second):
        return str(first) == str(second)
    return Path(first).exists() and Path(second).exists() and Path(first).samefile(second)


def check_free(target: Location, force: bool, inputs: Iterable[Location] = ()) -> None:
    """Refuse to write a file over an input, over a folder, or without `force` over anything."""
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
    finally:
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
    check_free(target, force, inputs)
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
    if not is_url(target) and not os.path.lexists(target):
        return
    for name in names:
        for folder in () if is_url(target) else [Path(target, parent) for parent in name.parents]:
            if (folder.is_symlink() and folder != Path(target)) or folder.is_file():
                raise LpcmError(f"{folder} is a link or a file, where the output needs a folder")
        check_free(f"{str(target).rstrip('/')}/{name}", force, inputs)


@contextmanager
def staged_folder(target: Location, force: bool, inputs: Iterable[Location] = ()) -> Iterator[Path]:
    """A folder to fill. Its files move into the target if the block ends well; the target's other files stay."""
    if not is_url(target) and Path(target).is_file():
        raise LpcmError(f"{target} is a file, where the output needs a folder")
    with TemporaryDirectory() if is_url(target) else _stage(Path(target)) as folder:
        yield (stage := Path(folder))
        found = {PurePosixPath(path.relative_to(stage)): path for path in stage.rglob("*")}
        files = {name: path for name, path in found.items() if path.is_file()}
        empty = [name / ".lpcm-folder" for name, path in found.items() if name not in files]
        check_folder(target, [*files, *empty], force, inputs)
        if is_url(target):
            for name, path in files.items():
                _upload(path, f"{str(target).rstrip('/')}/{name}")
            return
        for path in files.values():
            _sync(path)
        for name in empty:
            Path(target, name.parent).mkdir(parents=True, exist_ok=True)
        for name, path in files.items():
            path.replace(Path(target, name))
        for name in [*empty, PurePosixPath("_")]:
            _sync(Path(target, name.parent))
