"""Decodes the frames of one GOP, each after the frames it is predicted from."""

import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from ..container.frames import Frame, pose_matrix
from ..container.resources import Resource, StoredTrack, Template
from ..container.streams import unpack_streams
from ..contracts import Context, Placement, Reference
from ..errors import DamagedError, LpcmError, require
from ..kit import limits
from ..kit.schema import Column, Schema
from ..registry import PluginRecord
from ..scans import Scan
from .members import FreePoints
from .parts import Prediction, decode_columns, image_of, join
from .planes import PlaneReader


class Watcher(Protocol):
    """Sees the insides of the scans that are asked for."""

    def plane(self, values: np.ndarray, context: Context) -> None: ...
    def part(self, members: np.ndarray | slice, placement: Placement) -> None: ...


@functools.lru_cache(maxsize=32)
def _restored(stored: PluginRecord) -> Any:
    return stored.restore()


@contextmanager
def _blaming(frame: Frame) -> Iterator[None]:
    """Name the scan in any error. Plugins meet damaged bytes too, and may raise anything."""
    try:
        yield
    except MemoryError as fault:
        raise LpcmError(f"scan {frame.number}: not enough memory for its {frame.count} points") from fault
    except LpcmError as fault:
        if str(fault).startswith("scan "):
            raise
        raise type(fault)(f"scan {frame.number}: {fault}") from fault
    except Exception as fault:
        if isinstance(fault, OSError) and (fault.errno or type(fault) is not OSError):
            raise  # the storage failed; a bare OSError is how bz2 and others refuse their input
        raise DamagedError(f"scan {frame.number} cannot be decoded: {type(fault).__name__}: {fault}") from fault


def _targets(schema: Schema, fields: Collection[str] | None) -> tuple[np.dtype, list[int], list[Column]]:
    """The type of the decoded points, the other columns they need, and where each decoded column goes."""
    if fields is None:
        return schema.dtype, list(range(len(schema.others))), [*schema.axes, *schema.others]
    type = schema.only({"x", "y", "z", *fields})
    wanted = [index for index, column in enumerate(schema.others) if column.field in fields]
    assert type.fields and schema.dtype.fields
    moves = {name: type.fields[name][1] - schema.dtype.fields[name][1] for name in type.fields}
    columns = [*schema.axes, *(schema.others[index] for index in wanted)]
    return type, wanted, [Column(c.field, c.offset + moves[c.field or ""], c.type) for c in columns]


@dataclass(eq=False)
class GopDecoder:
    frame: Callable[[int], Frame]  # by position
    resource: Callable[[int], Resource]
    fields: Collection[str] | None = None
    watcher: Watcher | None = None
    _images: dict[int, list[Reference | None]] = field(default_factory=dict)
    _started: set[int] = field(default_factory=set)

    def scans(self, positions: Sequence[int], mapper: Callable[..., Any] = map) -> list[Scan]:
        """Anchors go first, so that no frame is decoded twice."""
        frames = {position: self.frame(position) for position in positions}
        decoded: dict[int, Scan] = {}
        while frames:
            ready = [position for position, frame in frames.items() if not frames.keys() & frame.references]
            require(ready, "frames refer to each other in a circle")
            decoded |= {position: self.scan(frames.pop(position), mapper) for position in ready}
        return [decoded[position] for position in positions]

    def scan(self, frame: Frame, mapper: Callable[..., Any] = map) -> Scan:
        with _blaming(frame):
            track, schema = self._typed(frame.track, StoredTrack).track, self._typed(frame.schema, Schema)
            type, wanted, targets = _targets(schema, self.fields)
            points, free = np.empty(frame.count, type), FreePoints(frame.count)
            parts = [(planes, free.take(part.count, planes)) for part, planes in zip(frame.parts, self._open(frame))]

            def decode(index: int) -> Reference | None:
                planes, members = parts[index]
                if self.watcher:
                    planes.watch = self.watcher.plane
                placement, image = self._join(frame, index, planes)
                if self.watcher:
                    self.watcher.part(members, placement)
                for target, values in zip(targets, decode_columns(planes, placement, schema, track.scale, wanted)):
                    target.write(points, members, values)
                return image

            self._images[frame.position] = list(mapper(decode, range(len(parts))))
            header, trailer = b"", b""
            if frame.source:
                header, trailer = frame.source.split(self._typed(frame.source.template, Template).data)
        pose = pose_matrix(frame.pose) if frame.pose else None
        points = schema.shaped(points, frame.shape)
        return Scan(points, frame.name, frame.stamp_ns, pose, frame.pose_estimated, track, header, trailer)

    def _typed[Kind](self, id: int, kind: type[Kind]) -> Kind:
        resource = self.resource(id)
        if not isinstance(resource, kind):
            raise DamagedError(f"damaged file: resource {id} is of the wrong kind")
        return resource

    def _plugin(self, id: int, kind: str) -> Any:
        stored = self._typed(id, PluginRecord)
        require(stored.kind == kind, f"resource {id} is not a {kind}")
        return _restored(stored)

    def _open(self, frame: Frame) -> list[PlaneReader]:
        self._started.add(frame.position)
        for other in frame.references:
            if other not in self._images:
                require(other not in self._started, "frames refer to each other in a circle")
                self._decode_images(self.frame(other))
        coder = self._plugin(frame.coder, "coder")
        return [PlaneReader(unpack_streams(part.streams), coder) for part in frame.parts]

    def _decode_images(self, frame: Frame) -> None:
        try:
            with _blaming(frame):
                parts = list(enumerate(self._open(frame)))[: limits.PREDICTED_PARTS]
                self._images[frame.position] = [self._join(frame, index, planes)[1] for index, planes in parts]
        finally:
            self._started.discard(frame.position)

    def _join(self, frame: Frame, index: int, planes: PlaneReader) -> tuple[Placement, Reference | None]:
        references = [
            Reference(image.grid, image.ranges, other - frame.position)
            for other in frame.references
            for image in self._images[other][index : index + 1]
            if image
        ]
        prediction = Prediction([self._plugin(id, "predictor") for id in frame.predictors], references)
        planes.predict = prediction.read
        part = frame.parts[index]
        placement = join(self._plugin(part.layout, "layout"), part.count, planes)
        return placement, image_of(placement) if index < limits.PREDICTED_PARTS else None
