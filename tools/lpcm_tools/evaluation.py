"""How far one set of points lies from another."""

import itertools
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lpcm_core.errors import LpcmError

from .files.inputs import read_scans

NEIGHBOURS = 12  # that a normal is fitted to
ENTROPY_POINTS, KERNEL_REACH = 2000, 5  # the centres sampled in a cloud, and the widths beyond which a pair is nothing


@dataclass(frozen=True)
class Evaluation:
    """Lengths are metres. A PSNR is None where the clouds are equal."""

    scans: int
    original_points: int
    decoded_points: int
    max_error: float | None  # from each point to the one in its place; None if the counts differ
    rms_error: float | None
    max_nearest: float  # the Hausdorff distance
    symmetric_nearest: float  # the mean distance to the nearest point, over both directions
    peak: float
    d1_psnr_db: float | None
    d2_psnr_db: float | None
    kernel: float
    original_entropy: float  # Renyi's quadratic entropy in nats, averaged over the scans; lower is crisper
    decoded_entropy: float


def nearest_distances(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From each point of one cloud to the other cloud, both ways."""
    from scipy.spatial import KDTree

    return KDTree(second, balanced_tree=False).query(first)[0], KDTree(first, balanced_tree=False).query(second)[0]


def renyi_entropy(xyz: np.ndarray, kernel: float) -> float:
    """-log of the integral of the squared density, with a Gaussian of standard deviation `kernel` on each point."""
    from scipy.spatial import KDTree

    places, counts = np.unique(xyz, axis=0, return_counts=True)  # many points may stand for no return, all in one place
    chosen = np.arange(0, len(xyz), -(-len(xyz) // ENTROPY_POINTS))
    centres, shares = np.unique(xyz[chosen], axis=0, return_counts=True)
    width = math.sqrt(2) * kernel
    pairs = KDTree(centres).sparse_distance_matrix(KDTree(places), KERNEL_REACH * width, output_type="ndarray")
    total = (shares[pairs["i"]] * counts[pairs["j"]] * np.exp(-0.5 * (pairs["v"] / width) ** 2)).sum()
    return -math.log(total / (len(chosen) * len(xyz) * (2 * math.pi * width**2) ** 1.5))


def _squares(original: np.ndarray, decoded: np.ndarray) -> np.ndarray:
    """(2, 2) sums, from the original and from the decoded cloud: of squared distances, and of those along normals."""
    from scipy.spatial import KDTree

    tree = KDTree(original)
    around = original[tree.query(original, range(1, min(NEIGHBOURS, len(original)) + 1), workers=-1)[1]]
    around -= around.mean(axis=1, keepdims=True)
    normals = np.linalg.eigh(around.swapaxes(1, 2) @ around)[1][:, :, 0]
    nearest = tree.query(decoded, workers=-1)[1]
    ways = [
        (decoded[KDTree(decoded).query(original, workers=-1)[1]] - original, normals),
        (decoded - original[nearest], normals[nearest]),
    ]
    return np.array([[(gaps**2).sum(), ((gaps * normals).sum(axis=1) ** 2).sum()] for gaps, normals in ways])


def evaluate(
    original: str | Path,
    decoded: str | Path,
    *,
    peak: float | None = None,
    kernel: float = 0.05,
    track: str | None = None,
) -> Evaluation:
    """Compare two inputs scan by scan. `peak` is by default the largest diagonal of an original scan's box."""
    counts, finite, squares, nearest = np.zeros(2, int), np.zeros(2), np.zeros((2, 2)), np.zeros(2)
    scans, diagonal, farthest, entropies, moves = 0, 0.0, 0.0, [], []
    for pair in itertools.zip_longest(read_scans(original, track, "none"), read_scans(decoded, track, "none")):
        if None in pair:
            raise LpcmError(
                f"{original if pair[0] is None else decoded} has only {scans} scans, and the other has more"
            )
        clouds, scans = [scan.xyz() for scan in pair], scans + 1
        counts += [len(xyz) for xyz in clouds]
        before, after = (xyz[np.isfinite(xyz).all(axis=1)] for xyz in clouds)
        if bool(len(before)) != bool(len(after)):
            raise LpcmError(f"scan {scans - 1} has points on one side only")
        if len(before):
            errors = np.linalg.norm(before - after, axis=1) if len(before) == len(after) else np.array([np.nan])
            moves.append((errors.max(), errors @ errors))
            distances = nearest_distances(before, after)
            finite, squares = finite + np.array([len(before), len(after)]), squares + _squares(before, after)
            nearest += [each.sum() for each in distances]
            farthest = max(farthest, *(float(each.max()) for each in distances))
            diagonal = max(diagonal, float(np.linalg.norm(np.ptp(before, axis=0))))
            entropies.append([renyi_entropy(xyz, kernel) for xyz in (before, after)])
    if not entropies:
        raise LpcmError("there are no points to compare")
    peak = peak or diagonal
    d1, d2 = (
        10 * math.log10(3 * peak**2 / error) if error and peak else None
        for error in (squares / finite[:, None]).max(axis=0)
    )
    largest, total = np.max(moves, axis=0)[0], np.sum(moves, axis=0)[1]
    paired = not np.isnan(total)
    return Evaluation(
        scans=scans,
        original_points=int(counts[0]),
        decoded_points=int(counts[1]),
        max_error=float(largest) if paired else None,
        rms_error=math.sqrt(total / finite[0]) if paired else None,
        max_nearest=farthest,
        symmetric_nearest=float((nearest / finite).mean()),
        peak=peak,
        d1_psnr_db=d1,
        d2_psnr_db=d2,
        kernel=kernel,
        original_entropy=float(np.mean(entropies, axis=0)[0]),
        decoded_entropy=float(np.mean(entropies, axis=0)[1]),
    )
