"""Where packets lie. A packet may be in several runs of bytes: the fragments of a datagram, or a database's pages."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

FEWEST_PACKETS = 8  # of a stream in one chunk, and of a sample

type StreamKey = tuple[str, int]  # its name, and the size of its packets


@dataclass(frozen=True, eq=False)
class Runs:
    """Ranges of bytes that, joined in their order, are whole packets. No run has bytes of two packets."""

    size: int  # of a packet
    packets: np.ndarray  # for each run, a number that only the runs of its packet share; these never fall
    starts: np.ndarray
    sizes: np.ndarray

    @classmethod
    def cut(cls, size: int, starts: np.ndarray, sizes: np.ndarray) -> Runs:
        """From ranges that may each hold any part of the packets. A last packet that is not whole is left out."""
        ends = np.cumsum(sizes)
        packet_starts = np.arange(0, ends[-1] + 1, size)
        cuts = np.union1d(packet_starts, ends[ends < packet_starts[-1]])
        owners = np.searchsorted(ends, cuts[:-1], side="right")
        own_starts = starts[owners] + cuts[:-1] - (ends - sizes)[owners]
        return cls(size, cuts[:-1] // size, own_starts, np.diff(cuts))

    @property
    def count(self) -> int:
        """Of the packets."""
        return int(self.sizes.sum()) // self.size

    @property
    def ends(self) -> np.ndarray:
        return self.starts + self.sizes

    def where_all(self, holds: np.ndarray) -> Runs:
        """The packets for each of whose runs something holds."""
        return self._chosen(~np.isin(self.packets, self.packets[~holds]))

    def between(self, first: int, end: int) -> Runs:
        """The packets from one place in their order up to another."""
        places = (np.cumsum(self.sizes) - self.sizes) // self.size
        return self._chosen((first <= places) & (places < end))

    def moved(self, starts: np.ndarray) -> Runs:
        return Runs(self.size, self.packets, starts, self.sizes)

    def joined(self) -> tuple[np.ndarray, np.ndarray]:
        """The starts and the sizes of as few ranges as hold the same bytes in the same order."""
        firsts = np.flatnonzero(np.append(True, self.starts[1:] != self.ends[:-1]))
        return self.starts[firsts], np.add.reduceat(self.sizes, firsts)

    def _chosen(self, chosen: np.ndarray) -> Runs:
        return Runs(self.size, self.packets[chosen], self.starts[chosen], self.sizes[chosen])


def without_overlaps(streams: Sequence[Runs]) -> list[Runs]:
    """Each stream less the packets that share a byte with a run which starts before theirs."""
    if not streams:
        return []
    starts = np.concatenate([runs.starts for runs in streams])
    ends = np.concatenate([runs.ends for runs in streams])
    order = np.argsort(starts, kind="stable")
    is_free = np.ones(len(starts), bool)
    is_free[order[1:]] = starts[order[1:]] >= np.maximum.accumulate(ends[order])[:-1]
    by_stream = np.split(is_free, np.cumsum([len(runs.starts) for runs in streams[:-1]], dtype=int))
    return [runs.where_all(free) for runs, free in zip(streams, by_stream)]
