"""Stores how columns differ from their predictions, so that they decode bit for bit (spec/frames.md, "Corrections").

A difference is counted in units of the last place. Where a model is nearly always right, only its misses are listed.
Otherwise every difference is coded. A float's last place shrinks with its size, so the same error in metres is more
units in a small value; each difference is therefore classed by how far its value's exponent lies below the largest.
"""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from ..errors import require
from ..kit.jit import kernel
from ..kit.lattice import sample_of
from ..kit.wire import Packer
from .bits import from_ordered, ordered, signed, widened
from .planes import PlaneReader, PlaneWriter

SPARSE_SHARE = 0.015  # up to here, listing the misses costs little more than coding every value, and is much faster
CLASSES = 32
SCAN_BLOCK = 64  # values that are compared without a branch, so that the loop is vectorised


class Form(IntEnum):
    SPARSE = 0
    RELATIVE = 1  # every value, classed by its exponent below the largest of its point
    ABSOLUTE = 2  # every value, classed by its exponent below the largest of its part


def write_exact(planes: PlaneWriter, role: int, actual: Sequence[np.ndarray], predicted: Sequence[np.ndarray]) -> None:
    """Write how each of some columns of one length differs from its prediction."""
    misses = _few_misses(actual, predicted)
    if misses is None:
        _write_dense(planes, role, actual, predicted)
    else:
        _write_sparse(planes, role, actual, predicted, misses)


def read_exact(planes: PlaneReader, role: int, predicted: Sequence[np.ndarray]) -> None:
    """Correct the columns in place."""
    head = planes.raw(role)
    form = Form(head.count(max(Form)))
    if form != Form.SPARSE:
        _read_dense(planes, role, predicted, form)
    elif count := head.count(len(predicted) * len(predicted[0])):
        _read_sparse(planes, role, predicted, count)


def write_places(planes: PlaneWriter, role: int, places: np.ndarray) -> None:
    """Write rising indices as the gaps between them."""
    gaps = places.copy()
    gaps[1:] -= places[:-1] + 1
    planes.list(role, gaps)


def read_places(planes: PlaneReader, role: int, count: int, size: int) -> np.ndarray:
    """`count` rising indices below `size`."""
    gaps = planes.list(role, count)
    require(gaps.min(initial=0) >= 0 and gaps.max(initial=0) < size, "a correction is out of place")
    places = np.cumsum(gaps + 1, dtype=np.int64) - 1
    require(places.max(initial=0) < size, "a correction is out of place")
    return places


def _few_misses(actual: Sequence[np.ndarray], predicted: Sequence[np.ndarray]) -> list[np.ndarray] | None:
    """For each column, the places where it differs from its prediction; or None if they are too many to list."""
    too_many = int(SPARSE_SHARE * len(actual) * len(actual[0])) + 1
    room = np.empty(too_many, np.int32)
    misses = []
    for values, prediction in zip(actual, predicted):
        count = _list_misses(signed(values), signed(prediction), room)
        if count == len(room):
            return None
        misses.append(room[:count])
        room = room[count:]
    return misses


@kernel
def _list_misses(actual: np.ndarray, predicted: np.ndarray, places: np.ndarray) -> int:
    """List the places where two integer columns differ, until `places` is full. Returns their count."""
    count = 0
    for start in range(0, len(actual), SCAN_BLOCK):
        values = actual[start : start + SCAN_BLOCK]
        predictions = predicted[start : start + SCAN_BLOCK]
        misses = 0
        for i in range(len(values)):
            misses += values[i] != predictions[i]
        if not misses:
            continue
        for i in range(len(values)):
            if values[i] != predictions[i]:
                places[count] = start + i
                count += 1
                if count == len(places):
                    return count
    return count


def _write_sparse(
    planes: PlaneWriter,
    role: int,
    actual: Sequence[np.ndarray],
    predicted: Sequence[np.ndarray],
    misses: Sequence[np.ndarray],
) -> None:
    count = sum(map(len, misses))
    planes.raw(role, Packer().count(Form.SPARSE).count(count))
    if not count:
        return
    size = len(actual[0])
    write_places(planes, role, np.concatenate([places + column * size for column, places in enumerate(misses)]))
    differences = [
        ordered(values.take(places)) - ordered(prediction.take(places))
        for values, prediction, places in zip(actual, predicted, misses)
    ]
    planes.list(role, np.concatenate(differences))


def _read_sparse(planes: PlaneReader, role: int, predicted: Sequence[np.ndarray], count: int) -> None:
    size = len(predicted[0])
    columns, places = np.divmod(read_places(planes, role, count, len(predicted) * size), size)
    differences = planes.list(role, count)
    for column, values in enumerate(predicted):
        is_own = columns == column
        _add(values, places[is_own], differences[is_own])


def _write_dense(planes: PlaneWriter, role: int, actual: Sequence[np.ndarray], predicted: Sequence[np.ndarray]) -> None:
    differences = np.stack([ordered(values) - ordered(prediction) for values, prediction in zip(actual, predicted)])
    some_differences = sample_of(differences).ravel()
    some_predicted = [sample_of(prediction) for prediction in predicted]
    forms = (Form.RELATIVE, Form.ABSOLUTE)
    form = min(forms, key=lambda form: _spread(some_differences, _classes(some_predicted, form)))
    planes.raw(role, Packer().count(form))
    planes.list(role, differences.ravel(), _classes(predicted, form))


def _read_dense(planes: PlaneReader, role: int, predicted: Sequence[np.ndarray], form: Form) -> None:
    size = len(predicted[0])
    differences = planes.list(role, len(predicted) * size, _classes(predicted, form))
    for values, own in zip(predicted, differences.reshape(-1, size)):
        _add(values, slice(None), own)


def _add(values: np.ndarray, places: np.ndarray | slice, differences: np.ndarray) -> None:
    """Move some values by units of the last place. They are set as integers, so that a NaN keeps its bits."""
    corrected = from_ordered(ordered(values[places]) + differences, values.dtype)
    signed(values)[places] = signed(corrected)


def _classes(predicted: Sequence[np.ndarray], form: Form) -> np.ndarray:
    exponents = np.stack([_exponents(values) for values in predicted])
    largest = exponents.max(axis=0) if form == Form.RELATIVE else exponents.max()
    return (largest - exponents).clip(0, CLASSES - 1).astype(np.uint8).ravel()


def _exponents(values: np.ndarray) -> np.ndarray:
    """The biased exponent of each finite float. An infinity, a NaN and an integer have 0."""
    if values.dtype.kind != "f":
        return np.zeros(len(values), np.int16)
    info = np.finfo(values.dtype)
    not_finite = (1 << info.nexp) - 1
    exponents = ((signed(values) >> info.nmant) & not_finite).astype(np.int16)
    return exponents * (exponents != not_finite)


def _spread(differences: np.ndarray, classes: np.ndarray) -> float:
    """How much the sizes of the differences, in bits, vary within their classes. Good classes leave little."""
    sizes = np.log2(np.abs(widened(differences)) + 1)
    means = np.bincount(classes, sizes) / np.maximum(np.bincount(classes), 1)
    return float(np.abs(sizes - means[classes]).sum())
