"""Tests a plugin against its contract."""

import io
import pickle
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lpcm_core.container.frames import Frame
from lpcm_core.contracts import HOLE, Context, Input, Role
from lpcm_core.errors import LpcmError
from lpcm_core.pipeline.gop import GopDecoder
from lpcm_core.reader import Reader
from lpcm_core.registry import PluginInstance, choose, registry
from lpcm_core.scans import Scan
from lpcm_core.writer import Writer

from .simulator import SimulatedSensor, simulate_drive

DAMAGES = 40
type Test = tuple[str, Callable[[], None]]


def _expect(condition: object, fault: str) -> None:
    if not condition:
        raise LpcmError(fault)


def _damaged(data: bytes) -> Iterator[bytes]:
    random = np.random.default_rng(0)
    for at in random.integers(max(len(data), 1), size=DAMAGES // 2).tolist():
        yield data[:at]
        yield data[:at] + random.bytes(1) + data[at + 1 :]


def _planes() -> dict[str, tuple[np.ndarray, Context]]:
    random, shape = np.random.default_rng(0), (9, 70)
    smooth, mask = np.cumsum(random.integers(-9, 10, shape), axis=1).astype(np.int32), random.random(shape) < 0.9
    extreme = random.choice(np.array([-(1 << 31), -1, 0, (1 << 31) - 1], np.int32), shape)
    guided = Context(Role.RANGE, shape, mask, [np.where(random.random(shape) < 0.2, np.int32(HOLE), smooth + 1)])
    return {
        "an image": (smooth, Context(Role.RANGE, shape, mask)),
        "an image with a guide": (smooth, guided),
        "an image with earlier planes": (smooth, Context(Role.FIELD, shape, mask, earlier=[extreme])),
        "an image of extreme values": (extreme, guided),
        "an image of one row": (smooth[:1], Context(Role.FIELD, (1, 70), np.ones((1, 70), bool))),
        "an image of one column": (smooth.reshape(-1, 1), Context(Role.FIELD, (630, 1), mask.reshape(-1, 1))),
        "a mask": (mask.astype(np.int32), Context(Role.MASK, shape)),
        "a list of extreme values": (
            extreme.ravel(),
            Context(Role.CORRECTION, (630,), classes=np.arange(630, dtype=np.uint8) % 32),
        ),
    }


def _coder_tests(chosen: PluginInstance) -> Iterator[Test]:
    def round_trip(plane: np.ndarray, context: Context) -> None:
        back = chosen.stored.restore().decode(chosen.instance.encode(given := plane.copy(), context), context)
        _expect(np.array_equal(given, plane), "encode changed its plane")
        _expect(
            (back.dtype, back.shape) == (np.int32, plane.shape) and back.flags.writeable,
            "decode must give a new int32 plane",
        )
        cells = np.ones(plane.shape, bool) if context.mask is None else context.mask
        _expect(np.array_equal(back[cells], plane[cells]), "values differ")

    for name, case in _planes().items():
        yield f"round trip of {name}", partial(round_trip, *case)


def _file(scans: list[Scan], options: dict[str, Any]) -> bytes:
    with Writer(file := io.BytesIO(), **dict[str, Any](gop=3, workers=1) | options) as writer:
        for scan in scans:
            writer.write_scan(scan)
    return file.getvalue()


def _pipeline_tests(chosen: PluginInstance, options: dict[str, Any]) -> Iterator[Test]:
    scans = list(simulate_drive(4, SimulatedSensor(16, 512)))
    odd = scans[0].points.copy()
    odd["x"][::7], odd["y"][::11], odd["z"][::13] = np.nan, np.inf, 3e38
    extremes = [
        replace(scans[0], points=points) for points in (scans[0].points, odd, odd[:0], odd[1:2], odd[1:2].repeat(5000))
    ]

    def round_trip(some: list[Scan], max_error: float = 0.0) -> None:
        for scan, back in zip(some, Reader(io.BytesIO(_file(some, options | {"max_error": max_error}))), strict=True):
            near = max_error and np.linalg.norm(back.xyz() - scan.xyz(), axis=1).max() <= max_error
            _expect(near or back.points.tobytes() == scan.points.tobytes(), "points differ")

    def threads() -> None:
        with ThreadPoolExecutor(4) as pool:
            files = set(pool.map(lambda workers: _file(scans, options | {"workers": workers}), (1, 2, 3, 4)))
        _expect(len(files) == 1, "the bytes depend on other threads")

    def damage() -> None:
        archive = Reader(io.BytesIO(_file(scans[:3], options))).archive
        frame = archive.frame(0, 1)
        for streams in _damaged(frame.parts[0].streams):
            broken: Frame = replace(frame, parts=(replace(frame.parts[0], streams=streams), *frame.parts[1:]))
            try:
                back = GopDecoder(lambda position: archive.frame(0, position), archive.resource).scan(broken)
            except LpcmError:
                continue
            _expect(back.points.tobytes() == scans[1].points.tobytes(), "damaged bytes gave other points")

    yield "round trip of a drive", lambda: round_trip(scans)
    yield "round trip within 5 mm", lambda: round_trip(scans, 0.005)
    yield "round trip of empty and extreme scans", lambda: round_trip(extremes)
    yield (
        "determinism",
        lambda: _expect(_file(scans, options) == _file(scans, options), "two runs give different bytes"),
    )
    yield "threads", threads
    yield (
        "pickling, for clusters",
        lambda: _expect(pickle.loads(pickle.dumps(chosen)).stored == chosen.stored, "it changed"),
    )
    yield "damaged input", damage


def _format_tests(chosen: PluginInstance) -> Iterator[Test]:
    points = np.arange(120, dtype="<f4").view([(name, "<f4") for name in ("x", "y", "z", "intensity")])

    def through(count: int, change: Callable[[bytes], bytes] | None = None) -> list[np.ndarray]:
        with tempfile.TemporaryDirectory() as folder:
            chosen.instance.write(
                Scan(points[:count]), Path(folder, "scan" + next(iter(chosen.plugin.suffixes), "")), 0.0
            )
            (path,) = Path(folder).iterdir()
            source = Input(path, path.name, [path])  # its warnings are errors, which is how a cut may be told
            if change:
                path.write_bytes(change(path.read_bytes()))
            elif not count:
                source = replace(source, warn=lambda cause: None)  # the file may be empty
            items = chosen.plugin.create(chosen.parameters).read(source)
            return [item.xyz() for item in items if isinstance(item, Scan)]

    def round_trip(count: int) -> None:
        _expect(np.array_equal(through(count), [Scan(points[:count]).xyz()]), "points differ")

    def cut() -> None:
        try:
            found = through(30, lambda data: data[: len(data) * 3 // 4 - 1])
        except LpcmError:
            return
        raise LpcmError(f"a cut file gave {sum(map(len, found))} points, and no error")

    for name, count in (("a scan", 30), ("one point", 1), ("an empty scan", 0)):
        yield f"round trip of {name}", partial(round_trip, count)
    yield "damaged input", cut


def _tests(chosen: PluginInstance, text: str) -> Iterator[Test]:
    kind = chosen.plugin.kind
    if kind == "format":
        yield from _format_tests(chosen)
        return
    if kind == "coder":
        yield from _coder_tests(chosen)
    yield from _pipeline_tests(chosen, {"intra": text, "inter": text} if kind == "predictor" else {kind: text})


def check_plugin(text: str) -> Iterator[tuple[str, str, str]]:
    """The kind, the test and its fault, or "", for each plugin with an id such as "zstd" or "zstd:level=19"."""
    name = text.partition(":")[0]
    kinds = dict.fromkeys(plugin.kind for plugin in registry().plugins() if plugin.id == name)
    if not kinds:
        failures = "".join(
            f"; the entry point {entry} failed to load: {fault}" for entry, fault in registry().failures.items()
        )
        raise LpcmError(f"no plugin has the id {name!r}{failures}")
    for kind in kinds:
        try:
            tests = list(_tests(choose(kind, text), text))
        except LpcmError as fault:
            yield kind, "loading", str(fault)
            continue
        for test, run in tests:
            try:
                run()
                yield kind, test, ""
            except Exception as fault:  # whatever a plugin raises is its result
                yield kind, test, str(fault) if isinstance(fault, LpcmError) else f"{type(fault).__name__}: {fault}"
