"""The level unit vector at each azimuth (spec/beams.md, "Casting").

Its sine and cosine are most of the work of casting. A sensor with few steps in a turn has them in a table instead.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from lpcm_core.kit.jit import inline, kernel
from lpcm_core.kit.vectors import WIDE_LANES, Vector, load_wide, store_tail

from ...trigonometry import sincos
from .calibration import CLOCKWISE, HALF_TURN, PHASE, QUARTER_TURN, Calibration, Float32Rounding

# The flags as plain integers, for the kernels.
DEGREES = int(Float32Rounding.DEGREES)
RADIANS = int(Float32Rounding.RADIANS)
SINES = int(Float32Rounding.SINES)

MOST_TABLED = 300_000  # rays, of 16 bytes each
TABLED_SENSORS = 2
FARTHEST_STEP, FINEST_PHASE = 1 << 17, 2.0**-32  # within these, whole turns come off a step plus a phase exactly
ROW_PADDING = 4  # entries, so that the rows of a table do not share their places in the cache
NO_TABLE = np.empty((0, 0, 2))


class Turn(NamedTuple):
    """How a sensor counts its azimuth."""

    steps: float
    degrees: float  # in one step
    axes: int
    rounding: int

    @classmethod
    def of(cls, model: Calibration) -> Turn:
        """Always of the same types, so that a kernel is compiled once."""
        return cls(float(model.azimuth_steps), float(model.degrees), int(model.axes), int(model.float32_rounding))


def heading_table(model: Calibration, firings: np.ndarray) -> np.ndarray:
    """(rows, steps and some padding, 2): the x and y of each ray.

    It is empty unless it has the very bits for `firings`.
    """
    return _table(model) if np.abs(firings.astype(np.int64)).max() < FARTHEST_STEP else NO_TABLE


@functools.lru_cache(maxsize=TABLED_SENSORS)
def _table(model: Calibration) -> np.ndarray:
    phases = model.lasers[PHASE]
    is_exact = np.abs(phases).max() < FARTHEST_STEP and not (phases % FINEST_PHASE).any()
    if model.rows * model.azimuth_steps > MOST_TABLED or not is_exact:
        return NO_TABLE
    table = np.empty((model.rows, model.azimuth_steps + ROW_PADDING, 2))
    for row, phase in enumerate(phases):
        x, y = np.arange(table.shape[1]) + phase, np.empty(table.shape[1])
        find_headings(x, y, Turn.of(model))
        table[row, :, 0], table[row, :, 1] = x, y
    return table


@inline
def single(value: Vector, rounded: int) -> Vector:
    """`value`, rounded to float32 if the flag is not 0."""
    return value.astype(np.float32).astype(np.float64) if rounded else value


@kernel
def find_headings(xs: np.ndarray, ys: np.ndarray, turn: Turn) -> None:
    """Replace the azimuths in `xs`, in steps, by the x of their headings, and fill `ys`."""
    cosine_sign = -1.0 if turn.axes & HALF_TURN else 1.0
    sine_sign = -cosine_sign if turn.axes & CLOCKWISE else cosine_sign
    for i in range(0, len(xs), WIDE_LANES):
        steps = load_wide(xs, i)
        steps = steps - turn.steps * np.floor(steps / turn.steps)
        degrees = single(steps * turn.degrees, turn.rounding & DEGREES)
        store_tail(xs, i, single(degrees * (math.pi / 180), turn.rounding & RADIANS))
    for i in range(0, len(xs), WIDE_LANES):
        sine, cosine = sincos(load_wide(xs, i))
        sine, cosine = (
            sine_sign * single(sine, turn.rounding & SINES),
            cosine_sign * single(cosine, turn.rounding & SINES),
        )
        x, y = (-sine, cosine) if turn.axes & QUARTER_TURN else (cosine, sine)
        store_tail(xs, i, x)
        store_tail(ys, i, y)
