"""Statistics of each laser's points, for all lasers at once. `rows` is each point's laser, below `count`."""

import numpy as np

from lpcm_core.kit.jit import kernel, u32

WEIGHT, X, XX = range(3)  # a laser's sums of x
Y, XY = range(2)  # and those of each y
MEDIAN_SAMPLE = 255  # points of each laser


def medians(rows: np.ndarray, count: int, values: np.ndarray) -> np.ndarray:
    """(count,), with 0 for a laser that has no point. That of a laser with many is judged on some of them."""
    sizes = np.bincount(rows, minlength=count)
    strides = (sizes // MEDIAN_SAMPLE + 1) | 1
    samples = np.full((count, MEDIAN_SAMPLE), np.nan)
    _fill_samples(
        rows.astype(np.int32, copy=False),
        np.ascontiguousarray(values, float),
        strides,
        np.zeros((2, count), int),
        samples,
    )
    samples.sort(axis=1)
    return np.where(sizes, samples[np.arange(count), -(-sizes // strides) // 2], 0)


@kernel
def _fill_samples(
    rows: np.ndarray, values: np.ndarray, strides: np.ndarray, counts: np.ndarray, samples: np.ndarray
) -> None:
    """Put every so many of each laser's values in its row of `samples`. `counts` is (2, lasers) zeros."""
    to_pass, taken = counts[0], counts[1]
    for i in range(len(rows)):
        row = u32(rows[i])
        to_pass[row] -= 1
        if to_pass[row] < 0:
            samples[row, taken[row]] = values[i]
            to_pass[row] = strides[row] - 1
            taken[row] += 1


def by_laser(rows: np.ndarray) -> np.ndarray:
    """The order that lists each laser's points together, as they came. On 16 bits numpy sorts by radix."""
    return np.argsort(rows.astype(np.int16), kind="stable")


def spread_sample(rows: np.ndarray, count: int, size: int) -> np.ndarray:
    """(count, size) indices of points spread through each laser. One with none borrows the next one's."""
    sizes = np.bincount(rows, minlength=count)
    starts = np.cumsum(sizes) - sizes
    places = starts[:, None] + np.arange(size) * sizes[:, None] // size
    return by_laser(rows).take(places, mode="clip")


def lines(rows: np.ndarray, count: int, x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(2, count): the slope and intercept of y on x, by weighted least squares. Where x hardly varies, through 0."""
    return lines_of_each(rows, count, x, y[None], weights)[0]


def lines_of_each(rows: np.ndarray, count: int, x: np.ndarray, ys: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(k, 2, count): likewise for each of (k, N) values."""
    x, ys, weights = (np.ascontiguousarray(each, float) for each in (x, ys, weights))
    rows = np.ascontiguousarray(rows, np.int32)
    sums, found = np.zeros((count, 3)), np.zeros((len(ys), count, 2))
    _fit_lines(rows, x, ys, weights, sums, found)
    return found.swapaxes(1, 2)


def off_lines(rows: np.ndarray, x: np.ndarray, y: np.ndarray, found: np.ndarray) -> np.ndarray:
    """How far each y lies above its laser's line, among (2, count) slopes and intercepts."""
    errors = np.empty(len(rows))
    x, y, found = (np.ascontiguousarray(each, float) for each in (x, y, found))
    _subtract_lines(np.ascontiguousarray(rows, np.int32), x, y, found, errors)
    return errors


def robust_lines(
    rows: np.ndarray, count: int, x: np.ndarray, y: np.ndarray, rounds: int = 5
) -> tuple[np.ndarray, np.ndarray]:
    """Lines that outliers do not move, and each point's error. They start from the median slope through 0."""
    errors = y - x * medians(rows, count, y / x).take(rows)
    for _ in range(rounds):
        scales = 3 * np.maximum(medians(rows, count, np.abs(errors)), 1e-8)
        found = lines(rows, count, x, y, soft_weights(errors, scales.take(rows)))
        errors = off_lines(rows, x, y, found)
    return found, errors


def soft_weights(errors: np.ndarray, scale: np.ndarray | float) -> np.ndarray:
    """Geman and McClure's: about 1 for an error within the scale, and falling fast beyond it."""
    return 1 / (1 + (errors / scale) ** 2) ** 2


@kernel
def _fit_lines(
    rows: np.ndarray, x: np.ndarray, ys: np.ndarray, weights: np.ndarray, sums: np.ndarray, found: np.ndarray
) -> None:
    """Fill (k, count, 2) zeros with slopes and intercepts.

    Sums are about each laser's mean x, and so lose no digits.
    """
    for i in range(len(rows)):
        if 0 <= rows[i] < len(sums):
            sums[u32(rows[i]), WEIGHT] += weights[i]
            sums[u32(rows[i]), X] += weights[i] * x[i]
    for row in range(len(sums)):
        sums[row, X] /= sums[row, WEIGHT] + 1e-300

    for i in range(len(rows)):
        if 0 <= rows[i] < len(sums):
            row = u32(rows[i])
            dx = x[i] - sums[row, X]
            sums[row, XX] += weights[i] * dx * dx
            for k in range(len(ys)):
                weighted = weights[i] * ys[k, i]
                found[k, row, Y] += weighted
                found[k, row, XY] += weighted * dx

    for row in range(len(sums)):
        weight, mean_x = sums[row, WEIGHT] + 1e-300, sums[row, X]
        for k in range(len(ys)):
            mean_y, covariance = found[k, row, Y] / weight, found[k, row, XY] / weight
            slope = (covariance + 1e-12 * mean_x * mean_y) / (sums[row, XX] / weight + 1e-12 * mean_x**2 + 1e-300)
            found[k, row, 0], found[k, row, 1] = slope, mean_y - slope * mean_x


@kernel
def _subtract_lines(rows: np.ndarray, x: np.ndarray, y: np.ndarray, found: np.ndarray, errors: np.ndarray) -> None:
    for i in range(len(rows)):
        errors[i] = y[i] - found[0, u32(rows[i])] * x[i] - found[1, u32(rows[i])]
