"""Checks a file against its own checksums and hashes, and against its source."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from lpcm_core.container import records
from lpcm_core.container.chunks import read_chunk
from lpcm_core.container.frames import Frame, parse_frame
from lpcm_core.container.framing import walk
from lpcm_core.container.resources import StoredTrack, parse_resource
from lpcm_core.errors import LpcmError, require
from lpcm_core.reader import Reader
from lpcm_core.scans import Scan
from lpcm_core.schema import AXES, flatten, select
from lpcm_core.storage import Source

from .decoding import counted
from .evaluation import nearest_distances
from .files.inputs import Contents, Wishes
from .progress import Progress, silent


def _rows(points: np.ndarray, blank: Sequence[str], unordered: bool) -> np.ndarray:
    """Each point's bytes, with some fields set to 0."""
    rows = points.view(np.uint8).copy().view(points.dtype)
    for name in blank:
        rows[name] = 0
    opaque = rows.view(f"V{rows.itemsize}")
    return np.sort(opaque) if unordered else opaque


def _farthest(before: np.ndarray, after: np.ndarray, unordered: bool) -> float:
    finite = np.isfinite(before).all(axis=1), np.isfinite(after).all(axis=1)
    if not unordered:
        kept = np.array_equal(before[~finite[0]], after[~finite[0]], equal_nan=True)
        return float(np.linalg.norm(before[finite[0]] - after[finite[0]], axis=1).max(initial=0)) if kept else np.inf
    first, second = before[finite[0]], after[finite[1]]
    if len(first) != len(second) or not len(first):
        return np.inf if len(first) != len(second) else 0.0
    return max(float(distances.max()) for distances in nearest_distances(first, second))


def difference(original: Scan, decoded: Scan, stored: StoredTrack, fields: Sequence[str] | None) -> str | None:
    """What a decoded scan lacks beyond what its track was allowed to give up."""
    (schema, _, before), (_, _, after) = flatten(original.points), flatten(decoded.points)
    if (kept := schema.kept(fields)) is not None:
        before = select(before, kept)
    if missing := [name for name in before.dtype.names or () if name not in (after.dtype.names or ())]:
        return f"the file lacks {', '.join(missing)}; if --fields asked for that, give it here too"
    if before.dtype != after.dtype or len(before) != len(after):
        return f"{len(before)} points of {before.dtype.names} are stored as {len(after)} of {after.dtype.names}"
    if (original.name, original.header, original.trailer) != (decoded.name, decoded.header, decoded.trailer):
        return "its name or its header differs"
    blank = AXES if stored.max_error else ()
    if _rows(before, blank, stored.reordered).tobytes() != _rows(after, blank, stored.reordered).tobytes():
        return "its values differ"
    if (
        stored.max_error
        and not (move := _farthest(original.xyz(), decoded.xyz(), stored.reordered)) <= stored.max_error
    ):
        return f"a point lies {1000 * move:.3g} mm from its original"
    return None


def _compare(
    contents: Contents, reader: Reader, scans: dict[str, Iterator[Scan]], fields: Sequence[str] | None
) -> None:
    stored = {track.track.name: track for track in reader.archive.tracks.values()}
    digests: dict[str, hashlib.blake2b] = defaultdict(hashlib.blake2b)
    for item in contents:
        if not isinstance(item, Scan):
            digests[item.path].update(item.data)
        elif not (decoded := next(scans.get(item.track.name, iter(())), None)):
            raise LpcmError(f"{item.name} is not in the file")
        elif fault := difference(item, decoded, stored[item.track.name], fields):
            raise LpcmError(f"{item.name} differs from its source: {fault}")
    for path, digest in digests.items():
        found = hashlib.blake2b()
        for piece in reader.archive.attachment(path) if path in reader.archive.attachments else ():
            found.update(piece)
        if path not in reader.archive.attachments or found.digest() != digest.digest():
            raise LpcmError(f"{path.partition(chr(0))[0]} differs from its source, or is not in the file")


def check_records(source: str | Path) -> None:
    """Every checksum, and the rules of order that a reader with the index never meets."""
    known: set[int] = set()
    sizes: Counter[int | str] = Counter()  # the scans of each track so far, and the bytes of each attachment
    gop: dict[int, Frame] = {}
    with closing(Source(source)) as file:
        for record in walk(file.read):
            if record.type in records.RESOURCES:
                known.add(parse_resource(record)[0])
            elif record.type == records.Type.CHUNK:
                for piece, _ in read_chunk(record):
                    require(piece.start == sizes[piece.path], "a piece of an attachment is out of place")
                    sizes[piece.path] += piece.size
            elif record.type == records.Type.FRAME:
                frame = parse_frame(record)
                first = next(iter(gop.values()), frame)
                require(
                    frame.resources <= known and set(frame.references) <= gop.keys(),
                    "a frame comes before what it needs",
                )
                place = (first.track, sizes[first.track], first.gop_size)
                require(
                    (frame.track, frame.gop_first, frame.gop_size) == place and frame.position not in gop,
                    "scans are missing",
                )
                gop[frame.position] = frame
                if len(gop) == frame.gop_size:
                    sizes[frame.track] += frame.gop_size
                    gop = {}
        require(not gop, "scans are missing")
        require(record.end == file.size, "bytes follow its footer")


def verify(
    source: str | Path,
    against: str | Path | None = None,
    wishes: Wishes = Wishes(),
    *,
    max_error: float = 0.0,
    fields: Sequence[str] | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: Progress = silent,
) -> int:
    """Raise an `LpcmError` at the first fault. All of `against` must be in the file. Returns the number of scans."""
    with ExitStack() as stack:
        whole = stack.enter_context(Reader(source))
        check_records(source)
        for path in whole.attachments:
            sum(map(len, whole.archive.attachment(path)))
        advance = stack.enter_context(progress("verifying", count := len(whole.archive.poses)))
        scans = {
            track.name: counted(
                iter(stack.enter_context(Reader(source, workers, track=track.name, executor=executor))), advance
            )
            for track in whole.tracks
        }
        if against is not None:
            for stored in whole.archive.tracks.values():
                if stored.max_error > max_error or stored.reordered > wishes.reorder:
                    option = (
                        "--reorder" if stored.max_error <= max_error else f"--max-error {1000 * stored.max_error:g}mm"
                    )
                    raise LpcmError(f"the file was written with {option}; if that is right, give it here too")
            contents = Contents(against, wishes)
            contents.tree.leave_out(source)
            _compare(contents, whole, scans, fields)
        for rest in scans.values():
            sum(1 for _ in rest)
    return count
