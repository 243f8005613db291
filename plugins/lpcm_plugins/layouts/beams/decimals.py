"""Repeats a source's rounding to decimals. Where a value is near a rounding edge, one flag says which way it went."""

import numpy as np

from lpcm_core.contracts import Role
from lpcm_core.errors import require
from lpcm_core.jit import kernel
from lpcm_core.lattice import sample_of
from lpcm_core.pipeline.planes import PlaneReader, PlaneWriter
from lpcm_core.wire import Packer

EDGE_UNITS = 1024  # the width of the doubtful band is stored in these parts of a step
BANDS = 4  # classes of nearness within it
CAUGHT = 0.97  # the share of the misses that the band should hold; the core's corrections take the others


@kernel
def _round(values: np.ndarray, decimals: float, width: float, bands: np.ndarray) -> None:
    """Round the flat `values` in place. `bands` gets 0, or +-(1 + nearness class) towards the other candidate."""
    for i in range(len(values)):
        scaled = values[i] * decimals
        nearest = np.rint(scaled)
        gap = 0.5 - abs(scaled - nearest)
        band = 1 + np.floor(gap * BANDS / width) if gap < width else 0.0
        bands[i] = np.int8(band if scaled > nearest else -band)
        values[i] = nearest / decimals


def _doubts(xyz: np.ndarray, decimals: float, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Round `xyz` in place. Returns the doubtful values' flat places, their other candidates and their classes."""
    values, bands = xyz.ravel(), np.empty(xyz.size, np.int8)
    _round(values, decimals, width / EDGE_UNITS, bands)
    places = np.flatnonzero(bands != 0)
    bands = bands[places]
    others = np.copysign((np.rint(values[places] * decimals) + np.sign(bands)) / decimals, values[places])
    return places, others, (np.abs(bands) - 1).astype(np.uint8)


def write_rounding(planes: PlaneWriter, xyz: np.ndarray, actual: np.ndarray, decimals: float) -> None:
    """Round the (3, N) `xyz` in place, as near to `actual` as flags can."""
    with np.errstate(all="ignore"):
        scaled = sample_of(xyz, 2048) * decimals
        missed = np.abs(np.rint(scaled) - np.rint(sample_of(actual, 2048) * decimals)) == 1
    gaps = np.sort(0.5 - np.abs(scaled[missed] - np.rint(scaled[missed])))
    width = min(int(gaps[int(CAUGHT * (len(gaps) - 1))] * 1.25 * EDGE_UNITS) + 1, EDGE_UNITS // 2) if len(gaps) else 2
    places, others, classes = _doubts(xyz, decimals, width)
    flags = np.abs(actual.ravel()[places] - others) < 0.5 / decimals
    xyz.ravel()[places[flags]] = others[flags]
    planes.raw(Role.ROUNDING, Packer().count(width))
    planes.list(Role.ROUNDING, flags, classes)


def read_rounding(planes: PlaneReader, xyz: np.ndarray, decimals: float) -> None:
    width = planes.raw(Role.ROUNDING).count(EDGE_UNITS // 2)
    require(width, "the rounding band is empty")
    places, others, classes = _doubts(xyz, decimals, width)
    flags = planes.list(Role.ROUNDING, len(places), classes) != 0
    xyz.ravel()[places[flags]] = others[flags]
