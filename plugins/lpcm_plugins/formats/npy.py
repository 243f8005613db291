"""NumPy arrays: structured with x, y and z, or rows of floats."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from lpcm_core.contracts import Input
from lpcm_core.errors import LpcmError, NoScans
from lpcm_core.kit.schema import AXES, flatten, opaque
from lpcm_core.scans import Scan

from .casting import in_metres
from .plausibility import odd_extent, odd_sizes

WIDEST_ROW = 32  # wider rows are an image or a table of features
FEWEST_ROWS = 1000  # of a folder's only array, for it to be a scan
FEWEST_ROWS_TO_CHANGE = 100  # fewer may as well be a matrix, or a list of boxes
TABLES = re.compile(r"(?<![a-z])(poses?|imu|gps|gnss|odom\w*|calib\w*|traj\w*)(?![a-z])")
MATRICES = ((3, 3), (3, 4), (4, 4))


class Npy:
    def read(self, source: Input) -> Iterator[Scan]:
        try:
            array = np.lib.format.open_memmap(source.path, "r")
        except (ValueError, EOFError) as fault:
            is_whole = "objects" in str(fault)  # it is a pickle, and not broken
            raise (NoScans if is_whole else LpcmError)(f"it is not an array of points: {fault}") from fault
        if source.path.stat().st_size > array.offset + array.nbytes:
            raise NoScans("more follows its first array")
        if array.dtype.names:
            if not set(AXES) <= set(array.dtype.names):
                raise NoScans(f"the points need fields x, y and z; found: {', '.join(array.dtype.names)}")
        elif not _is_rows_of_points(array, source):
            raise NoScans(f"an array of {array.dtype} in the shape {array.shape} is not a scan")
        elif source.lossy and (cause := _doubt(array, source.alone)):
            raise NoScans(cause)
        yield Scan(array, source.name, header=_header_of(array, source.path))

    def write(self, scan: Scan, path: Path, max_error: float) -> None:
        if scan.header.startswith(np.lib.format.MAGIC_PREFIX) and _describes(scan.header, scan.points):
            path.write_bytes(scan.header + opaque(scan.points).tobytes("F"))
            return
        points = scan.points if scan.header else in_metres(scan)
        offsets = {field.name: field.offset for field in flatten(points)[0].fields}
        if points.dtype.names and list(offsets.values()) != sorted(offsets.values()):
            points = points[sorted(offsets, key=offsets.__getitem__)]  # .npy lists fields by offset
        with path.open("wb") as file:
            np.save(SimpleNamespace(write=file.write), points)  # given a real file, numpy misses a full disk


def _is_rows_of_points(array: np.ndarray, source: Input) -> bool:
    """A folder also has arrays of poses, calibrations and the like. One that the user named is taken at its word."""
    if array.dtype.kind != "f" or array.ndim not in (2, 3) or not 3 <= array.shape[-1] <= WIDEST_ROW:
        return False
    is_table = (array.ndim == 3 and array.shape[1:] in MATRICES) or TABLES.search(source.path.stem.lower())
    is_lone_and_short = len(source.siblings) == 1 and len(array) < FEWEST_ROWS
    return source.alone or not (is_table or is_lone_and_short)


def _doubt(array: np.ndarray, is_named: bool) -> str | None:
    """Why rows of floats are not surely a cloud. An array that the user named by itself needs less proof."""
    xyz = array[..., :3].reshape(-1, 3)
    if is_named:
        return odd_sizes(xyz)
    if len(xyz) < FEWEST_ROWS_TO_CHANGE:
        return "it has too few rows to be surely a scan"
    if array.ndim == 3 and not (xyz < 0).any():
        return "it has no negative value, so it may be an image"
    return odd_sizes(xyz) or odd_extent(xyz)


def _header_of(array: np.memmap, path: Path) -> bytes:
    """An array in Fortran order keeps its file's header, so that the writer can give the same bytes."""
    if not array.flags.c_contiguous:
        with path.open("rb") as file:
            return file.read(array.offset)
    return b"" if array.dtype.names else b"rows"  # so that it is written as rows again, and not with named fields


def _describes(header: bytes, points: np.ndarray) -> bool:
    file = io.BytesIO(header)
    is_first_version = np.lib.format.read_magic(file) == (1, 0)
    parse = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
    return parse(file) == (points.shape, True, points.dtype)
