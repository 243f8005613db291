"""Hands out an archive's scans by track and name, as files ask for them.

Files ask nearly in order, so each track is decoded ahead on the workers. A database may ask for a scan a little early
and again later, so scans wait in a bounded cache until they are released.
"""

from collections import OrderedDict
from collections.abc import Iterator, Sequence

from lpcm_core.kit.schema import Schema, flatten
from lpcm_core.reader import Reader
from lpcm_core.scans import Scan

from ..progress import Advance

CACHE_BYTES = 128 << 20
MOST_PASSED = 64  # beyond so many scans, decoding starts anew instead of going on


class _Track:
    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.numbers = {name: number for number, name in enumerate(reader.names)}
        self.next = 0
        self.ahead: Iterator[Scan] | None = None


class ScanSupply:
    def __init__(self, reader: Reader, advance: Advance) -> None:
        self._reader = reader
        self._advance = advance
        self._tracks: dict[str, _Track] = {}
        self._given: dict[str, set[int]] = {}
        self._cache: OrderedDict[tuple[str, int], Scan] = OrderedDict()
        self._cache_bytes = 0

    def _track(self, name: str) -> _Track | None:
        if name not in self._tracks and name in self._reader.archive.gops_by_track:
            self._tracks = {known: track for known, track in self._tracks.items() if not self._is_done(known)}
            self._tracks[name] = _Track(self._reader.of_track(name))
        return self._tracks.get(name)

    def _is_done(self, name: str) -> bool:
        """Whether a track need not be kept open, so that memory does not grow with the number of tracks."""
        track = self._tracks[name]
        return track.ahead is None and (name, track.next - 1) not in self._cache

    def get(self, track: str, name: str) -> Scan | None:
        found = self._track(track)
        if not found or (number := found.numbers.get(name)) is None:
            return None
        if (track, number) not in self._cache:
            self._decode(track, found, number)
        if number not in (given := self._given.setdefault(track, set())):
            given.add(number)
            self._advance(1)
        self._cache.move_to_end((track, number))
        return self._cache[track, number]

    def _decode(self, name: str, track: _Track, number: int) -> None:
        if number < track.next:
            self._keep(name, number, next(track.reader.scans([number])))
            return
        if track.ahead is None or number > track.next + MOST_PASSED:
            track.ahead, track.next = track.reader.scans(range(number, len(track.reader))), number
        while track.next <= number:
            self._keep(name, track.next, next(track.ahead))
            track.next += 1
        if track.next == len(track.reader):
            track.ahead = None

    def _keep(self, track: str, number: int, scan: Scan) -> None:
        while self._cache and self._cache_bytes + scan.points.nbytes > CACHE_BYTES:
            self._cache_bytes -= self._cache.popitem(last=False)[1].points.nbytes
        if (track, number) not in self._cache:
            self._cache[track, number] = scan
            self._cache_bytes += scan.points.nbytes

    def release(self, track: str, name: str) -> None:
        found = self._tracks.get(track)
        if found and (scan := self._cache.pop((track, found.numbers.get(name, -1)), None)):
            self._cache_bytes -= scan.points.nbytes

    def take(self, track: str, name: str) -> Scan | None:
        """A scan that is asked for only once."""
        scan = self.get(track, name)
        self.release(track, name)
        return scan

    def has_all_fields(self, scan: Scan) -> bool:
        """Whether a scan was decoded with every field that the archive has of it."""
        track, archive = self._tracks[scan.track.name], self._reader.archive
        schema = archive.resource(archive.frame(*track.reader.place(track.numbers[scan.name])).schema)
        return isinstance(schema, Schema) and len(schema.fields) == len(flatten(scan.points)[0].fields)

    def left(self, track: str) -> Sequence[int]:
        """The numbers of the scans that nothing has asked for."""
        given = self._given.get(track, set())
        return [number for number in range(len(self._reader.of_track(track))) if number not in given]
