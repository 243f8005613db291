"""packets.md, "Checksums"."""

from .packet_descriptions import Checksum, Method


def crc_of(covered: bytes, checksum: Checksum) -> int:
    crc, top = 0, 8 * checksum.width - 1
    reflected, polynomial = checksum.method == Method.REFLECTED_CRC, checksum.polynomial
    for byte in covered:
        crc ^= byte if reflected else byte << (top - 7)
        for _ in range(8):
            if reflected:
                crc = crc >> 1 ^ (polynomial if crc & 1 else 0)
            else:
                crc = (crc << 1) % 2 ** (top + 1) ^ (polynomial if crc >> top else 0)
    return crc


def restore(packet: bytearray, checksum: Checksum) -> None:
    place = slice(checksum.offset, checksum.offset + checksum.width)
    s = int.from_bytes(packet[place], checksum.byte_order)
    packet[place] = bytes(checksum.width)
    covered = bytes(packet[checksum.start : checksum.end])
    if checksum.method != Method.SUM:
        s ^= crc_of(covered, checksum)
    elif s != 65535:
        s = (s - (256 * sum(covered[0::2]) + sum(covered[1::2]))) % 65535
    packet[place] = s.to_bytes(checksum.width, checksum.byte_order)
