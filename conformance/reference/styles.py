"""originals.md, "Styles": a scan's points as text."""

import re
from typing import NamedTuple

import numpy as np

from .archive import Scan
from .arithmetic import Array, Reader, require
from .schemas import NUMBER, Column, field_columns

SEPARATOR = re.compile(rb"[ \t\r\n,;]{0,64}")
CONVERSION = re.compile(rb"%(?P<width>[1-9][0-9]?)?(?P<notation>d|r|\.[0-9]{1,2}[feEg])")
LONGEST_NAN = 40


class ColumnStyle(NamedTuple):
    lead: bytes
    width: int
    notation: str  # the conversion after its width
    shorten: bool


class Style(NamedTuple):
    columns: list[ColumnStyle]
    line_end: bytes
    nan: bytes


def read_separator(reader: Reader) -> bytes:
    separator = reader.blob()
    require(SEPARATOR.fullmatch(separator), f"a style has the separator {separator!r}")
    return separator


def read_column_style(reader: Reader) -> ColumnStyle:
    lead = read_separator(reader)
    conversion = CONVERSION.fullmatch(reader.blob())
    require(conversion, "a style has an unknown conversion")
    assert conversion is not None
    width = int(conversion["width"] or 0)
    shorten = bool(reader.count(1))
    return ColumnStyle(lead, width, conversion["notation"].decode(), shorten)


def read_style(reader: Reader) -> Style:
    columns = reader.list_of(lambda: read_column_style(reader))
    line_end = read_separator(reader)
    nan = reader.blob()
    require(len(nan) <= LONGEST_NAN, "a style's NaN is too long")
    return Style(columns, line_end, nan)


def number_columns(scan: Scan) -> list[Column]:
    """The schema's fields in their order, each element of an array in turn."""
    fields = scan.schema.fields
    require(all(NUMBER.fullmatch(field.type) for field in fields), "a spelled scan has a field that is no number")
    return [column for field in fields for column in field_columns(field)]


def values_of(scan: Scan, column: Column) -> Array:
    dtype = column.dtype.newbyteorder(">") if column.big_endian else column.dtype
    content = scan.bytes_of_points()[:, column.offset : column.offset + dtype.itemsize]
    return np.frombuffer(content.tobytes(), dtype).astype(column.dtype)


def shortened(value: np.float32) -> float:
    """The binary64 nearest to the shortest decimal of a binary32."""
    return float(np.format_float_scientific(value, unique=True))


def printed(value: int | float, notation: str) -> str:
    """Python's `repr` and `format` follow the table of conversions, for infinities and NaNs too."""
    return repr(value) if notation == "r" else format(value, notation)


def spell_column(values: Array, style: ColumnStyle) -> list[bytes]:
    is_float = values.dtype.kind == "f"
    require(style.notation != "d" or not is_float, "a float is spelled as an integer")
    require(style.notation != "r" or is_float, "an integer is spelled as a float")
    shortens = style.shorten and values.dtype == np.float32
    numbers = [shortened(value) for value in values] if shortens else values.tolist()
    return [style.lead + printed(number, style.notation).rjust(style.width).encode() for number in numbers]


def spell_points(scan: Scan, style: Style) -> bytes:
    columns = number_columns(scan)
    require(len(style.columns) == len(columns), "a style has not one column for each number of a point")
    spelled = [spell_column(values_of(scan, column), how) for column, how in zip(columns, style.columns)]
    lines = [b"".join(words) + style.line_end for words in zip(*spelled)]
    return b"".join(lines).replace(b"nan", style.nan)
