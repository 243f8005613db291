"""The bytes of a file, wherever the caller keeps them: a path, a URL or a binary file object."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

from .errors import LpcmError, missing_extra

type Location = str | os.PathLike[str] | BinaryIO

PIPE_BLOCK = 1 << 20
RETRY_PAUSES_S = (0.5, 1, 2, 4, 8)
TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
TRANSIENT_ERRORS = {"ServerDisconnectedError", "ClientPayloadError", "ConnectionResetError", "TimeoutError"}


def os_error(fault: OSError, path: object) -> LpcmError:
    return LpcmError(f"{fault.filename or path}: {fault.strerror or fault}")


def is_url(location: object) -> bool:
    return isinstance(location, str) and bool(re.match(r"[a-zA-Z][a-zA-Z0-9+]+://", location))


def is_http(location: object) -> bool:
    return isinstance(location, str) and location.lower().startswith(("http://", "https://"))


def local[Other](location: str | Other) -> str | Other:
    """The path that a `file://` URL names. Any other location stays as it is."""
    if isinstance(location, str) and location.lower().startswith("file://"):
        from urllib.request import url2pathname  # slow to import

        return url2pathname(location, require_scheme=True)
    return location


def without_query(location: object) -> str:
    """A location as it may be shown or stored: the query of a signed URL is a secret."""
    return str(location).partition("?")[0] if is_http(location) else str(location)


def filesystem(url: str) -> tuple[Any, str]:
    """fsspec's file system for a URL, and the path there."""
    import fsspec

    options = {"encoded": True} if is_http(url) and "?" in url else {}  # a signature holds only for its own escapes
    with missing_extra("remote"):
        try:
            return fsspec.url_to_fs(url, **options)
        except ValueError as fault:
            raise LpcmError(f"{without_query(url)}: {fault}") from fault


def _is_transient(fault: BaseException | None) -> bool:
    """Whether an HTTP request may succeed if it is sent again. fsspec wraps some errors in `FileNotFoundError`."""
    if fault is None:
        return False
    if isinstance(status := getattr(fault, "status", None), int):
        return status in TRANSIENT_STATUSES
    names = {kind.__name__ for kind in type(fault).__mro__}  # aiohttp is an extra, so its errors are known by name
    return bool(names & TRANSIENT_ERRORS) or _is_transient(fault.__cause__)


def retried[Result](request: Callable[[], Result]) -> Result:
    """Make a request, and again after a pause if it fails for a reason that passes."""
    for pause_s in RETRY_PAUSES_S:
        try:
            return request()
        except Exception as fault:
            if not _is_transient(fault):
                raise
        time.sleep(pause_s)
    return request()


@contextmanager
def remote_errors(url: object) -> Iterator[None]:
    try:
        yield
    except LpcmError:
        raise
    except FileNotFoundError as fault:
        raise LpcmError(f"{without_query(url)}: no such file or bucket, or no answer from its server") from fault
    except Exception as fault:  # each protocol's library has its own errors
        cause = re.sub(r"(https?://[^\s?]*)\?[^\s']*", r"\1", str(fault))
        raise LpcmError(f"{without_query(url)}: {type(fault).__name__}: {cause}") from fault


class _RemoteFile:
    """Fetches exactly the ranges asked for; fsspec's own files read far ahead."""

    def __init__(self, url: str) -> None:
        self._url = url
        with remote_errors(url):
            files, path = filesystem(url)
            files.invalidate_cache(path)
            self.size: int = retried(lambda: files.size(path))
        if self.size is None:
            raise LpcmError(f"{without_query(url)}: its server does not tell its size")

    def read(self, offset: int, size: int) -> bytes:
        end = min(offset + size, self.size)
        with remote_errors(self._url):
            files, path = filesystem(self._url)  # fsspec keeps one for each process
            data = retried(lambda: files.cat_file(path, start=offset, end=end)) if offset < end else b""
        if len(data) > size:
            raise LpcmError(f"{without_query(self._url)}: its server does not serve ranges of a file")
        return data


class Source:
    """Reads ranges, from any thread. `size` is None for a pipe."""

    def __init__(self, location: Location) -> None:
        location = local(location)
        self._lock = threading.Lock()
        self._remote = _RemoteFile(str(location)) if is_url(location) else None
        self.path = Path(location).absolute() if isinstance(location, str | os.PathLike) and not self._remote else None
        self.size: int | None = self._remote.size if self._remote else None
        if self._remote:
            return
        self._process = os.getpid()
        try:
            self._file: BinaryIO = self.path.open("rb") if self.path else location  # type: ignore[assignment]
        except OSError as fault:
            raise os_error(fault, location) from fault
        seekable = hasattr(self._file, "seekable") and self._file.seekable()
        self._start = self._file.tell() if seekable else 0
        self.size = self._file.seek(0, os.SEEK_END) - self._start if seekable else None
        self._position = 0

    def read(self, offset: int, size: int) -> bytes:
        if self._remote:
            return self._remote.read(offset, size)
        if self.path and self._process != os.getpid():  # a forked child must not move its parent's position
            self._lock = threading.Lock()
            self._file = self.path.open("rb")
            self._process = os.getpid()
        with self._lock:
            if self._file.closed:
                raise LpcmError("the file is closed")
            if self.size is None:
                return self._next(offset, size)
            if offset >= self.size:
                return b""
            self._file.seek(self._start + offset)
            return self._whole(min(size, self.size - offset), size)

    def _next(self, offset: int, size: int) -> bytes:
        if offset != self._position:
            raise LpcmError("a pipe can be read only once, from its start to its end")
        data = self._whole(size, PIPE_BLOCK)
        self._position += len(data)
        return data

    def _whole(self, size: int, block: int) -> bytes:
        """A raw stream may give fewer bytes than were asked for before it ends."""
        blocks = []
        while size and (data := self._file.read(min(size, block))):
            blocks.append(data)
            size -= len(data)
        return b"".join(blocks)

    def close(self) -> None:
        if self.path:
            self._file.close()


class Sink:
    """Writes from start to end. A URL gets its file only if that is whole."""

    def __init__(self, location: Location, overwrite: bool) -> None:
        location = local(location)
        self._url = location if is_url(location) else None
        self.path = Path(location) if isinstance(location, str | os.PathLike) and not self._url else None
        if self._url:
            with remote_errors(location):
                files, path = filesystem(str(location))
                if not overwrite and files.exists(path):
                    raise LpcmError(f"{location} exists; pass overwrite=True to replace it")
                self._file: Any = files.open(path, "wb", autocommit=False)
            return
        try:
            mode = "wb" if overwrite else "xb"
            self._file = self.path.open(mode) if self.path else location
        except FileExistsError as fault:
            raise LpcmError(f"{location} exists; pass overwrite=True to replace it") from fault
        except OSError as fault:
            raise os_error(fault, location) from fault

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:  # a raw stream may take fewer bytes than it is given
            with remote_errors(self._url) if self._url else nullcontext():
                taken = self._file.write(rest)
            if taken is None:  # a file object that does not count takes all
                return
            rest = rest[taken:]

    def flush(self) -> None:
        if not self._url:
            self._file.flush()

    def close(self, whole: bool) -> None:
        if self._url:
            with remote_errors(self._url):
                self._file.close()
                if whole:
                    self._file.commit()
                else:
                    self._file.discard()
            return
        try:
            self._file.flush()
            if self.path and self.path.is_file():
                os.fsync(self._file.fileno())
        finally:
            if self.path:
                self._file.close()
