"""Writes scans and attachments to a file as they come."""

import functools
import numbers
import threading
from collections import Counter, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field, replace
from types import TracebackType
from typing import Any, Self, Unpack, cast

import numpy as np
from numpy.typing import ArrayLike

from .container.assembler import Assembler, CodedGop
from .container.chunks import Piece, chunk_record
from .container.resources import Resource, StoredTrack, Template, is_scaling, name_bytes, resource_record
from .errors import LpcmError
from .kit import limits
from .kit.poses import checked_pose
from .kit.schema import flatten, opaque
from .pipeline.encoder import CHUNK_POINTS, GopJob, Pending, encode_gop, resources_of
from .pipeline.sensor import Sensor, SensorKeeper
from .scans import Scan, Track
from .settings import Options, Settings, make_settings
from .storage import Location, Sink
from .workers import Workers, finished

GOP_BYTES = 36 << 20  # a GOP of large scans ends early, which bounds memory
CHUNK_TARGET = 1 << 20  # attachment bytes that are compressed together
TEMPLATE_BYTES = 1 << 15  # Deflate looks no further back


def prepared(scan: Scan, settings: Settings) -> Pending:
    """A checked scan. Its points may still be the caller's memory."""
    given, shape, points = flatten(scan.points)
    schema = given
    if not all(isinstance(text, str) for text in (scan.name, scan.track.name, scan.track.frame)):
        raise LpcmError(f"the names of a scan, its track and its frame are text, not {scan.name!r} in {scan.track}")
    name_bytes(scan.name + scan.track.name)
    if (kept := given.kept(settings.fields)) is not None:
        nothing = np.empty(0, kept)
        in_place = given.plain and kept.names == tuple(field.name for field in given.fields[: len(kept.names or ())])
        schema = flatten(given.shaped(nothing, (0,)) if in_place else nothing)[0]
    stamp = scan.stamp_ns
    if stamp is not None and not (isinstance(stamp, numbers.Integral) and -(1 << 63) <= int(stamp) < 1 << 63):
        raise LpcmError(f"a stamp is a whole number of nanoseconds that fits 64 bits, not {stamp!r}")
    if len(scan.header) + len(scan.trailer) > limits.SOURCE_BYTES:
        raise LpcmError(f"the bytes around a scan's points may take at most {limits.SOURCE_BYTES} bytes")
    if not is_scaling(scan.track.scale, scan.track.offset):
        raise LpcmError(f"the scale {scan.track.scale} or the offset {scan.track.offset} is out of range")
    pose = None if scan.pose is None else checked_pose(scan.pose)
    return Pending(
        replace(scan, points=points, pose=pose, stamp_ns=None if stamp is None else int(stamp)), given, schema, shape
    )


@dataclass
class _OpenTrack:
    stored: StoredTrack
    keeper: SensorKeeper
    template: Template | None = None
    written: int = 0
    waiting: list[Pending] = field(default_factory=list)


def _one_at_a_time[Method: Callable[..., None]](method: Method) -> Method:
    """Several threads may share a writer, such as one for each sensor."""

    @functools.wraps(method)
    def locked(writer: Writer, *arguments: Any, **options: Any) -> None:
        with writer._calls:
            method(writer, *arguments, **options)

    return cast(Method, locked)


class Writer:
    """Writes an LPCM file in one pass. The bytes do not depend on the number of workers.

    Leaving a `with` block by an exception keeps the scans so far but writes no footer, so the file is known to be cut.
    """

    def __init__(
        self,
        file: Location,
        preset: str = "fast",
        max_error: float | None = None,
        workers: int | None = None,
        *,
        fields: Sequence[str] | None = None,
        reorder: bool = False,
        sensor: Sensor | None = None,
        executor: Executor | None = None,
        overwrite: bool = False,
        **options: Unpack[Options],
    ) -> None:
        self._settings = make_settings(preset, max_error, fields, reorder, **options)
        self._sensor = sensor
        self._workers = Workers(workers, executor)
        self._sink = Sink(file, overwrite)
        self._assembler = Assembler(self._sink.write)
        self._tracks: dict[str, _OpenTrack] = {}
        self._ids: dict[Resource, int] = {}
        self._resources: list[Resource] = []
        self._pieces: list[Piece] = []
        self._attached = bytearray()
        self._attachment_sizes: Counter[str] = Counter()
        self._queue: deque[tuple[Future[Any], Callable[[Any], None]]] = deque()
        self._lock = threading.Lock()
        self._calls = threading.RLock()
        self._fault: BaseException | None = None
        self._closed = False

    def write(
        self,
        points: np.ndarray,
        pose: ArrayLike | None = None,
        stamp_ns: int | None = None,
        *,
        name: str = "",
        track: str | Track = "",
    ) -> None:
        """Add a scan. `pose` is world from sensor. The caller may reuse `points` at once."""
        if isinstance(track, str):
            track = self._tracks[track].stored.track if track in self._tracks else Track(track)
        self.write_scan(Scan(points, name, stamp_ns, None if pose is None else np.asarray(pose), track=track))

    @_one_at_a_time
    def write_scan(self, scan: Scan) -> None:
        """Add a scan as a `Reader` or a format gives it."""
        self._check_open()
        pending, track = prepared(scan, self._settings), self._open_track(scan.track)
        points = pending.scan.points
        huge = len(points) > CHUNK_POINTS
        if track.waiting and (huge or track.waiting[0].schema != pending.schema or self._is_full(track)):
            self._dispatch(track)
        may_be_alone = self._settings.try_without_weights and not track.written and not huge
        full = huge or (len(track.waiting) + 1 == self._settings.gop and not may_be_alone)
        if not huge and not (full and self._workers.inline):
            pending = replace(pending, scan=replace(pending.scan, points=opaque(points).copy().view(points.dtype)))
        track.waiting.append(pending)
        if full or (self._is_full(track) and not may_be_alone):
            self._dispatch(track)

    def _is_full(self, track: _OpenTrack) -> bool:
        size = sum(pending.scan.points.nbytes for pending in track.waiting)
        return len(track.waiting) >= self._settings.gop or size > GOP_BYTES

    @_one_at_a_time
    def attach(self, path: str, data: bytes) -> None:
        """Store another file's bytes. Further calls with the same path add to its end."""
        self._check_open()
        if not isinstance(path, str):
            raise LpcmError(f"an attachment's path is text, not {path!r}")
        name_bytes(path)
        data = memoryview(data).tobytes() if not isinstance(data, bytes) else data
        for start in range(0, max(len(data), 1), CHUNK_TARGET):
            block = data[start : start + CHUNK_TARGET]
            piece = Piece(path, self._attachment_sizes[path], len(block))
            if self._pieces and self._pieces[-1].path == path:
                piece = replace(last := self._pieces.pop(), size=last.size + len(block))
            self._pieces.append(piece)
            self._attached += block
            self._attachment_sizes[path] += len(block)
            if len(self._attached) >= CHUNK_TARGET or len(self._pieces) >= 4096:
                self._dispatch_chunk()

    @_one_at_a_time
    def attach_apart(self, path: str, data: bytes) -> None:
        """Store a new attachment in chunks of its own, so that damage to it costs no other."""
        self._check_open()
        for start in range(0, len(data), limits.CHUNK_BYTES):
            block = data[start : start + limits.CHUNK_BYTES]
            self._submit_chunk([Piece(path, start, len(block))], block)

    @_one_at_a_time
    def end_track(self, name: str) -> None:
        """No more scans are expected in a track, so its last GOP and its sensor need not wait in memory."""
        self._check_open()
        if track := self._tracks.get(name):
            self._dispatch(track, alone=not track.written)
            track.keeper, track.template = SensorKeeper(self._settings, self._sensor), None

    @_one_at_a_time
    def flush(self) -> None:
        """End the open GOPs, and wait until all that was added is written."""
        self._check_open()
        for track in self._tracks.values():
            self._dispatch(track, alone=not track.written)
        self._dispatch_chunk()
        self._wait(0)

    def close(self) -> None:
        self._end(whole=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, fault: BaseException | None, trace: TracebackType | None) -> None:
        self._end(whole=fault is None)

    @_one_at_a_time
    def _end(self, whole: bool) -> None:
        if self._closed:
            return
        finished = False
        try:
            if whole or not self._fault:
                self.flush()
            if whole:
                self._assembler.finish()
                finished = True
        finally:
            self._closed = True
            self._workers.close()
            with self._lock:
                self._queue.clear()
                self._sink.close(finished)

    def _check_open(self) -> None:
        if self._fault:
            raise self._fault
        if self._closed:
            raise LpcmError("the writer is closed")

    def _open_track(self, track: Track) -> _OpenTrack:
        if track.name not in self._tracks:
            stored = StoredTrack(track, self._settings.max_error, self._settings.reorder)
            self._tracks[track.name] = _OpenTrack(stored, SensorKeeper(self._settings, self._sensor))
        if self._tracks[track.name].stored.track != track:
            raise LpcmError(f"track {track.name!r} already has another format, frame, scale or offset")
        return self._tracks[track.name]

    def _dispatch(self, track: _OpenTrack, alone: bool = False) -> None:
        if not track.waiting:
            return
        scans, track.waiting = track.waiting, []
        try:
            jobs = self._jobs(track, scans, alone)
            if len(jobs) > 1:
                self._enqueue(finished(min(self._workers.share(encode_gop, jobs), key=self._size)), self._add_gop)
            elif len(scans[0].scan.points) > CHUNK_POINTS:
                self._enqueue(finished(encode_gop(jobs[0], self._workers.share)), self._add_gop)
            else:
                self._enqueue(self._workers.submit(encode_gop, jobs[0]), self._add_gop)
        except BaseException as fault:  # these scans are lost, so the file must never get a footer
            self._fault = fault
            raise

    def _jobs(self, track: _OpenTrack, scans: Sequence[Pending], alone: bool) -> list[GopJob]:
        """The ways to code a GOP, of which the smallest is kept."""
        largest = max(len(pending.scan.points) for pending in scans)
        typical = next(pending for pending in scans if 2 * len(pending.scan.points) >= largest)
        sensor = track.keeper.sensor(typical.columns(self._settings), typical.schema)
        if not (track.template and track.template.data):
            track.template = Template((typical.scan.header + typical.scan.trailer)[:TEMPLATE_BYTES])
        settings = self._settings if typical.schema.others else self._settings.without_fields
        ways, jobs = [settings], []
        if (
            alone and settings.try_without_weights
        ):  # the plain way comes first, so that its resources get the ids of `fast`
            ways.insert(0, replace(settings, coder=settings.trial_coder, intra=(), inter=()))
        for way in ways:
            ids = self._register(resources_of(track.stored, track.template, sensor, way))
            jobs.append(GopJob(scans, track.written, track.stored, track.template, sensor, way, ids))
        track.written += len(scans)
        return jobs

    def _register(self, resources: Sequence[Resource]) -> dict[Resource, int]:
        """Ids for resources. Each is written only if a frame uses it."""
        for resource in resources:
            if self._ids.setdefault(resource, len(self._resources)) == len(self._resources):
                self._resources.append(resource)
        return {resource: self._ids[resource] for resource in resources}

    def _size(self, gop: CodedGop) -> int:
        ids = set().union(*(frame.resources for frame in gop.frames))
        return sum(map(len, [*gop.records, *(resource_record(id, self._resources[id]) for id in ids)]))

    def _add_gop(self, gop: CodedGop) -> None:
        self._assembler.add_gop(gop, lambda id: resource_record(id, self._resources[id]))

    def _dispatch_chunk(self) -> None:
        if self._pieces:
            pieces, data = self._pieces, bytes(self._attached)
            self._pieces, self._attached = [], bytearray()
            self._submit_chunk(pieces, data)

    def _submit_chunk(self, pieces: Sequence[Piece], data: bytes) -> None:
        add = functools.partial(self._assembler.add_chunk, pieces)
        self._enqueue(self._workers.submit(chunk_record, pieces, data), add)

    def _enqueue(self, future: Future[Any], add: Callable[[Any], None]) -> None:
        self._queue.append((future, add))
        future.add_done_callback(self._drain)
        self._wait(self._workers.window)

    def _drain(self, _: object = None) -> None:
        """Write the finished jobs at the head of the queue. Workers call this too, so no finished GOP waits."""
        with self._lock:
            try:
                while self._queue and self._queue[0][0].done() and not self._fault:
                    future, add = self._queue.popleft()
                    add(future.result())
                    self._sink.flush()
            except BaseException as fault:
                self._fault = fault

    def _wait(self, most: int) -> None:
        while not self._fault:
            with self._lock:
                if len(self._queue) <= most:
                    break
                oldest = self._queue[0][0]
            oldest.exception()
            self._drain()
        self._check_open()
