"""Checks a scan as it comes to the encoder, and takes its points apart into columns."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..container.resources import is_scaling, name_bytes
from ..contracts import Cloud
from ..errors import LpcmError
from ..kit import limits
from ..kit.poses import checked_pose
from ..kit.schema import Column, Schema, flatten, opaque
from ..scans import Scan
from ..settings import Settings
from .boxes import in_metres
from .columns import read_columns

CHUNK_POINTS = 1 << 20  # a huge cloud is coded in chunks of this many, so that memory stays bounded


@dataclass(frozen=True, eq=False)
class Columns:
    """Some points of a scan, column by column, and as a layout sees them."""

    axes: Sequence[np.ndarray]  # x, y and z as they are stored
    others: Sequence[np.ndarray]
    cloud: Cloud
    box: np.ndarray  # (2, 3) metres, around the finite ones among the points that these were taken from

    def __len__(self) -> int:
        return len(self.cloud)

    def stretch(self, count: int) -> Columns:
        """So many of the points in a row, from the middle; or all of them, if they are not twice as many."""
        if len(self) < 2 * count:
            return self
        return self._subset(slice((len(self) - count) // 2, (len(self) + count) // 2))

    def without(self, taken: np.ndarray | None) -> Columns | None:
        """The points that a placement left, or None if it took them all."""
        if taken is None or len(taken) == len(self):
            return None
        is_left = np.ones(len(self), bool)
        is_left[taken] = False
        return self._subset(np.flatnonzero(is_left))

    def _subset(self, chosen: np.ndarray | slice) -> Columns:
        axes = [axis[chosen] for axis in self.axes]
        others = [column[chosen] for column in self.others]
        return Columns(axes, others, self.cloud.subset(chosen), self.box)


@dataclass(frozen=True, eq=False)
class PendingScan:
    """A checked scan that waits for its GOP, with its points flat."""

    scan: Scan
    given: Schema  # of its points
    schema: Schema  # of the fields to keep; the others are still hints
    shape: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.scan.points)

    @property
    def is_huge(self) -> bool:
        return len(self) > CHUNK_POINTS

    def with_points(self, points: np.ndarray) -> PendingScan:
        return replace(self, scan=replace(self.scan, points=points))

    def copied(self) -> PendingScan:
        """With points of its own, padding included, so that the caller may reuse its array."""
        points = self.scan.points
        return self.with_points(opaque(points).copy().view(points.dtype))

    def columns(self, settings: Settings, start: int = 0) -> Columns:
        """The chunk of points that begins at `start`."""
        points = self.scan.points[start : start + CHUNK_POINTS]
        scale = self.scan.track.scale
        x, y, z, *others = read_columns(points, [*self.given.axes, *self._kept_columns()])
        axes = [x, y, z]
        xyz, box = in_metres(axes, scale)
        hints = {column.field: column.view(points) for column in self.given.others if column.field}
        unordered = settings.reorder and not self.scan.is_joined  # or points would end up in other messages
        return Columns(axes, others, Cloud(xyz, settings.max_error, axes[0].dtype, scale, hints, unordered), box)

    def _kept_columns(self) -> list[Column]:
        if self.schema is self.given:
            return self.given.others
        return [column for field in self.schema.fields for column in self.given.others if column.field == field.name]


def prepare(scan: Scan, settings: Settings) -> PendingScan:
    """Refuse a scan that the format cannot hold. The result's points may still be the caller's memory."""
    given, shape, points = flatten(scan.points)
    _check_names(scan)
    schema = _kept_schema(given, settings.fields)
    stamp_ns = _checked_stamp(scan.stamp_ns)
    if len(scan.header) + len(scan.trailer) > limits.SOURCE_BYTES:
        raise LpcmError(f"the bytes around a scan's points may take at most {limits.SOURCE_BYTES} bytes")
    if not is_scaling(scan.track.scale, scan.track.offset):
        raise LpcmError(f"the scale {scan.track.scale} or the offset {scan.track.offset} is out of range")
    pose = None if scan.pose is None else checked_pose(scan.pose)
    return PendingScan(replace(scan, points=points, pose=pose, stamp_ns=stamp_ns), given, schema, shape)


def _check_names(scan: Scan) -> None:
    if not all(isinstance(text, str) for text in (scan.name, scan.track.name, scan.track.frame)):
        raise LpcmError(f"the names of a scan, its track and its frame are text, not {scan.name!r} in {scan.track}")
    name_bytes(scan.name + scan.track.name)  # refuses what cannot be stored


def _checked_stamp(stamp: int | None) -> int | None:
    if stamp is None:
        return None
    if not (isinstance(stamp, numbers.Integral) and -(1 << 63) <= int(stamp) < 1 << 63):
        raise LpcmError(f"a stamp is a whole number of nanoseconds that fits 64 bits, not {stamp!r}")
    return int(stamp)


def _kept_schema(given: Schema, fields: Sequence[str] | None) -> Schema:
    """A plain array stays one if it keeps its first columns. Otherwise their names would change."""
    kept = given.kept(fields)
    if kept is None:
        return given
    no_points = np.empty(0, kept)
    names = kept.names or ()
    if given.plain and names == tuple(field.name for field in given.fields[: len(names)]):
        no_points = given.shaped(no_points, (0,))
    schema, _, _ = flatten(no_points)
    return schema
