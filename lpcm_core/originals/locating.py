"""Follows the packets that a format points at into the remainder, which is where they are compressed.

Each byte of a span has an address: its offset, plus a base that no other span has. The splitter tells which addresses
it keeps. A packet is found if all its bytes are kept in one piece, and otherwise stays ordinary bytes.
"""

from array import array
from collections import Counter, defaultdict

import numpy as np

from ..kit import limits
from ..kit.findings import Packets
from ..packets.runs import FEWEST_PACKETS, Runs, StreamKey, without_overlaps

SPAN_ADDRESSES = 1 << 52  # the file's own; those of the spans within it come after


def _numbers() -> array[int]:
    return array("q")


class PacketLocator:
    def __init__(self) -> None:
        self.steady_bytes = 0  # about how many of the piece's bytes are packets
        self._pointed: dict[StreamKey, array[int]] = defaultdict(_numbers)  # an address, a size, and so on
        self._pointed_bytes: Counter[StreamKey] = Counter()
        self._kept = _numbers()  # an address, its place in the remainder, a size, and so on
        self._next_base = SPAN_ADDRESSES

    def new_base(self, span_bytes: int) -> int:
        base = self._next_base
        self._next_base += span_bytes + 1
        return base

    def point_at(self, packets: Packets, base: int) -> None:
        if not 0 < packets.size <= limits.PACKET_BYTES or len(packets.runs) % 2:
            return
        key, runs = (packets.stream, packets.size), packets.runs
        pointed = self._pointed[key]
        pointed.extend(runs)
        for at in range(-len(runs), 0, 2) if base else ():
            pointed[at] += base
        added = sum(runs[1::2])
        self._pointed_bytes[key] += added
        if self._pointed_bytes[key] > FEWEST_PACKETS * packets.size:
            self.steady_bytes += added

    def keep(self, address: int, place: int, size: int) -> None:
        kept = self._kept
        goes_on = kept and kept[-3] + kept[-1] == address and kept[-2] + kept[-1] == place
        if goes_on:
            kept[-1] += size
        else:
            kept.extend((address, place, size))

    def end_piece(self, position: int) -> dict[StreamKey, Runs]:
        """The packets in the piece's remainder. Those that lie wholly past `position` in the file wait for the next."""
        pointed, kept = self._pointed, np.array(self._kept, np.int64).reshape(-1, 3)
        self._pointed, self._pointed_bytes, self._kept, self.steady_bytes = (
            defaultdict(_numbers),
            Counter(),
            _numbers(),
            0,
        )
        kept = kept[np.argsort(kept[:, 0])]
        found = {}
        for key, numbers in pointed.items():
            addresses, sizes = np.array(numbers, np.int64).reshape(-1, 2).T
            if sizes.sum() < FEWEST_PACKETS * key[1] or sizes.min() < 0 or sizes.max() > limits.SOURCE_BYTES:
                continue
            runs = Runs.cut(key[1], addresses, sizes)
            self._postpone(key, runs.where_all((position <= runs.starts) & (runs.starts < SPAN_ADDRESSES)))
            if len(kept):
                found[key] = _in_remainder(runs, kept)
        disjoint = zip(found, without_overlaps(list(found.values())))
        return {key: runs for key, runs in disjoint if runs.count >= FEWEST_PACKETS}

    def _postpone(self, key: StreamKey, runs: Runs) -> None:
        if len(runs.starts):
            self.point_at(Packets(*key, np.column_stack([runs.starts, runs.sizes]).ravel().tolist()), 0)


def _in_remainder(runs: Runs, kept: np.ndarray) -> Runs:
    """`kept` has a row for each stretch, by rising address: that address, its place in the remainder and its size."""
    address, place, size = kept[np.maximum(np.searchsorted(kept[:, 0], runs.starts, side="right") - 1, 0)].T
    is_kept = (address <= runs.starts) & (runs.ends <= address + size)
    return runs.moved(runs.starts - address + place).where_all(is_kept)
