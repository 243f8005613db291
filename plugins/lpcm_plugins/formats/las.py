"""LAS and LAZ. A scan is the file's point records as they are, between its own header and tail."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import laspy
import lazrs
import numpy as np

from lpcm_core.contracts import Input
from lpcm_core.errors import LpcmError, NoScans
from lpcm_core.scans import Attachment, Scan, Track

from .casting import cast, structured
from .las_conversion import write_converted
from .las_headers import check_counts, is_unchunked, laszip_record, parse_header, read_head

FIRST_EVLR = struct.Struct("<235xQ")  # in a header of version 1.4


@contextmanager
def _lazrs_errors(cause: str) -> Iterator[None]:
    try:
        yield
    except BaseException as fault:
        if not isinstance(fault, lazrs.LazrsError) and type(fault).__name__ != "PanicException":  # it has no import
            raise
        raise LpcmError(f"{cause}: {fault}") from fault


def _record(header: Any) -> np.dtype:
    type = header.point_format.dtype()
    return np.dtype([(name.lower() if name in ("X", "Y", "Z") else name, type[name]) for name in type.names])


def _crs(header: Any) -> str:
    return next((vlr.string for vlr in header.vlrs.get("WktCoordinateSystemVlr")), "").rstrip("\0")


def _without_index(path: Path) -> BinaryIO:
    """A COPC file as plain LAZ."""
    cloud = laspy.read(path)
    for records in (cloud.vlrs, cloud.evlrs):
        records[:] = [record for record in records if record.user_id != "copc"]
    file = io.BytesIO()
    cloud.write(file, do_compress=True)
    file.seek(0)
    return file


def _check_chunks(file: BinaryIO, header: Any, end: int) -> None:
    """The compressed points, up to `end`, must hold no more than the header says, or some would be lost."""
    description = lazrs.LazVlr(laszip_record(header))
    start = header.offset_to_point_data
    file.seek(start)
    try:
        chunks = lazrs.read_chunk_table(file, description)
    except lazrs.LazrsError as fault:
        raise NoScans("its chunk table is missing, as after a recording that did not end") from fault
    table_room = 16 * (len(chunks) + 3)  # the table takes fewer bytes than this
    has_spare_bytes = end - start > sum(size for _, size in chunks) + table_room
    may_be_empty = not chunks or end - start < 64
    least_points = sum(points for points, _ in chunks[:-1]) + (0 if may_be_empty else 1)
    if has_spare_bytes or header.point_count < least_points:
        raise NoScans("it holds more than the points that its header counts")


def _expanded(file: BinaryIO, header: Any, size: int) -> np.ndarray:
    """The points of a LAZ file, which is left at their end."""
    check_counts(file, header, size)
    laszip = laszip_record(header)
    points = np.empty(header.point_count, _record(header))
    file.seek(header.offset_to_point_data)
    with _lazrs_errors("its compressed points are cut short or broken"):
        if lazrs.LazVlr(laszip).item_size() != points.itemsize:
            raise LpcmError("its compressed points are not of the size that its header says")
        if len(points):
            lazrs.LasZipDecompressor(file, laszip).decompress_many(points.view(np.uint8))
        end = min(header.start_of_first_evlr, size) if header.number_of_evlrs else size
        if not is_unchunked(laszip):
            _check_chunks(file, header, end)
    file.seek(end)
    return points


def _read(file: BinaryIO, name: str) -> Scan:
    size = file.seek(0, io.SEEK_END)
    head = read_head(file)
    header = parse_header(head)
    record, count = _record(header), header.point_count
    if header.are_points_compressed:
        points = _expanded(file, header, size)
    elif size < len(head) + count * record.itemsize:
        raise LpcmError(f"it is cut short: {(size - len(head)) // record.itemsize} of {count} points")
    else:
        points = np.frombuffer(file.read(count * record.itemsize), record)
    track = Track(scale=tuple(header.scales.tolist()), offset=tuple(header.offsets.tolist()), frame=_crs(header))
    return Scan(points, name, track=track, header=head, trailer=file.read())


def _restore(scan: Scan, path: Path) -> None:
    """Write a scan between its own header and tail. Compressed points may take other room, which moves the EVLRs."""
    header = parse_header(scan.header)
    points = cast(structured(scan), _record(header), "LAS").view(np.uint8)
    with path.open("w+b") as file:
        file.write(scan.header)
        if not header.are_points_compressed:
            file.write(points.data)
        else:
            compressor = lazrs.LasZipCompressor(file, lazrs.LazVlr(laszip_record(header)))
            compressor.compress_many(points)
            compressor.done()
            end = file.seek(0, io.SEEK_END)
            if header.number_of_evlrs:
                file.seek(FIRST_EVLR.size - 8)
                file.write(end.to_bytes(8, "little"))
                file.seek(end)
        file.write(scan.trailer)


class Las:
    same_bytes = True
    is_surveyed = True

    def is_compressed(self, scan: Scan) -> bool:
        return parse_header(scan.header).are_points_compressed

    def read(self, source: Input) -> Iterator[Scan | Attachment]:
        with source.path.open("rb") as file:
            indexed = bool(parse_header(read_head(file)).vlrs.get_by_id("copc"))
            if indexed and not source.scans_only:  # its index points into the compressed bytes, so those must stay
                yield from source.whole()
            else:
                yield _read(_without_index(source.path) if indexed else file, source.name)

    def write(self, scan: Scan, path: Path, max_error: float) -> None:
        with _lazrs_errors("its points could not be compressed and written, as on a full disk"):
            if scan.header:
                _restore(scan, path)
            else:
                write_converted(scan, path, max_error)
