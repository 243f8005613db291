"""The type of a point, and its division into columns: one for each number and each run of other bytes."""

import functools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import LpcmError
from . import limits

AXES = ("x", "y", "z")
PLAIN_NAMES = (*AXES, "intensity")


@dataclass(frozen=True)
class Field:
    name: str
    type: str  # as numpy spells it: "<f4"
    offset: int
    shape: tuple[int, ...] = ()


@dataclass(frozen=True)
class Column:
    """One scalar of every point. Padding, and fields that are not numbers, are unsigned words."""

    field: str | None  # None for padding
    offset: int
    type: np.dtype  # in the point's byte order

    def bits_in(self, points: np.ndarray) -> np.ndarray:
        """The column within flat, contiguous structured points, as unsigned integers."""
        if not len(points):
            return np.empty(0, self._stored_bits)
        return np.ndarray(len(points), self._stored_bits, points.view(np.uint8), self.offset, (points.itemsize,))

    def view(self, points: np.ndarray) -> np.ndarray:
        return self.bits_in(points).view(self.type)

    def read(self, points: np.ndarray) -> np.ndarray:
        """A contiguous copy in this machine's byte order. It moves as integers, so a NaN keeps its bits."""
        return self.bits_in(points).astype(self.bits).view(self.native)

    def write(self, points: np.ndarray, where: np.ndarray | slice, values: np.ndarray) -> None:
        self.bits_in(points)[where] = values.view(self.bits)

    @functools.cached_property
    def is_word(self) -> bool:
        """Whether it is 32 bits in this machine's byte order, at a multiple of that."""
        return self.type.itemsize == 4 and self.type.isnative and not self.offset % 4

    @functools.cached_property
    def _stored_bits(self) -> np.dtype:
        return np.dtype(self.bits.newbyteorder(self.type.byteorder).str)

    @functools.cached_property
    def bits(self) -> np.dtype:
        return np.dtype(f"u{self.type.itemsize}")

    @functools.cached_property
    def native(self) -> np.dtype:
        return self.type.newbyteorder("=")


def _is_number(type: np.dtype) -> bool:
    return type.kind in "iuf" and type.itemsize <= 8


def _words(field: str | None, start: int, stop: int) -> list[Column]:
    """Columns for bytes that are no numbers: the widest aligned words that fit."""
    words = []
    while start < stop:
        size = next(size for size in (4, 2, 1) if start % size == 0 and start + size <= stop)
        words.append(Column(field, start, np.dtype(f"<u{size}")))
        start += size
    return words


@dataclass(frozen=True)
class Schema:
    """The fields of a point, and its size in bytes with any padding."""

    fields: tuple[Field, ...]
    size: int
    plain: bool = False  # the points were the rows of an unstructured array

    def __post_init__(self) -> None:
        names = [field.name for field in self.fields]
        if len(names) > limits.FIELDS or self.size > limits.POINT_BYTES:
            raise LpcmError(f"a point may have at most {limits.FIELDS} fields and {limits.POINT_BYTES} bytes")
        if not set(AXES) <= set(names):
            raise LpcmError(f"the points need fields x, y and z; found: {', '.join(names) or 'none'}")
        end = self._check_fields()
        if self.plain and (self.fields != _plain_fields(self.dtype["x"], len(names)) or end != self.size):
            raise LpcmError("the fields of an unstructured array must be alike")

    def _check_fields(self) -> int:
        """Returns the offset at which the last one ends."""
        end = 0
        for field in sorted(self.fields, key=lambda field: (field.offset, self.dtype[field.name].itemsize)):
            type = self.dtype[field.name]
            if type.hasobject or type.base.names is not None or not type.base.itemsize:
                raise LpcmError(f"field {field.name!r} holds objects or nested fields, which cannot be stored")
            if field.offset < end:
                raise LpcmError(f"field {field.name!r} overlaps another field")
            if field.name in AXES and not _is_number(type):
                raise LpcmError(f"field {field.name} must be one integer or float of up to 64 bits, not {type}")
            end = field.offset + type.itemsize
        return end

    @functools.cached_property
    def dtype(self) -> np.dtype:
        names, offsets = [field.name for field in self.fields], [field.offset for field in self.fields]
        formats = [(field.type, field.shape) if field.shape else field.type for field in self.fields]
        try:
            return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": self.size})
        except (TypeError, ValueError, OverflowError, SyntaxError) as fault:
            raise LpcmError(f"the fields do not make a point: {fault}") from fault

    @functools.cached_property
    def axes(self) -> list[Column]:
        return [next(column for column in self._columns if column.field == axis) for axis in AXES]

    @functools.cached_property
    def others(self) -> list[Column]:
        """Every column but x, y and z, by rising offset."""
        return [column for column in self._columns if column.field not in AXES]

    @functools.cached_property
    def _columns(self) -> list[Column]:
        columns, end = [], 0
        for field in sorted(self.fields, key=lambda field: field.offset):
            type, count = np.dtype(field.type), math.prod(field.shape)
            if not count:
                continue
            columns += _words(None, end, field.offset)
            end = field.offset + count * type.itemsize
            if _is_number(type):
                columns += [Column(field.name, offset, type) for offset in range(field.offset, end, type.itemsize)]
            else:
                columns += _words(field.name, field.offset, end)
        return columns + _words(None, end, self.size)

    def only(self, names: Collection[str]) -> np.dtype:
        """The packed type of some of the fields, in this schema's order."""
        if unknown := [name for name in names if name not in (self.dtype.names or ())]:
            found = ", ".join(field.name for field in self.fields)
            raise LpcmError(f"there is no field {unknown[0]!r}; found: {found}")
        return np.dtype([(field.name, self.dtype[field.name]) for field in self.fields if field.name in names])

    def kept(self, names: Collection[str] | None) -> np.dtype | None:
        """The type that `--fields` leaves, or None if it leaves every field."""
        if names is None:
            return None
        type = self.only(names)
        return type if len(type.names or ()) < len(self.fields) else None

    def shaped(self, points: np.ndarray, shape: Sequence[int]) -> np.ndarray:
        """Flat structured points as the kind of array they came from."""
        if self.plain:
            return points.view(self.fields[0].type).reshape(*shape, len(points.dtype.names or ()))
        return points.reshape(shape)


def _plain_fields(type: np.dtype, width: int) -> tuple[Field, ...]:
    names = [*PLAIN_NAMES, *(f"f{index}" for index in range(len(PLAIN_NAMES), width))]
    return tuple(Field(name, type.str, index * type.itemsize) for index, name in enumerate(names[:width]))


@functools.lru_cache(maxsize=64)
def _schema_of(type: np.dtype, width: int) -> Schema:
    if type.fields is None:
        return Schema(_plain_fields(type, width), width * type.itemsize, plain=True)
    fields = []
    for name in type.names or ():
        member, offset = type.fields[name][:2]
        if member.base.names is not None or member.hasobject:
            raise LpcmError(f"field {name!r} holds objects or nested fields, which cannot be stored")
        fields.append(Field(name, member.base.str, offset, member.shape))
    return Schema(tuple(fields), type.itemsize)


def flatten(points: np.ndarray) -> tuple[Schema, tuple[int, ...], np.ndarray]:
    """The schema and shape of a user's array, and its points as a flat structured array with every byte kept."""
    if type(points) is not np.ndarray and isinstance(points, np.ma.MaskedArray):  # importing `ma` takes a while
        raise LpcmError("a masked array would lose its mask: pass its .filled() or its .data")
    points = np.asarray(points)
    structured = points.dtype.names is not None
    if not structured and (points.ndim < 2 or not 3 <= points.shape[-1] <= limits.FIELDS):
        raise LpcmError(f"points are a structured array, or N rows of x, y, z and more; not of shape {points.shape}")
    shape = points.shape if structured else points.shape[:-1]
    if len(shape) > limits.DIMENSIONS or math.prod(max(size, 1) for size in shape) > limits.SCAN_POINTS:
        raise LpcmError(f"a scan may have at most {limits.SCAN_POINTS} points, in {limits.DIMENSIONS} dimensions")
    schema = _schema_of(points.dtype, 0 if structured else points.shape[-1])
    raw = np.ascontiguousarray(opaque(points)).reshape(-1).view(np.uint8)
    return schema, shape, raw.view(schema.dtype)


def opaque(points: np.ndarray) -> np.ndarray:
    """A view that numpy copies whole; it skips the padding of a structured array."""
    return points.view(np.dtype((np.void, points.itemsize)))


def field_names(fields: Sequence[str] | None) -> tuple[str, ...] | None:
    """From a list of names, or from text such as "x, y, z"."""
    if isinstance(fields, str):
        return tuple(name.strip() for name in fields.split(",") if name.strip())
    return None if fields is None else tuple(fields)


def select(points: np.ndarray, type: np.dtype) -> np.ndarray:
    """A copy of structured points with only the fields of `type`."""
    chosen = np.empty(points.shape, type)
    for name in type.names or ():
        chosen[name] = points[name]
    return chosen
