"""Finds frames, resources and attachments in a whole file through its index, without decoding any point."""

import functools
from collections.abc import Iterator

import numpy as np

from ..errors import DamagedError, require
from .chunks import Piece, read_chunk
from .frames import Frame, parse_frame
from .framing import FOOTER_BYTES, ReadAt, Record, read_opening, read_record
from .records import Type
from .resources import Resource, StoredTrack, parse_resource
from .tables import Index, parse_poses


class Archive:
    """A whole file, opened from its footer. Records are read only as they are asked for."""

    def __init__(self, read: ReadAt, size: int) -> None:
        self._read, self.size = read, size
        self.version: int = read_opening(read).parse(Type.HEADER).version
        try:
            self._footer = read_record(read, max(size - FOOTER_BYTES, 0)).parse(Type.FOOTER)
        except DamagedError as fault:
            raise DamagedError("the file is cut short or its end is damaged; `lpcm recover` saves the rest") from fault
        index = self.record(self._footer.index)
        self.index = Index(index)
        # An attachment may be another LPCM file, and a cut just after it would leave that file's footer at the end.
        require(index.end == size - FOOTER_BYTES, "its footer belongs to another file")
        self.tail: int = self._footer.poses  # where the tables start
        self._resources: dict[int, Resource] = {}
        self._last_chunk: tuple[int, dict[Piece, bytes]] = (-1, {})  # its offset and its contents

    def record(self, offset: int) -> Record:
        return read_record(self._read, int(offset))

    def resource(self, id: int) -> Resource:
        """A resource, from whichever of its copies is whole."""
        if id in self._resources:
            return self._resources[id]
        last_fault = DamagedError(f"damaged file: resource {id} is missing")
        copies = self.index.resources[self.index.resources["id"] == id]
        for offset in copies["offset"]:
            try:
                found_id, resource = parse_resource(self.record(offset))
                require(found_id == id, "the index does not match a resource")
                return self._resources.setdefault(id, resource)
            except DamagedError as fault:
                last_fault = fault
        raise last_fault

    @functools.cached_property
    def tracks(self) -> dict[int, StoredTrack]:
        """By id, in the order in which they start."""
        tracks = {}
        for id in dict.fromkeys(self.index.gops["track"].tolist()):
            track = self.resource(id)
            if not isinstance(track, StoredTrack):
                raise DamagedError("damaged file: a GOP's track is another kind of resource")
            tracks[id] = track
        return tracks

    @functools.cached_property
    def gops_by_track(self) -> dict[str, list[int]]:
        """The rows of the GOP index, by the name of their track."""
        rows: dict[int, list[int]] = {}
        for row, id in enumerate(self.index.gops["track"].tolist()):
            rows.setdefault(id, []).append(row)
        return {stored.track.name: rows[id] for id, stored in self.tracks.items()}

    @functools.cached_property
    def poses(self) -> np.ndarray:
        """The pose table, with a row for each row of `index.frames`."""
        poses = parse_poses(self.record(self._footer.poses))
        require(len(poses) == len(self.index.frames), "the pose table does not match the index")
        return poses

    def frame(self, gop: int, position: int) -> Frame:
        """The frame at a position in the GOP of a row of the index."""
        row = self.index.gops[gop]
        require(position < row["size"], "a frame refers to one outside its GOP")
        offset = self.index.frames["offset"][self.index.gop_rows[gop] + position]
        frame = parse_frame(self.record(offset))
        place = (frame.track, frame.gop_first, frame.gop_size, frame.position)
        require(place == (row["track"], row["first"], row["size"], position), "the index does not match a frame")
        return frame

    @functools.cached_property
    def attachments(self) -> dict[str, list[int]]:
        """The rows in `index.pieces` of each attachment, by path."""
        rows: dict[str, list[int]] = {}
        for row, path in enumerate(self.index.piece_paths):
            rows.setdefault(path, []).append(row)
        return rows

    def attachment(self, path: str) -> Iterator[bytes]:
        """The bytes of an attachment, piece by piece."""
        done = 0
        for offset, start, size, _ in self.index.pieces[self.attachments[path]].tolist():
            contents = self._chunk(offset)
            piece = Piece(path, start, size)
            require(piece in contents and start == done, f"a piece of the attachment {path!r} is missing")
            yield contents[piece]
            done += size

    def _chunk(self, offset: int) -> dict[Piece, bytes]:
        """The last one is kept, since many small files share it."""
        last_offset, contents = self._last_chunk
        if offset != last_offset:
            pieces = read_chunk(self.record(offset), self.resource)
            contents = dict(reversed(pieces))  # of two equal pieces, the first holds
            self._last_chunk = (offset, contents)
        return contents
