"""Rigid poses, as 4 x 4 matrices and as the unit quaternions (x, y, z, w) that a file stores."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ..errors import LpcmError

ROTATION_TOLERANCE = 1e-3  # admits rotations printed to four digits
SLACK_NS = 5_000_000  # a pose serves a stamp this near, with none on its other side
LONGEST_GAP_NS = 2_000_000_000  # poses are not interpolated across a gap longer than both this
LONGEST_GAP_PERIODS = 4  # and so many of their usual intervals


def quaternion_of(rotation: np.ndarray) -> np.ndarray:
    """The unit quaternion of the rotation nearest to a 3 x 3 matrix that is almost one (Bar-Itzhack's method)."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = rotation.tolist()
    rows = [  # four times the quaternion's outer product with itself
        [1 + xx - yy - zz, yx + xy, zx + xz, zy - yz],
        [yx + xy, 1 + yy - xx - zz, zy + yz, xz - zx],
        [zx + xz, zy + yz, 1 + zz - xx - yy, yx - xy],
        [zy - yz, xz - zx, yx - xy, 1 + xx + yy + zz],
    ]
    largest = max(range(4), key=lambda index: rows[index][index])
    x, y, z, w = rows[largest]
    for _ in range(3):  # power iteration, towards the leading eigenvector
        x, y, z, w = [a * x + b * y + c * z + d * w for a, b, c, d in rows]
    return np.array([x, y, z, w]) / math.copysign(math.hypot(x, y, z, w), w)


def pose_of(quaternion: ArrayLike, translation: ArrayLike) -> np.ndarray:
    """The matrix of a unit quaternion and a translation."""
    x, y, z, w = np.asarray(quaternion, np.float64).tolist()
    pose = np.eye(4)
    pose[:3, :3] = [
        [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)],
        [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)],
        [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)],
    ]
    pose[:3, 3] = translation
    return pose


def checked_pose(matrix: ArrayLike) -> np.ndarray:
    """A 3 x 4 or 4 x 4 matrix as a 4 x 4 pose whose rotation is orthonormal."""
    pose = np.asarray(matrix, np.float64)
    if pose.shape not in ((3, 4), (4, 4)):
        raise LpcmError(f"a pose is a 4 x 4 or 3 x 4 matrix, not one of shape {pose.shape}")
    if not np.isfinite(pose).all():
        raise LpcmError("the pose holds a NaN or an infinity")
    rotation = pose[:3, :3]
    rotation_error = np.abs(rotation @ rotation.T - np.eye(3)).max()
    last_row_error = np.abs(pose[3:] - [0, 0, 0, 1]).max(initial=0)
    if max(rotation_error, last_row_error) > ROTATION_TOLERANCE or np.linalg.det(rotation) < 0:
        raise LpcmError("the pose's matrix is not a rotation and a translation")
    return pose_of(quaternion_of(rotation), pose[:3, 3])


class Trajectory:
    """Poses at stamps, as (N, 7) rows of a quaternion and a translation, and those between them."""

    def __init__(self, stamps_ns: np.ndarray, rows: np.ndarray) -> None:
        order = np.argsort(stamps_ns, kind="stable")
        self._stamps_ns, self._rows = stamps_ns[order], rows[order]
        self._rows[:, :4] /= np.linalg.norm(self._rows[:, :4], axis=1, keepdims=True)
        self._period_ns = int(np.median(np.diff(self._stamps_ns))) if len(order) > 1 else 0

    def at(self, stamp_ns: int) -> np.ndarray | None:
        """None for a stamp that lies outside the poses, or in a long gap between them."""
        after = int(np.searchsorted(self._stamps_ns, stamp_ns))
        neighbours = [max(after - 1, 0), min(after, len(self._rows) - 1)]
        start_ns, end_ns = self._stamps_ns[neighbours].tolist()
        first, last = self._rows[neighbours]
        gap_ns = end_ns - start_ns
        if 0 < gap_ns <= max(LONGEST_GAP_NS, LONGEST_GAP_PERIODS * self._period_ns):
            return _between(first, last, share=(stamp_ns - start_ns) / gap_ns)
        nearest_ns, nearest = (
            (start_ns, first) if abs(stamp_ns - start_ns) <= abs(stamp_ns - end_ns) else (end_ns, last)
        )
        return pose_of(nearest[:4], nearest[4:]) if abs(stamp_ns - nearest_ns) <= SLACK_NS else None


def _between(first: np.ndarray, last: np.ndarray, share: float) -> np.ndarray:
    """The pose a share of the way from one row to another: along the shorter arc (slerp), and a straight line."""
    cosine = float(first[:4] @ last[:4])
    angle = np.arccos(min(abs(cosine), 1.0)) + 1e-12  # never 0, so that the weights are not
    first_weight = np.sin((1 - share) * angle)
    last_weight = np.sin(share * angle) * np.copysign(1, cosine)
    quaternion = first_weight * first[:4] + last_weight * last[:4]
    translation = first[4:] + share * (last[4:] - first[4:])
    return pose_of(quaternion / np.linalg.norm(quaternion), translation)


def transformed(xyz: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """(N, 3) points after a pose. Its last bits differ between machines, so a decoder must use `moving.posed`."""
    return xyz @ pose[:3, :3].T + pose[:3, 3]
