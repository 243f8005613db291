"""Writes what a part says before its points. `../head.py` reads it."""

import numpy as np

from lpcm_core.contracts import PlaneSink, Role
from lpcm_core.kit.lattice import sample_of
from lpcm_core.kit.wire import Packer

from ..calibration import Calibration
from ..casting import Cells
from ..head import Head, PartFlag
from ..motion import TimeSource

STEP_SAMPLE = 64  # steps whose median is taken as the usual one


def part_flags(model: Calibration, integers: Cells, rounded: bool) -> PartFlag:
    flags = PartFlag(0)
    if integers.azimuth_deviations is not None:
        flags |= PartFlag.AZIMUTH_DEVIATIONS
    if integers.lateral_deviations is not None:
        flags |= PartFlag.LATERAL_DEVIATIONS
    if integers.vertical_deviations is not None:
        flags |= PartFlag.VERTICAL_DEVIATIONS
    if rounded:
        flags |= PartFlag.ROUNDED
    if integers.stride != model.range_stride or integers.centre != 0:
        flags |= PartFlag.MERGED
    return flags


def write_head(planes: PlaneSink, head: Head) -> None:
    integers, motion = head.integers, head.motion
    layers, columns = len(integers.mask), len(integers.firings)

    packer = Packer().count(layers).count(columns)
    packer.count(head.flags)
    packer.count(head.no_return_fill)
    packer.count(motion.time_source if motion else TimeSource.NONE)
    if PartFlag.MERGED in head.flags:
        packer.reals([integers.stride, integers.centre])
    if PartFlag.LATERAL_DEVIATIONS in head.flags:
        packer.reals([integers.lateral_step_m])
    if PartFlag.VERTICAL_DEVIATIONS in head.flags:
        packer.reals([integers.vertical_step_m])
    if motion:
        motion.pack(packer)
    planes.raw(Role.GRID, packer)

    _write_rising(planes, integers.firings)
    if motion and motion.ticks is not None:
        _write_rising(planes, motion.ticks[:columns])
        _write_rising(planes, motion.ticks[columns:])

    planes.mask(Role.MASK, integers.mask)


def _write_rising(planes: PlaneSink, values: np.ndarray) -> None:
    """int32 values that grow by about the same step."""
    steps = np.diff(values)
    usual_step = 0
    if len(steps):
        sample = np.sort(sample_of(steps, STEP_SAMPLE))
        usual_step = int(sample[len(sample) // 2])
    planes.raw(Role.GRID, Packer().integers([values[0], usual_step]))
    planes.list(Role.GRID, steps - np.int32(usual_step))
