"""A recording as scans and the rest: through its format's findings, or through a journal that is proved first."""

import pickle
import posixpath
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from lpcm_core.contracts import Input, MappedRecording, Recording
from lpcm_core.kit.findings import Topic
from lpcm_core.kit.windows import Window
from lpcm_core.originals.catalogue import Fidelity, Form, Original
from lpcm_core.originals.recipes import piece_path
from lpcm_core.originals.splitting import Splitter
from lpcm_core.scans import Attachment, Scan

from ..files.hashing import file_sha256
from .items import Item
from .packets import Packets
from .plain import attached

LISTED_TOPICS = 8  # in a message

type Changes = Callable[[Scan], bool]  # whether the writer's options change a scan


def mapped(
    format: MappedRecording,
    id: str,
    source: Input,
    original: Original,
    changes: Changes,
    companions: Sequence[tuple[Path, Original]],
    packets: Packets,
) -> Iterator[Item]:
    """It gives entries for the `companions` only if the recording has taken them in."""
    tracks: dict[str, None] = {}
    is_changed = False
    with source.path.open("rb") as file:
        splitter = Splitter(window := Window(file), id, source.lossy)
        pieces = 0
        for found in splitter.split(format.findings(source)):
            if isinstance(found, Scan):
                tracks[found.track.name] = None
                is_changed |= changes(found)
                yield found
            else:
                yield packets.item(piece_path(source.name, pieces), found)
                pieces += 1
    fidelity, kept = Fidelity.EXACT, b""
    if is_changed and splitter.claimed:
        fidelity, kept = Fidelity.LOSSY, splitter.remainder_hash.digest()
    elif splitter.expanded:
        fidelity, kept = Fidelity.EXPANDED, splitter.expanded_digest
    yield replace(
        original,
        form=Form.PIECES,
        fidelity=fidelity,
        size=window.size,
        expanded_size=splitter.expanded_size,
        sha256=file_sha256(source.path) if splitter.content else splitter.file_hash.digest(),
        kept_sha256=kept,
        tracks=tuple(tracks),
        topics=tuple(splitter.topics),
        packets=packets.take_streams(),
    )
    if splitter.content and not splitter.content.compression:
        for path, companion in companions:
            yield replace(companion, form=Form.MERGED, fidelity=Fidelity.EXPANDED, sha256=file_sha256(path))


def topics_without_clouds(format: MappedRecording, source: Input) -> tuple[Topic, ...]:
    """Those of a recording that has no scans to give. It says so."""
    topics = tuple(found for found in format.findings(replace(source, scans_only=True)) if isinstance(found, Topic))
    names = [f"{topic.name} ({topic.type})" for topic in topics]
    if len(names) > LISTED_TOPICS:
        names[LISTED_TOPICS:] = [f"and {len(names) - LISTED_TOPICS} more"]
    source.warn(f"it has no cloud topic; its topics: {', '.join(names)}" if names else "it has no topics")
    return topics


class Spool:
    """All that a format read from a recording, kept on disk until it is known whether that gives the file back."""

    def __init__(self, file: IO[bytes], items: Iterator[Scan | Attachment]) -> None:
        self._file = file
        self._offsets: list[int] = []
        self._scans: dict[tuple[str, str], int] = {}
        self._attachments: dict[str, list[int]] = {}
        for item in items:
            self._offsets.append(offset := file.tell())
            if isinstance(item, Scan):
                self._scans[item.track.name, item.name] = offset
            else:
                self._attachments.setdefault(item.path, []).append(offset)
            pickle.dump(item, file)

    def _load(self, offset: int) -> Any:
        self._file.seek(offset)
        return pickle.load(self._file)

    def __iter__(self) -> Iterator[Scan | Attachment]:
        return map(self._load, self._offsets)

    def take(self, track: str, name: str) -> Scan | None:
        return self._load(self._scans[track, name]) if (track, name) in self._scans else None

    def restores(self, format: Recording, id: str, source: Input) -> bool:
        """Run the real writer, and compare what it makes with the file."""
        journal = self._attachments.get(f"{source.name}\0{id}")
        if not journal or len(self._attachments) > 1:
            return False
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, posixpath.basename(source.name))
            try:
                format.restore((self._load(offset).data for offset in journal), self.take, path)
                return file_sha256(path) == file_sha256(source.path)
            except Exception:  # a plugin's writer may raise anything
                return False


def journalled(format: Recording, id: str, source: Input, original: Original, changes: Changes) -> Iterator[Item]:
    with tempfile.TemporaryFile() as file:
        spool = Spool(file, format.read(source))
        is_proved = spool.restores(format, id, source)
        if not is_proved:
            source.warn("its format does not write the same bytes again")
        tracks: dict[str, None] = {}
        is_changed = False
        for item in spool:
            if isinstance(item, Scan):
                tracks[item.track.name] = None
                is_changed |= changes(item)
            if isinstance(item, Scan) or is_proved:
                yield item
    original = replace(original, tracks=tuple(tracks))
    if not is_proved:
        yield from attached(source.path, original)
        return
    fidelity = Fidelity.LOSSY if is_changed else Fidelity.EXACT
    yield replace(original, form=Form.JOURNAL, fidelity=fidelity, sha256=file_sha256(source.path), details=id.encode())
