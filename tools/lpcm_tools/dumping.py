"""Every record of a file as plain values. It needs neither the file's index nor its plugins."""

import dataclasses
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from lpcm_core.container import records
from lpcm_core.container.chunks import chunk_pieces
from lpcm_core.container.frames import parse_frame
from lpcm_core.container.framing import Gap, Record, salvage
from lpcm_core.container.records import Type
from lpcm_core.container.resources import Resource, StoredTrack, parse_resource
from lpcm_core.container.tables import Index, parse_poses
from lpcm_core.errors import LpcmError
from lpcm_core.reader import Reader
from lpcm_core.storage import Source

from .summary import bytes_by_stream, stream_name

type Entry = dict[str, Any]
HEX_WIDTH = 16


@dataclasses.dataclass(frozen=True)
class Filter:
    types: Sequence[str] | None = None
    frames: slice | None = None
    track: str | None = None
    offset: int | None = None

    def takes(self, entry: Entry) -> bool:
        if self.offset is not None and not entry["offset"] <= self.offset < entry["offset"] + entry["size"]:
            return False
        if entry["type"] == "gap" or not (self.frames or self.track is not None):
            return entry["type"] in ("gap", *(self.types or [entry["type"]]))
        numbers = range(1 << 48)[self.frames or slice(None)]
        return entry.get("scan", -1) in numbers and self.track in (None, entry.get("track_name"))


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, np.ndarray) and value.dtype.names:
        return [{name: _plain(row[name].tolist()) for name in value.dtype.names} for row in value]
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, float) and not np.isfinite(value):
        return str(value)
    return f"{len(value)} bytes" if isinstance(value, bytes) else value


def _fields(record: Record, resources: dict[int, Resource]) -> Entry:
    if record.type in records.RESOURCES:
        id, resource = parse_resource(record)
        return {"id": id} | _plain(resources.setdefault(id, resource))
    if record.type == Type.FRAME:
        frame = parse_frame(record)
        track, streams = resources.get(frame.track), bytes_by_stream(frame, resources.get(frame.schema))
        head = {
            "scan": frame.number,
            "kind": frame.kind,
            "track_name": track.track.name if isinstance(track, StoredTrack) else None,
        }
        return head | _plain(frame) | {"bytes_by_stream": dict(streams)}
    if record.type == Type.CHUNK:
        return {"pieces": _plain(chunk_pieces(record))}
    if record.type == Type.POSES:
        return {"poses": _plain(parse_poses(record))}
    if record.type == Type.INDEX:
        index = Index(record)
        frames = [row | {"name": name} for row, name in zip(_plain(index.frames), index.frame_names)]
        pieces = [row | {"path": path} for row, path in zip(_plain(index.pieces), index.piece_paths)]
        return {"resources": _plain(index.resources), "gops": _plain(index.gops), "frames": frames, "pieces": pieces}
    parsed = record.parse(Type(record.type)) if record.type in tuple(Type) else {}
    return {name: value for name, value in parsed.items() if not name.startswith("_")}


def entries(source: str | Path, filter: Filter = Filter(), hex: bool = False) -> Iterator[Entry]:
    """An entry with a "fault" is damaged."""
    if unknown := set(filter.types or ()) - {type.name.lower() for type in Type}:
        raise LpcmError(
            f"there is no record type {min(unknown)!r}; choose from {', '.join(t.name.lower() for t in Type)}"
        )
    if filter.frames and min(filter.frames.start or 0, filter.frames.stop or 0) < 0:
        raise LpcmError("dump reads a file from its start, so --frames cannot count from the end")
    resources: dict[int, Resource] = {}
    with closing(Source(source)) as file:
        last: Record | Gap | None = None
        for last in salvage(file.read, file.size or 0):
            entry: Entry = {"offset": last.offset, "size": last.end - last.offset}
            if isinstance(last, Gap):
                if (
                    entry["size"] + len(records.MAGIC) == file.size
                    and file.read(0, len(records.MAGIC)) != records.MAGIC
                ):
                    raise LpcmError("not an LPCM file")
                entry |= {"type": "gap", "fault": last.fault}
            else:
                name = Type(last.type).name.lower() if last.type in tuple(Type) else f"unknown {last.type}"
                entry |= {
                    "type": name,
                    "must_understand": bool(last.flags & 1),
                    "checksum": f"{zlib.crc32(last.body):08x}",
                }
                try:
                    entry |= {
                        ("point_size" if key == "size" else key): value
                        for key, value in _fields(last, resources).items()
                    }
                except LpcmError as fault:
                    entry["fault"] = str(fault)
            if filter.takes(entry):
                yield entry | ({"hex": file.read(last.offset, entry["size"]).hex()} if hex else {})
        if not isinstance(last, Gap) and (last is None or last.type != Type.FOOTER):
            yield {"offset": file.size, "size": 0, "type": "gap", "fault": "the file ends before its footer"}


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return "  ".join(f"{name}={_text(each)}" for name, each in value.items())
    return (
        f"[{', '.join(map(_text, value))}]"
        if isinstance(value, list)
        else f"{value:.9g}"
        if isinstance(value, float)
        else str(value)
    )


def lines_of(entry: Entry) -> Iterator[str]:
    yield f"{entry['offset']:>10}  {entry['type']}, {entry['size']} bytes" + f", crc {entry.get('checksum')}" * (
        "checksum" in entry
    )
    for name, value in entry.items():
        if name == "hex":
            data = bytes.fromhex(value)
            yield from (
                f"{entry['offset'] + at:>10}    {data[at : at + HEX_WIDTH].hex(' ')}"
                for at in range(0, len(data), HEX_WIDTH)
            )
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            yield from (f"{'':14}{name}[{index}]: {_text(row)}" for index, row in enumerate(value))
        elif name not in ("offset", "size", "type", "checksum", "must_understand") and value not in (None, "", []):
            yield f"{'':14}{name}: {_text(value)}"


def save_planes(source: str | Path, track: str | None, frames: slice | None, target: str, force: bool) -> list[str]:
    """Decode one frame, and save its planes in their order as a NumPy archive. Returns their names."""
    from .decoding import chosen_numbers
    from .files.staging import staged_file
    from .images import seen_scans

    with Reader(source, track=track) as reader, staged_file(target, force, [source]) as path, path.open("wb") as file:
        if len(numbers := chosen_numbers(len(reader), frames)) != 1:
            raise LpcmError("--planes saves one frame: choose it with --frames N")
        seen = next(seen_scans(reader, numbers))
        arrays: dict[str, Any] = {}
        for index, (plane, context) in enumerate(seen.planes):
            name = f"{index:02}_{stream_name(context.role, reader.archive.resource(seen.frame.schema))}"
            name = "".join(char if char.isalnum() else "_" for char in name)
            arrays |= {name: plane} | {f"{name}_guide{number}": guide for number, guide in enumerate(context.guides)}
            arrays |= {} if context.mask is None else {f"{name}_mask": context.mask}
        np.savez_compressed(file, **arrays)
    return list(arrays)
