"""The rays of any spinning sensor are found, so that a scan costs little more than its ranges."""

import io
import pickle
import threading

import numpy as np
import pytest

import lpcm_core as lpcm
from lpcm_plugins.layouts.beams import lehmer
from lpcm_plugins.layouts.beams.encoder.locating import nearest_cones
from lpcm_plugins.layouts.beams.layout import Beams
from lpcm_tools.simulator import SimulatedSensor, Street, mount_of, simulate_scan
from lpcm_tools.summary import summarise
from samples import assert_exact, assert_within, cloud, drive, raw, read, written, xyz


def random_sensor(seed):
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    return SimulatedSensor(
        lasers=pick(8, 16, 24, 32, 40, 64, 128),
        firings=pick(900, 1024, 1800),
        elevations_deg=pick((15, -15), (10, -30), (2, -24)),
        range_step_m=pick(0.001, 0.002, 0.004, 0.005),
        spin=pick(1, -1),
        sweep=pick(1, 1, 0.75),
        uneven=pick(False, True),
        staggered=pick(False, True),
        echoes=pick(1, 1, 2),
        order=pick("firing", "interleaved", "laser"),
        no_return=pick("dropped", "zero", "nan"),
        ring=pick("absent", "true", "lying"),
        mount=pick((0,) * 6, (0,) * 6, (*random.uniform(-0.2, 0.2, 3), *random.uniform(-1.5, 1.5, 3))),
        seed=seed,
    )


def scan_of(sensor):
    return simulate_scan(sensor, Street(seed=sensor.seed), Street().pose(3, 8))


def bytes_of_ranges(sensor):
    """The range stream of the same scan from a sensor that hides nothing: organised, at the origin, with a ring."""
    plain = SimulatedSensor(**vars(sensor) | {"no_return": "nan", "order": "firing", "ring": "true", "mount": (0,) * 6})
    points = simulate_scan(plain, Street(seed=sensor.seed), Street().pose(3, 8) @ mount_of(sensor))
    track = summarise(io.BytesIO(lpcm.compress(points, 0.0004))).tracks[0]
    assert len(track.layouts) == 1 and f"{1000 * sensor.range_step_m:g} mm" in next(iter(track.layouts))
    return track.streams["range"]


@pytest.mark.parametrize("seed", range(24))
def test_a_random_sensor_costs_about_its_ranges(seed):
    points = scan_of(sensor := random_sensor(seed))
    assert_exact(points)
    assert_within(points, 0.0004)
    size = len(lpcm.compress(points, 0.0004, fields="x,y,z"))
    assert size < 1.25 * bytes_of_ranges(sensor) + 2500, sensor


def test_points_of_no_return_that_were_moved_with_the_cloud_cost_nothing():
    points = scan_of(SimulatedSensor(32, 1024, no_return="zero"))
    moved = points.copy()
    moved["x"] += 1.2
    moved["z"] += 1.9
    assert len(assert_within(moved, 0.002)) < 1.05 * len(lpcm.compress(points, 0.002))


def test_two_sensors_in_one_cloud_are_both_found():
    first, second = (
        SimulatedSensor(16, 900, ring="true"),
        SimulatedSensor(24, 1024, ring="true", mount=(0.1, 0, 0, 1, 0.5, 0.3)),
    )
    both = np.concatenate([scan_of(first), scan_of(second)])
    apart = sum(len(lpcm.compress(scan_of(sensor), 0.002)) for sensor in (first, second))
    assert len(assert_within(both, 0.002)) < 1.1 * apart


@pytest.mark.parametrize("time_source", ["azimuth", "field"])
def test_motion_compensation_is_undone(time_source):
    still = scan_of(SimulatedSensor(32, 1800, ring="true"))
    points = np.zeros(len(still), [*still.dtype.descr, ("t", "<f8")])
    points[list(still.dtype.names)] = still
    x, y, z = xyz(still).T
    turns = np.arctan2(y, x) / (2 * np.pi)
    moments = turns if time_source == "azimuth" else np.rint(-turns * 1800) % 1800 // 6 / 300
    yaw = 0.02 * moments
    points["x"], points["y"] = x * np.cos(yaw) - y * np.sin(yaw) + 0.9 * moments, x * np.sin(yaw) + y * np.cos(yaw)
    points["z"], points["t"] = z + 0.02 * moments, 1.7e9 + 0.1 * moments * (time_source == "field")
    assert len(lpcm.compress(points, 0.002, fields="x,y,z")) < 1.1 * len(lpcm.compress(still, 0.002, fields="x,y,z"))


def test_fields_that_repeat_the_geometry_are_nearly_free():
    base = scan_of(SimulatedSensor(32, 1024, ring="true", order="laser"))
    extra = [("range", "<u4"), ("azimuth", "<u2"), ("time", "<u8"), ("padding", "<u4")]
    points = np.zeros(len(base), base.dtype.descr + extra)
    points[list(base.dtype.names)] = base
    points["range"] = np.rint(1000 * np.linalg.norm(xyz(base), axis=1))
    points["azimuth"] = firing = np.rint(np.arctan2(-base["y"], base["x"]) * 512 / np.pi).astype(int) % 1024
    points["time"], points["padding"] = 10**18 + 97_656 * firing + 2304 * base["ring"].astype(int), 0xDEADBEEF
    assert len(assert_exact(points)) < len(lpcm.compress(base)) + 0.2 * len(points) / 8


def test_a_saved_fit_is_not_made_again(monkeypatch):
    first, second = (scan.points for scan in drive(2))
    sensor = pickle.loads(pickle.dumps(lpcm.fit_sensor(first)))
    size = len(lpcm.compress(second))
    monkeypatch.setattr(Beams, "fit", None)
    assert len(assert_exact(second, sensor=sensor)) < 1.1 * size


def test_a_fit_that_fails_is_seldom_tried_again(monkeypatch):
    tries = []
    monkeypatch.setattr(Beams, "fit", lambda *_: tries.append(1) or ())
    scans = [lpcm.Scan(cloud(5000, seed=seed)) for seed in range(64)]
    assert [raw(scan.points) for scan in read(written(scans, gop=2))] == [raw(scan.points) for scan in scans]
    assert 1 <= len(tries) <= 6


def test_a_bug_in_the_fit_gives_a_warning_and_loses_nothing(monkeypatch):
    monkeypatch.setattr("lpcm_plugins.layouts.beams.fit.sensor.find_lattices", lambda *_: [][0])
    with pytest.warns(RuntimeWarning, match="the sensor fit failed.*IndexError"):
        assert_exact(drive()[0].points)


@pytest.mark.parametrize("squash", [(1, 1, 0), (1, 0, 0), (0, 0, 1), (1e-30, 1e-30, 1), (1e30, 1e30, 1e30)])
def test_a_degenerate_cloud_makes_the_fit_give_up_with_no_warning(squash):
    assert_exact((xyz(drive()[0].points) * squash).astype("f4"))


def test_two_sensors_in_turn_cost_what_they_cost_apart(monkeypatch):
    first, second = drive(12), drive(12, SimulatedSensor(24, 600, elevations_deg=(12, -18), range_step_m=0.004))
    apart = len(written(first)) + len(written(second))
    fits, fit = [], Beams.fit
    monkeypatch.setattr(Beams, "fit", lambda self, cloud: fits.append(len(cloud)) or fit(self, cloud))
    in_turn = [each for pair in zip(first, second) for each in pair]
    blob = written(in_turn)
    assert len(fits) == 2
    assert len(blob) < 1.01 * apart
    assert [raw(each.points) for each in read(blob)] == [raw(each.points) for each in in_turn]


@pytest.mark.parametrize("workers", [1, 2])
def test_a_write_does_not_wait_for_the_fit(monkeypatch, workers):
    may_fit, fit = threading.Event(), Beams.fit
    monkeypatch.setattr(Beams, "fit", lambda self, cloud: fit(self, cloud) if may_fit.wait(30) else 1 / 0)
    with lpcm.Writer(file := io.BytesIO(), workers=workers, gop=4) as writer:
        for each in drive(6):
            writer.write_scan(each)
        may_fit.set()
    assert [raw(each.points) for each in read(file.getvalue())] == [raw(each.points) for each in drive(6)]


def test_a_point_within_reach_of_every_cone_takes_the_laser_that_is_due():
    slopes, lasers = np.linspace(0.2, -0.4, 8), np.arange(800) % 8
    radii = np.where((np.arange(800) > 20) & (np.arange(800) % 7 == 0), 1e-4, 10)
    xyz = np.array([radii, np.zeros(800), radii * slopes[lasers]])
    np.testing.assert_array_equal(nearest_cones(np.array([slopes, np.zeros(8)]), xyz, 1e-3), lasers)


@pytest.mark.parametrize("reach", [3, 200, 10_000])
def test_the_lehmer_code_counts_the_later_ranks_that_are_lower(reach):
    ranks = np.argsort(np.arange(5000) + np.random.default_rng(reach).uniform(0, reach, 5000)).astype(np.int32)
    lehmer.to_indices(code := ranks.copy())
    assert code.tolist() == [np.count_nonzero(ranks[i:] < rank) for i, rank in enumerate(ranks)]
    lehmer.to_ranks(code)
    np.testing.assert_array_equal(code, ranks)
