"""What a part says before its points: the grid's size and mask, the firings, the steps and the motion."""

from dataclasses import dataclass, replace

import numpy as np

from lpcm_core.contracts import PlaneSink, PlaneSource, Role, narrow
from lpcm_core.errors import require
from lpcm_core.kit import limits
from lpcm_core.kit.lattice import sample_of
from lpcm_core.kit.wire import Cursor, Packer

from .calibration import Calibration
from .motion import Motion, TimeSource
from .no_returns import NoReturnFill
from .rays import Cells

TURNS, SIDES, LIFTS, ROUNDED, MERGED = 1, 2, 4, 8, 16


@dataclass(frozen=True, eq=False)
class Head:
    cells: Cells
    void: NoReturnFill
    motion: Motion | None
    rounded: bool  # to the model's decimals


def _write_rising(planes: PlaneSink, values: np.ndarray) -> None:
    """Values that grow by about the same step."""
    steps = np.diff(values)
    usual = int(np.sort(sample := sample_of(steps, 64))[len(sample) // 2]) if len(steps) else 0
    planes.raw(Role.GRID, Packer().integers([values[0], usual]))
    planes.list(Role.GRID, steps - np.int32(usual))


def _read_rising(planes: PlaneSource, count: int) -> np.ndarray:
    first, usual = planes.raw(Role.GRID).integers(2)
    steps = narrow(planes.list(Role.GRID, count - 1)) + np.int64(usual)
    return np.cumsum(np.concatenate([[first], steps])).astype(np.int32)


def write_head(planes: PlaneSink, head: Head, model: Calibration) -> None:
    scan, motion = head.cells, head.motion
    merged = (scan.stride, scan.centre) != (model.range_stride, 0)
    turns, lateral_deviations, vertical_deviations = (
        plane is not None for plane in (scan.turns, scan.lateral_deviations, scan.vertical_deviations)
    )
    flags = (
        TURNS * turns
        | SIDES * lateral_deviations
        | LIFTS * vertical_deviations
        | ROUNDED * head.rounded
        | MERGED * merged
    )
    packer = Packer().count(len(scan.mask)).count(len(scan.firings)).count(flags).count(head.void)
    packer.count(motion.time_source if motion else TimeSource.NONE)
    packer.reals(
        [scan.stride, scan.centre] * merged
        + [scan.side_step] * lateral_deviations
        + [scan.lift_step] * vertical_deviations
    )
    if motion:
        motion.pack(packer)
    planes.raw(Role.GRID, packer)
    _write_rising(planes, scan.firings)
    for ticks in np.split(motion.ticks, [len(scan.firings)]) if motion and motion.ticks is not None else ():
        _write_rising(planes, ticks)
    planes.mask(Role.MASK, scan.mask)


def _lengths(cursor: Cursor, count: int) -> list[float]:
    lengths = cursor.reals(count)
    require(all(0 <= length <= 1e15 for length in lengths), "a step is out of range")
    return lengths


def read_head(planes: PlaneSource, count: int, model: Calibration) -> tuple[Head, list[bool]]:
    """The head, and which of the turns, sides and lifts follow the ranges."""
    cursor = planes.raw(Role.GRID)
    shape = (cursor.count(limits.GRID_LAYERS), model.rows, cursor.count(limits.PART_CELLS))
    require(0 < np.prod(shape) <= limits.grid_cells(count), "a grid's size is out of range")
    flags, void, time_source = (
        cursor.count(31),
        NoReturnFill(cursor.count(max(NoReturnFill))),
        TimeSource(cursor.count(max(TimeSource))),
    )
    require(model.decimals or not flags & ROUNDED, "a part is rounded, and its sensor has no decimals")
    stride, centre = _lengths(cursor, 2) if flags & MERGED else (model.range_stride, 0.0)
    require(stride >= 1e-9, "a part's ranges have no step")
    side_step, lift_step = (_lengths(cursor, 1)[0] if flags & flag else 0.0 for flag in (SIDES, LIFTS))
    motion = Motion.unpack(time_source, cursor) if time_source else None
    firings = _read_rising(planes, shape[2])
    if motion and time_source == TimeSource.STORED:
        motion = replace(motion, ticks=np.concatenate([_read_rising(planes, size) for size in (shape[2], shape[1])]))
    scan = Cells(planes.mask(Role.MASK, shape), firings, stride, centre, side_step=side_step, lift_step=lift_step)
    return Head(scan, void, motion, bool(flags & ROUNDED)), [bool(flags & flag) for flag in (TURNS, SIDES, LIFTS)]
