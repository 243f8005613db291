"""Writes scans and attachments to a file as they come.

The caller's thread only checks and copies a scan. A full GOP is planned on a thread of its own, since that may take a
fit. The workers code it, or with one worker that same thread does. The outbox writes the results in order.
"""

import functools
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor, Future
from types import TracebackType
from typing import Any, Self, Unpack, cast

import numpy as np
from numpy.typing import ArrayLike

from .container.assembler import Assembler, CodedGop
from .container.chunks import Chunk, ChunkPacker, PacketChunk, Piece, chunk_record, chunks_apart
from .container.resources import StoredTrack, name_bytes
from .errors import LpcmError
from .outbox import Outbox
from .packets.chunk import ChunkJob, Group, Rival, groups_within
from .pipeline.gop import encode_gop
from .pipeline.intake import prepare
from .pipeline.planner import Gathered, Plan, ResourceIds, TrackPlanner
from .pipeline.sensor import Sensor
from .scans import Scan, Track
from .settings import Options, make_settings
from .storage import Location, Sink
from .workers import Line, Workers, finished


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
        self._planning = Line()
        self._sink = Sink(file, overwrite)
        self._assembler = Assembler(self._sink.write)
        self._outbox = Outbox(self._sink.flush)
        self._planners: dict[str, TrackPlanner] = {}
        self._ids = ResourceIds()
        self._packer = ChunkPacker()
        self._has_packets = False
        self._calls = threading.RLock()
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
            track = self._planners[track].stored.track if track in self._planners else Track(track)
        self.write_scan(Scan(points, name, stamp_ns, None if pose is None else np.asarray(pose), track=track))

    @_one_at_a_time
    def write_scan(self, scan: Scan) -> None:
        """Add a scan as a `Reader` or a format gives it."""
        self._check_open()
        pending = prepare(scan, self._settings)
        planner = self._planner(scan.track)
        self._submit_gops(planner.add(pending))

    @_one_at_a_time
    def attach(self, path: str, data: bytes) -> None:
        """Store another file's bytes. Further calls with the same path add to its end."""
        self._check_open()
        if not isinstance(path, str):
            raise LpcmError(f"an attachment's path is text, not {path!r}")
        name_bytes(path)  # refuses what cannot be stored
        if not isinstance(data, bytes):
            data = memoryview(data).tobytes()
        self._submit_chunks(self._packer.add(path, data))

    @_one_at_a_time
    def attach_apart(self, path: str, data: bytes, packets: Sequence[Group] = ()) -> None:
        """Store a new attachment in chunks of its own, so that damage to it costs no other."""
        self._check_open()
        for chunk in chunks_apart(path, data):
            (piece,) = chunk.pieces
            if groups := groups_within(packets, piece):
                start = functools.partial(self._start_packets, piece, chunk.data, groups)
                self._enqueue(self._planning.submit(start), functools.partial(self._add_packets, piece))
            else:
                self._submit_chunks([chunk])

    @_one_at_a_time
    def end_track(self, name: str) -> None:
        """No more scans are expected in a track, so its last GOP and its sensor need not wait in memory."""
        self._check_open()
        if planner := self._planners.get(name):
            self._submit_gops(planner.flush())
            planner.forget()

    @_one_at_a_time
    def flush(self) -> None:
        """End the open GOPs, and wait until all that was added is written."""
        self._check_open()
        for planner in self._planners.values():
            self._submit_gops(planner.flush(), caller_waits=True)
        self._submit_chunks(self._packer.flush())
        self._outbox.wait(most=0)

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
        has_footer = False
        try:
            if whole or not self._outbox.fault:
                self.flush()
            if whole:
                self._assembler.finish()
                has_footer = True
        finally:
            self._closed = True
            self._planning.close()
            self._workers.close()
            self._outbox.discard()
            self._sink.close(has_footer)

    def _check_open(self) -> None:
        if self._outbox.fault:
            raise self._outbox.fault
        if self._closed:
            raise LpcmError("the writer is closed")

    def _planner(self, track: Track) -> TrackPlanner:
        if track.name not in self._planners:
            stored = StoredTrack(track, self._settings.max_error, self._settings.reorder)
            self._planners[track.name] = TrackPlanner(stored, self._settings, self._sensor, self._ids)
        planner = self._planners[track.name]
        if planner.stored.track != track:
            raise LpcmError(f"track {track.name!r} already has another format, frame, scale or offset")
        return planner

    def _submit_gops(self, gops: Iterable[Gathered], caller_waits: bool = False) -> None:
        try:
            for gop in gops:
                start = functools.partial(self._start, gop.plan)
                if caller_waits or gop.is_lent:
                    self._planning.drain()
                    self._enqueue(start(), self._add_gop)
                else:
                    self._enqueue(self._planning.submit(start), self._add_gop)
        except BaseException as fault:  # scans are lost, so the file must never get a footer
            self._outbox.fault = fault
            raise

    def _start(self, make_plan: Callable[[], Plan]) -> Future[CodedGop]:
        """A GOP is one worker's job. Rival ways to code it, or the chunks of a huge scan, share all the workers."""
        plan = make_plan()
        if len(plan) > 1:
            rivals = self._workers.share(encode_gop, plan)
            return finished(min(rivals, key=self._ids.size_with_resources))
        (job,) = plan
        if job.scans[0].is_huge:
            return finished(encode_gop(job, self._workers.share))
        return self._workers.submit(encode_gop, job)

    def _add_gop(self, gop: CodedGop) -> None:
        self._assembler.add_gop(gop, self._ids.record)

    def _start_packets(self, piece: Piece, data: bytes, groups: Sequence[Group]) -> Future[PacketChunk | bytes]:
        """It runs in turn with the GOPs' plans, so the ids do not depend on timing.

        Weights may not pay in a short file.
        """
        settings = self._settings
        is_doubtful = settings.try_without_weights and not self._has_packets
        self._has_packets = True
        rivals = []
        for coder in [settings.trial_coder] * is_doubtful + [settings.coder]:
            id = self._ids.of(coder.stored)
            rivals.append(Rival(coder.instance, id, len(self._ids.record(id))))
        return self._workers.submit(ChunkJob.encode, ChunkJob(piece, data, groups, rivals))

    def _add_packets(self, piece: Piece, coded: PacketChunk | bytes) -> None:
        if isinstance(coded, PacketChunk):
            self._assembler.add_packets(coded, self._ids.record)
        else:
            self._assembler.add_chunk([piece], coded)

    def _submit_chunks(self, chunks: Iterable[Chunk]) -> None:
        for pieces, data in chunks:
            add = functools.partial(self._assembler.add_chunk, pieces)
            self._enqueue(self._workers.submit(chunk_record, pieces, data), add)

    def _enqueue[Result](self, job: Future[Result], write: Callable[[Result], None]) -> None:
        self._outbox.add(job, write)
        self._outbox.wait(most=1 if self._workers.inline else self._workers.window)
