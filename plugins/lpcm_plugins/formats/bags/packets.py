"""Points at the messages of a bag that are packets: a sensor's own, or any small ones of a steady size.

No type is known by name. A driver publishes each packet as a message, or a whole turn as a header and an array of them.
"""

import struct
from array import array
from collections import Counter
from collections.abc import Iterable, Mapping

from lpcm_core.kit import limits
from lpcm_core.kit.findings import Packets

from .entries import Channel, Located

HEADER_START = struct.Struct("<12xI")  # three numbers, or CDR's own header and two; then the size of the frame's name
COUNT = struct.Struct("<I")
CDR_ALIGNMENT = 4
LONGEST_HEADER = 256
SMALLEST_IN_A_TURN = 256  # bytes of a packet: an array of smaller things is a path or a list of points
STEADY_PACKETS = 8  # of one topic and size
COMMON_SHARE = 0.1  # of a bag's bytes
SURVEYED_BYTES, SURVEYED_MESSAGES = 64 << 20, 10_000
BATCH_BYTES = 1 << 18


class PacketFinder:
    def __init__(self) -> None:
        self._single_sizes: dict[int, int] = {}  # by channel: that of its last message which was no turn

    def packets_of(self, message: Located, channel: Channel) -> Packets | None:
        """A message that is one packet takes its record's head along, whose times also go up steadily."""
        is_as_before = self._single_sizes.get(channel.id) == message.size
        if not is_as_before and (turn := _turn_of(message, channel)):
            count, size = turn
            start = message.size - count * size
        else:
            self._single_sizes[channel.id] = message.size
            count, size = 1, message.lead + message.size
            start = -message.lead
        if size > limits.PACKET_BYTES:
            return None
        runs = message.ranges(start, count * size)
        return Packets(channel.topic, size, runs) if runs else None


def _turn_of(message: Located, channel: Channel) -> tuple[int, int] | None:
    """The count and the size of the packets, if a message is a `Header` and then an array that fills the rest.

    CDR pads each element but the last. So each is taken with the padding before it, and the first with a bit of the
    count.
    """
    if message.size < 2 * SMALLEST_IN_A_TURN:
        return None
    alignment = CDR_ALIGNMENT if channel.encoding == "cdr" else 1
    start = message.peek(LONGEST_HEADER)
    try:
        header_end = HEADER_START.size + HEADER_START.unpack_from(start)[0]
        count_at = _aligned(header_end, alignment)
        (count,) = COUNT.unpack_from(start, count_at)
    except struct.error:
        return None
    array_bytes = message.size - count_at - COUNT.size
    if count < 2 or array_bytes < count * SMALLEST_IN_A_TURN:
        return None
    size, left_over = divmod(_aligned(array_bytes, alignment), count)
    return None if left_over or size % alignment else (count, size)


def _aligned(offset: int, alignment: int) -> int:
    return offset + -offset % alignment


def are_packets_common(messages: Iterable[Located], channels: Mapping[int, Channel]) -> bool:
    """Whether steady streams are a fair share of a bag's first messages."""
    stream_bytes: Counter[tuple[str, int]] = Counter()
    all_bytes, finder = 0, PacketFinder()
    for number, message in enumerate(messages):
        if all_bytes > SURVEYED_BYTES or number > SURVEYED_MESSAGES:
            break
        all_bytes += message.lead + message.size
        if message.channel in channels and (packets := finder.packets_of(message, channels[message.channel])):
            stream_bytes[packets.stream, packets.size] += sum(packets.runs[1::2])
    steady_bytes = sum(total for (_, size), total in stream_bytes.items() if total >= STEADY_PACKETS * size)
    return steady_bytes > COMMON_SHARE * all_bytes


class Batches:
    """Joins the findings of each stream into few, for a format that must keep all of them until its walk has ended."""

    def __init__(self) -> None:
        self.all: list[Packets] = []
        self._open: dict[tuple[str, int], array[int]] = {}
        self._bytes: Counter[tuple[str, int]] = Counter()  # of each open batch

    def add(self, packets: Packets) -> None:
        key = packets.stream, packets.size
        if key not in self._open or self._bytes[key] >= BATCH_BYTES:
            self._open[key], self._bytes[key] = array("q"), 0
            self.all.append(Packets(*key, self._open[key]))
        self._open[key].extend(packets.runs)
        self._bytes[key] += sum(packets.runs[1::2])
