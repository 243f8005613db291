"""Sorts captured frames into flows, as packets that each hold one whole datagram.

A packet is its frame's whole record, so that the capture's times and the headers' counters are predicted too. For a
datagram in fragments it is the first record, then the other fragments' data, and then all that lies around those.
"""

import ipaddress
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from lpcm_core.kit import limits
from lpcm_core.kit.findings import Packets

from .walk import Frame

ETHERNET = 1
LINK_HEADER_BYTES = {0: 4, 12: 0, 101: 0, 108: 4, 113: 16, 228: 0, 229: 0, 276: 20}  # loopback, raw IP, Linux's own
VLAN_TAGS = (b"\x81\x00", b"\x88\xa8", b"\x91\x00")
IP_TYPES = (b"\x08\x00", b"\x86\xdd")
IPV4 = struct.Struct(">BxH2sHxB2x8s")  # version and header length, length, id, fragment, protocol, addresses
IPV6 = struct.Struct(">4xHBx32s")  # length, next header, addresses
IPV6_FRAGMENT = struct.Struct(">BxH4s")  # next header, fragment, id
FRAGMENT_HEADER = 44
PROTOCOLS = {6: "tcp", 17: "udp"}
MOST_INCOMPLETE = 256  # datagrams that wait for a fragment; the oldest is then given up

type Flow = tuple[int, bytes, bytes, int]  # the protocol, both addresses, both ports, and the offset of a lone fragment


class _Carried(NamedTuple):
    """What an IP header says of the data after it."""

    protocol: int
    addresses: bytes
    start: int  # in the frame
    size: int
    id: bytes = b""
    offset: int = 0  # in the datagram
    has_more: bool = False


def _ip_start(frame: Frame) -> int | None:
    if frame.link_type != ETHERNET:
        return LINK_HEADER_BYTES.get(frame.link_type)
    at = 12
    while frame.headers[at : at + 2] in VLAN_TAGS:
        at += 4
    return at + 2 if frame.headers[at : at + 2] in IP_TYPES else None


def _carried(frame: Frame) -> _Carried | None:
    headers, at = frame.headers, _ip_start(frame)
    if at is None or len(headers) < at + IPV4.size:
        return None
    version = headers[at] >> 4
    if version == 4:
        first, length, id, fragment, protocol, addresses = IPV4.unpack_from(headers, at)
        header_bytes, offset, has_more = 4 * (first & 15), 8 * (fragment & 0x1FFF), bool(fragment & 0x2000)
        return _Carried(protocol, addresses, at + header_bytes, length - header_bytes, id, offset, has_more)
    if version != 6 or len(headers) < at + IPV6.size + IPV6_FRAGMENT.size:
        return None
    length, protocol, addresses = IPV6.unpack_from(headers, at)
    if protocol != FRAGMENT_HEADER:
        return _Carried(protocol, addresses, at + IPV6.size, length)
    protocol, fragment, id = IPV6_FRAGMENT.unpack_from(headers, at + IPV6.size)
    start, size = at + IPV6.size + IPV6_FRAGMENT.size, length - IPV6_FRAGMENT.size
    return _Carried(protocol, addresses, start, size, id, fragment & ~7, bool(fragment & 1))


def _is_all_there(frame: Frame, carried: _Carried) -> bool:
    """A capture may keep only the first bytes of each frame. Fragments that are cut so cannot be joined."""
    return 0 < carried.size <= frame.data_end - frame.data_start - carried.start


def _flow_of(frame: Frame, carried: _Carried) -> Flow:
    has_ports = carried.protocol in PROTOCOLS and not carried.offset
    ports = frame.headers[carried.start : carried.start + 4] if has_ports else b""
    return carried.protocol, carried.addresses, ports, carried.offset


def _name_of(flow: Flow | None) -> str:
    if flow is None:
        return "other frames"
    protocol, addresses, ports, offset = flow
    source = ipaddress.ip_address(addresses[: len(addresses) // 2])
    port = f" to port {int.from_bytes(ports[2:])}" if ports else ""
    fragment = f", from byte {offset}" if offset else ""
    return f"{PROTOCOLS.get(protocol, f'protocol {protocol}')} from {source}{port}{fragment}"


@dataclass
class _Fragments:
    by_offset: dict[int, tuple[Frame, _Carried]] = field(default_factory=dict)
    received: int = 0  # bytes
    size: int | None = None  # of the datagram, once its last fragment has come

    def add(self, frame: Frame, carried: _Carried) -> None:
        if carried.offset not in self.by_offset:
            self.by_offset[carried.offset] = frame, carried
            self.received += carried.size
        if not carried.has_more:
            self.size = carried.offset + carried.size

    @property
    def is_whole(self) -> bool:
        return self.received == self.size and 0 in self.by_offset

    def runs(self) -> list[int]:
        data: list[int] = []
        around: list[int] = []
        for offset, (frame, carried) in sorted(self.by_offset.items()):
            start = frame.data_start + carried.start if offset else frame.start
            end = frame.data_start + carried.start + carried.size
            data += start, end - start
            around += frame.start, start - frame.start, end, frame.end - end
        return data + around


class Flows:
    """Gathers packets until they are taken."""

    def __init__(self) -> None:
        self._runs: dict[tuple[Flow | None, int], list[int]] = {}  # by flow and size
        self._incomplete: dict[tuple[int, bytes, bytes], _Fragments] = {}

    def add(self, frame: Frame) -> None:
        carried = _carried(frame)
        if carried and (carried.offset or carried.has_more) and _is_all_there(frame, carried):
            self._add_fragment(frame, carried)
            return
        size = frame.end - frame.start
        self._runs.setdefault((carried and _flow_of(frame, carried), size), []).extend((frame.start, size))

    def _add_fragment(self, frame: Frame, carried: _Carried) -> None:
        key = carried.protocol, carried.addresses, carried.id
        fragments = self._incomplete.setdefault(key, _Fragments())
        fragments.add(frame, carried)
        if fragments.is_whole:
            runs = self._incomplete.pop(key).runs()
            self._runs.setdefault((_flow_of(*fragments.by_offset[0]), sum(runs[1::2])), []).extend(runs)
        elif len(self._incomplete) > MOST_INCOMPLETE:
            del self._incomplete[next(iter(self._incomplete))]

    def take(self) -> Iterator[Packets]:
        gathered, self._runs = self._runs, {}
        for (flow, size), runs in gathered.items():
            if size <= limits.PACKET_BYTES:
                yield Packets(_name_of(flow), size, runs)
