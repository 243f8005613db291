"""Fits a cone to each laser, with the mount and the motion that make the cones sharp.

A laser's points have z = slope * radius + intercept, so a cone is a line. If the cloud was moved to another frame, or
was motion compensated, they scatter about that line. Gauss-Newton then finds the mount and the motion that leave the
least scatter.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from lpcm_core.kit.poses import pose_of
from lpcm_core.kit.statistics import median, quantile

from ..encoder.constraints import ALL_TERMS, cone_errors, jacobian, robust_weights, solve
from ..encoder.locating import radii_of
from ..motion import POSE_TERMS, Motion, unmounted
from .by_laser import lines, lines_of_each, off_lines, robust_lines

MOTION_TERMS = [0, 1, 3, 4, 5]  # of the rate: all but its yaw, which moves no cone
MOUNT_TERMS = [6, 7, 9, 10]  # of the start: its tilts and its level shifts; a height is in the intercepts
ROUNDS = 25
PATIENCE, LEAST_PROGRESS = 4, 0.95  # so many rounds must leave at most this share of the error
WILDEST_CHANGE = 50


@dataclass(frozen=True, eq=False)
class Cones:
    cones: np.ndarray  # (2, lasers): slope and intercept
    noise_m: float  # the error that three points in four are within
    mount: np.ndarray | None = None
    motion: Motion | None = None

    def measured(self, xyz: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A cloud's points as the sensor measured them, and their sweep times."""
        xyz = unmounted(xyz, self.mount)
        return self.motion.deskew(xyz, times) if self.motion else (xyz, times)


def still_cones(xyz: np.ndarray, rows: np.ndarray, count: int, rounds: int = 5) -> Cones:
    cones, errors = robust_lines(rows, count, radii_of(xyz), xyz[2], rounds)
    return Cones(cones, quantile(np.abs(errors), 0.75))


def moving_cones(start: Cones, xyz: np.ndarray, rows: np.ndarray, times: np.ndarray) -> Cones:
    """Refine whichever of a mount and a motion `start` has.

    The cones are fitted anew in each round, and what they could absorb is taken out of the Jacobian. So the system has
    at most nine unknowns, however many lasers there are (variable projection).
    """
    fit, count = start, start.cones.shape[1]
    free = (MOTION_TERMS if fit.motion else []) + ([] if fit.mount is None else MOUNT_TERMS)
    measured, now = fit.measured(xyz, times)
    _, errors = robust_lines(rows, count, radii_of(measured), measured[2], rounds=2)
    typical_errors = []
    for round in range(ROUNDS):
        radii = radii_of(measured)
        weights = robust_weights(errors) + 1e-9 / (1e-6 + errors**2)  # never 0, so that every laser has a line
        cones = lines(rows, count, radii, measured[2], weights)
        directions, (errors,) = cone_errors(np.vstack([cones, np.zeros(count)]).take(rows, axis=1), measured)

        columns = jacobian(measured, now, directions)[free, 0]
        for column, absorbed in zip(columns, lines_of_each(rows, count, radii, columns, weights)):
            column[:] = off_lines(rows, radii, column, absorbed)
        change = np.zeros(ALL_TERMS)
        change[free] = solve(columns, errors, weights)
        if not np.abs(change).max() < WILDEST_CHANGE:
            break

        errors = errors - change[free] @ columns
        fit = _changed(fit, change)
        measured, now = fit.measured(xyz, times)
        typical_errors.append(median(np.abs(errors)))
        is_settled = round > 2 and np.abs(change).max() < 0.05 * typical_errors[-1]
        is_stuck = round >= PATIENCE and typical_errors[-1] > LEAST_PROGRESS * typical_errors[-1 - PATIENCE]
        if is_settled or is_stuck:
            break
    final = still_cones(measured, rows, count)
    return replace(fit, cones=final.cones, noise_m=final.noise_m)


def _changed(fit: Cones, change: np.ndarray) -> Cones:
    """The change of the rate goes to the motion, and that of the start to the mount."""
    rate, start = np.split(change, [POSE_TERMS])
    motion = fit.motion and fit.motion.changed(np.append(rate, np.zeros(POSE_TERMS)))
    return replace(fit, motion=motion, mount=None if fit.mount is None else remounted(fit.mount, start))


def remounted(mount: np.ndarray, change: np.ndarray) -> np.ndarray:
    """A 3 x 4 mount after a small turn and shift in the sensor's own frame."""
    rotation, translation = mount[:, :3], mount[:, 3]
    return np.column_stack([rotation @ _rotation_of(change[:3]), translation + rotation @ change[3:]])


def tilted_towards(axis: np.ndarray) -> np.ndarray:
    """The least rotation that lays the z axis along a line."""
    axis = axis * np.sign(axis[np.abs(axis).argmax()])
    hinge = np.cross([0, 0, 1], axis)
    sine = np.linalg.norm(hinge)
    return _rotation_of(hinge * np.arctan2(sine, axis[2]) / (sine + 1e-30))


def upright_mount(xyz: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """A first mount, whose z axis is the direction in which each laser's points spread least."""
    sizes = np.maximum(np.bincount(rows, minlength=count), 1)
    centres = np.array([np.bincount(rows, axis, count) for axis in xyz]) / sizes
    spread = xyz - centres[:, rows]
    spread /= np.sqrt((spread**2).sum(axis=0)) + 1  # far points must not decide alone
    least_spread = np.linalg.eigh(spread @ spread.T).eigenvectors[:, 0]
    return np.column_stack([tilted_towards(least_spread), np.zeros(3)])


def _rotation_of(vector: np.ndarray) -> np.ndarray:
    """The matrix of a rotation vector, by way of its quaternion."""
    half_angle = math.hypot(*vector) / 2
    return pose_of([*vector * (np.sinc(half_angle / math.pi) / 2), math.cos(half_angle)], [0, 0, 0])[:3, :3]
