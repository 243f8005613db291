"""Fits a cone to each laser, with the mount and the motion that make the cones sharp."""

from dataclasses import dataclass, replace

import numpy as np

from lpcm_core.kit.jit import kernel

from ..encoder.tracking import cone_errors, jacobian, robust_weights, solve
from ..motion import Motion, TimeSource, unmounted


@kernel
def _add_moments(
    rows: np.ndarray, x: np.ndarray, y: np.ndarray, weights: np.ndarray, centres: np.ndarray, sums: np.ndarray
) -> None:
    """For each row, the weighted sums of 1, x, y, xx and xy about its centre."""
    for i in range(len(rows)):
        row = rows[i]
        if 0 <= row < len(sums):
            dx, dy = x[i] - centres[row, 0], y[i] - centres[row, 1]
            for k, term in enumerate((1.0, dx, dy, dx * dx, dx * dy)):
                sums[row, k] += weights[i] * term


def lines(
    rows: np.ndarray, count: int, x: np.ndarray, y: np.ndarray, weights: np.ndarray, prior: float = 0.0
) -> np.ndarray:
    """(2, count): the slope and intercept of y on x in each row. Where x hardly varies, the intercept is `prior`."""
    x, y, weights = (np.ascontiguousarray(each, float) for each in (x, y, weights))
    rows, means = np.ascontiguousarray(rows, np.int32), np.zeros((count, 2))
    for _ in range(2):  # about the means, the second time
        _add_moments(rows, x, y, weights, means, sums := np.zeros((count, 5)))
        sums /= sums[:, :1] + 1e-300
        means += sums[:, 1:3]
    mean_x, mean_y = means.T
    slopes = (sums[:, 4] + 1e-12 * mean_x * (mean_y - prior)) / (sums[:, 3] + 1e-12 * mean_x**2 + 1e-300)
    return np.array([slopes, mean_y - slopes * mean_x])


def medians(rows: np.ndarray, count: int, values: np.ndarray) -> np.ndarray:
    sizes, order = np.bincount(rows, minlength=count), np.argsort(values)
    ranked = values[order[np.argsort(rows[order].astype(np.uint16), kind="stable")]]  # a radix sort
    return np.where(sizes, ranked.take(np.cumsum(sizes) - (sizes + 1) // 2, mode="clip"), 0)


def robust_lines(
    rows: np.ndarray, count: int, x: np.ndarray, y: np.ndarray, rounds: int = 5
) -> tuple[np.ndarray, np.ndarray]:
    """Lines that outliers do not move, and each point's error."""
    errors = y - x * medians(rows, count, y / x)[rows]
    for _ in range(rounds):
        scales = 3 * np.maximum(medians(rows, count, np.abs(errors)), 1e-8)[rows]
        found = lines(rows, count, x, y, 1 / (1 + (errors / scales) ** 2) ** 2)
        errors = y - x * found[0, rows] - found[1, rows]
    return found, errors


@dataclass(frozen=True, eq=False)
class Cones:
    cones: np.ndarray  # (2, lasers): slope and intercept
    noise: float  # metres: the error that three points in four are within
    mount: np.ndarray | None = None
    motion: Motion | None = None

    def measured(self, xyz: np.ndarray, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        xyz = unmounted(xyz, self.mount)
        return self.motion.deskew(xyz, moments) if self.motion else (xyz, moments)


def still_cones(xyz: np.ndarray, rows: np.ndarray, count: int, rounds: int = 5) -> Cones:
    cones, errors = robust_lines(rows, count, np.hypot(xyz[0], xyz[1]), xyz[2], rounds)
    return Cones(cones, float(np.quantile(np.abs(errors), 0.75)))


def rotation_of(vector: np.ndarray) -> np.ndarray:
    terms = np.zeros((2, 6))
    terms[1, :3] = vector / 16  # the series hold for small angles
    return np.linalg.matrix_power(Motion(TimeSource.FIRING_NUMBER, terms).applied(np.eye(3), np.zeros(3)), 16)


def remounted(mount: np.ndarray, change: np.ndarray) -> np.ndarray:
    """A mount after a small turn and shift in the sensor's own frame."""
    return np.column_stack([mount[:, :3] @ rotation_of(change[:3]), mount[:, 3] + mount[:, :3] @ change[3:]])


def tilted_towards(axis: np.ndarray) -> np.ndarray:
    """The least rotation that lays the z axis along a line."""
    axis = axis * np.sign(axis[np.abs(axis).argmax()])
    azimuth_steps = np.cross([0, 0, 1], axis)
    return rotation_of(
        azimuth_steps * np.arctan2(np.linalg.norm(azimuth_steps), axis[2]) / (np.linalg.norm(azimuth_steps) + 1e-30)
    )


def upright_mount(xyz: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """A first mount, whose z axis is the direction in which each laser's points spread least."""
    centres = np.array([np.bincount(rows, axis, count) for axis in xyz]) / np.maximum(
        np.bincount(rows, minlength=count), 1
    )
    spread = xyz - centres[:, rows]
    spread /= np.sqrt((spread**2).sum(axis=0)) + 1
    return np.column_stack([tilted_towards(np.linalg.eigh(spread @ spread.T)[1][:, 0]), np.zeros(3)])


def moving_cones(start: Cones, xyz: np.ndarray, rows: np.ndarray, moments: np.ndarray, steps: int = 25) -> Cones:
    """Gauss-Newton on whichever of a mount and a motion `start` has. The cones are solved for at each step."""
    count, fit = start.cones.shape[1], start
    free = [0, 1, 3, 4, 5] * bool(fit.motion) + [6, 7, 9, 10] * (fit.mount is not None)  # the others move no cone
    measured, now = fit.measured(xyz, moments)
    errors = robust_lines(rows, count, np.hypot(measured[0], measured[1]), measured[2], 2)[1]
    for step in range(steps):
        flat, weights = np.hypot(measured[0], measured[1]), robust_weights(errors) + 1e-9 / (1e-6 + errors**2)
        cones = lines(rows, count, flat, measured[2], weights)
        directions, (errors,) = cone_errors(cones[:, rows], np.zeros(1), measured)
        columns = jacobian(measured, now, directions)[free, 0]
        for column in columns:
            slopes, intercepts = lines(rows, count, flat, column, weights)[:, rows]
            column -= slopes * flat + intercepts
        change = np.zeros(12)
        change[free] = solve(columns, errors, weights)
        errors = errors - change[free] @ columns
        if not np.abs(change).max() < 50:
            break
        motion = fit.motion and Motion(fit.motion.time_source, fit.motion.terms + np.array([change[:6], np.zeros(6)]))
        fit = replace(fit, motion=motion, mount=None if fit.mount is None else remounted(fit.mount, change[6:]))
        measured, now = fit.measured(xyz, moments)
        if step > 2 and np.abs(change).max() < 0.05 * np.median(np.abs(errors)):
            break
    final = still_cones(measured, rows, count)
    return replace(fit, cones=final.cones, noise=final.noise)
