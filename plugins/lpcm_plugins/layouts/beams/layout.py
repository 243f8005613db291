"""The `beams` plugin: what a part's streams hold, and in which order."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Self

import numpy as np

from lpcm_core import limits
from lpcm_core.contracts import Cloud, Grid, Placement, Role
from lpcm_core.errors import require
from lpcm_core.lattice import sample_of
from lpcm_core.pipeline.planes import PlaneReader, PlaneWriter, narrow
from lpcm_core.wire import Cursor, Packer

from .decimals import read_rounding, write_rounding
from .firings import Key, find_cells, organised
from .labels import returns_of
from .model import Model
from .motion import Clock, Motion, azimuth_turns, firing_moments, mounted
from .order import read_order, write_order
from .placing import Habits, Sighting, sight
from .quantising import choose_steps, quantise
from .rays import VOID_VALUES, Cells, Void, cast, cones_of, nearest_cones

TURNS, SIDES, LIFTS, ROUNDED, MERGED = 1, 2, 4, 8, 16  # the flags of a part's head
LEAST_SHARE = 0.1  # of a cloud; a part with fewer points is not worth its grid
HOLDING_SHARE = 0.98  # of the share of the fitted scan that lay on rays


class Beams:
    def __init__(self) -> None:
        self.data = b""

    def having(self, model: Model, habits: Habits | None = None) -> Self:
        fitted = type(self)()
        fitted.data = model.pack()
        fitted.model, fitted.habits = Model.unpack(fitted.data), habits
        return fitted

    model: Model
    habits: Habits | None

    def fit(self, cloud: Cloud) -> Iterator[Self]:
        from .fit.sensor import fit_sensor  # a decoder never needs it

        return (self.having(model, habits) for model, habits in fit_sensor(cloud))

    def restore(self, version: int, data: bytes) -> Self:
        return self.having(Model.unpack(data))

    def describe(self) -> str:
        model, habits = self.model, self.habits
        assert habits
        facts = [f"{model.rows} lasers"]
        facts += [f"ranges in {1000 * model.range_stride * model.range_unit:.3g} mm"] * bool(model.range_stride)
        facts += [f"{model.turn} azimuths"] * habits.on_steps + ["off its rays"] * (not habits.on_steps)
        facts += [f"rounded to {1000 / model.decimals:g} mm"] if model.decimals else []
        facts += ["float32 recipe"] * bool(model.recipe) + ["mounted"] * (model.mount is not None)
        return ", ".join(facts + ["motion undone"] * bool(habits.clock))

    def holds(self, cloud: Cloud) -> bool:
        model, habits = self.model, self.habits
        assert habits
        if habits.clock or model.mount is not None or habits.keying.key == Key.INDEX:
            sighting = sight(model, habits, cloud)
            if sighting is None:
                return False
            near = (sighting.rows >= 0) & (np.abs(sighting.located.lifts) <= habits.reach)
            return bool(near.sum() >= HOLDING_SHARE * (1 - habits.doubtful) * returns_of(cloud.xyz).sum())
        sample = np.ascontiguousarray(sample_of(cloud.xyz, 2048))
        near = nearest_cones(cones_of(model), sample, habits.reach) >= 0
        return bool(near.sum() >= HOLDING_SHARE * (1 - habits.doubtful) * returns_of(sample).sum())

    def split(self, cloud: Cloud, planes: PlaneWriter) -> Placement | None:
        model, habits = self.model, self.habits
        assert habits
        with np.errstate(all="ignore"):
            sighting = sight(model, habits, cloud)
            if sighting is None:
                return None
            is_organised = habits.keying.key == Key.INDEX and len(cloud) % model.rows == 0
            rows = organised(model, len(cloud))[0] if is_organised else sighting.rows
            placed = find_cells(model, rows, sighting.firings)
            if placed is None or np.count_nonzero(placed[1]) < LEAST_SHARE * len(cloud):
                return None
            return self._write(cloud, sighting, *placed, is_organised, planes)

    def _write(
        self,
        cloud: Cloud,
        sighting: Sighting,
        cells: np.ndarray,
        occupied: np.ndarray,
        is_organised: bool,
        planes: PlaneWriter,
    ) -> Placement:
        model, habits = self.model, self.habits
        assert habits
        mask, ranged, void = occupied, cells, Void.NONE
        if is_organised:
            ranged = np.where(sighting.rows < 0, np.int32(-1), cells)
            mask = np.zeros(occupied.size + 1, bool)
            mask[ranged] = True
            mask, void = mask[:-1].reshape(occupied.shape), _void_of(cloud, sighting.rows)
        steps = choose_steps(model, habits, sighting.located, cloud.bound)
        shared = habits.keying.key == Key.AZIMUTH and habits.keying.width == 1 and habits.on_steps
        scan, ranges = quantise(
            model, habits, steps, sighting.measured, sighting.located, sighting.firings, ranged, mask, void, shared
        )
        rounded = bool(model.decimals) and not steps.bound
        planes.raw(Role.GRID, _head(scan, sighting.motion, rounded, model))
        planes.list(Role.GRID, _steps_of(scan.firings))
        planes.mask(Role.MASK, mask)
        taken = None if np.count_nonzero(occupied) == len(cells) else np.flatnonzero(cells >= 0)
        cells = cells if taken is None else cells[taken]
        write_order(planes, model, occupied, cells)
        planes.ranges(ranges, self._grid(scan, sighting.motion))
        for plane in (scan.turns, scan.sides, scan.lifts):
            if plane is not None:
                planes.image(Role.DEPARTURE, plane, mask)
        actual = sighting.measured if taken is None or not rounded else sighting.measured.take(taken, axis=1)
        rounding = (lambda xyz: write_rounding(planes, xyz, actual, model.decimals)) if rounded else None
        return replace(self._placement(scan, ranges, cells, occupied, sighting.motion, rounding), taken=taken)

    def join(self, count: int, planes: PlaneReader) -> Placement:
        model, head = self.model, planes.raw(Role.GRID)
        shape = (head.count(limits.GRID_LAYERS), model.rows, head.count(limits.PART_CELLS))
        require(0 < np.prod(shape) <= limits.grid_cells(count), "a grid's size is out of range")
        flags, void, clock = head.count(31), Void(head.count(max(Void))), Clock(head.count(max(Clock)))
        first, usual = head.integers(2)
        stride, centre = _lengths(head, 2) if flags & MERGED else (model.range_stride, 0.0)
        side_step, lift_step = (_lengths(head, 1)[0] if flags & flag else 0.0 for flag in (SIDES, LIFTS))
        motion = Motion.unpack(clock, head) if clock else None
        steps = narrow(planes.list(Role.GRID, shape[2] - 1)) + np.int64(usual)
        firings = np.cumsum(np.concatenate([[first], steps])).astype(np.int32)
        mask = planes.mask(Role.MASK, shape)
        occupied = np.ones(shape, bool) if void else mask
        require(np.count_nonzero(occupied) == count, "a mask does not have a cell for each point")
        cells = read_order(planes, model, occupied)
        scan = Cells(mask, firings, stride, centre, void)
        ranges = planes.ranges(self._grid(scan, motion))
        turns, sides, lifts = (
            narrow(planes.image(Role.DEPARTURE, mask)) if flags & flag else None for flag in (TURNS, SIDES, LIFTS)
        )
        scan = replace(scan, turns=turns, sides=sides, lifts=lifts, side_step=side_step, lift_step=lift_step)
        require(model.decimals or not flags & ROUNDED, "a part is rounded, and its sensor has no decimals")
        rounding = (lambda xyz: read_rounding(planes, xyz, model.decimals)) if flags & ROUNDED else None
        with np.errstate(all="ignore"):
            return self._placement(scan, ranges, cells, occupied, motion, rounding)

    def _grid(self, scan: Cells, motion: Motion | None) -> Grid:
        return Grid(scan.mask, scan.stride * self.model.range_unit)

    def _placement(
        self,
        scan: Cells,
        ranges: np.ndarray,
        cells: np.ndarray,
        occupied: np.ndarray,
        motion: Motion | None,
        rounding: Callable[[np.ndarray], None] | None,
    ) -> Placement:
        model = self.model
        xyz = cast(model, scan, ranges).take(cells, axis=1)
        if rounding:
            rounding(xyz)
        if motion:
            xyz = motion.applied(xyz, _moments(model, scan, motion.clock, xyz, cells))
        if model.mount is not None:
            xyz = mounted(xyz, model.mount)
        if (motion or model.mount is not None) and scan.void not in (Void.NONE, Void.ORIGIN):
            xyz[:, ~scan.mask.take(cells)] = VOID_VALUES[scan.void]
        return Placement(cells, xyz, occupied, ranges, scan.turns, model.staggers)


def _moments(model: Model, scan: Cells, clock: Clock, xyz: np.ndarray, cells: np.ndarray) -> np.ndarray:
    if clock == Clock.POINT_AZIMUTH:
        return azimuth_turns(xyz)
    moments = firing_moments(clock, scan.firings, model.turn)
    return np.array([np.roll(moments, stagger) for stagger in model.staggers]).take(cells, mode="wrap")


def _void_of(cloud: Cloud, rows: np.ndarray) -> Void:
    voids = cloud.xyz[:, sample_of(np.flatnonzero(rows < 0), 64)]
    if np.isnan(voids).sum() > voids.size / 2:
        return Void.NEGATIVE_NAN if np.signbit(voids).mean() > 0.5 else Void.NAN
    if np.count_nonzero(voids) > voids.size / 2:
        return Void.ORIGIN
    return Void.SIGNED_ZERO if np.signbit(voids[voids == 0]).any() else Void.ZERO


def _usual_step(firings: np.ndarray) -> int:
    steps = sample_of(np.diff(firings), 64)
    return int(np.sort(steps)[len(steps) // 2]) if len(steps) else 0


def _steps_of(firings: np.ndarray) -> np.ndarray:
    return np.diff(firings) - np.int32(_usual_step(firings))


def _head(scan: Cells, motion: Motion | None, rounded: bool, model: Model) -> Packer:
    merged = (scan.stride, scan.centre) != (model.range_stride, 0)
    present = [plane is not None for plane in (scan.turns, scan.sides, scan.lifts)]
    flags = TURNS * present[0] | SIDES * present[1] | LIFTS * present[2] | ROUNDED * rounded | MERGED * merged
    head = Packer().count(len(scan.mask)).count(len(scan.firings)).count(flags).count(scan.void)
    head.count(motion.clock if motion else Clock.NONE).integers([scan.firings[0], _usual_step(scan.firings)])
    head.reals([scan.stride, scan.centre] * merged + [scan.side_step] * present[1] + [scan.lift_step] * present[2])
    if motion:
        motion.pack(head)
    return head


def _lengths(head: Cursor, count: int) -> list[float]:
    lengths = head.reals(count)
    require(all(0 <= length <= 1e15 for length in lengths), "a step is out of range")
    return lengths
