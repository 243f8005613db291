"""Fits layouts and field codings to one scan.

The search is greedy. Each layout offers its models, and each model codes the scan's geometry on trial. The one that
saves most over the general layout becomes a stage, and the search goes on with the points that it left. So a cloud
that was merged from two sensors gets two stages, and a last one for its strays.

The general layout's models are tried on a stretch of the points first. That is enough to rank them, and to see that a
sensor's rays beat them by far.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..contracts import LeavesRest, Placement
from ..errors import LpcmError
from ..kit.schema import Schema
from ..registry import PluginInstance
from ..settings import Settings
from .fields.choice import choose_codings
from .fields.coding import FieldCoding
from .intake import Columns
from .part import encode_geometry, placed
from .planes import PlaneWriter

SEARCH_POINTS = 4096  # with fewer, a search costs more time than it saves bytes
MOST_SENSORS = 3  # in one cloud
CLEAR_WIN = 0.7  # of the general layout's bytes a point, as a stretch shows them
RIVAL_SHARE = 8  # models are ranked on one in so many points
RIVAL_GAP = 1.02  # any that is within this of the best is a rival


@dataclass(frozen=True)
class Stage:
    """A fitted layout, and how the fields of its points are coded."""

    layout: PluginInstance
    codings: tuple[FieldCoding, ...] = field(default=(), repr=False)  # one for each other column, or none


@dataclass(frozen=True, eq=False)
class Sensor:
    """A fit that `compress` and `Writer` can reuse. Each stage codes the points that the ones before it left."""

    schema: Schema = field(repr=False)
    stages: tuple[Stage, ...]
    searched: bool = True  # False if the scan was too small to try the layouts on

    def __repr__(self) -> str:
        return f"Sensor({'; '.join(stage.layout.stored.summary for stage in self.stages)})"

    def for_schema(self, schema: Schema) -> Sensor:
        """The same layouts. Field codings belong to one schema, so for another they are dropped."""
        if schema == self.schema:
            return self
        return Sensor(schema, tuple(Stage(stage.layout) for stage in self.stages))


@dataclass(frozen=True, eq=False)
class _Trial:
    layout: PluginInstance
    placement: Placement
    size: int  # bytes of geometry, with the model
    points: int  # that those bytes hold

    @property
    def rate(self) -> float:
        return self.size / self.points

    def excess(self, rate: float) -> float:
        """Its bytes beyond those that its points would take at `rate` bytes each."""
        return self.size - rate * self.points


def fit(columns: Columns, schema: Schema, settings: Settings) -> Sensor:
    if len(columns) < SEARCH_POINTS:
        models = [layout.having(model) for layout in settings.layouts for model in layout.instance.fit(columns.cloud)]
        return Sensor(schema, tuple(map(Stage, models)), searched=False)

    *special, general = settings.layouts
    planes = PlaneWriter(settings.trial_coder.instance)
    stages: list[Stage] = []
    while True:
        trials = (
            []
            if len(stages) == MOST_SENSORS
            else [trial for layout in special for trial in _trials(layout, columns, planes)]
        )
        fallback, best = _compare(trials, general, columns, planes)
        if best is None:
            last = _stage(fallback.layout, fallback.placement, columns, planes)
            break
        stages.append(_stage(best.layout, best.placement, columns, planes))
        left = columns.without(best.placement.taken)
        if left is None or len(left) < SEARCH_POINTS:
            last = Stage(fallback.layout)  # later scans may still have strays
            break
        columns = left
    return Sensor(schema, (*stages, *_with_rest(last)))


def learn(scans: Sequence[Columns], schema: Schema, rival: Sensor, settings: Settings) -> Sensor | None:
    """A sensor from what several scans share, if it pays for its model on those alone. `rival` has no rays."""
    learner, planes = settings.learner, PlaneWriter(settings.trial_coder.instance)
    if not learner:
        return None
    for model in learner.instance.learn([columns.cloud for columns in scans]):
        layouts = [learner.having(model), settings.layouts[-1]]
        rival_layouts = [stage.layout for stage in rival.stages]
        saving = sum(_size(rival_layouts, columns, planes) - _size(layouts, columns, planes) for columns in scans)
        if saving > len(model.data) and (placement := encode_geometry(scans[0], model, planes.trial())):
            return Sensor(schema, (_stage(layouts[0], placement, scans[0], planes), Stage(layouts[1])))
    return None


def _size(layouts: Sequence[PluginInstance], columns: Columns | None, planes: PlaneWriter) -> int:
    """Of a scan's geometry, when each layout takes what those before it left."""
    written = planes.trial()
    for layout in layouts:
        if columns and (placement := encode_geometry(columns, layout.instance, written)):
            columns = columns.without(placement.taken)
    return written.size


def refit_fields(sensor: Sensor, columns: Columns, schema: Schema, settings: Settings) -> Sensor:
    """The same geometry, with codings for the fields of another schema."""
    planes = PlaneWriter(settings.trial_coder.instance)
    first, *others = sensor.for_schema(schema).stages
    if columns.others and (placement := encode_geometry(columns, first.layout.instance, planes.trial())):
        first = _stage(first.layout, placement, columns, planes)
    return Sensor(schema, (first, *others))


def _compare(
    special: Sequence[_Trial], general: PluginInstance, columns: Columns, planes: PlaneWriter
) -> tuple[_Trial, _Trial | None]:
    """The best of the general layout, and the special trial that saves most over it.

    If none saves, the first is a trial of all the points.
    """
    if special:
        glimpse = _general_trials(general, columns.stretch(SEARCH_POINTS), planes)[0]
        best = min(special, key=lambda trial: trial.excess(glimpse.rate))
        if best.rate < CLEAR_WIN * glimpse.rate:
            return glimpse, best

    stretch = columns.stretch(max(len(columns) // RIVAL_SHARE, RIVAL_SHARE * SEARCH_POINTS))
    trials = _general_trials(general, stretch, planes)
    if stretch is not columns:
        rivals = [trial.layout for trial in trials if trial.size <= RIVAL_GAP * trials[0].size]
        trials = [trial for rival in rivals if (trial := _trial(rival, columns, planes))]
    fallback = min(trials, key=lambda trial: trial.size)
    saving = [trial for trial in special if trial.excess(fallback.rate) < 0]
    return fallback, min(saving, key=lambda trial: trial.excess(fallback.rate), default=None)


def _general_trials(layout: PluginInstance, columns: Columns, planes: PlaneWriter) -> list[_Trial]:
    """The smallest first."""
    trials = _trials(layout, columns, planes)
    if not trials:
        raise LpcmError(f"the layout {layout.plugin.id!r} did not take the points")
    return sorted(trials, key=lambda trial: trial.size)


def _trials(layout: PluginInstance, columns: Columns, planes: PlaneWriter) -> list[_Trial]:
    trials = (_trial(layout.having(model), columns, planes) for model in layout.instance.fit(columns.cloud))
    return [trial for trial in trials if trial]


def _trial(layout: PluginInstance, columns: Columns, planes: PlaneWriter) -> _Trial | None:
    model, written = layout.instance, planes.trial()
    placement = encode_geometry(columns, model, written)
    if placement is None:
        return None
    points = len(placement.cells)
    if (rest := _rest_of(model)) and (left := columns.without(placement.taken)):
        encode_geometry(left, rest, written)
        points = len(columns)
    return _Trial(layout, placement, written.size + len(model.data), points)


def _stage(layout: PluginInstance, placement: Placement, columns: Columns, planes: PlaneWriter) -> Stage:
    return Stage(layout, choose_codings(placed(columns.others, placement), placement, planes))


def _rest_of[Model](model: Model) -> Model | None:
    return model.rest if isinstance(model, LeavesRest) else None


def _with_rest(stage: Stage) -> list[Stage]:
    """The last layout must take every point, or name another that does."""
    if rest := _rest_of(stage.layout.instance):
        return [stage, Stage(stage.layout.having(rest), stage.codings)]
    return [stage]
