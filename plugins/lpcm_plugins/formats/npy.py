"""NumPy arrays: structured with x, y and z, or rows of floats."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from lpcm_core.contracts import Input
from lpcm_core.errors import LpcmError, NoScans
from lpcm_core.scans import Scan
from lpcm_core.schema import AXES, flatten

from .casting import in_metres

WIDEST_ROW = 32  # wider rows are an image or a table of features
FEWEST_ROWS = 1000  # of a folder's only array, for it to be a scan
TABLES = re.compile(r"(?<![a-z])(poses?|imu|gps|gnss|odom\w*|calib\w*|traj\w*)(?![a-z])")
MATRICES = ((3, 3), (3, 4), (4, 4))


class Npy:
    def read(self, source: Input) -> Iterator[Scan]:
        try:
            array = np.lib.format.open_memmap(source.path, "r")
        except ValueError as fault:
            raise (NoScans if "objects" in str(fault) else LpcmError)(
                f"it is not an array of points: {fault}"
            ) from fault
        if source.path.stat().st_size > array.offset + array.nbytes:
            raise NoScans("more follows its first array")
        if array.dtype.names and not set(AXES) <= set(array.dtype.names):
            raise NoScans(f"the points need fields x, y and z; found: {', '.join(array.dtype.names)}")
        rows = array.dtype.kind == "f" and array.ndim in (2, 3) and 3 <= array.shape[-1] <= WIDEST_ROW
        table = (array.ndim == 3 and array.shape[1:] in MATRICES) or TABLES.search(source.path.stem.lower())
        lone = len(source.siblings) == 1 and len(array) < FEWEST_ROWS if array.ndim else True
        if not array.dtype.names and (not rows or ((table or lone) and not source.alone)):
            raise NoScans(f"an array of {array.dtype} in the shape {array.shape} is not a scan")
        yield Scan(array, source.name, header=b"" if array.dtype.names else b"rows")

    def write(self, scan: Scan, path: Path, max_error: float) -> None:
        points = scan.points if scan.header else in_metres(scan)
        offsets = {field.name: field.offset for field in flatten(points)[0].fields}
        if points.dtype.names and list(offsets.values()) != sorted(offsets.values()):
            points = points[sorted(offsets, key=offsets.__getitem__)]  # .npy lists fields by offset
        with path.open("wb") as file:
            np.save(file, points)
