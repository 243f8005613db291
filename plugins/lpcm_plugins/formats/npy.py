"""NumPy arrays: structured with x, y and z, or rows of floats."""

import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import IO

import numpy as np

from lpcm_core.contracts import Input
from lpcm_core.errors import LpcmError, NoScans
from lpcm_core.kit.schema import AXES, flatten, opaque
from lpcm_core.scans import Scan

from .casting import in_metres
from .plausibility import odd_extent, odd_sizes

# `WIDEST_ROW`, `TABLES` and `MATRICES` also choose the cloud of an .npz file, which the specification fixes.
WIDEST_ROW = 32  # wider rows are an image or a table of features
FEWEST_ROWS = 1000  # of a folder's only array, for it to be a scan
FEWEST_ROWS_TO_CHANGE = 100  # fewer may as well be a matrix, or a list of boxes
TABLES = re.compile(r"(?<![a-z])(poses?|imu|gps|gnss|odom\w*|calib\w*|traj\w*)(?![a-z])")
MATRICES = ((3, 3), (3, 4), (4, 4))


@dataclass(frozen=True)
class ArrayHead:
    """What the start of an .npy file says."""

    shape: tuple[int, ...]
    is_fortran: bool
    type: np.dtype
    size: int  # of these bytes

    @classmethod
    def read(cls, file: IO[bytes]) -> ArrayHead | None:
        """None for a file that is no array."""
        try:
            is_first_version = np.lib.format.read_magic(file) == (1, 0)
            parse = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
            return cls(*parse(file), file.tell())
        except ValueError, TypeError, SyntaxError:
            return None

    @classmethod
    def parse(cls, data: bytes) -> ArrayHead | None:
        return cls.read(io.BytesIO(data))

    @property
    def value_bytes(self) -> int:
        return math.prod(self.shape) * self.type.itemsize

    def array_in(self, data: bytes) -> np.ndarray:
        values = np.frombuffer(data, self.type, math.prod(self.shape), self.size)
        return values.reshape(self.shape[::-1]).T if self.is_fortran else values.reshape(self.shape)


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
        elif not is_rows_of_points(array.dtype, array.shape, source):
            raise NoScans(f"an array of {array.dtype} in the shape {array.shape} is not a scan")
        else:
            check_sure(array, source)
        yield Scan(array, source.name, header=_header_of(array, source.path))

    def write(self, scan: Scan, path: Path, max_error: float) -> None:
        head = ArrayHead.parse(scan.header)
        if head and (head.shape, head.is_fortran, head.type) == (scan.points.shape, True, scan.points.dtype):
            path.write_bytes(scan.header + opaque(scan.points).tobytes("F"))
            return
        with path.open("wb") as file:
            save(scan.points if scan.header else in_metres(scan), file)


def save(points: np.ndarray, file: IO[bytes]) -> None:
    """Write an array as an .npy file."""
    if points.dtype.names:
        offsets = {field.name: field.offset for field in flatten(points)[0].fields}
        if list(offsets.values()) != sorted(offsets.values()):
            points = points[sorted(offsets, key=offsets.__getitem__)]  # .npy lists fields by offset
    np.save(SimpleNamespace(write=file.write), points)  # given a real file, numpy misses a full disk


def is_table_name(name: str) -> bool:
    """Whether a file or an array is called what poses, calibrations and the like are."""
    return bool(TABLES.search(name.lower()))


def may_be_rows(type: np.dtype, shape: tuple[int, ...]) -> bool:
    return type.kind == "f" and len(shape) in (2, 3) and 3 <= shape[-1] <= WIDEST_ROW


def is_rows_of_points(type: np.dtype, shape: tuple[int, ...], source: Input) -> bool:
    """A folder also has arrays of poses, calibrations and the like. One that the user named is taken at its word."""
    if not may_be_rows(type, shape):
        return False
    is_table = shape[1:] in MATRICES or is_table_name(source.path.stem)
    is_lone_and_short = len(source.siblings) == 1 and shape[0] < FEWEST_ROWS
    return source.alone or not (is_table or is_lone_and_short)


def check_sure(rows: np.ndarray, source: Input) -> None:
    """Raise `NoScans` if rows of floats would be changed, and are not surely a cloud."""
    if source.lossy and (cause := _doubt(rows, source.alone)):
        raise NoScans(cause)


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
