"""What an organised cloud holds where there was no return (spec/beams.md, "A part", steps 7 and 11).

An organised cloud has a point for every ray, and fills those with no range with zeros or NaNs. A driver that
multiplies a ray's direction by a range of zero leaves signs that depend on the ray's octant. To match its bits, a part
stores the sign of each coordinate for each octant.
"""

from enum import IntEnum

import numpy as np

from lpcm_core.contracts import PlaneSource, Role
from lpcm_core.kit.jit import kernel

OCTANTS = 8  # numbered 1 for a negative x, plus 2 for a negative y, plus 4 for a negative z
SIGN_BITS = 3 * OCTANTS  # bit 3 * octant + axis is set where that coordinate is negative


class NoReturnFill(IntEnum):
    NONE = 0  # the cloud is not organised, so every point has a range
    ZERO = 1
    NAN = 2
    ORIGIN = 3  # zero, moved with the sensor


def read_signs(planes: PlaneSource) -> int:
    return planes.raw(Role.ROUNDING).count((1 << SIGN_BITS) - 1)


def fill_no_returns(
    xyz: np.ndarray, measured: np.ndarray, has_range: np.ndarray, fill: NoReturnFill, signs: int
) -> None:
    """Overwrite each of the (3, N) `xyz` that has no range. For such a point `measured` holds zero times its ray."""
    negative = ((signs >> np.arange(SIGN_BITS)) & 1).reshape(OCTANTS, 3)
    filler = np.nan if fill == NoReturnFill.NAN else 0.0
    by_octant = np.copysign(filler, np.where(negative, -1.0, 1.0))
    _fill_by_octant(xyz, measured.view(np.int64), has_range, by_octant)


@kernel
def _fill_by_octant(xyz: np.ndarray, ray_bits: np.ndarray, has_range: np.ndarray, by_octant: np.ndarray) -> None:
    """Set each of the (3, N) `xyz` that has no range to its octant's row of the (OCTANTS, 3) `by_octant`.

    `ray_bits` is (3, N) float64 seen as int64, so that -0.0 counts as negative.
    """
    for i in range(len(has_range)):
        if has_range[i]:
            continue
        octant = 1 if ray_bits[0, i] < 0 else 0
        octant += 2 if ray_bits[1, i] < 0 else 0
        octant += 4 if ray_bits[2, i] < 0 else 0
        xyz[0, i], xyz[1, i], xyz[2, i] = by_octant[octant, 0], by_octant[octant, 1], by_octant[octant, 2]
