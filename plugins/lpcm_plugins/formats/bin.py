"""Bare records of numbers: KITTI's `.bin`, nuScenes' `.pcd.bin`, or any whose fields are stated."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from lpcm_core.contracts import Input
from lpcm_core.errors import LpcmError
from lpcm_core.scans import Scan

from .casting import cast, in_metres

KITTI, NUSCENES = "x,y,z,intensity", "x,y,z,intensity,ring"
ADVICE = "if it is whole, state its fields, as in --bin-fields x,y,z,intensity=u1,time=f8"


def record_of(fields: str) -> np.dtype:
    """The type of a list such as "x,y,z,ring=u2". A field is float32 unless it says otherwise."""
    try:
        pairs = [field.partition("=") for field in fields.replace(" ", "").split(",")]
        return np.dtype([(name, "<" + (type or "f4")) for name, _, type in pairs])
    except (TypeError, ValueError, SyntaxError) as fault:
        raise LpcmError(f"{fields!r} is not a list of fields such as x,y,z,intensity=u1: {fault}") from fault


def _usual(name: str) -> str:
    return NUSCENES if name.lower().endswith(".pcd.bin") else KITTI


def _check_width(values: np.ndarray, width: int) -> None:
    """Refuse floats that clearly repeat with another period: a size that divides evenly may be chance."""
    exponents = (values[len(values) // 2 :][:8000].view(np.int32) >> 23 & 255).clip(115, 140)
    if len(exponents) < 420:
        return
    spreads = {n: np.abs(exponents[n:] - exponents[:-n]).mean() for n in (width, 3, 4, 5, 6, 7)}
    other = next(n for n, spread in spreads.items() if spread <= 1.3 * min(spreads.values()))  # 3 rather than 6
    if spreads[other] < 0.7 * spreads[width]:
        raise LpcmError(f"it seems to have {other} floats a point, not {width}; {ADVICE}")


class Bin:
    """Stated fields are kept as the scan's header, which is not written out."""

    def __init__(self, fields: str = "") -> None:
        self._fields = fields

    def read(self, source: Input) -> Iterator[Scan]:
        record, data = record_of(self._fields or _usual(source.name)), np.fromfile(source.path, np.uint8)
        if len(data) % record.itemsize:
            raise LpcmError(f"its {len(data)} bytes are not a whole number of {record.itemsize}-byte points; {ADVICE}")
        if not self._fields:
            _check_width(data.view("<f4"), record.itemsize // 4)
        yield Scan(data.view(record), source.name, header=self._fields.encode())

    def write(self, scan: Scan, path: Path, max_error: float) -> None:
        record = record_of(scan.header.decode() or _usual(path.name))
        path.write_bytes(cast(in_metres(scan), record, "a .bin file", max_error).data)
