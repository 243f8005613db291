"""sequence.md: the layout that cuts any cloud into rows."""

import numpy as np

from .arithmetic import Array, i32, read_lattice, require
from .planes import DEPARTURE, GRID, MASK, Layout, Part


class Tracker:
    """The tracker: a Kalman filter on the beam's direction along one row."""

    def __init__(self, jerk: float) -> None:
        self.jerk = jerk
        self.place, self.speed, self.turn = [0.0] * 3, [0.0] * 3, [0.0] * 3
        self.covariance = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)

    def advance(self) -> None:
        self.place = [place + speed for place, speed in zip(self.place, self.speed)]
        self.speed = [speed + turn for speed, turn in zip(self.speed, self.turn)]
        p00, p01, p02, p11, p12, p22 = self.covariance
        p00 = (p00 + 2 * p01) + p11
        p01 = (p01 + p02) + (p11 + p12)
        p02 = p02 + p12
        p11 = (p11 + 2 * p12) + p22
        p12 = p12 + p22
        p22 = p22 + self.jerk
        self.covariance = p00, p01, p02, p11, p12, p22

    def observe(self, point: list[int], size: float) -> None:
        seen = [value / size for value in point]
        error = [value - place for value, place in zip(seen, self.place)]
        p00, p01, p02, p11, p12, p22 = self.covariance
        noise = 0.1 / (size * size) + 16 * self.jerk
        total = p00 + noise
        if (error[0] * error[0] + error[1] * error[1]) + error[2] * error[2] < 100 * total:
            a, b, c = p00 / total, p01 / total, p02 / total
            self.place = [place + a * e for place, e in zip(self.place, error)]
            self.speed = [speed + b * e for speed, e in zip(self.speed, error)]
            self.turn = [turn + c * e for turn, e in zip(self.turn, error)]
            p22, p12, p11 = p22 - c * p02, p12 - b * p02, p11 - b * p01
            p02, p01, p00 = p02 - a * p02, p01 - a * p01, p00 - a * p00
            self.covariance = p00, p01, p02, p11, p12, p22
        else:
            self.place, self.turn = seen, [0.0] * 3
            self.speed = [speed if abs(speed) < 0.1 else 0.0 for speed in self.speed]
            self.covariance = noise, 0.0, 0.0, 1e-5, 0.0, 1e-9

    def next_point(self, size: int, face: int, first: int, second: int) -> list[int]:
        skips, code = divmod(face % 96, 6)
        for _ in range(skips + 1):
            self.advance()
        major = code >> 1
        point = [0, 0, 0]
        point[major] = i32(-size if code & 1 else size)
        for axis, departure in ((major + 1) % 3, first), ((major + 2) % 3, second):
            expected = round(size * self.place[axis]) if abs(self.place[axis]) < 2 else 0
            point[axis] = i32(expected + departure)
        if size != 0:
            self.observe(point, float(size))
        return point


def read_directions(part: Part, mask: Array, size: Array, stiffness: int) -> list[Array]:
    """X, Y and Z in mode 1."""
    face, first = part.departure(mask), part.departure(mask)
    planes = np.stack([size, face, first, part.departure(mask, [first])], axis=-1)
    points = np.zeros((*mask.shape, 3), np.int64)
    for row, line in enumerate(mask[0]):
        tracker = Tracker(2.0**-stiffness)
        for column in np.flatnonzero(line):
            points[0, row, column] = tracker.next_point(*planes[0, row, column].tolist())
    return list(np.moveaxis(points, -1, 0))


def read_axes(part: Part, mask: Array, x: Array) -> list[Array]:
    """X, Y and Z in mode 0."""
    y = part.image(DEPARTURE, mask, earlier=[x], narrow=True)
    return [x, y, part.image(DEPARTURE, mask, earlier=[x, y], narrow=True)]


def cut_into_rows(points: int, period: int, runs: int) -> tuple[Array, Array]:
    """The flat cell of each of so many points, and the flags of a grid in which those are set."""
    rows = period * runs
    require(1 <= rows <= 1024, "a grid must have from 1 to 1,024 rows")
    columns = -(-points // rows)
    run, within = np.divmod(np.arange(points), period * columns)
    cells = (run * period + within % period) * columns + within // period
    occupied = np.zeros((1, rows, columns), bool)
    occupied.flat[cells] = True
    return cells, occupied


def decode(part: Part) -> Layout:
    grid = part.stream(GRID)
    directions, period, runs, no_return_fill = grid.count(1), grid.count(), grid.count(), grid.count(2)
    origins = [grid.integer() for _ in range(3)]
    lattices = [read_lattice(grid) for _ in range(3)]
    stiffness = grid.count(63) if directions else 0

    cells, occupied = cut_into_rows(part.points, period, runs)
    mask = part.mask(MASK, occupied.shape) & occupied if no_return_fill else occupied
    step = lattices[0].multiplier / lattices[0].divisor

    ranges = part.ranges(mask, step)
    planes = read_directions(part, mask, ranges, stiffness) if directions else read_axes(part, mask, ranges)
    xyz = np.array(
        [lattice.at(plane.flat[cells] + float(origin)) for lattice, plane, origin in zip(lattices, planes, origins)]
    )
    xyz[:, ~mask.flat[cells]] = np.nan if no_return_fill == 2 else 0.0
    staggers = np.zeros(period * runs, np.int64)
    return Layout(occupied, mask, cells, ranges, step, xyz, staggers, np.zeros_like(ranges), None)
