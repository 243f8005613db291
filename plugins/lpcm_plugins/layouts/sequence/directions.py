"""Points as a size and two departures from a tracked direction, for a beam that sweeps smoothly (spec/sequence.md).

Such a beam's direction is predictable when its range is not. A point's size is the largest of |x|, |y| and |z|, in
lattice steps, and its face says which that is. Its direction is the point over its size, which lies on a cube. So all
is in integers, and nothing is lost or stored twice.

A Kalman filter follows the direction along each row, with a place, a speed and a turn for each axis. Rounding blurs the
direction of a near point more than a far one's, and the filter weighs them so. The order of its sums is part of the
format.
"""

import numpy as np

from lpcm_core.kit.jit import i32, i64, inline, kernel

SIZE, FACE, FIRST_DEPARTURE = range(3)  # the planes; the second departure follows the first
PLANES = 4
FACES, SKIPS = 6, 16  # the second plane holds face + FACES * the number of points that the beam skipped
MOST_STIFFNESS = 63

PLACE, SPEED, TURN = range(3)  # the rows of the filter's state
P00, P01, P02, P11, P12, P22 = range(6)  # the entries of its covariance, which the axes share
ROUNDING_NOISE = 0.1  # the variance of a coordinate, in steps
LOST = 100.0  # a squared error of so many variances restarts the filter
FASTEST = 0.1  # a speed that survives a restart
FIRST_SPEED_VARIANCE, FIRST_TURN_VARIANCE = 1e-5, 1e-9


def to_directions(mask: np.ndarray, points: np.ndarray, stiffness: int) -> np.ndarray:
    """(PLANES, rows, columns) from (3, rows, columns) int32 points."""
    planes = np.zeros((PLANES, *mask.shape), np.int32)
    _track(mask, points, planes, 2.0**-stiffness, False, np.empty((5, 6)))
    return planes


def from_directions(mask: np.ndarray, planes: np.ndarray, stiffness: int) -> np.ndarray:
    points = np.zeros((3, *mask.shape), np.int32)
    _track(mask, points, planes, 2.0**-stiffness, True, np.empty((5, 6)))
    return points


@kernel
def _track(
    mask: np.ndarray, points: np.ndarray, planes: np.ndarray, jerk: float, decoding: bool, work: np.ndarray
) -> None:
    """Fill `planes` from `points`, or if `decoding` the reverse. `jerk` is the variance of a turn's change."""
    state, covariance, point = work[:3], work[3], work[4]
    for row in range(mask.shape[0]):
        for i in range(6):
            state[PLACE, i] = state[SPEED, i] = state[TURN, i] = covariance[i] = 0
        for j in range(mask.shape[1]):
            if not mask[row, j]:
                continue
            if not decoding:
                for axis in range(3):
                    point[axis] = points[axis, row, j]
                planes[SIZE, row, j], planes[FACE, row, j] = _size_and_face(state, point)

            size = i64(planes[SIZE, row, j])
            skips, face = divmod(i64(planes[FACE, row, j]) % (FACES * SKIPS), FACES)
            for _ in range(skips + 1):
                _advance(state, covariance, jerk)

            major = face >> 1
            point[major] = points[major, row, j] = i32(-size if face & 1 else size)
            for minor in range(2):
                axis = (major + 1 + minor) % 3
                place = state[PLACE, axis]
                expected = i64(np.rint(size * place)) if abs(place) < 2 else 0
                if decoding:
                    point[axis] = points[axis, row, j] = i32(expected + planes[FIRST_DEPARTURE + minor, row, j])
                else:
                    planes[FIRST_DEPARTURE + minor, row, j] = i32(points[axis, row, j] - expected)

            if size:
                _observe(state, covariance, point, np.float64(size), jerk)


@inline
def _size_and_face(state: np.ndarray, point: np.ndarray) -> tuple[float, int]:
    major = 0
    for axis in range(3):
        major = axis if abs(point[axis]) > abs(point[major]) else major
    size = abs(point[major])
    skips = _skipped(state, point, size) if size else 0
    return size, 2 * major + (point[major] < 0) + FACES * skips


@inline
def _skipped(state: np.ndarray, point: np.ndarray, size: float) -> int:
    """The encoder's guess at how many points are missing before this one: it lies whole steps ahead of the beam."""
    along, squared_speed, squared_miss = 0.0, 1e-30, 0.0
    for axis in range(3):
        miss = point[axis] / size - (state[PLACE, axis] + state[SPEED, axis])
        along += miss * state[SPEED, axis]
        squared_speed += state[SPEED, axis] ** 2
        squared_miss += miss * miss
    is_beyond_rounding = squared_miss * size * size > 6
    if not is_beyond_rounding:  # the usual case; leaving here saves a quarter of the tracker's time
        return 0
    steps = np.rint(along / squared_speed)
    is_on_course = along * along > 0.8 * squared_miss * squared_speed
    return int(steps) if is_on_course and 0 < steps < SKIPS else 0


@inline
def _advance(state: np.ndarray, p: np.ndarray, jerk: float) -> None:
    """The filter's prediction, one point on. `p` is its covariance."""
    for axis in range(3):
        state[PLACE, axis] += state[SPEED, axis]
        state[SPEED, axis] += state[TURN, axis]
    p[P00] = (p[P00] + 2 * p[P01]) + p[P11]
    p[P01] = (p[P01] + p[P02]) + (p[P11] + p[P12])
    p[P02] = p[P02] + p[P12]
    p[P11] = (p[P11] + 2 * p[P12]) + p[P22]
    p[P12] = p[P12] + p[P22]
    p[P22] = p[P22] + jerk


@inline
def _observe(state: np.ndarray, p: np.ndarray, point: np.ndarray, size: float, jerk: float) -> None:
    """The filter's update, by a point's direction."""
    noise = ROUNDING_NOISE / (size * size) + 16 * jerk
    variance = p[P00] + noise
    squared_error = 0.0
    for axis in range(3):
        error = point[axis] / size - state[PLACE, axis]
        squared_error += error * error
    if not squared_error < LOST * variance:
        _restart(state, p, point, size, noise)
        return

    place_gain, speed_gain, turn_gain = p[P00] / variance, p[P01] / variance, p[P02] / variance
    for axis in range(3):
        error = point[axis] / size - state[PLACE, axis]
        state[PLACE, axis] += place_gain * error
        state[SPEED, axis] += speed_gain * error
        state[TURN, axis] += turn_gain * error
    p[P22] -= turn_gain * p[P02]
    p[P12] -= speed_gain * p[P02]
    p[P11] -= speed_gain * p[P01]
    p[P02] -= place_gain * p[P02]
    p[P01] -= place_gain * p[P01]
    p[P00] -= place_gain * p[P00]


@inline
def _restart(state: np.ndarray, p: np.ndarray, point: np.ndarray, size: float, noise: float) -> None:
    for axis in range(3):
        state[PLACE, axis] = point[axis] / size
        state[SPEED, axis] = state[SPEED, axis] if abs(state[SPEED, axis]) < FASTEST else 0.0
        state[TURN, axis] = 0.0
    p[P01] = p[P02] = p[P12] = 0.0
    p[P00] = noise
    p[P11] = FIRST_SPEED_VARIANCE
    p[P22] = FIRST_TURN_VARIANCE
