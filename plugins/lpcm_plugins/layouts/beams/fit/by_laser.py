"""Statistics of each laser's points, for all lasers at once. `rows` is each point's laser, below `count`."""

import numpy as np

from lpcm_core.kit.jit import kernel

WEIGHT, X, Y, XX, XY = range(5)  # a laser's sums


def medians(rows: np.ndarray, count: int, values: np.ndarray) -> np.ndarray:
    """(count,), with 0 for a laser that has no point."""
    by_value = np.argsort(values)
    by_row_and_value = by_value[np.argsort(rows[by_value].astype(np.uint16), kind="stable")]  # a radix sort
    sizes = np.bincount(rows, minlength=count)
    middles = np.cumsum(sizes) - (sizes + 1) // 2
    return np.where(sizes, values[by_row_and_value].take(middles, mode="clip"), 0)


def spread_sample(rows: np.ndarray, count: int, size: int) -> np.ndarray:
    """(count, size) indices of points spread through each laser. One with none borrows the next one's."""
    sizes = np.bincount(rows, minlength=count)
    starts = np.cumsum(sizes) - sizes
    places = starts[:, None] + np.arange(size) * sizes[:, None] // size
    return np.argsort(rows, kind="stable").take(places, mode="clip")


def lines(rows: np.ndarray, count: int, x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(2, count): the slope and intercept of y on x, by weighted least squares. Where x hardly varies, through 0."""
    x, y, weights = (np.ascontiguousarray(each, float) for each in (x, y, weights))
    rows = np.ascontiguousarray(rows, np.int32)
    means = np.zeros((count, 2))
    for _ in range(2):  # the second time about the means, where the sums lose no digits
        sums = np.zeros((count, 5))
        _add_sums(rows, x, y, weights, means, sums)
        sums /= sums[:, [WEIGHT]] + 1e-300
        means += sums[:, X : Y + 1]
    mean_x, mean_y = means.T
    slopes = (sums[:, XY] + 1e-12 * mean_x * mean_y) / (sums[:, XX] + 1e-12 * mean_x**2 + 1e-300)
    return np.array([slopes, mean_y - slopes * mean_x])


def robust_lines(
    rows: np.ndarray, count: int, x: np.ndarray, y: np.ndarray, rounds: int = 5
) -> tuple[np.ndarray, np.ndarray]:
    """Lines that outliers do not move, and each point's error. They start from the median slope through 0."""
    errors = y - x * medians(rows, count, y / x)[rows]
    for _ in range(rounds):
        scales = 3 * np.maximum(medians(rows, count, np.abs(errors)), 1e-8)[rows]
        found = lines(rows, count, x, y, soft_weights(errors, scales))
        slopes, intercepts = found[:, rows]
        errors = y - x * slopes - intercepts
    return found, errors


def soft_weights(errors: np.ndarray, scale: np.ndarray | float) -> np.ndarray:
    """Geman and McClure's: about 1 for an error within the scale, and falling fast beyond it."""
    return 1 / (1 + (errors / scale) ** 2) ** 2


@kernel
def _add_sums(
    rows: np.ndarray, x: np.ndarray, y: np.ndarray, weights: np.ndarray, centres: np.ndarray, sums: np.ndarray
) -> None:
    """Add each point to its laser's (count, 5) weighted sums, about that laser's row of the (count, 2) `centres`."""
    for i in range(len(rows)):
        row = rows[i]
        if 0 <= row < len(sums):
            dx, dy = x[i] - centres[row, 0], y[i] - centres[row, 1]
            for index, term in enumerate((1.0, dx, dy, dx * dx, dx * dy)):
                sums[row, index] += weights[i] * term
