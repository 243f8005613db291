"""Lets a cluster's workers read scan files themselves, so that the points need not pass through its scheduler."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from zlib_ng.zlib_ng import crc32

from lpcm_core.container.assembler import CodedGop
from lpcm_core.errors import LpcmError
from lpcm_core.kit.schema import flatten
from lpcm_core.pipeline.frame import GopJob
from lpcm_core.pipeline.gop import encode_gop

from .files.datasets import Datasets
from .files.trees import open_tree
from .storing.contents import Contents
from .storing.placing import NO_POSES
from .storing.wishes import Wishes


def _digest(points: np.ndarray) -> tuple[int, int]:
    return points.nbytes, crc32(points.view(np.uint8).data)


def _with_points(job: GopJob, points: Sequence[np.ndarray]) -> GopJob:
    return replace(job, scans=[pending.with_points(own) for pending, own in zip(job.scans, points)])


@dataclass(frozen=True)
class _Folder:
    location: str
    wishes: Wishes

    def _points(self, name: str, type: np.dtype) -> np.ndarray:
        scan = next(Contents(f"{self.location}/{name}", self.wishes, quiet=True).scans())
        datasets = Datasets()
        if scan.points.dtype != type and (label := datasets.label_name(name)):
            tree = open_tree(f"{self.location}/{label}")
            names = list(tree.listed)
            with tree.fetched(names):
                scan = datasets.with_labels(scan, name, tree.root / names[0]) or scan
        return flatten(scan.points)[2]

    def encode(self, job: GopJob, digests: list[tuple[int, int]]) -> CodedGop | None:
        """None if this worker does not see the very points that the command saw."""
        try:
            points = [self._points(pending.scan.name, pending.given.dtype) for pending in job.scans]
        except LpcmError, OSError:
            return None
        if list(map(_digest, points)) != digests:
            return None
        typed = [own.view(np.uint8).view(pending.given.dtype) for own, pending in zip(points, job.scans)]
        return encode_gop(_with_points(job, typed))


class Rereading(Executor):
    """Sends the GOPs of a folder's scan files without their points, until a worker cannot read them."""

    def __init__(self, executor: Executor, location: str, wishes: Wishes) -> None:
        self._executor = executor
        self._folder = _Folder(location.rstrip("/"), replace(wishes, poses=NO_POSES, track=None, attach=(), exclude=()))
        self._shared = True

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future[Any]:
        job = arguments[0]
        if not self._shared or function is not encode_gop or job.track.track.is_recorded:
            return self._executor.submit(function, *arguments, **options)
        outcome: Future[CodedGop] = Future()

        def settle(done: Future[Any]) -> None:
            try:
                if gop := done.result():
                    outcome.set_result(gop)
                else:
                    self._shared = False
                    self._executor.submit(encode_gop, job).add_done_callback(settle)
            except BaseException as fault:
                outcome.set_exception(fault)

        points = [pending.scan.points for pending in job.scans]
        bare = _with_points(job, [own[:0].copy() for own in points])
        self._executor.submit(self._folder.encode, bare, list(map(_digest, points))).add_done_callback(settle)
        return outcome
