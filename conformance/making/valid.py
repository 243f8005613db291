"""The streams that a decoder must decode."""

import io
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from lpcm_core.container.framing import opening
from lpcm_core.container.records import MAGIC
from lpcm_core.contracts import Role
from lpcm_core.kit.poses import pose_of
from lpcm_core.kit.schema import flatten
from lpcm_core.pipeline.fields.coding import FieldCoding
from lpcm_core.pipeline.fields.mappings import Palette
from lpcm_core.pipeline.fields.regressions import Regression, Regressor
from lpcm_core.pipeline.sensor import Sensor, Stage
from lpcm_core.scans import Scan, Track
from lpcm_core.writer import Writer
from lpcm_plugins.layouts.beams.calibration import HEIGHT, RADIAL, SIDE, Float32Rounding
from lpcm_plugins.layouts.beams.motion import TimeSource
from lpcm_plugins.layouts.sequence.layout import Mode, Sequence

from .editing import Draft, Stream, unknown_record, written
from .scenes import BASE, altered, fitted, random_networks, sector, whole, with_fields

XYZ = [(axis, "<f4") for axis in "xyz"]


def line(count: int, type: Any = XYZ) -> np.ndarray:
    points, random = np.zeros(count, type), np.random.default_rng(count)
    for axis in "xyz":
        points[axis] = 50 + np.cumsum(random.integers(-9, 10, count)) / 8
    return points


def ordinary_streams() -> Iterator[Stream]:
    yield Stream("fast", written([whole()]), "beams, rans, lattice field", "container frames beams coders fields")
    yield Stream(
        "bounded", written(sector(2), max_error=0.005, sensor=fitted()), "beams, merged ranges, poses", "beams"
    )
    yield Stream("cloud", written([line(500)]), "sequence, rans", "sequence")
    with Writer(file := io.BytesIO(), gop=2, workers=1) as writer:
        for number in range(3):
            writer.write_scan(
                Scan(
                    line(40 + number),
                    f"a/{number}.pcd",
                    header=b"VERSION 0.7\n" * 9,
                    trailer=b"\0" * number,
                    track=Track("a"),
                )
            )
            writer.write(line(30), track="b")
            writer.attach("notes.txt", b"line %d\n" % number)
            writer.attach(f"empty{number}/", b"")
            writer.flush()
    yield Stream("folder", file.getvalue(), "tracks, attachments, sources, several GOPs", "container")
    with random_networks():
        best = written(sector(4), preset="best", coder="neural", sensor=fitted())
        paper = written(sector(3), preset="paper", sensor=fitted())
    yield Stream("best", best, "neural, pose-warp, ibp GOP", "neural networks predictors", True)
    yield Stream("paper", paper, "ppmd, plane-sphere, voxel-flow, ibi GOP", "predictors networks coders", True)


def _of(sensor: Sensor, points: np.ndarray, *codings: FieldCoding, **layout: Any) -> Sensor:
    stage = Stage(sensor.stages[-1].layout.having(Sequence(**layout)) if layout else sensor.stages[0].layout, codings)
    return Sensor(flatten(points)[0], (stage, *sensor.stages[-1:] * (not layout)))


def _values() -> Iterator[Stream]:
    random = np.random.default_rng(0)
    numbers = ["i1", "u1", "<i2", ">u2", ">i4", "<u4", "<i8", ">u8", "<f2", ">f4", "<f8"]
    scans = [line(60, [(axis, type) for axis in "xyz"]) for type in numbers]
    yield Stream("coordinates", written(scans), "every coordinate type", "arithmetic frames")
    scaled = Scan(
        line(90, [(axis, "<i4") for axis in "xyz"]), track=Track(scale=(0.01, -0.01, 0.001), offset=(7e5, 4e6, 0))
    )
    yield Stream("scaled", written([scaled], max_error=0.02), "track scale", "frames")
    others = [(f"n{index}", type) for index, type in enumerate([*numbers, "?", "S3", "<U2", "<c8", "<M8[ns]", "V5"])]
    type = np.dtype([*XYZ, ("none", "<f4", (0,)), ("matrix", "<i2", (2, 2)), *others], align=True)
    noise = random.integers(0, 256, 40 * type.itemsize, np.uint8).view(type)
    yield Stream(
        "types",
        written([noise, noise[:3]]),
        "every field type, padding, wide planes, dense corrections",
        "container fields",
    )
    shapes = [line(0), line(1).reshape(()), line(24).reshape(2, 3, 4), np.zeros((5, 0, 3)), random.normal(size=(30, 6))]
    yield Stream("shapes", written(shapes), "empty scans, plain schema, shapes", "container")
    for name, void in (("zero", 0.0), ("nan", np.nan)):
        points = line(300)
        points[::4], points["x"][5], points["y"][9], points["z"][13] = (void,) * 3, np.inf, -0.0, 1e30
        yield Stream(
            f"sequence-{name}",
            written([points], max_error=0.3),
            "sequence, voids, sparse corrections",
            "sequence frames",
        )
    mixed = with_fields(
        line(400), x=np.exp(random.uniform(-9, 9, 400)).astype("f4"), y=random.normal(9, 1, 400).astype("f4")
    )
    yield Stream("exponents", written([mixed, with_fields(mixed, x=mixed["y"] * 0.01)]), "dense corrections", "frames")
    for states, count in ((4, 1 << 14), (8, 1 << 16)):
        steps = np.repeat(line(count // 512, [(axis, "i1") for axis in "xyz"]), 512)
        yield Stream(f"states-{states}", written([steps], layout="sequence"), "interleaved rANS states", "coders")


def _fields() -> Iterator[Stream]:
    organised = replace(BASE, no_return="zero", staggered=True)
    base, random = sector(1, organised)[0].points, np.random.default_rng(0)
    ranges, index = np.rint(np.linalg.norm(Scan(base).xyz(), axis=1) / 0.002), np.arange(len(base))
    shade = random.integers(1, 9, len(base)) * (random.random(len(base)) < 0.7)
    points = with_fields(
        base,
        shade=shade.astype("u1"),
        falloff=np.rint(shade * ranges**2 * 1e-6).astype("<u4"),
        distance=(2 * ranges + 5 * (ranges > 0)).astype("<u4"),
        azimuth=(index // 8 * 50).astype("<u2"),
        time=1.7e9 + index // 8 * 1.3e-4 + index % 8 * 2e-6,
        rolled=((index // 8 + index % 8 * 7) % 108 * 977).astype("<u8"),
        colour=random.integers(0, 1 << 24, len(base)).astype("<u4"),
        kind=random.choice(np.array([-3.3, 0.1234567, 7e9], "f4"), len(base)),
        constant=np.full(len(base), -2.5, "<f4"),
    )
    codings = [
        FieldCoding(earlier=(-1,), apart=True),
        FieldCoding(earlier=(0, -1)),
        FieldCoding(regression=Regression(regressor=Regressor.FALLOFF, source=1, slope=1e-6)),
        FieldCoding(regression=Regression(regressor=Regressor.RANGE, slope=2.0), apart=True),
        FieldCoding(regression=Regression(regressor=Regressor.AZIMUTH, slope=-50.0)),
        FieldCoding(regression=Regression(real=True, by_firing=True)),
        FieldCoding(regression=Regression(by_firing=True, rolled=True)),
        FieldCoding(bytewise=True),
        FieldCoding(Palette(np.zeros(0))),
        FieldCoding(),
    ]
    features = "trends, palette, bytes, constant field, earlier planes, hits"
    yield Stream("fields", written([points], sensor=_of(fitted(organised), points, *codings)), features, "fields")
    few = points[["x", "y", "z", "azimuth"]][:200]
    sensor = _of(
        fitted(),
        few := with_fields(few),
        FieldCoding(regression=Regression(regressor=Regressor.AZIMUTH, slope=1.0)),
        mode=Mode.AXES,
    )
    yield Stream("fields-without-rays", written([few], sensor=sensor), "trends, sequence", "fields")
    with random_networks():
        data = written([points], sensor=_of(fitted(organised), points, *codings), coder="neural")
    yield Stream("fields-neural", data, "neural, trends", "neural", True)
    swept = whole(replace(BASE, lasers=6, order="firing"))[:4100]
    for name, period in (("directions", 1), ("beams-in-turn", 6)):
        points = swept[["x", "y", "z"]].reshape(-1)[:: 6 if period == 1 else 1]
        sensor = _of(fitted(), points := with_fields(points), mode=Mode.DIRECTIONS, period=period, stiffness=30)
        with_sensor = replace(sensor, stages=sensor.stages * 2)
        yield Stream(name, written([points], max_error=0.004, sensor=with_sensor), "sequence, tracker", "sequence")


def _beams() -> Iterator[Stream]:
    def coded(name: str, features: str, sensor: Sensor, points: np.ndarray, max_error: float = 0.0) -> Stream:
        return Stream(name, written([points], sensor=sensor, max_error=max_error), f"beams, {features}", "beams")

    points, random, model = sector()[0].points, np.random.default_rng(0), fitted().stages[0].layout.instance.model
    for name, changes in {
        "by-laser": {"order": "laser", "uneven": True, "staggered": True},
        "echoes": {"echoes": 2, "order": "interleaved"},
        "organised-nan": {"no_return": "nan", "echoes": 2},
        "mounted": {"no_return": "zero", "ring": "true", "mount": (0.05, -0.02, 0.4, 0.3, 0.1, 0.2)},
    }.items():
        other = replace(BASE, **changes)  # type: ignore[arg-type]
        yield coded(name, name.replace("-", " "), fitted(other), sector(1, other, 0.08)[0].points)
    echoing, organised = replace(BASE, echoes=2, no_return="nan"), replace(BASE, no_return="zero")
    apart = sector(1, echoing, 0.08)[0].points.reshape(-1, 8, 2).swapaxes(1, 2).ravel()
    yield coded("echoes-apart", "echoes", fitted(replace(echoing, no_return="dropped")), apart[np.isfinite(apart["x"])])
    rare = np.repeat(points, 1 + (random.random(len(points)) < 0.1))
    yield coded("rare-echoes", "echoes", fitted(), rare)
    signed = sector(1, organised, 1)[0].points
    angles = np.arange(len(signed)) // 8 * (-2 * np.pi / 720)
    signed["x"], signed["y"] = (
        np.where(signed["z"] == 0, 0 * wave(angles), signed[axis]) for axis, wave in (("x", np.cos), ("y", np.sin))
    )
    yield coded(
        "signed-zeros", "voids", fitted(organised), signed.reshape(-1, 8)[::8].ravel()[["x", "y", "z", "intensity"]]
    )
    yield coded("moved-runs", "order", fitted(), np.roll(points, 300))
    blocks = np.array_split(np.arange(len(points)), 150)
    order = np.concatenate(
        [blocks[at][:: random.choice([1, -1])] for at in np.argsort(np.arange(150) + random.normal(0, 1, 150))]
    )
    order[100], order[140] = order[140], order[100]
    yield coded("shuffled", "order", altered(fitted(), groups=(3, 5)), points[order])
    strays = with_fields(points, z=(points["z"] + 0.4 * (np.arange(len(points)) % 50 < 2)).astype("f4"))
    yield coded("strays", "members, several parts", fitted(), strays)
    nudged = with_fields(points, x=(points["x"] * (1 + 0.0003 * (np.arange(len(points)) % 40 == 0))).astype("f4"))
    yield coded(
        "nudges", "nudges", altered(fitted(), {"noise_m": 1e-4}, range_unit=0.02, range_stride=1), nudged, 0.001
    )
    rough = with_fields(
        points, **{axis: (points[axis] + random.normal(0, 0.002, len(points))).astype("f4") for axis in "xyz"}
    )
    yield coded(
        "off-rays",
        "sides and lifts",
        altered(fitted(), {"noise_m": 0.002, "on_steps": False}, range_stride=0),
        rough,
        0.002,
    )
    decimals = with_fields(
        points, **{axis: np.round(points[axis] + random.normal(0, 5e-5, len(points)), 3).astype("f4") for axis in "xyz"}
    )
    yield coded("decimals", "rounding to decimals", altered(fitted(), {"noise_m": 3e-4}, decimals=1000.0), decimals)
    lasers = model.lasers.copy()
    lasers[[RADIAL, HEIGHT, SIDE]] += random.normal(0, 2e-5, (3, 8))
    for axes, float32_rounding in ((1, 1 + 4 + 16), (2, 2 + 4 + 8 + 32), (7, 64), (4, 64 + 128 + 8 + 256)):
        sensor = altered(
            fitted(), {"noise_m": 1e-4}, axes=axes, float32_rounding=Float32Rounding(float32_rounding), lasers=lasers
        )
        yield coded(f"recipe-{float32_rounding}", "recipes, axes", sensor, points[:300])
    azimuth_steps = with_fields(
        full := sector(1, organised, 1)[0].points.reshape(-1, 8)[::6].ravel(), t=np.arange(len(full)) // 8 * 1e-3
    )
    azimuth_steps["x"] += np.float32(0.05) * azimuth_steps["t"].astype("f4") + np.float32(1e-4)
    for time_source in list(TimeSource)[1:]:
        sensor = altered(fitted(organised), {"time_source": time_source, "time_field": "t", "noise_m": 1e-3})
        yield coded(
            f"clock-{time_source:d}",
            "motion, turns, voids",
            sensor,
            azimuth_steps,
            0.003 * (time_source == TimeSource.FIRING_NUMBER),
        )


def _plugins() -> Iterator[Stream]:
    for coder in ("zstd", "lz4:level=3", "deflate", "brotli", "ppmd:order=4:memory_mb=1"):
        name = coder.partition(":")[0]
        yield Stream(name, written(sector(1, sweep=0.08), coder=coder, sensor=fitted()), name, "coders", True)
    yield Stream("ppmd-gap", written([line(200)], coder="ppmd:gap=1"), "ppmd", "coders", True)
    model = fitted().stages[0].layout.instance.model
    lasers = model.lasers.copy()
    lasers[SIDE] += 2e-5
    turned = altered(fitted(), {"noise_m": 1e-4}, axes=5, lasers=lasers)
    lone = [*sector(1), Scan(line(50, sector(1)[0].points.dtype)), *sector(1)]
    with random_networks():
        files = {
            "low-delay": written(sector(3), inter="voxel-flow", gop_shape="low-delay", sensor=turned, max_error=0.004),
            "zero-flow": written(sector(3, sweep=0.1), inter="voxel-flow:flow=false,plane-sphere", sensor=fitted()),
            "seam": written(sector(2, replace(BASE, lasers=8), 1), inter="pose-warp", fields="x,y,z", max_error=0.05),
            "no-rays": written(
                lone, inter="pose-warp", gop_shape="low-delay", coder="neural", fields="x,y,z", sensor=fitted()
            ),
        }
    for name, data in files.items():
        yield Stream(name, data, f"predictors, {name.replace('-', ' ')}", "predictors beams", True)


def _growth() -> Iterator[Stream]:
    draft = Draft.of(written([line(60)]))
    grown = draft.content(draft.last.schema, lambda content: content + b"more").stream(
        1, 0, lambda data: data + b"more"
    )
    grown = grown.part(streams=b"\x0c\x03new" + grown.last.parts[0].streams + b"\x05\x01\x07")
    copies = unknown_record(False) + opening()[len(MAGIC) :] + grown.resources[draft.last.track]
    yield Stream(
        "grown",
        replace(grown, before=copies, tail=b"more").build(),
        "ignored records and fields, copies",
        "container registry",
    )
    yield Stream("no-scans", written([]), "no scans", "container")


def _corners() -> Iterator[Stream]:
    far = line(90, [(axis, "<i8") for axis in "xyz"])
    far["x"] += np.arange(90) ** 9
    yield Stream("wide-integers", written([far]), "dense corrections, wide planes", "frames")
    points = with_fields(whole(replace(BASE, lasers=6))[:600:6][["x", "y", "z"]])
    points[40] = (1e-6, 0, 0)
    sensor = _of(fitted(), points, mode=Mode.DIRECTIONS, stiffness=30)
    yield Stream("range-zero", written([points], max_error=0.004, sensor=sensor), "sequence, tracker", "sequence")
    organised = replace(BASE, no_return="nan")
    points = sector(1, organised, 0.05)[0].points
    points["y"][np.isnan(points["y"])] = -np.float32(np.nan)
    yield Stream("negative-nan", written([points], sensor=fitted(organised)), "beams, voids", "beams")
    apart = [*sector(1, sweep=0.05), replace(sector(2, sweep=0.05)[1], pose=pose_of([0, 0, 1, 0], [50, 0, 9]))]
    with random_networks():
        draft = Draft.of(written(apart, inter="voxel-flow", sensor=fitted()))
    for name, side in (("no-side", b""), ("no-warps", b"\1")):
        yield Stream(name, draft.stream(Role.SIDE, 0, side).build(), "predictors, no guides", "frames predictors", True)


def uncommon_streams() -> Iterator[Stream]:
    for group in (_values, _fields, _beams, _plugins, _growth, _corners):
        yield from group()
