"""A valid capture from the stretches that outlasted damage. Each is whole records, so they are joined as they are.

If the file's header is lost, its records tell the kind and the byte order, and the catalogue tells the interfaces.
"""

import re
import struct
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice, product
from pathlib import Path

from lpcm_core.contracts import DamagedRecording
from lpcm_core.kit.findings import Topic
from lpcm_core.kit.windows import Window

from . import walk
from .datagrams import ETHERNET
from .walk import CaptureWalk, Flaw, Interface

TRIED_FRAMES = 64
LATEST_NS = (1 << 63) - 1


def topic_of(number: int, interface: Interface) -> Topic:
    """How the catalogue lists an interface."""
    ticks = interface.earliest, interface.latest
    start_ns, end_ns = (None if time is None else min(time * 10**9 // interface.ticks, LATEST_NS) for time in ticks)
    type, encoding = f"link type {interface.link_type}", f"{interface.ticks} ticks a second"
    return Topic(f"interface {number}", type, encoding, number, interface.count, start_ns, end_ns)


def _interfaces_of(topics: Sequence[Topic]) -> list[Interface]:
    pattern = re.compile(r"link type (\d{1,5}), ([1-9]\d{0,127}) ticks a second", re.ASCII)
    found = [pattern.fullmatch(f"{topic.type}, {topic.encoding}") for topic in topics]
    known = [Interface(int(each[1]) & 0xFFFF, int(each[2])) for each in found if each]
    return known or [Interface(ETHERNET, walk.USUAL_TICKS)]


def mend(damaged: DamagedRecording, path: Path) -> None:
    with damaged.path.open("rb") as source, path.open("wb") as file:
        window = Window(source)
        start = damaged.whole[0].start if damaged.whole else window.size
        if start:
            file.write(_header(window, start, _interfaces_of(damaged.topics)))
        for stretch in damaged.whole:
            file.writelines(window.blocks(stretch.start, stretch.stop))


def _header(window: Window, start: int, interfaces: Sequence[Interface]) -> bytes:
    """The one under which most records from `start` on can be read."""

    def frames_read(way: tuple[bool, str]) -> int:
        is_pcapng, order = way
        trial, count = CaptureWalk(window, order, is_pcapng), 0
        for interface in interfaces:
            trial.add_interface(interface.link_type, interface.ticks)
        with suppress(Flaw):
            for _ in islice(trial.frames_from(start), TRIED_FRAMES):
                count += 1
        return count

    is_pcapng, order = max(product((False, True), "<>"), key=frames_read)
    if is_pcapng:
        section = _block(order, walk.SECTION, struct.pack(order + "IHHq", walk.SECTION_MAGIC, 1, 0, -1))
        return section + b"".join(_interface_block(order, interface) for interface in interfaces)
    magic = walk.PCAP_MAGIC.get(interfaces[0].ticks, walk.PCAP_MAGIC[walk.USUAL_TICKS])
    return struct.pack(order + walk.PCAP_HEADER, magic, 2, 4, walk.LONGEST_FRAME, interfaces[0].link_type)


def _interface_block(order: str, interface: Interface) -> bytes:
    is_binary = interface.ticks.bit_count() == 1
    resolution = 128 | min(interface.ticks.bit_length() - 1, 127) if is_binary else len(str(interface.ticks)) - 1
    fields = struct.pack(order + "H2xI", interface.link_type, walk.LONGEST_FRAME)
    options = struct.pack(order + "HHB3x4x", walk.RESOLUTION_OPTION, 1, resolution)
    return _block(order, walk.INTERFACE, fields + options)


def _block(order: str, type: int, body: bytes) -> bytes:
    size = struct.pack(order + "I", walk.SHORTEST_BLOCK + len(body))
    return struct.pack(order + "I", type) + size + body + size
