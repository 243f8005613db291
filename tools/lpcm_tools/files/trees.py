"""The files of an input, on this machine or behind a URL."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lpcm_core.errors import LpcmError
from lpcm_core.storage import filesystem, is_url, remote_errors

SIDE_FILES = (".txt", ".json", ".tum", ".csv")  # that may hold poses or stamps


def natural(name: str) -> list[list[str | int]]:
    """A key under which 2.pcd comes before 10.pcd, and a folder's files before its folders."""
    *folders, last = name.split("/")

    def words(text: str) -> list[str | int]:
        text = re.sub(r"(?<=\d{10}\.)\d+", lambda found: found[0].ljust(12, "0"), text)  # a fraction of a second
        return [int(word) if index % 2 else word for index, word in enumerate(re.split(r"([0-9]+)", text))]

    return [*(["folder", *words(folder), -1] for folder in folders), ["file", *words(last), -1], [name]]


def _walk(folder: Path, prefix: str, above: frozenset[Path]) -> Iterator[tuple[str, int]]:
    if (real := folder.resolve()) in above:
        raise LpcmError(f"{folder} is a link to a folder that holds it")
    entries = list(os.scandir(folder))
    if not entries and prefix:
        yield prefix, 0
    for entry in entries:
        if entry.is_dir():
            yield from _walk(Path(entry.path), f"{prefix}{entry.name}/", above | {real})
        elif entry.is_file():
            yield prefix + entry.name, entry.stat().st_size
        else:
            raise LpcmError(f"{entry.path} is a broken link, a pipe or a device, and cannot be stored")


class Tree:
    """`sizes` lists the files in natural order, and each empty folder with a "/" at its end."""

    def __init__(self, location: str | Path) -> None:
        path = Path(os.path.abspath(location))  # noqa: PTH100 - it must drop ".." and keep links
        if not path.exists():
            raise LpcmError(f"{location}: no such file or folder")
        self.alone = not path.is_dir()
        self.root = path.parent if self.alone else path
        self._list({path.name: path.stat().st_size} if self.alone else dict(_walk(path, "", frozenset())))

    def _list(self, sizes: dict[str, int]) -> None:
        self.sizes = {name: sizes[name] for name in sorted(sizes, key=natural)}

    def leave_out(self, archive: str | Path) -> None:
        """An LPCM file that lies in the folder it stores is no part of that folder."""
        path, root = Path(archive).resolve(), self.root.resolve()
        if path.suffix == ".lpcm" and path.is_relative_to(root) and not self.alone:
            self.sizes.pop(path.relative_to(root).as_posix(), None)

    @contextmanager
    def fetched(self, names: list[str]) -> Iterator[None]:
        """Have some files under `root` for a while."""
        yield


class RemoteTree(Tree):
    def __init__(self, url: str) -> None:
        self._folder = tempfile.TemporaryDirectory()
        with remote_errors(url):
            self._files, path = filesystem(url)
            if url.lower().startswith("http") and url.endswith("/"):
                raise LpcmError(f"{url}: HTTP cannot list a folder; name one file")
            self.alone = self._files.isfile(path)
            found = {path: self._files.info(path)} if self.alone else self._files.find(path, detail=True)
        if not found:
            raise LpcmError(f"{url}: no such file or folder")
        self._base = path.rpartition("/")[0] if self.alone else path.rstrip("/")
        self.root = Path(self._folder.name, "remote", "input", "tree")  # files are sought up to three folders above
        self._list({name[len(self._base) + 1 :]: entry["size"] or 0 for name, entry in found.items()})
        self.sizes.pop("", None)  # the object that a store keeps for the folder itself
        if unsafe := [name for name in self.sizes if {"", ".."} & set(name.removesuffix("/").split("/"))]:
            raise LpcmError(f"{url} holds the name {unsafe[0]!r}, which no file can have")
        self._fetch([name for name, size in self.sizes.items() if name.endswith(SIDE_FILES) and size < 1 << 26])

    def _fetch(self, names: list[str]) -> list[Path]:
        paths = {name: path for name in names if not (path := self.root / name).exists() and name[-1] != "/"}
        for name, path in paths.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with remote_errors(f"{self._base}/{name}"):
                self._files.get_file(f"{self._base}/{name}", str(path))
        return list(paths.values())

    @contextmanager
    def fetched(self, names: list[str]) -> Iterator[None]:
        paths = self._fetch(names)
        yield
        for path in paths:
            path.unlink()


def open_tree(location: str | Path) -> Tree:
    return RemoteTree(str(location)) if is_url(location) else Tree(location)
