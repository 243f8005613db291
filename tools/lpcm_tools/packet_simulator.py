"""Packs the simulator's ranges into the packets of a made-up sensor, and those into captures.

All of it is synthetic.
"""

import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .simulator import SimulatedSensor, simulate_drive

PACKET_PERIOD_US = 553
FIRST_SECOND = 1_700_000_000
UDP, MORE_FRAGMENTS = 17, 0x2000
SENSOR = SimulatedSensor(lasers=24, firings=600, staggered=True, order="interleaved")


@dataclass(frozen=True)
class PacketFormat:
    """A header, blocks of a mark, an azimuth and cells, and a tail with a counter and a time."""

    sensor: SimulatedSensor = SENSOR
    blocks: int = 10  # in dual mode, each echo has its own
    header: bytes = b"made-up"
    mark: bytes = b"\xa5"
    range_type: str = "<u2"
    spare_bytes: int = 0  # in each cell
    has_crc: bool = False


def simulate_packets(count: int, format: PacketFormat = PacketFormat()) -> np.ndarray:
    """(count, size) bytes."""
    sensor = replace(format.sensor, no_return="zero")
    blocks_in_a_turn = sensor.firings * sensor.echoes
    scans = simulate_drive(-(-count * format.blocks // blocks_in_a_turn), sensor)
    points = np.concatenate([scan.points for scan in scans]).reshape(-1, sensor.lasers, sensor.echoes)
    points = points.swapaxes(1, 2).reshape(-1, sensor.lasers)[: count * format.blocks]
    points = points.reshape(count, format.blocks, sensor.lasers)

    cell = [("range", format.range_type), ("intensity", "u1"), ("spare", "u1", (format.spare_bytes,))]
    block = [("mark", "u1", (len(format.mark),)), ("azimuth", "<u2"), ("cells", cell, (sensor.lasers,))]
    tail = [("counter", ">u2"), ("time_us", "<u4"), ("crc", "<u4")]
    packets = np.zeros(count, [("header", "u1", (len(format.header),)), ("blocks", block, (format.blocks,)), *tail])
    packets["header"], packets["blocks"]["mark"] = list(format.header), list(format.mark)
    firings = np.arange(count * format.blocks).reshape(count, -1) // sensor.echoes
    packets["blocks"]["azimuth"] = firings * 36_000 // sensor.firings % 36_000
    ranges_m = np.sqrt(sum(points[axis].astype(float) ** 2 for axis in "xyz"))
    packets["blocks"]["cells"]["range"] = np.rint(ranges_m / sensor.range_step_m)
    packets["blocks"]["cells"]["intensity"] = np.rint(100 * points["intensity"])
    packets["counter"], packets["time_us"] = np.arange(count), np.arange(count) * PACKET_PERIOD_US

    rows = packets.view(np.uint8).reshape(count, -1)
    if format.has_crc:
        packets["crc"] = [zlib.crc32(row[:-4].data) for row in rows]
    return rows


def _internet_checksum(data: bytes) -> bytes:
    words = np.frombuffer(data + bytes(len(data) % 2), ">u2")
    return (0xFFFF - int(words.sum(dtype=np.int64)) % 0xFFFF).to_bytes(2)


def udp_frames(payload: bytes, number: int, host: int = 201, port: int = 2368, mtu: int = 65_000) -> Iterator[bytes]:
    """The Ethernet frames of one datagram over IPv4, with right checksums."""
    addresses = bytes([192, 0, 2, host, 192, 0, 2, 1])
    head = struct.pack(">HHH", port, port, 8 + len(payload))
    checksum = _internet_checksum(addresses + struct.pack(">HH", UDP, 8 + len(payload)) + head + payload)
    datagram, step = head + checksum + payload, (mtu - 20) // 8 * 8
    for offset in range(0, len(datagram), step):
        part = datagram[offset : offset + step]
        fragment = offset // 8 | MORE_FRAGMENTS * (offset + step < len(datagram))
        start = struct.pack(">BxHHHBB", 0x45, 20 + len(part), number % (1 << 16), fragment, 64, UDP)
        yield bytes(range(12)) + b"\x08\x00" + start + _internet_checksum(start + addresses) + addresses + part


def frames_of(packets: Sequence[bytes] | np.ndarray, **options: int) -> list[bytes]:
    return [frame for number, packet in enumerate(packets) for frame in udp_frames(bytes(packet), number, **options)]


def pcap_of(frames: Iterable[bytes], order: str = "<") -> bytes:
    parts = [struct.pack(order + "IHH8xII", 0xA1B2C3D4, 2, 4, 1 << 18, 1)]
    for number, frame in enumerate(frames):
        seconds, microseconds = divmod(number * PACKET_PERIOD_US, 10**6)
        parts += struct.pack(order + "IIII", FIRST_SECOND + seconds, microseconds, len(frame), len(frame)), frame
    return b"".join(parts)


def pcapng_of(frames: Iterable[bytes], order: str = "<") -> bytes:
    """Its one interface counts nanoseconds."""

    def block(type: int, body: bytes) -> bytes:
        body += bytes(-len(body) % 4)
        size = struct.pack(order + "I", 12 + len(body))
        return struct.pack(order + "I", type) + size + body + size

    parts = [block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1))]
    parts.append(block(1, struct.pack(order + "H2xIHHB3x4x", 1, 1 << 18, 9, 1, 9)))
    for number, frame in enumerate(frames):
        time_ns = divmod(FIRST_SECOND * 10**9 + number * PACKET_PERIOD_US * 1000, 1 << 32)
        parts.append(block(6, struct.pack(order + "IIIII", 0, *time_ns, len(frame), len(frame)) + frame))
    return b"".join(parts)
