"""Changes the types of points for a format that cannot hold them as they are, and refuses to lose anything."""

from collections.abc import Callable

import numpy as np

from lpcm_core.errors import LpcmError
from lpcm_core.kit.schema import AXES, flatten
from lpcm_core.scans import Scan


def structured(scan: Scan) -> np.ndarray:
    """The scan's points as a structured array of their own shape."""
    _, shape, points = flatten(scan.points)
    return points.reshape(shape)


def in_metres(scan: Scan) -> np.ndarray:
    """Structured points. Coordinates that have a scale or an offset become float64 metres."""
    points = structured(scan)
    if scan.track.scale == (1, 1, 1) and not any(scan.track.offset):
        return points
    names = points.dtype.names or ()
    metres = np.empty(points.shape, [(name, "<f8" if name in AXES else points.dtype[name]) for name in names])
    columns = dict(zip(AXES, scan.xyz().T.reshape(3, *points.shape)))
    for name in names:
        metres[name] = columns.get(name, points[name])
    return metres


def packed(type: np.dtype, storable: Callable[[np.dtype], np.dtype]) -> np.dtype:
    """The fields of `type` side by side, each of the type that `storable` gives for it."""
    return np.dtype([(name, storable(type[name].base), type[name].shape) for name in type.names or ()])


def widened(type: np.dtype) -> np.dtype:
    """The little-endian type that most formats have for a number."""
    rare = {"f2": "f4", "b1": "u1"}
    return np.dtype(rare.get(type.str[1:], type)).newbyteorder("<")


def same_values(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two arrays are equal in either's type. One comparison is not enough, since it may round both."""
    with np.errstate(all="ignore"):
        cast_back = second.astype(first.dtype)
        return np.array_equal(first, second, equal_nan=True) and np.array_equal(first, cast_back, equal_nan=True)


def cast(points: np.ndarray, type: np.dtype, format: str, max_error: float = 0.0) -> np.ndarray:
    """`points` as `type`. A field that only `type` has is 0."""
    if points.dtype == type:
        return points
    names = points.dtype.names or ()
    if dropped := [name for name in names if name not in (type.names or ())]:
        raise LpcmError(f"{format} has no place for {', '.join(dropped)}; name the fields to keep with --fields")
    result = np.zeros(points.shape, type)
    squared_moves = np.zeros(points.shape)
    for name in names:
        source = points[name]
        if source.dtype.kind not in "biuf" or points.dtype[name].shape != type[name].shape:
            raise LpcmError(f"{format} cannot hold field {name} ({points.dtype[name]}); leave it out with --fields")
        with np.errstate(all="ignore"):
            result[name] = source
            if same_values(source, result[name]):
                continue
            if name not in AXES:
                raise LpcmError(f"{format} would round field {name} to {type[name].base}; leave it out with --fields")
            squared_moves += np.where(np.isfinite(source), result[name].astype(np.float64) - source, 0) ** 2
    check_moves(float(np.sqrt(squared_moves.max(initial=0))), max_error, format)
    return result


def check_moves(largest: float, max_error: float, format: str) -> None:
    if not largest <= max_error:
        raise LpcmError(f"{format} would move a point by {1000 * largest:.3g} mm; allow that with --max-error")
