"""Walks the records of a pcap or a pcapng file (IETF drafts opsawg-pcap and opsawg-pcapng).

A pcap file is a header, and a record for each frame. A pcapng file is blocks: a section's header, the descriptions of
its interfaces, and the frames. Either has its writer's byte order. Libraries for them do not tell where a frame lies.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from lpcm_core.errors import LpcmError
from lpcm_core.kit.windows import BLOCK_BYTES, Window

PCAP_MAGIC = {10**6: 0xA1B2C3D4, 10**9: 0xA1B23C4D}  # by the ticks in a second
PCAP_HEADER, PCAP_RECORD = "IHH8xII", "IIII"
SECTION, INTERFACE, SIMPLE_FRAME, FRAME = 0x0A0D0D0A, 1, 3, 6  # the types of blocks
SECTION_MAGIC = 0x1A2B3C4D
RESOLUTION_OPTION, USUAL_TICKS = 9, 10**6
SHORTEST_BLOCK, FRAME_HEAD, SIMPLE_FRAME_HEAD = 12, 28, 12
LONGEST_FRAME = 1 << 18  # as in libpcap
PEEKED_BYTES = 192  # of a record: its own head, and the headers of its frame

_PCAP_STARTS = {
    struct.pack(f"{order}I", magic): (order, ticks) for ticks, magic in PCAP_MAGIC.items() for order in "<>"
}
_SECTION_ORDERS = {struct.pack(f"{order}I", SECTION_MAGIC): order for order in "<>"}
_SECTION_START = struct.pack("<I", SECTION)


class Flaw(LpcmError):
    """The walk cannot go on."""


@dataclass(slots=True)
class Interface:
    link_type: int
    ticks: int  # in a second
    count: int = 0  # of its frames so far
    earliest: int | None = None  # in ticks
    latest: int | None = None

    def add(self, time: int) -> None:
        self.count += 1
        if self.earliest is None or time < self.earliest:
            self.earliest = time
        if self.latest is None or time > self.latest:
            self.latest = time


class Frame(NamedTuple):
    start: int  # of its record
    end: int
    data_start: int
    data_end: int
    link_type: int
    headers: bytes  # its first bytes


class CaptureWalk:
    """`interfaces` are those of all sections so far. A pcap file has one."""

    def __init__(self, window: Window, order: str = "<", is_pcapng: bool = False) -> None:
        self.interfaces: list[Interface] = []
        self._window = window
        self._order = order
        self._is_pcapng = is_pcapng
        self._section: list[Interface] = []
        self._block_start, self._block = 0, b""

    def frames(self) -> Iterator[Frame]:
        start = self._peek(0)
        if start[:4] not in _PCAP_STARTS and not start.startswith(_SECTION_START):
            raise Flaw("it is not a pcap or pcapng capture" if start else "it is empty")
        return self.frames_from(0)

    def frames_from(self, at: int) -> Iterator[Frame]:
        """A header may come at any record, since captures are sometimes joined."""
        while at < self._window.size:
            head = self._peek(at)
            try:
                end, frame = self._record(at, head)
            except struct.error:
                end, frame = self._window.size + 1, None
            if end > self._window.size:
                raise Flaw(f"it is cut short after byte {at}")
            if frame:
                yield frame
            at = end

    def add_interface(self, link_type: int, ticks: int) -> None:
        self._section.append(Interface(link_type, ticks))
        self.interfaces.append(self._section[-1])

    def _peek(self, at: int) -> bytes:
        if not self._block_start <= at <= self._block_start + len(self._block) - PEEKED_BYTES:
            self._block_start, self._block = at, self._window.read(at, BLOCK_BYTES)
        start = at - self._block_start
        return self._block[start : start + PEEKED_BYTES]

    def _record(self, at: int, head: bytes) -> tuple[int, Frame | None]:
        """Where a record ends, and its frame if it has one."""
        if head[:4] in _PCAP_STARTS:
            return at + self._start_pcap(head), None
        if head.startswith(_SECTION_START) and head[8:12] in _SECTION_ORDERS:
            self._order, self._is_pcapng, self._section = _SECTION_ORDERS[head[8:12]], True, []
        return self._pcapng_block(at, head) if self._is_pcapng else self._pcap_record(at, head)

    def _start_pcap(self, head: bytes) -> int:
        self._order, ticks = _PCAP_STARTS[head[:4]]
        self._is_pcapng, self._section = False, []
        *_, link_type = struct.unpack_from(self._order + PCAP_HEADER, head)
        self.add_interface(link_type & 0xFFFF, ticks)  # the high bits tell of frame check sequences
        return struct.calcsize("<" + PCAP_HEADER)

    def _pcap_record(self, at: int, head: bytes) -> tuple[int, Frame]:
        seconds, fraction, size, _ = struct.unpack_from(self._order + PCAP_RECORD, head)
        if not 0 < size <= LONGEST_FRAME or not self._section:
            raise Flaw(f"its record at byte {at} is broken")
        interface, head_bytes = self._section[0], 16
        interface.add(seconds * interface.ticks + fraction)
        end = at + head_bytes + size
        return end, Frame(at, end, at + head_bytes, end, interface.link_type, head[head_bytes : head_bytes + size])

    def _pcapng_block(self, at: int, head: bytes) -> tuple[int, Frame | None]:
        type, block_bytes = struct.unpack_from(self._order + "II", head)
        if block_bytes < SHORTEST_BLOCK or block_bytes % 4:
            raise Flaw(f"its block at byte {at} is broken")
        end = at + block_bytes
        if type == INTERFACE:
            self._describe_interface(self._window.read(at, min(block_bytes, BLOCK_BYTES)))
        if type == FRAME:
            number, high, low, size = struct.unpack_from(self._order + "8xIIII", head)
            time, head_bytes = high << 32 | low, FRAME_HEAD
        elif type == SIMPLE_FRAME:
            (size,) = struct.unpack_from(self._order + "8xI", head)
            number, time, head_bytes = 0, None, SIMPLE_FRAME_HEAD
        else:
            return end, None
        if number >= len(self._section) or head_bytes + size > block_bytes:
            return end, None
        interface = self._section[number]
        if time is not None:
            interface.add(time)
        start = at + head_bytes
        return end, Frame(at, end, start, start + size, interface.link_type, head[head_bytes : head_bytes + size])

    def _describe_interface(self, block: bytes) -> None:
        """Its options are each a code, a size and a padded value."""
        (link_type,) = struct.unpack_from(self._order + "8xH", block)
        ticks, at = USUAL_TICKS, 16
        while at + 8 < len(block):
            code, size, value = struct.unpack_from(self._order + "HHB", block, at)
            if code == RESOLUTION_OPTION:
                ticks = 2 ** (value & 127) if value & 128 else 10**value
            at += 4 + size + -size % 4
        self.add_interface(link_type, ticks)
