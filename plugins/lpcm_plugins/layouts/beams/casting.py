"""From a cell's integers to its point (spec/beams.md, "Casting").

This is the conversion from spherical to Cartesian coordinates that the sensor's driver made, with float32 roundings
in the driver's places, so that most points come out exact to the last bit. The format fixes every operation and its
order. Encoder and decoder both cast, so the encoder knows what is left to correct.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lpcm_core.kit.jit import inline, kernel, u32
from lpcm_core.kit.moving import store_points
from lpcm_core.kit.vectors import (
    LANES,
    Vector,
    load,
    spread,
    store,
    where,
)

from .blocks import BLOCK, Block, constant, new_block, set_rows
from .calibration import (
    COS,
    HEIGHT,
    OFFSET,
    PHASE,
    RADIAL,
    SIDE,
    SIN,
    STAGGER,
    Calibration,
    Float32Rounding,
)
from .headings import NO_TABLE, Turn, find_headings, single

# The flags as plain integers, for the kernels.
RANGE = int(Float32Rounding.RANGE)
HORIZONTAL = int(Float32Rounding.HORIZONTAL)
PRODUCTS = int(Float32Rounding.PRODUCTS)
DIRECTION_FIRST = int(Float32Rounding.DIRECTION_FIRST)
DIRECTION = int(Float32Rounding.DIRECTION)
OFFSETS = int(Float32Rounding.OFFSETS)


@dataclass(frozen=True, eq=False)
class Cells:
    """A scan's integers other than its ranges, and their steps.

    The deviations take a point off its ray. Each is a (layers, rows, columns) int32 plane, or None for zeros.
    """

    mask: np.ndarray  # (layers, rows, columns) bool: the cells that have a range
    firings: np.ndarray  # (columns,) int32: each firing's azimuth, in steps
    stride: float  # range units in one step of the ranges
    centre: float  # range units added to every range
    azimuth_deviations: np.ndarray | None = None  # azimuth steps beyond the firing's
    lateral_deviations: np.ndarray | None = None  # to the ray's left
    vertical_deviations: np.ndarray | None = None  # upwards, at right angles to the ray
    lateral_step_m: float = 0.0
    vertical_step_m: float = 0.0


class _Constants(NamedTuple):
    """What all cells share, from `Cells` and `Calibration`. A kernel can take a named tuple, but no dataclass."""

    stride: float
    centre: float
    lateral_step_m: float
    vertical_step_m: float
    range_unit: float


class _Planes(NamedTuple):
    """Each is flat. A mask that is all set, and deviations that are all zero, are empty."""

    mask: np.ndarray
    ranges: np.ndarray
    azimuth_deviations: np.ndarray
    lateral_deviations: np.ndarray
    vertical_deviations: np.ndarray


class _Room(NamedTuple):
    """What is fetched for a block's points, one by one, before vectors of them are cast."""

    headings: np.ndarray  # (2, BLOCK): x and y
    values: np.ndarray  # (6, BLOCK) int32: their values in the planes, and their rows


HAS_RANGE, RANGES, AZIMUTH, LATERAL, VERTICAL, ROWS = range(6)


_ALL_SET, _ZEROS = np.empty(0, bool), np.empty(0, np.int32)


def cast(
    model: Calibration,
    integers: Cells,
    ranges: np.ndarray,
    cells: np.ndarray,
    all_have_ranges: bool = False,
    table: np.ndarray = NO_TABLE,
) -> np.ndarray:
    """The points of some flat int32 cells, as (3, N) metres in the sensor's frame.

    A cell outside the mask gets zeros with the signs of its ray. `all_have_ranges` promises that there is none. `table`
    is that of `heading_table`, for cells with no azimuth deviations.
    """
    deviations = (integers.azimuth_deviations, integers.lateral_deviations, integers.vertical_deviations)
    planes = _Planes(
        _ALL_SET if all_have_ranges else integers.mask.ravel(),
        ranges.ravel(),
        *(_ZEROS if plane is None else plane.ravel() for plane in deviations),
    )
    constants = _Constants(  # always of the same types, so that the kernel is compiled once
        stride=float(integers.stride),
        centre=float(integers.centre),
        lateral_step_m=float(integers.lateral_step_m),
        vertical_step_m=float(integers.vertical_step_m),
        range_unit=float(model.range_unit),
    )
    xyz = np.empty((3, len(cells)))
    firings = integers.firings % np.int32(model.azimuth_steps) if table.size else integers.firings
    rays = np.empty((integers.mask.size // len(firings), len(firings)), np.uint32)
    _number_rays(firings if table.size else np.arange(len(firings), dtype=np.int32), model.by_laser, rays)
    room = _Room(np.zeros((2, BLOCK)), np.zeros((len(planes) + 1, BLOCK), np.int32))
    _cast(
        new_block(model, np.float64), constants, Turn.of(model), table, firings, rays.ravel(), planes, cells, room, xyz
    )
    return xyz


@inline
def _row_shift(by_laser: np.ndarray) -> int:
    """A grid with more columns than fit 22 bits has at most 4 rows."""
    return 22 if len(by_laser) > 4 else 30


@kernel
def _number_rays(by_firing: np.ndarray, by_laser: np.ndarray, rays: np.ndarray) -> None:
    """Give each of the (layers * rows, columns) cells its row, above the bits of a number of its firing."""
    columns = len(by_firing)
    for line in range(len(rays)):
        row = line % len(by_laser)
        high_bits = row << _row_shift(by_laser)
        stagger = int(by_laser[row, STAGGER]) % columns
        own, wrapped = rays[line, stagger:], by_firing[columns - stagger :]
        for i in range(len(own)):
            own[i] = high_bits | by_firing[i]
        for i in range(len(wrapped)):
            rays[line, i] = high_bits | wrapped[i]


@kernel
def _cast(
    block: Block,
    constants: _Constants,
    turn: Turn,
    table: np.ndarray,
    firings: np.ndarray,
    rays: np.ndarray,
    planes: _Planes,
    cells: np.ndarray,
    room: _Room,
    xyz: np.ndarray,
) -> None:
    """Fill the (3, N) `xyz`. With a table, the number in each of the `rays` is an azimuth, and otherwise a firing."""
    is_plain = not (turn.rounding or len(planes.lateral_deviations) or len(planes.vertical_deviations))
    for start in range(0, len(cells), BLOCK):
        own = cells[start : start + BLOCK]
        _pick(planes.mask, own, room.values[HAS_RANGE])
        _pick(planes.ranges, own, room.values[RANGES])
        _pick(planes.lateral_deviations, own, room.values[LATERAL])
        _pick(planes.vertical_deviations, own, room.values[VERTICAL])
        if table.size:
            _look_up_headings(block, table, rays, own, room)
        else:
            _pick(planes.azimuth_deviations, own, room.values[AZIMUTH])
            _find_azimuths(block, firings, rays, own, room)
            find_headings(room.headings[0, : len(own)], room.headings[1, : len(own)], turn)
        for i in range(0, len(own), LANES):
            if is_plain:  # the same, which the compiler frees of all that rounds or deviates
                store_points(xyz, start + i, _point(block, room, i, constants, 0, False, len(planes.mask) > 0))
            else:
                store_points(
                    xyz, start + i, _point(block, room, i, constants, turn.rounding, True, len(planes.mask) > 0)
                )


@inline
def _pick(plane: np.ndarray, cells: np.ndarray, values: np.ndarray) -> None:
    """Unless the flat plane is empty, fetch its values at some cells."""
    for i in range(len(cells) if len(plane) else 0):
        values[i] = plane[u32(cells[i])]


@inline
def _look_up_headings(block: Block, table: np.ndarray, rays: np.ndarray, cells: np.ndarray, room: _Room) -> None:
    rows, xs, ys = room.values[ROWS], room.headings[0], room.headings[1]
    shift = _row_shift(block.by_laser)
    for i in range(len(cells)):
        ray = rays[u32(cells[i])]
        row, azimuth = u32(ray >> shift), u32(ray & (1 << shift) - 1)
        rows[i], xs[i], ys[i] = row, table[row, azimuth, 0], table[row, azimuth, 1]
    for i in range(0, len(cells), LANES):
        set_rows(block, i, load(rows, i))


@inline
def _find_azimuths(block: Block, firings: np.ndarray, rays: np.ndarray, cells: np.ndarray, room: _Room) -> None:
    """In steps, where the headings' x will be."""
    rows, steps = room.values[ROWS], room.headings[0]
    shift = _row_shift(block.by_laser)
    for i in range(len(cells)):
        ray = rays[u32(cells[i])]
        rows[i], steps[i] = ray >> shift, firings[u32(ray & (1 << shift) - 1)]
    for i in range(0, len(cells), LANES):
        set_rows(block, i, load(rows, i))
        store(steps, i, (load(steps, i) + _value(room, AZIMUTH, i)) + constant(block, PHASE, i))


@inline
def _value(room: _Room, index: int, place: int) -> Vector:
    return load(room.values, index * BLOCK + place).astype(np.float64)


@inline
def _along_ray(
    range_m: Vector, cos: Vector, sin: Vector, heading_x: Vector, heading_y: Vector, rounding: int
) -> tuple[Vector, Vector, Vector]:
    """The vector in metres from a ray's start to its point. `cos` and `sin` are those of its elevation."""
    if rounding & DIRECTION_FIRST:
        x = range_m * single(cos * heading_x, rounding & DIRECTION)
        y = range_m * single(cos * heading_y, rounding & DIRECTION)
    else:
        length = single(range_m * cos, rounding & HORIZONTAL)
        x, y = length * heading_x, length * heading_y
    rounded = rounding & PRODUCTS
    return single(x, rounded), single(y, rounded), single(range_m * sin, rounded)


@inline
def _point(
    block: Block, room: _Room, place: int, constants: _Constants, rounding: int, deviates: bool, is_masked: bool
) -> tuple[Vector, Vector, Vector]:
    """The x, y and z of a vector of a block's places, in metres."""
    heading_x, heading_y = load(room.headings, place), load(room.headings, BLOCK + place)
    cos, sin = constant(block, COS, place), constant(block, SIN, place)
    offset = constant(block, OFFSET, place) + constants.centre
    range_m = single((_value(room, RANGES, place) * constants.stride + offset) * constants.range_unit, rounding & RANGE)
    along_x, along_y, along_z = _along_ray(range_m, cos, sin, heading_x, heading_y, rounding)

    # The ray's start, shifted by the deviations. Shifting by 0 still changes the sign of a zero.
    vertical_m = _value(room, VERTICAL, place) * constants.vertical_step_m if deviates else spread(0.0)
    lateral_m = _value(room, LATERAL, place) * constants.lateral_step_m if deviates else spread(0.0)
    outward = constant(block, RADIAL, place) - vertical_m * sin
    leftward = constant(block, SIDE, place) + lateral_m
    x = along_x + single(outward * heading_x - leftward * heading_y, rounding & OFFSETS)
    y = along_y + single(outward * heading_y + leftward * heading_x, rounding & OFFSETS)
    z = along_z + (constant(block, HEIGHT, place) + vertical_m * cos)

    if not is_masked:
        return x, y, z
    has_range = load(room.values, HAS_RANGE * BLOCK + place) != 0
    return where(has_range, x, 0 * heading_x), where(has_range, y, 0 * heading_y), where(has_range, z, 0 * sin)
