"""Finds where turns end among the clouds of a driver that publishes one for each packet.

The codec learns a sensor's rays from a whole turn, and predicts along them, so a packet alone codes badly. Whether
clouds are packets shows in their rate: no whole sweep comes nearly as often. A turn ends where their heading comes
round again, and for a sensor that does not spin, after a usual frame's time.
"""

import bisect
import itertools
import math
import statistics

import numpy as np

from .claims import Cloud

LONGEST_PACKET_GAP_NS = 4_000_000  # the slowest sensors send 300 packets a second; 2D scanners make 100 sweeps
FEWEST_PACKETS = 8  # before their rate is believed
SHORTEST_TURN_NS, LONGEST_TURN_NS = 30_000_000, 250_000_000
FRAME_NS = 100_000_000
MOST_PACKETS = 8192  # in a scan, even if no clock moves
STEADY_SHARE = 0.8  # of the steps of a spinning sensor go the same way
MOST_BACKWARDS = math.pi / 4  # a larger step back is one forwards, across a sector that the driver leaves out


def _gap_ns(earlier: Cloud, later: Cloud) -> int:
    """By the stamps. Where a driver gives a whole turn one stamp, or none, by the log times."""
    stamp_gap_ns = (later.scan.stamp_ns or 0) - (earlier.scan.stamp_ns or 0)
    return stamp_gap_ns if stamp_gap_ns > 0 else abs(later.message.log_ns - earlier.message.log_ns)


def _heading(cloud: Cloud) -> float:
    """The mean azimuth of a cloud's points; NaN if none has a return."""
    with np.errstate(all="ignore"):
        x, y = (cloud.scan.points[axis].astype(np.float64) for axis in "xy")
        distances = np.hypot(x, y)
        has_return = np.isfinite(distances) & (distances > 0)
        if not has_return.any():
            return math.nan
        return math.atan2((y / distances)[has_return].sum(), (x / distances)[has_return].sum())


def _forwards(angles: np.ndarray) -> np.ndarray:
    return (angles + MOST_BACKWARDS) % math.tau - MOST_BACKWARDS


class Turns:
    """The clouds of one sensor that are in no scan yet."""

    def __init__(self) -> None:
        self._clouds: list[Cloud] = []
        self._times_ns: list[int] = []  # on a clock that never goes back
        self._headings: list[float] = []  # of the first clouds; they are found only once these prove to be packets
        self._were_packets = False
        self._seam: float | None = None  # the heading at which every turn starts

    def __bool__(self) -> bool:
        return bool(self._clouds)

    def add(self, cloud: Cloud) -> None:
        self._times_ns.append(self._times_ns[-1] + _gap_ns(self._clouds[-1], cloud) if self else 0)
        self._clouds.append(cloud)

    @property
    def holds_a_turn(self) -> bool:
        """Whether later clouds cannot belong to the first scan."""
        return bool(self) and (self._until(LONGEST_TURN_NS) < len(self._clouds) or len(self._clouds) >= MOST_PACKETS)

    def take(self) -> list[Cloud]:
        """The clouds of the first scan: a turn of packets, or one cloud that is a sweep by itself."""
        near = self._until(LONGEST_TURN_NS)
        self._were_packets = self._are_packets(near)
        count = (self._in_turn(near) or self._until(FRAME_NS)) if self._were_packets else 1
        taken = self._clouds[:count]
        del self._clouds[:count], self._times_ns[:count], self._headings[:count]
        return taken

    def _until(self, span_ns: int) -> int:
        """How many clouds come within this time of the first."""
        return bisect.bisect_left(self._times_ns, self._times_ns[0] + span_ns)

    def _usual_gap_ns(self, count: int) -> float:
        return statistics.median(later - earlier for earlier, later in itertools.pairwise(self._times_ns[:count]))

    def _are_packets(self, count: int) -> bool:
        fewest = 2 if self._were_packets else FEWEST_PACKETS
        return count >= fewest and self._usual_gap_ns(count) <= LONGEST_PACKET_GAP_NS

    def _in_turn(self, count: int) -> int | None:
        """How many of the first `count` clouds come before the seam is met again; None if nothing spins."""
        self._headings += map(_heading, self._clouds[len(self._headings) : count])
        numbers = np.flatnonzero(np.isfinite(self._headings[:count]))
        headings = np.take(self._headings, numbers)
        if len(headings) < 2:
            return None
        steps = np.diff(np.unwrap(headings))
        usual_step = float(np.median(steps))
        is_steady = np.mean(steps * usual_step > 0) >= STEADY_SHARE
        if not is_steady or math.tau * self._usual_gap_ns(count) < SHORTEST_TURN_NS * abs(usual_step):
            return None

        if self._seam is None:
            self._seam = float(headings[0])
        sense = math.copysign(1, usual_step)
        turned = np.cumsum(_forwards(sense * np.diff(headings, prepend=self._seam)))
        beyond = numbers[turned >= math.tau - abs(usual_step) / 2]
        return int(beyond[0]) if len(beyond) else count
