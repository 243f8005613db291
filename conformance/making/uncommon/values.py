"""Unusual types, shapes and values of points, and the `sequence` layout that takes them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lpcm_core.scans import Scan, Track
from lpcm_plugins.layouts.sequence.layout import Mode

from ..editing import Stream, written
from ..scenes import BASE, XYZ, axes_of, in_sequence, line, whole, with_fields

NUMBERS = ["i1", "u1", "<i2", ">u2", ">i4", "<u4", "<i8", ">u8", "<f2", ">f4", "<f8"]
OTHER_TYPES = ["?", "S3", "<U2", "<c8", "<M8[ns]", "V5"]


def streams() -> Iterator[Stream]:
    random = np.random.default_rng(0)
    yield from _types(random)
    yield from _odd_values(random)
    yield from _rans_states()
    yield from _directions()


def _types(random: np.random.Generator) -> Iterator[Stream]:
    scans = [line(60, axes_of(type)) for type in NUMBERS]
    yield Stream("coordinates", written(scans), "every coordinate type", "arithmetic frames")

    scaled = Scan(line(90, axes_of("<i4")), track=Track(scale=(0.01, -0.01, 0.001), offset=(7e5, 4e6, 0)))
    yield Stream("scaled", written([scaled], max_error=0.02), "track scale", "frames")

    others = [(f"n{index}", type) for index, type in enumerate(NUMBERS + OTHER_TYPES)]
    padded = np.dtype([*XYZ, ("none", "<f4", (0,)), ("matrix", "<i2", (2, 2)), *others], align=True)
    noise = random.integers(0, 256, 40 * padded.itemsize, np.uint8).view(padded)
    features = "every field type, padding, wide planes, dense corrections"
    yield Stream("types", written([noise, noise[:3]]), features, "container fields")

    shapes = [line(0), line(1).reshape(()), line(24).reshape(2, 3, 4), np.zeros((5, 0, 3)), random.normal(size=(30, 6))]
    yield Stream("shapes", written(shapes), "empty scans, plain schema, shapes", "container")


def _odd_values(random: np.random.Generator) -> Iterator[Stream]:
    for name, fill in (("zero", 0.0), ("nan", np.nan)):
        points = line(300)
        points[::4] = (fill, fill, fill)
        points["x"][5] = np.inf
        points["y"][9] = -0.0
        points["z"][13] = 1e30
        data = written([points], max_error=0.3)
        yield Stream(f"sequence-{name}", data, "sequence, voids, sparse corrections", "sequence frames")

    of_any_size = np.exp(random.uniform(-9, 9, 400)).astype("f4")
    of_one_size = random.normal(9, 1, 400).astype("f4")
    mixed = with_fields(line(400), x=of_any_size, y=of_one_size)
    small = with_fields(mixed, x=of_one_size * 0.01)
    yield Stream("exponents", written([mixed, small]), "dense corrections", "frames")

    far = line(90, axes_of("<i8"))
    far["x"] += np.arange(90) ** 9
    yield Stream("wide-integers", written([far]), "dense corrections, wide planes", "frames")


def _rans_states() -> Iterator[Stream]:
    """Planes that are just large enough for each number of states. Repeated points keep the streams small."""
    for states, cells in ((4, 1 << 14), (8, 1 << 16)):
        points = np.repeat(line(cells // 512, axes_of("i1")), 512)
        yield Stream(f"states-{states}", written([points], layout="sequence"), "interleaved rANS states", "coders")


def _directions() -> Iterator[Stream]:
    lasers = 6
    swept = with_fields(whole(replace(BASE, lasers=lasers, order="firing"))[["x", "y", "z"]])
    for name, points, period in (("directions", swept[:4100:lasers], 1), ("beams-in-turn", swept[:4100], lasers)):
        sensor = in_sequence(points, mode=Mode.DIRECTIONS, period=period, stiffness=30)
        data = written([points], max_error=0.004, sensor=replace(sensor, stages=sensor.stages * 2))
        yield Stream(name, data, "sequence, tracker", "sequence")

    points = swept[:600:lasers].copy()
    points[40] = (1e-6, 0, 0)
    data = written([points], max_error=0.004, sensor=in_sequence(points, mode=Mode.DIRECTIONS, stiffness=30))
    yield Stream("range-zero", data, "sequence, tracker", "sequence")
