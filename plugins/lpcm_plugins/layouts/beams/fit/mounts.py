"""Finds where a sensor sits in its cloud's frame when nothing tells its lasers apart.

The order of the points still pairs each with the same laser's next: a short stretch of points comes again one firing
later. Those pairs give first guesses at the sensor's origin and at its axis. Gauss-Newton levels each guess until both
points of most pairs have one elevation, and the mount from which the elevations look sharpest wins.

A mount is 3 x 4: the sensor's pose in the cloud's frame.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lpcm_core.kit.jit import f32, kernel
from lpcm_core.kit.lattice import sample_of

from ..encoder.constraints import solve
from ..encoder.labels import among
from .by_laser import soft_weights
from .cones import remounted, tilted_towards

WINDOWS, FEWEST_WINDOWS = 4000, 64  # stretches of points that are paired
WINDOW = 12  # points in one
LONGEST_LAG = 272  # points in a firing, at most
LARGEST_MISS_M = 0.7  # in finding a lag, no pair counts for more
MOST_JUMPS, FEWEST_JUMPS = 600, 8
FARTHEST_ORIGIN_M = 20.0  # from the middle of the cloud
ORIGIN_TRIALS = 256
ORIGIN_TOLERANCE_M = 0.2
LIFTS_M = (-1.5, 0.0, 1.5)  # along the axis, since a first origin may lie on the ground
SAMPLE = 2000
LEVELLED_PAIRS = 800
ROUGH_TOLERANCES_M, FINE_TOLERANCES_M = np.split(np.geomspace(0.5, 0.002, 16), [7])
FINALISTS = 5  # guesses that are levelled finely
SAME_MOUNT = 0.01  # metres, and radians
BLUR_SPAN = 300  # elevations


@dataclass(frozen=True, eq=False)
class _Pairs:
    """Each is (3, pairs), window by window."""

    before: np.ndarray
    after: np.ndarray  # the same laser's next point
    beside: np.ndarray  # the next point in the cloud's order: another laser of the same firing


def searched_mount(xyz: np.ndarray) -> np.ndarray | None:
    """The mount for (3, N) points in their own order; None if they are too few."""
    is_new = np.append(True, np.diff(xyz).any(axis=0))  # a second echo often repeats the first
    xyz = among(xyz, is_new)
    pairs = _find_pairs(xyz)
    if pairs is None:
        return None
    jumps = _find_jumps(pairs)

    middle = np.median(pairs.before, axis=1)
    origins = [middle]
    if len(jumps) >= FEWEST_JUMPS:
        origin = _meeting_point(pairs.before[:, jumps], pairs.after[:, jumps])
        if np.abs(origin - middle).max() < FARTHEST_ORIGIN_M:
            origins.append(origin)

    some = sample_of(np.array([pairs.before, pairs.after, pairs.beside]), SAMPLE)
    guesses = [mount for origin in origins for mount in _mounts_near(origin, some)]

    every_pair = np.arange(pairs.before.shape[1])
    chosen = np.union1d(sample_of(jumps, LEVELLED_PAIRS // 4), sample_of(every_pair, LEVELLED_PAIRS))
    before, after = pairs.before[:, chosen], pairs.after[:, chosen]
    blur = functools.partial(_blur, xyz=np.ascontiguousarray(sample_of(xyz, SAMPLE)))

    roughly = _distinct([_levelled(mount, before, after, ROUGH_TOLERANCES_M) for mount in guesses])
    return min(
        (_levelled(mount, before, after, FINE_TOLERANCES_M) for mount in sorted(roughly, key=blur)[:FINALISTS]),
        key=blur,
    )


def _distinct(mounts: list[np.ndarray]) -> list[np.ndarray]:
    """Many guesses come to the same mount, but for its turn about its own axis."""
    kept: list[np.ndarray] = []
    for mount in mounts:
        if all(np.abs(mount - other)[:, 2:].max() > SAME_MOUNT for other in kept):
            kept.append(mount)
    return kept


def _find_pairs(xyz: np.ndarray) -> _Pairs | None:
    starts = sample_of(np.arange(max(xyz.shape[1] - LONGEST_LAG - WINDOW, 0)), WINDOWS)
    if len(starts) < FEWEST_WINDOWS:
        return None
    lags = np.empty_like(starts)
    _find_lags(np.ascontiguousarray(xyz, np.float32), starts, np.empty(LONGEST_LAG, np.float32), lags)
    firsts = starts[:, None] + np.arange(WINDOW)
    return _Pairs(*(xyz.take(points.ravel(), axis=1) for points in (firsts, firsts + lags[:, None], firsts + 1)))


@kernel
def _find_lags(xyz: np.ndarray, starts: np.ndarray, costs: np.ndarray, lags: np.ndarray) -> None:
    """For each window of the (3, N) float32 points, the lag at which they come again. `costs` is room for each lag."""
    for window, start in enumerate(starts):
        for lag in range(LONGEST_LAG):
            costs[lag] = 0
        for i in range(start, start + WINDOW):
            x, y, z = xyz[0, i], xyz[1, i], xyz[2, i]
            later_x, later_y, later_z = xyz[0, i + 1 :], xyz[1, i + 1 :], xyz[2, i + 1 :]
            for lag in range(LONGEST_LAG):
                distance = abs(later_x[lag] - x) + abs(later_y[lag] - y) + abs(later_z[lag] - z)
                costs[lag] += min(distance, f32(LARGEST_MISS_M))
        best = 0
        for lag in range(LONGEST_LAG):
            best = lag if costs[lag] < costs[best] else best
        lags[window] = best + 1


def _find_jumps(pairs: _Pairs) -> np.ndarray:
    """The pairs that lie far farther apart than their window's others, the longest first: they straddle an edge."""
    lengths = np.linalg.norm(pairs.after - pairs.before, axis=0)
    usual = np.median(lengths.reshape(-1, WINDOW), axis=1).repeat(WINDOW)
    jumps = np.flatnonzero(lengths > 12 * usual + 0.2)
    return jumps[np.argsort(-lengths[jumps])[:MOST_JUMPS]]


def _meeting_point(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Where the range jumps between two points of one laser, the line through them passes near the sensor.

    Random pairs of lines give trial points, as in RANSAC, and the best is refined with robust weights.
    """
    directions = (after - before) / np.linalg.norm(after - before, axis=0)
    across = np.eye(3) - np.einsum("in,jn->nij", directions, directions)  # takes away what lies along each line
    feet = np.einsum("nij,jn->ni", across, before)  # of each line, from (0, 0, 0)

    def support(points: np.ndarray) -> np.ndarray:
        """(points, lines) weights."""
        offsets = (points @ across.reshape(-1, 3).T).reshape(len(points), -1, 3) - feet
        misses = np.sqrt(np.einsum("kni,kni->kn", offsets, offsets))
        return soft_weights(misses, ORIGIN_TOLERANCE_M)

    def normal_matrices(weights: np.ndarray) -> np.ndarray:
        return (weights @ across.reshape(-1, 9)).reshape(-1, 3, 3)

    def nearest_points(weights: np.ndarray) -> np.ndarray:
        return np.linalg.solve(normal_matrices(weights) + 1e-6 * np.eye(3), (weights @ feet)[:, :, None])[:, :, 0]

    two_lines = np.zeros((ORIGIN_TRIALS, len(feet)))
    drawn = np.random.default_rng(0).integers(0, len(feet), (ORIGIN_TRIALS, 2))
    two_lines[np.arange(ORIGIN_TRIALS)[:, None], drawn] = 1
    trials = nearest_points(support(nearest_points(two_lines)))

    # Lines along one wall agree with each other too, but those that meet at the sensor come from all sides.
    weakest_hold = np.linalg.eigvalsh(normal_matrices(support(trials)))[:, 0]
    best = trials[[weakest_hold.argmax()]]
    for _ in range(5):
        best = nearest_points(support(best))
    return best[0]


def _mounts_near(origin: np.ndarray, points: np.ndarray) -> Iterator[np.ndarray]:
    """`points` is (3, 3, N): the arrays of `_Pairs`. Three kinds of vector lie about at right angles to the axis."""
    before, after, _ = points
    rays = points - origin[:, None]
    ray_before, ray_after, ray_beside = rays / np.linalg.norm(rays, axis=1, keepdims=True)
    for vectors in (after - before, ray_after - ray_before, np.cross(ray_before, ray_beside, axis=0)):
        axis = _common_normal(np.nan_to_num(vectors))
        rotation = tilted_towards(axis)
        for lift_m in LIFTS_M:
            yield np.column_stack([rotation, origin + lift_m * axis])


def _common_normal(vectors: np.ndarray) -> np.ndarray:
    """The direction that most of the (3, N) vectors are at right angles to."""
    vectors = vectors / (np.linalg.norm(vectors, axis=0) + 1e-12)
    weights = np.ones(vectors.shape[1])
    for tolerance in (0.3, 0.1, 0.03, 0.01):
        normal = np.linalg.eigh((vectors * weights) @ vectors.T).eigenvectors[:, 0]
        weights = soft_weights(normal @ vectors, tolerance)
    return normal


def _in_frame(mount: np.ndarray, xyz: np.ndarray) -> np.ndarray:
    return mount[:, :3].T @ (xyz - mount[:, 3:])


def _levelled(mount: np.ndarray, before: np.ndarray, after: np.ndarray, tolerances_m: np.ndarray) -> np.ndarray:
    """Gauss-Newton, with ever tighter weights, towards the mount from which both points of a pair have one slope."""
    radial_m = 0.0  # how far from the axis the rays start
    for tolerance_m in tolerances_m:
        differences = _slopes(mount, radial_m, after) - _slopes(mount, radial_m, before)
        differences[~np.isfinite(differences)] = 0
        differences /= np.linalg.norm(differences[2:5], axis=0) + 1e-3  # so an error is about the metres that mend it
        columns, errors = differences[:-1], differences[-1]
        change = solve(columns, errors, soft_weights(errors, tolerance_m))
        if not np.abs(change).max() < 3:
            break
        roll, pitch, *shift, radial_change = change
        mount = remounted(mount, np.array([roll, pitch, 0, *shift]))
        radial_m = float(np.clip(radial_m + radial_change, -0.1, 0.1))
    return mount


def _slopes(mount: np.ndarray, radial_m: float, xyz: np.ndarray) -> np.ndarray:
    """(7, N): how much each point's slope falls with two tilts, three shifts and the rays' start; and the slope."""
    x, y, z = _in_frame(mount, xyz)
    radii = np.sqrt(x * x + y * y)
    ahead = radii - radial_m
    slope, cos, sin = z / ahead, x / radii, y / radii
    lever = radii + slope * z
    by_tilt = [sin * lever, -cos * lever]
    by_shift = [-slope * cos, -slope * sin, np.ones_like(z)]
    return np.array([*by_tilt, *by_shift, -slope, z]) / ahead


def _blur(mount: np.ndarray, xyz: np.ndarray) -> float:
    """The entropy of the points' elevations, from the gaps between them.

    Each gap is measured against the spacing at a coarser scale, since from the ground or from afar all look alike.
    """
    x, y, z = _in_frame(mount, xyz)
    rising = np.sort(np.arctan2(z, np.hypot(x, y)))
    spacing = (rising[BLUR_SPAN:] - rising[:-BLUR_SPAN]) / BLUR_SPAN + 1e-9
    gaps = np.diff(rising)[BLUR_SPAN // 2 : BLUR_SPAN // 2 + len(spacing)]
    return float(np.log(gaps / spacing + 0.01).mean())
