"""Reads scans and attachments from a file, by index or as a stream."""

import functools
import operator
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np

from .container import records, tables
from .container.archive import Archive
from .container.frames import Frame, parse_frame, pose_matrix
from .container.framing import walk
from .container.resources import Resource, StoredTrack, parse_resource
from .errors import LpcmError, require
from .kit.schema import field_names
from .originals.catalogue import is_catalogue
from .scans import Scan, Track
from .storage import Location, Source
from .workers import Workers

if TYPE_CHECKING:
    from .pipeline.decoder import GopDecoder


def _decoder(*arguments: Any) -> GopDecoder:
    from .pipeline.decoder import GopDecoder  # numba is slow to import, and the tables do not need it

    return GopDecoder(*arguments)


@dataclass(frozen=True)
class _GopJob:
    frames: dict[int, Frame]
    resources: dict[int, Resource]
    positions: Sequence[int]
    fields: Sequence[str] | None

    def decode(self, workers: Workers | None = None) -> list[Scan]:
        decoder = _decoder(self.frames.__getitem__, self.resources.__getitem__, self.fields)
        return decoder.scans(self.positions, workers.share if workers else map)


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
        self._arguments = (file, workers, fields, track)
        self._fields = field_names(fields)
        self._track = track
        self._workers = Workers(workers, executor)
        self._source = Source(file)
        self._recent = threading.local()  # the GOP that each thread last read from
        try:
            self._archive = None if self._source.size is None else Archive(self._source.read, self._source.size)
            if self._archive and track is not None:
                len(self)
        except BaseException:
            self.close()
            raise

    def __reduce__(self) -> tuple[Any, ...]:
        file, workers, fields, track = self._arguments
        return functools.partial(Reader, fields=fields, track=track), (self._source.path or file, workers)

    def of_track(self, track: str) -> Reader:
        """A reader of one track that shares this one's file, tables and workers. Only this one is to be closed."""
        view = object.__new__(Reader)
        view._arguments = (*self._arguments[:3], track)
        view._fields, view._workers = self._fields, self._workers
        view._source, view._archive = self._source, self._archive
        view._track, view._recent = track, threading.local()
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
        rows = np.array(by_track.get(self._choose(by_track), []), np.int64)
        sizes = self.archive.index.gops["size"][rows].astype(np.int64)
        require((self.archive.index.gops["first"][rows] == np.cumsum(sizes) - sizes).all(), "scans are missing")
        return rows

    def _choose(self, names: Collection[str]) -> str:
        if self._track is not None and self._track in names:
            return self._track
        listed = ", ".join(map(repr, names)) or "none"
        if self._track is None and len(names) > 1:
            raise LpcmError(f"the file has several tracks; choose one of {listed}")
        if self._track is not None:
            raise LpcmError(f"the file has no track {self._track!r}; it has {listed}")
        return "".join(names)

    @functools.cached_property
    def _places(self) -> tuple[np.ndarray, np.ndarray]:
        """Each scan's GOP, and its position there."""
        gops = np.repeat(self.gops, self.archive.index.gops["size"][self.gops])
        return gops, np.arange(len(gops)) - self.archive.index.gops["first"][gops].astype(np.int64)

    @property
    def _rows(self) -> np.ndarray:
        return self.archive.index.gop_rows[self._places[0]] + self._places[1]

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
        return len(self._places[0])

    def _number(self, key: int | str) -> int:
        if isinstance(key, str):
            if self.names.count(key) != 1:
                raise NoSuchName(f"{self.names.count(key) or 'no'} scans are named {key!r}")
            return self.names.index(key)
        count = len(self._places[0])
        if not -count <= operator.index(key) < count:
            raise NoSuchNumber(f"there is no scan {key}; the track has {count}")
        return int(key) % count

    def place(self, key: int | str) -> tuple[int, int]:
        """A scan's row in the GOP index, and its position in that GOP."""
        number = self._number(key)
        return int(self._places[0][number]), int(self._places[1][number])

    @overload
    def __getitem__(self, key: int | str) -> Scan: ...
    @overload
    def __getitem__(self, key: slice) -> list[Scan]: ...
    def __getitem__(self, key: int | str | slice) -> Scan | list[Scan]:
        if isinstance(key, slice):
            return list(self.scans(range(len(self._places[0]))[key]))
        gop, position = self.place(key)
        if getattr(self._recent, "gop", None) != gop:
            frames = functools.partial(self.archive.frame, gop)
            self._recent.decoder, self._recent.gop = _decoder(frames, self.archive.resource, self._fields), gop
        return self._recent.decoder.scans([position])[0]

    def __iter__(self) -> Iterator[Scan]:
        return self.scans(range(len(self))) if self._archive else self._run(self._streamed_jobs())

    def scans(self, numbers: Iterable[int]) -> Iterator[Scan]:
        """Some scans, decoded GOP by GOP on the workers."""
        gops, positions = self._places
        runs = groupby(map(self._number, numbers), key=lambda number: int(gops[number]))
        return self._run(self._job(gop, positions[list(run)].tolist()) for gop, run in runs)

    def _job(self, gop: int, positions: Sequence[int]) -> _GopJob:
        frames: dict[int, Frame] = {}
        needed = list(positions)
        while needed:
            if (position := needed.pop()) not in frames:
                frames[position] = self.archive.frame(gop, position)
                needed += frames[position].references
        ids = set().union(*(frame.resources for frame in frames.values()))
        return _GopJob(frames, {id: self.archive.resource(id) for id in ids}, positions, self._fields)

    def _run(self, jobs: Iterable[_GopJob]) -> Iterator[Scan]:
        for huge, run in groupby(jobs, key=lambda job: max(len(frame.parts) for frame in job.frames.values()) > 4):
            mapper = map if huge else self._workers.map  # a huge scan's parts share the workers instead
            done = mapper(functools.partial(_GopJob.decode, workers=self._workers if huge else None), run)
            for scans in done:
                yield from scans

    def _streamed_jobs(self) -> Iterator[_GopJob]:
        resources: dict[int, Resource] = {}
        names: dict[int, str] = {}
        frames: dict[int, Frame] = {}
        count = 0
        for record in walk(self._source.read):
            if record.type in records.RESOURCES:
                id, resource = parse_resource(record)
                resources.setdefault(id, resource)
                if isinstance(resource, StoredTrack):
                    names[id] = resource.track.name
            elif record.type == records.Type.FRAME:
                frame = parse_frame(record)
                require(frame.resources <= resources.keys() and frame.track in names, "a resource is missing")
                if names[frame.track] == (self._choose(list(names.values())) if self._track is None else self._track):
                    require(frame.gop_first == count and frame.position not in frames, "scans are missing")
                    frames[frame.position] = frame
                    if len(frames) == frame.gop_size:
                        yield _GopJob(frames, dict(resources), range(len(frames)), self._fields)
                        frames, count = {}, count + len(frames)
        require(not frames, "scans are missing")
        self._choose(list(names.values()))


class NoSuchNumber(LpcmError, IndexError):
    pass


class NoSuchName(LpcmError, LookupError):
    pass
