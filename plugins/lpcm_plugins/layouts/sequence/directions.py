"""Points as a range and a departure from a tracked direction, for a sensor whose beam sweeps smoothly.

The range is the largest of |x|, |y| and |z|, and the face says which it is, so nothing is lost or stored twice.
A Kalman filter follows the direction, so that far points, whose direction is the surest, count the most.
"""

import numpy as np

from lpcm_core.kit.jit import i32, i64, inline, kernel

FACES, SKIPS = 6, 16  # a cell's second plane holds face + FACES * the number of points that the beam skipped
MOST_STIFFNESS = 63
PLACE, SPEED, TURN = range(3)  # the rows of the filter's state, and then of its covariance
P00, P01, P02, P11, P12, P22 = range(6)
LOST = 100.0  # a squared departure of so many variances restarts the filter


@inline
def _advance(state: np.ndarray, p: np.ndarray, jerk: float) -> None:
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
    noise, squares = 0.1 / (size * size) + 16 * jerk, 0.0
    for axis in range(3):
        error = point[axis] / size - state[PLACE, axis]
        squares += error * error
    total = p[P00] + noise
    if not squares < LOST * total:
        for axis in range(3):
            state[PLACE, axis], state[TURN, axis] = point[axis] / size, 0.0
            state[SPEED, axis] = state[SPEED, axis] if abs(state[SPEED, axis]) < 0.1 else 0.0
        p[P00], p[P01], p[P02], p[P11], p[P12], p[P22] = noise, 0.0, 0.0, 1e-5, 0.0, 1e-9
        return
    a, b, c = p[P00] / total, p[P01] / total, p[P02] / total
    for axis in range(3):
        error = point[axis] / size - state[PLACE, axis]
        state[PLACE, axis] += a * error
        state[SPEED, axis] += b * error
        state[TURN, axis] += c * error
    p[P22], p[P12], p[P11] = p[P22] - c * p[P02], p[P12] - b * p[P02], p[P11] - b * p[P01]
    p[P02], p[P01], p[P00] = p[P02] - a * p[P02], p[P01] - a * p[P01], p[P00] - a * p[P00]


@inline
def _skipped(state: np.ndarray, point: np.ndarray, size: float) -> int:
    """The encoder's guess at how many points are missing before this one."""
    along, speed, error = 0.0, 1e-30, 0.0
    for axis in range(3):
        miss = point[axis] / size - (state[PLACE, axis] + state[SPEED, axis])
        along, speed, error = along + miss * state[SPEED, axis], speed + state[SPEED, axis] ** 2, error + miss * miss
    steps = np.rint(along / speed)
    return int(steps) if 0 < steps < SKIPS and error * size * size > 6 and along * along > 0.8 * error * speed else 0


@kernel
def _track(
    mask: np.ndarray, points: np.ndarray, planes: np.ndarray, jerk: float, joining: bool, work: np.ndarray
) -> None:
    """`points` is (3, rows, columns), and `planes` is (4, rows, columns): range, face and two departures."""
    state, p, point = work[:3], work[3], work[4]
    for row in range(mask.shape[0]):
        for i in range(6):
            work[0, i] = work[1, i] = work[2, i] = work[3, i] = 0
        for j in range(mask.shape[1]):
            if not mask[row, j]:
                continue
            if not joining:
                major = 0
                for axis in range(3):
                    point[axis] = points[axis, row, j]
                    major = axis if abs(point[axis]) > abs(point[major]) else major
                skips = _skipped(state, point, abs(point[major])) if point[major] else 0
                planes[0, row, j], planes[1, row, j] = abs(point[major]), 2 * major + (point[major] < 0) + FACES * skips
            size, code = i64(planes[0, row, j]), i64(planes[1, row, j]) % (FACES * SKIPS)
            for _ in range(code // FACES + 1):
                _advance(state, p, jerk)
            major = code % FACES >> 1
            point[major] = points[major, row, j] = i32(-size if code & 1 else size)
            for minor in (1, 2):
                axis = (major + minor) % 3
                place = state[PLACE, axis]
                expected = i64(np.rint(size * place)) if abs(place) < 2 else 0
                if joining:
                    point[axis] = points[axis, row, j] = i32(expected + planes[1 + minor, row, j])
                planes[1 + minor, row, j] = i32(points[axis, row, j] - expected)
            if size:
                _observe(state, p, point, np.float64(size), jerk)


def to_directions(mask: np.ndarray, points: np.ndarray, stiffness: int) -> np.ndarray:
    planes = np.zeros((4, *mask.shape), np.int32)
    _track(mask, points, planes, 2.0**-stiffness, False, np.empty((5, 6)))
    return planes


def from_directions(mask: np.ndarray, planes: np.ndarray, stiffness: int) -> np.ndarray:
    points = np.zeros((3, *mask.shape), np.int32)
    _track(mask, points, planes, 2.0**-stiffness, True, np.empty((5, 6)))
    return points
