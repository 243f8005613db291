"""Points as a range and a departure from a tracked direction, for a sensor whose beam sweeps smoothly.

The range is the largest of |x|, |y| and |z|, and the face says which it is, so nothing is lost or stored twice.
"""

import numpy as np

from lpcm_core.jit import kernel

GAIN_UNIT = 64
LOST = 0.05  # a departure of this share of the range restarts the tracker


@kernel
def _track(
    mask: np.ndarray, points: np.ndarray, planes: np.ndarray, gains: np.ndarray, joining: bool, state: np.ndarray
) -> None:
    """`points` is (3, rows, columns), and `planes` is (4, rows, columns): range, face and two departures."""
    direction, speed = state[0], state[1]
    for row in range(mask.shape[0]):
        for axis in range(3):
            direction[axis] = speed[axis] = 0
        for j in range(mask.shape[1]):
            if not mask[row, j]:
                continue
            if not joining:
                major = 0
                for axis in (1, 2):
                    major = (
                        axis if abs(np.int64(points[axis, row, j])) > abs(np.int64(points[major, row, j])) else major
                    )
                planes[0, row, j], planes[1, row, j] = (
                    abs(points[major, row, j]),
                    2 * major + (points[major, row, j] < 0),
                )
            size, face = np.int64(planes[0, row, j]), np.int64(planes[1, row, j]) % 6
            points[face >> 1, row, j] = np.int32(-size if face & 1 else size)
            strayed = 0.0
            for minor in (1, 2):
                axis = ((face >> 1) + minor) % 3
                expected = np.int64(np.rint(size * min(max(direction[axis] + speed[axis], -1.0), 1.0)))
                if joining:
                    points[axis, row, j] = np.int32(expected + planes[1 + minor, row, j])
                planes[1 + minor, row, j] = np.int32(points[axis, row, j] - expected)
                strayed += abs(np.float64(planes[1 + minor, row, j]))
            for axis in range(3 if size else 0):
                seen = points[axis, row, j] / size
                error = seen - (direction[axis] + speed[axis])
                lost = strayed > LOST * size
                direction[axis] = seen if lost else (direction[axis] + speed[axis]) + gains[0] * error
                speed[axis] = 0.0 if lost else speed[axis] + gains[1] * error


def to_directions(mask: np.ndarray, points: np.ndarray, gains: tuple[int, int]) -> np.ndarray:
    planes = np.zeros((4, *mask.shape), np.int32)
    _track(mask, points, planes, np.array(gains) / GAIN_UNIT, False, np.empty((2, 3)))
    return planes


def from_directions(mask: np.ndarray, planes: np.ndarray, gains: tuple[int, int]) -> np.ndarray:
    points = np.zeros((3, *mask.shape), np.int32)
    _track(mask, points, planes, np.array(gains) / GAIN_UNIT, True, np.empty((2, 3)))
    return points
