"""Decides which fit codes each scan of a track, and when a new one is worth its time.

A fit takes as long as coding dozens of scans. So the last few are remembered, and one is kept while its layout says
that it holds. A track may make a few fits at once, for sensors that take turns. Beyond those it must wait, and four
times as long after each fit that did not last.
"""

from collections.abc import Sequence

from ..kit.schema import Schema
from ..settings import Settings
from .intake import Columns, PendingScan
from .sensor import SEARCH_POINTS, Sensor, fit, learn, refit_fields

REMEMBERED = 4  # sensors
FIRST_FITS = 3
LEARNED_SCANS = 8
WAIT_GROWTH, LONGEST_WAIT = 4, 64  # GOPs


class SensorKeeper:
    def __init__(self, settings: Settings, given: Sensor | None) -> None:
        self._settings = settings
        self._known = [given] if given else []  # the latest in use first
        self._fits_left = FIRST_FITS
        self._wait = 1  # GOPs until the next fit is earned
        self._patience = 1  # the wait that was last set
        self._gops = 0
        self._next_lesson = 0  # the GOP at which a sensor may next be learned from several scans
        self._is_mixed = False  # the last GOP's scans were of several sensors
        if given and self._fell_back(given):  # its search has only just failed
            self._fits_left, self._wait, self._patience = 0, WAIT_GROWTH, WAIT_GROWTH

    def sensors(self, scans: Sequence[PendingScan]) -> list[Sensor]:
        """One for each scan of a GOP.

        While one sensor has the track, it is tried on only one scan, at a place that moves.
        """
        whole = whole_sweeps(scans)
        sensors = self._fitted(scans, whole)
        learned = self._learned(whole, sensors[scans.index(whole[0])])
        return [learned] * len(scans) if learned else sensors

    def _learned(self, whole: Sequence[PendingScan], rival: Sensor) -> Sensor | None:
        """Where no rays were found in one scan, several may show them. It is tried ever more rarely."""
        if len(whole) < 2 or self._gops < self._next_lesson or self._is_mixed:
            return None
        has_rays = rival.stages[0].layout.plugin != self._settings.layouts[-1].plugin
        is_small = len(whole[0]) < SEARCH_POINTS  # and so its sensor was not checked
        if has_rays and not is_small:
            return None
        self._next_lesson = self._gops + min(WAIT_GROWTH * self._gops, LONGEST_WAIT)
        if has_rays and self._holds(rival, whole[0].columns(self._settings)):
            return None
        scans = [pending.columns(self._settings) for pending in whole[:LEARNED_SCANS]]
        learned = learn(scans, whole[0].schema, rival, self._settings)
        if learned:
            self._known = [learned, *(other for other in self._known if other.searched)][:REMEMBERED]
        return learned

    def _fitted(self, scans: Sequence[PendingScan], whole: Sequence[PendingScan]) -> list[Sensor]:
        probe = whole[self._gops % len(whole)]
        self._gops += 1
        self._earn_fit()

        current = self._known[0] if self._known else None
        if current and not self._is_mixed and self._is_settled(current, probe):
            return [self._known[0].for_schema(probe.schema)] * len(scans)

        chosen = {pending: self._sensor_of(pending) for pending in whole}
        self._is_mixed = len({sensor.stages[0].layout for sensor in chosen.values()}) > 1
        return [chosen.get(pending, chosen[whole[0]]) for pending in scans]

    def _is_settled(self, current: Sensor, probe: PendingScan) -> bool:
        """Whether the current sensor is to have the whole GOP."""
        if len(probe) < SEARCH_POINTS:
            return True
        if not current.searched:
            return False
        if self._fell_back(current):
            return not self._fits_left and len(self._known) == 1
        columns = probe.columns(self._settings)
        if not self._holds(current, columns):
            return False
        self._use(current, columns, probe.schema)
        self._fits_left, self._wait, self._patience = max(self._fits_left, 1), 1, 1
        return True

    def _sensor_of(self, pending: PendingScan) -> Sensor:
        has_rays = [sensor for sensor in self._known if sensor.searched and not self._fell_back(sensor)]
        is_searchable = len(pending) >= SEARCH_POINTS
        if self._known and not (is_searchable and (has_rays or self._fits_left)):
            return self._known[0].for_schema(pending.schema)

        columns = pending.columns(self._settings)
        if holding := next((sensor for sensor in has_rays if self._holds(sensor, columns)), None):
            return self._use(holding, columns, pending.schema)
        if self._fits_left:
            return self._fit(columns, pending.schema)
        return (self._general() or self._known[0]).for_schema(pending.schema)

    def _general(self) -> Sensor | None:
        """A fit that found no rays, if the track has had one."""
        return next((sensor for sensor in self._known if sensor.searched and self._fell_back(sensor)), None)

    def _use(self, sensor: Sensor, columns: Columns, schema: Schema) -> Sensor:
        """Make a known sensor the current one, with codings for this schema."""
        self._known.remove(sensor)
        self._known.insert(
            0, sensor if schema == sensor.schema else refit_fields(sensor, columns, schema, self._settings)
        )
        return self._known[0]

    def _fit(self, columns: Columns, schema: Schema) -> Sensor:
        sensor = fit(columns, schema, self._settings)
        if sensor.searched:
            self._fits_left = 0 if self._fell_back(sensor) else self._fits_left - 1
        superseded = self._general() if self._fell_back(sensor) else None
        others = [other for other in self._known if other.searched and other is not superseded]
        self._known = [sensor, *others][:REMEMBERED]
        return sensor

    def _earn_fit(self) -> None:
        if self._fits_left:
            return
        self._wait -= 1
        if not self._wait:
            self._patience = min(WAIT_GROWTH * self._patience, LONGEST_WAIT)
            self._fits_left, self._wait = 1, self._patience

    def _fell_back(self, sensor: Sensor) -> bool:
        """Whether the search found nothing better than the general layout."""
        *special, general = self._settings.layouts
        return bool(special) and sensor.stages[0].layout.plugin == general.plugin

    @staticmethod
    def _holds(sensor: Sensor, columns: Columns) -> bool:
        return bool(sensor.stages[0].layout.instance.holds(columns.cloud))


def whole_sweeps(scans: Sequence[PendingScan]) -> list[PendingScan]:
    """The scans that a sensor is chosen for. A recording often starts with a piece of a sweep, which takes another's.

    A scan is such a piece if it has under half the points of the largest, unless its size comes again.
    """
    sizes = [len(pending) for pending in scans]

    def is_whole(size: int) -> bool:
        like_sized = sum(size <= 2 * other and other <= 2 * size for other in sizes)
        return 2 * size >= max(sizes) or (size >= SEARCH_POINTS and like_sized > 1)

    return [pending for pending in scans if is_whole(len(pending))]
