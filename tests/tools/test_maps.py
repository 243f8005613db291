"""Maps, rasters, pictures and metrics, against cases with known answers."""

import io
import json
import math
from dataclasses import replace

import laspy
import numpy as np
import pytest
import tifffile
from matplotlib.image import imread
from scipy.spatial import KDTree

from lpcm_core import Reader, Scan
from lpcm_core.kit.poses import pose_of, transformed
from lpcm_tools.evaluation import renyi_entropy
from lpcm_tools.files.inputs import read_scans
from lpcm_tools.maps import Selection, world_scans
from lpcm_tools.maps.rasters import rasterise
from lpcm_tools.simulator import SimulatedSensor, Street, simulate_drive
from samples import SMALL, cloud, drive, save, written


def world(scans):
    return np.concatenate([transformed(scan.xyz(), scan.pose) for scan in scans])


def mapped(lpcm, scans, *options, name="map.npy"):
    lpcm("map", save("a.lpcm", written(scans, gop=2)), "-o", name, "--force", *options)
    return next(read_scans(name))


@pytest.mark.parametrize("suffix", ["npy", "ply", "pcd", "laz"])
@pytest.mark.parametrize("east", [0, 691000])
def test_a_map_is_within_a_tenth_of_a_millimetre(lpcm, suffix, east):
    scans = [replace(scan, pose=pose_of([0, 0, 0, 1], [east, 6 * east, 0]) @ scan.pose) for scan in drive(3)]
    found = mapped(lpcm, scans, name=f"map.{suffix}")
    assert np.linalg.norm(found.xyz() - world(scans), axis=1).max() < 1e-4
    assert suffix == "laz" or found.points.dtype["x"].itemsize == (8 if east else 4)


def test_queries_choose_scans_and_points(lpcm):
    assert len(mapped(lpcm, drive(4), "--frames", "1:3").points) == len(
        mapped(lpcm, drive(4), "--time", "0.1:0.2s").points
    )
    assert len(mapped(lpcm, drive(4), "--frames", "1:3").points) == len(world(drive(4)[1:3]))
    inside = (np.abs(world(drive(4))[:, :2]) <= 5).all(axis=1)
    np.testing.assert_allclose(mapped(lpcm, drive(4), "--bbox", "-5,-5,5,5").xyz(), world(drive(4))[inside], atol=1e-5)


def test_a_box_reads_only_the_gops_that_it_touches():
    scans = [Scan(cloud(), pose=pose_of([0, 0, 0, 1], [1000 * n, 0, 0])) for n in range(8)]
    reader = Reader(io.BytesIO(written(scans, gop=2)))
    assert [scan.pose[0, 3] for scan in world_scans(reader, Selection(bbox=(4000, 0, 4100, 100)))] == [4000, 5000]


def test_thinning_keeps_what_it_promises(lpcm):
    everything = world(drive(4))
    assert len(mapped(lpcm, drive(4), "--voxel", "50cm").points) == len(np.unique(np.floor(everything / 0.5), axis=0))
    tree = KDTree(mapped(lpcm, drive(4), "--min-distance", "30cm").xyz())
    assert tree.query(everything)[0].max() < 0.3001 and tree.query(tree.data, 2)[0][:, 1].min() > 0.2999
    assert len(mapped(lpcm, drive(4), "--share", "0.1").points) == pytest.approx(0.1 * len(everything), rel=0.1)


def test_scans_without_poses_are_never_piled_up(lpcm):
    scans = [replace(scan, pose=None) for scan in drive(3, SimulatedSensor())]
    assert "--poses" in lpcm("map", save("a.lpcm", written(scans)), "-o", "map.ply", status=1)
    expected = transformed(world(drive(3, SimulatedSensor())), np.linalg.inv(drive(3)[0].pose))
    assert np.abs(mapped(lpcm, scans, "--poses", "estimate").xyz() - expected).max() < 0.15


@pytest.mark.parametrize(("type", "unit", "start"), [("<f4", 1, 0), ("<u4", 1e9, 0), ("<f8", 1, 1.7e9)])
def test_deskewing_straightens_a_wall(lpcm, type, unit, start):
    times, scans = np.linspace(0, 0.099, 100), []
    for number in range(2):
        points = np.ones(100, [("x", "f4"), ("y", "f4"), ("z", "f4"), ("time", type)])
        points["x"], points["time"] = 20 - number - 10 * times, (times + bool(start) * (start + number / 10)) * unit
        scans.append(Scan(points, stamp_ns=17 * 10**17 + number * 10**8, pose=pose_of([0, 0, 0, 1], [number, 0, 0])))
    np.testing.assert_allclose(mapped(lpcm, scans, "--deskew").points["x"], 20, atol=1e-4)


def test_the_terrain_of_a_slope_with_boxes_is_within_5_cm(lpcm):
    save("a.lpcm", written(simulate_drive(10, SimulatedSensor(64, 1024, (2, -25)), Street(slope=0.08), speed=15)))
    lpcm("map", "a.lpcm", "-o", "map.laz", "--bbox", "-5,-8,20,8", "--dtm", "dtm.tif", "--chm", "chm.tif")
    with tifffile.TiffFile("dtm.tif") as file:
        terrain, tags = file.asarray(), file.pages[0].tags
        east = (
            tags["ModelTiepointTag"].value[3]
            + (np.arange(terrain.shape[1]) + 0.5) * tags["ModelPixelScaleTag"].value[0]
        )
        known = terrain != float(tags["GDAL_NODATA"].value)
    assert 0.6 < known.mean() < 1
    assert np.abs(terrain - 0.08 * east)[known].max() < 0.05
    assert 1 < tifffile.imread("chm.tif").max() < 5
    points = laspy.read("map.laz")
    assert np.mean((points.classification == 2) == (np.asarray(points.z - 0.08 * np.asarray(points.x)) < 0.05)) > 0.95


def test_rasters_have_north_up_and_no_data_where_no_point_is():
    points = np.array([(0.5, 0.5, 1), (0.6, 0.5, 4), (2.5, 1.5, 1)], [(axis, "f8") for axis in "xyz"])
    rasters = rasterise(points, np.array([True, False, True]), 1.0)
    np.testing.assert_array_equal(rasters.surface, [[np.nan, np.nan, 1], [4, np.nan, np.nan]])
    np.testing.assert_array_equal(rasters.canopy, [[np.nan, np.nan, 0], [3, np.nan, np.nan]])
    assert (rasters.west, rasters.north) == (0, 2)


@pytest.mark.parametrize("options", [[], ["--scan", "1"]])
def test_a_picture_shows_something(lpcm, options):
    lpcm("view", save("a.lpcm", written(drive(3, SMALL), preset="paper")), "-o", "a.png", "--caption", "$x_{", *options)
    assert len(np.unique(imread("a.png").reshape(-1, 4), axis=0)) > 100


def test_metrics_of_a_shifted_plane(lpcm):
    plane = np.column_stack([np.indices((20, 20)).reshape(2, -1).T + 1.0, np.zeros(400)])
    np.save("a.npy", plane)
    np.save("b.npy", plane + np.array([0.004, 0, 0.003]))
    found = json.loads(lpcm("eval", "a.npy", "b.npy", "--peak", "10m", "--json"))
    assert [found[name] for name in ("max_error", "rms_error", "symmetric_nearest")] == pytest.approx([0.005] * 3)
    assert [found["d1_psnr_db"], found["d2_psnr_db"]] == pytest.approx(
        [10 * math.log10(300 / error**2) for error in (0.005, 0.003)]
    )
    assert found["original_entropy"] == pytest.approx(math.log(400 * (4 * math.pi * 0.05**2) ** 1.5))
    assert "infinite" in lpcm("eval", "a.npy", "a.npy")


def test_points_that_share_a_place_each_count(lpcm):
    np.save("a.npy", np.array([[0.0, 0, 0]] * 3 + [[5, 0, 0]]))
    np.save("b.npy", np.array([[0.0, 0, 1]] * 3 + [[5, 0, 0]]))
    assert json.loads(lpcm("eval", "a.npy", "b.npy", "--json"))["symmetric_nearest"] == pytest.approx(0.75)


def test_the_entropy_of_a_gaussian_cloud():
    xyz = np.random.default_rng(0).normal(0, 1, (4000, 3))
    assert renyi_entropy(xyz, 0.3) == pytest.approx(1.5 * math.log(4 * math.pi * (1 + 0.3**2)), abs=0.06)
