"""Scans as the codec sees them: range images, planes and guides."""

import functools
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from lpcm_core.container.frames import Frame
from lpcm_core.contracts import Context, Grid, Placement, Role
from lpcm_core.pipeline.columns import Members
from lpcm_core.pipeline.gop import GopDecoder
from lpcm_core.reader import Reader
from lpcm_core.scans import Scan

from .memory import encoded


class SeenRanges(NamedTuple):
    """The first layer of a part's ranges."""

    ranges: np.ndarray
    context: Context
    grid: Grid


@dataclass(eq=False)
class Seen:
    """All that the decoding of one frame brings to light. It is the decoder's watcher."""

    frame: Frame
    planes: list[tuple[np.ndarray, Context]] = field(default_factory=list)
    parts: list[tuple[Members, Placement]] = field(default_factory=list)

    def plane(self, values: np.ndarray, context: Context) -> None:
        self.planes.append((values, context))

    def part(self, members: Members, placement: Placement) -> None:
        self.parts.append((members, placement))

    def range_image(self) -> SeenRanges | None:
        """That of the first part with rays."""
        for plane, context in self.planes:
            if context.role == Role.RANGE and context.grid and context.grid.rays:
                return SeenRanges(plane, context, context.grid)
        return None


def seen_scans(reader: Reader, numbers: Iterable[int]) -> Iterator[Seen]:
    archive = reader.archive
    decoder_of = functools.lru_cache(maxsize=1)(
        lambda gop: GopDecoder(functools.partial(archive.frame, gop), archive.resource)
    )
    for number in numbers:
        gop, position = reader.place(number)
        seen = Seen(archive.frame(gop, position))
        decoder_of(gop).scan(seen.frame, watcher=seen)
        yield seen


def as_coded(scans: Iterable[Scan], **options: Any) -> Iterator[Seen]:
    """Encode scans in memory with `Writer`'s options, and watch them being decoded."""
    with Reader(io.BytesIO(encoded(scans, **options))) as whole:
        for track in whole.tracks:
            reader = whole.of_track(track.name)
            yield from seen_scans(reader, range(len(reader)))
