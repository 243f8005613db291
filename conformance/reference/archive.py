"""What container.md hands to originals.md: the scans by their names, and the attachments by their paths."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .arithmetic import Array, require
from .schemas import Schema


class Scan(NamedTuple):
    number: int  # in its track
    schema: Schema
    shape: list[int]
    header: bytes
    points: bytes
    trailer: bytes

    def bytes_of_points(self) -> Array:
        """A row for each point."""
        return np.frombuffer(self.points, np.uint8).reshape(-1, self.schema.size)


@dataclass
class Archive:
    scans: dict[tuple[bytes, bytes], Scan] = field(default_factory=dict)  # by the track's name and their own
    attachments: dict[bytes, bytearray] = field(default_factory=dict)  # in the order of their first pieces

    def add_scan(self, track: bytes, name: bytes, scan: Scan) -> None:
        """Of several scans with one name the last is meant, in whatever order their frames come."""
        namesake = self.scans.get((track, name), scan)
        self.scans[track, name] = max(namesake, scan, key=lambda candidate: candidate.number)

    def scan(self, track: bytes, name: bytes) -> Scan:
        require((track, name) in self.scans, f"the track {track!r} has no scan {name!r}")
        return self.scans[track, name]

    def attachment(self, path: bytes) -> bytes:
        require(path in self.attachments, f"the attachment {path!r} is missing")
        return bytes(self.attachments[path])
