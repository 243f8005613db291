"""Gathers what a worker needs to decode some scans of a GOP: through a file's index, or from a pipe as it comes."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .container import records
from .container.archive import Archive
from .container.frames import Frame, parse_frame
from .container.framing import ReadAt, walk
from .container.resources import Resource, StoredTrack, parse_resource
from .errors import LpcmError, require
from .scans import Scan
from .workers import Workers

if TYPE_CHECKING:
    from .pipeline.gop import GopDecoder

USUAL_PARTS = 4  # a frame with more is a huge scan, cut into chunks


def gop_decoder(
    frame: Callable[[int], Frame], resource: Callable[[int], Resource], fields: Sequence[str] | None
) -> GopDecoder:
    from .pipeline.gop import GopDecoder  # numba is slow to import, and reading the tables does not need it

    return GopDecoder(frame, resource, fields)


@dataclass(frozen=True)
class DecodingJob:
    """It can be pickled, and needs no file."""

    frames: dict[int, Frame]  # by position: those to decode, and those that they are predicted from
    resources: dict[int, Resource]
    positions: Sequence[int]
    fields: Sequence[str] | None

    @property
    def is_huge(self) -> bool:
        return any(len(frame.parts) > USUAL_PARTS for frame in self.frames.values())

    def decode(self, workers: Workers | None = None) -> list[Scan]:
        """`workers` share the parts of each frame."""
        decoder = gop_decoder(self.frames.__getitem__, self.resources.__getitem__, self.fields)
        return decoder.scans(self.positions, workers.share if workers else map)


def indexed_job(archive: Archive, gop: int, positions: Sequence[int], fields: Sequence[str] | None) -> DecodingJob:
    """The job for some scans of the GOP in a row of the index. It reads no frame that they do not need."""
    frames: dict[int, Frame] = {}
    needed = list(positions)
    while needed:
        position = needed.pop()
        if position not in frames:
            frames[position] = archive.frame(gop, position)
            needed += frames[position].references
    resources = {id: archive.resource(id) for frame in frames.values() for id in frame.resources}
    return DecodingJob(frames, resources, positions, fields)


def streamed_jobs(read: ReadAt, track: str | None, fields: Sequence[str] | None) -> Iterator[DecodingJob]:
    """A job for each GOP of one track, as soon as its last frame has come."""
    resources: dict[int, Resource] = {}
    track_names: dict[int, str] = {}
    frames: dict[int, Frame] = {}
    done = 0  # scans
    for record in walk(read):
        if record.type in records.RESOURCES:
            id, resource = parse_resource(record)
            resources.setdefault(id, resource)
            if isinstance(resource, StoredTrack):
                track_names[id] = resource.track.name
        if record.type != records.Type.FRAME:
            continue
        frame = parse_frame(record)
        require(frame.resources <= resources.keys() and frame.track in track_names, "a resource is missing")
        wanted = choose_track(None, track_names.values()) if track is None else track
        if track_names[frame.track] != wanted:
            continue
        require(frame.gop_first == done and frame.position not in frames, "scans are missing")
        frames[frame.position] = frame
        if len(frames) == frame.gop_size:
            yield DecodingJob(frames, dict(resources), range(len(frames)), fields)
            done += len(frames)
            frames = {}
    require(not frames, "scans are missing")
    choose_track(track, track_names.values())  # only now is it known that the file never had it


def choose_track(asked: str | None, names: Collection[str]) -> str:
    """The track that was asked for, or the only one. A file with no scans has the nameless track."""
    if asked is not None and asked in names:
        return asked
    if asked is None and len(names) <= 1:
        return next(iter(names), "")
    listed = ", ".join(map(repr, names)) or "none"
    if asked is None:
        raise LpcmError(f"the file has several tracks; choose one of {listed}")
    raise LpcmError(f"the file has no track {asked!r}; it has {listed}")
