"""Writes the scans and attachments of an LPCM file into a folder."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from lpcm_core.contracts import Recording
from lpcm_core.errors import LpcmError
from lpcm_core.reader import Reader
from lpcm_core.registry import Plugin, find, installed
from lpcm_core.scans import Scan, Track

from . import labels
from .staging import relative

NUSCENES_FIELDS = ("x", "y", "z", "intensity", "ring")
ONLY_RESTORED = ("db3",)  # a new ROS 2 bag is MCAP

log = logging.getLogger("lpcm")


def format_named(name: str) -> tuple[Plugin, str]:
    """The plugin and the suffix for an id or a suffix, such as "laz"."""
    suffix = f".{name.lower().lstrip('.')}"
    plugins = [plugin for plugin in installed("format") if plugin.id not in ONLY_RESTORED]
    for plugin in plugins:
        if suffix in plugin.suffixes or name == plugin.id:
            return plugin, suffix if suffix in plugin.suffixes else next(iter(plugin.suffixes), suffix)
    known = ", ".join(suffix[1:] for plugin in plugins for suffix in plugin.suffixes)
    raise LpcmError(f"there is no format {name!r} to write; choose from {known}")


class Folder:
    """Hands out paths under a root, each once."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def path(self, name: PurePosixPath) -> Path:
        path = self._root / name
        if path.exists():
            raise LpcmError(f"the file holds two things named {str(name)!r}")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def attach(self, reader: Reader, name: str) -> None:
        if name.endswith("/"):
            (self._root / relative(name)).mkdir(parents=True, exist_ok=True)
            return
        with self.path(relative(name)).open("wb") as file:
            file.writelines(reader.archive.attachment(name))


@dataclass(frozen=True)
class Output:
    """How the scans of one track are written."""

    track: Track
    plugin: Plugin
    suffix: str
    converted: bool

    @classmethod
    def of(cls, track: Track, format: str | None) -> Output:
        own = track.format.partition(":")[0]
        if format is None and own:
            plugin = find("format", own)
            return cls(track, plugin, next(iter(plugin.suffixes), ""), False)
        return cls(track, *format_named(format or "npy"), True)

    def names(self, stored: Sequence[str]) -> list[PurePosixPath]:
        """Stored names where they are all there and differ; otherwise numbers. Those of .npy files sort in order."""
        names = [relative(name) for name in stored]
        if self.converted:
            names = [name.with_name(re.sub(r"(\.pcd)?\.[a-zA-Z]\w*$", "", name.name) + self.suffix) for name in names]
        in_order = not (self.converted and self.suffix == ".npy") or names == sorted(names)
        if all(stored) and len(set(names)) == len(names) and in_order and ":" not in self.track.format:
            return names
        width = max(6, len(str(len(names))))
        return [self._folder / f"{number:0{width}}{self.suffix}" for number in range(len(names))]

    @property
    def _folder(self) -> PurePosixPath:
        return relative(self.track.name.replace(":/", "/")) if self.track.name else PurePosixPath()

    @property
    def recording_name(self) -> PurePosixPath:
        return PurePosixPath(("_".join(self._folder.parts) or "scans") + self.suffix)


def write_scans(
    output: Output, scans: Iterator[Scan], names: Sequence[PurePosixPath], folder: Folder, max_error: float
) -> None:
    format = output.plugin.create({})
    if isinstance(format, Recording):
        format.export(_converted(scans, output, keep_headers=True), folder.path(output.recording_name))
        return
    for scan, name in zip(_converted(scans, output, keep_headers=False), names):
        if output.plugin.id == "bin":
            scan, classes = labels.without_labels(scan)
            if classes is not None:
                classes.tofile(folder.path(relative(labels.label_name(scan.name) or "")))
            if output.converted and scan.points.dtype.names == NUSCENES_FIELDS and not scan.header:
                name = name.with_suffix(".pcd.bin")
        try:
            format.write(scan, folder.path(name), max_error)
        except LpcmError as fault:
            raise LpcmError(f"{name}: {fault}") from fault


def _converted(scans: Iterator[Scan], output: Output, keep_headers: bool) -> Iterator[Scan]:
    """A header means something only to the format that read it, and says which of its suffixes the file has."""
    own = output.track.format.partition(":")[0]
    source: Any = next((plugin.create({}) for plugin in installed("format") if plugin.id == own), None)
    for scan in scans:
        same = own == output.plugin.id and (
            len(output.plugin.suffixes) < 2 or scan.name.lower().endswith(output.suffix)
        )
        if output.converted and not same:
            if scan.header and hasattr(source, "extras") and (extras := source.extras(scan)):
                log.warning("%s: its %s are left out of a %s file", scan.name, extras, output.suffix)
            scan = scan if keep_headers else replace(scan, header=b"", trailer=b"")
        yield scan


class Queue:
    """The scans of a track, handed to recordings as their journals ask for them."""

    def __init__(
        self, names: Sequence[str], numbers: Sequence[int], read: Callable[[Sequence[int]], Iterator[Scan]]
    ) -> None:
        self._places = {names[number]: place for place, number in enumerate(numbers)}
        self._numbers, self._read = numbers, read
        self._scans, self._next = read(numbers), 0
        self._passed: list[int] = []  # in a recovered file, those that no journal names

    def take(self, name: str) -> Scan | None:
        """None for a scan that was lost before the file was recovered."""
        if (place := self._places.get(name, -1)) < self._next:
            return None
        if place > self._next:
            self._passed += self._numbers[self._next : place]
            self._scans = self._read(self._numbers[place:])
        self._next = place + 1
        return next(self._scans)

    def rest(self) -> Iterator[Scan] | None:
        numbers = [*self._passed, *self._numbers[self._next :]]
        return self._read(numbers) if numbers else None


def restore_recordings(reader: Reader, queue: Callable[[str], Queue | None], folder: Folder) -> None:
    def take(track: str, name: str) -> Scan | None:
        return found.take(name) if (found := queue(track)) is not None else None

    for journal in reader.attachments:
        name, is_journal, id = journal.partition("\0")
        if is_journal:
            path, format = folder.path(relative(name)), find("format", id).create({})
            try:
                format.restore(reader.archive.attachment(journal), take, path)
            except LpcmError, OSError:
                raise
            except Exception as fault:  # a format's library meets what the journal holds
                raise LpcmError(f"{name} cannot be rebuilt: {type(fault).__name__}: {fault}") from fault
