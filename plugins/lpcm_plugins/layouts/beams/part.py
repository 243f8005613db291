"""Decodes one part, in the numbered steps of spec/beams.md, "A part". `encoder/part.py` mirrors it."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lpcm_core.contracts import Grid, Placement, PlaneSource, Role, narrow
from lpcm_core.errors import require
from lpcm_core.kit.moving import at_cells, posed

from .calibration import PHASE, Calibration
from .casting import Cells, cast
from .decimals import read_rounding
from .head import Head, PartFlag, read_head
from .headings import NO_TABLE, heading_table
from .motion import Motion, TimeSource, azimuth_turns, firing_sweep_times
from .no_returns import NoReturnFill, fill_no_returns, read_signs
from .order import read_order
from .surface import Surface

TABLED_POINTS = 8192  # a smaller part does not pay for making a table of headings


@dataclass(frozen=True, eq=False)
class PartPlanes:
    """What a part's streams hold, up to its rounding."""

    head: Head
    integers: Cells  # the head's, with the deviations
    occupied: np.ndarray  # (layers, rows, columns) bool: the cells that have a point, with a range or without
    cells: np.ndarray  # (N,) int32: each point's flat cell
    ranges: np.ndarray  # (layers, rows, columns) int32


def read_part(planes: PlaneSource, model: Calibration, count: int) -> Placement:
    """Read the streams of `count` points, and place them."""
    head = read_head(planes, model, count)  # steps 1 to 3: the grid, its firings and its mask
    mask = head.integers.mask
    occupied = np.ones(mask.shape, bool) if head.no_return_fill else mask
    require(np.count_nonzero(occupied) == count, "a mask does not have a cell for each point")

    cells = read_order(planes, model, occupied)  # step 4: which point each cell is
    ranges = planes.ranges(grid_of(model, head.integers))  # step 5
    part = PartPlanes(head, _read_deviations(planes, head), occupied, cells, ranges)

    with np.errstate(all="ignore"):
        measured = cast_points(model, part)  # step 6: from ranges to x, y, z
        signs = read_signs(planes) if head.no_return_fill else 0  # step 7: the signs of points with no return
        if PartFlag.ROUNDED in head.flags:
            read_rounding(planes, measured, model.decimals)  # step 8
        return place_points(model, part, measured, signs)  # steps 9 to 11: motion, mount and fill


def grid_of(model: Calibration, integers: Cells) -> Grid:
    """The part as predictors and coders see it."""
    return Grid(integers.mask, integers.stride * model.range_unit, Surface(model, integers))


def cast_points(model: Calibration, part: PartPlanes) -> np.ndarray:
    """(3, N) metres: the points as the sensor measured them, in its own frame and in point order."""
    integers = part.integers
    is_worth_table = integers.azimuth_deviations is None and len(part.cells) >= TABLED_POINTS
    table = heading_table(model, integers.firings) if is_worth_table else NO_TABLE
    return cast(model, integers, part.ranges, part.cells, not part.head.no_return_fill, table)


def place_points(model: Calibration, part: PartPlanes, measured: np.ndarray, signs: int) -> Placement:
    """Take the (3, N) `measured` points to the cloud's frame. This may overwrite them."""
    motion, fill = part.head.motion, part.head.no_return_fill
    xyz = measured
    if motion:
        xyz = motion.applied(xyz, _sweep_times(model, part, motion, measured))
    if model.mount is not None:
        xyz = posed(xyz, model.mount)
    if fill in (NoReturnFill.ZERO, NoReturnFill.NAN):
        fill_no_returns(xyz, measured, part.integers.mask, part.cells, fill, signs)
    return Placement(
        cells=part.cells,
        xyz=xyz,
        occupied=part.occupied,
        grid=grid_of(model, part.integers),
        ranges=part.ranges,
        azimuths=partial(_cell_azimuths, model, part.integers),
        staggers=model.staggers,
    )


def _read_deviations(planes: PlaneSource, head: Head) -> Cells:
    """The head's integers, with those planes of deviations that its flags announce."""

    def read_if(flag: PartFlag) -> np.ndarray | None:
        if flag not in head.flags:
            return None
        return narrow(planes.image(Role.DEPARTURE, head.integers.mask, centred=True))

    azimuth = read_if(PartFlag.AZIMUTH_DEVIATIONS)
    lateral = read_if(PartFlag.LATERAL_DEVIATIONS)
    vertical = read_if(PartFlag.VERTICAL_DEVIATIONS)
    return replace(head.integers, azimuth_deviations=azimuth, lateral_deviations=lateral, vertical_deviations=vertical)


def _sweep_times(model: Calibration, part: PartPlanes, motion: Motion, measured: np.ndarray) -> np.ndarray:
    """(N,): when each point was measured, in sweeps."""
    if motion.time_source == TimeSource.POINT_AZIMUTH:
        return azimuth_turns(measured)
    firings = part.integers.firings
    if motion.ticks is None:
        by_firing = firing_sweep_times(motion.time_source, firings, model.azimuth_steps)
        return _at_rays(model.by_row(by_firing), part)
    firing_ticks, row_ticks = np.split(motion.ticks.astype(np.int64), [len(firings)])
    cell_ticks = model.by_row(firing_ticks) + row_ticks[:, None]
    return _at_rays(cell_ticks * motion.tick, part)


def _at_rays(plane: np.ndarray, part: PartPlanes) -> np.ndarray:
    """Each point's value in a (rows, columns) plane, which all the layers share."""
    return at_cells(np.ascontiguousarray(np.broadcast_to(plane, part.occupied.shape)), part.cells)


def _cell_azimuths(model: Calibration, integers: Cells) -> np.ndarray:
    """(layers, rows, columns): each cell's azimuth in whole steps, from which a field may be predicted."""
    whole_phases = np.floor(model.lasers[PHASE] + 0.5).astype(np.int64)[:, None]
    deviations = (
        np.zeros(integers.mask.shape, np.int32) if integers.azimuth_deviations is None else integers.azimuth_deviations
    )
    return (model.by_row(integers.firings) + whole_phases + deviations) % model.azimuth_steps
