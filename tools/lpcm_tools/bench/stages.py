"""Where a scan's time goes: each stage of the pipeline, beside its share of the speed target.

A stage is a few functions. `sys.monitoring` reports when they start and end, and leaves all other code at full speed.
A stage's time leaves out that of the stages which it calls.
"""

import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from types import CodeType
from typing import Any

from lpcm_core.pipeline import columns, corrections, part
from lpcm_core.pipeline.intake import PendingScan
from lpcm_core.pipeline.planes import PlaneReader, PlaneWriter
from lpcm_core.scans import Scan

from . import peers
from .peers import Codec

TARGET = (5, 8)  # times as fast as LAZ, to encode and to decode
RUNS = 5  # the quickest counts
REST = "the rest"


@dataclass(frozen=True)
class Stage:
    name: str
    percent: tuple[int, int]  # of the target's time, to encode and to decode
    functions: tuple[Callable[..., object], ...] = ()


STAGES = (
    Stage("columns", (8, 6), (PendingScan.copied, PendingScan.columns, columns.write_columns)),
    Stage("layout", (36, 24), (part.encode_geometry, part.decode_placement)),
    Stage("masks", (5, 7), (PlaneWriter.mask, PlaneReader.mask)),
    Stage("ranges", (15, 19), (PlaneWriter.ranges, PlaneReader.ranges)),
    Stage("other planes", (5, 7), (PlaneWriter.list, PlaneWriter.image, PlaneReader.list, PlaneReader.image)),
    Stage("corrections", (5, 6), (corrections.write_xyz, corrections.read_xyz)),
    Stage("fields", (19, 24), (part.write_fields, part.read_fields)),
    Stage("hashes", (2, 3), (part.hash_of,)),
    Stage(REST, (5, 4)),
)


@dataclass(frozen=True)
class Row:
    """In nanoseconds of processor time a point."""

    stage: str
    encode_ns: float
    encode_budget_ns: float
    decode_ns: float
    decode_budget_ns: float


def profile(scans: Sequence[Scan], preset: str, max_error: float, **options: Any) -> list[Row]:
    """A row for each stage, and one for their total. The budget comes from LAZ's time on the same scans."""
    points = sum(scan.points.size for scan in scans)
    ours = _both_ways(peers.lpcm(scans[0], preset, preset=preset, max_error=max_error, **options), scans)
    laz = _both_ways(peers.laz(scans[0], max_error), scans)

    table = []
    for way, times_as_fast in enumerate(TARGET):
        taken = [ours[way][stage.name] / points for stage in STAGES]
        budget = [laz[way].total() / times_as_fast / points * stage.percent[way] / 100 for stage in STAGES]
        table += [[*taken, sum(taken)], [*budget, sum(budget)]]
    return list(map(Row, [*(stage.name for stage in STAGES), "total"], *table, strict=True))


def _both_ways(codec: Codec, scans: Sequence[Scan]) -> list[Counter[str]]:
    """The nanoseconds of each stage, to encode and to decode."""
    blobs = codec.encode(scans)
    jobs = (lambda: codec.encode(scans), lambda: codec.decode(blobs))
    return [min((_stage_times(job) for _ in range(RUNS)), key=Counter.total) for job in jobs]


def _stage_times(job: Callable[[], object]) -> Counter[str]:
    clock = _StageClock()
    with clock.watching():
        start = time.process_time_ns()
        job()
        whole = time.process_time_ns() - start
    spent = sum((thread.spent for thread in clock.threads.values()), Counter[str]())
    spent[REST] = whole - spent.total()
    return spent


class _Thread:
    """The stages that one thread is in, and what each has taken."""

    def __init__(self) -> None:
        self.within: list[str] = []
        self.spent = Counter[str]()
        self._since = 0

    def charge(self) -> None:
        """Give the time since the last charge to the innermost stage."""
        now = time.thread_time_ns()
        if self.within:
            self.spent[self.within[-1]] += now - self._since
        self._since = now


class _StageClock:
    def __init__(self) -> None:
        self.threads: dict[int, _Thread] = {}
        self._stages = {function.__code__: stage.name for stage in STAGES for function in stage.functions}

    @contextmanager
    def watching(self) -> Iterator[None]:
        monitoring, events, tool = sys.monitoring, sys.monitoring.events, sys.monitoring.PROFILER_ID
        monitoring.use_tool_id(tool, "lpcm bench")
        try:
            monitoring.register_callback(tool, events.PY_START, self._enter)
            monitoring.register_callback(tool, events.PY_RETURN, self._leave)
            monitoring.register_callback(tool, events.PY_UNWIND, self._leave)
            monitoring.set_events(tool, events.PY_UNWIND)  # which cannot be had for single functions
            for code in self._stages:
                monitoring.set_local_events(tool, code, events.PY_START | events.PY_RETURN)
            yield
        finally:
            monitoring.free_tool_id(tool)

    def _enter(self, code: CodeType, *_: object) -> None:
        self._charged_thread().within.append(self._stages[code])

    def _leave(self, code: CodeType, *_: object) -> None:
        if code in self._stages:
            self._charged_thread().within.pop()

    def _charged_thread(self) -> _Thread:
        ident = threading.get_ident()
        thread = self.threads.get(ident) or self.threads.setdefault(ident, _Thread())
        thread.charge()
        return thread
