"""Encodes one part. `../part.py` mirrors it, and both place their points with the same code."""

from dataclasses import replace

import numpy as np

from lpcm_core.contracts import Cloud, Placement, PlaneSink, Role
from lpcm_core.kit.lattice import sample_of
from lpcm_core.kit.moving import at_cells
from lpcm_core.kit.wire import Packer

from ..calibration import Calibration, cones_of
from ..head import Head, PartFlag
from ..motion import unmounted
from ..no_returns import NoReturnFill
from ..part import PartPlanes, cast_points, grid_of, place_points
from .cells import find_cells, organised_cells
from .decimals import write_rounding
from .firings import Key, is_organised
from .head import part_flags, write_head
from .labels import returns_of
from .locating import nearest_cones
from .measuring import Measurements, find_rows, measure
from .moved import MovedScan
from .no_returns import choose_fill, choose_signs
from .order import write_order
from .profile import EncoderProfile
from .quantising import choose_steps, quantise

LEAST_SHARE = 0.1  # of a cloud; a part with fewer points is not worth its grid
SHARE_SAMPLE = 2048


class Encoder:
    """A calibration with what it takes to find a scan's integers. It keeps no state from scan to scan."""

    def __init__(self, model: Calibration, profile: EncoderProfile, fitted_to: Cloud | None) -> None:
        self.profile = profile
        self._model = model
        self._fitted_share = 1.0 if fitted_to is None else self._share_on_rays(fitted_to)

    def describe(self) -> str:
        """Files store these words."""
        model, profile = self._model, self.profile
        facts = [f"{model.rows} lasers"]
        if model.range_stride:
            facts.append(f"ranges in {1000 * model.range_stride * model.range_unit:.3g} mm")
        facts.append(f"{model.azimuth_steps} azimuths" if profile.on_steps else "off its rays")
        if model.decimals:
            facts.append(f"rounded to {1000 / model.decimals:g} mm")
        if model.float32_rounding:
            facts.append("float32 recipe")
        if model.mount is not None:
            facts.append("mounted")
        if profile.time_source:
            facts.append("motion undone")
        return ", ".join(facts)

    def holds(self, cloud: Cloud) -> bool:
        """Whether about as many points lie on the rays as did in the scan of the fit."""
        kept = 0.75 + 0.2 * self._fitted_share  # a sensor that has only a part of its cloud has a part that varies
        return self._share_on_rays(cloud) >= kept * self._fitted_share > 0

    def write_part(self, cloud: Cloud, planes: PlaneSink) -> Placement | None:
        """Write the points that lie on the rays, or nothing if they are too few."""
        with np.errstate(all="ignore"):
            measurements = self._measure(cloud)
            if measurements is None:
                return None
            found = self._find_part(cloud, measurements)
            if found is None:
                return None
            return self._write(cloud, measurements, *found, planes)

    def _measure(self, cloud: Cloud) -> Measurements | None:
        """None if no point lies on a ray."""
        model, profile = self._model, self.profile
        if profile.keying.key == Key.INDEX and not is_organised(model, profile.keying, len(cloud)):
            profile = replace(profile, keying=replace(profile.keying, key=Key.AZIMUTH))
        if profile.time_source:
            return MovedScan(model, profile, cloud).measure()
        xyz = unmounted(cloud.xyz, model.mount)
        return measure(model, profile, xyz, find_rows(model, profile, xyz))

    def _find_part(self, cloud: Cloud, measurements: Measurements) -> tuple[PartPlanes, np.ndarray | None] | None:
        """The part's integers, and the indices of its points unless it takes all."""
        model, keying = self._model, self.profile.keying
        has_every_cell = is_organised(model, keying, len(cloud))  # then the points with no range have cells too
        rows, firings = measurements.rows, measurements.firings
        if has_every_cell:
            found = organised_cells(model, keying, len(cloud))
        else:
            found = find_cells(model, rows, firings.numbers, len(firings.azimuths))
        if found is None:
            return None
        cells, occupied = found
        count = np.count_nonzero(occupied)
        if count < LEAST_SHARE * len(cloud):
            return None

        fill = NoReturnFill.NONE
        if has_every_cell:
            fill = choose_fill(cloud.xyz.take(measurements.some_without_range, axis=1))

        steps = choose_steps(model, self.profile, measurements, cloud.bound)
        integers, ranges = quantise(model, self.profile, steps, measurements, cells, occupied, has_every_cell)
        flags = part_flags(model, integers, rounded=bool(model.decimals) and not steps.bound_m)
        head = Head(flags, integers, fill, measurements.motion)

        taken = None if count == len(cells) else np.flatnonzero(cells >= 0)
        return PartPlanes(head, integers, occupied, cells if taken is None else at_cells(cells, taken), ranges), taken

    def _write(
        self, cloud: Cloud, measurements: Measurements, part: PartPlanes, taken: np.ndarray | None, planes: PlaneSink
    ) -> Placement:
        """The numbered steps of spec/beams.md, "A part"."""
        model, head, integers = self._model, part.head, part.integers
        write_head(planes, head)  # steps 1 to 3: the grid, its firings and its mask
        write_order(planes, model, part.occupied, part.cells)  # step 4: which point each cell is
        planes.ranges(part.ranges, grid_of(model, integers))  # step 5
        for deviations in (integers.azimuth_deviations, integers.lateral_deviations, integers.vertical_deviations):
            if deviations is not None:
                planes.image(Role.DEPARTURE, deviations, integers.mask, centred=True)

        points = cast_points(model, part)  # step 6: from ranges to x, y, z
        signs = 0
        if head.no_return_fill:  # step 7: the signs of points with no return
            sample = measurements.some_without_range
            signs = choose_signs(cloud.xyz.take(sample, axis=1), points.take(sample, axis=1))
            planes.raw(Role.ROUNDING, Packer().count(signs))
        if PartFlag.ROUNDED in head.flags:  # step 8
            actual = measurements.measured if taken is None else measurements.measured.take(taken, axis=1)
            write_rounding(planes, points, actual, model.decimals)
        return replace(place_points(model, part, points, signs), taken=taken)  # steps 9 to 11: motion, mount and fill

    def _share_on_rays(self, cloud: Cloud) -> float:
        model, profile = self._model, self.profile
        with np.errstate(all="ignore"):
            if profile.time_source:
                return MovedScan(model, profile, cloud).share_on_rays()
            sample = unmounted(np.ascontiguousarray(sample_of(cloud.xyz, SHARE_SAMPLE)), model.mount)
            is_on_ray = nearest_cones(cones_of(model), sample, profile.reach_m) >= 0
            return float(is_on_ray.sum() / returns_of(sample).sum())
