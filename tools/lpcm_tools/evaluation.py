"""How far one set of points lies from another.

D1 is each point's distance to the nearest of the other cloud, and D2 that distance along the original's normal. Their
PSNRs are MPEG's: of the worse direction, with a peak for each of three axes.
"""

import itertools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lpcm_core.errors import LpcmError

from .files.inputs import read_scans

NEIGHBOURS = 12  # that a normal is fitted to
ENTROPY_POINTS = 2000  # the centres sampled in a cloud
KERNEL_REACH = 5  # widths, beyond which a pair adds nothing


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

    def distances(points: np.ndarray, cloud: np.ndarray) -> np.ndarray:
        places, _ = _distinct(cloud)
        return _tree(places).query(points)[0]

    return distances(first, second), distances(second, first)


def renyi_entropy(xyz: np.ndarray, kernel: float) -> float:
    """-log of the integral of the squared density, with a Gaussian of standard deviation `kernel` on each point.

    That integral is the mean, over all pairs of points, of a Gaussian of their distance that is sqrt(2) times as wide.
    """
    sample = xyz[:: math.ceil(len(xyz) / ENTROPY_POINTS)]
    places, place_counts = _distinct(xyz)
    centres, centre_counts = _distinct(sample)
    width = math.sqrt(2) * kernel
    pairs = _tree(centres).sparse_distance_matrix(_tree(places), KERNEL_REACH * width, output_type="ndarray")
    weights = centre_counts[pairs["i"]] * place_counts[pairs["j"]]
    total = (weights * np.exp(-0.5 * (pairs["v"] / width) ** 2)).sum()
    return -math.log(total / (len(sample) * len(xyz) * (2 * math.pi * width**2) ** 1.5))


def _normals(xyz: np.ndarray, tree: Any) -> np.ndarray:
    """At each point, the direction in which its neighbours spread least."""
    _, neighbours = tree.query(xyz, range(1, min(NEIGHBOURS, len(xyz)) + 1), workers=-1)
    around = xyz[neighbours]
    around -= around.mean(axis=1, keepdims=True)
    return np.linalg.eigh(around.swapaxes(1, 2) @ around).eigenvectors[:, :, 0]


def _gaps(original: np.ndarray, decoded: np.ndarray) -> list[np.ndarray]:
    """For the original and for the decoded cloud, (2, N): each point's D1 and D2."""
    if np.array_equal(original, decoded):
        return [np.zeros((2, len(original)))] * 2
    original, original_counts = _distinct(original)
    decoded, decoded_counts = _distinct(decoded)
    tree = _tree(original)
    normals = _normals(original, tree)

    to_decoded, nearest = _tree(decoded).query(original, workers=-1)
    along = ((decoded[nearest] - original) * normals).sum(axis=1)
    of_original = np.repeat([to_decoded, along], original_counts, axis=1)

    to_original, nearest = tree.query(decoded, workers=-1)
    along = ((decoded - original[nearest]) * normals[nearest]).sum(axis=1)
    return [of_original, np.repeat([to_original, along], decoded_counts, axis=1)]


class _Totals:
    """Sums over the scans so far. An array's first axis is the original, then the decoded."""

    def __init__(self, kernel: float) -> None:
        self.scans = 0
        self._kernel = kernel
        self._points = np.zeros(2, int)
        self._finite = np.zeros(2)
        self._distances = np.zeros(2)
        self._squared_gaps = np.zeros((2, 2))  # then D1 and D2
        self._farthest = 0.0
        self._diagonal = 0.0
        self._are_paired = True  # every scan has as many points as its original
        self._largest_move = 0.0
        self._squared_moves = 0.0
        self._entropies: list[list[float]] = []

    def add(self, original: np.ndarray, decoded: np.ndarray) -> None:
        self._points += [len(original), len(decoded)]
        before, after = (xyz[np.isfinite(xyz).all(axis=1)] for xyz in (original, decoded))
        if bool(len(before)) != bool(len(after)):
            raise LpcmError(f"scan {self.scans} has points on one side only")
        self.scans += 1
        if not len(before):
            return
        self._are_paired &= len(before) == len(after)
        if self._are_paired:
            moves = np.linalg.norm(before - after, axis=1)
            self._largest_move = max(self._largest_move, float(moves.max()))
            self._squared_moves += moves @ moves
        for side, (d1, d2) in enumerate(_gaps(before, after)):
            self._finite[side] += len(d1)
            self._distances[side] += d1.sum()
            self._squared_gaps[side] += [d1 @ d1, d2 @ d2]
            self._farthest = max(self._farthest, float(d1.max()))
        self._diagonal = max(self._diagonal, float(np.linalg.norm(np.ptp(before, axis=0))))
        self._entropies.append([renyi_entropy(xyz, self._kernel) for xyz in (before, after)])

    def evaluation(self, peak: float | None) -> Evaluation:
        if not self._entropies:
            raise LpcmError("there are no points to compare")
        peak = peak or self._diagonal
        d1_error, d2_error = (self._squared_gaps / self._finite[:, None]).max(axis=0)
        original_entropy, decoded_entropy = np.mean(self._entropies, axis=0).tolist()
        return Evaluation(
            scans=self.scans,
            original_points=int(self._points[0]),
            decoded_points=int(self._points[1]),
            max_error=self._largest_move if self._are_paired else None,
            rms_error=math.sqrt(self._squared_moves / self._finite[0]) if self._are_paired else None,
            max_nearest=self._farthest,
            symmetric_nearest=float((self._distances / self._finite).mean()),
            peak=peak,
            d1_psnr_db=_psnr_db(peak, d1_error),
            d2_psnr_db=_psnr_db(peak, d2_error),
            kernel=self._kernel,
            original_entropy=original_entropy,
            decoded_entropy=decoded_entropy,
        )


def _psnr_db(peak: float, mean_squared_error: float) -> float | None:
    return 10 * math.log10(3 * peak**2 / mean_squared_error) if mean_squared_error and peak else None


def evaluate(
    original: str | Path,
    decoded: str | Path,
    *,
    peak: float | None = None,
    kernel: float = 0.05,
    track: str | None = None,
) -> Evaluation:
    """Compare two inputs scan by scan. `peak` is by default the largest diagonal of an original scan's box."""
    totals = _Totals(kernel)
    for before, after in itertools.zip_longest(read_scans(original, track, "none"), read_scans(decoded, track, "none")):
        if before is None or after is None:
            shorter = original if before is None else decoded
            raise LpcmError(f"{shorter} has only {totals.scans} scans, and the other has more")
        totals.add(before.xyz(), after.xyz())
    return totals.evaluation(peak)
