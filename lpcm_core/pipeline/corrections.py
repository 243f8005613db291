"""Makes up for whatever a layout got wrong, so that x, y and z are exact or within the bound (spec/frames.md).

This is why a wrong model costs bytes and never correctness. The encoder rounds the layout's points as a decoder will,
and compares them with the originals. Under a bound, a point that is too far is nudged on a cubic lattice, which takes a
few bits. Whatever is still wrong, and without a bound every difference, is made exact.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..contracts import Role
from ..kit.jit import kernel
from ..kit.wire import Packer
from ..scans import Triple
from .bits import rounded, signed, widened
from .exact import read_exact, read_places, write_exact, write_places
from .planes import PlaneReader, PlaneWriter

MARGIN = 1 - 1e-9  # keeps the bound under any order of summing the squares
NUDGE_STEP = 1.15  # in bounds: the corners of a cube of this side are just within the bound of its centre
LONGEST_NUDGE = 2**30  # steps
LARGEST_MOVABLE = 2.0**52  # up to here, a stored integer is exact as a float64
WITHIN, TOO_FAR, MUST_BE_EXACT = 0, 1, 2  # verdicts


@dataclass(frozen=True, eq=False)
class _Nudges:
    places: np.ndarray  # rising indices of points
    moves: np.ndarray  # (3, places) whole steps
    step_m: float

    def apply(self, xyz: np.ndarray, decoded: Sequence[np.ndarray], scale: Triple) -> None:
        """Replace the `decoded` values of these points by the layout's `xyz`, moved."""
        moved = xyz[:, self.places] + self.moves * self.step_m
        nudged = _as_stored(moved, [axis.dtype for axis in decoded], scale)
        for axis, values in zip(decoded, nudged):
            axis[self.places] = values


def write_xyz(
    planes: PlaneWriter, actual: Sequence[np.ndarray], xyz: np.ndarray, scale: Triple, bound_m: float
) -> Sequence[np.ndarray]:
    """Correct a layout's (3, N) `xyz` towards the three stored columns `actual`. Returns what a decoder will have."""
    decoded = _as_stored(xyz, [axis.dtype for axis in actual], scale)
    nudges, target = None, actual
    if bound_m:
        verdicts = _verdicts(actual, decoded, scale, bound_m)
        nudges = _find_nudges(actual, xyz, np.flatnonzero(verdicts == TOO_FAR), scale, bound_m)
        if nudges:
            nudges.apply(xyz, decoded, scale)
            places = nudges.places
            verdicts[places] = _verdicts(_at(actual, places), _at(decoded, places), scale, bound_m)
        target = _exact_where_needed(actual, decoded, verdicts)
    _write_nudges(planes, nudges)
    write_exact(planes, Role.CORRECTION, target, decoded)
    return target


def read_xyz(planes: PlaneReader, xyz: np.ndarray, types: Sequence[np.dtype], scale: Triple) -> list[np.ndarray]:
    """The three stored columns, from a layout's (3, N) `xyz`."""
    decoded = _as_stored(xyz, types, scale)
    if nudges := _read_nudges(planes, xyz.shape[1]):
        nudges.apply(xyz, decoded, scale)
    read_exact(planes, Role.CORRECTION, decoded)
    return decoded


def _write_nudges(planes: PlaneWriter, nudges: _Nudges | None) -> None:
    if nudges is None:
        planes.raw(Role.CORRECTION, b"")
        return
    planes.raw(Role.CORRECTION, Packer().count(len(nudges.places)).reals([nudges.step_m]))
    write_places(planes, Role.CORRECTION, nudges.places)
    planes.list(Role.CORRECTION, nudges.moves.ravel())


def _read_nudges(planes: PlaneReader, points: int) -> _Nudges | None:
    head = planes.raw(Role.CORRECTION)
    if not head:
        return None
    count = head.count(points)
    step_m = head.real()
    places = read_places(planes, Role.CORRECTION, count, points)
    moves = planes.list(Role.CORRECTION, 3 * count).reshape(3, -1)
    return _Nudges(places, moves, step_m)


def _find_nudges(
    actual: Sequence[np.ndarray], xyz: np.ndarray, far: np.ndarray, scale: Triple, bound_m: float
) -> _Nudges | None:
    """The moves that bring the points at the indices `far` nearest to their originals."""
    step_m = NUDGE_STEP * bound_m
    with np.errstate(all="ignore"):
        originals = np.array([widened(axis[far]) * unit for axis, unit in zip(actual, scale)])
        moves = np.rint((originals - xyz[:, far]) / step_m)
    is_useful = (np.abs(moves) < LONGEST_NUDGE).all(axis=0) & moves.any(axis=0)
    if not is_useful.any():
        return None
    return _Nudges(far[is_useful], moves[:, is_useful].astype(np.int32), step_m)


def _exact_where_needed(
    actual: Sequence[np.ndarray], decoded: Sequence[np.ndarray], verdicts: np.ndarray
) -> Sequence[np.ndarray]:
    """The decoded points that are within the bound, and the originals of the others."""
    if not verdicts.any():
        return decoded
    return [np.where(verdicts, signed(own), signed(near)).view(own.dtype) for own, near in zip(actual, decoded)]


def _at(axes: Sequence[np.ndarray], places: np.ndarray) -> list[np.ndarray]:
    return [axis[places] for axis in axes]


def _as_stored(xyz: np.ndarray, types: Sequence[np.dtype], scale: Triple) -> list[np.ndarray]:
    """(3, N) metres as three columns of the stored types and units."""
    with np.errstate(all="ignore"):
        return [rounded(axis if unit == 1 else axis / unit, type) for axis, type, unit in zip(xyz, types, scale)]


def _verdicts(actual: Sequence[np.ndarray], decoded: Sequence[np.ndarray], scale: Triple, bound_m: float) -> np.ndarray:
    verdicts = np.empty(len(actual[0]), np.uint8)
    with np.errstate(invalid="ignore"):  # a signalling NaN
        original = np.array(actual, np.float64)
        moved = np.array(decoded, np.float64)
    _judge(original, moved, np.array(scale), bound_m * MARGIN, verdicts)
    return verdicts


@kernel
def _judge(original: np.ndarray, moved: np.ndarray, scale: np.ndarray, bound_m: float, verdicts: np.ndarray) -> None:
    """Give each of the (3, N) points, in stored units, its verdict.

    NaN and (0, 0, 0) mean "no return". So such a point must not move, and no other may become one.
    """
    x, y, z = original[0], original[1], original[2]
    new_x, new_y, new_z = moved[0], moved[1], moved[2]
    scale_x, scale_y, scale_z = scale[0], scale[1], scale[2]
    for i in range(len(x)):
        dx = (x[i] - new_x[i]) * scale_x
        dy = (y[i] - new_y[i]) * scale_y
        dz = (z[i] - new_z[i]) * scale_z
        size = abs(x[i]) + abs(y[i]) + abs(z[i])
        new_size = abs(new_x[i]) + abs(new_y[i]) + abs(new_z[i])
        is_movable = (size > 0) & (size < LARGEST_MOVABLE)
        is_within = (dx * dx + dy * dy + dz * dz <= bound_m * bound_m) & (new_size > 0)
        verdicts[i] = (WITHIN if is_within else TOO_FAR) if is_movable else MUST_BE_EXACT
