"""The files, folders and links of an input, on this machine or behind a URL."""

import os
import posixpath
import re
import stat
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, Literal
from urllib.parse import unquote

from lpcm_core.errors import LpcmError
from lpcm_core.storage import filesystem, is_http, is_url, local, remote_errors, retried, without_query

from .companions import companions_of
from .staging import stays_inside

# They may hold poses or stamps, or list a bag's parts. Most Feather files are sweeps, too many to fetch at once.
SIDE_FILES = (".txt", ".json", ".tum", ".csv", ".yaml", "_egovehicle.feather")


def natural(name: str) -> list[list[str | int]]:
    """A key under which 2.pcd comes before 10.pcd, and a folder's files before its folders."""
    *folders, last = name.split("/")

    def words(text: str) -> list[str | int]:
        text = re.sub(r"(?<=\d{10}\.)\d+", lambda found: found[0].ljust(12, "0"), text)  # a fraction of a second
        return [int(word) if index % 2 else word for index, word in enumerate(re.split(r"([0-9]+)", text))]

    return [*(["folder", *words(folder), -1] for folder in folders), ["file", *words(last), -1], [name]]


def matches(name: str, pattern: str) -> bool:
    """A pattern matches the end of a path, or with `**` all of it."""
    path, pattern = PurePosixPath(name), pattern.strip("/")
    return bool(PurePosixPath(pattern).parts) and (path.match(pattern) or path.full_match(pattern))


@dataclass(frozen=True, slots=True)
class Listed:
    kind: Literal["file", "folder", "empty folder", "link"]
    size: int = 0
    modified_ns: int | None = None
    mode: int = 0
    target: str = ""  # of a link, from the link's folder

    @classmethod
    def of(cls, kind: Literal["file", "folder", "empty folder"], status: os.stat_result) -> Listed:
        return cls(kind, status.st_size if kind == "file" else 0, status.st_mtime_ns, status.st_mode & 0o777)


class Tree:
    """`listed` has every path of the input in natural order.

    A link to something inside the input is listed as a link, unless `follow_links`. Any other stands for its target.
    """

    def __init__(self, location: str | Path, exclude: Sequence[str] = (), follow_links: bool = False) -> None:
        path = Path(os.path.abspath(location))  # noqa: PTH100 - it must drop ".." and keep links
        if not path.exists():
            raise LpcmError(f"{location}: no such file or folder")
        self.location = str(location)
        self.alone = not path.is_dir()
        self.root = path.parent if self.alone else path
        self.prefix = ""
        self.unused_patterns = set(exclude)
        self._exclude = exclude
        self._follow_links = follow_links
        self._real_root = self.root.resolve()
        if self.alone:
            names = [path.name, *(name for name in companions_of(path.name) if (self.root / name).is_file())]
            self._list({name: self._file(self.root / name) for name in names})
        else:
            self._list(dict(self._walk(path, "", frozenset())))

    def _list(self, listed: dict[str, Listed]) -> None:
        self.listed = {name: listed[name] for name in sorted(listed, key=natural)}

    def _is_excluded(self, name: str) -> bool:
        found = {pattern for pattern in self._exclude if matches(name, pattern)}
        self.unused_patterns -= found
        return bool(found)

    def _walk(self, folder: Path, prefix: str, above: frozenset[Path]) -> Iterator[tuple[str, Listed]]:
        if (real := folder.resolve()) in above:
            raise LpcmError(f"{folder} is a link to a folder that holds it; leave it out with --exclude")
        entries = [entry for entry in os.scandir(folder) if not self._is_excluded(prefix + entry.name)]
        if prefix:
            yield prefix[:-1], Listed.of("folder" if entries else "empty folder", folder.stat())
        for entry in entries:
            name, path = prefix + entry.name, Path(entry.path)
            if entry.is_symlink() and (link := self._link(name, path)):
                yield name, link
            elif path.is_dir():
                yield from self._walk(path, f"{name}/", above | {real})
            else:
                yield name, self._file(path)

    def _file(self, path: Path) -> Listed:
        if not path.exists():
            raise LpcmError(f"{path} is a broken link that leads out of the input; leave it out with --exclude")
        if not stat.S_ISREG((status := path.stat()).st_mode):
            raise LpcmError(f"{path} is a pipe, a socket or a device; leave it out with --exclude")
        return Listed.of("file", status)

    def _link(self, name: str, path: Path) -> Listed | None:
        real = path.resolve()
        if not real.is_relative_to(self._real_root):
            return None
        if self._follow_links and path.exists() and not path.parent.resolve().is_relative_to(real):
            return None
        folder, target = posixpath.dirname(name), os.readlink(path)  # noqa: PTH115 - the text, as it was typed
        if not stays_inside(name, target) or path.parent.resolve() != self._real_root / folder:
            target = os.path.relpath(real, self._real_root / folder)
        return Listed("link", modified_ns=path.lstat().st_mtime_ns, target=target)

    def path(self, name: str) -> Path:
        return self.root / name.removeprefix(self.prefix)

    def shown(self, name: str) -> str:
        """A file as the user would name it."""
        location = without_query(self.location).rstrip("/")
        if self.alone:
            return posixpath.join(posixpath.dirname(location), name.removeprefix(self.prefix))
        return f"{location}/{name.removeprefix(self.prefix)}"

    def move_under(self, prefix: str) -> None:
        """List the input as a part of a larger one."""
        self.prefix = prefix
        self.listed = {prefix + name: each for name, each in self.listed.items() if not self.excludes(prefix + name)}

    def excludes(self, name: str) -> bool:
        return bool(self._exclude) and any(map(self._is_excluded, _with_folders(name)))

    def leave_out(self, archive: str | Path) -> None:
        """An LPCM file that lies in the folder it stores is no part of that folder."""
        path, root = Path(local(archive)).resolve(), self.root.resolve()
        if path.suffix == ".lpcm" and path.is_relative_to(root) and not self.alone:
            self.listed.pop(path.relative_to(root).as_posix(), None)

    @contextmanager
    def fetched(self, names: Sequence[str]) -> Iterator[None]:
        """Have some files under `root` for a while."""
        yield


def _remote_file(info: dict[str, Any]) -> Listed:
    modified = info.get("LastModified", info.get("mtime"))
    seconds = modified.timestamp() if isinstance(modified, datetime) else modified
    return Listed("file", info["size"] or 0, round(seconds * 10**9) if isinstance(seconds, int | float) else None)


class RemoteTree(Tree):
    def __init__(self, url: str, exclude: Sequence[str] = ()) -> None:
        self.location, self.prefix = url, ""
        self.unused_patterns, self._exclude = set(exclude), exclude
        self._folder = tempfile.TemporaryDirectory()
        self.root = Path(self._folder.name, "remote", "input", "tree")  # files are sought up to three folders above
        with remote_errors(url):
            self._files, path = filesystem(url)
            found = self._find(url, path)
        if not found:
            raise LpcmError(f"{without_query(url)}: no such file or folder")
        found.pop("", None)  # the object that a store keeps for the folder itself
        if unsafe := [name for name in found if {"", ".", ".."} & set(name.removesuffix("/").split("/"))]:
            raise LpcmError(f"{without_query(url)} holds the name {unsafe[0]!r}, which no file can have")
        names = [name for name in found if not self.excludes(name)]
        self._remote_paths = {name: found[name][0] for name in names}
        files = {name: _remote_file(found[name][1]) for name in names if not name.endswith("/")}
        self._list(files | {name[:-1]: Listed("empty folder") for name in names if name.endswith("/")})
        self._fetch([name for name, listed in files.items() if name.endswith(SIDE_FILES) and listed.size < 1 << 26])

    def _find(self, url: str, path: str) -> dict[str, tuple[str, dict[str, Any]]]:
        """The remote path and the details of each file, by name."""
        files = self._files
        if is_http(url) and without_query(url).endswith("/"):
            raise LpcmError(f"{without_query(url)}: HTTP cannot list a folder; name one file")
        self.alone = is_http(url) or files.isfile(path)
        if is_http(url):
            return {unquote(without_query(url).rpartition("/")[2]): (path, retried(lambda: files.info(path)))}
        if self.alone:
            paths = [path, *filter(files.isfile, companions_of(path))]
            return {posixpath.basename(each): (each, files.info(each)) for each in paths}
        start = len(path.rstrip("/")) + 1
        return {each[start:]: (each, info) for each, info in files.find(path, detail=True).items()}

    def _fetch(self, names: Sequence[str]) -> list[Path]:
        paths = {name: path for name in names if not (path := self.path(name)).exists()}
        for name, path in paths.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with remote_errors(self.shown(name)):
                retried(partial(self._files.get_file, self._remote_paths[name.removeprefix(self.prefix)], str(path)))
        return list(paths.values())

    @contextmanager
    def fetched(self, names: Sequence[str]) -> Iterator[None]:
        paths = self._fetch(names)
        yield
        for path in paths:
            path.unlink()


def _with_folders(name: str) -> list[str]:
    return [name, *map(str, PurePosixPath(name).parents[:-1])]


def open_tree(location: str | Path, exclude: Sequence[str] = (), follow_links: bool = False) -> Tree:
    location = local(location)
    return RemoteTree(str(location), exclude) if is_url(location) else Tree(location, exclude, follow_links)
