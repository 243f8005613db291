"""Pose files, as people save them, give the LiDAR's poses."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from lpcm_core import Reader
from lpcm_core.contracts import Dataset
from lpcm_core.registry import Plugin, registry
from samples import cloud, save

CAMERA_FROM_LIDAR = np.array([[0, -1, 0, 0.1], [0, 0, -1, -0.08], [1, 0, 0, -0.3], [0, 0, 0, 1.0]])
UTM = np.array([691000.123456, 4500000.654321, 100])


def pose(number):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = (
        Rotation.from_euler("zy", [0.1 * number, 0.02 * number]).as_matrix(),
        [number, 0.1 * number, 0],
    )
    return matrix


def line(numbers, digits=17):
    return " ".join(f"{number:.{digits}g}" for number in np.ravel(numbers)) + "\n"


def tum(number):
    return f"{1700000000 + number / 10:.1f} " + line(
        [*pose(number)[:3, 3] + UTM, *Rotation.from_matrix(pose(number)[:3, :3]).as_quat()]
    )


def stored(lpcm, *options, folder="scans", numbers=(0, 1, 2), status=0):
    for number in numbers:
        save(f"in/{folder}/{number:06}.bin", cloud())
    message = lpcm("encode", "in", "-o", "a.lpcm", *options, status=status)
    return message if status else Reader("a.lpcm").poses


def camera_poses():
    save(
        "in/poses.txt",
        "".join(line((CAMERA_FROM_LIDAR @ pose(n) @ np.linalg.inv(CAMERA_FROM_LIDAR))[:3]) for n in range(12)),
    )


def test_camera_poses_become_the_lidars_and_rows_are_picked_by_number(lpcm):
    camera_poses()
    save("in/calib.txt", f"P0: {line(np.ones(12))}Tr: {line(CAMERA_FROM_LIDAR[:3])}")
    np.testing.assert_allclose(stored(lpcm, folder="velodyne", numbers=(0, 9)), [pose(0), pose(9)], atol=1e-12)


@pytest.mark.parametrize("options", [[], ["--poses", "in/poses.txt"]])
def test_camera_poses_without_tr_are_not_used(lpcm, options):
    camera_poses()
    save("in/calib.txt", f"P0: {line(np.ones(12))}")
    save("in/velodyne/000000.bin", cloud())
    assert "Tr" in lpcm("encode", "in", "-o", "a.lpcm", *options)
    assert Reader("a.lpcm").poses == [None]


SAVINGS = {
    "clean": lambda text: text,
    "CRLF and a byte-order mark": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "tabs": lambda text: text.replace(" ", "\t"),
    "commas and a header": lambda text: "time,x,y,z,qx,qy,qz,qw\n" + text.replace(" ", ", "),
    "comments and blank lines": lambda text: "# a comment\n\n" + text.replace("\n", "  \n\n"),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_tum_poses_are_matched_by_time(lpcm, saving):
    save("in/times.txt", SAVINGS[saving]("1700000000.2\n1700000000.25\n1700000000.7\n"))
    poses = stored(lpcm, "--poses", save("path.tum", SAVINGS[saving]("".join(map(tum, range(9))))))
    np.testing.assert_allclose(
        [each[:3, 3] - UTM for each in poses], [[2, 0.2, 0], [2.5, 0.25, 0], [7, 0.7, 0]], atol=1e-8
    )
    np.testing.assert_allclose(poses[1][:3, :3], pose(2.5)[:3, :3], atol=1e-3)
    assert Reader("a.lpcm").stamps_ns[1] == 1700000000_250000000


@pytest.mark.parametrize("saving", SAVINGS)
def test_rotations_of_six_digits_are_made_orthonormal(lpcm, saving):
    save("in/poses.txt", SAVINGS[saving]("".join(line(pose(n)[:3], 6) for n in range(3))))
    rotation = stored(lpcm)[2][:3, :3]
    np.testing.assert_allclose(rotation @ rotation.T, np.eye(3), atol=1e-14)
    np.testing.assert_allclose(rotation, pose(2)[:3, :3], atol=1e-5)


@pytest.mark.parametrize(
    "last", ["", line(pose(1)[:3] * np.nan), line(2 * pose(1)[:3]), line(np.diag([1, 1, -1, 1])[:3]), "1 2 3\n"]
)
def test_a_bad_pose_is_named_by_its_line(lpcm, last):
    save("in/poses.txt", 2 * line(pose(0)[:3]) + last)
    assert f"line {3 if last else 2}" in stored(lpcm, status=1)
    assert stored(lpcm, "--poses", "none") == [None] * 3


def test_oxts_give_east_north_up_at_the_lidar(lpcm):
    save("in/calib_imu_to_velo.txt", "calib_time: 25-May-2012 16:47:16\nR: 1 0 0 0 1 0 0 0 1\nT: -1 0 0\n")
    for number in range(2):
        save(f"in/drive/oxts/data/{number:06}.txt", line([49 + 1e-4 * number, 8, 100, 0, 0, np.pi / 2, 0, 0]))
    poses = stored(lpcm, folder="drive/velodyne_points/data", numbers=(0, 1))
    np.testing.assert_allclose([each[:3, 3] for each in poses], [[0, 1, 0], [0, 12.132, 0]], atol=1e-3)


@pytest.mark.parametrize("name", ["out.txt", "out.tum"])
def test_poses_go_out_as_they_came_in(lpcm, name):
    save("in/poses.txt", "".join(line(pose(n)[:3]) for n in range(3)))
    save("in/times.txt", "0\n0.1\n0.2\n")
    stored(lpcm)
    lpcm("poses", "a.lpcm", "-o", name)
    lpcm("encode", "in", "-o", "b.lpcm", "--poses", name)
    np.testing.assert_allclose(Reader("b.lpcm").poses, [pose(n) for n in range(3)], atol=1e-14)
    assert np.loadtxt(name).shape == (3, 8 if name == "out.tum" else 12)


def test_a_third_partys_data_set_gives_stamps_and_poses_and_is_not_needed_to_decode(lpcm, offer):
    class Named(Dataset):
        """A scan is called SECONDS_at_METRES.bin."""

        def stamps(self, scans):
            return [int(scan.stem.split("_at_")[0]) * 10**9 for scan in scans]

        def poses(self, scans):
            return [np.eye(4) + np.eye(4, k=3) * int(scan.stem.split("_at_")[1]) for scan in scans]

    module = offer(Plugin("dataset", "named", Named))
    save("in/5_at_20.bin", cloud().tobytes())
    save("in/6_at_31.bin", cloud().tobytes())
    lpcm("encode", "in", "-o", "a.lpcm")
    registry().manager.unregister(module)
    with Reader("a.lpcm") as reader:
        assert [(scan.stamp_ns, scan.pose[0, 3]) for scan in reader] == [(5 * 10**9, 20), (6 * 10**9, 31)]
