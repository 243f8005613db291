"""Writes scans as new files, in their own format or in another."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

from lpcm_core.contracts import Recording
from lpcm_core.errors import LpcmError
from lpcm_core.registry import Plugin, find, installed
from lpcm_core.scans import Scan, Track

from . import labels
from .destinations import Destination
from .staging import relative

NUSCENES_FIELDS = ("x", "y", "z", "intensity", "ring")
ONLY_RESTORED = {"db3": "mcap"}  # a new ROS 2 bag is MCAP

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
            plugin = find("format", ONLY_RESTORED.get(own, own))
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
        return [self.folder / f"{number:0{width}}{self.suffix}" for number in range(len(names))]

    @property
    def folder(self) -> PurePosixPath:
        return relative(self.track.name.replace(":/", "/")) if self.track.name else PurePosixPath()

    @property
    def recording_name(self) -> PurePosixPath:
        return PurePosixPath(("_".join(self.folder.parts) or "scans") + self.suffix)


def write_scans(
    output: Output, scans: Iterator[Scan], names: Sequence[PurePosixPath], destination: Destination, max_error: float
) -> None:
    format = output.plugin.create({})
    if isinstance(format, Recording):
        with destination.file(output.recording_name) as path:
            format.export(_converted(scans, output, keep_headers=True), path)
        return
    if any(map(destination.has, names)):  # another track has these names, so this one gets a folder of its own
        folder = destination.free_name(output.folder if output.track.name else PurePosixPath("scans"))
        names = [
            folder / (name.relative_to(output.folder) if name.is_relative_to(output.folder) else name) for name in names
        ]
    for scan, name in zip(_converted(scans, output, keep_headers=False), names):
        if output.plugin.id == "bin":
            scan, classes = labels.without_labels(scan)
            if classes is not None:
                with destination.file(relative(labels.label_name(scan.name) or "")) as path:
                    path.write_bytes(classes.data)
            if output.converted and scan.points.dtype.names == NUSCENES_FIELDS and not scan.header:
                name = name.with_suffix(".pcd.bin")
        try:
            with destination.file(name) as path:
                format.write(scan, path, max_error)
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
