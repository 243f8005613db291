"""The tests that a layout, a predictor and a coder share: whole files that are written with the plugin."""

import io
import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lpcm_core.errors import LpcmError
from lpcm_core.kit.schema import opaque
from lpcm_core.pipeline.gop import GopDecoder
from lpcm_core.reader import Reader
from lpcm_core.scans import Scan

from ..memory import encoded
from ..simulator import simulate_drive
from .digests import digest
from .subject import Subject, Test, expect, in_fresh_process

GOP = 3  # so that a drive has an I-frame, a P-frame, a B-frame and a second GOP
BOUND_M = 0.005
DAMAGES = 20  # places, each of which is cut and is changed

type Options = dict[str, Any]  # of `Writer`


class FileTests:
    """`ways` gives, for a bound, each set of options that forces the plugin's use."""

    def __init__(self, subject: Subject, ways: Callable[[float], Sequence[Options]]) -> None:
        self._subject = subject
        self._ways = ways
        self._files: list[bytes] = []

    def written(self) -> list[bytes]:
        """The files of the round trips so far. A test that needs them fails if there are none."""
        expect(self._files, "no file could be written")
        return self._files

    def round_trips(self) -> Iterator[Test]:
        yield "round trip of a drive", lambda: self._round_trip(self._subject.drive, 0.0)
        yield f"round trip within {1000 * BOUND_M:g} mm", lambda: self._round_trip(self._subject.drive, BOUND_M)

    def others(self) -> Iterator[Test]:
        yield "round trip of empty and extreme scans", lambda: self._round_trip(_extreme_scans(), 0.0)
        yield "decoding in a fresh process", self._fresh_process
        yield "determinism", self._determinism
        yield "threads", self._threads
        yield "pickling, for clusters", self._pickling
        yield "damaged input", self._damage

    def _round_trip(self, scans: Sequence[Scan], bound_m: float) -> None:
        for options in self._ways(bound_m):
            file = _written(scans, options | {"max_error": bound_m})
            self._files.append(file)
            for scan, back in zip(scans, Reader(io.BytesIO(file)), strict=True):
                expect(_is_within(scan, back, bound_m) if bound_m else _is_exact(scan, back), "points differ")

    def _fresh_process(self) -> None:
        files = self.written()
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, f"{number}.lpcm") for number in range(len(files))]
            for path, file in zip(paths, files):
                path.write_bytes(file)
            theirs = in_fresh_process(digest.__module__, *paths).split()
            expect(theirs == [digest(path) for path in paths], "another process gets other points")

    def _drive_file(self, **options: Any) -> bytes:
        return _written(self._subject.drive, self._ways(0.0)[0] | options)

    def _determinism(self) -> None:
        expect(self._drive_file() == self._drive_file(), "two runs give different bytes")

    def _threads(self) -> None:
        with ThreadPoolExecutor(4) as pool:
            files = set(pool.map(lambda workers: self._drive_file(workers=workers), (1, 2, 3, 4)))
        expect(len(files) == 1, "the bytes depend on other threads")

    def _pickling(self) -> None:
        chosen = self._subject.chosen
        expect(pickle.loads(pickle.dumps(chosen)).stored == chosen.stored, "it changed")
        options = self._ways(0.0)[0]
        expect(self._drive_file(**pickle.loads(pickle.dumps(options))) == self._drive_file(), "its fit changed")

    def _damage(self) -> None:
        """A hostile file has right checksums. Its frame must be refused, or still give the right points."""
        archive = Reader(io.BytesIO(self._drive_file())).archive
        position = min(1, len(self._subject.drive) - 1)
        frame = archive.frame(0, position)
        decoder = GopDecoder(partial(archive.frame, 0), archive.resource)
        first, *others = frame.parts
        for streams in _damaged(first.streams):
            try:
                back = decoder.scan(replace(frame, parts=(replace(first, streams=streams), *others)))
            except LpcmError:
                continue
            expect(_is_exact(self._subject.drive[position], back), "damaged bytes gave other points")


def _written(scans: Sequence[Scan], options: Options) -> bytes:
    defaults: Options = {"gop": GOP, "workers": 1}
    return encoded(scans, **defaults | options)


def _is_exact(scan: Scan, back: Scan) -> bool:
    return opaque(back.points).tobytes() == opaque(scan.points).tobytes()


def _is_within(scan: Scan, back: Scan, bound_m: float) -> bool:
    before, after = scan.xyz(), back.xyz()
    is_finite = np.isfinite(before).all(axis=1)
    return bool((np.linalg.norm(after[is_finite] - before[is_finite], axis=1) <= bound_m).all())


def _extreme_scans() -> list[Scan]:
    plain = next(simulate_drive(1))
    odd = plain.points.copy()
    odd["x"][::7] = np.nan
    odd["y"][::11] = np.inf
    odd["z"][::13] = 3e38
    empty, one_point, all_alike = odd[:0], odd[1:2], odd[1:2].repeat(5000)
    return [replace(plain, points=points) for points in (plain.points, odd, empty, one_point, all_alike)]


def _damaged(data: bytes) -> Iterator[bytes]:
    random = np.random.default_rng(0)
    for at in random.integers(max(len(data), 1), size=DAMAGES).tolist():
        yield data[:at]
        yield data[:at] + random.bytes(1) + data[at + 1 :]
