"""Moves one field between the cells of packets and an image (spec/packets.md, "Cells").

It takes two passes: between the packets and a table of (firings, lasers), and between that and the image, which is
its transpose with the lasers in their order and each row turned by its stagger.
"""

import numpy as np

from ..kit.jit import i64, inline, kernel
from .description import Cells, Field

TILE = 64  # firings that are moved together, so that both sides stay in the cache


def image_shape(cells: Cells, packets: int) -> tuple[int, int]:
    firings = cells.firings(packets)
    return (firings, cells.lasers) if cells.is_transposed else (cells.lasers, firings)


def image_of(packets: np.ndarray, cells: Cells, field: Field) -> np.ndarray:
    """int32. The last firing is filled up with zeros."""
    table = np.zeros((cells.firings(len(packets)), cells.lasers), np.int32)
    _read(packets, cells.offsets + field.offset, _byte_shifts(field), field.low_bits, field.bits, table.ravel())
    image = np.empty(table.shape[::-1], np.int32)
    _turn(table, *_rows(cells, len(table)), image, True)
    return np.ascontiguousarray(image.T) if cells.is_transposed else image


def add_image(packets: np.ndarray, cells: Cells, field: Field, image: np.ndarray) -> None:
    """Set the field's bits, which are 0 so far."""
    image = np.ascontiguousarray(image.T) if cells.is_transposed else image
    table = np.empty(image.shape[::-1], np.int32)
    _turn(table, *_rows(cells, len(table)), image, False)
    _add(packets, cells.offsets + field.offset, _byte_shifts(field), field.low_bits, field.bits, table.ravel())


def _byte_shifts(field: Field) -> np.ndarray:
    shifts = 8 * np.arange(field.width)
    return shifts[::-1].copy() if field.is_big_endian else shifts


def _rows(cells: Cells, firings: int) -> tuple[np.ndarray, np.ndarray]:
    if not cells.rows:
        return np.arange(cells.lasers), np.zeros(cells.lasers, np.int64)
    return np.array(cells.rows), np.array([stagger % firings for stagger in cells.staggers])


@kernel
def _read(
    packets: np.ndarray, offsets: np.ndarray, shifts: np.ndarray, low_bits: int, bits: int, values: np.ndarray
) -> None:
    """Fill the flat `values`, which are 0, from the integer at each offset of each packet.

    `shifts` place each of its bytes.
    """
    for row in range(len(packets)):
        own = values[row * len(offsets) :]
        for place in range(len(shifts)):
            packet, shift = packets[row, place:], shifts[place]
            for cell in range(len(offsets)):
                own[cell] |= i64(packet[np.uint64(offsets[cell])]) << shift
        for cell in range(len(offsets) if bits < 8 * len(shifts) else 0):
            own[cell] = own[cell] >> low_bits & ((1 << bits) - 1)


@kernel
def _add(
    packets: np.ndarray, offsets: np.ndarray, shifts: np.ndarray, low_bits: int, bits: int, values: np.ndarray
) -> None:
    """The reverse."""
    for row in range(len(packets)):
        own = values[row * len(offsets) :]
        for place in range(len(shifts)):
            packet, shift = packets[row, place:], shifts[place]
            for cell in range(len(offsets)):
                packet[np.uint64(offsets[cell])] |= (i64(own[cell]) & ((1 << bits) - 1)) << low_bits >> shift


@kernel
def _turn(table: np.ndarray, lasers: np.ndarray, staggers: np.ndarray, image: np.ndarray, to_image: bool) -> None:
    """image[row, column] is table[(column + staggers[row]) % firings, lasers[row]]. Copy one to the other."""
    firings = len(table)
    for tile in range(0, firings, TILE):
        for row in range(len(lasers)):
            end = min(tile + TILE, firings)
            turn = min(max(staggers[row], tile), end)
            _copy(table[tile:turn, lasers[row]], image[row, tile - staggers[row] + firings :], to_image)
            _copy(table[turn:end, lasers[row]], image[row, max(turn - staggers[row], 0) :], to_image)


@inline
def _copy(column: np.ndarray, line: np.ndarray, to_line: bool) -> None:
    if to_line:
        for at in range(len(column)):
            line[at] = column[at]
    else:
        for at in range(len(column)):
            column[at] = line[at]
