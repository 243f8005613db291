"""Finds each point's ray.

A sensor lists its points in the order of its rays, and may leave out those with no return.
"""

import numpy as np

from lpcm_core.kit.jit import kernel

NO_RAY = -1
TOLERANCE = 1e-4  # radians, for each axis: far less than any two rays lie apart
FIRST_REACH = 64  # rays that are tried for a point; twice as many after each point that had none
MOST_TRIES = 64  # for each point and each ray, which bounds the time for a cloud of another sensor
ALIGNED_SHARE = 0.9


def directions_of(xyz: np.ndarray) -> np.ndarray:
    """(3, N) unit vectors, which are NaN for a point with no return."""
    with np.errstate(all="ignore"):
        return xyz / np.sqrt((xyz * xyz).sum(axis=0))


def are_aligned(directions: np.ndarray, others: np.ndarray, tolerance: float = TOLERANCE) -> bool:
    """Whether two lists have the same rays at the same places, wherever both have one."""
    if directions.shape != others.shape:
        return False
    misses = np.abs(directions - others).max(axis=0)
    return bool(np.count_nonzero(misses <= tolerance) > ALIGNED_SHARE * np.count_nonzero(np.isfinite(misses)))


def rays_of(directions: np.ndarray, known: np.ndarray, tolerance: float = TOLERANCE) -> np.ndarray:
    """For each point, its index among the known directions or NO_RAY. The indices rise."""
    if are_aligned(directions, known, tolerance):
        is_astray = (np.abs(directions - known) > tolerance).any(axis=0)
        return np.where(is_astray, NO_RAY, np.arange(known.shape[1]))
    rays = np.full(directions.shape[1], NO_RAY)
    _follow(np.ascontiguousarray(directions), np.ascontiguousarray(known), tolerance, rays)
    return rays


@kernel
def _follow(directions: np.ndarray, known: np.ndarray, tolerance: float, rays: np.ndarray) -> None:
    next_ray, reach = 0, FIRST_REACH
    tries_left = MOST_TRIES * (len(rays) + known.shape[1])
    for point in range(len(rays)):
        x, y, z = directions[0, point], directions[1, point], directions[2, point]
        if not abs(x) <= 1:
            continue
        ray, end = next_ray, min(next_ray + reach, known.shape[1])
        while ray < end and not (
            abs(x - known[0, ray]) <= tolerance
            and abs(y - known[1, ray]) <= tolerance
            and abs(z - known[2, ray]) <= tolerance
        ):
            ray += 1
        tries_left -= ray - next_ray
        if tries_left < 0:
            return
        if ray < end:
            rays[point], next_ray, reach = ray, ray + 1, FIRST_REACH
        else:
            reach = min(2 * reach, known.shape[1])
