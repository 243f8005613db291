"""Gives each stream of packets its description, chunk after chunk.

A search takes about a second, and coding a chunk a twentieth of that. So a description is kept until its packets
change, and the searches of an input are rationed. Nothing here depends on time, so the file's bytes never do.
"""

import warnings
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ...container.chunks import compressed
from ...contracts import Coder
from ...originals.catalogue import PacketStream
from ..chunk import Group, packets_in
from ..runs import FEWEST_PACKETS, Runs, StreamKey
from .describing import Described, describe
from .trials import Sample, entropy_bits

FEWEST_BYTES = 12 << 10  # of a stream so far, that are worth a search
SAMPLE_BYTES, SAMPLE_PACKETS = 1 << 20, 4096
WATCHED_BYTES = 256 << 10  # of each chunk's share of a stream
DRIFT = 1.4  # by this factor, zstd's size for them must change
GROWTH = 4  # or the sample must be this much larger
FIRST_PATIENCE, MOST_PATIENCE = 16 << 20, 1 << 30  # bytes of a stream between two searches
WORTHWHILE = 0.97  # of the old description's size
RANDOM_BITS = 7.9  # in a byte of what is encrypted or compressed
FIRST_RATION, BYTES_PER_SEARCH = 32, 64 << 20
SMALL_SEARCH = 0.1  # of a full one, where packets are too small to have cells
SMALL_PACKET, USUAL_PACKET = 512, 8192  # bytes. A search of larger ones than usual counts as several
AS_WELL = 1.1
MOST_STREAMS = 1024  # that are remembered


@dataclass
class _Stream:
    described: Described | None = None
    seen_bytes: int = 0  # since the last search
    patience: int = 0
    sample_packets: int = 0  # of the last search
    zstd_share: float = 0.0  # likewise
    of_zstd: float = 1.0  # what the description made of that sample, over what zstd did

    def is_due(self, sample_packets: int, zstd_share: float) -> bool:
        if not self.sample_packets:
            return self.seen_bytes >= FEWEST_BYTES
        has_drifted = not 1 / DRIFT < zstd_share / self.zstd_share < DRIFT
        has_grown = sample_packets >= GROWTH * self.sample_packets
        return has_grown or self.seen_bytes >= (self.patience if has_drifted else MOST_PATIENCE)


class PacketPlanner:
    """`coder` is the quick one that ranks the choices."""

    def __init__(self, coder: Coder) -> None:
        self._coder = coder
        self._streams: OrderedDict[StreamKey, _Stream] = OrderedDict()
        self._ration = float(FIRST_RATION)

    def plan(self, data: bytes, found: Mapping[StreamKey, Runs]) -> Iterator[tuple[PacketStream, list[Group]]]:
        """The streams of a chunk that have a description, the largest first."""
        self._ration = min(self._ration + len(data) / BYTES_PER_SEARCH, FIRST_RATION)
        for key, runs in sorted(found.items(), key=lambda item: -item[1].count * item[1].size):
            if described := self._described(key, runs, data):
                most = described.description.most_packets
                parts = np.linspace(0, runs.count, -(-runs.count // most) + 1).astype(int).tolist()
                groups = [Group(described.description, runs.between(*ends)) for ends in pairwise(parts)]
                yield _listed(key, runs.count, described), groups

    def _described(self, key: StreamKey, runs: Runs, data: bytes) -> Described | None:
        stream = self._streams[key] = self._streams.pop(key, _Stream())
        if len(self._streams) > MOST_STREAMS:
            self._streams.popitem(last=False)
        stream.seen_bytes += runs.count * runs.size
        watched = packets_in(data, _middle(runs, WATCHED_BYTES))
        zstd_share = len(compressed(watched.tobytes())) / watched.size
        sampled = _middle(runs, SAMPLE_BYTES)
        if self._ration > 0 and stream.is_due(sampled.count, zstd_share):
            stream.seen_bytes, stream.sample_packets, stream.zstd_share = 0, sampled.count, zstd_share
            self._search(stream, Sample(packets_in(data, sampled), self._coder))
        return stream.described

    def _search(self, stream: _Stream, sample: Sample) -> None:
        """Keep the smallest of the old description, the new one and zstd.

        A search that brings little is put off longer.
        """
        stream.patience = min(max(GROWTH * stream.patience, FIRST_PATIENCE), MOST_PATIENCE)
        if _is_random(sample):
            return
        old_size = zstd_size = len(compressed(sample.packets.tobytes()))
        if stream.described:
            old_size = min(old_size, sample.cost(stream.described.description))
        try:
            new = self._borrowed(stream, sample, zstd_size) or self._searched(sample)
            new_size = sample.cost(new.description)
        except MemoryError:
            raise
        except Exception as fault:  # a search that fails costs bytes only, so even a bug must not cost the user's data
            message = f"the search failed, so these packets take more bytes; please report it: {fault!r}"
            warnings.warn(message, RuntimeWarning, stacklevel=1)
            return
        if new_size < WORTHWHILE * old_size:
            stream.described, stream.patience, stream.of_zstd = new, FIRST_PATIENCE, new_size / zstd_size

    def _borrowed(self, stream: _Stream, sample: Sample, zstd_size: int) -> Described | None:
        """A short stream is not worth a search of its own if the last one of its packets' size serves it as well."""
        if stream.described or sample.packets.size > WATCHED_BYTES:
            return None
        alike = (other for (_, size), other in reversed(self._streams.items()) if size == sample.size)
        last = next((other for other in alike if other.described), _Stream())
        if last.described and sample.cost(last.described.description) < AS_WELL * last.of_zstd * zstd_size:
            return last.described
        return None

    def _searched(self, sample: Sample) -> Described:
        self._ration -= max(sample.size / USUAL_PACKET, 1) if sample.size >= SMALL_PACKET else SMALL_SEARCH
        return describe(sample)


def _middle(runs: Runs, size: int) -> Runs:
    """Packets in a row, of about so many bytes."""
    count = min(max(size // runs.size, FEWEST_PACKETS), SAMPLE_PACKETS)
    first = max(runs.count - count, 0) // 2
    return runs.between(first, first + count)


def _is_random(sample: Sample) -> bool:
    changing = sample.middle(64).packets.compress(sample.varies(), axis=1)
    is_large = sample.size >= SMALL_PACKET
    return is_large and float(entropy_bits(np.bincount(changing.ravel(), minlength=256))) > RANDOM_BITS * changing.size


def _listed(key: StreamKey, count: int, described: Described) -> PacketStream:
    (name, size), cells = key, described.cells
    if not cells:
        return PacketStream(name, size, count)
    has_echo = any(field.leads and field.echo == 0 for field in cells.fields)
    return PacketStream(name, size, count, described.maker, 1 if cells.is_transposed else cells.lasers, 1 + has_echo)
