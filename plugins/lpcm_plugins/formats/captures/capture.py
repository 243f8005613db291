"""The `pcap` plugin. It points at a capture's packets, and the core keeps every byte."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NoReturn

from lpcm_core.contracts import DamagedRecording, Input, Survey
from lpcm_core.errors import LpcmError
from lpcm_core.kit.findings import Boundary, Finding
from lpcm_core.kit.windows import Window
from lpcm_core.scans import Scan

from .datagrams import Flows
from .mending import mend, topic_of
from .walk import CaptureWalk, Flaw

BOUNDARY_STEP = 1 << 18  # bytes, whose packets are given together


def _refuse() -> NoReturn:
    raise LpcmError("a capture holds packets, and no scans")


class Capture:
    def survey(self, path: Path) -> Survey:
        return Survey(frozenset(), None, None, has_packets=True)

    def findings(self, source: Input) -> Iterator[Finding]:
        if source.scans_only:
            _refuse()
        with source.path.open("rb") as file:
            walk, flows, boundary = CaptureWalk(Window(file)), Flows(), 0
            try:
                for frame in walk.frames():
                    if frame.start >= boundary + BOUNDARY_STEP:
                        yield from flows.take()
                        yield Boundary(boundary := frame.start)
                    flows.add(frame)
            except Flaw as flaw:
                source.warn(str(flaw))
            yield from flows.take()
        yield from (topic_of(number, interface) for number, interface in enumerate(walk.interfaces))

    def mend(self, damaged: DamagedRecording, path: Path) -> None:
        mend(damaged, path)

    def digest(self, path: Path) -> bytes:
        return b""  # a capture has no form but its bytes, which are compared anyway

    def read(self, source: Input) -> Iterator[Scan]:
        _refuse()

    def write(self, scan: Scan, path: Path, max_error: float) -> None:
        _refuse()

    def export(self, scans: Iterable[Scan], path: Path) -> None:
        _refuse()

    def restore(self, journal: Iterable[bytes], take: Callable[[str, str], Scan | None], path: Path) -> None:
        _refuse()

    def rebuilt(self, scan: Scan) -> bytes:
        _refuse()

    def refill(self, path: Path, rows: Iterable[tuple[int, bytes | None]]) -> None:
        _refuse()
