"""Planes and spheres: fitted to points, stored as integers, and met by a grid's rays (spec/predictors.md).

Points are (3, N) metres in the sensor's frame.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from lpcm_core.contracts import HOLE, Grid
from lpcm_core.errors import require
from lpcm_core.kit.wire import Cursor, Packer

PLANE_UNIT = 2.0**-13  # of the n in n . p = 1
SPHERE_UNIT_M = 2.0**-6
LONG_RANGE = 1 << 12  # steps, for a ray's direction
FITTING_ROUNDS = 4


class Form(IntEnum):
    PLANE = 0
    NEAR_SIDE = 1  # of a sphere
    FAR_SIDE = 2


@dataclass(frozen=True, eq=False)
class Lines:
    """Rays, as (3, N) arrays: each one's point at range 0, and its move for each step of range."""

    starts: np.ndarray
    moves: np.ndarray

    @classmethod
    def of(cls, grid: Grid) -> Lines:
        assert grid.rays
        shape = grid.mask.shape[1:]
        starts = grid.rays.points(np.zeros(shape, np.int32)).reshape(3, -1)
        ends = grid.rays.points(np.full(shape, LONG_RANGE, np.int32)).reshape(3, -1)
        return cls(starts, (ends - starts) / LONG_RANGE)

    def at(self, cells: np.ndarray) -> Lines:
        return Lines(self.starts[:, cells], self.moves[:, cells])


@dataclass(frozen=True)
class Surface:
    form: Form
    numbers: tuple[int, ...]  # a plane's n; or a sphere's centre and radius

    def pack(self) -> Packer:
        return Packer().integers([self.form, *self.numbers])

    @classmethod
    def unpack(cls, cursor: Cursor) -> Surface:
        form = cursor.integer()
        numbers = cursor.integers(3 if form == Form.PLANE else 4)
        require(form in Form and max(map(abs, numbers)) < 1 << 31, "a surface is out of range")
        return cls(Form(form), tuple(numbers))

    def ranges(self, lines: Lines) -> np.ndarray:
        """The int32 range at which each ray meets the surface, or HOLE."""
        with np.errstate(all="ignore"):
            ranges = self._meet_plane(lines) if self.form == Form.PLANE else self._meet_sphere(lines)
            return np.where((ranges > 0) & (ranges < 2**30), np.rint(ranges), HOLE).astype(np.int32)

    def _meet_plane(self, lines: Lines) -> np.ndarray:
        normal = np.array(self.numbers) * PLANE_UNIT
        return (1 - _dot(normal, lines.starts)) / _dot(normal, lines.moves)

    def _meet_sphere(self, lines: Lines) -> np.ndarray:
        """A root of a r^2 + 2 b r + c = 0. It is NaN for a ray that misses."""
        centre = np.array(self.numbers[:3])[:, None] * SPHERE_UNIT_M
        radius = self.numbers[3] * SPHERE_UNIT_M
        from_centre = lines.starts - centre
        a = _dot(lines.moves, lines.moves)
        b = _dot(from_centre, lines.moves)
        c = _dot(from_centre, from_centre) - radius * radius
        root = np.sqrt(b * b - a * c)
        return ((root if self.form == Form.FAR_SIDE else -root) - b) / a


def fit_plane(xyz: np.ndarray) -> Surface:
    normal = _robust_terms(xyz)
    return Surface(Form.PLANE, tuple(np.rint(normal / PLANE_UNIT).clip(-1e9, 1e9).astype(int).tolist()))


def fit_sphere(xyz: np.ndarray) -> Surface:
    """n . p + k p . p = 1 is a sphere around -n / 2k, and is linear in n and k."""
    terms = _robust_terms(np.vstack([xyz, _dot(xyz, xyz)]))
    centre = (-terms[:3] / (2 * terms[3] + 1e-30)).clip(-1e5, 1e5)
    radius = np.median(np.linalg.norm(xyz - centre[:, None], axis=0))
    middle = np.median(xyz, axis=1)
    faces_sensor = (middle - centre) @ middle < 0
    numbers = np.rint(np.append(centre, radius) / SPHERE_UNIT_M).astype(int)
    return Surface(Form.NEAR_SIDE if faces_sensor else Form.FAR_SIDE, tuple(numbers.tolist()))


def _robust_terms(columns: np.ndarray) -> np.ndarray:
    """Solve terms @ columns = 1 by least squares, again and again with less weight on the points that fit badly."""
    weights = np.ones(columns.shape[1])
    ridge = 1e-9 * np.eye(len(columns))
    for _ in range(FITTING_ROUNDS):
        weighted = columns * weights
        terms = np.linalg.solve(weighted @ columns.T + ridge, weighted.sum(axis=1))
        errors = np.abs(terms @ columns - 1)
        relative = errors / (2 * np.median(errors) + 1e-9)
        weights = 1 / (1 + relative**2) ** 2  # Geman and McClure's
    return terms


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """In a fixed order, which `@` does not promise."""
    return (first[0] * second[0] + first[1] * second[1]) + first[2] * second[2]
