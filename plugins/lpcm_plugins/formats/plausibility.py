"""Whether bare floats are points. Firmware, labels and tables are also called `.bin`, and must never be changed.

A scanner gives finite coordinates of some metres, and a point is much like the one before it. So other data shows in
the values themselves, and another layout in the period with which the floats repeat.
"""

import numpy as np

FARTHEST_M = 1e7  # map coordinates reach this far
LEAST_TYPICAL_M = 1e-3  # integers and digits of text, read as floats, are far smaller
LEAST_EXTENT_M = 2  # of a scene, along two axes
SAMPLE_FLOATS = 8000
FEWEST_FLOATS = 420  # for a period to be told from chance
PERIODS = (1, 3, 4, 5, 6, 7)  # 1 is a file stored field by field
USUAL_NAN, SIGN_BIT = np.uint32(0x7FC00000), np.uint32(1 << 31)  # of float32
EXPONENTS = (115, 140)  # of float32: 0.2 mm to 8 km, so that zeros do not dominate


def odd_sizes(xyz: np.ndarray) -> str | None:
    """Why (N, 3) values are no coordinates, if they are not. Points that are not finite are passed over."""
    sizes = np.abs(xyz[:: max(len(xyz) // SAMPLE_FLOATS, 1)].T, order="C")
    sizes = sizes[np.isfinite(sizes) & (sizes != 0)]
    if len(sizes) and sizes.max() > FARTHEST_M:
        return "its values are too large for coordinates"
    if len(sizes) and 2 * np.count_nonzero(sizes < LEAST_TYPICAL_M) > len(sizes):
        return "its values are too small for coordinates"
    return None


def odd_extent(xyz: np.ndarray) -> str | None:
    """Why (N, 3) values that nobody called a scan may be something else, such as weights or latitudes."""
    sample = xyz[:: max(len(xyz) // SAMPLE_FLOATS, 1)].astype(np.float64)
    sample = sample[np.isfinite(sample).all(axis=1)]
    if len(sample) and np.count_nonzero(np.ptp(sample, axis=0) >= LEAST_EXTENT_M) < 2:
        return "its values lie too close together for it to be surely a scan"
    return None


def odd_floats(rows: np.ndarray) -> str | None:
    """Why (N, width) float32 are not a point a row, if they are not."""
    if not np.isfinite(rows).all():
        rows = _with_zeros_for_no_return(rows)
        if not np.isfinite(rows).all() or not rows[:, :3].any():
            return "some of its values are not finite"
    values = rows.reshape(-1)
    if not values[:SAMPLE_FLOATS:2].any() and not values[::2].any() and values[1::2].any():
        return "it seems to hold float64"
    return odd_sizes(rows[:, :3]) or _other_period(values, rows.shape[1]) or _double_width(rows)


def _with_zeros_for_no_return(rows: np.ndarray) -> np.ndarray:
    """A driver may give a ray that met nothing the usual NaN for all of x, y and z. Other bytes seldom spell that."""
    is_usual_nan = rows.view("<u4") & ~SIGN_BIT == USUAL_NAN
    has_no_return = is_usual_nan[:, :3].all(axis=1, keepdims=True)
    return np.where(is_usual_nan & has_no_return, np.float32(0), rows)


def _other_period(values: np.ndarray, width: int) -> str | None:
    """A size that divides evenly may be chance, so compare each float's exponent with that of one period before."""
    exponents = (values[len(values) // 2 :][:SAMPLE_FLOATS].view(np.int32) >> 23 & 255).clip(*EXPONENTS)
    if len(exponents) < FEWEST_FLOATS:
        return None
    spreads = {period: np.abs(exponents[period:] - exponents[:-period]).mean() for period in (width, *PERIODS)}
    near_best = 1.3 * min(spreads.values())  # so that 3 is taken rather than 6
    best = next(period for period, spread in spreads.items() if spread <= near_best)
    if spreads[best] >= 0.7 * spreads[width]:
        return None
    return (
        "it seems to be stored field by field" if best == 1 else f"it seems to have {best} floats a point, not {width}"
    )


def _double_width(rows: np.ndarray) -> str | None:
    """Neighbouring points lie on the same side of the sensor. If only every second row does, two rows are one point."""
    places = np.arange(0, len(rows) - 2, 2 * (len(rows) // SAMPLE_FLOATS) + 1)
    if rows.size < 2 * FEWEST_FLOATS:
        return None
    first, second, third = (rows.take(places + step, axis=0).T[:2].copy() for step in range(3))
    has_return = first.any(axis=0)

    def share_across(others: np.ndarray) -> float:
        crosses = ((first < 0) != (others < 0)).any(axis=0)
        return float(np.count_nonzero(crosses & has_return & others.any(axis=0)) / len(places))

    if share_across(second) > 0.25 and share_across(third) < 0.05:
        return f"it seems to have {2 * rows.shape[1]} floats a point, not {rows.shape[1]}"
    return None
