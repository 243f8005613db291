"""Plans a track's GOPs: where each ends, which sensor fit it uses, and which settings are tried on it.

GOPs are planned one at a time, in scan order. A plan then holds all that its GOP needs, so the file's bytes do not
depend on which worker codes it, or when.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..container.assembler import CodedGop
from ..container.resources import Resource, StoredTrack, Template, resource_record
from ..kit.schema import Schema
from ..settings import Settings
from .frame import GopJob
from .intake import PendingScan
from .keeper import SensorKeeper, whole_sweeps
from .sensor import Sensor

GOP_BYTES = 36 << 20  # a GOP of large scans ends early, which bounds memory
TEMPLATE_BYTES = 1 << 15  # Deflate looks no further back

type Plan = Sequence[GopJob]  # the ways to code one GOP, of which the smallest is kept


class Gathered(NamedTuple):
    """A GOP whose scans have all come. Planning it may take a fit, so that is left to whichever thread has the time."""

    plan: Callable[[], Plan]
    is_lent: bool  # its points are the caller's, who must wait until they are coded


class ResourceIds:
    """Numbers the resources of a file as they are first planned. Each is written only if a frame uses it."""

    def __init__(self) -> None:
        self._ids: dict[Resource, int] = {}
        self._resources: list[Resource] = []

    def of(self, resource: Resource) -> int:
        if resource not in self._ids:
            self._ids[resource] = len(self._resources)
            self._resources.append(resource)
        return self._ids[resource]

    def record(self, id: int) -> bytes:
        return resource_record(id, self._resources[id])

    def size_with_resources(self, gop: CodedGop) -> int:
        return sum(map(len, gop.records)) + sum(len(self.record(id)) for id in gop.resources)


class TrackPlanner:
    """Gathers the scans of one track into GOPs."""

    def __init__(self, stored: StoredTrack, settings: Settings, sensor: Sensor | None, ids: ResourceIds) -> None:
        self.stored = stored
        self._settings = settings
        self._new_memory = functools.partial(_TrackMemory, stored, settings, sensor, ids)
        self._memory = self._new_memory()
        self._gathered = 0  # scans
        self._waiting: list[PendingScan] = []

    def add(self, pending: PendingScan) -> Iterator[Gathered]:
        """Take a scan, and give the GOPs that it ends. Its points are copied, unless it is huge."""
        if self._waiting and not self._may_join(pending):
            yield self._gather()
        if pending.is_huge:
            self._waiting.append(pending)
            yield self._gather()
            return
        self._waiting.append(pending.copied())
        # A first GOP waits even when it is full, since it is planned otherwise if it turns out to be the only one.
        is_held = self._settings.try_without_weights and not self._gathered
        if self._is_full() and not is_held:
            yield self._gather()

    def flush(self) -> Iterator[Gathered]:
        """Give the scans that still wait."""
        if self._waiting:
            yield self._gather(is_whole_track=not self._gathered)

    def forget(self) -> None:
        """Free the fits and the template of a track that has ended, once its GOPs are planned."""
        self._memory = self._new_memory()

    def _may_join(self, pending: PendingScan) -> bool:
        return not pending.is_huge and pending.schema == self._waiting[0].schema and not self._is_full()

    def _is_full(self) -> bool:
        size = sum(pending.scan.points.nbytes for pending in self._waiting)
        return len(self._waiting) >= self._settings.gop or size > GOP_BYTES

    def _gather(self, is_whole_track: bool = False) -> Gathered:
        scans, self._waiting = self._waiting, []
        plan = functools.partial(self._memory.plan, scans, self._gathered, is_whole_track)
        self._gathered += len(scans)
        return Gathered(plan, is_lent=scans[0].is_huge)


class _TrackMemory:
    """What the plan of one GOP leaves for the next."""

    def __init__(self, stored: StoredTrack, settings: Settings, sensor: Sensor | None, ids: ResourceIds) -> None:
        self._stored = stored
        self._settings = settings
        self._ids = ids
        self._keeper = SensorKeeper(settings, sensor)
        self._template = Template(b"")

    def plan(self, scans: Sequence[PendingScan], first: int, is_whole_track: bool) -> Plan:
        """`first` is the number of the first scan in the track."""
        sensors = self._keeper.sensors(scans)
        if not self._template.data:
            typical = whole_sweeps(scans)[0].scan
            self._template = Template((typical.header + typical.trailer)[:TEMPLATE_BYTES])
        ways = self._ways(scans[0].schema, is_whole_track)
        return [self._job(scans, first, sensors, settings) for settings in ways]

    def _ways(self, schema: Schema, is_whole_track: bool) -> list[Settings]:
        """A network's weights may cost a short track more than they save, so it is tried without them too."""
        settings = self._settings if schema.others else self._settings.without_fields
        if not (is_whole_track and settings.try_without_weights):
            return [settings]
        without_weights = replace(settings, coder=settings.trial_coder, intra=(), inter=())
        return [without_weights, settings]  # in this order, the first gets the very ids and bytes of `fast`

    def _job(self, scans: Sequence[PendingScan], first: int, sensors: Sequence[Sensor], settings: Settings) -> GopJob:
        layouts = [stage.layout for sensor in dict.fromkeys(sensors) for stage in sensor.stages]
        plugins = [plugin.stored for plugin in (settings.coder, *settings.intra, *settings.inter, *layouts)]
        resources: list[Resource] = [self._stored, scans[0].schema, self._template, *plugins]
        ids = {resource: self._ids.of(resource) for resource in resources}
        return GopJob(scans, first, self._stored, self._template, sensors, settings, ids)
