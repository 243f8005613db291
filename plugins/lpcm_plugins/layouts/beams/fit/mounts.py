"""Finds where a sensor sits in its cloud's frame when nothing tells its lasers apart."""

from collections.abc import Iterator

import numpy as np

from lpcm_core.kit.jit import kernel
from lpcm_core.kit.lattice import sample_of

from ..encoder.tracking import solve
from .cones import remounted, tilted_towards

SAMPLE, SPAN, PAIRS = 2000, 300, 800
LIFTS_M = (-1.5, 0.0, 1.5)  # along the axis, since a first origin may lie on the ground
WINDOWS, WINDOW, LONGEST_LAG = 4000, 12, 272
FARTHEST_M = 20.0  # from the middle of the cloud


@kernel
def _find_lags(xyz: np.ndarray, starts: np.ndarray, costs: np.ndarray, lags: np.ndarray) -> None:
    """For each window of points, the lag at which they come again: the same lasers, one firing later."""
    for window, start in enumerate(starts):
        for lag in range(LONGEST_LAG):
            costs[lag] = 0
        for i in range(start, start + WINDOW):
            x, y, z = xyz[0, i + 1 :], xyz[1, i + 1 :], xyz[2, i + 1 :]
            here_x, here_y, here_z = xyz[0, i], xyz[1, i], xyz[2, i]
            for lag in range(LONGEST_LAG):
                costs[lag] += min(abs(x[lag] - here_x) + abs(y[lag] - here_y) + abs(z[lag] - here_z), np.float32(0.7))
        best = 0
        for lag in range(LONGEST_LAG):
            best = lag if costs[lag] < costs[best] else best
        lags[window] = best + 1


def _origin(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Where the range jumps between two points of one laser, the line through them passes near the sensor."""
    directions = (after - before) / np.linalg.norm(after - before, axis=0)
    across = np.eye(3) - np.einsum("in,jn->nij", directions, directions)
    pulls = np.einsum("nij,jn->ni", across, before)

    def support(origins: np.ndarray) -> np.ndarray:
        misses = np.linalg.norm(np.einsum("nij,kj->kni", across, origins) - pulls, axis=2)
        return 1 / (1 + (misses / 0.2) ** 2) ** 2

    def meeting(weights: np.ndarray) -> np.ndarray:
        normal = np.einsum("kn,nij->kij", weights, across) + 1e-6 * np.eye(3)
        return np.linalg.solve(normal, (weights @ pulls)[:, :, None])[:, :, 0]

    lines, pairs = len(pulls), np.zeros((256, len(pulls)))
    pairs[np.arange(256)[:, None], np.random.default_rng(0).integers(0, lines, (256, 2))] = 1
    origins = meeting(support(meeting(pairs)))
    weights = support(origins)
    # Lines along one wall agree with each other too, but those that meet at the sensor come from all sides.
    origins = origins[[np.linalg.eigvalsh(np.einsum("kn,nij->kij", weights, across))[:, 0].argmax()]]
    for _ in range(5):
        origins = meeting(support(origins))
    return origins[0]


def _axis(vectors: np.ndarray) -> np.ndarray:
    """The direction that most of the (3, N) vectors are at right angles to."""
    vectors = vectors / (np.linalg.norm(vectors, axis=0) + 1e-12)
    weights = np.ones(vectors.shape[1])
    for scale in (0.3, 0.1, 0.03, 0.01):
        axis = np.linalg.eigh((vectors * weights) @ vectors.T)[1][:, 0]
        weights = 1 / (1 + (axis @ vectors / scale) ** 2) ** 2
    return axis


def _blur(mount: np.ndarray, xyz: np.ndarray) -> float:
    x, y, z = mount[:, :3].T @ (xyz - mount[:, 3:])
    rising = np.sort(np.arctan2(z, np.hypot(x, y)))
    # Against the spacing at a coarser scale, since from the ground or from afar all elevations look alike.
    spacing = (rising[SPAN:] - rising[:-SPAN]) / SPAN + 1e-9
    return float(np.log(np.diff(rising)[SPAN // 2 : SPAN // 2 + len(spacing)] / spacing + 0.01).mean())


def _mounts_near(origin: np.ndarray, points: np.ndarray) -> Iterator[np.ndarray]:
    """`points` is (3, 3, N): some points, the next of each in its laser's circle, and the next in the cloud's order."""
    rays = points - origin[:, None]
    own, later, beside = rays / np.linalg.norm(rays, axis=1, keepdims=True)
    for vectors in (points[1] - points[0], later - own, np.cross(own, beside, axis=0)):
        rotation = tilted_towards(axis := _axis(np.nan_to_num(vectors)))
        yield from (np.column_stack([rotation, origin + lift * axis]) for lift in LIFTS_M)


def searched_mount(xyz: np.ndarray) -> np.ndarray | None:
    """The 3 x 4 pose from which the elevations of (3, N) points, in their own order, look sharpest."""
    xyz = xyz[:, np.append(True, np.diff(xyz).any(axis=0))]
    starts = sample_of(np.arange(max(xyz.shape[1] - LONGEST_LAG - WINDOW, 0)), WINDOWS)
    if len(starts) < 64:
        return None
    _find_lags(
        np.ascontiguousarray(xyz, np.float32), starts, np.empty(LONGEST_LAG, np.float32), lags := np.empty_like(starts)
    )
    pairs = starts[:, None] + np.arange(WINDOW)
    before, after = xyz[:, pairs.ravel()], xyz[:, (pairs + lags[:, None]).ravel()]
    steps = np.linalg.norm(after - before, axis=0)
    jumps = np.flatnonzero(steps > 12 * np.median(steps.reshape(-1, WINDOW), axis=1).repeat(WINDOW) + 0.2)
    jumps = sample_of(jumps[np.argsort(-steps[jumps])[:600]], 600)
    sample, origins = sample_of(xyz, SAMPLE), [np.median(before, axis=1)]
    origins += [_origin(before[:, jumps], after[:, jumps])] if len(jumps) >= 8 else []
    ends = sample_of(np.array([before, after, xyz[:, pairs.ravel() + 1]]), SAMPLE)
    near = (origin for origin in origins if np.abs(origin - origins[0]).max() < FARTHEST_M)
    mounts = [mount for origin in near for mount in _mounts_near(origin, ends)]
    chosen = np.union1d(sample_of(jumps, PAIRS // 4), sample_of(np.arange(len(steps)), PAIRS))
    levelled = (_levelled(mount, before[:, chosen], after[:, chosen]) for mount in mounts)
    return min(levelled, key=lambda mount: _blur(mount, sample))


def _slopes(mount: np.ndarray, radial: float, xyz: np.ndarray) -> np.ndarray:
    """(7, N): how much each slope falls with a tilt, a shift and an apex off the axis; and the slope."""
    x, y, z = mount[:, :3].T @ (xyz - mount[:, 3:])
    flat = np.hypot(x, y)
    slope, cos, sin = z / (flat - radial), x / flat, y / flat
    lever = flat + slope * z
    return np.array([sin * lever, -cos * lever, -slope * cos, -slope * sin, np.ones_like(z), -slope, z]) / (
        flat - radial
    )


def _levelled(mount: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Gauss-Newton towards the mount from which both points of most pairs have one elevation."""
    radial = 0.0
    for scale in np.geomspace(0.5, 0.002, 16):
        changes = np.nan_to_num(_slopes(mount, radial, after) - _slopes(mount, radial, before), posinf=0, neginf=0)
        changes /= np.linalg.norm(changes[2:5], axis=0) + 1e-3  # so that an error is about the metres that mend it
        change = solve(changes[:6], changes[6], 1 / (1 + (changes[6] / scale) ** 2) ** 2)
        if not np.abs(change).max() < 3:
            break
        mount, radial = remounted(mount, np.insert(change[:5], 2, 0)), float(np.clip(radial + change[5], -0.1, 0.1))
    return mount
