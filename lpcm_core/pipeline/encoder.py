"""Encodes one GOP. A job holds all it needs, so any thread or process gives the same bytes."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..container.assembler import CodedGop
from ..container.frames import Frame, Part, Source, frame_record, stored_pose
from ..container.resources import Resource, StoredTrack, Template
from ..container.streams import pack_streams
from ..contracts import Reference
from ..errors import LpcmError
from ..kit import limits
from ..kit.lattice import sample_of
from ..kit.poses import moved
from ..kit.schema import Schema
from ..registry import PluginInstance
from ..scans import Scan
from ..settings import Settings
from .parts import Columns, Prediction, encode_part, image_of
from .planes import PlaneWriter
from .sensor import Sensor

CHUNK_POINTS = 1 << 20  # a huge cloud is coded in runs of this many, so that memory stays bounded
LOCATED_POINTS = 1 << 14

type Mapper = Callable[..., Iterable]  # `map`, or an executor's


@dataclass(frozen=True, eq=False)
class Pending:
    """A scan that waits for its GOP, with its points flat."""

    scan: Scan
    given: Schema  # of its points
    schema: Schema  # of the fields to keep; the others are still hints
    shape: tuple[int, ...]

    def columns(self, settings: Settings, start: int = 0) -> Columns:
        points = self.scan.points[start : start + CHUNK_POINTS]
        return Columns.of(points, self.given, self.schema, self.scan.track.scale, settings.max_error, settings.reorder)


@dataclass(frozen=True, eq=False)
class GopJob:
    scans: Sequence[Pending]
    first: int
    track: StoredTrack
    template: Template
    sensor: Sensor
    settings: Settings
    ids: Mapping[Resource, int]


def resources_of(track: StoredTrack, template: Template, sensor: Sensor, settings: Settings) -> list[Resource]:
    plugins = [settings.coder, *settings.intra, *settings.inter, *(stage.layout for stage in sensor.stages)]
    return [track, sensor.schema, template, *(plugin.stored for plugin in plugins)]


def coding_order(size: int, settings: Settings) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Each frame's position, and the positions it is predicted from."""

    def between(before: int, after: int) -> Iterator[tuple[int, tuple[int, ...]]]:
        if after - before > 1:
            middle = (before + after) // 2
            yield middle, (before, after)
            yield from between(before, middle)
            yield from between(middle, after)

    if not settings.inter:
        yield from ((position, ()) for position in range(size))
    elif settings.gop_shape == "low-delay":
        yield from ((position, tuple(range(position - 1, max(position - 3, -1), -1))) for position in range(size))
    else:
        yield 0, ()
        if size > 1:
            yield size - 1, () if settings.gop_shape == "ibi" else (0,)
        yield from between(0, size - 1)


def _extent(values: np.ndarray) -> tuple[float, float]:
    """The least and the greatest finite value."""
    least, greatest = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    return _extent(values[np.isfinite(values)]) if least == -np.inf or greatest == np.inf else (least, greatest)


def world_box(xyz: np.ndarray, scan: Scan, margin: float) -> np.ndarray:
    """(2, 3) corners around the finite points among (3, N) scaled coordinates, after the scan's offset and pose."""
    box = np.array([_extent(axis) for axis in xyz]).T
    if (box[0] > box[1]).any():
        return np.array([[np.inf] * 3, [-np.inf] * 3])
    box = box.clip(-1e300, 1e300) + scan.track.offset
    if scan.pose is not None:
        corners = moved(np.array(list(itertools.product(*box.T))), scan.pose)
        box = np.array([corners.min(axis=0), corners.max(axis=0)])
    return box + np.array([[-margin], [margin]])


def union(boxes: Iterable[np.ndarray]) -> np.ndarray:
    stacked = np.array(list(boxes)).reshape(-1, 2, 3)
    return np.array([stacked[:, 0].min(axis=0, initial=np.inf), stacked[:, 1].max(axis=0, initial=-np.inf)])


@dataclass(frozen=True, eq=False)
class _Coded:
    parts: list[Part]
    box: np.ndarray
    images: list[Reference | None]  # of each part, for later frames


def _encode_chunk(
    job: GopJob,
    pending: Pending,
    start: int,
    predictors: Sequence[PluginInstance],
    references: Sequence[Sequence[Reference]],
) -> _Coded:
    """`references` has, for each part, the decoded parts of that index."""
    first = pending.columns(job.settings, start)
    coded = _Coded([], world_box(first.cloud.xyz, pending.scan, job.settings.max_error), [])
    columns: Columns | None = first
    for stage in job.sensor.stages:
        if columns is None:
            return coded
        index = len(coded.parts)
        known = references[index] if index < len(references) else ()
        prediction = Prediction([predictor.instance for predictor in predictors], known)
        planes = PlaneWriter(job.settings.coder.instance)
        planes.predict = prediction.write
        if placement := encode_part(columns, stage.layout.instance, stage.codings, planes):
            coded.parts.append(Part(job.ids[stage.layout.stored], len(placement.cells), pack_streams(planes.streams)))
            coded.images.append(image_of(placement))
            columns = columns.without(placement.taken)
    if columns is not None:
        raise LpcmError("no layout took all of the points")
    return coded


def _poses(job: GopJob) -> Sequence[np.ndarray | None]:
    """The scans' own poses, or rough ones from a predictor if any scan has none."""
    poses = [pending.scan.pose for pending in job.scans]
    locators = [chosen.instance for chosen in job.settings.inter if hasattr(chosen.instance, "locate")]
    if locators and len(poses) > 1 and any(pose is None for pose in poses):
        samples = (
            replace(pending.scan, points=sample_of(pending.scan.points, LOCATED_POINTS)) for pending in job.scans
        )
        return locators[0].locate([scan.xyz() for scan in samples])
    return poses


def _references(
    poses: Sequence[np.ndarray | None], position: int, others: Mapping[int, _Coded]
) -> list[list[Reference]]:
    pose = poses[position]
    references: list[list[Reference]] = [[] for _ in range(limits.PREDICTED_PARTS)]
    for other, coded in others.items():
        theirs = poses[other]
        motion = None if pose is None or theirs is None else np.linalg.inv(pose) @ theirs
        for known, image in zip(references, coded.images):
            if image:
                known.append(Reference(image.grid, image.ranges, other - position, motion))
    return references


def encode_frame(
    job: GopJob, position: int, others: Mapping[int, _Coded], poses: Sequence[np.ndarray | None], mapper: Mapper
) -> tuple[Frame, _Coded]:
    pending, settings, ids = job.scans[position], job.settings, job.ids
    scan = pending.scan
    predictors = settings.inter if others else settings.intra
    references = _references(poses, position, others)

    def encode(start: int) -> _Coded:
        coded = _encode_chunk(job, pending, start, predictors, references)
        return coded if settings.inter and not start else _Coded(coded.parts, coded.box, [])

    chunks = list(mapper(encode, range(0, len(scan.points), CHUNK_POINTS)))
    parts = [part for chunk in chunks for part in chunk.parts]
    has_source = scan.header or scan.trailer
    frame = Frame(
        track=ids[job.track],
        gop_first=job.first,
        gop_size=len(job.scans),
        position=position,
        references=tuple(others),
        schema=ids[pending.schema],
        coder=ids[settings.coder.stored],
        predictors=tuple(ids[predictor.stored] for predictor in predictors),
        shape=pending.shape,
        name=scan.name,
        stamp_ns=scan.stamp_ns,
        pose=None if scan.pose is None else stored_pose(scan.pose),
        pose_estimated=scan.pose_estimated and scan.pose is not None,
        source=Source.of(scan.header, scan.trailer, ids[job.template], job.template.data) if has_source else None,
        parts=tuple(parts),
    )
    return frame, _Coded(parts, union(chunk.box for chunk in chunks), chunks[0].images if chunks else [])


def encode_gop(job: GopJob, mapper: Mapper = map) -> CodedGop:
    frames, poses = [], _poses(job)
    done: dict[int, _Coded] = {}
    for position, references in coding_order(len(job.scans), job.settings):
        frame, done[position] = encode_frame(job, position, {other: done[other] for other in references}, poses, mapper)
        frames.append(frame)
    return CodedGop(frames, [frame_record(frame) for frame in frames], union(coded.box for coded in done.values()))
