"""container.md, "Schema": the fields of a point, and the columns that they divide into."""

import math
import re
from typing import NamedTuple

import numpy as np

from .arithmetic import Reader, require

NUMBER = re.compile(r"[<>|](?:[iu][1248]|f[248])")
OPAQUE = re.compile(r"[<>|](?:[bcSVU][0-9]{1,9}|f(?:9|[1-9][0-9]{1,8})|[mM][0-9]{1,9}(?:\[\w+\])?)")


class Field(NamedTuple):
    name: str
    type: str
    offset: int
    shape: list[int]
    size: int  # in bytes, of all its values


class Column(NamedTuple):
    offset: int
    dtype: np.dtype  # little-endian, whatever the order in the point
    big_endian: bool = False


class Schema(NamedTuple):
    size: int
    fields: list[Field]
    axes: list[Column]  # x, y and z
    others: list[Column]


def read_field(reader: Reader) -> Field:
    name, type_, offset, shape = reader.text(), reader.text(), reader.count(), reader.list_of(reader.count)
    require(NUMBER.fullmatch(type_) or OPAQUE.fullmatch(type_), f"a field has the unknown type {type_!r}")
    width = int(type_[2:].partition("[")[0]) * (4 if type_[1] == "U" else 1)
    return Field(name, type_, offset, shape, width * math.prod(shape))


def cut(start: int, end: int) -> list[Column]:
    """The columns of an opaque field, or of a run of bytes that no field holds."""
    columns = []
    while start < end:
        width = max(width for width in (4, 2, 1) if start % width == 0 and start + width <= end)
        columns.append(Column(start, np.dtype(f"<u{width}")))
        start += width
    return columns


def field_columns(field: Field) -> list[Column]:
    end = field.offset + field.size
    if not NUMBER.fullmatch(field.type):
        return cut(field.offset, end)
    dtype = np.dtype("<" + field.type[1:])
    return [Column(offset, dtype, field.type[0] == ">") for offset in range(field.offset, end, dtype.itemsize)]


def check_plain(fields: list[Field], size: int) -> None:
    first = fields[0]
    names = ["x", "y", "z", "intensity", *(f"f{i}" for i in range(4, len(fields)))][: len(fields)]
    expected = [Field(name, first.type, i * first.size, [], first.size) for i, name in enumerate(names)]
    require(fields == expected and size == len(fields) * first.size, "a plain schema is not the rows of an array")


def read_schema(reader: Reader) -> Schema:
    size, plain = reader.count(4096), reader.unsigned(1)
    fields = reader.list_of(lambda: read_field(reader), 1024)
    named = {field.name: field for field in fields}
    require(len(named) == len(fields), "two fields have the same name")
    require(all(field.offset + field.size <= size for field in fields), "a field lies outside the point")
    require(
        all(axis in named and NUMBER.fullmatch(named[axis].type) and not named[axis].shape for axis in "xyz"),
        "x, y and z must each be one number",
    )
    if plain:
        check_plain(fields, size)
    columns, end = [], 0
    for field in sorted((field for field in fields if field.size), key=lambda field: field.offset):
        require(field.offset >= end, "two fields overlap")
        columns += cut(end, field.offset) + field_columns(field)
        end = field.offset + field.size
    columns += cut(end, size)
    axes = [field_columns(named[axis])[0] for axis in "xyz"]
    return Schema(size, fields, axes, [column for column in columns if column not in axes])
