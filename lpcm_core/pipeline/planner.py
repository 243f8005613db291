"""Plans a track's GOPs: where each ends, which sensor fit it uses, and which settings are tried on it.

Planning runs on the caller's thread, in scan order. A plan then holds all that its GOP needs, so the file's bytes do
not depend on which worker codes it, or when.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..container.assembler import CodedGop
from ..container.resources import Resource, StoredTrack, Template, resource_record
from ..kit.schema import Schema
from ..settings import Settings
from .frame import GopJob
from .intake import Columns, PendingScan
from .sensor import SEARCH_POINTS, Sensor, fit, refit_fields

GOP_BYTES = 36 << 20  # a GOP of large scans ends early, which bounds memory
TEMPLATE_BYTES = 1 << 15  # Deflate looks no further back
LONGEST_WAIT = 64  # GOPs between fits that keep failing

type Plan = Sequence[GopJob]  # the ways to code one GOP, of which the smallest is kept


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


class SensorKeeper:
    """Decides, GOP by GOP, whether to fit again.

    A fit takes as long as coding dozens of scans. So it is kept while its layout says that it holds, and each one that
    does not last doubles the wait for the next.
    """

    def __init__(self, settings: Settings, given: Sensor | None) -> None:
        self._settings = settings
        self._sensor = given
        self._wait = 1 if given and self._fell_back(given) else 0  # GOPs; such a fit has only just failed
        self._patience = 1

    def sensor(self, columns: Columns, schema: Schema) -> Sensor:
        """The sensor for a GOP, from a typical scan of it."""
        known = self._sensor
        is_searchable = len(columns) >= SEARCH_POINTS
        if known is None or (is_searchable and not known.searched):
            return self._fit(columns, schema)
        if not is_searchable:
            return known.for_schema(schema)
        if self._holds(known, columns):
            self._patience = 1
            self._sensor = known if schema == known.schema else refit_fields(known, columns, schema, self._settings)
            return self._sensor
        if self._wait:
            self._wait -= 1
            return known.for_schema(schema)
        self._wait = self._patience - 1
        self._patience = min(2 * self._patience, LONGEST_WAIT)
        return self._fit(columns, schema)

    def _fit(self, columns: Columns, schema: Schema) -> Sensor:
        self._sensor = fit(columns, schema, self._settings)
        return self._sensor

    def _fell_back(self, sensor: Sensor) -> bool:
        """Whether the search found nothing better than the general layout."""
        *special, general = self._settings.layouts
        return bool(special) and sensor.stages[0].layout.plugin == general.plugin

    def _holds(self, sensor: Sensor, columns: Columns) -> bool:
        return not self._fell_back(sensor) and sensor.stages[0].layout.instance.holds(columns.cloud)


class TrackPlanner:
    """Gathers the scans of one track into GOPs."""

    def __init__(self, stored: StoredTrack, settings: Settings, sensor: Sensor | None, ids: ResourceIds) -> None:
        self.stored = stored
        self._settings = settings
        self._given_sensor = sensor
        self._ids = ids
        self._keeper = SensorKeeper(settings, sensor)
        self._template = Template(b"")
        self._planned = 0  # scans
        self._waiting: list[PendingScan] = []

    def add(self, pending: PendingScan, is_coded_at_once: bool) -> Iterator[Plan]:
        """Take a scan, and plan the GOPs that it ends.

        A scan's points are copied, unless they are coded before the caller goes on. `is_coded_at_once` promises that
        of each plan; a huge scan always is.
        """
        if self._waiting and not self._may_join(pending):
            yield self._plan()
        if pending.is_huge:
            self._waiting.append(pending)
            yield self._plan()
            return
        # A first GOP waits even when it is full, since it is planned otherwise if it turns out to be the only one.
        is_held = self._settings.try_without_weights and not self._planned
        ends_gop = len(self._waiting) + 1 == self._settings.gop and not is_held
        self._waiting.append(pending if ends_gop and is_coded_at_once else pending.copied())
        if self._is_full() and not is_held:
            yield self._plan()

    def flush(self) -> Iterator[Plan]:
        """Plan the scans that still wait."""
        if self._waiting:
            yield self._plan(is_whole_track=not self._planned)

    def forget(self) -> None:
        """Free the fit and the template of a track that has ended."""
        self._keeper = SensorKeeper(self._settings, self._given_sensor)
        self._template = Template(b"")

    def _may_join(self, pending: PendingScan) -> bool:
        return not pending.is_huge and pending.schema == self._waiting[0].schema and not self._is_full()

    def _is_full(self) -> bool:
        size = sum(pending.scan.points.nbytes for pending in self._waiting)
        return len(self._waiting) >= self._settings.gop or size > GOP_BYTES

    def _plan(self, is_whole_track: bool = False) -> Plan:
        scans, self._waiting = self._waiting, []
        typical = _typical(scans)
        sensor = self._keeper.sensor(typical.columns(self._settings), typical.schema)
        if not self._template.data:
            self._template = Template((typical.scan.header + typical.scan.trailer)[:TEMPLATE_BYTES])
        jobs = [self._job(scans, sensor, settings) for settings in self._ways(typical.schema, is_whole_track)]
        self._planned += len(scans)
        return jobs

    def _ways(self, schema: Schema, is_whole_track: bool) -> list[Settings]:
        """A network's weights may cost a short track more than they save, so it is tried without them too."""
        settings = self._settings if schema.others else self._settings.without_fields
        if not (is_whole_track and settings.try_without_weights):
            return [settings]
        without_weights = replace(settings, coder=settings.trial_coder, intra=(), inter=())
        return [without_weights, settings]  # in this order, the first gets the very ids and bytes of `fast`

    def _job(self, scans: Sequence[PendingScan], sensor: Sensor, settings: Settings) -> GopJob:
        layouts = [stage.layout for stage in sensor.stages]
        plugins = [plugin.stored for plugin in (settings.coder, *settings.intra, *settings.inter, *layouts)]
        resources: list[Resource] = [self.stored, sensor.schema, self._template, *plugins]
        ids = {resource: self._ids.of(resource) for resource in resources}
        return GopJob(scans, self._planned, self.stored, self._template, sensor, settings, ids)


def _typical(scans: Sequence[PendingScan]) -> PendingScan:
    """The first scan of at least half the largest size: a recording often starts with a piece of a sweep."""
    largest = max(map(len, scans))
    return next(pending for pending in scans if 2 * len(pending) >= largest)
