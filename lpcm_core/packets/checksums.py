"""Cancels a checksum against the bytes that it covers (spec/packets.md, "Checksums").

What is left is the same in every packet whose checksum is right. So a CRC's first and last values need not be known,
nor what else a UDP checksum covers.
"""

import functools

import numpy as np

from ..kit.jit import i64, kernel
from .description import Check, Method
from .integers import read_integers, write_integers

SUM_MODULUS = 0xFFFF


def cancel(packets: np.ndarray, check: Check) -> None:
    _combine(packets, check, is_cancelling=True)


def restore(packets: np.ndarray, check: Check) -> None:
    _combine(packets, check, is_cancelling=False)


def _combine(packets: np.ndarray, check: Check, is_cancelling: bool) -> None:
    place = check.offset, check.width, check.is_big_endian
    stored = read_integers(packets, *place)
    packets[:, check.offset : check.offset + check.width] = 0
    computed = np.empty(len(packets), np.uint64)
    if check.method == Method.SUM:
        _sums(packets, check.start, check.end, computed)
        added = computed if is_cancelling else SUM_MODULUS - computed
        combined = np.where(stored == SUM_MODULUS, stored, (stored + added) % SUM_MODULUS)
    else:
        _crcs(packets, check.start, check.end, crc_table(check.method, check.width, check.polynomial), computed)
        combined = stored ^ (computed if check.method == Method.REFLECTED_CRC else swapped(computed, check.width))
    write_integers(packets, *place, combined)


def swapped(values: np.ndarray, width: int) -> np.ndarray:
    """uint64 values with their low `width` bytes in the other order."""
    return values.byteswap() >> np.uint64(64 - 8 * width)


@functools.lru_cache(maxsize=64)
def crc_table(method: Method, width: int, polynomial: int) -> np.ndarray:
    """For a register that moves towards its low byte. That of a CRC which is not reflected has its bytes swapped."""
    table = np.arange(256, dtype=np.uint64)
    one, divisor = np.uint64(1), np.uint64(polynomial)
    if method == Method.REFLECTED_CRC:
        for _ in range(8):
            table = (table >> one) ^ (table & one) * divisor
        return table
    table <<= np.uint64(8 * width - 8)
    for _ in range(8):
        table = (table << one) ^ (table >> np.uint64(8 * width - 1) & one) * divisor
    return swapped(table, width)


@kernel
def _sums(packets: np.ndarray, start: int, end: int, sums: np.ndarray) -> None:
    """Of the big-endian 16-bit words in a range of each packet."""
    for row in range(len(packets)):
        covered = packets[row, start:end]
        total = 0
        for at in range(len(covered)):
            total += i64(covered[at]) << (8 - 8 * (at & 1))
        sums[row] = total % SUM_MODULUS


@kernel
def _crcs(packets: np.ndarray, start: int, end: int, table: np.ndarray, crcs: np.ndarray) -> None:
    """Of a range of each packet. All advance together, since one register would wait for each look-up."""
    crcs[:] = 0
    for first in range(0, len(packets), 8):
        for at in range(start, end):
            for row in range(first, min(first + 8, len(packets))):
                crcs[row] = table[np.uint8(crcs[row]) ^ packets[row, at]] ^ (crcs[row] >> np.uint64(8))
