"""Points as a size and two departures from a tracked direction, for a beam that sweeps smoothly (spec/sequence.md).

Such a beam's direction is predictable when its range is not. A point's size is the largest of |x|, |y| and |z|, in
lattice steps, and its face says which that is. Its direction is the point over its size, which lies on a cube. So all
is in integers, and nothing is lost or stored twice.

A Kalman filter follows the direction along each row, with a place, a speed and a turn for each axis. Rounding blurs the
direction of a near point more than a far one's, and the filter weighs them so. The order of its sums is part of the
format. Each row is a lane of a vector.
"""

from typing import NamedTuple

import numpy as np

from lpcm_core.kit.jit import inline, kernel
from lpcm_core.kit.vectors import LANES, Vector, bits_of, gather, lane_numbers, minimum, scatter, spread, viewed, where

from ...trigonometry import WHOLE_NUMBERS

SIZE, FACE, FIRST_DEPARTURE = range(3)  # the planes; the second departure follows the first
PLANES = 4
FACES, SKIPS = 6, 16  # the second plane holds face + FACES * the number of points that the beam skipped
MOST_STIFFNESS = 63

ROUNDING_NOISE = 0.1  # the variance of a coordinate, in steps
LOST = 100.0  # a squared error of so many variances restarts the filter
FASTEST = 0.1  # a speed that survives a restart
FIRST_SPEED_VARIANCE, FIRST_TURN_VARIANCE = 1e-5, 1e-9


type Triple = tuple[Vector, Vector, Vector]  # x, y and z


class _Track(NamedTuple):
    """The filter's state."""

    place: Triple
    speed: Triple
    turn: Triple
    p: tuple[Vector, ...]  # P00, P01, P02, P11, P12 and P22: the covariance of those, which the axes share


def to_directions(mask: np.ndarray, points: np.ndarray, stiffness: int) -> np.ndarray:
    """(PLANES, rows, columns) from (3, rows, columns) int32 points."""
    planes = np.empty((PLANES, *mask.shape), np.int32)
    _follow(mask, points, planes, 2.0**-stiffness, False)
    return planes


def from_directions(mask: np.ndarray, planes: np.ndarray, stiffness: int) -> np.ndarray:
    points = np.empty((3, *mask.shape), np.int32)
    _follow(mask, points, planes, 2.0**-stiffness, True)
    return points


@kernel
def _follow(mask: np.ndarray, points: np.ndarray, planes: np.ndarray, jerk: float, decoding: bool) -> None:
    """Fill `planes` from `points`, or if `decoding` the reverse. `jerk` is the variance of a turn's change."""
    rows, columns = mask.shape
    zero = spread(0.0)
    for first_row in range(0, rows, LANES):
        row_start = minimum(lane_numbers() + first_row, rows - 1) * columns  # idle lanes repeat the last row
        zeros = (zero, zero, zero)
        track = _Track(zeros, zeros, zeros, (*zeros, *zeros))
        for column in range(columns):
            cell = row_start + column
            is_live = gather(mask, cell)
            if decoding:
                size, code = gather(planes[SIZE], cell), gather(planes[FACE], cell)
                x = y = z = size
            else:
                x, y, z = gather(points[0], cell), gather(points[1], cell), gather(points[2], cell)
                size, code = _size_and_face(track, x, y, z)

            skips, face = _skips_and_face(code)
            track = _advanced_by(track, where(is_live, skips + 1, 0), jerk)

            major = face >> 1
            first_place, second_place = _minors(major, track.place[0], track.place[1], track.place[2])
            first, second = _expected(size, first_place), _expected(size, second_place)
            if decoding:
                first = first + gather(planes[FIRST_DEPARTURE], cell)
                second = second + gather(planes[FIRST_DEPARTURE + 1], cell)
                x, y, z = _axes(major, where(face & 1 != 0, -size, size), first, second)
                _put(points, cell, is_live, (x, y, z))
            else:
                first_minor, second_minor = _minors(major, x, y, z)
                _put(planes, cell, is_live, (size, code, first_minor - first, second_minor - second))

            track = _observed(track, _direction(x, y, z, size), size.astype(np.float64), is_live & (size != 0), jerk)


@inline
def _put(planes: np.ndarray, cell: Vector, is_live: Vector, values: tuple[Vector, ...]) -> None:
    for plane in range(len(values)):
        scatter(planes[plane], cell, where(is_live, values[plane], 0))


@inline
def _minors(major: Vector, x: Vector, y: Vector, z: Vector) -> tuple[Vector, Vector]:
    """The two axes after the major one."""
    return where(major == 0, y, where(major == 1, z, x)), where(major == 0, z, where(major == 1, x, y))


@inline
def _axes(major: Vector, along: Vector, first: Vector, second: Vector) -> Triple:
    """The reverse: x, y and z."""
    x = where(major == 0, along, where(major == 1, second, first))
    y = where(major == 0, first, where(major == 1, along, second))
    return x, y, where(major == 0, second, where(major == 1, first, along))


@inline
def _direction(x: Vector, y: Vector, z: Vector, size: Vector) -> Triple:
    length = size.astype(np.float64)
    return x.astype(np.float64) / length, y.astype(np.float64) / length, z.astype(np.float64) / length


@inline
def _expected(size: Vector, place: Vector) -> Vector:
    """A coordinate, rounded and wrapped to int32."""
    scaled = where(abs(place) < 2, size.astype(np.float64) * place, 0)
    return viewed(scaled + WHOLE_NUMBERS, np.int64).astype(np.int32)


@inline
def _skips_and_face(code: Vector) -> tuple[Vector, Vector]:
    wholes = np.floor((code.astype(np.float64) + 0.5) * (1 / FACES)).astype(np.int32)
    return wholes & (SKIPS - 1), code - FACES * wholes


@inline
def _size_and_face(track: _Track, x: Vector, y: Vector, z: Vector) -> tuple[Vector, Vector]:
    face, along = spread(np.int32(0)), x
    is_y = _length(y) > _length(along)
    face, along = where(is_y, 2, face), where(is_y, y, along)
    is_z = _length(z) > _length(along)
    face, along = where(is_z, 4, face), where(is_z, z, along)
    size = _length(along)
    return size, face + (along < 0).astype(np.int32) + FACES * _skipped(track, x, y, z, size)


@inline
def _length(number: Vector) -> Vector:
    return where(number < 0, -number, number)


@inline
def _plus(a: Triple, factor: Vector, b: Triple) -> Triple:
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@inline
def _dot(a: Triple, b: Triple) -> Vector:
    return (a[0] * b[0] + a[1] * b[1]) + a[2] * b[2]


@inline
def _either(flags: Vector, a: Triple, b: Triple) -> Triple:
    return where(flags, a[0], b[0]), where(flags, a[1], b[1]), where(flags, a[2], b[2])


@inline
def _chosen(flags: Vector, a: _Track, b: _Track) -> _Track:
    p = (*_either(flags, a.p[:3], b.p[:3]), *_either(flags, a.p[3:], b.p[3:]))
    return _Track(_either(flags, a.place, b.place), _either(flags, a.speed, b.speed), _either(flags, a.turn, b.turn), p)


@inline
def _skipped(track: _Track, x: Vector, y: Vector, z: Vector, size: Vector) -> Vector:
    """The encoder's guess at how many points are missing before this one: it lies whole steps ahead of the beam."""
    miss = _plus(_direction(x, y, z, size), -1.0, _plus(track.place, 1.0, track.speed))
    along, squared_speed, squared_miss = (
        _dot(miss, track.speed),
        _dot(track.speed, track.speed) + 1e-30,
        _dot(miss, miss),
    )
    is_beyond_rounding = squared_miss * size.astype(np.float64) * size.astype(np.float64) > 6
    is_on_course = along * along > 0.8 * squared_miss * squared_speed
    steps = np.rint(along / squared_speed)
    return where(is_beyond_rounding & is_on_course & (steps > 0) & (steps < SKIPS), steps, 0).astype(np.int32)


@inline
def _advanced_by(track: _Track, steps: Vector, jerk: float) -> _Track:
    if not bits_of(steps != 1):  # the usual case
        return _advanced(track, jerk)
    while bits_of(steps > 0):
        track, steps = _chosen(steps > 0, _advanced(track, jerk), track), steps - 1
    return track


@inline
def _advanced(track: _Track, jerk: float) -> _Track:
    """The filter's prediction, one point on."""
    p00, p01, p02, p11, p12, p22 = track.p
    p = ((p00 + 2 * p01) + p11, (p01 + p02) + (p11 + p12), p02 + p12, (p11 + 2 * p12) + p22, p12 + p22, p22 + jerk)
    return _Track(_plus(track.place, 1.0, track.speed), _plus(track.speed, 1.0, track.turn), track.turn, p)


@inline
def _observed(track: _Track, direction: Triple, size: Vector, is_seen: Vector, jerk: float) -> _Track:
    """The filter's update, by a point's direction."""
    p00, p01, p02, p11, p12, p22 = track.p
    noise = ROUNDING_NOISE / (size * size) + 16 * jerk
    variance = p00 + noise
    error = _plus(direction, -1.0, track.place)
    is_found = _dot(error, error) < LOST * variance

    place_gain, speed_gain, turn_gain = p00 / variance, p01 / variance, p02 / variance
    p = (
        p00 - place_gain * p00,
        p01 - place_gain * p01,
        p02 - place_gain * p02,
        p11 - speed_gain * p01,
        p12 - speed_gain * p02,
        p22 - turn_gain * p02,
    )
    place, speed = _plus(track.place, place_gain, error), _plus(track.speed, speed_gain, error)
    updated = _Track(place, speed, _plus(track.turn, turn_gain, error), p)
    if not bits_of(~(is_found & is_seen)):  # the usual case
        return updated
    return _chosen(is_seen, _chosen(is_found, updated, _restarted(track, direction, noise)), track)


@inline
def _restarted(track: _Track, direction: Triple, noise: Vector) -> _Track:
    zero, (x, y, z) = spread(0.0), track.speed
    speed = where(abs(x) < FASTEST, x, 0), where(abs(y) < FASTEST, y, 0), where(abs(z) < FASTEST, z, 0)
    p = (noise, zero, zero, spread(FIRST_SPEED_VARIANCE), zero, spread(FIRST_TURN_VARIANCE))
    return _Track(direction, speed, (zero, zero, zero), p)
