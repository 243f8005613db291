"""The tests of a format. Whatever it writes must read back: every point, in order, with every field.

A format may refuse, with an `LpcmError`, what its files cannot hold. It may not refuse plain x, y and z within 1 mm.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np

from lpcm_core.contracts import Input
from lpcm_core.errors import LpcmError
from lpcm_core.kit.schema import AXES, flatten, select
from lpcm_core.registry import find
from lpcm_core.scans import Scan

from ..encoding import encode
from ..simulator import SimulatedSensor, simulate_drive
from .subject import Subject, Test, expect, in_fresh_process, unchanged

BOUND_M = 0.001


class _Refused(LpcmError):
    """The format would not write a scan."""


def tests(subject: Subject) -> Iterator[Test]:
    if writer := subject.chosen.plugin.exports_as:
        yield "naming the format that writes its new files", lambda: expect(find("format", writer), "")
        return
    rich = _full_scan()
    usual = _only(rich, *AXES, "intensity")
    bare = _only(rich, *AXES)
    with_no_returns = usual.copy()
    for axis in AXES:
        with_no_returns[axis][::9] = np.nan

    yield f"round trip of x, y and z within {1000 * BOUND_M:g} mm", partial(_round_trip, subject, bare, BOUND_M)
    yield "round trip of one point", partial(_round_trip, subject, bare[:1], BOUND_M)
    yield "round trip of an empty scan", partial(_round_trip, subject, bare[:0], BOUND_M)
    yield "intensity, kept or refused", partial(_kept_or_refused, subject, usual, BOUND_M)
    yield "other fields, kept or refused", partial(_kept_or_refused, subject, rich, BOUND_M)
    yield "exact coordinates, kept or refused", partial(_kept_or_refused, subject, usual, 0.0)
    yield "points with no return, kept or refused", partial(_kept_or_refused, subject, with_no_returns, BOUND_M)
    yield "damaged input", partial(_cut_file, subject, bare)
    if subject.chosen.plugin.suffixes:
        yield "restoring in a fresh process", partial(_through_an_archive, subject, bare)


def _full_scan() -> np.ndarray:
    """Synthetic points in no sorted order, on no decimal grid, with fields of three types."""
    simulated = next(simulate_drive(1, SimulatedSensor(lasers=16, firings=1024, ring="true"))).points
    points = np.zeros(len(simulated), [*simulated.dtype.descr, ("time", "<f8")])
    for name in simulated.dtype.names or ():
        points[name] = simulated[name]
    points["intensity"] = np.rint(255 * points["intensity"])
    points["time"] = np.arange(len(points)) * 6.1e-6
    return points


def _only(points: np.ndarray, *names: str) -> np.ndarray:
    return select(points, flatten(points)[0].only(names))


@contextmanager
def _written(subject: Subject, points: np.ndarray, bound_m: float) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        suffix = next(iter(subject.chosen.plugin.suffixes), "")
        given = points.copy()
        with unchanged("write", points=given):
            try:
                subject.chosen.instance.write(Scan(given), Path(folder, f"scan{suffix}"), bound_m)
            except LpcmError as fault:
                raise _Refused(f"write refused it: {fault}") from fault
        (path,) = Path(folder).iterdir()
        yield path


def _read(subject: Subject, path: Path, may_warn: bool = False) -> list[Scan]:
    """With a new instance, which knows nothing of the writing. A warning is an error, as it is how a cut is told."""
    source = Input(path, path.name, [path], warn=lambda cause: None) if may_warn else Input(path, path.name, [path])
    reader = subject.chosen.plugin.create(subject.chosen.parameters)
    return [item for item in reader.read(source) if isinstance(item, Scan)]


def _round_trip(subject: Subject, points: np.ndarray, bound_m: float) -> None:
    with _written(subject, points, bound_m) as path:
        scans = _read(subject, path, may_warn=not len(points))
    expect(len(scans) == 1, f"one scan was written, and {len(scans)} were read")
    before, after = Scan(points).xyz(), scans[0].xyz()
    expect(len(after) == len(before), f"{len(before)} points were written, and {len(after)} were read")

    has_return = ~np.isnan(before).any(axis=1)
    expect(np.isnan(after[~has_return]).all(), "a point with no return has coordinates")
    moves_m = np.linalg.norm(after[has_return] - before[has_return], axis=1)
    expect((moves_m <= bound_m).all(), f"points moved by more than {1000 * bound_m:g} mm, or changed their order")

    back = flatten(scans[0].points)[2]
    for name in set(points.dtype.names or ()) - set(AXES):
        expect(name in (back.dtype.names or ()), f"the field {name} is lost")
        expect(np.array_equal(back[name], points[name]), f"the values of {name} differ")


def _kept_or_refused(subject: Subject, points: np.ndarray, bound_m: float) -> None:
    with suppress(_Refused):
        _round_trip(subject, points, bound_m)


def _cut_file(subject: Subject, points: np.ndarray) -> None:
    with _written(subject, points[:30], BOUND_M) as path:
        whole = path.read_bytes()
        path.write_bytes(whole[: len(whole) * 3 // 4 - 1])
        try:
            scans = _read(subject, path)
        except LpcmError:
            return
    expect(False, f"a cut file gave {sum(scan.points.size for scan in scans)} points, and no error")


def _through_an_archive(subject: Subject, points: np.ndarray) -> None:
    with _written(subject, points, BOUND_M) as path, tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "stored.lpcm")
        encode(path, archive)
        in_fresh_process("lpcm_tools", "verify", archive, "--against", path)
