"""frames.md, "Places" and "Corrections"."""

import numpy as np

from .arithmetic import Array, from_ordered, ordered, require, rounded, whole
from .planes import CORRECTION, Part


def places(part: Part, role: int, n: int, size: int) -> Array:
    gaps = part.list(role, n)
    require(np.all(gaps >= 0), "a gap between places is negative")
    require(sum(gaps.tolist()) + n <= size, "a place lies past the end")
    return np.cumsum(gaps + 1) - 1


def exponents(values: Array) -> Array:
    if values.dtype.kind != "f":
        return np.zeros(len(values), np.int64)
    layout = np.finfo(values.dtype)
    field = whole(values.view(f"<i{values.itemsize}")) >> layout.nmant & (2**layout.nexp - 1)
    return np.where(np.isfinite(values), field, 0)


def exact(part: Part, role: int, columns: list[Array]) -> list[Array]:
    size = len(columns) * part.points
    stream = part.stream(role)
    form = stream.count(2)
    if form == 0:
        changes = np.zeros(size, np.int64)
        if n := stream.count(size):
            where = places(part, role, n, size)
            changes[where] = part.list(role, n)
    else:
        exponent = np.array([exponents(column) for column in columns])
        top = exponent.max(axis=0 if form == 1 else None)
        changes = part.list(role, size, np.minimum(top - exponent, 31).ravel())
    return [
        from_ordered(ordered(column) + change, column.dtype)
        for column, change in zip(columns, changes.reshape(len(columns), -1))
    ]


def corrected(part: Part, xyz: Array, scales: tuple[float, ...], dtypes: list[np.dtype]) -> list[Array]:
    """The stored x, y and z."""
    moved = xyz.copy()
    stream = part.stream(CORRECTION)
    if stream.left():
        n, size = stream.count(part.points), stream.real()
        where = places(part, CORRECTION, n, part.points)
        moved[:, where] += part.list(CORRECTION, 3 * n).reshape(3, n) * size
    moved = np.where(np.isnan(xyz), xyz, moved / np.array(scales)[:, None])  # A NaN keeps its sign.
    return exact(part, CORRECTION, [rounded(axis, dtype) for axis, dtype in zip(moved, dtypes)])
