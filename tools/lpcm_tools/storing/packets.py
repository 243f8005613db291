"""Has the packets in each piece of a recording described, and tallies what was found for the catalogue."""

import functools
from dataclasses import replace
from typing import TYPE_CHECKING

from lpcm_core.originals.catalogue import PacketStream
from lpcm_core.originals.recipes import RecipePiece
from lpcm_core.registry import choose
from lpcm_core.settings import TRIAL_CODER

from .items import Apart

if TYPE_CHECKING:
    from lpcm_core.packets.search.planner import PacketPlanner

MOST_LISTED = 256  # streams of a recording


class Packets:
    """One serves a whole input, since its recordings mostly have the same sensors."""

    def __init__(self) -> None:
        self.has_lasers = False  # whether any stream so far is a LiDAR's
        self._counts: dict[PacketStream, int] = {}

    @functools.cached_property
    def _planner(self) -> PacketPlanner:
        from lpcm_core.packets.search.planner import PacketPlanner  # only packets need the search

        return PacketPlanner(choose("coder", TRIAL_CODER).instance)

    def item(self, path: str, piece: RecipePiece) -> Apart:
        data = piece.pack()
        remainder_start = len(data) - len(piece.recipe.remainder)
        found = {key: runs.moved(runs.starts + remainder_start) for key, runs in piece.packets.items()}
        planned = list(self._planner.plan(data, found)) if found else []
        for stream, _ in planned:
            self._tally(stream)
        return Apart(path, data, [group for _, groups in planned for group in groups])

    def _tally(self, stream: PacketStream) -> None:
        self.has_lasers |= bool(stream.lasers)
        kind = replace(stream, count=0)
        if stream.name and (kind in self._counts or len(self._counts) < MOST_LISTED):
            self._counts[kind] = self._counts.get(kind, 0) + stream.count

    def take_streams(self) -> tuple[PacketStream, ...]:
        """Those since the last call."""
        counts, self._counts = self._counts, {}
        return tuple(replace(kind, count=count) for kind, count in counts.items())
