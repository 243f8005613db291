"""Each feature of the `beams` layout."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lpcm_core.pipeline.sensor import Sensor
from lpcm_plugins.layouts.beams.calibration import HEIGHT, RADIAL, SIDE
from lpcm_plugins.layouts.beams.calibration import Float32Rounding as Rounds
from lpcm_plugins.layouts.beams.motion import TimeSource

from ..editing import Stream, written
from ..scenes import BASE, altered, fitted, sector, with_fields

LASERS = BASE.lasers
FILLED_WITH_ZERO = replace(BASE, no_return="zero")
FILLED_WITH_NAN = replace(BASE, no_return="nan")
SENSORS = {
    "by-laser": replace(BASE, order="laser", uneven=True, staggered=True),
    "echoes": replace(BASE, echoes=2, order="interleaved"),
    "organised-nan": replace(FILLED_WITH_NAN, echoes=2),
    "mounted": replace(FILLED_WITH_ZERO, ring="true", mount=(0.05, -0.02, 0.4, 0.3, 0.1, 0.2)),
}
ROUNDINGS = {  # by the calibration's axes
    1: Rounds.RANGE | Rounds.RADIANS | Rounds.HORIZONTAL,
    2: Rounds.DEGREES | Rounds.RADIANS | Rounds.SINES | Rounds.PRODUCTS,
    7: Rounds.DIRECTION_FIRST,
    4: Rounds.DIRECTION_FIRST | Rounds.DIRECTION | Rounds.SINES | Rounds.OFFSETS,
}


def streams() -> Iterator[Stream]:
    random = np.random.default_rng(0)
    points = sector()[0].points
    for name, sensor in SENSORS.items():
        yield _stream(name, name.replace("-", " "), fitted(sensor), sector(1, sensor, 0.08)[0].points)
    yield from _echoes(points, random)
    yield from _signed_fills()
    yield from _orders(points, random)
    yield from _off_the_rays(points, random)
    yield from _roundings(points[:300], random)
    yield from _time_sources()


def _stream(name: str, features: str, sensor: Sensor, points: np.ndarray, max_error: float = 0.0) -> Stream:
    return Stream(name, written([points], sensor=sensor, max_error=max_error), f"beams, {features}", "beams")


def _echoes(points: np.ndarray, random: np.random.Generator) -> Iterator[Stream]:
    in_pairs = sector(1, SENSORS["organised-nan"], 0.08)[0].points
    apart = in_pairs.reshape(-1, LASERS, 2).swapaxes(1, 2).ravel()  # a firing's first echoes, and then its second
    yield _stream("echoes-apart", "echoes", fitted(replace(BASE, echoes=2)), apart[np.isfinite(apart["x"])])

    has_second_echo = random.random(len(points)) < 0.1
    yield _stream("rare-echoes", "echoes", fitted(), np.repeat(points, 1 + has_second_echo))


def _signed_fills() -> Iterator[Stream]:
    """A driver that casts a range of 0 gives zeros with the signs of the ray."""
    points = sector(1, FILLED_WITH_ZERO, 1)[0].points
    azimuths = np.arange(len(points)) // LASERS * (-2 * np.pi / BASE.firings)
    has_no_return = points["z"] == 0
    points["x"] = np.where(has_no_return, 0 * np.cos(azimuths), points["x"])
    points["y"] = np.where(has_no_return, 0 * np.sin(azimuths), points["y"])
    yield _stream("signed-zeros", "voids", fitted(FILLED_WITH_ZERO), _every_nth_firing(points, 8))

    points = sector(1, FILLED_WITH_NAN, 0.05)[0].points
    points["y"][np.isnan(points["y"])] = -np.float32(np.nan)
    yield _stream("negative-nan", "voids", fitted(FILLED_WITH_NAN), points)


def _every_nth_firing(points: np.ndarray, nth: int) -> np.ndarray:
    return points.reshape(-1, LASERS)[::nth].ravel()


def _orders(points: np.ndarray, random: np.random.Generator) -> Iterator[Stream]:
    yield _stream("moved-runs", "order", fitted(), np.roll(points, 300))

    blocks = np.array_split(np.arange(len(points)), 150)
    nearly_in_order = np.argsort(np.arange(len(blocks)) + random.normal(0, 1, len(blocks)))
    order = np.concatenate([blocks[index][:: random.choice([1, -1])] for index in nearly_in_order])
    order[100], order[140] = order[140], order[100]
    yield _stream("shuffled", "order", altered(fitted(), groups=(3, 5)), points[order])


def _off_the_rays(points: np.ndarray, random: np.random.Generator) -> Iterator[Stream]:
    index = np.arange(len(points))

    def noisy(axis: str, noise_m: float) -> np.ndarray:
        return points[axis] + random.normal(0, noise_m, len(points))

    strays = with_fields(points, z=(points["z"] + 0.4 * (index % 50 < 2)).astype("f4"))
    yield _stream("strays", "members, several parts", fitted(), strays)

    nudged = with_fields(points, x=(points["x"] * (1 + 0.0003 * (index % 40 == 0))).astype("f4"))
    coarse = altered(fitted(), {"noise_m": 1e-4}, range_unit=0.02, range_stride=1)
    yield _stream("nudges", "nudges", coarse, nudged, max_error=0.001)

    rough = with_fields(points, **{axis: noisy(axis, 0.002).astype("f4") for axis in "xyz"})
    on_no_lattice = altered(fitted(), {"noise_m": 0.002, "on_steps": False}, range_stride=0)
    yield _stream("off-rays", "sides and lifts", on_no_lattice, rough, max_error=0.002)

    rounded = with_fields(points, **{axis: np.round(noisy(axis, 5e-5), 3).astype("f4") for axis in "xyz"})
    yield _stream("decimals", "rounding to decimals", altered(fitted(), {"noise_m": 3e-4}, decimals=1000.0), rounded)


def _roundings(points: np.ndarray, random: np.random.Generator) -> Iterator[Stream]:
    lasers = fitted().stages[0].layout.instance.model.lasers.copy()
    lasers[[RADIAL, HEIGHT, SIDE]] += random.normal(0, 2e-5, (3, LASERS))
    for axes, rounding in ROUNDINGS.items():
        sensor = altered(fitted(), {"noise_m": 1e-4}, axes=axes, float32_rounding=rounding, lasers=lasers)
        yield _stream(f"recipe-{rounding:d}", "recipes, axes", sensor, points)


def _time_sources() -> Iterator[Stream]:
    still = _every_nth_firing(sector(1, FILLED_WITH_ZERO, 1)[0].points, 6)
    moving = with_fields(still, t=np.arange(len(still)) // LASERS * 1e-3)
    moving["x"] += np.float32(0.05) * moving["t"].astype("f4") + np.float32(1e-4)
    _, *sources = TimeSource  # the first is that of a sensor which stands still
    for source in sources:
        sensor = altered(fitted(FILLED_WITH_ZERO), {"time_source": source, "time_field": "t", "noise_m": 1e-3})
        max_error = 0.003 if source == TimeSource.FIRING_NUMBER else 0.0
        yield _stream(f"clock-{source:d}", "motion, turns, voids", sensor, moving, max_error)
