"""Every record of a file as plain values. It needs neither the file's index nor its plugins."""

import dataclasses
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from lpcm_core.container import records
from lpcm_core.container.chunks import PacketChunk, chunk_pieces
from lpcm_core.container.frames import parse_frame
from lpcm_core.container.framing import Gap, Record, salvage
from lpcm_core.container.records import Type
from lpcm_core.container.resources import Resource, StoredTrack, parse_resource
from lpcm_core.container.streams import unpack_streams
from lpcm_core.container.tables import Index, parse_poses
from lpcm_core.errors import LpcmError
from lpcm_core.reader import Reader
from lpcm_core.storage import Source

from .summary import bytes_by_stream, stream_name

GAP = "gap"  # the type of an entry for bytes that hold no whole record
TYPE_NAMES = {type: type.name.lower() for type in Type}
IN_TITLE = ("offset", "size", "type", "checksum", "must_understand")
HEX_WIDTH = 16
INDENT = " " * 14

type Entry = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Filter:
    types: Sequence[str] | None = None
    frames: slice | None = None
    track: str | None = None
    offset: int | None = None

    def check(self) -> None:
        if unknown := set(self.types or ()) - set(TYPE_NAMES.values()):
            raise LpcmError(f"there is no record type {min(unknown)!r}; choose from {', '.join(TYPE_NAMES.values())}")
        if self.frames and min(self.frames.start or 0, self.frames.stop or 0) < 0:
            raise LpcmError("dump reads a file from its start, so --frames cannot count from the end")

    def takes(self, entry: Entry) -> bool:
        """A gap may have been of any type and any scan, so only an offset leaves it out."""
        if self.offset is not None and not entry["offset"] <= self.offset < entry["offset"] + entry["size"]:
            return False
        if entry["type"] == GAP:
            return True
        if self.frames or self.track is not None:
            numbers = range(1 << 48)[self.frames or slice(None)]
            return entry.get("scan", -1) in numbers and self.track in (None, entry.get("track_name"))
        return not self.types or entry["type"] in self.types


def entries(source: str | Path, filter: Filter = Filter(), hex: bool = False) -> Iterator[Entry]:
    """An entry with a "fault" is damaged."""
    filter.check()
    resources: dict[int, Resource] = {}
    is_end_told = False
    with closing(Source(source)) as file:
        for found in salvage(file.read, file.size or 0):
            entry = _gap_entry(found, file) if isinstance(found, Gap) else _record_entry(found, resources)
            is_end_told = isinstance(found, Gap) or found.type == Type.FOOTER
            if not filter.takes(entry):
                continue
            if hex:
                entry["hex"] = file.read(entry["offset"], entry["size"]).hex()
            yield entry
        if not is_end_told:
            yield {"offset": file.size, "size": 0, "type": GAP, "fault": "the file ends before its footer"}


def _gap_entry(gap: Gap, file: Source) -> Entry:
    is_whole_file = gap.offset == len(records.MAGIC) and gap.end == file.size
    if is_whole_file and file.read(0, len(records.MAGIC)) != records.MAGIC:
        raise LpcmError("not an LPCM file")
    return {"offset": gap.offset, "size": gap.end - gap.offset, "type": GAP, "fault": gap.fault}


def _record_entry(record: Record, resources: dict[int, Resource]) -> Entry:
    entry: Entry = {
        "offset": record.offset,
        "size": record.end - record.offset,
        "type": TYPE_NAMES[Type(record.type)] if record.type in Type else f"unknown {record.type}",
        "must_understand": bool(record.flags & records.MUST_UNDERSTAND),
        "checksum": f"{zlib.crc32(record.body):08x}",
    }
    try:
        fields = _fields(record, resources)
    except LpcmError as fault:
        return entry | {"fault": str(fault)}
    return entry | {("point_size" if name == "size" else name): value for name, value in fields.items()}


def _fields(record: Record, resources: dict[int, Resource]) -> Entry:
    """A resource is added to `resources`, so that later frames can be told by name."""
    if record.type in records.RESOURCES:
        id, resource = parse_resource(record)
        return {"id": id} | _plain(resources.setdefault(id, resource))
    match record.type:
        case Type.FRAME:
            return _frame_fields(record, resources)
        case Type.CHUNK:
            return {"pieces": _plain(chunk_pieces(record))}
        case Type.PACKETS:
            return _packets_fields(PacketChunk.parse(record))
        case Type.POSES:
            return {"poses": _plain(parse_poses(record))}
        case Type.INDEX:
            return _index_fields(Index(record))
        case Type.HEADER | Type.FOOTER:
            parsed = record.parse(Type(record.type))
            return {name: value for name, value in parsed.items() if not name.startswith("_")}
    return {}


def _frame_fields(record: Record, resources: dict[int, Resource]) -> Entry:
    frame = parse_frame(record)
    track = resources.get(frame.track)
    track_name = track.track.name if isinstance(track, StoredTrack) else None
    streams = bytes_by_stream(frame, resources.get(frame.schema))
    head = {"scan": frame.number, "kind": frame.kind, "track_name": track_name}
    return head | _plain(frame) | {"bytes_by_stream": dict(streams)}


def _packets_fields(chunk: PacketChunk) -> Entry:
    groups = []
    for streams in chunk.groups:
        sizes: Counter[str] = Counter()
        for role, data in unpack_streams(streams):
            sizes[stream_name(role, None)] += len(data)
        groups.append(dict(sizes))
    fields = {"pieces": _plain(chunk.pieces), "coder": chunk.coder}
    return fields | {"plain_bytes": chunk.plain_size, "compressed": _plain(chunk.compressed), "groups": groups}


def _index_fields(index: Index) -> Entry:
    return {
        "resources": _plain(index.resources),
        "gops": _plain(index.gops),
        "frames": [row | {"name": name} for row, name in zip(_plain(index.frames), index.frame_names)],
        "pieces": [row | {"path": path} for row, path in zip(_plain(index.pieces), index.piece_paths)],
    }


def _plain(value: Any) -> Any:
    """As JSON can hold it. Bytes are only counted."""
    if dataclasses.is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, np.ndarray) and value.dtype.names:
        return [{name: _plain(row[name].tolist()) for name in value.dtype.names} for row in value]
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, float) and not np.isfinite(value):
        return str(value)
    return f"{len(value)} bytes" if isinstance(value, bytes) else value


def lines_of(entry: Entry) -> Iterator[str]:
    title = f"{entry['offset']:>10}  {entry['type']}, {entry['size']} bytes"
    yield f"{title}, crc {entry['checksum']}" if "checksum" in entry else title
    for name, value in entry.items():
        is_table = isinstance(value, list) and value and isinstance(value[0], dict)
        if name == "hex":
            yield from _hex_lines(bytes.fromhex(value), entry["offset"])
        elif is_table:
            yield from (f"{INDENT}{name}[{index}]: {_text(row)}" for index, row in enumerate(value))
        elif name not in IN_TITLE and value not in (None, "", []):
            yield f"{INDENT}{name}: {_text(value)}"


def _hex_lines(data: bytes, offset: int) -> Iterator[str]:
    for at in range(0, len(data), HEX_WIDTH):
        yield f"{offset + at:>10}    {data[at : at + HEX_WIDTH].hex(' ')}"


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return "  ".join(f"{name}={_text(each)}" for name, each in value.items())
    if isinstance(value, list):
        return f"[{', '.join(map(_text, value))}]"
    return f"{value:.9g}" if isinstance(value, float) else str(value)


def save_planes(source: str | Path, track: str | None, frames: slice | None, target: str, force: bool) -> list[str]:
    """Decode one frame, and save its planes in their order as a NumPy archive. Returns their names."""
    from .decoding import chosen_numbers  # these load numba, which a plain dump does not need
    from .files.staging import staged_file
    from .images import seen_scans

    with Reader(source, track=track) as reader, staged_file(target, force, [source]) as path, path.open("wb") as file:
        numbers = chosen_numbers(len(reader), frames)
        if len(numbers) != 1:
            raise LpcmError("--planes saves one frame: choose it with --frames N")
        (seen,) = seen_scans(reader, numbers)
        schema = reader.archive.resource(seen.frame.schema)
        arrays: dict[str, Any] = {}
        for index, (plane, context) in enumerate(seen.planes):
            stream = "".join(char if char.isalnum() else "_" for char in stream_name(context.role, schema))
            name = f"{index:02}_{stream}"
            arrays[name] = plane
            for number, guide in enumerate(context.guides):
                arrays[f"{name}_guide{number}"] = guide
            if context.mask is not None:
                arrays[f"{name}_mask"] = context.mask
        np.savez_compressed(file, **arrays)
    return list(arrays)
