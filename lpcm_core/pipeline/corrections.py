"""Makes up for whatever a model got wrong, so that values are exact or within the bound (spec/frames.md)."""

import itertools
from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from ..contracts import Role
from ..errors import require
from ..kit.jit import kernel
from ..kit.lattice import sample_of
from ..kit.wire import Packer
from ..scans import Triple
from .bits import from_ordered, ordered, rounded, signed, widened
from .planes import PlaneReader, PlaneWriter

SPARSE_SHARE = 0.015  # up to here, listing the misses costs little more than coding every value, and is much faster
MARGIN = 1 - 1e-9  # keeps the bound under any order of summing the squares
CLASSES = 32
WITHIN, TOO_FAR, MUST_BE_EXACT = 0, 1, 2


class Form(IntEnum):
    SPARSE = 0
    RELATIVE = 1  # every value, classed by its exponent below the largest of its point
    ABSOLUTE = 2  # every value, classed by its exponent below the largest of its part


def _exponents(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind != "f":
        return np.zeros(len(values), np.int16)
    info = np.finfo(values.dtype)
    all_ones = (1 << info.nexp) - 1
    exponents = (signed(values) >> info.nmant & all_ones).astype(np.int16)
    return exponents * (exponents != all_ones)


def _classes(predicted: Sequence[np.ndarray], form: Form) -> np.ndarray:
    exponents = np.stack([_exponents(column) for column in predicted])
    largest = exponents.max(axis=0) if form == Form.RELATIVE else exponents.max()
    return (largest - exponents).clip(0, CLASSES - 1).astype(np.uint8).ravel()


def _spread(differences: np.ndarray, classes: np.ndarray) -> float:
    """How much the sizes of the differences vary within their classes."""
    sizes = np.log2(np.abs(widened(differences)) + 1)
    means = np.bincount(classes, sizes) / np.maximum(np.bincount(classes), 1)
    return float(np.abs(sizes - means[classes]).sum())


def _write_places(planes: PlaneWriter, role: int, places: np.ndarray) -> None:
    gaps = places.copy()
    gaps[1:] -= places[:-1] + 1
    planes.list(role, gaps)


def _read_places(planes: PlaneReader, role: int, count: int, size: int) -> np.ndarray:
    gaps = planes.list(role, count)
    require(gaps.min(initial=0) >= 0 and gaps.max(initial=0) < size, "a correction is out of place")
    places = np.cumsum(gaps + 1, dtype=np.int64) - 1
    require(places.max(initial=0) < size, "a correction is out of place")
    return places


@kernel
def _list_misses(actual: np.ndarray, predicted: np.ndarray, places: np.ndarray, count: int) -> int:
    """Add the places where two columns differ, until `places` is full. Returns the new count."""
    for start in range(0, len(actual), 64):
        first, second, misses = actual[start : start + 64], predicted[start : start + 64], 0
        for i in range(len(first)):
            misses += first[i] != second[i]
        for i in range(len(first) if misses else 0):
            if first[i] != second[i] and count < len(places):
                places[count], count = start + i, count + 1
        if count == len(places):
            break
    return count


def write_exact(planes: PlaneWriter, role: int, actual: Sequence[np.ndarray], predicted: Sequence[np.ndarray]) -> None:
    """Write how each column differs from its prediction, in units of the last place."""
    size = len(actual[0])
    found = np.empty(int(SPARSE_SHARE * len(actual) * size) + 1, np.int32)
    ends = [0]
    for a, p in zip(actual, predicted):
        ends.append(_list_misses(signed(a), signed(p), found, ends[-1]))
    if ends[-1] < len(found):
        planes.raw(role, Packer().count(Form.SPARSE).count(ends[-1]))
        if ends[-1]:
            places = [found[start:end] for start, end in itertools.pairwise(ends)]
            _write_places(planes, role, np.concatenate([at + j * size for j, at in enumerate(places)]))
            differences = [ordered(a.take(at)) - ordered(p.take(at)) for a, p, at in zip(actual, predicted, places)]
            planes.list(role, np.concatenate(differences))
        return
    every = np.concatenate([ordered(a) - ordered(p) for a, p in zip(actual, predicted)])
    some, sample = [sample_of(column) for column in predicted], sample_of(every.reshape(-1, size)).ravel()
    form = min((Form.RELATIVE, Form.ABSOLUTE), key=lambda form: _spread(sample, _classes(some, form)))
    planes.raw(role, Packer().count(form))
    planes.list(role, every, _classes(predicted, form))


def read_exact(planes: PlaneReader, role: int, predicted: Sequence[np.ndarray]) -> None:
    """Correct the columns in place."""
    head, size = planes.raw(role), len(predicted[0])
    form = Form(head.count(max(Form)))
    if form != Form.SPARSE:
        every = planes.list(role, len(predicted) * size, _classes(predicted, form)).reshape(-1, size)
        for column, differences in zip(predicted, every):
            _add(column, slice(None), differences)
    elif count := head.count(len(predicted) * size):
        owners, places = np.divmod(_read_places(planes, role, count, len(predicted) * size), size)
        differences = planes.list(role, count)
        for j, column in enumerate(predicted):
            _add(column, places[owners == j], differences[owners == j])


def _add(column: np.ndarray, places: np.ndarray | slice, differences: np.ndarray) -> None:
    signed(column)[places] = signed(from_ordered(ordered(column[places]) + differences, column.dtype))


@kernel
def _judge(original: np.ndarray, decoded: np.ndarray, scale: np.ndarray, bound: float, verdicts: np.ndarray) -> None:
    """Give each of the (3, N) points, in stored units, its verdict under a bound in metres."""
    x, y, z, u, v, w = original[0], original[1], original[2], decoded[0], decoded[1], decoded[2]
    sx, sy, sz = scale[0], scale[1], scale[2]
    for i in range(len(x)):
        dx, dy, dz = (x[i] - u[i]) * sx, (y[i] - v[i]) * sy, (z[i] - w[i]) * sz
        size = abs(x[i]) + abs(y[i]) + abs(z[i])
        movable = (size > 0) & (size < 2.0**52)  # finite, not (0, 0, 0), and exact as a float64
        within = (dx * dx + dy * dy + dz * dz <= bound * bound) & (abs(u[i]) + abs(v[i]) + abs(w[i]) > 0)
        verdicts[i] = (WITHIN if within else TOO_FAR) if movable else MUST_BE_EXACT


def _verdicts(actual: Sequence[np.ndarray], decoded: Sequence[np.ndarray], scale: Triple, bound: float) -> np.ndarray:
    verdicts = np.empty(len(actual[0]), np.uint8)
    with np.errstate(invalid="ignore"):
        original, moved = np.array(actual, np.float64), np.array(decoded, np.float64)
    _judge(original, moved, np.array(scale), bound * MARGIN, verdicts)
    return verdicts


def _stored(xyz: np.ndarray, types: Sequence[np.dtype], scale: Triple) -> list[np.ndarray]:
    with np.errstate(all="ignore"):
        return [rounded(axis if unit == 1 else axis / unit, type) for axis, type, unit in zip(xyz, types, scale)]


def _nudge(
    decoded: Sequence[np.ndarray], xyz: np.ndarray, places: np.ndarray, moves: np.ndarray, scale: Triple
) -> None:
    nudged = _stored(xyz[:, places] + moves, [column.dtype for column in decoded], scale)
    for column, values in zip(decoded, nudged):
        column[places] = values


def write_xyz(
    planes: PlaneWriter, actual: Sequence[np.ndarray], xyz: np.ndarray, scale: Triple, bound: float
) -> Sequence[np.ndarray]:
    """Correct a layout's `xyz` towards the three stored columns `actual`. Returns what a decoder will have."""
    decoded = _stored(xyz, [column.dtype for column in actual], scale)
    target = actual
    nudges = Packer()
    if bound:
        verdicts = _verdicts(actual, decoded, scale, bound)
        far = np.flatnonzero(verdicts == TOO_FAR)
        step = 1.15 * bound  # the corners of a cube of this side are just within the bound of its centre
        with np.errstate(all="ignore"):
            steps = np.rint((np.array([widened(a[far]) * unit for a, unit in zip(actual, scale)]) - xyz[:, far]) / step)
        useful = (np.abs(steps) < 2**30).all(axis=0) & steps.any(axis=0)
        far, steps = far[useful], steps[:, useful].astype(np.int32)
        if len(far):
            nudges.count(len(far)).reals([step])
            _nudge(decoded, xyz, far, steps * step, scale)
            verdicts[far] = _verdicts([a[far] for a in actual], [d[far] for d in decoded], scale, bound)
        target = decoded
        if verdicts.any():
            target = [np.where(verdicts, signed(a), signed(d)).view(a.dtype) for a, d in zip(actual, decoded)]
    planes.raw(Role.CORRECTION, nudges)
    if nudges:
        _write_places(planes, Role.CORRECTION, far)
        planes.list(Role.CORRECTION, steps.ravel())
    write_exact(planes, Role.CORRECTION, target, decoded)
    return target


def read_xyz(planes: PlaneReader, xyz: np.ndarray, types: Sequence[np.dtype], scale: Triple) -> list[np.ndarray]:
    decoded = _stored(xyz, types, scale)
    if nudges := planes.raw(Role.CORRECTION):
        count, (step,) = nudges.count(xyz.shape[1]), nudges.reals(1)
        places = _read_places(planes, Role.CORRECTION, count, xyz.shape[1])
        _nudge(decoded, xyz, places, planes.list(Role.CORRECTION, 3 * count).reshape(3, -1) * step, scale)
    read_exact(planes, Role.CORRECTION, decoded)
    return decoded
