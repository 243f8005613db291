"""Saves what is whole in a cut or damaged file.

A first pass over its records finds the resources, since one may survive only in a copy that lies after its frames. The
second decodes each frame, to be sure of it, and copies its bytes into a new file with new tables.
"""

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
from lpcm_core.container.chunks import PacketChunk, Piece, chunk_record, read_chunk
from lpcm_core.container.frames import Frame, frame_record, parse_frame
from lpcm_core.container.framing import FOOTER_BYTES, Gap, ReadAt, Record, check_version, salvage
from lpcm_core.container.records import Type
from lpcm_core.container.resources import Resource, StoredTrack, parse_resource
from lpcm_core.container.tables import Index
from lpcm_core.errors import DamagedError, LpcmError, require
from lpcm_core.originals.catalogue import RECOVERED, is_catalogue
from lpcm_core.pipeline.boxes import in_metres, union, world_box
from lpcm_core.pipeline.gop import GopDecoder
from lpcm_core.pipeline.planner import ResourceIds
from lpcm_core.reader import Reader
from lpcm_core.scans import Scan
from lpcm_core.storage import Source

from .files.staging import staged_file
from .memory import encoded
from .progress import Advance, Progress, silent

LOST_CATALOGUE = "(the times and hashes of some files)"
MOST_LISTED = 1 << 24  # lost scans of a track; a damaged file may claim any number


@dataclass
class Recovery:
    saved_scans: int = 0
    lost_scans: dict[str, list[int]] = field(default_factory=dict)  # their numbers in the damaged file, by track
    lost_attachments: list[str] = field(default_factory=list)  # each is kept up to its first lost byte
    damage: list[str] = field(default_factory=list)
    end_known: bool = False  # the index was whole, so the lists above are complete
    saved_attachment_bytes: int = 0

    @property
    def complete(self) -> bool:
        return self.end_known and not self.lost_scans and not self.lost_attachments


class _Rebuilder:
    """Writes the new file. Tracks are known by their ids in the old one, and scans by their numbers there."""

    def __init__(self, write: Callable[[bytes], object], resources: Mapping[int, Resource]) -> None:
        self.assembler = Assembler(write)
        self.saved: dict[int, set[int]] = {}  # by track
        self.known_scans: Counter[int] = Counter()  # how many each track had, at the least
        self.attached: dict[str, int] = {}  # the bytes so far of each attachment
        self.broken: set[str] = set()  # attachments
        self._resources = resources
        self._ids = ResourceIds()

    def add_gop(self, frames: Mapping[int, Frame]) -> None:
        """`frames` are those of one GOP that are whole, by position."""
        first = next(iter(frames.values()))
        track = first.track
        self.known_scans[track] = max(self.known_scans[track], first.gop_first + first.gop_size)
        saved = self.saved.setdefault(track, set())
        decoder = GopDecoder(frames.__getitem__, self._resources.__getitem__)
        scans = {}
        for position, frame in frames.items():
            with suppress(DamagedError):
                if frame.number not in saved:
                    scans[position] = decoder.scan(frame)

        if len(scans) == first.gop_size:
            self._adopt(track, list(frames.values()), self._resources, scans.values())
            saved.update(frame.number for frame in frames.values())
            return
        for position, scan in sorted(scans.items()):  # each becomes a GOP of its own
            frame, resources = frames[position], self._resources
            if frame.references:
                frame, resources = _coded_alone(scan)
            self._adopt(track, [replace(frame, gop_size=1, position=0)], resources, [scan])
            saved.add(frames[position].number)

    def _adopt(self, track: int, frames: list[Frame], resources: Mapping[int, Resource], scans: Iterable[Scan]) -> None:
        """Write frames as the next GOP of a track, with new ids for their `resources`."""
        stored = self._resources[track]
        assert isinstance(stored, StoredTrack)

        def new_id(old_id: int) -> int:
            return self._ids.of(resources[old_id])

        copies = [
            replace(
                frame,
                track=self._ids.of(stored),
                gop_first=len(self.saved[track]),
                schema=new_id(frame.schema),
                coder=new_id(frame.coder),
                predictors=tuple(map(new_id, frame.predictors)),
                source=frame.source and replace(frame.source, template=new_id(frame.source.template)),
                parts=tuple(replace(part, layout=new_id(part.layout)) for part in frame.parts),
            )
            for frame in frames
        ]
        box = union(_box_of(scan, stored.max_error) for scan in scans)
        self.assembler.add_gop(CodedGop(copies, [frame_record(frame) for frame in copies], box), self._ids.record)

    @property
    def has_catalogue(self) -> bool:
        return any(map(is_catalogue, self.attached))

    def _resource(self, id: int) -> Resource:
        require(id in self._resources, f"resource {id} is missing")
        return self._resources[id]

    def add_chunk(self, record: Record) -> None:
        """Keep the pieces that follow on from what their attachments already have."""
        kept, contents = [], read_chunk(record, self._resource)
        for piece, data in contents:
            if piece.start == self.attached.get(piece.path, 0):
                kept.append((piece, data))
                self.attached[piece.path] = piece.start + piece.size
            else:
                self.broken.add(piece.path)
        if record.type == Type.PACKETS and len(kept) == len(contents):
            chunk = PacketChunk.parse(record)
            self.assembler.add_packets(
                replace(chunk, coder=self._ids.of(self._resource(chunk.coder))), self._ids.record
            )
            return
        pieces = [piece for piece, _ in kept]
        self.assembler.add_chunk(pieces, chunk_record(pieces, b"".join(data for _, data in kept)))


def _box_of(scan: Scan, margin_m: float) -> np.ndarray:
    _, box = in_metres(list((scan.xyz() - scan.track.offset).T.copy()), (1.0, 1.0, 1.0))
    return world_box(box, scan, margin_m)


def _coded_alone(scan: Scan) -> tuple[Frame, Mapping[int, Resource]]:
    """A scan as a lossless I-frame, since the frames it was predicted from change their places."""
    with Reader(io.BytesIO(encoded([scan], workers=1))) as reader:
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
    """The first pass. It notes the damage in `recovery`."""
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
    """The second pass. Chunks go straight to the new file."""
    for record in found:
        advance(record.end - record.offset)
        if isinstance(record, Gap) or not survey.is_own(record):
            continue
        with suppress(DamagedError):
            if record.type == Type.FRAME:
                yield parse_frame(record)
            elif record.type in records.CHUNKS:
                rebuilder.add_chunk(record)


def recover(source: str | Path, target: str | Path, *, force: bool = False, progress: Progress = silent) -> Recovery:
    """Write a whole file of every scan that still decodes. Raises an `LpcmError` if nothing can be saved."""
    recovery = Recovery()
    with closing(Source(source)) as file, staged_file(target, force, [source]) as path, path.open("wb") as output:
        size = file.size or 0
        survey = _survey(file.read, size, recovery)
        resources = survey.resources
        rebuilder = _Rebuilder(output.write, resources)
        with progress("recovering", size) as advance:
            frames = _frames(salvage(file.read, size), survey, rebuilder, advance)
            for _, gop in groupby(frames, key=lambda frame: (frame.track, frame.gop_first, frame.gop_size)):
                rebuilder.add_gop({frame.position: frame for frame in gop})
        recovery.saved_scans = sum(map(len, rebuilder.saved.values()))
        recovery.saved_attachment_bytes = sum(
            size for path, size in rebuilder.attached.items() if not is_catalogue(path)
        )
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
            rebuilder.known_scans[track] = max(rebuilder.known_scans[track], first + count)
        ends = zip(index.piece_paths, (index.pieces["start"] + index.pieces["size"]).tolist())
        rebuilder.broken |= {path for path, end in ends if rebuilder.attached.get(path, -1) < end}
    for track, count in rebuilder.known_scans.items():
        if lost := sorted(set(range(min(count, MOST_LISTED))) - rebuilder.saved.get(track, set())):
            stored = resources.get(track)
            recovery.lost_scans[stored.track.name if isinstance(stored, StoredTrack) else f"#{track}"] = lost
    lost_paths = {LOST_CATALOGUE if is_catalogue(path) else path.partition("\0")[0] for path in rebuilder.broken}
    recovery.lost_attachments = sorted(lost_paths)
