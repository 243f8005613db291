"""The tests of a layout. Each model that it offers is forced on the encoder, which might otherwise choose another."""

import functools
import io
import itertools
from collections.abc import Iterator
from functools import partial

from lpcm_core.contracts import Cloud
from lpcm_core.pipeline.intake import prepare
from lpcm_core.pipeline.planes import PlaneWriter
from lpcm_core.pipeline.sensor import Sensor, Stage
from lpcm_core.reader import Reader
from lpcm_core.registry import PluginRecord
from lpcm_core.settings import make_settings

from .files import FileTests, Options
from .subject import OWN_SCANS_HINT, Subject, Test, expect, unchanged

MOST_MODELS = 8


def tests(subject: Subject) -> Iterator[Test]:
    yield "leaving its arguments as they are", partial(_direct_calls, subject)
    files = FileTests(subject, functools.cache(partial(_forced_models, subject)))
    yield from files.round_trips()
    yield "taking points", partial(_took_points, subject, files)
    yield from files.others()


def _first_cloud(subject: Subject, bound_m: float) -> Cloud:
    settings = make_settings(max_error=bound_m)
    return prepare(subject.drive[0], settings).columns(settings).cloud


def _models(subject: Subject, cloud: Cloud) -> list:
    models = list(itertools.islice(subject.chosen.instance.fit(cloud), MOST_MODELS))
    expect(models, f"fit offered no model; {OWN_SCANS_HINT}")
    return models


def _direct_calls(subject: Subject) -> None:
    cloud = _first_cloud(subject, 0.0)
    with unchanged("fit", points=cloud.xyz):
        models = _models(subject, cloud)
    for model in models:
        with unchanged("holds", points=cloud.xyz):
            model.holds(cloud)
        planes = PlaneWriter(make_settings().coder.instance)
        with unchanged("split", points=cloud.xyz):
            placement = model.split(cloud, planes)
        expect(placement or not planes.streams, "split wrote planes, and then took no points")


def _forced_models(subject: Subject, bound_m: float) -> list[Options]:
    """A sensor for each model, with the general layout after it for the points that it leaves."""
    settings = make_settings(layout=subject.text)
    schema = prepare(subject.drive[0], settings).schema
    general = Stage(settings.layouts[-1])
    models = _models(subject, _first_cloud(subject, bound_m))
    sensors = [Sensor(schema, (Stage(subject.chosen.having(model)), general)) for model in models]
    return [{"layout": subject.text, "sensor": sensor} for sensor in sensors]


def _took_points(subject: Subject, files: FileTests) -> None:
    """A layout whose `split` and `join` never ran has not been tested."""
    for file in files.written():
        with Reader(io.BytesIO(file)) as reader:
            for part in reader.archive.frame(0, 0).parts:
                record = reader.archive.resource(part.layout)
                if isinstance(record, PluginRecord) and record.id == subject.chosen.plugin.id:
                    return
    expect(False, f"it took no point of the scan that it was fitted to; {OWN_SCANS_HINT}")
