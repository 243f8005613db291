"""Finds the lasers' order by elevation, and their stagger in azimuth, from the ranges.

Lasers that are neighbours meet the same edges, some firings apart. So each pair's slopes are correlated at each shift,
and the lasers are chained by their best matches.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..arranging import image_of
from ..description import Cells
from .trials import Sample

MOST_LASERS = 256
FARTHEST_SHIFT = 64  # firings
COMPARED_FIRINGS = 2048
STEEPEST = 4  # times a row's median slope; any edge counts as this


def with_rows(sample: Sample, cells: Cells) -> Cells:
    if cells.is_transposed or not 2 < cells.lasers <= MOST_LASERS:
        return cells
    return min([cells, *_arrangements(sample, cells)], key=sample.cells_cost)


def _arrangements(sample: Sample, cells: Cells) -> Iterator[Cells]:
    ranges = image_of(sample.packets, cells, cells.fields[0])[:, :COMPARED_FIRINGS].view(np.uint32)
    reach = min(FARTHEST_SHIFT, ranges.shape[1] // 4)
    if not reach:
        return
    likeness, shifts = _best_matches(_slopes(ranges), reach)
    for rows in (list(range(cells.lasers)), _chained(likeness), _chained(likeness - _distances(ranges))):
        staggers = np.cumsum([0, *shifts[rows[:-1], rows[1:]]])
        yield replace(cells, rows=tuple(rows), staggers=tuple(staggers.tolist()))


def _slopes(ranges: np.ndarray) -> np.ndarray:
    """Of each row, with edges clipped, and scaled so that the product of two rows is their correlation."""
    has_slope = (ranges[:, 1:] != 0) & (ranges[:, :-1] != 0)
    slopes = np.where(has_slope, np.diff(ranges.astype(np.float32)), 0)
    sizes = np.sort(np.abs(slopes), axis=1)
    medians = sizes[np.arange(len(sizes)), -1 - has_slope.sum(axis=1) // 2] + 1
    clipped = np.clip(slopes / medians[:, None], -STEEPEST, STEEPEST) + np.diff((ranges == 0).astype(np.float32))
    return clipped / (np.linalg.norm(clipped, axis=1, keepdims=True) + 1e-3)


def _best_matches(slopes: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """For each pair of lasers: their greatest correlation, and by how many firings the second lags the first."""
    likeness = np.full((len(slopes),) * 2, -1, np.float32)
    shifts = np.zeros(likeness.shape, int)
    for shift in range(reach + 1):
        products = slopes[:, : slopes.shape[1] - shift] @ slopes[:, shift:].T
        for correlations, signed in ((products, shift), (products.T, -shift)):
            shifts[correlations > likeness] = signed
            np.maximum(likeness, correlations, out=likeness)
    return likeness, shifts


def _distances(ranges: np.ndarray) -> np.ndarray:
    """How far each pair's ranges lie apart, as a mean logarithm. On the ground that tells their elevations apart."""
    logarithms = np.log1p(ranges[:, :: max(ranges.shape[1] // 128, 1)].astype(np.float32))
    return np.minimum(np.abs(logarithms[:, None] - logarithms), 1).mean(axis=2)


def _chained(likeness: np.ndarray) -> list[int]:
    """One chain through all the lasers, made by joining the ends that are most alike first."""
    chains = {laser: [laser] for laser in range(len(likeness))}  # by each of their ends
    firsts, seconds = np.triu_indices(len(likeness), 1)
    order = np.argsort(-likeness[firsts, seconds], kind="stable")
    for first, second in zip(firsts[order].tolist(), seconds[order].tolist()):
        if first not in chains or second not in chains or chains[first] is chains[second]:
            continue
        before, after = chains.pop(first), chains.pop(second)
        joined = (before if before[-1] == first else before[::-1]) + (after if after[0] == second else after[::-1])
        chains[joined[0]] = chains[joined[-1]] = joined
    return next(iter(chains.values()))
