"""What the bytes of a packet are (spec/packets.md, "Descriptions"). Any description gives any bytes back exactly."""

import functools
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import accumulate

import numpy as np

from ..errors import require
from ..kit import limits
from ..kit.wire import Cursor, Packer, flags_of

WIDEST_NUMBER, WIDEST_FIELD = 8, 4  # bytes
HIGHEST_ORDER = 2
LARGEST_STEP, LARGEST_FALLOFF = 256, (1 << 31) - 1
VALUES_PER_BYTE = 2  # the most that a packet's images may have, which bounds a decoder's memory


class Method(IntEnum):
    SUM = 0  # of 16-bit words modulo 65,535, as in IP and UDP
    CRC = 1  # which takes each byte's highest bit first
    REFLECTED_CRC = 2


@dataclass(frozen=True)
class Check:
    """A checksum at `offset`, of the bytes from `start` up to `end` but its own."""

    method: Method
    start: int
    end: int
    offset: int
    width: int
    is_big_endian: bool = False
    polynomial: int = 0

    def pack(self, packer: Packer) -> None:
        packer.count(self.method).count(self.start).count(self.end).count(self.offset).count(self.width)
        packer.count(self.is_big_endian).count(self.polynomial)

    @classmethod
    def parse(cls, cursor: Cursor, size: int) -> Check:
        method = Method(cursor.count(max(Method)))
        start, end, offset = cursor.count(size), cursor.count(size), cursor.count(size)
        width, is_big_endian = cursor.count(WIDEST_NUMBER), bool(cursor.count(1))
        polynomial = cursor.count((1 << 8 * width) - 1)
        is_sound = width == 2 if method == Method.SUM else width > 0
        require(is_sound and start <= end and offset + width <= size, "a packet's checksum is out of range")
        return cls(method, start, end, offset, width, is_big_endian, polynomial)


@dataclass(frozen=True)
class Number:
    """An unsigned integer that each packet has once, such as a counter, a time or an azimuth."""

    offset: int
    width: int
    is_big_endian: bool = False
    order: int = 0  # how often it is replaced by its difference from the packet before
    is_ranked: bool = False  # it is coded as its rank among the values that occur
    base: int | None = None  # an earlier number, which is subtracted first

    def pack(self, packer: Packer, index: int, last_offset: int) -> None:
        packer.integers([self.offset - last_offset]).count(self.width).count(self.order)
        packer.count(flags_of(self.is_big_endian, self.is_ranked)).count(_back(self.base, index))

    @classmethod
    def parse(cls, cursor: Cursor, index: int, last_offset: int, size: int) -> Number:
        offset, width, order = last_offset + cursor.integer(), cursor.count(WIDEST_NUMBER), cursor.count(HIGHEST_ORDER)
        is_big_endian, is_ranked = cursor.flags(2)
        require(width and 0 <= offset <= size - width, "a packet's number is out of range")
        return cls(offset, width, is_big_endian, order, is_ranked, _earlier(cursor, index))


@dataclass(frozen=True)
class Field:
    """Some bits of an integer that each cell has, such as its range or its intensity."""

    offset: int  # from the cell's
    width: int
    is_big_endian: bool = False
    low_bits: int = 0  # of the integer, that are not the field's
    high_bits: int = 0
    is_ranked: bool = False
    leads: bool = False  # it tells which cells have no return, and which repeat their echo
    leader: int | None = None  # an earlier field that leads, whose kinds of cells this one takes
    echo: int | None = None  # an earlier field, which this one often repeats
    hint: int | None = None  # an earlier field, whose edges are often this one's too
    step: int = 1  # each laser's values lie on a lattice of this step, though not all lasers' on the same
    falloff: int = 0  # if not 0, it is about its hint times this, over the square of its leader

    @property
    def bits(self) -> int:
        return 8 * self.width - self.low_bits - self.high_bits

    def pack(self, packer: Packer, index: int) -> None:
        packer.count(self.offset).count(self.width).count(self.low_bits).count(self.high_bits)
        packer.count(flags_of(self.is_big_endian, self.is_ranked, self.leads))
        for other in (self.leader, self.echo, self.hint):
            packer.count(_back(other, index))
        packer.count(self.step - 1).count(self.falloff)

    @classmethod
    def parse(cls, cursor: Cursor, earlier: list[Field], size: int) -> Field:
        offset, width, low_bits, high_bits = (
            cursor.count(size),
            cursor.count(WIDEST_FIELD),
            cursor.count(),
            cursor.count(),
        )
        is_big_endian, is_ranked, leads = cursor.flags(3)
        leader, echo, hint = (_earlier(cursor, len(earlier)) for _ in range(3))
        step, falloff = 1 + cursor.count(LARGEST_STEP - 1), cursor.count(LARGEST_FALLOFF)
        require(low_bits + high_bits < 8 * width, "a packet's field has no bits")
        require(leader is None or (earlier[leader].leads and not leads), "a packet's field has a wrong leader")
        require(not is_ranked or (echo, step, falloff) == (None, 1, 0), "a packet's field cannot be ranked")
        require(not falloff or (echo is None and None not in (leader, hint)), "a packet's field cannot fall off")
        bits = offset, width, is_big_endian, low_bits, high_bits
        return cls(*bits, is_ranked, leads, leader, echo, hint, step, falloff)


@dataclass(frozen=True)
class Cells:
    """A packet has `blocks` blocks of `count` cells. All cells, packet after packet, go to the `lasers` in turn."""

    start: int
    blocks: int
    block_stride: int
    count: int
    stride: int
    lasers: int
    fields: tuple[Field, ...] = ()
    rows: tuple[int, ...] = ()  # the laser of each row of the images; empty if they are in order
    staggers: tuple[int, ...] = field(default=(), repr=False)  # with `rows`: the firing in each row's first column
    is_transposed: bool = False  # a row is a firing, as suits a scanner that has one laser and sends a turn at once

    @functools.cached_property
    def offsets(self) -> np.ndarray:
        blocks, cells = np.ogrid[: self.blocks, : self.count]
        return (self.start + blocks * self.block_stride + cells * self.stride).ravel()

    def firings(self, packets: int) -> int:
        return -(-packets * self.blocks * self.count // self.lasers)

    def fits(self, size: int) -> bool:
        """Whether packets of this size can have these cells."""
        last = self.start + (self.blocks - 1) * self.block_stride + (self.count - 1) * self.stride
        is_inside = self.start >= 0 and all(last + each.offset + each.width <= size for each in self.fields)
        values = max(self.blocks * self.count, self.lasers // 8) * len(self.fields)
        most_lasers = limits.PACKET_LASERS if self.is_transposed else limits.GRID_ROWS
        has_some = min(self.blocks, self.count, self.lasers, len(self.fields)) > 0
        is_bounded = values <= VALUES_PER_BYTE * size and len(self.fields) <= limits.PACKET_FIELDS
        return has_some and is_inside and is_bounded and self.lasers <= most_lasers

    def pack(self, packer: Packer) -> None:
        for number in (self.start, self.blocks, self.block_stride, self.count, self.stride, self.lasers):
            packer.count(number)
        packer.count(flags_of(self.is_transposed, self.rows))
        packer.integers(np.diff(self.rows, prepend=0)).integers(np.diff(self.staggers, prepend=0))
        for index, each in enumerate(self.fields):
            each.pack(packer, index)

    @classmethod
    def parse(cls, cursor: Cursor, field_count: int, size: int) -> Cells:
        start, blocks, block_stride, count, stride = (cursor.count(size) for _ in range(5))
        lasers = cursor.count(limits.PACKET_LASERS)
        is_transposed, has_rows = cursor.flags(2)
        rows, staggers = (tuple(accumulate(cursor.integers(lasers if has_rows else 0))) for _ in range(2))
        require(not rows or sorted(rows) == list(range(lasers)), "a packet's rows are not its lasers")
        fields: list[Field] = []
        for _ in range(field_count):
            fields.append(Field.parse(cursor, fields, size))
        cells = cls(start, blocks, block_stride, count, stride, lasers, tuple(fields), rows, staggers, is_transposed)
        require(cells.fits(size), "a packet's cells are out of range")
        return cells


@dataclass(frozen=True)
class Description:
    size: int
    checks: tuple[Check, ...] = ()
    cells: Cells | None = None
    numbers: tuple[Number, ...] = ()

    @functools.cached_property
    def left_offsets(self) -> np.ndarray:
        """Of the bytes with a bit that no field and no number has."""
        covered = np.zeros(self.size, np.uint8)
        for each in self.cells.fields if self.cells else ():
            assert self.cells
            bits = ((1 << each.bits) - 1) << each.low_bits
            for place, byte in enumerate(bits.to_bytes(each.width, "big" if each.is_big_endian else "little")):
                covered[self.cells.offsets + each.offset + place] |= byte
        for number in self.numbers:
            covered[number.offset : number.offset + number.width] = 255
        return np.flatnonzero(covered != 255)

    @property
    def most_packets(self) -> int:
        """In one group, so that an image has no more rows than a coder takes."""
        if not self.cells or not self.cells.is_transposed:
            return limits.CHUNK_BYTES
        return limits.GRID_ROWS * self.cells.lasers // (self.cells.blocks * self.cells.count)

    def pack(self) -> bytes:
        packer = Packer().count(self.size).count(len(self.checks))
        for check in self.checks:
            check.pack(packer)
        packer.count(len(self.cells.fields) if self.cells else 0)
        if self.cells:
            self.cells.pack(packer)
        packer.count(len(self.numbers))
        for index, number in enumerate(self.numbers):
            number.pack(packer, index, self.numbers[index - 1].offset if index else 0)
        return bytes(packer)

    @classmethod
    def parse(cls, cursor: Cursor) -> Description:
        size = cursor.count(limits.PACKET_BYTES)
        require(size, "a packet has no bytes")
        checks = tuple(Check.parse(cursor, size) for _ in range(cursor.count(limits.PACKET_CHECKSUMS)))
        field_count = cursor.count(limits.PACKET_FIELDS)
        cells = Cells.parse(cursor, field_count, size) if field_count else None
        numbers: list[Number] = []
        for index in range(cursor.count(size)):
            numbers.append(Number.parse(cursor, index, numbers[-1].offset if index else 0, size))
        return cls(size, checks, cells, tuple(numbers))


def _back(other: int | None, index: int) -> int:
    """How an earlier item of a list is named: by how far back it is, or by 0 for none."""
    return 0 if other is None else index - other


def _earlier(cursor: Cursor, index: int) -> int | None:
    back = cursor.count(index)
    return index - back if back else None
