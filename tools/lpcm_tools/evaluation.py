"""How far one set of points lies from another."""

import itertools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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


def _tree(xyz: np.ndarray) -> Any:
    from scipy.spatial import KDTree

    return KDTree(xyz, balanced_tree=False, compact_nodes=False)


def _distinct(xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each place once, and its count. Many points may stand for no return, and a tree of those takes quadratic time."""
    records = np.ascontiguousarray(xyz, np.float64).view("V24").ravel()
    _, firsts, counts = np.unique(records, return_index=True, return_counts=True)
    order = np.argsort(firsts)  # neighbours stay together, which speeds up queries
    return xyz[firsts[order]], counts[order]


def nearest_distances(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From each point of one cloud to the other cloud, both ways."""
    return _tree(_distinct(second)[0]).query(first)[0], _tree(_distinct(first)[0]).query(second)[0]


def renyi_entropy(xyz: np.ndarray, kernel: float) -> float:
    """-log of the integral of the squared density, with a Gaussian of standard deviation `kernel` on each point."""
    chosen = xyz[:: -(-len(xyz) // ENTROPY_POINTS)]
    (places, counts), (centres, shares), width = _distinct(xyz), _distinct(chosen), math.sqrt(2) * kernel
    pairs = _tree(centres).sparse_distance_matrix(_tree(places), KERNEL_REACH * width, output_type="ndarray")
    total = (shares[pairs["i"]] * counts[pairs["j"]] * np.exp(-0.5 * (pairs["v"] / width) ** 2)).sum()
    return -math.log(total / (len(chosen) * len(xyz) * (2 * math.pi * width**2) ** 1.5))


def _gaps(original: np.ndarray, decoded: np.ndarray) -> list[np.ndarray]:
    """For the original and for the decoded cloud, (2, N): each point's distance to the other, and along the normal."""
    if np.array_equal(original, decoded):
        return [np.zeros((2, len(original)))] * 2
    (original, counts), (decoded, decoded_counts) = _distinct(original), _distinct(decoded)
    tree = _tree(original)
    around = original[tree.query(original, range(1, min(NEIGHBOURS, len(original)) + 1), workers=-1)[1]]
    around -= around.mean(axis=1, keepdims=True)
    normals = np.linalg.eigh(around.swapaxes(1, 2) @ around)[1][:, :, 0]
    (there, found), (back, nearest) = _tree(decoded).query(original, workers=-1), tree.query(decoded, workers=-1)
    along = ((decoded[found] - original) * normals).sum(axis=1)
    along_back = ((decoded - original[nearest]) * normals[nearest]).sum(axis=1)
    return [np.repeat([there, along], counts, axis=1), np.repeat([back, along_back], decoded_counts, axis=1)]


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
            ways = _gaps(before, after)
            finite += [len(before), len(after)]
            squares += [[gaps @ gaps for gaps in way] for way in ways]
            nearest += [distances.sum() for distances, _ in ways]
            farthest = max(farthest, *(float(distances.max()) for distances, _ in ways))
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
