"""A sensor whose rays recur is learned from its scans. The sensors are synthetic."""

import io
from dataclasses import replace

import numpy as np
import pytest

from lpcm_core.scans import Scan
from lpcm_tools.fixed_ray_simulator import FixedRays, simulate_fixed_rays
from lpcm_tools.summary import summarise
from samples import raw, read
from samples import written as written_scans

PLANAR = FixedRays(rows=1, columns=541, field_deg=(270, 0), no_return="zero")
SOLID_STATE = FixedRays(vector_bits=15, range_step_m=0.005)


def clouds(sensor, count=8):
    return [scan.points for scan in simulate_fixed_rays(count, sensor)]


def written(clouds, **options):
    return written_scans(map(Scan, clouds), **options)


def share_on_rays(blob):
    (track,) = summarise(io.BytesIO(blob)).tracks
    return sum(count for name, count in track.layouts.items() if name.startswith("ray-table")) / track.points


@pytest.mark.parametrize(
    "sensor", [PLANAR, replace(PLANAR, no_return="nan"), replace(PLANAR, no_return="dropped"), SOLID_STATE]
)
def test_rays_that_recur_are_stored_once(sensor):
    scans = clouds(sensor, 20)
    blob = written(scans)
    assert [raw(scan.points) for scan in read(blob)] == list(map(raw, scans))
    assert share_on_rays(blob) > 0.97
    assert len(blob) < 0.4 * len(written(scans, layout="sequence"))


@pytest.mark.parametrize("bound_m", [0.0001, 0.002, 0.05])
def test_an_error_bound_holds_and_saves(bound_m):
    scans = clouds(SOLID_STATE)
    blob = written(scans, max_error=bound_m)
    for before, after in zip(scans, read(blob), strict=True):
        assert np.linalg.norm(before.astype(float) - after.points, axis=1).max() <= bound_m
    assert len(blob) <= 1.01 * len(written(scans))


def test_copies_of_one_scan_teach_nothing():
    assert share_on_rays(written(clouds(PLANAR, 1) * 8)) == 0


def test_another_sensor_in_the_track_is_learned_anew():
    scans = clouds(PLANAR, 8) + clouds(replace(PLANAR, columns=300), 64)
    blob = written(scans)
    assert [raw(scan.points) for scan in read(blob)] == list(map(raw, scans))
    assert share_on_rays(blob) > 0.5


def test_odd_points_among_the_rays_come_back():
    scans = clouds(PLANAR)
    scans[3][5], scans[3][9], scans[4][:, 0], scans[5] = np.inf, [1e30, 0, -0.0], np.nan, scans[5][:0]
    assert [raw(scan.points) for scan in read(written(scans))] == list(map(raw, scans))
