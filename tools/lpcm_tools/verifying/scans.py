"""Compares an input's scans with the archive's, for files that are not to come back byte for byte."""

from collections.abc import Iterable, Sequence

import numpy as np

from lpcm_core.container.resources import StoredTrack
from lpcm_core.errors import LpcmError
from lpcm_core.kit.schema import AXES, flatten, select
from lpcm_core.reader import Reader
from lpcm_core.scans import Scan, Track

from ..evaluation import nearest_distances
from ..restoring.supply import ScanSupply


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


def compare_scans(originals: Iterable[Scan], reader: Reader, fields: Sequence[str] | None) -> set[str]:
    """Raise an `LpcmError` at the first scan that the archive lacks or holds worse than it may. Returns their names."""
    stored = {each.track.name: each for each in reader.archive.tracks.values()}
    tracks: dict[str, list[str]] = {}  # those that have a scan, by its name
    for track in stored:
        for name in reader.of_track(track).names:
            tracks.setdefault(name, []).append(track)
    supply = ScanSupply(reader, lambda _: None)
    compared = set()
    for original in originals:
        fault: str | None = None
        for track in _likely_tracks(original, tracks.get(original.name, [])):
            decoded = supply.take(track, original.name)
            if decoded and not (fault := difference(original, decoded, stored[track], fields)):
                break
        else:
            raise LpcmError(
                f"{original.name} " + (f"differs from its source: {fault}" if fault else "is not in the file")
            )
        compared.add(original.name)
    return compared


def _likely_tracks(scan: Scan, tracks: Sequence[str]) -> list[str]:
    """A track's name depends on what else was stored with it, so a part of the input may give another."""
    if scan.track.name in tracks:
        return [scan.track.name]
    if not scan.track.is_recorded:
        return list(tracks)
    return [name for name in tracks if Track(name).topic == scan.track.topic]
