"""Saves what is whole in a cut or damaged file."""

import io
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

import numpy as np

from lpcm_core.container import records
from lpcm_core.container.assembler import Assembler, CodedGop
from lpcm_core.container.chunks import Piece, chunk_record, read_chunk
from lpcm_core.container.frames import Frame, frame_record, parse_frame
from lpcm_core.container.framing import FOOTER_BYTES, Gap, ReadAt, Record, check_version, salvage
from lpcm_core.container.records import Type
from lpcm_core.container.resources import Resource, StoredTrack, parse_resource, resource_record
from lpcm_core.container.tables import Index
from lpcm_core.errors import DamagedError, LpcmError
from lpcm_core.originals.catalogue import RECOVERED, is_catalogue
from lpcm_core.pipeline.boxes import union, world_box
from lpcm_core.pipeline.gop import GopDecoder
from lpcm_core.reader import Reader
from lpcm_core.scans import Scan
from lpcm_core.storage import Source
from lpcm_core.writer import Writer

from .files.staging import staged_file
from .progress import Advance, Progress, silent

LOST_CATALOGUE = "(the times and hashes of some files)"


@dataclass
class Recovery:
    saved_scans: int = 0
    lost_scans: dict[str, list[int]] = field(default_factory=dict)  # their numbers in the damaged file, by track
    lost_attachments: list[str] = field(default_factory=list)  # each is kept up to its first lost byte
    damage: list[str] = field(default_factory=list)
    end_known: bool = False  # the index was whole, so the lists above are complete

    @property
    def complete(self) -> bool:
        return self.end_known and not self.lost_scans and not self.lost_attachments


class _Rebuilder:
    def __init__(self, write: Callable[[bytes], object], resources: Mapping[int, Resource]) -> None:
        self.assembler, self._resources = Assembler(write), resources
        self._ids: dict[Resource, int] = {}
        self._renumbered: dict[int, Resource] = {}
        self.saved: dict[int, set[int]] = {}  # old numbers, by old track id
        self.seen: Counter[int] = Counter()
        self.attached: dict[str, int] = {}
        self.broken: set[str] = set()

    def add_gop(self, frames: Mapping[int, Frame]) -> None:
        first, scans = next(iter(frames.values())), {}
        self.seen[first.track] = max(self.seen[first.track], first.gop_first + first.gop_size)
        decoder = GopDecoder(frames.__getitem__, self._resources.__getitem__)
        saved = self.saved.setdefault(first.track, set())
        for position, frame in frames.items():
            with suppress(DamagedError):
                if frame.number not in saved:
                    scans[position] = decoder.scan(frame)
        if len(scans) == first.gop_size:
            self._adopt(list(frames.values()), self._resources, first.track, scans)
            return
        for position, scan in sorted(scans.items()):  # each becomes a GOP of its own
            frame, resources = (
                _coded_alone(scan) if frames[position].references else (frames[position], self._resources)
            )
            self._adopt(
                [replace(frame, gop_size=1, position=0)], resources, first.track, {position: scan}, first.gop_first
            )

    def _adopt(
        self,
        frames: list[Frame],
        resources: Mapping[int, Resource],
        track: int,
        scans: Mapping[int, Scan],
        start: int | None = None,
    ) -> None:
        def id_of(resource: Resource) -> int:
            id = self._ids.setdefault(resource, len(self._ids))
            self._renumbered[id] = resource
            return id

        stored = self._resources[track]
        assert isinstance(stored, StoredTrack)
        copies = [
            replace(
                frame,
                track=id_of(stored),
                gop_first=len(self.saved[track]),
                schema=id_of(resources[frame.schema]),
                coder=id_of(resources[frame.coder]),
                predictors=tuple(id_of(resources[id]) for id in frame.predictors),
                source=frame.source and replace(frame.source, template=id_of(resources[frame.source.template])),
                parts=tuple(replace(part, layout=id_of(resources[part.layout])) for part in frame.parts),
            )
            for frame in frames
        ]
        box = union(
            world_box((scan.xyz() - scan.track.offset).T.copy(), scan, stored.max_error) for scan in scans.values()
        )
        gop = CodedGop(copies, [frame_record(frame) for frame in copies], box)
        self.assembler.add_gop(gop, lambda id: resource_record(id, self._renumbered[id]))
        self.saved[track] |= {(frames[0].gop_first if start is None else start) + position for position in scans}

    @property
    def has_catalogue(self) -> bool:
        return any(map(is_catalogue, self.attached))

    def add_chunk(self, record: Record) -> None:
        kept = []
        for piece, data in read_chunk(record):
            if piece.start == self.attached.get(piece.path, 0):
                kept.append((piece, data))
                self.attached[piece.path] = piece.start + piece.size
            else:
                self.broken.add(piece.path)
        pieces = [piece for piece, _ in kept]
        self.assembler.add_chunk(pieces, chunk_record(pieces, b"".join(data for _, data in kept)))


def _coded_alone(scan: Scan) -> tuple[Frame, Mapping[int, Resource]]:
    """A scan as a lossless I-frame, since the frames it was predicted from change their places."""
    with Writer(file := io.BytesIO(), workers=1) as writer:
        writer.write_scan(scan)
    with Reader(io.BytesIO(file.getvalue())) as reader:
        frame = reader.archive.frame(0, 0)
        return frame, {id: reader.archive.resource(id) for id in frame.resources}


@dataclass
class _Survey:
    resources: dict[int, Resource]
    index: Index | None
    own_offsets: set[int] | None  # of the records that the index lists

    def is_own(self, record: Record) -> bool:
        """Release 1.0 could leave the records of an attached LPCM file as they were, where a search finds them."""
        return self.own_offsets is None or record.offset in self.own_offsets


def _survey(read: ReadAt, size: int, recovery: Recovery) -> _Survey:
    """A resource may survive only in a later copy, after the frames that need it."""
    copies: list[Record] = []
    index, index_offset, is_in_place = None, None, False
    for record in salvage(read, size):
        with suppress(DamagedError):
            if isinstance(record, Gap):
                recovery.damage.append(f"bytes {record.offset} to {record.end}: {record.fault}")
            elif record.type == Type.HEADER:
                check_version(record)
            elif record.type in records.RESOURCES:
                copies.append(record)
            elif record.type == Type.INDEX and (not recovery.damage or record.end + FOOTER_BYTES >= size):
                index = Index(record)
            elif record.type == Type.FOOTER and record.parse(Type.FOOTER).index == index_offset:
                is_in_place = True
            if isinstance(record, Record) and record.type == Type.INDEX:
                index_offset = record.offset
    survey = _Survey({}, index, None)
    if index and is_in_place:  # if bytes were added or taken out, its offsets are of no use
        offsets = [index.resources["offset"], index.frames["offset"], index.pieces["chunk"]]
        survey.own_offsets = set(np.concatenate(offsets).tolist())
    for record in filter(survey.is_own, copies):
        with suppress(DamagedError):
            survey.resources.setdefault(*parse_resource(record))
    return survey


def _frames(found: Iterable[Record | Gap], survey: _Survey, rebuilder: _Rebuilder, advance: Advance) -> Iterator[Frame]:
    for record in found:
        advance(record.end - record.offset)
        if isinstance(record, Gap) or not survey.is_own(record):
            continue
        with suppress(DamagedError):
            if record.type == Type.FRAME:
                yield parse_frame(record)
            elif record.type == Type.CHUNK:
                rebuilder.add_chunk(record)


def recover(source: str | Path, target: str | Path, *, force: bool = False, progress: Progress = silent) -> Recovery:
    """Write a whole file of every scan that still decodes. Raises an `LpcmError` if nothing can be saved."""
    recovery = Recovery()
    with closing(Source(source)) as file, staged_file(target, force, [source]) as path, path.open("wb") as output:
        survey = _survey(file.read, size := file.size or 0, recovery)
        resources = survey.resources
        rebuilder = _Rebuilder(output.write, resources)
        with progress("recovering", size) as advance:
            frames = _frames(salvage(file.read, size), survey, rebuilder, advance)
            for _, gop in groupby(frames, key=lambda frame: (frame.track, frame.gop_first, frame.gop_size)):
                rebuilder.add_gop({frame.position: frame for frame in gop})
        recovery.saved_scans = sum(map(len, rebuilder.saved.values()))
        if not recovery.saved_scans and not rebuilder.attached:
            raise LpcmError(f"{source}: nothing can be saved" + ("" if resources else "; it may not be an LPCM file"))
        _count_losses(recovery, survey, rebuilder)
        if not recovery.complete and RECOVERED not in rebuilder.attached and rebuilder.has_catalogue:
            marker = [Piece(RECOVERED, 0, 0)]
            rebuilder.assembler.add_chunk(marker, chunk_record(marker, b""))
        rebuilder.assembler.finish()
    return recovery


def _count_losses(recovery: Recovery, survey: _Survey, rebuilder: _Rebuilder) -> None:
    index, resources = survey.index, survey.resources
    if index:
        recovery.end_known = True
        for track, first, count in index.gops[["track", "first", "size"]].tolist():
            rebuilder.seen[track] = max(rebuilder.seen[track], first + count)
        ends = zip(index.piece_paths, (index.pieces["start"] + index.pieces["size"]).tolist())
        rebuilder.broken |= {path for path, end in ends if rebuilder.attached.get(path, -1) < end}
    for track, count in rebuilder.seen.items():
        if lost := sorted(set(range(min(count, 1 << 24))) - rebuilder.saved.get(track, set())):
            stored = resources.get(track)
            recovery.lost_scans[stored.track.name if isinstance(stored, StoredTrack) else f"#{track}"] = lost
    lost_paths = {LOST_CATALOGUE if is_catalogue(path) else path.partition("\0")[0] for path in rebuilder.broken}
    recovery.lost_attachments = sorted(lost_paths)
