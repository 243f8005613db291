"""Packets of one description, to planes and back (spec/packets.md, "A group").

Checksums are cancelled first. Then the cells' fields become images and the numbers sequences. Most of the bytes that
are left never change, and are stored once.
"""

import numpy as np

from ..contracts import Role
from ..kit.wire import Cursor, Packer
from ..pipeline.planes import PlaneReader, PlaneWriter
from . import checksums
from .arranging import add_image, image_of, image_shape
from .description import Cells, Description, Number
from .images import Images
from .integers import read_integers, write_integers
from .sequences import read_ranked, read_sequence, write_ranked, write_sequence


def encode_group(packets: np.ndarray, description: Description, planes: PlaneWriter, plain: Packer) -> None:
    """`packets` are (count, size) bytes, which this changes. What no plane takes is added to `plain`."""
    for check in description.checks:
        checksums.cancel(packets, check)
    _write_left(packets.take(description.left_offsets, axis=1), plain)
    if description.cells:
        write_cells(packets, description.cells, planes)
    values: list[np.ndarray] = []
    for number in description.numbers:
        values.append(read_integers(packets, number.offset, number.width, number.is_big_endian))
        write_number(planes, number, values[-1] if number.base is None else values[-1] - values[number.base])


def decode_group(count: int, description: Description, planes: PlaneReader, plain: Cursor) -> np.ndarray:
    packets = _read_left(count, description, plain)
    if cells := description.cells:
        images = Images(image_shape(cells, count))
        for field in cells.fields:
            add_image(packets, cells, field, images.read(planes, field))
    values: list[np.ndarray] = []
    for number in description.numbers:
        read = read_ranked if number.is_ranked else read_sequence
        own = read(planes, Role.SIDE, count, number.order)
        values.append(_wrapped(own if number.base is None else own + values[number.base], number))
        write_integers(packets, number.offset, number.width, number.is_big_endian, values[-1])
    for check in reversed(description.checks):
        checksums.restore(packets, check)
    return packets


def write_cells(packets: np.ndarray, cells: Cells, planes: PlaneWriter) -> None:
    images = Images(image_shape(cells, len(packets)))
    for field in cells.fields:
        images.write(planes, field, image_of(packets, cells, field))


def write_number(planes: PlaneWriter, number: Number, values: np.ndarray) -> None:
    """`values` are already less their base."""
    if number.is_ranked:
        write_ranked(planes, Role.SIDE, _wrapped(values, number), number.order)
    else:
        write_sequence(planes, Role.SIDE, values, 8 * number.width, number.order)


def _wrapped(values: np.ndarray, number: Number) -> np.ndarray:
    return values & np.uint64((1 << 8 * number.width) - 1)


def _write_left(left: np.ndarray, plain: Packer) -> None:
    varies = (left != left[0]).any(axis=0)
    plain.extend(np.packbits(varies, bitorder="little").data)
    plain.extend(left[0, ~varies].data)
    plain.extend(left.compress(varies, axis=1).tobytes())


def _read_left(count: int, description: Description, plain: Cursor) -> np.ndarray:
    """Packets that have only those bytes so far."""

    def take(size: int) -> np.ndarray:
        return np.frombuffer(plain.take(size), np.uint8)

    offsets = description.left_offsets
    varies = np.unpackbits(take(-(-len(offsets) // 8)), count=len(offsets), bitorder="little").view(bool)
    steady, varying = offsets[~varies], offsets[varies]
    first = np.zeros(description.size, np.uint8)
    first[steady] = take(len(steady))
    packets = np.tile(first, (count, 1))
    packets[:, varying] = take(count * len(varying)).reshape(count, len(varying))
    return packets
