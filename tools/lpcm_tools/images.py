"""Scans as the codec sees them: range images, planes and guides."""

import functools
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lpcm_core.container.frames import Frame
from lpcm_core.contracts import Context, Placement
from lpcm_core.pipeline.gop import GopDecoder
from lpcm_core.reader import Reader
from lpcm_core.scans import Scan
from lpcm_core.writer import Writer


@dataclass(eq=False)
class Seen:
    """All that the decoding of one frame brings to light."""

    frame: Frame
    planes: list[tuple[np.ndarray, Context]] = field(default_factory=list)
    parts: list[tuple[np.ndarray | slice, Placement]] = field(default_factory=list)  # with the points that each holds
    scan: Scan = field(init=False)

    def plane(self, values: np.ndarray, context: Context) -> None:
        self.planes.append((values, context))

    def part(self, members: np.ndarray | slice, placement: Placement) -> None:
        self.parts.append((members, placement))

    def watched(self, decoder: GopDecoder) -> Seen:
        self.scan = decoder.scan(self.frame, watcher=self)
        return self


def seen_scans(reader: Reader, numbers: Iterable[int]) -> Iterator[Seen]:
    archive, decoders = reader.archive, {}
    for number in numbers:
        gop, position = reader.place(number)
        if gop not in decoders:
            decoders = {gop: GopDecoder(functools.partial(archive.frame, gop), archive.resource)}
        yield Seen(archive.frame(gop, position)).watched(decoders[gop])


def as_coded(scans: Iterable[Scan], **options: Any) -> Iterator[Seen]:
    """Encode scans in memory with `Writer`'s options, and watch them being decoded."""
    with Writer(file := io.BytesIO(), **options) as writer:
        for scan in scans:
            writer.write_scan(scan)
    for track in Reader(io.BytesIO(blob := file.getvalue())).tracks:
        with Reader(io.BytesIO(blob), track=track.name) as reader:
            yield from seen_scans(reader, range(len(reader)))
