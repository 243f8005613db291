"""The destination of `verify`: each restored file leaves only its hash, and takes disk space only while it is made."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from lpcm_core.contracts import MappedRecording
from lpcm_core.originals.catalogue import Original

from ..files.destinations import numbered
from ..files.formats import Formats
from ..files.hashing import file_sha256


@dataclass(frozen=True, slots=True)
class Restored:
    sha256: bytes
    messages: bytes | None = None  # their hash, for a recording that has no entry in the catalogue


def messages_sha256(path: Path, formats: Formats) -> bytes | None:
    """None for a file that is no recording."""
    plugin = formats.of(path.name)
    format = plugin.create({}) if plugin else None
    return format.digest(path) if isinstance(format, MappedRecording) else None


class Scratch:
    """`compares` says whether the hashes will be compared with an input, or only the restoring is to be tried."""

    def __init__(self, compares: bool) -> None:
        self.files: dict[str, Restored] = {}
        self.folders: set[str] = set()
        self.links: dict[str, str] = {}
        self._compares = compares
        self._formats = Formats()

    def has(self, name: PurePosixPath) -> bool:
        return str(name) in self.files

    def free_name(self, name: PurePosixPath) -> PurePosixPath:
        return next(each for each in numbered(name) if not self.has(each))

    @contextmanager
    def file(self, name: PurePosixPath, original: Original | None = None, *, hashed: bool = False) -> Iterator[Path]:
        key = str(self.free_name(name))
        if hashed and original:
            yield Path(os.devnull)
            self.files[key] = Restored(original.sha256)
            return
        with tempfile.TemporaryDirectory() as folder:
            yield (path := Path(folder, name.name))
            if not self._compares:
                self.files[key] = Restored(b"")
            else:
                self.files[key] = Restored(
                    file_sha256(path), None if original else messages_sha256(path, self._formats)
                )

    def folder(self, name: PurePosixPath, original: Original | None = None) -> None:
        self.folders.add(str(name))

    def link(self, name: PurePosixPath, target: str, original: Original) -> None:
        self.links[str(name)] = target
