"""The bytes of a file, wherever the caller keeps them."""

import os
import threading
from pathlib import Path
from typing import BinaryIO

from .errors import LpcmError

Location = str | os.PathLike[str] | BinaryIO

PIPE_BLOCK = 1 << 20


def os_error(fault: OSError, path: object) -> LpcmError:
    return LpcmError(f"{fault.filename or path}: {fault.strerror or fault}")


class Source:
    """Reads ranges of a path or a binary file object, from any thread. `size` is None for a pipe."""

    def __init__(self, location: Location) -> None:
        self._lock = threading.Lock()
        self.path = Path(location).absolute() if isinstance(location, str | os.PathLike) else None
        self._process = os.getpid()
        try:
            self._file: BinaryIO = self.path.open("rb") if self.path else location  # type: ignore[assignment]
        except OSError as fault:
            raise os_error(fault, location) from fault
        seekable = getattr(self._file, "seekable", bool)()
        self._start = self._file.tell() if seekable else 0
        self.size = self._file.seek(0, os.SEEK_END) - self._start if seekable else None
        self._position = 0

    def read(self, offset: int, size: int) -> bytes:
        if self.path and self._process != os.getpid():  # a forked child must not move its parent's position
            self._lock, self._file, self._process = threading.Lock(), self.path.open("rb"), os.getpid()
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
    """Writes a path or a binary file object from start to end."""

    def __init__(self, location: Location, overwrite: bool) -> None:
        self.path = Path(location) if isinstance(location, str | os.PathLike) else None
        try:
            mode = "wb" if overwrite else "xb"
            self._file: BinaryIO = self.path.open(mode) if self.path else location  # type: ignore[assignment]
        except FileExistsError as fault:
            raise LpcmError(f"{location} exists; pass overwrite=True to replace it") from fault
        except OSError as fault:
            raise os_error(fault, location) from fault

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:  # a raw stream may take fewer bytes than it is given
            taken = self._file.write(rest)
            rest = rest[len(rest) if taken is None else taken :]

    def flush(self) -> None:
        self._file.flush()

    def close(self) -> None:
        try:
            self._file.flush()
            if self.path and self.path.is_file():
                os.fsync(self._file.fileno())
        finally:
            if self.path:
                self._file.close()
