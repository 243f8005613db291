"""What a part says before its points: the grid's size and mask, the firings, the steps and the motion."""

from dataclasses import dataclass, replace

import numpy as np

from lpcm_core import limits
from lpcm_core.contracts import Role
from lpcm_core.errors import require
from lpcm_core.lattice import sample_of
from lpcm_core.pipeline.planes import PlaneReader, PlaneWriter, narrow
from lpcm_core.wire import Cursor, Packer

from .model import Model
from .motion import Clock, Motion
from .rays import Cells
from .voids import Void

TURNS, SIDES, LIFTS, ROUNDED, MERGED = 1, 2, 4, 8, 16


@dataclass(frozen=True, eq=False)
class Head:
    cells: Cells
    void: Void
    motion: Motion | None
    rounded: bool  # to the model's decimals


def _write_rising(planes: PlaneWriter, values: np.ndarray) -> None:
    """Values that grow by about the same step."""
    steps = np.diff(values)
    usual = int(np.sort(sample := sample_of(steps, 64))[len(sample) // 2]) if len(steps) else 0
    planes.raw(Role.GRID, Packer().integers([values[0], usual]))
    planes.list(Role.GRID, steps - np.int32(usual))


def _read_rising(planes: PlaneReader, count: int) -> np.ndarray:
    first, usual = planes.raw(Role.GRID).integers(2)
    steps = narrow(planes.list(Role.GRID, count - 1)) + np.int64(usual)
    return np.cumsum(np.concatenate([[first], steps])).astype(np.int32)


def write_head(planes: PlaneWriter, head: Head, model: Model) -> None:
    scan, motion = head.cells, head.motion
    merged = (scan.stride, scan.centre) != (model.range_stride, 0)
    turns, sides, lifts = (plane is not None for plane in (scan.turns, scan.sides, scan.lifts))
    flags = TURNS * turns | SIDES * sides | LIFTS * lifts | ROUNDED * head.rounded | MERGED * merged
    packer = Packer().count(len(scan.mask)).count(len(scan.firings)).count(flags).count(head.void)
    packer.count(motion.clock if motion else Clock.NONE)
    packer.reals([scan.stride, scan.centre] * merged + [scan.side_step] * sides + [scan.lift_step] * lifts)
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


def read_head(planes: PlaneReader, count: int, model: Model) -> tuple[Head, list[bool]]:
    """The head, and which of the turns, sides and lifts follow the ranges."""
    cursor = planes.raw(Role.GRID)
    shape = (cursor.count(limits.GRID_LAYERS), model.rows, cursor.count(limits.PART_CELLS))
    require(0 < np.prod(shape) <= limits.grid_cells(count), "a grid's size is out of range")
    flags, void, clock = cursor.count(31), Void(cursor.count(max(Void))), Clock(cursor.count(max(Clock)))
    require(model.decimals or not flags & ROUNDED, "a part is rounded, and its sensor has no decimals")
    stride, centre = _lengths(cursor, 2) if flags & MERGED else (model.range_stride, 0.0)
    require(stride >= 1e-9, "a part's ranges have no step")
    side_step, lift_step = (_lengths(cursor, 1)[0] if flags & flag else 0.0 for flag in (SIDES, LIFTS))
    motion = Motion.unpack(clock, cursor) if clock else None
    firings = _read_rising(planes, shape[2])
    if motion and clock == Clock.STORED:
        motion = replace(motion, ticks=np.concatenate([_read_rising(planes, size) for size in (shape[2], shape[1])]))
    scan = Cells(planes.mask(Role.MASK, shape), firings, stride, centre, side_step=side_step, lift_step=lift_step)
    return Head(scan, void, motion, bool(flags & ROUNDED)), [bool(flags & flag) for flag in (TURNS, SIDES, LIFTS)]
