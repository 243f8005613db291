"""container.md: records, resources, frames and chunks, read in one pass."""

import math
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from .archive import Archive, Scan
from .arithmetic import Reader, inflate, require
from .byte_coders import expand_zstd
from .frames import CodedPart, Frame, decode_scan
from .originals import originals
from .packets import decode_packets
from .planes import Layout
from .registry import Plugin
from .schemas import read_schema

MAGIC = bytes.fromhex("894C50434D0D0A1A")
SYNC = bytes.fromhex("A74C52E1")
HEADER, TRACK, SCHEMA, PLUGIN, TEMPLATE, FRAME, CHUNK, POSE_TABLE, INDEX, FOOTER, PACKETS = range(1, 12)

type Output = tuple[str, bytes]  # a file of conformance.md: its name and its content


class Track(NamedTuple):
    name: bytes
    scale: tuple[float, ...]


class Gop(NamedTuple):
    track: int
    first: int
    size: int


def read_record(file: Reader) -> tuple[int, Reader]:
    """Records: the type and the body of the next one."""
    require(file.left(), "the file is cut: it has no footer")
    head = Reader(file.take(14))
    require(head.take(4) == SYNC, "a record has no sync")
    require(file.unsigned(4) == zlib.crc32(head.data), "a record's head checksum is wrong")
    kind, flags, size = head.unsigned(1), head.unsigned(1), head.unsigned(8)
    require(size <= 2**36, "a record is too large")
    body = file.take(size)
    require(file.unsigned(4) == zlib.crc32(body), "a record's body checksum is wrong")
    require(HEADER <= kind <= PACKETS or not flags & 1, f"the file needs records of the unknown type {kind}")
    return kind, Reader(body)


class Resources:
    """Resources: the tracks, schemas, plugins and templates met so far."""

    def __init__(self) -> None:
        self.known: dict[int, tuple[int, Any]] = {}
        self.track_names: set[bytes] = set()

    def add(self, kind: int, body: Reader) -> None:
        identity = body.count(2**32 - 1)
        if identity not in self.known:
            read: Any = {TRACK: self.read_track, SCHEMA: read_schema, PLUGIN: Plugin, TEMPLATE: Reader.blob}[kind]
            self.known[identity] = kind, read(Reader(inflate(body.blob(), 2**24)))

    def read_track(self, reader: Reader) -> Track:
        name, _format, _frame = reader.blob(), reader.text(), reader.text()
        scale, offset, _max_error, _reordered = reader.f64(3), reader.f64(3), reader.f64(1), reader.unsigned(1)
        require(name not in self.track_names, "two tracks have the same name")
        require(all(1e-30 <= abs(value) <= 1e30 for value in scale), "a track's scale is out of range")
        require(all(map(math.isfinite, offset)), "a track's offset is not finite")
        self.track_names.add(name)
        return Track(name, scale)

    def get(self, identity: int, kind: int) -> Any:
        require(identity in self.known, f"a record names the unknown resource {identity}")
        found, resource = self.known[identity]
        require(found == kind, f"resource {identity} is not of the kind that a record names it as")
        return resource

    def plugin(self, identity: int, kind: str) -> Any:
        return self.get(identity, PLUGIN).use(kind)


class Scans:
    """Frame: the frames of all tracks, and the rules on their GOPs."""

    def __init__(self, resources: Resources, archive: Archive) -> None:
        self.resources = resources
        self.archive = archive
        self.gop = Gop(0, 0, 0)
        self.decoded: dict[int, list[Layout]] = {}  # the parts at each position of that GOP
        self.ends: dict[int, int] = {}  # where each track's last GOP ends

    def gop_is_whole(self) -> bool:
        return len(self.decoded) == self.gop.size

    def enter(self, gop: Gop, position: int) -> None:
        if self.gop_is_whole():
            require(gop.first == self.ends.get(gop.track, 0), "a GOP does not start where the one before ended")
            self.gop, self.decoded, self.ends[gop.track] = gop, {}, gop.first + gop.size
        require(gop == self.gop, "a frame lies among those of another GOP")
        require(position < gop.size, "a frame's position lies outside its GOP")
        require(position not in self.decoded, "a GOP holds a position twice")

    def read_frame(self, body: Reader) -> Iterator[Output]:
        resources = self.resources
        gop, position = Gop(body.count(), body.count(2**48 - 1), body.count(256)), body.count()
        track = resources.get(gop.track, TRACK)
        self.enter(gop, position)
        references = body.list_of(body.count, 4)
        require(all(other in self.decoded for other in references), "a frame comes before one that it refers to")
        schema = resources.get(body.count(), SCHEMA)
        coder = resources.plugin(body.count(), "coder")
        predictors = body.list_of(lambda: resources.plugin(body.count(), "predictor"), 8)
        shape = body.list_of(body.count, 8)
        require(math.prod(max(size, 1) for size in shape) <= 2**31, "a scan has too many points")
        name, flags = body.blob(), body.unsigned(1)
        if flags & 1:
            body.take(8)  # the stamp
        if flags & 2:
            check_pose(body.f64(7))
        header, trailer = self.read_source(body) if flags & 8 else (b"", b"")
        parts = body.list_of(
            lambda: CodedPart(resources.plugin(body.count(), "layout"), body.count(2**22, least=1), body.blob())
        )
        require(sum(part.points for part in parts) == math.prod(shape), "the parts do not add up to the scan")

        earlier = [(other - position, self.decoded[other]) for other in references]
        points, self.decoded[position] = decode_scan(Frame(track.scale, schema, coder, predictors, earlier, parts))
        number = gop.first + position
        self.archive.add_scan(track.name, name, Scan(number, schema, shape, header, points, trailer))
        stem = f"{gop.track}-{number}"
        yield f"{stem}.points", points
        yield from ((f"{stem}.{end}", data) for end, data in (("header", header), ("trailer", trailer)) if data)

    def read_source(self, body: Reader) -> tuple[bytes, bytes]:
        template, header_size = self.resources.get(body.count(), TEMPLATE), body.count()
        source = inflate(body.blob(), 2**28, template)
        require(header_size <= len(source), "a scan's header is larger than its source")
        return source[:header_size], source[header_size:]


def check_pose(pose: tuple[float, ...]) -> None:
    require(all(map(math.isfinite, pose)), "a pose is not finite")
    require(abs(math.hypot(*pose[:4]) - 1) <= 1e-6, "a pose's quaternion is not of length 1")


def read_chunk(kind: int, body: Reader, resources: Resources, attachments: dict[bytes, bytearray]) -> None:
    """Chunk, of either type: add its pieces to the attachments."""
    pieces = body.list_of(lambda: (body.blob(), body.count(), body.count()))
    total = sum(size for _, _, size in pieces)
    require(total <= 2**24, "a chunk's pieces are too large")
    if kind == PACKETS:
        content = Reader(decode_packets(body, resources.plugin(body.count(), "coder"), total))
    else:
        content = Reader(expand_zstd(body.blob(), total))
    require(content.left() == total, "a chunk does not hold exactly its pieces")
    for path, start, size in pieces:
        attachment = attachments.setdefault(path, bytearray())
        require(start == len(attachment), "a piece does not start where the earlier ones ended")
        attachment += content.take(size)


def decode_file(data: bytes) -> Iterator[Output]:
    require(data.startswith(MAGIC), "this is not an LPCM file")
    file = Reader(data[len(MAGIC) :])
    kind, body = read_record(file)
    require(kind == HEADER, "the file does not start with a header")
    version = body.unsigned(2)
    require(version == 1, f"the format version {version} is unknown")

    resources = Resources()
    archive = Archive()
    scans = Scans(resources, archive)
    while kind != FOOTER:
        kind, body = read_record(file)
        if kind in (TRACK, SCHEMA, PLUGIN, TEMPLATE):
            resources.add(kind, body)
        elif kind == FRAME:
            yield from scans.read_frame(body)
        elif kind in (CHUNK, PACKETS):
            read_chunk(kind, body, resources, archive.attachments)
    require(body.left() == 16 and not file.left(), "the footer is not the file's last 38 bytes")
    require(scans.gop_is_whole(), "the last GOP lacks a frame")
    for number, attachment in enumerate(archive.attachments.values()):
        yield f"{number}.attachment", bytes(attachment)
    for number, original in originals(archive):
        yield f"{number}.original", original
