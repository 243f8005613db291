"""Stores how columns differ from their predictions, so that they decode bit for bit (spec/frames.md, "Corrections").

A difference is counted in units of the last place. Where a model is nearly always right, only its misses are listed.
Otherwise every difference is coded. A float's last place shrinks with its size, so the same error in metres is more
units in a small value; each difference is therefore classed by how far its value's exponent lies below the largest.
"""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from ..errors import require
from ..kit.jit import inline, kernel, u32
from ..kit.lattice import sample_of
from ..kit.vectors import (
    LANES,
    WIDE_LANES,
    count_of,
    lane_numbers,
    load_tail,
    load_wide,
    maximum,
    minimum,
    packed,
    store,
    store_tail,
    where,
)
from ..kit.wire import Packer
from .bits import magnitude_bits, mirrored, signed
from .planes import PlaneReader, PlaneWriter

SPARSE_SHARE = 0.015  # up to here, listing the misses costs little more than coding every value, and is much faster
CLASSES = 32
FLOAT_FIELDS = {2: (10, 31), 4: (23, 255), 8: (52, 2047)}  # by its bytes: where a float's exponent starts, and its bits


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
    """`count` rising int32 indices below `size`."""
    places = np.empty(count, np.int32)
    require(_add_up(planes.list(role, count), size, places), "a correction is out of place")
    return places


@kernel
def _add_up(gaps: np.ndarray, size: int, places: np.ndarray) -> bool:
    """Returns False if a place is out of range."""
    place = -1
    for i in range(len(gaps)):
        if not 0 <= gaps[i] < size - place - 1:
            return False
        place += gaps[i] + 1
        places[i] = place
    return True


def _few_misses(actual: Sequence[np.ndarray], predicted: Sequence[np.ndarray]) -> list[np.ndarray] | None:
    """For each column, the places where it differs from its prediction; or None if they are too many to list."""
    most = int(SPARSE_SHARE * len(actual) * len(actual[0]))
    room = np.empty(most + 2 * LANES, np.int32)
    misses = []
    for values, prediction in zip(actual, predicted):
        count = _list_misses(signed(values), signed(prediction), most, room)
        if count > most:
            return None
        misses.append(room[:count])
        room, most = room[count:], most - count
    return misses


@kernel
def _list_misses(actual: np.ndarray, predicted: np.ndarray, most: int, places: np.ndarray) -> int:
    """List the places where two integer columns differ, until they are more than `most`. Returns their count."""
    count = 0
    for i in range(0, len(actual), LANES):
        differs = load_tail(actual, i) != load_tail(predicted, i)
        store(places, count, packed(lane_numbers() + i, differs))
        count += count_of(differs)
        if count > most:
            break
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
    at_misses = ([column.take(places) for column, places in zip(columns, misses)] for columns in (actual, predicted))
    planes.list(role, _differences(*at_misses))


def _read_sparse(planes: PlaneReader, role: int, predicted: Sequence[np.ndarray], count: int) -> None:
    size = len(predicted[0])
    places = read_places(planes, role, count, len(predicted) * size)
    differences = planes.list(role, count)
    ends = places.searchsorted(np.arange(len(predicted) + 1, dtype=np.int32) * size).tolist()
    for column, values in enumerate(predicted):
        own = slice(ends[column], ends[column + 1])
        _add_at(signed(values), magnitude_bits(values.dtype), places[own] - column * size, differences[own])


def _write_dense(planes: PlaneWriter, role: int, actual: Sequence[np.ndarray], predicted: Sequence[np.ndarray]) -> None:
    some_actual, some_predicted = ([sample_of(column).copy() for column in columns] for columns in (actual, predicted))
    sizes = np.log2(np.abs(_differences(some_actual, some_predicted).astype(np.float64)) + 1)
    form = min((Form.RELATIVE, Form.ABSOLUTE), key=lambda form: _spread(sizes, _classes(some_predicted, form)))
    planes.raw(role, Packer().count(form))
    planes.list(role, _differences(actual, predicted), _classes(predicted, form))


def _read_dense(planes: PlaneReader, role: int, predicted: Sequence[np.ndarray], form: Form) -> None:
    size = len(predicted[0])
    differences = planes.list(role, len(predicted) * size, _classes(predicted, form))
    for values, own in zip(predicted, differences.reshape(-1, size)):
        _add(signed(values), magnitude_bits(values.dtype), own)


def _differences(actual: Sequence[np.ndarray], predicted: Sequence[np.ndarray]) -> np.ndarray:
    """In units of the last place, column after column. Each wraps around in its own column's width."""
    is_wide = any(values.itemsize == 8 for values in actual)
    differences = np.empty(sum(map(len, actual)), np.int64 if is_wide else np.int32)
    start = 0
    for values, prediction in zip(actual, predicted):
        _subtract(signed(values), signed(prediction), magnitude_bits(values.dtype), differences[start:])
        start += len(values)
    return differences


@kernel
def _subtract(actual: np.ndarray, predicted: np.ndarray, magnitude: int, differences: np.ndarray) -> None:
    for i in range(len(actual)):
        differences[i] = actual.dtype.type(mirrored(actual[i], magnitude) - mirrored(predicted[i], magnitude))


@inline
def _moved(bits: np.ndarray, at: int, magnitude: int, difference: int) -> int:
    """A value, some units of the last place on. It stays an integer, so that a NaN keeps its bits."""
    return mirrored(bits.dtype.type(mirrored(bits[at], magnitude) + difference), magnitude)


@kernel
def _add(bits: np.ndarray, magnitude: int, differences: np.ndarray) -> None:
    for i in range(len(bits)):
        bits[i] = _moved(bits, u32(i), magnitude, differences[i])


@kernel
def _add_at(bits: np.ndarray, magnitude: int, places: np.ndarray, differences: np.ndarray) -> None:
    for i in range(len(places)):
        bits[places[i]] = _moved(bits, places[i], magnitude, differences[i])


def _classes(predicted: Sequence[np.ndarray], form: Form) -> np.ndarray:
    exponents = np.zeros((len(predicted), len(predicted[0])), np.int16)
    for values, own in zip(predicted, exponents):
        if values.dtype.kind == "f":
            _find_exponents(signed(values), *FLOAT_FIELDS[values.itemsize], own)
    classes = np.empty(exponents.shape, np.uint8)
    _classify(exponents, 0 if form == Form.RELATIVE else int(exponents.max()), classes)
    return classes.ravel()


@kernel
def _classify(exponents: np.ndarray, least_top: int, classes: np.ndarray) -> None:
    """How far each of (columns, N) exponents lies below the largest of its point, or below a higher top."""
    for i in range(0, exponents.shape[1], WIDE_LANES):
        top = maximum(load_wide(exponents[0], i), least_top)
        for column in range(1, len(exponents)):
            top = maximum(load_wide(exponents[column], i), top)
        for column in range(len(exponents)):
            store_tail(classes[column], i, minimum(top - load_wide(exponents[column], i), CLASSES - 1))


@kernel
def _find_exponents(bits: np.ndarray, shift: int, not_finite: int, exponents: np.ndarray) -> None:
    """The biased exponent of each finite float. An infinity and a NaN have 0, as an integer has."""
    for i in range(0, len(bits), LANES):
        exponent = (load_tail(bits, i) >> shift) & not_finite
        store_tail(exponents, i, where(exponent == not_finite, 0, exponent))


def _spread(sizes: np.ndarray, classes: np.ndarray) -> float:
    """How much the sizes of the differences, in bits, vary within their classes. Good classes leave little."""
    means = np.bincount(classes, sizes) / np.maximum(np.bincount(classes), 1)
    return float(np.abs(sizes - means[classes]).sum())
