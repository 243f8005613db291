"""Repeats a source's rounding to decimals. Where a value is near a rounding edge, one flag says which way it went."""

import numpy as np

from lpcm_core.contracts import PlaneSink, PlaneSource, Role, narrow
from lpcm_core.errors import require
from lpcm_core.kit.jit import i32, i64, inline, kernel, u32
from lpcm_core.kit.lattice import sample_of
from lpcm_core.kit.wire import Packer

EDGE_UNITS = 1024  # the width of the doubtful band is stored in these parts of a step
BANDS = 4  # classes of nearness within it
CAUGHT = 0.97  # the share of the misses that the band should hold; the core's corrections take the others


@kernel
def _round(values: np.ndarray, decimals: float, width: float, bands: np.ndarray) -> None:
    """Round the flat `values` in place. `bands` gets 0, or +-(1 + nearness class) towards the other candidate."""
    per_band = BANDS / width
    for i in range(len(values)):
        scaled = values[i] * decimals
        nearest = np.rint(scaled)
        gap = 0.5 - abs(scaled - nearest)
        band = 1 + np.floor(gap * per_band) if gap < width else 0.0
        bands[i] = np.int8(i32(band if scaled > nearest else -band))
        values[i] = nearest / decimals


@kernel
def _list_doubts(bands: np.ndarray, words: np.ndarray, places: np.ndarray, classes: np.ndarray) -> int:
    """`words` is `bands` by eights, so that those with no doubt are passed over together."""
    count = 0
    for word in range(len(words)):
        if words[word]:
            for i in range(8 * word, 8 * word + 8):
                band = i64(bands[u32(i)])
                places[u32(count)], classes[u32(count)] = i, (abs(band) - 1) & 255
                count += band != 0
    return count


@inline
def _other(value: float, band: int, decimals: float) -> float:
    return np.copysign((np.rint(value * decimals) + (1 if band > 0 else -1)) / decimals, value)


@kernel
def _settle(
    values: np.ndarray, bands: np.ndarray, places: np.ndarray, decimals: float, actual: np.ndarray, flags: np.ndarray
) -> None:
    """Move each flagged value to its other candidate. An encoder gives `actual`, and gets the flags."""
    for i in range(len(places)):
        at = u32(places[i])
        other = _other(values[at], bands[at], decimals)
        if len(actual):
            flags[i] = abs(actual[at] - other) * decimals < 0.5
        values[at] = other if flags[i] else values[at]


def _doubts(xyz: np.ndarray, decimals: float, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Round `xyz` in place. Returns each value's band, and the doubtful ones' flat places and classes."""
    bands = np.zeros(xyz.size + -xyz.size % 8, np.int8)
    _round(xyz.ravel(), decimals, width / EDGE_UNITS, bands)
    places, classes = np.empty(len(bands) + 1, np.int32), np.empty(len(bands) + 1, np.uint8)
    count = _list_doubts(bands, bands.view(np.int64), places, classes)
    return bands, places[:count], classes[:count]


def write_rounding(planes: PlaneSink, xyz: np.ndarray, actual: np.ndarray, decimals: float) -> None:
    """Round the (3, N) `xyz` in place, as near to `actual` as flags can."""
    with np.errstate(all="ignore"):
        scaled = sample_of(xyz, 1024) * decimals
        missed = np.abs(np.rint(scaled) - np.rint(sample_of(actual, 1024) * decimals)) == 1
    gaps = np.sort(0.5 - np.abs(scaled[missed] - np.rint(scaled[missed])))
    width = min(int(gaps[int(CAUGHT * (len(gaps) - 1))] * 1.25 * EDGE_UNITS) + 1, EDGE_UNITS // 2) if len(gaps) else 2
    bands, places, classes = _doubts(xyz, decimals, width)
    _settle(xyz.ravel(), bands, places, decimals, actual.ravel(), flags := np.empty(len(places), np.int32))
    planes.raw(Role.ROUNDING, Packer().count(width))
    planes.list(Role.ROUNDING, flags, classes)


def read_rounding(planes: PlaneSource, xyz: np.ndarray, decimals: float) -> None:
    width = planes.raw(Role.ROUNDING).count(EDGE_UNITS // 2)
    require(width, "the rounding band is empty")
    bands, places, classes = _doubts(xyz, decimals, width)
    _settle(xyz.ravel(), bands, places, decimals, np.empty(0), narrow(planes.list(Role.ROUNDING, len(places), classes)))
