"""Writes a scan from another format as LAS or LAZ 1.4.

LAS has coordinates on a decimal grid, and a fixed set of fields. So the grid is the coarsest that keeps the points. A
field goes to the LAS field of its name if that holds its values, and otherwise to extra bytes.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import laspy
import numpy as np

from lpcm_core.errors import LpcmError
from lpcm_core.kit.schema import AXES
from lpcm_core.scans import Scan

from .casting import check_moves, in_metres, same_values, structured, widened

POINT_FORMATS = (6, 7, 8, 0, 1, 2, 3, 4, 5, 9, 10)  # on a tie, the first
SCALES_M = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7)
RENAMED = "source_"  # before the name of a field that LAS has in another type
LONGEST_NAME = 32 - len(RENAMED)  # bytes
BRIGHTEST = 65535
BLOCK = 1 << 20  # points converted at once


def write_converted(scan: Scan, path: Path, max_error: float) -> None:
    points = in_metres(scan).reshape(-1)
    names = [name for name in points.dtype.names or () if name not in AXES]
    header = laspy.LasHeader(version="1.4", point_format=_nearest_format(names))
    header.scales, header.offsets = _scaling(scan, points, max_error)
    if scan.track.frame.endswith("]"):  # it is WKT
        header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(scan.track.frame))
        header.global_encoding.wkt = True
    targets = _add_fields(header, points, names)
    brightness = _brightness(points, targets)

    is_compressed = path.suffix.lower() != ".las"
    with (
        path.open("w+b") as file,
        laspy.open(file, "w", header=header, do_compress=is_compressed, closefd=False) as writer,
    ):
        for block in _blocks(points):
            records = laspy.ScaleAwarePointRecord.zeros(len(block), header=header)
            records.x, records.y, records.z = (block[axis].astype(np.float64) for axis in AXES)
            records.return_number[:] = 1
            records.number_of_returns[:] = 1
            for name, target in targets.items():
                records.array[target] = block[name]
            if brightness:
                scaled = np.nan_to_num(block["intensity"] * np.float64(brightness))
                records.intensity = np.rint(scaled).clip(0, BRIGHTEST)
            writer.write_points(records)


def _blocks(points: np.ndarray) -> Iterator[np.ndarray]:
    return (points[start : start + BLOCK] for start in range(0, len(points), BLOCK))


def _nearest_format(names: Sequence[str]) -> Any:
    formats = map(laspy.PointFormat, POINT_FORMATS)
    return max(formats, key=lambda format: len(set(names) & set(format.dtype().names)))


def _scaling(scan: Scan, points: np.ndarray, max_error: float) -> tuple[np.ndarray, np.ndarray]:
    """The coarsest decimal scale that keeps the points, and offsets that bring them within 32 bits."""
    if all(structured(scan).dtype[axis] == "<i4" for axis in AXES):
        return np.array(scan.track.scale), np.array(scan.track.offset)
    box = np.array([[points[axis].min(), points[axis].max()] if len(points) else [0, 0] for axis in AXES], np.float64)
    if not np.isfinite(box).all():
        raise LpcmError("LAS cannot hold a point whose coordinates are NaN or infinite")
    offsets = np.round(box.mean(axis=1), -3)
    reach_m = np.abs(box - offsets[:, None]).max()
    too_far_m = np.inf
    for scale in SCALES_M:
        if reach_m < scale * (2**31 - 1):
            moves_m = (_largest_move(block, scale, offsets) for block in _blocks(points))
            too_far_m = next((move for move in moves_m if move > max_error), 0.0)
            if not too_far_m:
                break
    check_moves(too_far_m, max_error, "LAS")
    return np.full(3, scale), offsets


def _largest_move(points: np.ndarray, scale: float, offsets: np.ndarray) -> float:
    """In metres, judged in the points' own type."""
    squares = np.zeros(len(points))
    for axis, offset in zip(AXES, offsets):
        values = points[axis].astype(np.float64)
        on_grid = np.rint((values - offset) / scale) * scale + offset
        squares += (on_grid.astype(widened(points.dtype[axis])) - values) ** 2
    return float(np.sqrt(squares.max()))


def _add_fields(header: Any, points: np.ndarray, names: Sequence[str]) -> dict[str, str]:
    """Give the header extra bytes for the fields that need them. Returns each field's name in the file."""
    standard = header.point_format.dtype()
    taken = {*standard.names, *header.point_format.dimension_names}
    targets = {}
    for name in names:
        type = points.dtype[name]
        if type.base.kind not in "biuf" or type.shape not in ((), (2,), (3,)) or len(name.encode()) > LONGEST_NAME:
            raise LpcmError(f"LAS cannot hold field {name} ({type}); leave it out with --fields")
        if name in standard.names and not type.shape and _holds(standard[name], points[name]):
            targets[name] = name
            continue
        targets[name] = RENAMED + name if name in taken else name
        header.add_extra_dim(laspy.ExtraBytesParams(targets[name], np.dtype((widened(type.base), type.shape))))
    return targets


def _holds(type: np.dtype, values: np.ndarray) -> bool:
    with np.errstate(invalid="ignore"):
        return all(same_values(block, block.astype(type)) for block in _blocks(values))


def _brightness(points: np.ndarray, targets: Mapping[str, str]) -> int:
    """Viewers colour by the standard intensity. If that cannot hold the scan's, it gets a copy times this; else 0."""
    if targets.get("intensity") != RENAMED + "intensity" or points.dtype["intensity"].shape:
        return 0
    return 1 if (points["intensity"] > 1).any() else BRIGHTEST
