"""One scan to a frame, and back. `encode_frame` and `decode_frame` take the same steps:

1. the predictors, and the frames that they look at;
2. the parts: each layout takes the points that it can, and leaves the others to the next;
3. the source: the bytes that lay around the points in the user's file;
4. the name, stamp and pose.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..container.frames import Frame, Part, Source, pose_matrix, stored_pose
from ..container.resources import Resource, StoredTrack, Template
from ..container.streams import Stream, pack_streams, unpack_streams
from ..contracts import Coder, Context, Placement, Predictor
from ..errors import LpcmError
from ..kit import limits
from ..kit.schema import AXES, Column, Schema
from ..scans import Scan
from ..settings import Settings
from .boxes import union, world_box
from .columns import Members, write_columns
from .guides import Prediction, RangeImage, RangeImages, ReferenceFrame, range_image
from .intake import CHUNK_POINTS, Columns, PendingScan
from .lookup import Resources
from .members import FreePoints
from .part import decode_part, decode_placement, encode_part
from .planes import PlaneReader, PlaneWriter
from .sensor import Sensor

type Mapper = Callable[..., Iterable]  # `map`, or one that shares the calls among threads


@dataclass(frozen=True, eq=False)
class GopJob:
    """All that the frames of a GOP are made from, so that any thread or process gives the same bytes."""

    scans: Sequence[PendingScan]
    first: int  # the number of its first scan in the track
    track: StoredTrack
    template: Template
    sensors: Sequence[Sensor]  # one for each scan
    settings: Settings
    ids: Mapping[Resource, int]


@dataclass(frozen=True, eq=False)
class EncodedFrame:
    frame: Frame
    images: RangeImages  # for the frames that are predicted from it
    box: np.ndarray  # around its points, in the world


@dataclass(frozen=True, eq=False)
class DecodedFrame:
    scan: Scan
    images: RangeImages


class Watcher(Protocol):
    """Sees the insides of a frame as it is decoded."""

    def plane(self, values: np.ndarray, context: Context) -> None: ...
    def part(self, members: Members, placement: Placement) -> None: ...


def encode_frame(
    job: GopJob, position: int, reference_frames: Sequence[ReferenceFrame], mapper: Mapper = map
) -> EncodedFrame:
    pending, settings, ids = job.scans[position], job.settings, job.ids
    scan = pending.scan

    chosen = settings.inter if reference_frames else settings.intra
    parts = _PartEncoder(
        job, pending, job.sensors[position], [predictor.instance for predictor in chosen], reference_frames
    )

    chunks = list(mapper(parts.encode, range(0, len(pending), CHUNK_POINTS)))

    source = None
    if scan.header or scan.trailer:
        source = Source.of(scan.header, scan.trailer, ids[job.template], job.template.data)

    frame = Frame(
        track=ids[job.track],
        gop_first=job.first,
        gop_size=len(job.scans),
        position=position,
        references=tuple(position + other.distance for other in reference_frames),
        schema=ids[pending.schema],
        coder=ids[settings.coder.stored],
        predictors=tuple(ids[predictor.stored] for predictor in chosen),
        shape=pending.shape,
        name=scan.name,
        stamp_ns=scan.stamp_ns,
        pose=None if scan.pose is None else stored_pose(scan.pose),
        pose_estimated=scan.pose_estimated and scan.pose is not None,
        source=source,
        parts=tuple(part for chunk in chunks for part in chunk.parts),
    )
    images = chunks[0].images if chunks else []
    return EncodedFrame(frame, images, union(chunk.box for chunk in chunks))


def decode_frame(
    frame: Frame,
    resources: Resources,
    reference_frames: Sequence[ReferenceFrame],
    fields: Collection[str] | None = None,
    mapper: Mapper = map,
    watcher: Watcher | None = None,
) -> DecodedFrame:
    """`fields` are those to decode beside x, y and z; None asks for all."""
    track = resources.of_type(frame.track, StoredTrack).track
    schema = resources.of_type(frame.schema, Schema)
    selection = _Selection.of(schema, fields)

    parts = _PartDecoder(frame, resources, reference_frames)

    points = np.empty(frame.count, selection.dtype)
    members = parts.members()

    def decode(index: int) -> RangeImage | None:
        part = frame.parts[index]
        layout = resources.plugin(part.layout, "layout")
        planes = parts.planes(index, watcher)
        placement, columns = decode_part(part.count, layout, schema, track.scale, selection.wanted, planes)
        if watcher:
            watcher.part(members[index], placement)
        write_columns(points, members[index], selection.targets, columns)
        return range_image(placement) if index < limits.PREDICTED_PARTS else None

    images = list(mapper(decode, range(len(frame.parts))))

    header, trailer = b"", b""
    if frame.source:
        header, trailer = frame.source.split(resources.of_type(frame.source.template, Template).data)

    scan = Scan(
        points=schema.shaped(points, frame.shape),
        name=frame.name,
        stamp_ns=frame.stamp_ns,
        pose=pose_matrix(frame.pose) if frame.pose else None,
        pose_estimated=frame.pose_estimated,
        track=track,
        header=header,
        trailer=trailer,
    )
    return DecodedFrame(scan, images)


def decode_images(frame: Frame, resources: Resources, reference_frames: Sequence[ReferenceFrame]) -> RangeImages:
    """Only what later frames need of a frame: its range images, with no corrections and no fields."""
    parts = _PartDecoder(frame, resources, reference_frames)
    images = []
    for index, part in enumerate(frame.parts[: limits.PREDICTED_PARTS]):
        layout = resources.plugin(part.layout, "layout")
        images.append(range_image(decode_placement(part.count, layout, parts.planes(index))))
    return images


@dataclass(frozen=True, eq=False)
class _Chunk:
    parts: list[Part]
    images: RangeImages
    box: np.ndarray


@dataclass(frozen=True, eq=False)
class _PartEncoder:
    job: GopJob
    pending: PendingScan
    sensor: Sensor
    predictors: Sequence[Predictor]
    reference_frames: Sequence[ReferenceFrame]

    def encode(self, start: int) -> _Chunk:
        """The parts of the chunk that begins at `start`. A scan of several chunks has a GOP to itself."""
        settings = self.job.settings
        columns = self.pending.columns(settings, start)
        box = world_box(columns.box, self.pending.scan, settings.max_error)
        parts, placements = self._share_among_layouts(columns)
        is_referred_to = bool(settings.inter) and start == 0
        kept = placements[: limits.PREDICTED_PARTS] if is_referred_to else []
        return _Chunk(parts, [range_image(placement) for placement in kept], box)

    def _share_among_layouts(self, columns: Columns) -> tuple[list[Part], list[Placement]]:
        parts: list[Part] = []
        placements = []
        for stage in self.sensor.stages:
            prediction = Prediction.of_part(len(parts), self.predictors, self.reference_frames)
            planes = PlaneWriter(self.job.settings.coder.instance, prediction)
            placement = encode_part(columns, stage.layout.instance, stage.codings, planes)
            if placement is None:
                continue
            parts.append(Part(self.job.ids[stage.layout.stored], len(placement.cells), pack_streams(planes.streams)))
            placements.append(placement)
            left = columns.without(placement.taken)
            if left is None:
                return parts, placements
            columns = left
        raise LpcmError("no layout took all of the points")


class _PartDecoder:
    """Opens the streams of a frame's parts."""

    def __init__(self, frame: Frame, resources: Resources, reference_frames: Sequence[ReferenceFrame]) -> None:
        self._frame = frame
        self._reference_frames = reference_frames
        self._coder: Coder = resources.plugin(frame.coder, "coder")
        self._resources = resources
        self._streams: list[list[Stream]] = [unpack_streams(part.streams) for part in frame.parts]

    def members(self) -> list[Members]:
        """The points of each part. They depend on the parts before, so they are read first, in order."""
        free = FreePoints(self._frame.count)
        parts = zip(self._frame.parts, self._streams)
        return [free.take(part.count, PlaneReader(streams, self._coder)) for part, streams in parts]

    def planes(self, index: int, watcher: Watcher | None = None) -> PlaneReader:
        predictors = [self._resources.plugin(id, "predictor") for id in self._frame.predictors]
        prediction = Prediction.of_part(index, predictors, self._reference_frames)
        return PlaneReader(self._streams[index], self._coder, prediction, watcher.plane if watcher else None)


@dataclass(frozen=True, eq=False)
class _Selection:
    """The columns that a reader asked for."""

    dtype: np.dtype  # of the decoded points
    wanted: list[int]  # indices among the schema's columns other than x, y and z
    targets: list[Column]  # where x, y, z and the wanted columns go in a decoded point

    @classmethod
    def of(cls, schema: Schema, fields: Collection[str] | None) -> _Selection:
        if fields is None:
            return cls(schema.dtype, list(range(len(schema.others))), [*schema.axes, *schema.others])
        packed = schema.only({*AXES, *fields})
        assert packed.fields and schema.dtype.fields
        shifts = {name: packed.fields[name][1] - schema.dtype.fields[name][1] for name in packed.fields}
        wanted = [index for index, column in enumerate(schema.others) if column.field in fields]
        columns = [*schema.axes, *(schema.others[index] for index in wanted)]
        targets = [Column(column.field, column.offset + shifts[column.field or ""], column.type) for column in columns]
        return cls(packed, wanted, targets)
