"""Checks that all of an input is in an archive whose files have just been restored.

Each file of the input is read as plain bytes and hashed. It passes if a restored file has that hash; or if it is the
very file that the encoder proved would come back with equal content. Only where the options gave something up, or the
archive has no entry for the file, are the input's scans read and compared.
"""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from lpcm_core.errors import LpcmError
from lpcm_core.originals.catalogue import Fidelity, Form, Original, is_recovered, read_catalogue
from lpcm_core.originals.recipes import piece_number
from lpcm_core.reader import Reader

from ..files.datasets import Datasets
from ..files.formats import Formats
from ..files.hashing import file_sha256
from ..files.trees import Tree
from ..progress import Advance
from ..storing.contents import Contents
from ..storing.items import Losses
from ..storing.placing import NO_POSES
from ..storing.wishes import Wishes
from .scans import compare_scans
from .scratch import Restored, Scratch, messages_sha256

MOST_LINKS = 40  # in a row, as Linux allows


@dataclass
class Comparison:
    """The input's files, by how they come back."""

    exact: int = 0
    recompressed: list[str] = field(default_factory=list)  # with equal content
    lossy: list[str] = field(default_factory=list)  # less what the options gave up
    rewritten: list[str] = field(default_factory=list)  # with the same scans and messages; the archive has no more


class Against:
    def __init__(self, reader: Reader, restored: Scratch, tree: Tree, wishes: Wishes, losses: Losses) -> None:
        self._reader = reader
        self._restored = restored
        self._tree = tree
        self._wishes = replace(wishes, poses=NO_POSES)
        self._losses = losses
        self._formats = Formats(wishes.attach)
        self._exact: set[str] = set()
        self._is_recovered = is_recovered(reader.archive)
        self._entries = {each.path: replace(each, details=b"", patch=b"") for each in read_catalogue(reader.archive)}

    def compare(self, advance: Advance) -> Comparison:
        self._tree.move_under(self._prefix())
        comparison = Comparison()
        for name, listed in self._tree.listed.items():
            if listed.kind == "file":
                with self._tree.fetched([name]):
                    self._compare_file(name, comparison)
            elif self._wishes.keeps_all and not self._has(name):
                raise LpcmError(f"the {listed.kind} {self._tree.shown(name)} is not in the file")
            advance(listed.size)
        if comparison.lossy or comparison.rewritten or not self._wishes.keeps_all:
            self._compare_scans(comparison)
        return comparison

    def _has(self, name: str) -> bool:
        listed = self._tree.listed[name]
        if listed.kind == "empty folder":
            return name in self._restored.folders
        if listed.kind == "link" and name in self._restored.links:
            return _target(name, self._restored.links[name]) == _target(name, listed.target)
        return listed.kind == "folder" or not self._entries  # release 1.0 stored what a link led to

    def _prefix(self) -> str:
        """Where the input lies within what was stored, if it is only a part of that."""
        stored = {*self._restored.files, *self._restored.folders, *self._restored.links, *self._entries}
        basenames = {posixpath.basename(path) for path in stored}
        names = [name for name, listed in self._tree.listed.items() if listed.kind != "folder"]
        first = next((name for name in names if posixpath.basename(name) in basenames), None)
        if first is None:
            return self._prefix_of_tracks()
        prefixes = {""} | {path.removesuffix(first) for path in stored if path.endswith(f"/{first}")}
        if len(prefixes) == 1:
            return ""
        digest = None
        if self._tree.listed[first].kind == "file":
            with self._tree.fetched([first]):
                digest = file_sha256(self._tree.path(first))

        def fit(prefix: str) -> tuple[int, bool, bool, int]:
            count = sum(prefix + name in stored for name in names)
            is_same = any(each and each.sha256 == digest for each in self._stored_as(prefix + first))
            return count, is_same, self._lies_at(prefix), -len(prefix)

        return max(sorted(prefixes), key=fit)

    def _lies_at(self, prefix: str) -> bool:
        return bool(prefix) and f"{self._tree.root}/".endswith(f"/{prefix}")

    def _prefix_of_tracks(self) -> str:
        """Recordings of which only the scans were stored left nothing but their tracks' names."""
        folders = {f"{track.name.rpartition(':')[0]}/" for track in self._reader.tracks}
        return max(filter(self._lies_at, folders), key=len, default="")

    def _stored_as(self, name: str) -> tuple[Original | None, Restored | None]:
        """A link that leaves the part that is compared stands for its target, which was stored under its own name."""
        for _ in range(MOST_LINKS):
            path = PurePosixPath(name)
            link = next((each for each in (path, *path.parents) if str(each) in self._restored.links), None)
            if link is None:
                break
            name = str(PurePosixPath(*_target(str(link), self._restored.links[str(link)]), path.relative_to(link)))
        return self._entries.get(name), self._restored.files.get(name)

    def _compare_file(self, name: str, comparison: Comparison) -> None:
        entry, restored = self._stored_as(name)
        if not entry and not restored and not self._wishes.keeps_all:
            return  # if it has scans, comparing them finds it missing
        path, shown = self._tree.path(name), self._tree.shown(name)
        digest = file_sha256(path)
        if restored and restored.sha256 == digest:
            comparison.exact += 1
            self._exact.add(name)
        elif entry and entry.sha256 != digest:
            raise LpcmError(f"{shown} differs from the file that was stored")
        elif entry and (self._is_recovered or entry.fidelity == Fidelity.EXACT):
            raise LpcmError(f"{shown} is in the file only in part, or not at all")
        elif entry and (restored or entry.form == Form.MERGED):
            (comparison.lossy if entry.fidelity == Fidelity.LOSSY else comparison.recompressed).append(name)
        elif not entry and self._are_changed_labels(name):
            comparison.rewritten.append(name)
        elif entry or not restored:
            raise LpcmError(f"{shown} is not in the file")
        elif self._wishes.keeps_all and restored.messages != messages_sha256(path, Formats()):
            raise LpcmError(f"{shown} differs from its source: its messages are not the same")
        else:
            comparison.rewritten.append(name)

    def _are_changed_labels(self, name: str) -> bool:
        field = Datasets().label_field(name)
        return field is not None and (self._losses.drops([field]) or self._wishes.reorder)

    def _compare_scans(self, comparison: Comparison) -> None:
        """Release 1.0 knew fewer clouds. The others are in files or messages that have already been found equal."""
        has_pieces = any(piece_number(path) is not None for path in self._reader.attachments)
        as_release_1 = self._wishes.keeps_all and not self._entries and not has_pieces
        contents = Contents(self._tree, replace(self._wishes, as_release_1=as_release_1), self._losses, quiet=True)
        scans = (scan for scan in contents.scans() if not (as_release_1 and scan.name in self._exact))
        compared = compare_scans(scans, self._reader, self._losses.fields)
        recordings = {name.partition("#")[0] for name in compared}
        files = compared | recordings | set(map(Datasets().label_name, compared))
        for name in comparison.rewritten:
            if name not in files and posixpath.basename(name) not in files:
                raise LpcmError(f"{self._tree.shown(name)} differs from its source, or is not in the file")
        if self._losses:
            comparison.lossy += comparison.rewritten
            comparison.rewritten = []


def _target(name: str, target: str) -> Sequence[str]:
    return PurePosixPath(posixpath.normpath(posixpath.join(posixpath.dirname(name), target))).parts
