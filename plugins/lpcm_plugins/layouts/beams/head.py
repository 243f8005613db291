"""What a part says before its points (spec/beams.md, "A part", steps 1 to 3). `encoder/head.py` writes it."""

from dataclasses import dataclass, replace
from enum import IntFlag

import numpy as np

from lpcm_core.contracts import PlaneSource, Role, narrow
from lpcm_core.errors import require
from lpcm_core.kit import limits
from lpcm_core.kit.wire import Cursor

from .calibration import Calibration
from .casting import Cells
from .motion import Motion, TimeSource
from .no_returns import NoReturnFill

# The format's limits.
LARGEST_STEP = 1e15
LEAST_STRIDE = 1e-9


class PartFlag(IntFlag):
    """What a part has beyond its ranges."""

    AZIMUTH_DEVIATIONS = 1
    LATERAL_DEVIATIONS = 2
    VERTICAL_DEVIATIONS = 4
    ROUNDED = 8  # its points are rounded to the model's decimals
    MERGED = 16  # it has its own range stride and centre, as when a bound lets several of the sensor's ranges merge


@dataclass(frozen=True, eq=False)
class Head:
    flags: PartFlag
    integers: Cells  # as read, without the deviations, whose streams come later
    no_return_fill: NoReturnFill
    motion: Motion | None


def read_head(planes: PlaneSource, model: Calibration, count: int) -> Head:
    """The head of a part of `count` points."""
    cursor = planes.raw(Role.GRID)
    layers = cursor.count(limits.GRID_LAYERS)
    columns = cursor.count(limits.PART_CELLS)
    require(0 < layers * model.rows * columns <= limits.grid_cells(count), "a grid's size is out of range")

    flags = PartFlag(cursor.count(sum(PartFlag)))
    no_return_fill = NoReturnFill(cursor.count(max(NoReturnFill)))
    time_source = TimeSource(cursor.count(max(TimeSource)))
    require(model.decimals or PartFlag.ROUNDED not in flags, "a part is rounded, and its sensor has no decimals")

    stride, centre = _read_steps(cursor, 2) if PartFlag.MERGED in flags else (model.range_stride, 0.0)
    require(stride >= LEAST_STRIDE, "a part's ranges have no step")
    lateral_step_m = _read_steps(cursor, 1)[0] if PartFlag.LATERAL_DEVIATIONS in flags else 0.0
    vertical_step_m = _read_steps(cursor, 1)[0] if PartFlag.VERTICAL_DEVIATIONS in flags else 0.0
    motion = Motion.unpack(time_source, cursor) if time_source else None

    firings = _read_rising(planes, columns)
    if motion and time_source == TimeSource.STORED:
        firing_ticks = _read_rising(planes, columns)
        row_ticks = _read_rising(planes, model.rows)
        motion = replace(motion, ticks=np.concatenate([firing_ticks, row_ticks]))

    mask = planes.mask(Role.MASK, (layers, model.rows, columns))
    integers = Cells(mask, firings, stride, centre, lateral_step_m=lateral_step_m, vertical_step_m=vertical_step_m)
    return Head(flags, integers, no_return_fill, motion)


def _read_steps(cursor: Cursor, count: int) -> list[float]:
    steps = cursor.reals(count)
    require(all(0 <= step <= LARGEST_STEP for step in steps), "a step is out of range")
    return steps


def _read_rising(planes: PlaneSource, count: int) -> np.ndarray:
    """(count,) int32 values that grow by about the same step: the first, that step, and each step's excess over it."""
    first, usual_step = planes.raw(Role.GRID).integers(2)
    steps = narrow(planes.list(Role.GRID, count - 1)) + np.int64(usual_step)
    return np.cumsum(np.concatenate([[first], steps])).astype(np.int32)
