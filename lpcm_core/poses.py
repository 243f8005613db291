"""Rigid poses, as 4 x 4 matrices and as the unit quaternions (x, y, z, w) that a file stores."""

import numpy as np
from numpy.typing import ArrayLike

from .errors import LpcmError

ROTATION_TOLERANCE = 1e-3  # admits rotations printed to four digits


def quaternion_of(rotation: np.ndarray) -> np.ndarray:
    """The unit quaternion of the rotation nearest to a 3 x 3 matrix (Bar-Itzhack's method)."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = rotation
    symmetric = [
        [xx - yy - zz, yx + xy, zx + xz, zy - yz],
        [yx + xy, yy - xx - zz, zy + yz, xz - zx],
        [zx + xz, zy + yz, zz - xx - yy, yx - xy],
        [zy - yz, xz - zx, yx - xy, xx + yy + zz],
    ]
    quaternion = np.linalg.eigh(symmetric)[1][:, -1]
    return quaternion if quaternion[3] >= 0 else -quaternion


def pose_of(quaternion: ArrayLike, translation: ArrayLike) -> np.ndarray:
    """The matrix of a unit quaternion and a translation."""
    x, y, z, w = np.asarray(quaternion, np.float64)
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
    skew = max(np.abs(rotation @ rotation.T - np.eye(3)).max(), np.abs(pose[3:] - [0, 0, 0, 1]).max(initial=0))
    if skew > ROTATION_TOLERANCE or np.linalg.det(rotation) < 0:
        raise LpcmError("the pose's matrix is not a rotation and a translation")
    return pose_of(quaternion_of(rotation), pose[:3, 3])


def moved(xyz: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """(N, 3) points after a pose."""
    return xyz @ pose[:3, :3].T + pose[:3, 3]
