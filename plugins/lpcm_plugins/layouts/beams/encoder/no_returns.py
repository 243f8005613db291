"""Finds what an organised cloud holds where there was no return. `../no_returns.py` repeats it.

Both choices are majority votes in a sample. The core's corrections mend any point that differs.
"""

import numpy as np

from lpcm_core.kit.jit import kernel
from lpcm_core.kit.lattice import sample_of

from ..no_returns import OCTANTS, SIGN_BITS, NoReturnFill

SIGN_SAMPLE = 1024  # it is spread over the octants
LOOKED_AT = 8 * SIGN_SAMPLE  # points, unless too few of those have no range


def sample_without_range(rows: np.ndarray) -> np.ndarray:
    """The indices of some of the points that have no range. `rows` is (N,), with -1 for those."""
    stride = len(rows) // LOOKED_AT | 1
    found = stride * np.flatnonzero(rows[::stride] < 0)
    return sample_of(found if len(found) >= SIGN_SAMPLE // 4 else np.flatnonzero(rows < 0), SIGN_SAMPLE)


def choose_fill(fillers: np.ndarray) -> NoReturnFill:
    """From (3, N) points that have no range."""
    if np.count_nonzero(np.isnan(fillers)) > fillers.size / 2:
        return NoReturnFill.NAN
    if np.count_nonzero(fillers) > fillers.size / 2:
        return NoReturnFill.ORIGIN
    return NoReturnFill.ZERO


def choose_signs(fillers: np.ndarray, cast: np.ndarray) -> int:
    """The commoner sign of each coordinate in each octant, as SIGN_BITS bits.

    Both are (3, N) points with no range: as the cloud has them, and as they were cast, whose signs tell the octants.
    """
    return _vote(fillers, cast, np.zeros((OCTANTS + 1, 3), np.int64))


@kernel
def _vote(fillers: np.ndarray, cast: np.ndarray, votes: np.ndarray) -> int:
    """`votes` is zeros. Its last row is that of all the octants, which decides for one that is tied or empty."""
    for i in range(fillers.shape[1]):
        octant = np.signbit(cast[0, i]) + 2 * np.signbit(cast[1, i]) + 4 * np.signbit(cast[2, i])
        for axis in range(3):
            ballot = 2 * np.signbit(fillers[axis, i]) - 1
            votes[octant, axis] += ballot
            votes[OCTANTS, axis] += ballot
    signs = 0
    for bit in range(SIGN_BITS):
        octant, axis = divmod(bit, 3)
        signs |= int((votes[octant, axis] or votes[OCTANTS, axis]) > 0) << bit
    return signs
