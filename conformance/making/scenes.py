"""Small synthetic scans, with the sensors and the random networks that code them."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from unittest import mock

import numpy as np

from lpcm_core.clouds import fit_sensor
from lpcm_core.contracts import Grid
from lpcm_core.kit.deflating import deflate
from lpcm_core.kit.schema import flatten
from lpcm_core.kit.wire import Packer
from lpcm_core.pipeline.fields.coding import FieldCoding
from lpcm_core.pipeline.sensor import Sensor, Stage
from lpcm_core.scans import Scan
from lpcm_plugins.coders.neural import coder as neural
from lpcm_plugins.coders.neural.taps import Design, Plane, PlaneModel
from lpcm_plugins.layouts.sequence.layout import Sequence
from lpcm_plugins.networks.weights import Layer, pack_network
from lpcm_plugins.predictors import plane_sphere, voxel_flow
from lpcm_tools.simulator import SimulatedSensor, simulate_drive

BASE = SimulatedSensor(lasers=8, firings=720, elevations_deg=(2, -12), dropouts=0.03)
XYZ = [(axis, "<f4") for axis in "xyz"]


def line(count: int, type: Any = XYZ) -> np.ndarray:
    """A random walk in steps of an eighth: points that lie on no ray."""
    points = np.zeros(count, type)
    random = np.random.default_rng(count)
    for axis in "xyz":
        points[axis] = 50 + np.cumsum(random.integers(-9, 10, count)) / 8
    return points


def axes_of(type: str) -> list[tuple[str, str]]:
    return [(axis, type) for axis in "xyz"]


def whole(sensor: SimulatedSensor = BASE) -> np.ndarray:
    return next(simulate_drive(1, sensor)).points


def sector(count: int = 1, sensor: SimulatedSensor = BASE, sweep: float = 0.15) -> list[Scan]:
    """Some scans of a part of a turn, which keeps the streams small."""
    return list(simulate_drive(count, replace(sensor, sweep=sweep), speed=3))


@functools.cache
def fitted(sensor: SimulatedSensor = BASE) -> Sensor:
    return fit_sensor(whole(sensor))


def altered(sensor: Sensor, profile: dict[str, Any] | None = None, **changes: Any) -> Sensor:
    """A sensor with another model. The corrections keep any model exact."""
    first, *others = sensor.stages
    beams = first.layout.instance
    changed = beams.having(replace(beams.model, **changes), replace(beams.profile, **profile or {}))
    return replace(sensor, stages=(Stage(first.layout.having(changed), first.codings), *others))


def with_codings(sensor: Sensor, points: np.ndarray, *codings: FieldCoding) -> Sensor:
    """A sensor for the fields of `points`, which codes them as given and not as an encoder would choose."""
    return Sensor(flatten(points)[0], (Stage(sensor.stages[0].layout, codings), sensor.stages[-1]))


def in_sequence(points: np.ndarray, *codings: FieldCoding, **model: Any) -> Sensor:
    """A sensor that gives all points to the `sequence` layout, with that model."""
    layout = fitted().stages[-1].layout.having(Sequence(**model))
    return Sensor(flatten(points)[0], (Stage(layout, codings),))


def with_fields(points: np.ndarray, **fields: np.ndarray) -> np.ndarray:
    """A packed copy with fields added or replaced."""
    columns = {name: points[name] for name in points.dtype.names or ()} | fields
    result = np.zeros(
        points.shape, [(name, values.dtype, values.shape[points.ndim :]) for name, values in columns.items()]
    )
    for name, values in columns.items():
        result[name] = values
    return result


def _layer(random: np.random.Generator, shape: tuple[int, ...], shift: int, **form: Any) -> Layer:
    weights, biases = random.integers(-40, 41, shape).astype(np.int8), random.integers(-2000, 2000, shape[0])
    return Layer(weights, biases.astype(np.int32), shift, **form)


def random_model(seed: int) -> bytes:
    random = np.random.default_rng(seed)

    def taps(planes: np.ndarray) -> np.ndarray:
        return np.column_stack([planes, random.integers(-2, 3, len(planes)), random.integers(-8, 9, len(planes))])

    planes = np.tile(np.arange(len(Plane)), 2)
    features = np.column_stack([random.permutation(len(planes)) % 4, taps(planes), taps(random.permutation(planes))])
    anchors = np.array([[Plane.PREDICTED, 0, 0], [Plane.VALUE, -1, 0], [Plane.FIRST_GUIDE, 0, 0]])
    return PlaneModel.pack(
        Design(features, anchors), [_layer(random, (7, len(planes), 1, 1), 7), _layer(random, (9, 7, 1, 1), 7)]
    )


def random_flow() -> bytes:
    random = np.random.default_rng(2)
    layers = [
        _layer(random, (4, 8, 3, 5), 8, down=(1, 2)),
        _layer(random, (5, 4, 3, 3), 7, down=(3, 2)),
        _layer(random, (12, 5, 1, 3), 6, up=(3, 2)),
        _layer(random, (6, 6, 1, 1), 4, up=(1, 2), skip=1),
    ]
    return bytes(pack_network(Packer(), layers))


def _surfaces(_: object, grid: Grid, *others: object) -> bytes:
    """The ground, and a sphere from each side, whether they pay or not."""
    side = Packer().count(3).count(16).count(3).integers([0, 9, -5, -4551, 1, 900, -500, 0, 600, 2, 0, 0, 64, 900])
    blocks = -(-grid.mask.shape[1] // 3) * -(-grid.mask.shape[2] // 16)
    return bytes(side) + deflate(bytes((3 - np.arange(blocks) // 2 % 4).tolist()))


@contextmanager
def random_networks() -> Iterator[None]:
    """Makes the plugins use seeded random weights and fixed surfaces, even where these cost bytes."""
    weights = {"range": random_model(0), "field": random_model(1), "voxel-flow": random_flow()}
    with (
        mock.patch.object(neural, "shipped", weights.get),
        mock.patch.object(voxel_flow, "shipped", weights.get),
        mock.patch.object(neural, "smaller", lambda by_rans, by_network: by_network),
        mock.patch.object(plane_sphere.PlaneSphere, "analyse", _surfaces),
    ):
        yield
