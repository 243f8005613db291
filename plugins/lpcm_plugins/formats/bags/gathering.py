"""Gathers a bag's packet-sized clouds into scans of a turn, and keeps its findings in their order meanwhile.

A claim names its scan's size, which is known only when the turn is complete. So all that follows an open turn waits.
"""

from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from lpcm_core.kit.findings import Finding, Open, ScanSource

from . import joined
from .claims import Claim, Cloud
from .turns import Turns

MOST_PACKET_POINTS = 4096  # twice those of a packet of 128 lasers
MOST_PACKET_BYTES = 1 << 18
MOST_WAITING_BYTES = 64 << 20  # beyond them, the oldest turn ends early
EVENT_BYTES = 400  # about what a small finding takes in memory


@dataclass(slots=True)
class _Place:
    """That of one event in the queue."""

    size: int
    found: Sequence[Claim | Finding] | None  # None while it is a cloud that is in no scan yet
    sensor: Hashable = None


def _may_be_packet(cloud: Cloud) -> bool:
    """One that is compressed by itself stays apart: a database could not write its row again from a part of a scan."""
    is_small = cloud.scan.points.size <= MOST_PACKET_POINTS and len(cloud.data) <= MOST_PACKET_BYTES
    return is_small and not cloud.compression and not cloud.row_padding


def _size_of(found: Cloud | Finding | None) -> int:
    """Every event counts, so that the scans are the same whether or not the other findings are wanted."""
    held = found.data if isinstance(found, Cloud) else found.content if isinstance(found, Open) else b""
    return EVENT_BYTES + len(held)


def _scan_and_claims(clouds: Sequence[Cloud]) -> list[list[Claim | Finding]]:
    """What takes the place of each of the clouds of one scan."""
    if len(clouds) == 1:
        return [[clouds[0].scan, clouds[0].whole_claim()]]
    scan, stretches = joined.join([cloud.scan for cloud in clouds])
    source = ScanSource.of(scan)
    found: list[list[Claim | Finding]] = [[cloud.claim(source, own)] for cloud, own in zip(clouds, stretches)]
    found[0].insert(0, scan)
    return found


class Gathering:
    def __init__(self, may_join: bool) -> None:
        self._may_join = may_join
        self._queue: deque[_Place] = deque()
        self._waiting_bytes = 0
        self._open: dict[Hashable, tuple[Turns, deque[_Place]]] = {}  # by sensor

    def add(self, found: Cloud | Finding | None) -> Iterable[Claim | Finding]:
        """Take what one event has given, and give all that need wait no longer."""
        if not self._queue and not isinstance(found, Cloud):
            return () if found is None else (found,)
        place = _Place(_size_of(found), None)
        self._queue.append(place)
        self._waiting_bytes += place.size
        if not isinstance(found, Cloud):
            place.found = [] if found is None else [found]
        elif self._may_join and _may_be_packet(found):
            self._gather(found, place)
        else:
            (place.found,) = _scan_and_claims([found])
        return self._released(MOST_WAITING_BYTES)

    def finish(self) -> Iterator[Claim | Finding]:
        return self._released(0)

    def _gather(self, cloud: Cloud, place: _Place) -> None:
        place.sensor = cloud.message.channel, cloud.frame, cloud.scan.points.dtype
        if place.sensor not in self._open:
            self._open[place.sensor] = Turns(), deque()
        turns, places = self._open[place.sensor]
        turns.add(cloud)
        places.append(place)
        while turns.holds_a_turn:
            self._end_scan(place.sensor)

    def _end_scan(self, sensor: Hashable) -> None:
        turns, places = self._open[sensor]
        for found in _scan_and_claims(turns.take()):
            places.popleft().found = found
        if not turns:
            del self._open[sensor]

    def _released(self, most_waiting_bytes: int) -> Iterator[Claim | Finding]:
        while self._queue:
            place = self._queue[0]
            if place.found is not None:
                self._waiting_bytes -= self._queue.popleft().size
                yield from place.found
            elif self._waiting_bytes > most_waiting_bytes:
                self._end_scan(place.sensor)
            else:
                return
