"""Bare records of numbers: KITTI's `.bin`, nuScenes' `.pcd.bin`, or any whose fields are stated."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from lpcm_core.contracts import Input
from lpcm_core.errors import LpcmError, OptionError
from lpcm_core.kit.schema import flatten
from lpcm_core.scans import Scan

from .casting import cast, in_metres
from .plausibility import odd_extent, odd_floats

KITTI, NUSCENES = "x,y,z,intensity", "x,y,z,intensity,ring"
ADVICE = "if it is a whole scan, state its fields, as in --bin-fields x,y,z,intensity=u1,time=f8"
FEWEST_POINTS_TO_CHANGE = 17  # fewer may as well be a few matrices


def record_of(fields: str) -> np.dtype:
    """The type of a list such as "x,y,z,ring=u2". A field is float32 unless it says otherwise."""
    try:
        pairs = [field.partition("=") for field in fields.replace(" ", "").split(",")]
        record = np.dtype([(name, "<" + (type or "f4")) for name, _, type in pairs])
        flatten(np.empty(0, record))
    except (TypeError, ValueError, SyntaxError, LpcmError) as fault:
        raise OptionError(f"{fields!r} is not a list of fields such as x,y,z,intensity=u1: {fault}") from fault
    return record


def _usual(name: str) -> str:
    return NUSCENES if name.lower().endswith(".pcd.bin") else KITTI


def _check_plausible(rows: np.ndarray, source: Input) -> None:
    must_be_sure = source.lossy and not source.alone
    cause = odd_floats(rows)
    if must_be_sure and not cause:
        cause = odd_extent(rows[:, :3])
    if cause:
        raise LpcmError(f"{cause}; {ADVICE}")
    if source.lossy and 0 < len(rows) < FEWEST_POINTS_TO_CHANGE:
        raise LpcmError(f"it is too short to be surely a scan; {ADVICE}")


class Bin:
    """Stated fields are kept as the scan's header, which is not written out."""

    def __init__(self, fields: str = "") -> None:
        self._fields = fields

    def read(self, source: Input) -> Iterator[Scan]:
        record = record_of(self._fields or _usual(source.name))
        data = np.fromfile(source.path, np.uint8)
        if len(data) % record.itemsize:
            raise LpcmError(f"its {len(data)} bytes are not a whole number of {record.itemsize}-byte points; {ADVICE}")
        if not len(data):
            source.warn("it is empty")
        if not self._fields:
            _check_plausible(data.view("<f4").reshape(-1, record.itemsize // 4), source)
        yield Scan(data.view(record), source.name, header=self._fields.encode())

    def write(self, scan: Scan, path: Path, max_error: float) -> None:
        record = record_of(scan.header.decode() or _usual(path.name))
        path.write_bytes(cast(in_metres(scan), record, "a .bin file", max_error).data)
