"""packets.md: the record and its groups. A group's packets are an array of bytes, with a row for each."""

import numpy as np

from .arithmetic import Array, Reader, require
from .byte_coders import expand_zstd
from .packet_checksums import restore
from .packet_descriptions import ByteOrder, Cells, Description, Field, Number, read_description
from .packet_images import Images
from .packet_sequences import ranked, sequence
from .planes import MEMBERS, SIDE, Coder, Part


def i64(n: int) -> int:
    return (n + 2**63) % 2**64 - 2**63


def as_bytes(data: bytes | bytearray) -> Array:
    return np.frombuffer(data, np.uint8)


def byte_shifts(width: int, byte_order: ByteOrder) -> list[tuple[int, int]]:
    """The offset of each byte within an integer, and the number of its lowest bit."""
    return [(at, 8 * (width - 1 - at if byte_order == "big" else at)) for at in range(width)]


def put_field(packets: Array, cells: Cells, field: Field, values: Array) -> None:
    """Cells: OR a value into each, given a row of them for each packet."""
    integers = (values % 2**field.bits) << field.low_bits
    for at, shift in byte_shifts(field.width, field.byte_order):
        parts = (integers >> shift & 255).astype(np.uint8)
        np.bitwise_or.at(packets.T, cells.offsets + field.offset + at, parts.T)  # Unlike |=, right if cells coincide.


def left_offsets(description: Description) -> Array:
    """Left bytes: those that a packet lacks a bit of when all its fields and numbers are all ones."""
    packet = np.zeros((1, description.size), np.uint8)
    if cells := description.cells:
        for field in cells.fields:
            put_field(packet, cells, field, np.full((1, len(cells.offsets)), -1))
    for number in description.numbers:
        packet[0, number.offset : number.offset + number.width] = 255
    return np.flatnonzero(packet[0] != 255)


def read_left_bytes(plain: Reader, description: Description, n: int) -> Array:
    """Left bytes: n packets whose other bytes are 0."""
    left = left_offsets(description)
    varies = np.unpackbits(as_bytes(plain.take(-(-len(left) // 8))), bitorder="little")[: len(left)] == 1
    constant, varying = left[~varies], left[varies]
    packets = np.zeros((n, description.size), np.uint8)
    packets[:, constant] = as_bytes(plain.take(len(constant)))
    packets[:, varying] = as_bytes(plain.take(n * len(varying))).reshape(n, len(varying))
    return packets


def count_firings(cells: Cells, n: int) -> int:
    return -(-n * len(cells.offsets) // len(cells.rows))


def put_cells(streams: Part, cells: Cells, packets: Array) -> None:
    """Cells: read each field's image, and put it into the packets."""
    count, lasers, firings = len(packets) * len(cells.offsets), len(cells.rows), count_firings(cells, len(packets))
    numbers = np.array(  # of the cell at each row and column
        [
            (np.arange(firings) + stagger % firings) % firings * lasers + laser
            for laser, stagger in zip(cells.rows, cells.staggers)
        ]
    )
    if cells.transposed:
        numbers = numbers.T
    images = Images(streams, numbers.shape)
    for field in cells.fields:
        values = np.zeros(numbers.size, np.int64)
        values[numbers] = images.read(field)
        put_field(packets, cells, field, values[:count].reshape(len(packets), -1))


def put_numbers(streams: Part, numbers: list[Number], packets: Array) -> None:
    """Numbers: read each, and put it into the packets."""
    earlier: list[list[int]] = []
    for number in numbers:
        coded = (ranked if number.ranked else sequence)(streams, SIDE, len(packets), number.order)
        bases = [0] * len(packets) if number.base is None else earlier[number.base]
        values = [(value + base) % 2 ** (8 * number.width) for value, base in zip(coded, bases)]
        for at, shift in byte_shifts(number.width, number.byte_order):
            packets[:, number.offset + at] = [value >> shift & 255 for value in values]
        earlier.append(values)


def read_ranges(streams: Part, r: int, group_size: int, total: int) -> Array:
    """A group, step 2: the place of each of its bytes among the record's."""
    gaps, sizes = ([i64(value) for value in ranked(streams, MEMBERS, r, 0)] for _ in range(2))
    require(min(sizes) >= 1, "a range has no bytes")
    require(sum(sizes) == group_size, "the ranges do not add up to the packets")
    places, end = [], 0
    for gap, size in zip(gaps, sizes):
        start, end = end + gap, end + gap + size
        require(start >= 0, "a range starts before the record's bytes")
        require(end <= total, "a range ends after the record's bytes")
        places.append(np.arange(start, end))
    return np.concatenate(places)


def read_group(streams: Part, plain: Reader, total: int, room: int) -> tuple[Array, bytearray]:
    """A group, which may give `room` more of the record's `total` bytes: their places, and the bytes."""
    description = read_description(Reader(plain.blob()))
    n = plain.count()
    r = plain.count(n * description.size, least=1)
    require(n * description.size <= room, "the groups have more bytes than the pieces")
    if description.cells and description.cells.transposed:
        require(count_firings(description.cells, n) <= 1024, "a transposed image has too many firings for its rows")
    places = read_ranges(streams, r, n * description.size, total)
    packets = read_left_bytes(plain, description, n)
    if description.cells:
        put_cells(streams, description.cells, packets)
    put_numbers(streams, description.numbers, packets)
    joined = bytearray()
    for packet in map(bytearray, packets):
        for checksum in reversed(description.checksums):
            restore(packet, checksum)
        joined += packet
    return places, joined


def decode_packets(body: Reader, coder: Coder, total: int) -> bytes:
    """The record, from its plain size on: the `total` bytes of its pieces."""
    plain_size = body.count(2**26)
    plain = Reader(expand_zstd(body.blob(), plain_size))
    require(plain.left() == plain_size, "the plain bytes are not as many as their size says")
    content, uses = np.zeros(total, np.uint8), np.zeros(total, np.int64)
    room = total
    for streams in body.list_of(body.blob, 1024):
        places, packets = read_group(Part(0, streams, coder, [], []), plain, total, room)
        np.add.at(uses, places, 1)
        content[places] = as_bytes(packets)
        room -= len(packets)
    require(np.all(uses <= 1), "two ranges share a byte")
    require(plain.left() >= room, "the plain bytes run out before the other bytes do")
    require(plain.left() <= room, "plain bytes are left over")
    content[uses == 0] = as_bytes(plain.rest())
    return content.tobytes()
