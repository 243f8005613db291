"""What an organised cloud holds where there was no return."""

from enum import IntEnum

import numpy as np

from lpcm_core.contracts import Cloud
from lpcm_core.kit.jit import kernel
from lpcm_core.kit.lattice import sample_of

OCTANTS = 8
SIGN_BITS = 3 * OCTANTS  # a driver that multiplies a direction by zero leaves signs that depend on its octant


class NoReturnFill(IntEnum):
    NONE = 0  # the cloud is not organised
    ZERO = 1
    NAN = 2
    ORIGIN = 3  # zero, moved with the sensor


def void_of(cloud: Cloud, rows: np.ndarray) -> NoReturnFill:
    voids = cloud.xyz[:, sample_of(np.flatnonzero(rows < 0), 64)]
    if np.isnan(voids).sum() > voids.size / 2:
        return NoReturnFill.NAN
    return NoReturnFill.ORIGIN if np.count_nonzero(voids) > voids.size / 2 else NoReturnFill.ZERO


@kernel
def _fill(xyz: np.ndarray, rays: np.ndarray, ranged: np.ndarray, values: np.ndarray) -> None:
    """Set each point with no range to the (OCTANTS, 3) `values` of its ray. `rays` is (3, N) bits of float64."""
    for i in range(len(ranged)):
        if not ranged[i]:
            octant = (rays[0, i] < 0) + 2 * (rays[1, i] < 0) + 4 * (rays[2, i] < 0)
            xyz[0, i], xyz[1, i], xyz[2, i] = values[octant, 0], values[octant, 1], values[octant, 2]


def fill_voids(xyz: np.ndarray, measured: np.ndarray, ranged: np.ndarray, void: NoReturnFill, signs: int) -> None:
    """`measured` holds, for each point with no range, zero times its ray."""
    negative = (signs >> np.arange(SIGN_BITS) & 1).reshape(OCTANTS, 3)
    _fill(
        xyz, measured.view(np.int64), ranged, np.copysign(np.nan if void == NoReturnFill.NAN else 0.0, 0.5 - negative)
    )


def void_signs(actual: np.ndarray, measured: np.ndarray, ranged: np.ndarray) -> int:
    """The commoner sign of each coordinate, in each octant."""
    sample = sample_of(np.flatnonzero(~ranged), 1024)
    octants = np.array([1, 2, 4]) @ np.signbit(measured[:, sample])
    votes = np.array([np.bincount(octants, axis - 0.5, OCTANTS) for axis in np.signbit(actual[:, sample])])
    negative = np.where(votes == 0, votes.sum(axis=1, keepdims=True), votes) > 0
    return int(negative.T.ravel() @ (1 << np.arange(SIGN_BITS)))
