"""packets.md, "Descriptions", and the tables under "Cells", "Numbers" and "Checksums": what a packet's bytes are."""

from enum import IntEnum
from itertools import accumulate
from typing import Literal, NamedTuple

import numpy as np

from .arithmetic import Array, Reader, require

type ByteOrder = Literal["big", "little"]


class Method(IntEnum):
    SUM = 0
    CRC = 1
    REFLECTED_CRC = 2


class Checksum(NamedTuple):
    method: Method
    start: int
    end: int
    offset: int
    width: int
    byte_order: ByteOrder
    polynomial: int


class Field(NamedTuple):
    offset: int
    width: int
    low_bits: int
    bits: int
    byte_order: ByteOrder
    ranked: bool
    leads: bool
    leader: int | None  # these three are indices of earlier fields
    echo: int | None
    hint: int | None
    step: int
    falloff: int


class Cells(NamedTuple):
    offsets: Array  # of each cell in a packet, by block and then by cell
    transposed: bool
    rows: list[int]  # the laser of each
    staggers: list[int]
    fields: list[Field]


class Number(NamedTuple):
    offset: int
    width: int
    order: int
    byte_order: ByteOrder
    ranked: bool
    base: int | None  # the index of an earlier number


class Description(NamedTuple):
    size: int
    checksums: list[Checksum]
    cells: Cells | None
    numbers: list[Number]


def read_flags(reader: Reader, n: int) -> list[bool]:
    flags = reader.count(2**n - 1)
    return [bool(flags >> bit & 1) for bit in range(n)]


def read_earlier(reader: Reader, index: int) -> int | None:
    """The index that the item with this index names."""
    back = reader.count()
    require(back <= index, "an item names one before the start of its list")
    return index - back if back else None


def byte_order(big: int) -> ByteOrder:
    return "big" if big else "little"


def read_checksum(reader: Reader, size: int) -> Checksum:
    method, start, end = Method(reader.count(2)), reader.count(size), reader.count(size)
    offset, width, big = reader.count(), reader.count(8, least=1), reader.count(1)
    polynomial = reader.count(2 ** (8 * width) - 1)
    require(start <= end, "a checksum's bytes end before they start")
    require(offset + width <= size, "a checksum lies outside its packet")
    require(method != Method.SUM or width == 2, "a sum is not 2 bytes wide")
    return Checksum(method, start, end, offset, width, byte_order(big), polynomial)


def read_field(reader: Reader, size: int, last_cell: int, earlier: list[Field]) -> Field:
    offset, width, low_bits, high_bits = reader.count(size), reader.count(4), reader.count(), reader.count()
    big, ranked, leads = read_flags(reader, 3)
    leader, echo, hint = (read_earlier(reader, len(earlier)) for _ in range(3))
    step, falloff = 1 + reader.count(255), reader.count(2**31 - 1)
    bits = 8 * width - low_bits - high_bits
    require(last_cell + offset + width <= size, "a cell's field lies outside its packet")
    require(bits >= 1, "a field has no bits")
    if leader is not None:
        require(earlier[leader].leads, "a field's leader does not lead")
        require(not leads, "a field that leads has a leader")
    if falloff:
        require(leader is not None and hint is not None, "a field with a falloff lacks a leader or a hint")
        require(echo is None, "a field with a falloff has an echo")
    if ranked:
        require(echo is None, "a ranked field has an echo")
        require(step == 1 and not falloff, "a ranked field has a step or a falloff")
    return Field(offset, width, low_bits, bits, byte_order(big), ranked, leads, leader, echo, hint, step, falloff)


def read_running_sums(reader: Reader, n: int) -> list[int]:
    return list(accumulate(reader.integer() for _ in range(n)))


def read_cells(reader: Reader, size: int, field_count: int) -> Cells:
    start, blocks, block_stride, count, stride = (reader.count(size) for _ in range(5))
    lasers = reader.count(2**15, least=1)
    transposed, has_rows = read_flags(reader, 2)
    require(blocks and count, "a packet has fields but no cells")
    require(transposed or lasers <= 1024, "an image has too many lasers for its rows")
    require(max(blocks * count, lasers // 8) * field_count <= 2 * size, "a packet has too many values for its size")
    rows = read_running_sums(reader, lasers) if has_rows else list(range(lasers))
    staggers = read_running_sums(reader, lasers) if has_rows else [0] * lasers
    require(sorted(rows) == list(range(lasers)), "the rows do not hold each laser once")
    block, cell = np.indices((blocks, count)).reshape(2, -1)
    offsets = start + block * block_stride + cell * stride
    fields: list[Field] = []
    for _ in range(field_count):
        fields.append(read_field(reader, size, offsets[-1], fields))
    return Cells(offsets, transposed, rows, staggers, fields)


def read_number(reader: Reader, size: int, earlier: list[Number]) -> Number:
    offset = reader.integer() + (earlier[-1].offset if earlier else 0)
    width, order = reader.count(8, least=1), reader.count(2)
    big, ranked = read_flags(reader, 2)
    require(0 <= offset <= size - width, "a number lies outside its packet")
    return Number(offset, width, order, byte_order(big), ranked, read_earlier(reader, len(earlier)))


def read_description(reader: Reader) -> Description:
    size = reader.count(2**17, least=1)
    checksums = reader.list_of(lambda: read_checksum(reader, size), 64)
    field_count = reader.count(64)
    cells = read_cells(reader, size, field_count) if field_count else None
    numbers: list[Number] = []
    for _ in range(reader.count(size)):
        numbers.append(read_number(reader, size, numbers))
    return Description(size, checksums, cells, numbers)
