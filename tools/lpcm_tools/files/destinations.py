"""Where restored files go: into a folder, or for `verify` into a hash."""

import itertools
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Protocol

from lpcm_core.originals.catalogue import Original

from .staging import start_writing_back

OWNER_FILE_BITS, OWNER_FOLDER_BITS = 0o600, 0o700  # whoever restores a file can always use it


class Destination(Protocol):
    def has(self, name: PurePosixPath) -> bool: ...

    def free_name(self, name: PurePosixPath) -> PurePosixPath:
        """The name or, if it is taken, one with a number."""

    def file(
        self, name: PurePosixPath, original: Original | None = None, *, hashed: bool = False
    ) -> AbstractContextManager[Path]:
        """A path to write. `hashed` says that the caller only appends, and checks the original's hash itself."""

    def folder(self, name: PurePosixPath, original: Original | None = None) -> None: ...

    def link(self, name: PurePosixPath, target: str, original: Original) -> None:
        """Links come after all files and folders, so that nothing is ever written through one."""


def numbered(name: PurePosixPath) -> Iterator[PurePosixPath]:
    """The name, and then those that may stand for it."""
    yield name
    for number in itertools.count(2):
        yield name.with_name(f"{name.stem}-{number}{name.suffix}")


class Folder:
    """Gives each file a path of its own under a root, and its time and permissions."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._folders: list[tuple[Path, Original]] = []

    def has(self, name: PurePosixPath) -> bool:
        return os.path.lexists(self._root / name)

    def _is_usable_folder(self, name: PurePosixPath) -> bool:
        return (self._root / name).is_dir(follow_symlinks=False) or not self.has(name)

    def _made(self, folder: PurePosixPath) -> PurePosixPath:
        """Make a folder, under another name where a file or a link has its own."""
        made = PurePosixPath()
        for part in folder.parts:
            made = next(filter(self._is_usable_folder, numbered(made / part)))
            (self._root / made).mkdir(exist_ok=True)
        return made

    def free_name(self, name: PurePosixPath) -> PurePosixPath:
        return next(each for each in numbered(self._made(name.parent) / name.name) if not self.has(each))

    @contextmanager
    def file(self, name: PurePosixPath, original: Original | None = None, *, hashed: bool = False) -> Iterator[Path]:
        path = self._root / self.free_name(name)
        yield path
        start_writing_back(path)
        if original:
            _set_details(path, original, OWNER_FILE_BITS)

    def folder(self, name: PurePosixPath, original: Original | None = None) -> None:
        path = self._root / self._made(name)
        if original:
            self._folders.append((path, original))

    def link(self, name: PurePosixPath, target: str, original: Original) -> None:
        path = self._root / self.free_name(name)
        path.symlink_to(target)
        if os.utime in os.supports_follow_symlinks:
            _set_time(path, original)

    def finish(self) -> None:
        """A folder gets its time last, since each new file in it changes that."""
        for path, original in self._folders:
            _set_details(path, original, OWNER_FOLDER_BITS)


def _set_details(path: Path, original: Original, owner_bits: int) -> None:
    if original.mode:
        # What the umask left of a new file's bits is the most that it gets. It may be run by those who may read it.
        allowed = path.stat().st_mode & 0o777
        allowed |= (allowed & 0o444) >> 2
        with suppress(PermissionError):  # some file systems have no permissions
            path.chmod((original.mode | owner_bits) & allowed)
    _set_time(path, original)


def _set_time(path: Path, original: Original) -> None:
    if original.modified_ns is not None:
        with suppress(OverflowError):
            times = (original.modified_ns, original.modified_ns)
            os.utime(path, ns=times, follow_symlinks=not path.is_symlink())
