"""Reads scans and attachments from a file, by index or as a stream."""

import functools
import operator
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from itertools import groupby
from typing import Any, NamedTuple, Self, overload

import numpy as np

from .container import tables
from .container.archive import Archive
from .container.frames import pose_matrix
from .errors import LpcmError, require
from .gop_jobs import DecodingJob, choose_track, gop_decoder, indexed_job, streamed_jobs
from .kit.schema import field_names
from .originals.catalogue import is_catalogue
from .scans import Scan, Track
from .storage import Location, Source
from .workers import Workers


class NoSuchNumber(LpcmError, IndexError):
    pass


class NoSuchName(LpcmError, LookupError):
    pass


class _Places(NamedTuple):
    """Where each scan of a track lies."""

    gops: np.ndarray  # rows of the GOP index
    positions: np.ndarray  # within those GOPs


class Reader:
    """The scans of one track, by number or name. From a pipe they can only be iterated, once.

    `fields` names the fields to decode beside x, y and z.
    """

    def __init__(
        self,
        file: Location,
        workers: int | None = None,
        *,
        fields: Sequence[str] | None = None,
        track: str | None = None,
        executor: Executor | None = None,
    ) -> None:
        self._given = (file, workers)  # for a pickled copy
        self._fields = field_names(fields)
        self._track = track
        self._workers = Workers(workers, executor)
        self._source = Source(file)
        self._recent = threading.local()  # the GOP that each thread last read from, and its decoder
        try:
            self._archive = None if self._source.size is None else Archive(self._source.read, self._source.size)
            if self._archive and track is not None:
                choose_track(track, self._archive.gops_by_track)
        except BaseException:
            self.close()
            raise

    def __reduce__(self) -> tuple[Any, ...]:
        file, workers = self._given
        reopen = functools.partial(Reader, fields=self._fields, track=self._track)
        return reopen, (self._source.path or file, workers)

    def of_track(self, track: str) -> Reader:
        """A reader of one track that shares this one's file, tables and workers. Only this one is to be closed."""
        view = object.__new__(Reader)
        view._given = self._given
        view._fields = self._fields
        view._workers = self._workers
        view._source = self._source
        view._archive = self._archive
        view._track = track
        view._recent = threading.local()
        return view

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._workers.close()
        self._source.close()

    @property
    def archive(self) -> Archive:
        if self._archive is None:
            raise LpcmError("a pipe has no index: iterate over the reader, or open a file")
        return self._archive

    @property
    def workers(self) -> Workers:
        return self._workers

    @property
    def tracks(self) -> list[Track]:
        return [stored.track for stored in self.archive.tracks.values()]

    @property
    def attachments(self) -> list[str]:
        return [path for path in self.archive.attachments if not is_catalogue(path)]

    def attachment(self, path: str) -> bytes:
        if path not in self.archive.attachments:
            raise LpcmError(f"the file has no attachment {path!r}")
        return b"".join(self.archive.attachment(path))

    @functools.cached_property
    def gops(self) -> np.ndarray:
        """The rows of the GOP index that belong to the chosen track."""
        by_track = self.archive.gops_by_track
        rows = np.array(by_track.get(choose_track(self._track, by_track), []), np.int64)
        gops = self.archive.index.gops[rows]
        sizes = gops["size"].astype(np.int64)
        require((gops["first"] == np.cumsum(sizes) - sizes).all(), "scans are missing")
        return rows

    @functools.cached_property
    def _places(self) -> _Places:
        table = self.archive.index.gops
        gops = np.repeat(self.gops, table["size"][self.gops])
        return _Places(gops, np.arange(len(gops)) - table["first"][gops].astype(np.int64))

    @property
    def _rows(self) -> np.ndarray:
        """Each scan's row in the frame index and in the pose table."""
        return self.archive.index.gop_rows[self._places.gops] + self._places.positions

    @functools.cached_property
    def names(self) -> list[str]:
        names = self.archive.index.frame_names
        return [names[row] for row in self._rows.tolist()]

    @property
    def stamps_ns(self) -> list[int | None]:
        rows = self.archive.poses[self._rows]
        return [stamp if known else None for known, stamp in zip(rows["has_stamp"], rows["stamp_ns"].tolist())]

    @property
    def poses(self) -> list[np.ndarray | None]:
        rows = self.archive.poses[self._rows]
        return [None if row["state"] == tables.ABSENT else pose_matrix(row["pose"]) for row in rows]

    def __len__(self) -> int:
        if self._archive is None:
            raise TypeError("a pipe has no length")  # list(reader) asks, and carries on after a TypeError
        return len(self._places.gops)

    def _number(self, key: int | str) -> int:
        if isinstance(key, str):
            if (matches := self.names.count(key)) != 1:
                raise NoSuchName(f"{matches or 'no'} scans are named {key!r}")
            return self.names.index(key)
        count = len(self._places.gops)
        if not -count <= operator.index(key) < count:
            raise NoSuchNumber(f"there is no scan {key}; the track has {count}")
        return int(key) % count

    def place(self, key: int | str) -> tuple[int, int]:
        """A scan's row in the GOP index, and its position in that GOP."""
        number = self._number(key)
        return int(self._places.gops[number]), int(self._places.positions[number])

    @overload
    def __getitem__(self, key: int | str) -> Scan: ...
    @overload
    def __getitem__(self, key: slice) -> list[Scan]: ...
    def __getitem__(self, key: int | str | slice) -> Scan | list[Scan]:
        if isinstance(key, slice):
            return list(self.scans(range(len(self._places.gops))[key]))
        gop, position = self.place(key)
        if getattr(self._recent, "gop", None) != gop:
            frames = functools.partial(self.archive.frame, gop)
            self._recent.decoder = gop_decoder(frames, self.archive.resource, self._fields)
            self._recent.gop = gop
        return self._recent.decoder.scans([position])[0]

    def __iter__(self) -> Iterator[Scan]:
        if self._archive:
            return self.scans(range(len(self)))
        return self._run(streamed_jobs(self._source.read, self._track, self._fields))

    def scans(self, numbers: Iterable[int]) -> Iterator[Scan]:
        """Some scans, decoded GOP by GOP on the workers."""
        gops, positions = self._places
        runs = groupby(map(self._number, numbers), key=lambda number: int(gops[number]))
        jobs = (indexed_job(self.archive, gop, positions[list(run)].tolist(), self._fields) for gop, run in runs)
        return self._run(jobs)

    def _run(self, jobs: Iterable[DecodingJob]) -> Iterator[Scan]:
        """A GOP is one worker's job, but the parts of a huge scan share all the workers."""
        for is_huge, run in groupby(jobs, key=lambda job: job.is_huge):
            if is_huge:
                for job in run:
                    yield from job.decode(self._workers)
            else:
                for scans in self._workers.map(DecodingJob.decode, run):
                    yield from scans
