"""Each form of a field's coding."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from lpcm_core.pipeline.fields.coding import FieldCoding
from lpcm_core.pipeline.fields.mappings import Palette
from lpcm_core.pipeline.fields.regressions import Regression, Regressor
from lpcm_core.scans import Scan
from lpcm_plugins.layouts.sequence.layout import Mode

from ..editing import Stream, written
from ..scenes import BASE, fitted, in_sequence, random_networks, sector, with_codings, with_fields

ORGANISED = replace(BASE, no_return="zero", staggered=True)
RANGES = -1  # among a coding's earlier planes


def _regressed(**regression: Any) -> FieldCoding:
    return FieldCoding(regression=Regression(**regression))


CODINGS = {  # in the order of the columns
    "intensity": FieldCoding(earlier=(RANGES,), apart=True),
    "shade": FieldCoding(earlier=(0, RANGES)),
    "falloff": _regressed(regressor=Regressor.FALLOFF, source=1, slope=1e-6),
    "distance": replace(_regressed(regressor=Regressor.RANGE, slope=2.0), apart=True),
    "azimuth": _regressed(regressor=Regressor.AZIMUTH, slope=-50.0),
    "time": _regressed(real=True, by_firing=True),
    "rolled": _regressed(by_firing=True, rolled=True),
    "colour": FieldCoding(bytewise=True),
    "kind": FieldCoding(Palette(np.zeros(0))),
    "constant": FieldCoding(),
}


def streams() -> Iterator[Stream]:
    points = _points()
    sensor = with_codings(fitted(ORGANISED), points, *CODINGS.values())
    features = "trends, palette, bytes, constant field, earlier planes, hits"
    yield Stream("fields", written([points], sensor=sensor), features, "fields")

    few = with_fields(points[["x", "y", "z", "azimuth"]][:200])
    without_rays = in_sequence(few, _regressed(regressor=Regressor.AZIMUTH, slope=1.0), mode=Mode.AXES)
    yield Stream("fields-without-rays", written([few], sensor=without_rays), "trends, sequence", "fields")

    with random_networks():
        data = written([points], sensor=with_codings(fitted(ORGANISED), points, *CODINGS.values()), coder="neural")
    yield Stream("fields-neural", data, "neural, trends", "neural", full=True)


def _points() -> np.ndarray:
    """A scan with a field that suits each of the codings."""
    random = np.random.default_rng(0)
    base = sector(1, ORGANISED)[0].points
    count = len(base)
    ranges = np.rint(np.linalg.norm(Scan(base).xyz(), axis=1) / ORGANISED.range_step_m)
    firing, laser = np.divmod(np.arange(count), ORGANISED.lasers)
    shade = random.integers(1, 9, count) * (random.random(count) < 0.7)
    return with_fields(
        base,
        shade=shade.astype("u1"),
        falloff=np.rint(shade * ranges**2 * 1e-6).astype("<u4"),
        distance=(2 * ranges + 5 * (ranges > 0)).astype("<u4"),
        azimuth=(firing * 50).astype("<u2"),
        time=1.7e9 + firing * 1.3e-4 + laser * 2e-6,
        rolled=((firing + laser * 7) % 108 * 977).astype("<u8"),
        colour=random.integers(0, 1 << 24, count).astype("<u4"),
        kind=random.choice(np.array([-3.3, 0.1234567, 7e9], "f4"), count),
        constant=np.full(count, -2.5, "<f4"),
    )
