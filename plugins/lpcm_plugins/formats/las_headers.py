"""Checks the counts in a LAS or LAZ file before its libraries see them, which trust each one and may hang or abort."""

import io
import struct
from typing import Any, BinaryIO

import laspy

from lpcm_core.errors import LpcmError, NoScans

PLACES = struct.Struct("<4s90xHII")  # the signature, the header's size, where the points start, the number of VLRs
CREATION_DATE = slice(90, 94)
VLR = struct.Struct("<2x16sHH32s")  # its owner, its id, its size, a description
EXTRA_BYTES_VLR = (b"LASF_Spec", 4)
EXTRA_FIELD_BYTES = 192
EXTRA_FIELD_TEXTS = (4, 160)  # where its name and its description lie
TEXT_BYTES = 32

LASZIP = struct.Struct("<H10xI")  # the compressor, and the points in a chunk
UNCHUNKED = 1  # the compressor of early LASzip
ANY_CHUNK_SIZE = 50_000
VARIABLE_CHUNKS = 0xFFFFFFFF
MOST_POINTS_A_BYTE = 1000  # far beyond what LASzip makes of equal points


def read_head(file: BinaryIO) -> bytes:
    """All that comes before the points."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    signature, _, points_start, _ = PLACES.unpack(file.read(PLACES.size).ljust(PLACES.size, b"\0"))
    if signature != b"LASF" or not PLACES.size <= points_start <= size:
        raise LpcmError("it is not a LAS file, or is cut short in its header" if size else "it is empty")
    file.seek(0)
    return file.read(points_start)


def _make_text(head: bytearray, start: int, size: int) -> None:
    """LAS asks for ASCII, and real files have Latin-1."""
    text = head[start : start + size]
    if text.decode(errors="ignore").encode() != text:
        head[start : start + size] = bytes(byte if byte < 128 else ord("_") for byte in text)


def _tamed(head: bytes) -> bytes:
    """A copy that laspy can parse. Nothing that it changes is needed to read the points."""
    tamed = bytearray(head)
    tamed[CREATION_DATE] = struct.pack("<HH", 1, 2000)
    _, at, _, count = PLACES.unpack_from(head)
    for _ in range(count):
        if at + VLR.size > len(head):
            raise LpcmError("its header counts more VLRs than it holds")
        owner, id, size, _ = VLR.unpack_from(head, at)
        _make_text(tamed, at + 2, len(owner))
        at += VLR.size
        if (owner.partition(b"\0")[0], id) == EXTRA_BYTES_VLR:
            for field in range(at, min(at + size, len(head)), EXTRA_FIELD_BYTES):
                for place in EXTRA_FIELD_TEXTS:
                    _make_text(tamed, field + place, TEXT_BYTES)
        at += size
    return bytes(tamed)


def parse_header(head: bytes) -> Any:
    try:
        return laspy.LasHeader.read_from(io.BytesIO(_tamed(head)))
    except (laspy.LaspyException, ValueError, struct.error) as fault:
        raise LpcmError(f"its header is broken: {fault}") from fault


def laszip_record(header: Any) -> bytes:
    """The VLR that says how the points are compressed."""
    records = header.vlrs.get("LasZipVlr")
    if not records or len(records[0].record_data) < LASZIP.size:
        raise LpcmError("its header does not say how its points are compressed")
    record = bytearray(records[0].record_data)
    if is_unchunked(bytes(record)):  # the chunk size then means nothing, but lazrs acts on it
        struct.pack_into("<I", record, LASZIP.size - 4, ANY_CHUNK_SIZE)
    return bytes(record)


def is_unchunked(laszip: bytes) -> bool:
    return LASZIP.unpack_from(laszip)[0] == UNCHUNKED


def check_counts(file: BinaryIO, header: Any, size: int) -> None:
    """That a LAZ file can hold its points and its chunks."""
    start, laszip = header.offset_to_point_data, laszip_record(header)
    if header.point_count > MOST_POINTS_A_BYTE * (size - start):
        raise LpcmError(f"its header counts {header.point_count} points, which it is too short to hold")
    if is_unchunked(laszip):
        return
    file.seek(start)
    table = int.from_bytes(file.read(8), "little", signed=True)
    if table == -1:  # a writer that could not seek put the offset at the end
        file.seek(size - 8)
        table = int.from_bytes(file.read(8), "little", signed=True)
    if not start + 8 <= table <= size - 8:
        raise NoScans("it is cut short, or its chunk table is missing, as after a recording that did not end")
    file.seek(table + 4)
    chunks = int.from_bytes(file.read(4), "little")
    chunk_size = LASZIP.unpack_from(laszip)[1]
    if chunks > table - start or not chunk_size:
        raise LpcmError("its chunk table is broken")
    if chunk_size != VARIABLE_CHUNKS and header.point_count > chunks * chunk_size:
        raise LpcmError("its header counts more points than its chunks hold")
