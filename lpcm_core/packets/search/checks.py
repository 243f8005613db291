"""Finds the checksums of a packet, with no knowledge of where they lie or what they cover.

Both kinds are linear. So only how packets differ from each other matters, and any constant drops out.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from ...kit import limits
from ...kit.jit import kernel
from ..checksums import SUM_MODULUS, cancel, crc_table, restore
from ..description import Check, Method
from ..integers import read_integers
from .trials import Sample

COMPARED_PACKETS = 16
POLYNOMIALS = {  # by width, with the highest power first: CCITT and IBM; IEEE 802.3 and Castagnoli; ECMA and ISO
    2: (0x1021, 0x8005),
    4: (0x04C11DB7, 0x1EDC6F41),
    8: (0x42F0E1EBA9EA3693, 0x1B),
}
MOST_TRIED_OFFSETS = 24  # for each width
RANDOM_BIT_SHARE = 0.25  # of the packets: a checksum's every bit differs from the packet before in about half


def cancel_checks(sample: Sample) -> tuple[Check, ...]:
    """Find the checksums, and cancel them in the sample. One that covers another comes first."""
    packets = sample.packets[:: max(len(sample.packets) // COMPARED_PACKETS, 1)][:COMPARED_PACKETS].copy()
    flip_shares = _flip_shares(sample.middle(256).packets)
    crcs = sorted(_crcs(packets, flip_shares.min(axis=1) > RANDOM_BIT_SHARE), key=lambda crc: crc.start - crc.end)
    noise = flip_shares.sum(axis=1)
    for crc in crcs:
        noise[crc.offset : crc.offset + crc.width] = 0
    sums = sorted(_sums(packets, noise), key=lambda check: check.offset)
    checks = [check for check in (*sums, *crcs) if _cancels(packets, check)][: limits.PACKET_CHECKSUMS]
    for check in checks:
        cancel(sample.packets, check)
    return tuple(checks)


def _cancels(packets: np.ndarray, check: Check) -> bool:
    """A sum is found twice, a byte apart, and holds only until either is cancelled.

    This leaves it cancelled if it holds.
    """
    cancel(packets, check)
    left = read_integers(packets, check.offset, check.width, check.is_big_endian)
    if np.ptp(left):
        restore(packets, check)
    return not np.ptp(left)


def _flip_shares(packets: np.ndarray) -> np.ndarray:
    """(size, 8): how often each bit differs from that of the packet before."""
    flips = packets[1:] ^ packets[:-1]
    return np.stack([np.count_nonzero(flips & 1 << bit, axis=0) for bit in range(8)], axis=1) / len(flips)


def _sums(packets: np.ndarray, noise: np.ndarray) -> Iterator[Check]:
    """A range has a constant sum if the running sums at its two ends differ alike from the first packet's."""
    size = packets.shape[1]
    for parity in range(2):
        padded = np.pad(packets[:, parity:], ((0, 0), (0, (size - parity) % 2)))
        words = np.ascontiguousarray(padded).view(">u2").astype(np.int64)
        changes = words[1:] - words[0]
        varying = np.flatnonzero(changes.any(axis=0))
        running = np.cumsum(changes[:, varying], axis=1) % SUM_MODULUS
        seen = {bytes(running.itemsize * len(running)): 0}
        for index, sums in enumerate(running.T):
            first = seen.get(sums.tobytes(), index)
            seen[sums.tobytes()] = index + 1
            offsets = parity + 2 * varying[first : index + 1]
            whole = offsets[offsets + 2 <= size]
            if len(whole) > 1:
                offset = _likeliest_sum(whole, noise)
                yield Check(Method.SUM, int(offsets[0]), min(int(offsets[-1]) + 2, size), offset, 2, True)


def _likeliest_sum(offsets: np.ndarray, noise: np.ndarray) -> int:
    """Cancelling any word of the range gives the same. So take the first that is about as noisy as any."""
    word_noise = noise[offsets] + noise[offsets + 1]
    return int(offsets[np.argmax(word_noise >= 0.85 * word_noise.max())])


def _crcs(packets: np.ndarray, is_random: np.ndarray) -> Iterator[Check]:
    """A CRC follows what it covers. So run it backwards from each stretch of random bytes, until its register is 0."""
    changes = packets[1:] ^ packets[0]
    is_random = is_random.copy()
    for width in sorted(POLYNOMIALS, reverse=True):
        if width > len(is_random):
            continue
        offsets = np.flatnonzero(np.lib.stride_tricks.sliding_window_view(is_random, width).all(axis=1))
        for offset in offsets[-MOST_TRIED_OFFSETS:].tolist():
            if is_random[offset : offset + width].all() and (check := _crc_at(changes, offset, width)):
                is_random[offset : offset + width] = False
                yield check


def _crc_at(changes: np.ndarray, offset: int, width: int) -> Check | None:
    for polynomial, is_reflected, is_big_endian in product(POLYNOMIALS[width], (False, True), (False, True)):
        method = Method.REFLECTED_CRC if is_reflected else Method.CRC
        if is_reflected:
            polynomial = int(f"{polynomial:0{8 * width}b}"[::-1], 2)
        table = crc_table(method, width, polynomial)
        by_top_byte = np.argsort(table >> np.uint64(8 * width - 8))
        registers = read_integers(changes, offset, width, is_big_endian == is_reflected).copy()
        start = _start_of_crc(changes, offset, table, by_top_byte, 8 * width - 8, registers)
        if start >= 0:
            return Check(method, start, offset, offset, width, is_big_endian, polynomial)
    return None


@kernel
def _start_of_crc(
    changes: np.ndarray, end: int, table: np.ndarray, by_top_byte: np.ndarray, top: int, registers: np.ndarray
) -> int:
    """The last offset before `end` at which every register was 0, or -1. An entry's top byte tells which it is."""
    for at in range(end - 1, -1, -1):
        any_bits = np.uint64(0)
        for row in range(len(registers)):
            index = by_top_byte[registers[row] >> np.uint64(top)]
            registers[row] = (registers[row] ^ table[index]) << np.uint64(8) | np.uint64(index ^ changes[row, at])
            any_bits |= registers[row]
        if not any_bits:
            return at
    return -1
