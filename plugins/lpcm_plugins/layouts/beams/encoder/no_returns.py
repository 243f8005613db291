"""Finds what an organised cloud holds where there was no return. `../no_returns.py` repeats it.

Both choices are majority votes in a sample. The core's corrections mend any point that differs.
"""

import numpy as np

from lpcm_core.contracts import Cloud
from lpcm_core.kit.lattice import sample_of

from ..no_returns import OCTANTS, SIGN_BITS, NoReturnFill

FILL_SAMPLE = 64
SIGN_SAMPLE = 1024  # larger, since it is spread over the octants


def choose_fill(cloud: Cloud, rows: np.ndarray) -> NoReturnFill:
    """`rows` is (N,), with -1 for a point that has no range."""
    fillers = cloud.xyz[:, sample_of(np.flatnonzero(rows < 0), FILL_SAMPLE)]
    if np.isnan(fillers).sum() > fillers.size / 2:
        return NoReturnFill.NAN
    if np.count_nonzero(fillers) > fillers.size / 2:
        return NoReturnFill.ORIGIN
    return NoReturnFill.ZERO


def choose_signs(actual: np.ndarray, measured: np.ndarray, has_range: np.ndarray) -> int:
    """The commoner sign of each coordinate in each octant, among the points with no range, as SIGN_BITS bits.

    `actual` is the cloud's (3, N) points. `measured` is the cast ones, whose signs tell the octants.
    """
    sample = sample_of(np.flatnonzero(~has_range), SIGN_SAMPLE)
    octants = np.array([1, 2, 4]) @ np.signbit(measured[:, sample])
    ballots = np.where(np.signbit(actual[:, sample]), 1.0, -1.0)
    votes = np.array([np.bincount(octants, of_axis, OCTANTS) for of_axis in ballots])  # (3, OCTANTS)
    overall = votes.sum(axis=1, keepdims=True)  # decides for an octant that is tied or empty
    negative = np.where(votes == 0, overall, votes) > 0
    return int(negative.T.ravel() @ (1 << np.arange(SIGN_BITS)))
