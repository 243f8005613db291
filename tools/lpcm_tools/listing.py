"""The paths that an archive stores, from its tables alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from lpcm_core.container.resources import name_text
from lpcm_core.kit.findings import Topic
from lpcm_core.originals.catalogue import Fidelity, Form, Original, PacketStream, is_recovered, read_catalogue
from lpcm_core.reader import Reader
from lpcm_core.storage import Location

from .files.outputs import Output


@dataclass(frozen=True)
class ListedTopic:
    name: str
    type: str
    count: int
    start_ns: int | None  # log times
    end_ns: int | None


@dataclass(frozen=True)
class ListedPath:
    path: str  # an empty folder's ends with "/"
    size: int | None  # of the original; None if the archive does not say
    exact: bool  # it comes back byte for byte
    modified_ns: int | None = None
    sha256: str | None = None  # of the original
    link: str | None = None  # where it leads
    topics: list[ListedTopic] | None = None
    packets: list[PacketStream] | None = None


def _merged(topics: tuple[Topic, ...]) -> list[ListedTopic]:
    """A bag has a channel for each publisher of a topic."""
    groups: dict[tuple[str, str], list[Topic]] = {}
    for topic in topics:
        groups.setdefault((topic.name, topic.type), []).append(topic)
    return [
        ListedTopic(
            name,
            type,
            sum(topic.count for topic in group),
            min((topic.start_ns for topic in group if topic.start_ns is not None), default=None),
            max((topic.end_ns for topic in group if topic.end_ns is not None), default=None),
        )
        for (name, type), group in groups.items()
    ]


def _listed(original: Original) -> ListedPath:
    return ListedPath(
        path=original.path,
        size=original.size,
        exact=original.fidelity == Fidelity.EXACT,
        modified_ns=original.modified_ns,
        sha256=original.sha256.hex() or None,
        link=name_text(original.details) if original.form == Form.LINK else None,
        topics=_merged(original.topics) if original.topics else None,
        packets=list(original.packets) or None,
    )


def _without_entries(reader: Reader, covered_tracks: set[str]) -> Iterator[ListedPath]:
    """What the index alone tells: an attachment's size, and that recordings and scan files are there."""
    archive = reader.archive
    for attachment in reader.attachments:
        name, has_id, _ = attachment.partition("\0")
        size = int(archive.index.pieces["size"][archive.attachments[attachment]].sum(dtype=int))
        yield ListedPath(name, None if has_id else size, not has_id and not is_recovered(archive))
    has_recordings = any("\0" in attachment for attachment in reader.attachments)
    for track in reader.tracks:
        if track.name in covered_tracks:
            continue
        if not track.is_recorded:
            yield from (ListedPath(name, None, False) for name in reader.of_track(track.name).names if name)
        elif not has_recordings:  # only its scans were stored, so it comes back as a new recording
            yield ListedPath(str(Output.of(track, None).recording_name), None, False)


def _is_surely_whole(original: Original, reader: Reader, scans: set[tuple[str, str]]) -> bool:
    """In a recovered archive. Whether a recording is whole shows only when it is restored."""
    archive = reader.archive
    if original.form == Form.ATTACHED:
        rows = archive.attachments.get(original.path)
        return rows is not None and archive.index.pieces["size"][rows].sum(dtype=int) == original.size
    if original.has_one_scan:
        return any((track, original.scan or original.path) in scans for track in original.tracks)
    return original.form == Form.LINK


def list_paths(source: Location) -> list[ListedPath]:
    """Every file, link and empty folder, by path. It decodes no scan."""
    with Reader(source) as reader:
        recovered = is_recovered(reader.archive)
        tracks = reader.tracks if recovered else []
        scans = {(track.name, name) for track in tracks for name in reader.of_track(track.name).names}
        paths: dict[str, ListedPath] = {}
        covered_tracks: set[str] = set()
        for original in read_catalogue(reader.archive):
            covered_tracks.update(() if recovered else original.tracks)
            if original.form != Form.FOLDER:
                is_doubtful = recovered and not _is_surely_whole(original, reader, scans)
                paths[original.path] = replace(_listed(original), exact=False) if is_doubtful else _listed(original)
        for listed in _without_entries(reader, covered_tracks):
            paths.setdefault(listed.path, listed)
    return [paths[path] for path in sorted(paths)]
