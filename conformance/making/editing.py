"""Takes a file apart, and puts it together again with right checksums and tables."""

import io
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from lpcm_core.container import records
from lpcm_core.container.assembler import Assembler, CodedGop
from lpcm_core.container.frames import Frame, frame_record
from lpcm_core.container.framing import HEAD_BYTES, parse, seal
from lpcm_core.container.resources import resource_record
from lpcm_core.container.streams import Stream as Labelled
from lpcm_core.container.streams import pack_streams, unpack_streams
from lpcm_core.kit.deflating import deflate, inflate
from lpcm_core.reader import Reader
from lpcm_core.scans import Scan
from lpcm_core.writer import Writer


class Stream(NamedTuple):
    name: str
    data: bytes
    features: str
    spec: str
    full: bool = False


def written(scans: Iterable[Scan | np.ndarray], **options: Any) -> bytes:
    with Writer(file := io.BytesIO(), workers=1, **options) as writer:
        for scan in scans:
            writer.write_scan(scan if isinstance(scan, Scan) else Scan(scan))
    return file.getvalue()


@dataclass(frozen=True)
class Draft:
    """A file of one GOP. Each method gives a changed copy. The frame that changes is the last."""

    frames: tuple[Frame, ...]
    resources: dict[int, bytes]  # whole records
    before: bytes = b""  # records to put before the frames
    tail: bytes = b""  # bytes to add to the last frame's body

    @classmethod
    def of(cls, file: bytes) -> Draft:
        archive = Reader(io.BytesIO(file)).archive
        frames = tuple(archive.frame(0, int(position)) for position in np.argsort(archive.index.frames["offset"]))
        ids = set().union(*(frame.resources for frame in frames))
        return cls(frames, {id: resource_record(id, archive.resource(id)) for id in ids})

    @property
    def last(self) -> Frame:
        return self.frames[-1]

    def frame(self, **changes: Any) -> Draft:
        return replace(self, frames=(*self.frames[:-1], replace(self.last, **changes)))

    def part(self, index: int = 0, **changes: Any) -> Draft:
        return self.frame(
            parts=tuple(replace(part, **changes) if at == index else part for at, part in enumerate(self.last.parts))
        )

    def stream(
        self, role: int, nth: int, change: Callable[[bytes], bytes | bytearray | None] | bytes | bytearray
    ) -> Draft:
        """Replace a stream of the first part, or with None drop it."""
        streams = unpack_streams(self.last.parts[0].streams)
        at = [index for index, stream in enumerate(streams) if stream.role == role][nth]
        data = change(streams[at].data) if callable(change) else change
        streams[at : at + 1] = [] if data is None else [Labelled(role, bytes(data))]
        return self.part(streams=pack_streams(streams))

    def content(self, id: int, change: Callable[[bytes], bytes]) -> Draft:
        """Change a resource's inflated bytes."""
        record = self.resources[id]
        content = change(inflate(parse(records.Resource, record[HEAD_BYTES:]).deflated, 1 << 24))
        changed = seal(record[len(records.SYNC)], records.Resource.build({"id": id, "deflated": deflate(content)}))
        return replace(self, resources=self.resources | {id: changed})

    def resource(self, resource_id: int, **changes: Any) -> Draft:
        """Change a resource's fields, each to a value or through a function of its old one."""
        layout = records.LAYOUTS[records.Type(self.resources[resource_id][len(records.SYNC)])]

        def change(content: bytes) -> bytes:
            fields = layout.parse(content)
            return layout.build(
                fields | {name: new(fields[name]) if callable(new) else new for name, new in changes.items()}
            )

        return self.content(resource_id, change)

    def build(self) -> bytes:
        assembler = Assembler((file := io.BytesIO()).write)
        if self.before:
            assembler.add_chunk([], self.before)
        bodies = [frame_record(frame) for frame in self.frames]
        bodies[-1] = seal(records.Type.FRAME, bodies[-1][HEAD_BYTES:-4] + self.tail)
        box = np.array([[-np.inf] * 3, [np.inf] * 3])
        assembler.add_gop(CodedGop(self.frames, bodies, box), lambda id: self.resources.get(id, unknown_record(False)))
        assembler.finish()
        return file.getvalue()


def unknown_record(must_understand: bool) -> bytes:
    head = records.Head.build({"type": 200, "flags": 0x80 | must_understand, "size": 3})
    return b"".join(data + zlib.crc32(data).to_bytes(4, "little") for data in (head, b"new"))
