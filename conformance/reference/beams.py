"""beams.md, "A part", "The order", "Rounding to decimals" and "Motion"."""

import math

import numpy as np

from .arithmetic import Array, Reader, atan2, i32, require, series, whole
from .planes import GRID, MASK, ORDER, ROUNDING, Layout, Part
from .rays import Rays
from .sensor import Calibration, Sweep

AZIMUTH_DEVIATIONS, LATERAL_DEVIATIONS, VERTICAL_DEVIATIONS, ROUNDED, MERGED = 1, 2, 4, 8, 16
ECHOES_APART, SHUFFLED = 1, 2


class Head:
    """A part, step 1: the first GRID stream."""

    def __init__(self, grid: Reader, model: Calibration, points: int) -> None:
        self.shape = grid.count(8, least=1), model.rows, grid.count(least=1)
        require(math.prod(self.shape) <= min(2**24, 65536 + 64 * points), "a grid has too many cells")
        self.flags, self.no_return_fill, self.time_source = grid.count(31), grid.count(3), grid.count(4)
        require(model.decimals or not self.flags & ROUNDED, "a part is rounded, but its model has no decimals")
        self.stride, self.centre = (
            (grid.real(), grid.real()) if self.flags & MERGED else (float(model.range_stride), 0.0)
        )
        self.lateral_step = grid.real() if self.flags & LATERAL_DEVIATIONS else 0.0
        self.vertical_step = grid.real() if self.flags & VERTICAL_DEVIATIONS else 0.0
        sizes = self.stride, self.centre, self.lateral_step, self.vertical_step
        require(self.stride >= 1e-9 and all(0 <= size <= 1e15 for size in sizes), "a part's steps are out of range")
        terms = [grid.real(1e3) for _ in range(6 * grid.count(2))] if self.time_source else []
        terms += [0.0] * (12 - len(terms))
        self.rate, self.start = terms[:6], terms[6:]
        self.tick = grid.real(1) if self.time_source == 4 else 0.0


def rising(part: Part, n: int) -> Array:
    grid = part.stream(GRID)
    first, usual = grid.integer(), grid.integer()
    return i32(np.cumsum(np.append(first, part.list(GRID, n - 1, narrow=True) + usual)))


# The order


def implied_order(model: Calibration, occupied: Array, echoes_apart: int) -> Array:
    layers, rows, columns = occupied.shape
    walk = []
    for group in np.split(np.array(model.sequence), np.cumsum(model.groups)[:-1]):
        if echoes_apart:
            row, layer = np.tile(group, layers), np.repeat(np.arange(layers), len(group))
        else:
            row, layer = np.repeat(group, layers), np.tile(np.arange(layers), len(group))
        firing = np.arange(columns)[:, None]
        walk.append(((layer * rows + row) * columns + (firing + model.staggers[row]) % columns).ravel())
    cells = np.concatenate(walk)
    return cells[occupied.flat[cells]]


def shuffled_order(implied: Array, lengths: Array, codes: Array) -> Array:
    remaining, cells = implied.tolist(), []

    def take(index: int) -> None:
        require(0 <= index < len(remaining), "the order names a cell that is not there")
        cells.append(remaining.pop(index))

    index = back = 0
    for length, code in zip(lengths.tolist(), codes.tolist()):
        jump = back if code == 0 else 0 if code == back else code
        back = (jump > 0) - jump
        index += jump
        take(index)
        for _ in range(abs(length)):
            index -= length < 0
            take(index)
    return np.array(cells)


def read_order(part: Part, model: Calibration, occupied: Array) -> Array:
    stream = part.stream(ORDER)
    flags, runs = stream.count(3), stream.count(part.points)
    implied = implied_order(model, occupied, flags & ECHOES_APART)
    lengths = part.list(ORDER, runs, narrow=True)
    kinds = np.select([lengths < 0, lengths == 0, lengths <= 5], [1, 0, 3], 2)
    jumps = part.list(ORDER, runs, kinds + 4 * np.append(0, kinds)[:-1], narrow=True)
    sizes = abs(lengths) + 1
    require(sizes.sum() == part.points, "the runs of the order do not add up to the part")
    if flags & SHUFFLED:
        return shuffled_order(implied, lengths, jumps)
    ranks = np.arange(part.points) + np.repeat(np.cumsum(jumps), sizes)
    require(np.array_equal(np.sort(ranks), np.arange(part.points)), "the order does not hold each rank once")
    return implied[ranks]


# Rounding to decimals


def round_to_decimals(part: Part, xyz: Array, decimals: float) -> Array:
    width = part.stream(ROUNDING).count(512, least=1) / 1024
    scaled = xyz * decimals
    nearest = np.rint(scaled)
    gap = 0.5 - abs(scaled - nearest)
    v = nearest / decimals
    doubtful = gap < width
    classes = whole(np.floor(gap[doubtful] * (4 / width)))
    other = np.copysign((np.rint(v * decimals) + np.where(scaled > nearest, 1, -1)) / decimals, v)
    entries = part.list(ROUNDING, len(classes), classes, narrow=True)
    v[doubtful] = np.where(entries != 0, other[doubtful], v[doubtful])
    return v


# Motion


def sweep_times(head: Head, sweep: Sweep, ticks: list[Array], row: Array, firing: Array, xyz: Array) -> Array:
    if head.time_source == 1:
        return atan2(xyz[1], xyz[0]) * (0.5 / math.pi)
    if head.time_source == 2:
        return abs(sweep.firings[firing] - sweep.firings[0]) / sweep.model.azimuth_steps
    if head.time_source == 3:
        return firing / len(sweep.firings)
    firing_ticks, row_ticks = ticks
    return (firing_ticks[firing] + row_ticks[row]) * head.tick


def move(head: Head, t: Array, xyz: Array) -> Array:
    x, y, z = xyz
    a, b, c, dx, dy, dz = (start + t * rate for start, rate in zip(head.start, head.rate))
    u = a * a + b * b + c * c
    f = series(u, [1, -1 / 6, 1 / 120, -1 / 5040])
    g = series(u, [0.5, -1 / 24, 1 / 720, -1 / 40320])
    cx, cy, cz = b * z - c * y, c * x - a * z, a * y - b * x
    x = (x + (f * cx + g * (b * cz - c * cy))) + dx
    y = (y + (f * cy + g * (c * cx - a * cz))) + dy
    z = (z + (f * cz + g * (a * cy - b * cx))) + dz
    return np.array([x, y, z])


def read_signs(part: Part, xyz: Array) -> Array:
    """A part, steps 7 and 11: the sign, as 1 or -1, that each coordinate has if its point is replaced."""
    signs = part.stream(ROUNDING).count(2**24 - 1)
    x, y, z = whole(np.signbit(xyz))
    octant = x + 2 * y + 4 * z
    return 1.0 - 2 * (signs >> (3 * octant + np.arange(3)[:, None]) & 1)


class Beams:
    def __init__(self, data: bytes) -> None:
        self.model = Calibration(data)

    def decode(self, part: Part) -> Layout:
        """A part, in its eleven steps."""
        model = self.model
        head = Head(part.stream(GRID), model, part.points)
        _, rows, columns = head.shape
        step = head.stride * model.unit
        sweep = Sweep(model, rising(part, columns), head.stride, head.centre)
        ticks = [rising(part, columns), rising(part, rows)] if head.time_source == 4 else []

        mask = part.mask(MASK, head.shape)
        occupied = np.ones_like(mask) if head.no_return_fill else mask
        require(np.count_nonzero(occupied) == part.points, "a grid's occupied cells are not the part's points")
        cells = read_order(part, model, occupied)

        rays = Rays(sweep, mask[0])
        ranges = part.ranges(mask, step, rays)
        azimuth_deviations, lateral, vertical = (
            part.departure(mask) if head.flags & flag else np.zeros_like(ranges)
            for flag in (AZIMUTH_DEVIATIONS, LATERAL_DEVIATIONS, VERTICAL_DEVIATIONS)
        )

        _, row, column = np.unravel_index(cells, head.shape)
        ranged, aside, lift = (
            mask.flat[cells],
            lateral.flat[cells] * head.lateral_step,
            vertical.flat[cells] * head.vertical_step,
        )
        xyz = sweep.cast(
            row, column, ranges.flat[cells], model.float32_rounding, azimuth_deviations.flat[cells], aside, lift, ranged
        )
        signs = read_signs(part, xyz) if head.no_return_fill else 1.0
        if head.flags & ROUNDED:
            xyz = round_to_decimals(part, xyz, model.decimals)
        if head.time_source:
            xyz = move(head, sweep_times(head, sweep, ticks, row, sweep.firing(row, column), xyz), xyz)
        if model.mount is not None:
            xyz = np.array([((m[0] * xyz[0] + m[1] * xyz[1]) + m[2] * xyz[2]) + m[3] for m in model.mount])
        if head.no_return_fill in (1, 2):
            xyz = np.where(ranged, xyz, np.copysign(0.0 if head.no_return_fill == 1 else np.nan, signs))

        row, column = np.indices((rows, columns))
        azimuths = (
            sweep.firings[sweep.firing(row, column)] + whole(np.floor(model.phase[row] + 0.5)) + azimuth_deviations
        )
        return Layout(occupied, mask, cells, ranges, step, xyz, model.staggers, azimuths % model.azimuth_steps, rays)
