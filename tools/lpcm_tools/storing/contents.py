"""Goes through an input folder by folder: its recordings and its scan files, and at the end all other paths.

No file's content stops the work. One that its format cannot read, or cannot prove, is kept as it is, with a message.
"""

import errno
import logging
import posixpath
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from lpcm_core.container.resources import is_scaling
from lpcm_core.contracts import Input, MappedRecording, Recording, Survey
from lpcm_core.errors import LpcmError, OptionError
from lpcm_core.kit import limits
from lpcm_core.kit.schema import flatten
from lpcm_core.originals.catalogue import Fidelity, Form, Original
from lpcm_core.registry import Plugin
from lpcm_core.scans import Attachment, Scan
from lpcm_core.storage import without_query

from ..files.datasets import Datasets
from ..files.formats import Formats
from ..files.hashing import file_sha256
from ..files.trees import Tree, matches, open_tree
from ..progress import Advance
from . import recordings, scan_files
from .items import Item, Losses, Notices, TrackEnd
from .packets import Packets
from .placing import Placing
from .plain import attached
from .tracks import Part, TrackNames, split_recordings
from .wishes import Wishes

log = logging.getLogger("lpcm")

UNKNOWN = Survey(frozenset(), None, None)


def tree_for(location: str | Path, wishes: Wishes) -> Tree:
    return open_tree(location, wishes.exclude, follow_links=not wishes.keeps_all)


class Contents:
    """Gives, once, all that an archive stores of an input. `advance` is told the bytes of each finished file."""

    def __init__(
        self, input: str | Path | Tree, wishes: Wishes, losses: Losses = Losses(), quiet: bool = False
    ) -> None:
        self.tree = input if isinstance(input, Tree) else tree_for(input, wishes)
        self.advance: Advance = lambda _: None
        self.bytes_read = 0
        self.notices = Notices(wishes.strict, quiet)
        self._datasets = Datasets()
        self._wishes = wishes
        self._losses = losses
        self._formats = Formats(wishes.attach)
        self._placing = Placing(wishes.poses)
        self._names = TrackNames()
        self._packets = Packets()
        self._found_tracks: dict[str, None] = {}
        self._done: set[str] = set()
        self._describes = True  # whether more than the scans is wanted

    def items(self) -> Generator[Item]:
        for groups in self._folders():
            yield from self._folder(groups)
        self._check_found()
        if self._wishes.keeps_all and self._describes:
            self._check_labels()
            for name in [name for name in self.tree.listed if name not in self._done]:
                yield from self._other(name)

    def scans(self) -> Iterator[Scan]:
        self._describes = False
        return (item for item in self.items() if isinstance(item, Scan))

    def _folders(self) -> list[dict[Plugin, list[str]]]:
        """The files of each folder that have a format, by format. A link keeps its place among the scans."""
        folders: dict[str, dict[Plugin, list[str]]] = {}
        for name, listed in self.tree.listed.items():
            if listed.kind in ("file", "link") and (plugin := self._formats.of(name)):
                folders.setdefault(posixpath.dirname(name), {}).setdefault(plugin, []).append(name)
        return list(folders.values())

    def _folder(self, groups: dict[Plugin, list[str]]) -> Iterator[Item]:
        fields = {"fields": self._wishes.bin_fields} if self._wishes.bin_fields else {}
        formats = {plugin: plugin.create(fields if plugin.id == "bin" else {}) for plugin in groups}
        recorded = {plugin: names for plugin, names in groups.items() if isinstance(formats[plugin], Recording)}
        for plugin, names in groups.items():
            if plugin not in recorded:
                yield from self._scan_files(plugin, formats[plugin], names)
            elif plugin is next(iter(recorded)):
                yield from self._recordings(recorded, formats)

    def _is_file(self, name: str | None) -> bool:
        return name in self.tree.listed and self.tree.listed[name].kind == "file"

    def _original(self, name: str) -> Original:
        listed = self.tree.listed[name]
        return Original(name, Form.ATTACHED, size=listed.size, modified_ns=listed.modified_ns, mode=listed.mode)

    def _source(self, name: str, siblings: Sequence[Path]) -> Input:
        return Input(
            self.tree.path(name),
            name,
            siblings,
            self.tree.alone,
            not self._wishes.keeps_all,
            self._wishes.reorder,
            self._placing.topic,
            lossy=bool(self._losses),
            warn=self.notices.warn,
            as_release_1=self._wishes.as_release_1,
        )

    def _finish(self, name: str) -> None:
        self._done.add(name)
        self.bytes_read += self.tree.listed[name].size
        self.advance(self.tree.listed[name].size)

    def _is_wanted(self, scan: Scan) -> bool:
        self._found_tracks[scan.track.name] = None
        return self._wishes.tracks is None or scan.track.name in self._wishes.tracks

    def _changes(self, scan: Scan) -> bool:
        names = [field.name for field in flatten(scan.points)[0].fields]
        return self._losses.moves or self._losses.drops(names)

    @contextmanager
    def _tolerant(self, name: str) -> Iterator[None]:
        """Turn a format's failure into a notice. If the file itself cannot be read, storing it as it is fails next."""
        try:
            yield
        except OptionError as fault:
            shown = self.tree.shown(name)
            raise fault if str(fault).startswith(shown) else OptionError(f"{shown}: {fault}") from fault.__cause__
        except Exception as fault:
            if isinstance(fault, OSError) and fault.errno not in (None, errno.EINVAL):
                raise
            self.notices.warn(str(fault) if isinstance(fault, LpcmError) else f"it is broken ({fault!r})")

    def _say(self, has_scans: bool) -> None:
        if self._wishes.keeps_all:
            self.notices.end("it is kept, and its whole clouds are scans" if has_scans else "it is kept as it is")
        else:
            self.notices.end("only its whole clouds are read" if has_scans else "it is left out")

    def _scan_files(self, plugin: Plugin, format: Any, names: list[str]) -> Iterator[Item]:
        paths = [self.tree.path(name) for name in names]
        placer = cache(lambda: self._placer(format, names))  # only if one of them is a scan
        track = None
        for name in names:
            if not self._is_file(name):
                continue
            label = self._datasets.label_name(name) if self._wishes.keeps_all else None
            label = label if self._is_file(label) and label not in self._done else None
            with self.tree.fetched([name, label] if label else [name]):
                for item in self._scan_file(plugin, format, self._source(name, paths), label):
                    if isinstance(item, Scan):
                        if track not in (None, item.track.name):
                            yield TrackEnd(track)
                        item, track = placer()(item, self.tree.path(name)), item.track.name
                    yield item
        if track is not None:
            yield TrackEnd(track)

    def _placer(self, format: Any, names: list[str]) -> Callable[[Scan, Path], Scan]:
        """A cut scan file has its row in a pose file, and a stray file has none. Only the count of rows tells which."""
        paths = [self.tree.path(name) for name in names]
        try:
            return self._placing.in_folder(paths, self.tree)
        except LpcmError:
            scans = [path for name, path in zip(names, paths) if self._holds_scan(format, name, paths)]
            if len(scans) == len(paths):
                raise
        return self._placing.in_folder(scans, self.tree)

    def _holds_scan(self, format: Any, name: str, siblings: Sequence[Path]) -> bool:
        source = replace(self._source(name, siblings), warn=lambda cause: None)
        with self.tree.fetched([name]), suppress(Exception):  # its fault is told when its turn comes
            return any(isinstance(item, Scan) for item in format.read(source))
        return False

    def _scan_file(self, plugin: Plugin, format: Any, source: Input, label: str | None) -> Iterator[Item]:
        self.notices.start(self.tree.shown(source.name))
        scans: list[Scan] = []
        with self._tolerant(source.name):
            scans = [_checked(item) for item in format.read(source) if isinstance(item, Scan)]
        scans = [replace(scan, track=self._names.of_scan_file(scan, plugin.id)) for scan in scans]
        wanted = list(filter(self._is_wanted, scans))
        entries = None
        if len(wanted) == 1 and label and (labelled := self._labelled(wanted[0], source.name, label)):
            wanted = [labelled]
            entries = self._columns(labelled, source.name, label)
        elif len(wanted) == 1 and self._describes:
            entries = self._proved(format, source, wanted[0])
        self._say(has_scans=any(scan.points.size for scan in scans))
        yield from wanted
        if entries is not None:
            yield from entries
            self._finish(source.name)
        elif wanted and self._describes and self._wishes.keeps_all:
            tracks = tuple({scan.track.name: None for scan in wanted})
            yield from attached(source.path, replace(self._original(source.name), tracks=tracks))
            self._finish(source.name)

    def _proved(self, format: Any, source: Input, scan: Scan) -> list[Original] | None:
        original = self._original(source.name)
        try:
            return [scan_files.proved(format, source, scan, original, self._changes(scan))]
        except scan_files.Unproved as fault:
            if self._wishes.keeps_all:
                self.notices.warn(str(fault))
                return None
        digest, tracks = file_sha256(source.path), (scan.track.name,)  # only the scan was asked for
        return [
            replace(original, form=Form.WRITTEN, fidelity=Fidelity.LOSSY, sha256=digest, tracks=tracks, scan=scan.name)
        ]

    def _labelled(self, scan: Scan, name: str, label: str) -> Scan | None:
        labelled = self._datasets.with_labels(scan, name, self.tree.path(label))
        if not labelled and self._wishes.reorder:
            raise OptionError(f"{label} does not have one label for each point, so --reorder would break it")
        return labelled

    def _columns(self, scan: Scan, name: str, label: str) -> list[Original]:
        """The entries of a scan file and of its labels, which are one scan."""
        *own_fields, label_field = scan.points.dtype.names or ()
        files = {name: (tuple(own_fields), self._losses.moves), label: ((label_field,), self._wishes.reorder)}
        entries = []
        for path, (fields, moves) in files.items() if self._describes else ():
            if not (entry := scan_files.of_columns(self.tree.path(path), scan, fields, self._original(path))):
                raise LpcmError(f"{self.tree.shown(path)} changed while it was read")
            is_changed = moves or self._losses.drops(fields)
            entries.append(replace(entry, fidelity=Fidelity.LOSSY) if is_changed else entry)
        self._finish(label)
        return entries[:1] if self._losses.drops([label_field]) else entries

    def _companions(self, name: str, plugin: Plugin) -> list[str]:
        return [name + ending for ending in plugin.companions if self._is_file(name + ending)]

    def _recordings(self, groups: dict[Plugin, list[str]], formats: dict[Plugin, Any]) -> Iterator[Item]:
        """All those of one folder, whose tracks' names depend on one another."""
        plugins = {name: plugin for plugin, names in groups.items() for name in filter(self._is_file, names)}
        companions = [each for name, plugin in plugins.items() for each in self._companions(name, plugin)]
        siblings = {plugin: [self.tree.path(name) for name in names] for plugin, names in groups.items()}
        place = self._placing.in_recording()
        with self.tree.fetched([*plugins, *companions]):
            found = split_recordings([self._part(name, plugin, formats[plugin]) for name, plugin in plugins.items()])
            for parts, track_name in zip(found, self._names.of_recordings(found)):
                plugin, paths = plugins[parts[0].name], [part.path for part in parts]
                tracks: dict[str, None] = {}
                for part in parts:
                    source = replace(self._source(part.name, siblings[plugin]), parts=paths, track_name=track_name)
                    yield from self._told(self._recording(plugin, formats[plugin], source, part), part, place, tracks)
                yield from map(TrackEnd, tracks)

    def _part(self, name: str, plugin: Plugin, format: Any) -> Part:
        path = self.tree.path(name)
        return Part(name, path, plugin.id, format.survey(path) if isinstance(format, MappedRecording) else UNKNOWN)

    def _told(
        self, items: Iterator[Item], part: Part, place: Callable[[Scan], Scan], tracks: dict[str, None]
    ) -> Iterator[Item]:
        """A recording's items, with its scans placed and its faults told."""
        self.notices.start(self.tree.shown(part.name))
        has_scans = has_begun = is_complete = False
        with self._tolerant(part.name):
            for item in items:
                has_begun = True
                if isinstance(item, Original):
                    self._finish(item.path)
                if not isinstance(item, Scan):
                    yield item
                    continue
                has_scans = True
                if self._is_wanted(item):
                    tracks[item.track.name] = None
                    yield place(item)
            is_complete = True
        self._say(has_scans)
        if has_begun and not is_complete and self._wishes.keeps_all:
            raise LpcmError(f"{self.tree.shown(part.name)} could not be read to its end; name it with --attach")
        if has_scans and part.name not in self._done:
            self._finish(part.name)

    def _recording(self, plugin: Plugin, format: Any, source: Input, part: Part) -> Iterator[Item]:
        original = self._original(part.name)
        is_stored = self._describes and self._wishes.keeps_all
        has_clouds = bool(part.survey.cloud_topics)
        if isinstance(format, MappedRecording) and not has_clouds and not (is_stored and part.survey.has_packets):
            topics = recordings.topics_without_clouds(format, source)
            yield from attached(source.path, replace(original, topics=topics)) if is_stored else ()
        elif not is_stored:
            yield from (item for item in format.read(source) if isinstance(item, Scan))
        elif isinstance(format, MappedRecording):
            companions = [(self.tree.path(name), self._original(name)) for name in self._companions(part.name, plugin)]
            source = replace(source, lossy=source.lossy and has_clouds)  # packets are always exact
            yield from recordings.mapped(format, plugin.id, source, original, self._changes, companions, self._packets)
        else:
            yield from recordings.journalled(format, plugin.id, source, original, self._changes)

    def _other(self, name: str) -> Iterator[Item]:
        listed, original = self.tree.listed[name], self._original(name)
        if listed.kind == "file":
            with self.tree.fetched([name]):
                yield from attached(self.tree.path(name), original)
        elif listed.kind == "link":
            yield replace(original, form=Form.LINK, details=listed.target.encode(errors="surrogateescape"))
        else:
            if listed.kind == "empty folder":
                yield Attachment(f"{name}/", b"")
            yield replace(original, form=Form.FOLDER)
        self._finish(name)

    def _check_found(self) -> None:
        location = without_query(self.tree.location)
        if not self._found_tracks:
            lack = f"it holds no scans ({', '.join(self._formats.suffixes)})"
            if not self._wishes.keeps_all:
                raise LpcmError(self.notices.said[0].rpartition(";")[0] if self.notices.said else f"{location}: {lack}")
            if not self.notices.said and not self._packets.has_lasers:
                self.notices.start(location)
                self.notices.warn("it holds no scans and no LiDAR packets that LPCM can read")
                self.notices.end("all of it is kept as it is")
        for track in self._wishes.tracks or ():
            if track not in self._found_tracks:
                raise LpcmError(f"there is no track {track!r}; found: {', '.join(map(repr, self._found_tracks))}")
        for pattern in self._wishes.attach if self._describes else ():
            if not any(matches(name, pattern) for name in self.tree.listed):
                log.warning("--attach %s matches no file", pattern)
        for pattern in sorted(self.tree.unused_patterns) if self._describes else ():
            log.warning("--exclude %s matches no file", pattern)

    def _check_labels(self) -> None:
        left = (name for name in self.tree.listed if name not in self._done and self._datasets.label_field(name))
        if self._wishes.reorder and (name := next(left, None)):
            raise OptionError(f"{name} holds labels, and no scan was found for them, so --reorder would break it")


def _checked(scan: Scan) -> Scan:
    """Refuse here what the writer would, so that the file is kept as it is."""
    flatten(scan.points)
    if not is_scaling(scan.track.scale, scan.track.offset):
        raise LpcmError(f"its scale {scan.track.scale} or its offset {scan.track.offset} is out of range")
    if len(scan.header) + len(scan.trailer) > limits.SOURCE_BYTES:
        raise LpcmError(f"it has more than {limits.SOURCE_BYTES} bytes around its points")
    return scan
