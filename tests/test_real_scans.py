"""Real scans, from the folder that LPCM_DATA names."""

import io
from pathlib import Path

import laspy
import numpy as np
import pytest
from pypcd4 import PointCloud
from scipy.spatial.transform import Rotation

from lpcm_core import Reader, compress
from lpcm_core.kit.poses import transformed
from lpcm_tools.files.inputs import read_scans
from lpcm_tools.listing import list_paths
from lpcm_tools.odometry import with_estimated_poses
from recordings import contents
from samples import files, raw, written

# Whole-file bits a point, lossless with every field, that each set stays under. None has over 1.5% to spare.
SIZES = {
    "kitti-city": {"fast": 11.9, "best": 11.16},
    "kitti-pcd": {"fast": 11.37, "best": 10.19},
    "semantickitti/sequences/00": {"fast": 14.44, "best": 13.45},
    "hesai64": {"fast": 22.5, "best": 21.72},
    "hesai40-dual": {"fast": 4.44, "best": 4.44},
    "vlp16": {"fast": 15.28, "best": 15.28},
    "hdl32": {"fast": 7.48, "best": 7.48},
    "robosense32": {"fast": 10.25, "best": 10.25},
    "ouster128-bag": {"fast": 14.47, "best": 13.73},
    "ouster64-mcap": {"fast": 12.64, "best": 12.64},
    "ouster64-keyframes": {"fast": 8.14, "best": 7.83},
    "nuscenes": {"fast": 52.75, "best": 52.75},
    "argoverse": {"fast": 47.1, "best": 46.7},
    "e1": {"fast": 14.7, "best": 14.7},
    "livox": {"fast": 10.88, "best": 10.88},
}


def values(path):
    """What a file that is compressed inside holds, by public readers."""
    head = path.read_bytes()[:2000]
    if path.suffix == ".pcd":
        assert b"DATA binary_compressed" in head
        return head.partition(b"\nDATA")[0], raw(PointCloud.from_path(path).pc_data)
    if path.suffix == ".laz":
        cloud = laspy.read(path)
        records = [*cloud.vlrs, *(cloud.evlrs or [])]
        return (
            head[:227],
            raw(cloud.points.array),
            [vlr.record_data_bytes() for vlr in records if vlr.user_id != "copc"],
        )
    return contents(path)


def assert_restored(lpcm, source):
    lpcm("encode", source, "-o", "a.lpcm", "--force")
    lpcm("decode", "a.lpcm", "-o", out := Path(f"out-{source.name}"))
    before = files(source) if source.is_dir() else {source.name: source.read_bytes()}
    after = files(out)
    assert before.keys() == after.keys()
    exact = {listed.path: listed.exact for listed in list_paths("a.lpcm")}
    for name in (name for name in before if before[name] != after[name]):
        assert not exact[name]
        assert values((source if source.is_dir() else source.parent) / name) == values(out / name), name


@pytest.mark.parametrize("name", SIZES)
def test_a_set_comes_back(lpcm, data, name):
    assert_restored(lpcm, data / name)


@pytest.mark.parametrize("preset", ["fast", "best"])
@pytest.mark.parametrize("name", SIZES)
def test_a_set_is_small(lpcm, data, name, preset):
    lpcm("encode", data / name, "-o", "scans.lpcm", "--scans-only", "--preset", preset)
    points = sum(np.isfinite(scan.xyz()).all(axis=1).sum() for scan in read_scans("scans.lpcm"))
    bits = 8 * Path("scans.lpcm").stat().st_size / points
    assert bits < SIZES[name][preset]
    assert bits > SIZES[name][preset] / 1.015, "it has shrunk: lower its guard"


@pytest.mark.parametrize("name", ["kitti-road", "hesai40-dual", "robosense32", "ouster64-mcap", "ouster64-keyframes"])
def test_a_scan_in_the_vehicles_frame_costs_no_more(data, name):
    xyz = next(read_scans(data / name, poses="none")).xyz()
    mounted = Rotation.from_rotvec([0.05, 0.3, -0.7]).apply(xyz) + np.array([2, 0.5, 1.2])
    assert len(compress(mounted.astype("f4"), 0.002)) < 1.05 * len(compress(xyz.astype("f4"), 0.002))


@pytest.mark.parametrize("format", ["las", "pcd", "ply"])
def test_other_tools_files_come_back(lpcm, data, format):
    for path in sorted((data / "formats" / format).iterdir()):
        if not path.stat().st_size:
            assert "empty" in lpcm("encode", path, "-o", "none.lpcm", "--force")
        assert_restored(lpcm, path)
        if format == "las" and len(cloud := laspy.read(path)) >= 10_000:
            cloud.write(file := io.BytesIO(), do_compress=True)
            assert Path("a.lpcm").stat().st_size <= len(file.getvalue()), path.name


def test_copc_is_kept_whole_unless_only_scans_are_asked_for(lpcm, data):
    path = next((data / "formats/las").glob("*.copc.laz"))
    for name, options in (("whole", []), ("points", ["--scans-only"])):
        lpcm("encode", path, "-o", f"{name}.lpcm", *options)
        lpcm("decode", f"{name}.lpcm", "-o", name)
    assert files("whole") == {path.name: path.read_bytes()}
    assert raw((plain := laspy.read(Path("points", path.name))).points.array) == raw(laspy.read(path).points.array)
    assert not plain.vlrs.get_by_id("copc")


def test_the_map_is_the_one_that_poses_and_tr_give(lpcm, data):
    folder = data / "semantickitti/sequences/00"
    lpcm("encode", folder, "-o", "a.lpcm")
    lpcm("map", "a.lpcm", "-o", "map.npy")
    square = lambda numbers: np.vstack([np.reshape(numbers, (3, 4)), [0, 0, 0, 1]])  # noqa: E731
    tr, poses = (
        square(np.array((folder / "calib.txt").read_text().split("Tr:")[1].split(), float)),
        np.loadtxt(folder / "poses.txt"),
    )
    scans = {
        int(path.stem): np.fromfile(path, "f4").reshape(-1, 4)[:, :3] for path in sorted(folder.glob("velodyne/*"))
    }
    expected = np.concatenate([transformed(xyz, np.linalg.inv(tr) @ square(poses[n]) @ tr) for n, xyz in scans.items()])
    assert np.linalg.norm(next(read_scans("map.npy")).xyz() - expected, axis=1).max() < 1e-4


def test_odometry_agrees_with_oxts(data):
    scans = list(read_scans(data / "kitti-city"))
    given, found = (np.array([scan.pose for scan in each]) for each in (scans, with_estimated_poses(scans)))
    first, second = (poses[:, :3, 3] - poses[:, :3, 3].mean(axis=0) for poses in (given, found))
    u, _, v = np.linalg.svd(second.T @ first)
    assert np.sqrt(((second @ u @ v - first) ** 2).sum(axis=1).mean()) < 0.2
    steps = [(np.linalg.inv(poses[:-1]) @ poses[1:])[:, :3, 3] for poses in (given, found)]
    assert np.median(np.linalg.norm(steps[0] - steps[1], axis=1)) < 0.1  # of steps of 1.1 m


@pytest.mark.parametrize("name", ["vlp16", "hdl32", "argoverse", "hesai40-dual", "ouster64-mcap"])
def test_best_gains_on_sensors_that_it_never_saw(data, name):
    scans = list(read_scans(data / name))
    blobs = (
        written(scans, max_error=0.002, fields="x,y,z"),
        written(scans, "best", 0.002, fields="x,y,z", coder="neural"),
    )
    fast, best = (np.ptp(Reader(io.BytesIO(blob)).archive.index.gops[["offset", "end"]].tolist()) for blob in blobs)
    assert best < 0.95 * fast


def test_a_nuscenes_scan_under_another_name_is_not_taken_for_kitti(data, lpcm):
    Path("five.bin").write_bytes(next((data / "nuscenes").rglob("*.pcd.bin")).read_bytes())
    assert "5 floats a point" in lpcm("encode", "five.bin", "-o", "a.lpcm", "--max-error", "2mm", "--strict", status=1)
