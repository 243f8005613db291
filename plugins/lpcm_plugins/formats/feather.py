"""Feather tables (Arrow's IPC files) with a row for each point, as Argoverse 2 keeps its sweeps.

A file with no compression comes back by putting each column's bytes where they were, so that no version of the library
can change it. A compressed one is written anew from its schema and its batches' sizes.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from lpcm_core.contracts import Input
from lpcm_core.errors import DamagedError, LpcmError, NoScans
from lpcm_core.kit.compression import ZSTD_MAGIC
from lpcm_core.kit.schema import AXES
from lpcm_core.scans import Scan

from .casting import cast, in_metres, packed
from .npy import check_sure, is_table_name
from .splicing import with_runs, without_runs

OLD_MAGIC = b"FEA1"  # of version 1, which was not yet Arrow's format
LEAD_BYTES = 8  # the magic and its padding, before the first message
END_BYTES = 10  # the footer's size and the magic again
MOST_BEFORE_FOOTER = 8  # the mark that ends the messages
SIZE_BYTES = 8  # of the expanded size, before each compressed buffer
CODECS = {b"\x04\x22\x4d\x18": "lz4", ZSTD_MAGIC: "zstd"}
NEW_CODEC = "lz4"  # as the library has it
ROTATION = {"qx", "qy", "qz", "qw"}  # a table with these is one of poses or of boxes


@dataclass(frozen=True)
class Header:
    codec: str | None
    rows: Sequence[int]  # of each batch
    offsets: dict[str, list[int]]  # of each column's values in each batch; empty if they are compressed
    schema: bytes

    def pack(self) -> bytes:
        return json.dumps([self.codec, self.rows, self.offsets]).encode() + b"\0" + self.schema

    @classmethod
    def parse(cls, data: bytes) -> Header:
        text, _, schema = data.partition(b"\0")
        try:
            codec, rows, offsets = json.loads(text)
            return cls(codec, list(map(int, rows)), {name: list(map(int, at)) for name, at in offsets.items()}, schema)
        except (ValueError, TypeError, AttributeError, OverflowError) as fault:
            raise DamagedError("damaged file: a Feather scan's header is broken") from fault

    def batches(self, points: np.ndarray) -> list[np.ndarray]:
        return np.split(points, np.cumsum(self.rows[:-1], dtype=int)) if self.rows else []


class Feather:
    same_bytes = False

    def read(self, source: Input) -> Iterator[Scan]:
        """A table that is no cloud gives nothing, and no message: data sets keep many beside their sweeps."""
        import pyarrow as pa

        with source.path.open("rb") as file:
            if file.read(len(OLD_MAGIC)) == OLD_MAGIC:
                return
        try:
            with pa.memory_map(str(source.path)) as mapped:
                names = set(pa.ipc.open_file(mapped).schema.names)
            if not set(AXES) <= names or names >= ROTATION or (is_table_name(source.path.stem) and not source.alone):
                return
            scan = _scan_of(source.path.read_bytes())
        except (pa.ArrowException, OSError, UnicodeDecodeError) as fault:
            if isinstance(fault, OSError) and fault.errno:
                raise
            raise LpcmError(f"it is not a whole Feather file: {fault}") from fault
        check_sure(scan.xyz(), source)
        yield replace(scan, name=source.name)

    def is_compressed(self, scan: Scan) -> bool:
        return Header.parse(scan.header).codec is not None

    def write(self, scan: Scan, path: Path, max_error: float) -> None:
        points = in_metres(scan).reshape(-1)
        header = Header.parse(scan.header) if scan.header else None
        if header and not header.codec and tuple(header.offsets) == points.dtype.names:
            path.write_bytes(_refilled(header, points, scan.trailer))
        else:
            path.write_bytes(_written(header or _new_header(points), points))


def _number_type(field: Any) -> np.dtype:
    """Times and dates are the integers that they count in."""
    import pyarrow as pa

    type = field.type
    is_time = pa.types.is_temporal(type) and not pa.types.is_interval(type)
    if not (is_time or pa.types.is_integer(type) or pa.types.is_floating(type)):
        raise NoScans(f"its column {field.name} holds {type}, and not numbers")
    kind = "f" if pa.types.is_floating(type) else "u" if pa.types.is_unsigned_integer(type) else "i"
    return np.dtype(f"<{kind}{type.byte_width}")


def _scan_of(data: bytes) -> Scan:
    import pyarrow as pa

    whole = pa.py_buffer(data)
    reader = pa.ipc.open_file(whole)
    names = reader.schema.names
    if len(set(names)) < len(names) or not all(names):
        raise NoScans("its columns do not each have a name of their own")
    type = np.dtype([(field.name, _number_type(field)) for field in reader.schema])
    batches = [reader.get_batch(number) for number in range(reader.num_record_batches)]
    points = np.concatenate([np.empty(0, type), *(_points_of(batch, type) for batch in batches)])
    rows, schema = [len(batch) for batch in batches], reader.schema.serialize().to_pybytes()

    # The library leaves a column where it is unless it has to expand it.
    offsets = {name: [_offset_in(whole, batch[name]) for batch in batches] for name in names}
    if any(at < 0 for own in offsets.values() for at in own):
        return Scan(points, header=Header(_codec_of(data, reader), rows, {}, schema).pack())
    runs = [(at, count * type[name].itemsize) for name in names for at, count in zip(offsets[name], rows)]
    return Scan(points, header=Header(None, rows, offsets, schema).pack(), trailer=without_runs(data, runs))


def _points_of(batch: Any, type: np.dtype) -> np.ndarray:
    batch.validate(full=True)
    points = np.empty(len(batch), type)
    for name in type.names or () if len(batch) else ():
        if batch[name].null_count:
            raise NoScans(f"its column {name} lacks some values")
        points[name] = np.frombuffer(batch[name].buffers()[1], type[name], len(batch))
    return points


def _offset_in(whole: Any, column: Any) -> int:
    """Of a column's values; -1 if they lie outside the file."""
    if not len(column):
        return 0
    offset = column.buffers()[1].address - whole.address
    return offset if 0 <= offset < whole.size else -1


def _codec_of(data: bytes, reader: Any) -> str:
    """That of a compressed file, which must hold nothing that writing it anew would lose."""
    import pyarrow as pa

    stream = pa.BufferReader(pa.py_buffer(data).slice(LEAD_BYTES))
    messages = [pa.ipc.read_message(stream) for _ in range(1 + reader.num_record_batches)]
    footer_bytes = int.from_bytes(data[-END_BYTES:][:4], "little")
    unread_bytes = stream.size() - stream.tell() - footer_bytes - END_BYTES
    numbers = range(reader.num_record_batches)
    has_notes = reader.metadata or any(reader.get_batch_with_custom_metadata(n).custom_metadata for n in numbers)
    if has_notes or not 0 <= unread_bytes <= MOST_BEFORE_FOOTER:
        raise NoScans("it is compressed, and holds more than its table")
    starts = {bytes(memoryview(each.body)[SIZE_BYTES:][:4]) for each in messages[1:] if each.body}
    if not (codecs := [codec for magic, codec in CODECS.items() if magic in starts]):
        raise NoScans("its compression is unknown")
    return codecs[0]


def _refilled(header: Header, points: np.ndarray, rest: bytes) -> bytearray:
    batches = header.batches(points)
    runs = ((at, batch[name].tobytes()) for name, own in header.offsets.items() for at, batch in zip(own, batches))
    return with_runs(rest, runs)


def _new_header(points: np.ndarray) -> Header:
    import pyarrow as pa

    types = {name: points.dtype[name] for name in points.dtype.names or ()}
    for name, type in types.items():
        if type.kind not in "iuf" or type.itemsize > 8:
            raise LpcmError(f"Feather cannot hold field {name} ({type}); leave it out with --fields")
    schema = pa.schema([(name, pa.from_numpy_dtype(type.newbyteorder("<"))) for name, type in types.items()])
    return Header(NEW_CODEC, [len(points)], {}, schema.serialize().to_pybytes())


def _written(header: Header, points: np.ndarray) -> bytes:
    """A file of those of the header's columns that the points still have."""
    import pyarrow as pa

    points = cast(points, packed(points.dtype, lambda type: type.newbyteorder("<")), "Feather")
    sink = pa.BufferOutputStream()
    try:
        known = pa.ipc.read_schema(pa.py_buffer(header.schema))
        schema = pa.schema([known.field(name) for name in points.dtype.names or ()], known.metadata)
        with pa.ipc.new_file(sink, schema, options=pa.ipc.IpcWriteOptions(compression=header.codec)) as writer:
            for batch in header.batches(points):
                values = [pa.py_buffer(batch[field.name].tobytes()) for field in schema]
                columns = [
                    pa.Array.from_buffers(type, len(batch), [None, own]) for type, own in zip(schema.types, values)
                ]
                writer.write_batch(pa.record_batch(columns, schema=schema))
    except (pa.ArrowException, OSError, KeyError, ValueError, TypeError) as fault:
        raise LpcmError(f"its Feather table cannot be written: {fault}") from fault
    return sink.getvalue().to_pybytes()
