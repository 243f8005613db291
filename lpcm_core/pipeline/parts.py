"""One part of a frame, both ways: grid, guides, ranges, corrections, fields, hashes."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from zlib_ng.zlib_ng import crc32

from ..contracts import Cloud, Grid, Layout, Placement, Predictor, Reference, Role
from ..errors import DamagedError, LpcmError, require
from ..kit import limits
from ..kit.schema import Schema
from ..scans import Triple
from .corrections import read_xyz, write_xyz
from .fields.coding import FieldCoding, FieldReader, FieldWriter
from .members import write_members
from .planes import PlaneReader, PlaneWriter


@dataclass(frozen=True, eq=False)
class Columns:
    """Some points of a scan, column by column, and as a layout sees them."""

    axes: Sequence[np.ndarray]
    others: Sequence[np.ndarray]
    cloud: Cloud

    @classmethod
    def of(
        cls, points: np.ndarray, given: Schema, kept: Schema, scale: Triple, bound: float, unordered: bool
    ) -> Columns:
        axes = [column.read(points) for column in given.axes]
        columns = (
            given.others
            if kept is given
            else [c for field in kept.fields for c in given.others if c.field == field.name]
        )
        others = [column.read(points) for column in columns]
        with np.errstate(all="ignore"):
            xyz = np.array(axes, np.float64)
            if scale != (1, 1, 1):
                xyz *= np.array(scale)[:, None]
        hints = {column.field: column.view(points) for column in given.others if column.field}
        return cls(axes, others, Cloud(xyz, bound, axes[0].dtype, scale, hints, unordered))

    def subset(self, chosen: np.ndarray) -> Columns:
        return Columns([a[chosen] for a in self.axes], [o[chosen] for o in self.others], self.cloud.subset(chosen))

    def without(self, taken: np.ndarray | None) -> Columns | None:
        if taken is None or len(taken) == len(self.cloud):
            return None
        left = np.ones(len(self.cloud), bool)
        left[taken] = False
        return self.subset(np.flatnonzero(left))


def chosen(columns: Sequence[np.ndarray], placement: Placement) -> Sequence[np.ndarray]:
    return columns if placement.taken is None else [column[placement.taken] for column in columns]


def _hash(columns: Sequence[np.ndarray]) -> int:
    crc = 0
    for column in columns:
        crc = crc32(column.view(f"u{column.itemsize}").astype(f"<u{column.itemsize}", copy=False).data, crc)
    return crc


@dataclass(frozen=True, eq=False)
class Prediction:
    """Runs a frame's predictors when a layout comes to its ranges."""

    predictors: Sequence[Predictor]
    references: Sequence[Reference]

    def write(self, planes: PlaneWriter, grid: Grid, ranges: np.ndarray) -> list[np.ndarray]:
        guides: list[np.ndarray] = []
        for predictor in self.predictors if grid.rays else ():
            side = predictor.analyse(grid, ranges, self.references)
            planes.raw(Role.SIDE, b"" if side is None else b"\1" + side)
            if side is not None:
                guides += self._guides(predictor, grid, side)
        return guides[: limits.GUIDES]

    def read(self, planes: PlaneReader, grid: Grid) -> list[np.ndarray]:
        guides: list[np.ndarray] = []
        for predictor in self.predictors if grid.rays else ():
            if side := planes.raw(Role.SIDE).rest():
                guides += self._guides(predictor, grid, side[1:])
        return guides[: limits.GUIDES]

    def _guides(self, predictor: Predictor, grid: Grid, side: bytes) -> Sequence[np.ndarray]:
        blind = [Reference(known.grid, known.ranges, known.distance) for known in self.references]
        guides = predictor.guide(grid, side, blind)
        if any(guide.shape != grid.mask.shape[1:] or guide.dtype != np.int32 for guide in guides):
            raise LpcmError(f"the predictor {type(predictor).__name__} gave a guide that is not int32 (rows, columns)")
        return guides


def image_of(placement: Placement) -> Reference | None:
    """A part as later frames see it."""
    return Reference(placement.grid, placement.ranges[0], 0) if placement.grid.rays else None


def place(columns: Columns, layout: Layout, planes: PlaneWriter) -> Placement | None:
    """Write the geometry of the points that `layout` takes: all of a part but its fields."""
    cloud = columns.cloud
    placement = layout.split(cloud, planes)
    if placement is None:
        return None
    if placement.taken is not None and not cloud.unordered:
        write_members(planes, placement.taken)
    if np.count_nonzero(placement.occupied) != len(placement.cells):
        raise LpcmError(f"the layout {type(layout).__name__} did not give each point a cell of its own")
    decoded = write_xyz(planes, chosen(columns.axes, placement), placement.xyz, cloud.scale, cloud.bound)
    planes.raw(Role.HASHES, _hash(decoded).to_bytes(4, "little"))
    return placement


def encode_part(
    columns: Columns, layout: Layout, codings: Sequence[FieldCoding], planes: PlaneWriter
) -> Placement | None:
    placement = place(columns, layout, planes)
    if placement is not None and columns.others:
        fields, others = FieldWriter(planes, placement), chosen(columns.others, placement)
        for index, values in enumerate(others):
            fields.write(index, values, codings[index] if codings else FieldCoding())
        planes.raw(Role.HASHES, np.array([_hash([values]) for values in others], "<u4").tobytes())
    return placement


def decode_columns(
    planes: PlaneReader, placement: Placement, schema: Schema, scale: Triple, wanted: Collection[int]
) -> list[np.ndarray]:
    """x, y, z and then the `wanted` other columns, each checked against its hash."""
    columns = read_xyz(planes, placement.xyz, [column.native for column in schema.axes], scale)
    _check(columns, planes.raw(Role.HASHES).take(4), "x, y, z")
    if wanted:
        hashes = planes.raw(Role.HASHES).take(4 * len(schema.others))
        fields = FieldReader(planes, placement, [column.native for column in schema.others])
        for index in wanted:
            columns.append(fields.read(index))
            _check(columns[-1:], hashes[4 * index : 4 * index + 4], schema.others[index].field or "padding")
    return columns


def _check(columns: Sequence[np.ndarray], stored: bytes, name: str) -> None:
    if _hash(columns) != int.from_bytes(stored, "little"):
        raise DamagedError(f"the decoded values of {name} do not match their hash: the file or a plugin is at fault")


def join(layout: Layout, count: int, planes: PlaneReader) -> Placement:
    placement = layout.join(count, planes)
    require(placement.cells.shape == (count,) and placement.xyz.shape == (3, count), "a part's count is wrong")
    return placement
