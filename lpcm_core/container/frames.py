"""A frame: one coded scan, with all that is needed to find and check it."""

import functools
import math
from dataclasses import dataclass, field

import numpy as np
from construct import Construct, Container

from ..errors import require
from ..kit import limits
from ..kit.deflating import deflate, inflate
from ..kit.poses import pose_of, quaternion_of
from ..kit.wire import flags_of
from . import records
from .framing import NO_ROOT, Record, seal
from .records import Type
from .resources import name_bytes, name_text


@dataclass(frozen=True)
class Part:
    layout: int
    count: int
    streams: bytes = field(repr=False)


@dataclass(frozen=True)
class Source:
    """A scan's header and trailer, compressed against a template."""

    template: int
    header_size: int
    deflated: bytes = field(repr=False)

    @classmethod
    def of(cls, header: bytes, trailer: bytes, template: int, dictionary: bytes) -> Source:
        """`template` is the id of the resource whose bytes are `dictionary`."""
        return cls(template, len(header), deflate(header + trailer, dictionary))

    def split(self, dictionary: bytes) -> tuple[bytes, bytes]:
        both = inflate(self.deflated, limits.SOURCE_BYTES, dictionary)
        require(self.header_size <= len(both), "a scan's header is longer than its source")
        return both[: self.header_size], both[self.header_size :]


@dataclass(frozen=True)
class Frame:
    """`track`, `schema`, `coder`, `predictors` and each part's layout are the ids of resources."""

    track: int
    gop_first: int
    gop_size: int
    position: int  # in its GOP, in scan order
    references: tuple[int, ...]  # positions in the same GOP
    schema: int
    coder: int
    predictors: tuple[int, ...]
    shape: tuple[int, ...]
    name: str
    stamp_ns: int | None
    pose: tuple[float, ...] | None  # qx, qy, qz, qw, x, y, z
    pose_estimated: bool
    source: Source | None
    parts: tuple[Part, ...]

    @property
    def number(self) -> int:
        return self.gop_first + self.position

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def kind(self) -> str:
        """As in video: I stands alone, P is predicted from earlier scans, and B from a later one too."""
        if not self.references:
            return "I"
        return "B" if max(self.references) > self.position else "P"

    @property
    def resources(self) -> set[int]:
        ids = {self.track, self.schema, self.coder, *self.predictors, *(part.layout for part in self.parts)}
        return ids | {self.source.template} if self.source else ids


def stored_pose(pose: np.ndarray) -> tuple[float, ...]:
    return (*quaternion_of(pose[:3, :3]).tolist(), *pose[:3, 3].tolist())


def pose_matrix(stored: tuple[float, ...] | np.ndarray) -> np.ndarray:
    return pose_of(stored[:4], stored[4:])


@functools.cache
def _builder() -> Construct:
    """Only for building: a compiled parser would accept short input."""
    return records.Frame.compile()


def frame_record(frame: Frame) -> bytes:
    flags = flags_of(frame.stamp_ns is not None, frame.pose, frame.pose_estimated, frame.source)
    fields = vars(frame) | {
        "flags": flags,
        "name": name_bytes(frame.name),
        "pose": frame.pose and np.array(frame.pose, "<f8").tobytes(),
        "source": frame.source and vars(frame.source),
        "parts": [vars(part) for part in frame.parts],
    }
    return seal(Type.FRAME, _builder().build(fields, **NO_ROOT))


def parse_frame(record: Record) -> Frame:
    found = record.parse(Type.FRAME)
    _check_limits(found)
    pose = found.pose and tuple(np.frombuffer(found.pose, "<f8").tolist())
    if pose:
        require(np.isfinite(pose).all() and abs(math.hypot(*pose[:4]) - 1) < 1e-6, "a frame's pose is not rigid")
    source = found.source and Source(found.source.template, found.source.header_size, found.source.deflated)
    return Frame(
        track=found.track,
        gop_first=found.gop_first,
        gop_size=found.gop_size,
        position=found.position,
        references=tuple(found.references),
        schema=found.schema,
        coder=found.coder,
        predictors=tuple(found.predictors),
        shape=tuple(found.shape),
        name=name_text(found.name),
        stamp_ns=found.stamp_ns,
        pose=pose,
        pose_estimated=bool(pose and found.flags & records.POSE_ESTIMATED),
        source=source,
        parts=tuple(Part(part.layout, part.count, part.streams) for part in found.parts),
    )


def _check_limits(found: Container) -> None:
    require(found.position < found.gop_size <= limits.GOP_FRAMES, "a frame lies outside its GOP")
    require(found.gop_first < 1 << 48, "a frame's number is past the limit")
    require(len(found.references) <= limits.REFERENCES, "a frame has too many references")
    require(len(found.predictors) <= limits.GUIDES, "a frame has too many predictors")
    require(len(found.shape) <= limits.DIMENSIONS, "a scan has too many dimensions")
    require(math.prod(max(size, 1) for size in found.shape) <= limits.SCAN_POINTS, "a scan has too many points")
    require(all(0 < part.count <= limits.PART_POINTS for part in found.parts), "a part's size is out of range")
    require(sum(part.count for part in found.parts) == math.prod(found.shape), "a scan's parts do not add up")
