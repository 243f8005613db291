"""Fits layouts and field rules to a scan, and keeps the fit while it holds."""

from dataclasses import dataclass, field

from ..contracts import Placement
from ..errors import LpcmError
from ..kit.schema import Schema
from ..registry import PluginInstance
from ..settings import Settings
from .fields.choice import choose_codings
from .fields.coding import FieldCoding
from .parts import Columns, chosen, place
from .planes import PlaneWriter

SEARCH_POINTS = 4096  # with fewer, a search costs more time than it saves bytes
MOST_SENSORS = 3  # in one cloud
LONGEST_WAIT = 64  # GOPs between fits that keep failing


@dataclass(frozen=True)
class Stage:
    layout: PluginInstance
    codings: tuple[FieldCoding, ...] = field(default=(), repr=False)  # one for each other column, or none


@dataclass(frozen=True, eq=False)
class Sensor:
    """A fit that `compress` and `Writer` can reuse. Each stage codes the points that the ones before it left."""

    schema: Schema = field(repr=False)
    stages: tuple[Stage, ...]
    searched: bool = True

    def __repr__(self) -> str:
        return f"Sensor({'; '.join(stage.layout.stored.summary for stage in self.stages)})"

    def for_schema(self, schema: Schema) -> Sensor:
        return self if schema == self.schema else Sensor(schema, tuple(Stage(stage.layout) for stage in self.stages))


@dataclass(frozen=True, eq=False)
class _Trial:
    layout: PluginInstance
    placement: Placement
    size: int

    def stage(self, columns: Columns, planes: PlaneWriter) -> Stage:
        return Stage(self.layout, choose_codings(chosen(columns.others, self.placement), self.placement, planes))


def _trials(layout: PluginInstance, columns: Columns, planes: PlaneWriter) -> list[_Trial]:
    trials = []
    for fitted in layout.instance.fit(columns.cloud):
        trial = planes.trial()
        if placement := place(columns, fitted, trial):
            rest = columns.without(placement.taken) if getattr(fitted, "rest", None) else None
            if rest:
                place(rest, fitted.rest, trial)
            trials.append(_Trial(layout.having(fitted), placement, trial.size + len(fitted.data)))
    return trials


def _with_rest(stage: Stage) -> list[Stage]:
    """The last layout must take every point, or name another as its `rest`."""
    rest = getattr(stage.layout.instance, "rest", None)
    return [stage, Stage(stage.layout.having(rest), stage.codings)] if rest else [stage]


def fit(columns: Columns, schema: Schema, settings: Settings) -> Sensor:
    *special, general = settings.layouts
    if len(columns.cloud) < SEARCH_POINTS:
        fitted = [layout.having(found) for layout in settings.layouts for found in layout.instance.fit(columns.cloud)]
        return Sensor(schema, tuple(map(Stage, fitted)), searched=False)
    planes = PlaneWriter(settings.trial_coder.instance)
    stages: list[Stage] = []
    rest: Columns | None = columns
    while rest is not None and len(rest.cloud) >= SEARCH_POINTS:
        fallback = min(_trials(general, rest, planes), key=lambda trial: trial.size, default=None)
        if fallback is None:
            raise LpcmError(f"the layout {general.plugin.id!r} did not take the points")
        trials = [trial for layout in special if len(stages) < MOST_SENSORS for trial in _trials(layout, rest, planes)]
        rate = fallback.size / len(rest.cloud)
        best = min(trials, key=lambda trial: trial.size - rate * len(trial.placement.cells), default=None)
        if best is None or best.size >= rate * len(best.placement.cells):
            return Sensor(schema, (*stages, *_with_rest(fallback.stage(rest, planes))))
        stages.append(best.stage(rest, planes))
        rest = rest.without(best.placement.taken)
    return Sensor(schema, (*stages, *_with_rest(Stage(fallback.layout if fallback else general))))


class SensorKeeper:
    """Decides, GOP by GOP, whether to fit again. A fit that does not last doubles the wait for the next."""

    def __init__(self, settings: Settings, given: Sensor | None) -> None:
        self._settings = settings
        self._sensor = given
        self._wait = int(self._fell_back(given))  # that fit has only just failed
        self._patience = 1

    def sensor(self, columns: Columns, schema: Schema) -> Sensor:
        known = self._sensor
        if known is None or (not known.searched and len(columns.cloud) >= SEARCH_POINTS):
            self._sensor = fit(columns, schema, self._settings)
        elif len(columns.cloud) < SEARCH_POINTS:
            return known.for_schema(schema)
        elif self._holds(known, columns):
            self._patience = 1
            self._sensor = known if schema == known.schema else self._refitted(known, columns, schema)
        elif self._wait:
            self._wait -= 1
            return known.for_schema(schema)
        else:
            self._wait, self._patience = self._patience - 1, min(2 * self._patience, LONGEST_WAIT)
            self._sensor = fit(columns, schema, self._settings)
        return self._sensor

    def _fell_back(self, sensor: Sensor | None) -> bool:
        layouts = self._settings.layouts
        return sensor is not None and len(layouts) > 1 and sensor.stages[0].layout.plugin == layouts[-1].plugin

    def _holds(self, sensor: Sensor, columns: Columns) -> bool:
        return not self._fell_back(sensor) and sensor.stages[0].layout.instance.holds(columns.cloud)

    def _refitted(self, sensor: Sensor, columns: Columns, schema: Schema) -> Sensor:
        """The same geometry, with rules for other fields."""
        planes = PlaneWriter(self._settings.trial_coder.instance)
        first, *others = sensor.for_schema(schema).stages
        if columns.others and (placement := place(columns, first.layout.instance, planes.trial())):
            first = _Trial(first.layout, placement, 0).stage(columns, planes)
        return Sensor(schema, (first, *others))
