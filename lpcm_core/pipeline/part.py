"""One part of a frame, both ways: the points that one layout takes (spec/frames.md).

The layout gives each point a cell and a rough position. The corrections make that position exact, or bring it within
the bound. The other columns are coded on the same cells. A hash of what a decoder should get follows each, so that a
plugin which drifts gives an error and never wrong points.
"""

from collections.abc import Collection, Sequence

import numpy as np
from zlib_ng.zlib_ng import crc32

from ..contracts import Layout, Placement, Role
from ..errors import DamagedError, LpcmError, require
from ..kit.schema import Schema
from ..scans import Triple
from .corrections import read_xyz, write_xyz
from .fields.coding import FieldCoding, FieldReader, FieldWriter
from .intake import Columns
from .members import write_members
from .planes import PlaneReader, PlaneWriter

HASH = np.dtype("<u4")


def encode_part(
    columns: Columns, layout: Layout, codings: Sequence[FieldCoding], planes: PlaneWriter
) -> Placement | None:
    """Write the points that `layout` takes. Returns None, with nothing written, if it takes none."""
    placement = encode_geometry(columns, layout, planes)
    if placement is not None and columns.others:
        write_fields(placed(columns.others, placement), codings, placement, planes)
    return placement


def decode_part(
    count: int, layout: Layout, schema: Schema, scale: Triple, wanted: Collection[int], planes: PlaneReader
) -> tuple[Placement, list[np.ndarray]]:
    """Read `count` points. Their columns are x, y, z, and then those of the `wanted` indices among the others."""
    placement = decode_placement(count, layout, planes)
    axes = read_xyz(planes, placement.xyz, [column.native for column in schema.axes], scale)
    _check(axes, _read_hashes(planes, 1)[0], "x, y, z")
    others = read_fields(schema, wanted, placement, planes) if wanted else []
    return placement, axes + others


def encode_geometry(columns: Columns, layout: Layout, planes: PlaneWriter) -> Placement | None:
    """Write all of a part but its fields."""
    cloud = columns.cloud
    placement = layout.split(cloud, planes)
    if placement is None:
        return None
    if placement.taken is not None and not cloud.unordered:
        write_members(planes, placement.taken)
    if np.count_nonzero(placement.occupied) != len(placement.cells):
        raise LpcmError(f"the layout {type(layout).__name__} did not give each point a cell of its own")
    decoded = write_xyz(planes, placed(columns.axes, placement), placement.xyz, cloud.scale, cloud.bound)
    _write_hashes(planes, [hash_of(decoded)])
    return placement


def decode_placement(count: int, layout: Layout, planes: PlaneReader) -> Placement:
    """Read what the layout wrote, which is all that later frames need of a part."""
    placement = layout.join(count, planes)
    require(placement.cells.shape == (count,) and placement.xyz.shape == (3, count), "a part's count is wrong")
    return placement


def placed(columns: Sequence[np.ndarray], placement: Placement) -> Sequence[np.ndarray]:
    """The values of the points that a placement took, in its order."""
    return columns if placement.taken is None else [column.take(placement.taken, mode="clip") for column in columns]


def write_fields(
    columns: Sequence[np.ndarray], codings: Sequence[FieldCoding], placement: Placement, planes: PlaneWriter
) -> None:
    fields = FieldWriter(planes, placement)
    for index, values in enumerate(columns):
        fields.write(index, values, codings[index] if codings else FieldCoding())
    _write_hashes(planes, [hash_of([values]) for values in columns])


def read_fields(schema: Schema, wanted: Collection[int], placement: Placement, planes: PlaneReader) -> list[np.ndarray]:
    hashes = _read_hashes(planes, len(schema.others))
    fields = FieldReader(planes, placement, [column.native for column in schema.others])
    columns = []
    for index in wanted:
        values = fields.read(index)
        _check([values], hashes[index], schema.others[index].field or "padding")
        columns.append(values)
    return columns


def _write_hashes(planes: PlaneWriter, hashes: Sequence[int]) -> None:
    planes.raw(Role.HASHES, np.array(hashes, HASH).tobytes())


def _read_hashes(planes: PlaneReader, count: int) -> list[int]:
    return np.frombuffer(planes.raw(Role.HASHES).take(count * HASH.itemsize), HASH).tolist()


def hash_of(columns: Sequence[np.ndarray]) -> int:
    """The CRC-32 of the columns' little-endian bytes."""
    crc = 0
    for column in columns:
        bits = column.view(f"u{column.itemsize}")
        crc = crc32(bits.astype(f"<u{column.itemsize}", copy=False).data, crc)
    return crc


def _check(columns: Sequence[np.ndarray], stored: int, name: str) -> None:
    if hash_of(columns) != stored:
        raise DamagedError(f"the decoded values of {name} do not match their hash: the file or a plugin is at fault")
