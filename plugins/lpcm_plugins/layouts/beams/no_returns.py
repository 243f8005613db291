"""What an organised cloud holds where there was no return (spec/beams.md, "A part", steps 7 and 11).

An organised cloud has a point for every ray, and fills those with no range with zeros or NaNs. A driver that
multiplies a ray's direction by a range of zero leaves signs that depend on the ray's octant. To match its bits, a part
stores the sign of each coordinate for each octant.
"""

from enum import IntEnum

import numpy as np

from lpcm_core.contracts import PlaneSource, Role
from lpcm_core.kit.jit import kernel
from lpcm_core.kit.vectors import LANES, bits_of, gather, load_tail, store_tail, viewed, where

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
    xyz: np.ndarray, measured: np.ndarray, mask: np.ndarray, cells: np.ndarray, fill: NoReturnFill, signs: int
) -> None:
    """Overwrite each of the (3, N) `xyz` whose cell has no range. For such a point `measured` is zero times its ray."""
    _fill_by_octant(xyz, measured.view(np.int64), mask, cells, np.nan if fill == NoReturnFill.NAN else 0.0, signs)


@kernel
def _fill_by_octant(
    xyz: np.ndarray, ray_bits: np.ndarray, mask: np.ndarray, cells: np.ndarray, filler: float, signs: int
) -> None:
    """`ray_bits` is (3, N) float64 seen as int64, so that -0.0 counts as negative."""
    for i in range(0, len(cells), LANES):
        has_range = gather(mask, load_tail(cells, i))
        if not bits_of(~has_range):
            continue
        x, y, z = load_tail(ray_bits[0], i), load_tail(ray_bits[1], i), load_tail(ray_bits[2], i)
        own_signs = signs >> (3 & x >> 63) + (6 & y >> 63) + (12 & z >> 63)
        for axis in range(3):
            filled = viewed(own_signs >> axis << 63 | np.float64(filler).view(np.int64), np.float64)
            store_tail(xyz[axis], i, where(has_range, load_tail(xyz[axis], i), filled))
