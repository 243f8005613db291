"""Writes scans as new files, in their own format or in another."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

from lpcm_core.contracts import HasExtras, Recording
from lpcm_core.errors import LpcmError
from lpcm_core.registry import Plugin, find, installed
from lpcm_core.scans import Scan, Track

from .datasets import Datasets
from .destinations import Destination
from .staging import relative

DEFAULT_FORMAT = "npy"  # for scans that came from no file
OLD_SUFFIX = re.compile(r"(\.pcd)?\.[a-zA-Z]\w*$")
FEWEST_DIGITS = 6  # of a scan's number, as its name

log = logging.getLogger("lpcm")


def format_named(name: str) -> tuple[Plugin, str]:
    """The plugin and the suffix for an id or a suffix, such as "laz"."""
    suffix = f".{name.lower().lstrip('.')}"
    writers = [plugin for plugin in installed("format") if not plugin.exports_as]
    for plugin in writers:
        if suffix in plugin.suffixes:
            return plugin, suffix
        if name == plugin.id:
            return plugin, next(iter(plugin.suffixes), suffix)
    known = ", ".join(suffix[1:] for plugin in writers for suffix in plugin.suffixes)
    raise LpcmError(f"there is no format {name!r} to write; choose from {known}")


def source_format(track: Track) -> Any:
    """The format that read a track's scans, or None if there was none or it is not installed."""
    return next((plugin.create({}) for plugin in installed("format") if plugin.id == track.format_id), None)


@dataclass(frozen=True)
class Output:
    """How the scans of one track are written."""

    track: Track
    plugin: Plugin
    suffix: str
    converted: bool

    @classmethod
    def of(cls, track: Track, format: str | None) -> Output:
        if format is not None or not track.format_id:
            return cls(track, *format_named(format or DEFAULT_FORMAT), converted=True)
        plugin = find("format", track.format_id)
        if plugin.exports_as:
            plugin = find("format", plugin.exports_as)
        return cls(track, plugin, next(iter(plugin.suffixes), ""), converted=False)

    def names(self, stored: Sequence[str]) -> list[PurePosixPath]:
        """Stored names where they are all there and differ; otherwise numbers. Those of .npy files sort in order."""
        names = [relative(name) for name in stored]
        if self.converted:
            names = [name.with_name(OLD_SUFFIX.sub("", name.name) + self.suffix) for name in names]
        must_sort = self.converted and self.suffix == ".npy"
        are_usable = all(stored) and len(set(names)) == len(names) and (not must_sort or names == sorted(names))
        if are_usable and not self.track.is_recorded:
            return names
        width = max(FEWEST_DIGITS, len(str(len(names))))
        return [self.folder / f"{number:0{width}}{self.suffix}" for number in range(len(names))]

    @property
    def folder(self) -> PurePosixPath:
        return relative(self.track.name.replace(":/", "/")) if self.track.name else PurePosixPath()

    @property
    def recording_name(self) -> PurePosixPath:
        return PurePosixPath(("_".join(self.folder.parts) or "scans") + self.suffix)

    def is_own_format(self, scan: Scan) -> bool:
        """Whether the scan came from a file of this very kind. A format may have several, as LAS and LAZ."""
        has_one_suffix = len(self.plugin.suffixes) < 2
        return self.track.format_id == self.plugin.id and (has_one_suffix or scan.name.lower().endswith(self.suffix))


def write_scans(
    output: Output, scans: Iterator[Scan], names: Sequence[PurePosixPath], destination: Destination, max_error: float
) -> None:
    format = output.plugin.create({})
    if isinstance(format, Recording):
        with destination.file(output.recording_name) as path:
            format.export(_converted(scans, output, keep_headers=True), path)
        return
    datasets = Datasets()
    for scan, name in zip(_converted(scans, output, keep_headers=False), _free_names(output, names, destination)):
        scan, labels = datasets.without_labels(scan, output.plugin.id)
        if labels is not None:
            with destination.file(relative(datasets.label_name(scan.name) or "")) as path:
                path.write_bytes(labels)
        if output.converted and (suffix := datasets.suffix(scan, output.plugin.id)):
            name = name.with_suffix(suffix)
        try:
            with destination.file(name) as path:
                format.write(scan, path, max_error)
        except LpcmError as fault:
            raise LpcmError(f"{name}: {fault}") from fault


def _free_names(output: Output, names: Sequence[PurePosixPath], destination: Destination) -> Sequence[PurePosixPath]:
    """If another track has any of these names, this one gets a folder of its own."""
    if not any(map(destination.has, names)):
        return names
    own = output.folder
    free = destination.free_name(own if output.track.name else PurePosixPath("scans"))
    return [free / (name.relative_to(own) if name.is_relative_to(own) else name) for name in names]


def _converted(scans: Iterator[Scan], output: Output, keep_headers: bool) -> Iterator[Scan]:
    """A header means something only to the format that read it, so a conversion drops it."""
    source = source_format(output.track)
    for scan in scans:
        if not output.converted or output.is_own_format(scan):
            yield scan
            continue
        if scan.header and isinstance(source, HasExtras) and (extras := source.extras(scan)):
            log.warning("%s: its %s are left out of a %s file", scan.name, extras, output.suffix)
        yield scan if keep_headers else replace(scan, header=b"", trailer=b"")
