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
from lpcm_core.kit.schema import AXES
from lpcm_core.scans import Attachment, Scan, Track

from .casting import cast, check_moves, in_metres, same_values, structured, widened
from .las_headers import check_counts, is_unchunked, laszip_record, parse_header, read_head

FIRST_EVLR = struct.Struct("<235xQ")  # in a header of version 1.4
BRIGHTEST = 65535
BLOCK = 1 << 20  # points converted at once
SCALES = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7)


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
    cloud, file = laspy.read(path), io.BytesIO()
    for records in (cloud.vlrs, cloud.evlrs):
        records[:] = [record for record in records if record.user_id != "copc"]
    cloud.write(file, do_compress=True)
    file.seek(0)
    return file


def _check_chunks(file: BinaryIO, header: Any, end: int) -> None:
    """The compressed points, up to `end`, must hold no more than the header says, or some would be lost."""
    description = lazrs.LazVlr(laszip_record(header))
    file.seek(start := header.offset_to_point_data)
    try:
        chunks = lazrs.read_chunk_table(file, description)
    except lazrs.LazrsError as fault:
        raise NoScans("its chunk table is missing, as after a recording that did not end") from fault
    before_last = sum(points for points, _ in chunks[:-1])
    spare = end - start - sum(size for _, size in chunks) - 16 * (len(chunks) + 3)  # the table takes less than this
    if spare > 0 or header.point_count <= before_last - (not chunks or end - start < 64):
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


def _blocks(points: np.ndarray) -> Iterator[np.ndarray]:
    return (points[start : start + BLOCK] for start in range(0, len(points), BLOCK))


def _moves(points: np.ndarray, scale: float, offsets: np.ndarray) -> Iterator[float]:
    """How far each block's points would move, judged in their own type."""
    for block in _blocks(points):
        squares = np.zeros(len(block))
        for axis, offset in zip(AXES, offsets):
            values = block[axis].astype(np.float64)
            stored = (np.rint((values - offset) / scale) * scale + offset).astype(widened(block.dtype[axis]))
            squares += (stored - values) ** 2
        yield float(np.sqrt(squares.max()))


def _scaling(scan: Scan, points: np.ndarray, max_error: float) -> tuple[np.ndarray, np.ndarray]:
    """The coarsest decimal scale that keeps the points, and offsets that bring them within 32 bits."""
    if all(structured(scan).dtype[axis] == "<i4" for axis in AXES):
        return np.array(scan.track.scale), np.array(scan.track.offset)
    box = np.array([[points[axis].min(), points[axis].max()] if len(points) else [0, 0] for axis in AXES], np.float64)
    if not np.isfinite(box).all():
        raise LpcmError("LAS cannot hold a point whose coordinates are NaN or infinite")
    offsets, largest = np.round(box.mean(axis=1), -3), np.inf
    for scale in SCALES:
        if np.abs(box - offsets[:, None]).max() < scale * (2**31 - 1):
            largest = next((move for move in _moves(points, scale, offsets) if move > max_error), 0.0)
            if not largest:
                return np.full(3, scale), offsets
    check_moves(largest, max_error, "LAS")
    raise AssertionError


def _convert(scan: Scan, path: Path, max_error: float) -> None:
    """A field goes to the LAS field of its name if that holds its values, and otherwise to extra bytes."""
    points = in_metres(scan).reshape(-1)
    names = [name for name in points.dtype.names or () if name not in AXES]
    formats = [laspy.PointFormat(id) for id in (6, 7, 8, 0, 1, 2, 3, 4, 5, 9, 10)]
    format = max(formats, key=lambda format: len(set(names) & set(format.dtype().names)))
    header, standard = laspy.LasHeader(version="1.4", point_format=format), format.dtype()
    header.scales, header.offsets = _scaling(scan, points, max_error)
    if scan.track.frame.endswith("]"):
        header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(scan.track.frame))
        header.global_encoding.wkt = True
    taken, targets = {*standard.names, *format.dimension_names}, {}
    for name in names:
        type = points.dtype[name]
        if type.base.kind not in "biuf" or type.shape not in ((), (2,), (3,)) or len(name.encode()) > 25:
            raise LpcmError(f"LAS cannot hold field {name} ({type}); leave it out with --fields")
        with np.errstate(invalid="ignore"):
            fits = name in standard.names and not type.shape
            fits = fits and all(same_values(b[name], b[name].astype(standard[name])) for b in _blocks(points))
        targets[name] = name if fits or name not in taken else f"source_{name}"
        if not fits:
            header.add_extra_dim(laspy.ExtraBytesParams(targets[name], np.dtype((widened(type.base), type.shape))))
    shown = 0  # viewers colour by the standard field, so it gets a rounded copy
    if targets.get("intensity") == "source_intensity" and not points.dtype["intensity"].shape:
        shown = 1 if (points["intensity"] > 1).any() else BRIGHTEST
    compressed = path.suffix.lower() != ".las"
    with (
        path.open("w+b") as file,
        laspy.open(file, "w", header=header, do_compress=compressed, closefd=False) as writer,
    ):
        for block in _blocks(points):
            records = laspy.ScaleAwarePointRecord.zeros(len(block), header=header)
            records.x, records.y, records.z = (block[axis].astype(np.float64) for axis in AXES)
            records.return_number[:] = records.number_of_returns[:] = 1
            for name, target in targets.items():
                records.array[target] = block[name]
            if shown:
                records.intensity = np.rint(np.nan_to_num(block["intensity"] * np.float64(shown))).clip(0, BRIGHTEST)
            writer.write_points(records)


class Las:
    same_bytes = True
    is_surveyed = True

    def is_compressed(self, scan: Scan) -> bool:
        return parse_header(scan.header).are_points_compressed

    def read(self, source: Input) -> Iterator[Scan | Attachment]:
        with source.path.open("rb") as file:
            indexed = bool(parse_header(read_head(file)).vlrs.get_by_id("copc"))
            if indexed and not source.scans_only:
                yield from source.whole()
            else:
                yield _read(_without_index(source.path) if indexed else file, source.name)

    def write(self, scan: Scan, path: Path, max_error: float) -> None:
        with _lazrs_errors("its points could not be compressed and written, as on a full disk"):
            if scan.header:
                _restore(scan, path)
            else:
                _convert(scan, path, max_error)
