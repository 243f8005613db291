"""A format reads and writes one kind of user's file."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

from ..errors import LpcmError
from ..scans import Attachment, Scan

BLOCK_BYTES = 1 << 20


def _refuse(cause: str) -> None:
    raise LpcmError(cause)


@dataclass(frozen=True)
class Input:
    """One of a user's files, and what was asked of it."""

    path: Path
    name: str  # its path within the input
    siblings: Sequence[Path] = ()  # the files of its folder that have its format, itself included
    alone: bool = True  # it is the whole input
    scans_only: bool = False
    reorder: bool = False
    poses: str | None = None  # the topic to take poses from, or "none"
    lossy: bool = False  # points may be changed, so only what is surely a cloud may be given as a scan
    parts: Sequence[Path] = ()  # the files of a split recording, itself included
    track_name: Callable[[str], str] = str  # gives a recording's topic a name that no other track has
    warn: Callable[[str], None] = _refuse  # takes the cause of a fault that reading can go on after
    as_release_1: bool = False  # give only the scans that release 1.0 found, to compare them with its archive

    def whole(self) -> Iterator[Attachment]:
        """The file as an attachment. An empty file gives one empty piece."""
        with self.path.open("rb") as file:
            yield Attachment(self.name, file.read(BLOCK_BYTES))
            while data := file.read(BLOCK_BYTES):
                yield Attachment(self.name, data)


class Format(Protocol):
    """Reads and writes one kind of user's file."""

    def read(self, source: Input) -> Iterator[Scan | Attachment]:
        """The file's contents, in its order. If it raises an error, the file is kept as it is."""

    def write(self, scan: Scan, path: Path, max_error: float) -> None:
        """Write one scan, moving no point by more than `max_error`. Only a scan that this format read has a header."""


@runtime_checkable
class Compressing(Format, Protocol):
    """Optional: files may have their points compressed. Such a file need only come back with equal content."""

    same_bytes: bool  # reading may miss some of a file, so writing it again must give the very same bytes

    def is_compressed(self, scan: Scan) -> bool: ...


@runtime_checkable
class HasExtras(Protocol):
    """Optional: a scan's header and trailer may hold data, such as a mesh's faces, that other formats cannot take."""

    def extras(self, scan: Scan) -> str:
        """What a conversion would leave out, in words for a warning; or "" if nothing."""


@runtime_checkable
class Surveyed(Protocol):
    """Optional: a surveyor's format, whose clouds lie in a coordinate system and bring their own classes."""

    is_surveyed: bool  # a track's `frame` is a CRS, and the field `classification` has ASPRS codes
