"""Scan files as users have them go in with no flags and come back."""

import io
import json
import struct

import laspy
import lzf
import numpy as np
import pytest
from plyfile import PlyData
from pypcd4 import PointCloud

from lpcm_core import Reader
from lpcm_tools.files.inputs import read_scans
from samples import cloud, drive, files, raw, save, xyz
from scan_files import FACES, las, pcd, ply


def round_trip(lpcm, name, content, *options):
    lpcm("encode", save(f"in/{name}", content), "-o", "a.lpcm", *options)
    lpcm("decode", "a.lpcm", "-o", "out")
    return files("out")[name]


FLOATS = np.arange(1, 7, dtype="<f4").tobytes()
TEXT_PLY = ply({"vertex": cloud(5)}, text=True)
BYTE_FOR_BYTE = {
    "padding.pcd": pcd(bytes(range(40)), "x _ y _ z _", "4 1 4 1 4 1", "F U F U F U", "1 4 1 0 1 4"),
    "no grid.pcd": pcd(FLOATS, grid=(0, 0)),
    "tail.pcd": pcd(FLOATS + bytes(4000)),
    "one.PCD": pcd(FLOATS[:12], points=1),
    "big.ply": ply({"vertex": cloud()}, byte_order=">"),
    "doubles.ply": ply({"vertex": cloud(9, [(axis, "f8") for axis in "xyz"])}, comments=["made for a test"]),
    "faces.ply": ply({"camera": cloud(1), "vertex": cloud(), "face": FACES}),
    "all.las": las(),
    "kitti.bin": cloud().tobytes(),
    "sweep.pcd.bin": np.arange(35, dtype="f4").tobytes(),
    "empty.bin": b"",
}


@pytest.mark.parametrize("name", BYTE_FOR_BYTE)
def test_binary_files_come_back_byte_for_byte(lpcm, name):
    assert round_trip(lpcm, name, BYTE_FOR_BYTE[name]) == BYTE_FOR_BYTE[name]
    assert not Reader("a.lpcm").attachments


def test_compressed_pcd_with_a_count_keeps_each_value_in_its_place(lpcm):
    columns = np.arange(1, 13, dtype="<f4").tobytes()
    body = struct.pack("<II", len(squeezed := lzf.compress(columns, 100)), 48) + squeezed
    content = pcd(body, "x y z n", "4 4 4 4", "F F F F", "1 1 1 3", data="binary_compressed")
    assert round_trip(lpcm, "a.pcd", content) == content
    assert Reader("a.lpcm")[0].points["n"].tolist() == [[7, 8, 9], [10, 11, 12]]


def test_a_packed_colour_in_text_keeps_its_bits(lpcm):
    content = pcd(b"1 2 3 4284111451\n4 5 6 255\n", "x y z rgb", "4 4 4 4", "F F F F", "1 1 1 1", data="ascii")
    assert round_trip(lpcm, "a.pcd", content) == content
    assert Reader("a.lpcm")[0].points["rgb"].tolist() == [4284111451, 255]


@pytest.mark.parametrize("name", ["a.PCD", "a.Ply"])
def test_text_as_people_save_it_reads_as_the_clean_file(lpcm, name):
    rows = b"0.1 nan 3e-5\n4 5 -inf\n"
    head = b"ply\nformat ascii 1.0\ncomment hi\nelement vertex 2\n" + b"".join(
        b"property float %c\n" % a for a in b"xyz"
    )
    clean = b"# a comment\n" + pcd(rows, data="ascii") if name == "a.PCD" else head + b"end_header\n" + rows
    restored = round_trip(
        lpcm, name, b"\xef\xbb\xbf" + clean.replace(b"\n", b" \r\n").replace(b"4 5", b"4\t5") + b"\r\n\r\n"
    )
    expected = np.array([[0.1, np.nan, 3e-5], [4, 5, -np.inf]], "f4").tobytes()
    assert raw(Reader("a.lpcm")[0].points) == raw(next(read_scans(save(name, restored))).points) == expected


def test_laz_comes_back_with_every_record(lpcm):
    before, after = (laspy.read(io.BytesIO(content)) for content in (las(True), round_trip(lpcm, "a.laz", las(True))))
    assert raw(before.points.array) == raw(after.points.array)
    assert after.evlrs[0].record_data == b"tail bytes"
    assert [vlr.record_data_bytes() for vlr in before.vlrs] == [vlr.record_data_bytes() for vlr in after.vlrs]


def test_the_bound_on_las_is_in_metres(lpcm):
    before, after = (
        laspy.read(io.BytesIO(content)) for content in (las(), round_trip(lpcm, "a.las", las(), "--max-error", "5cm"))
    )
    assert 0.01 < np.linalg.norm(before.xyz - after.xyz, axis=1).max() <= 0.05


def test_reordering_refuses_to_break_faces(lpcm):
    assert "face" in lpcm("encode", save("a.ply", BYTE_FOR_BYTE["faces.ply"]), "-o", "a.lpcm", "--reorder", status=1)


@pytest.mark.parametrize("count", [2001, 2000])
def test_other_records_need_their_fields_stated(lpcm, count):
    points = np.column_stack(
        [xyz(drive()[0].points[:count]), np.full(count, 0.001), np.arange(count) % 16 * 1e3]
    ).astype("f4")
    assert "--bin-fields" in lpcm("encode", save("b.bin", points), "-o", "a.lpcm", "--strict", status=1)
    assert round_trip(lpcm, "a.bin", points, "--bin-fields", "x,y,z,a,b") == points.tobytes()


@pytest.mark.parametrize("name", ["tail.pcd", "big.ply", "all.las", "all.laz", "text.ply", "kitti.bin"])
@pytest.mark.parametrize("size", [0, 203, -25])
def test_a_cut_file_is_named_and_kept_unless_strict(lpcm, tmp_path, name, size):
    whole = (BYTE_FOR_BYTE | {"tail.pcd": pcd(FLOATS * 9, points=18), "all.laz": las(True), "text.ply": TEXT_PLY})[name]
    save(f"in/1{name}", whole)
    save(
        f"in/2{name}",
        whole[: 7 if (name, size) == ("kitti.bin", 0) else -99 if size < 0 and name != "kitti.bin" else size],
    )
    message = lpcm("encode", "in", "-o", "new/a.lpcm", "--strict", status=1)
    assert f"2{name}" in message
    assert message.count("\n") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
    assert lpcm("encode", "in", "-o", "a.lpcm").count(f"2{name}") == 1
    lpcm("decode", "a.lpcm", "-o", "out")
    assert files("out") == files("in")
    assert len(Reader("a.lpcm")) == 1


def test_a_tree_comes_back_whole_with_its_scans_in_natural_order(lpcm, tmp_path):
    for name in ("10.pcd", "2.pcd", "café au lait.pcd"):
        save(f"in/left/{name}", pcd(FLOATS))
    for name in (".DS_Store", "left/._1.pcd", "left/README", "not\udcffutf8"):
        save(f"in/{name}", b"other")
    save("in/right/0.bin", cloud())
    save("in/right/1.ply", TEXT_PLY[:0] + BYTE_FOR_BYTE["big.ply"])
    np.save("in/poses.npy", np.zeros((7, 4, 4)))
    (tmp_path / "in/empty/folder").mkdir(parents=True)
    assert "5 scans" in lpcm("encode", "in", "-o", "a.lpcm")
    lpcm("decode", "a.lpcm", "-o", "out")
    assert files("out") == files("in")
    assert Reader("a.lpcm", track="left").names == ["left/2.pcd", "left/10.pcd", "left/café au lait.pcd"]
    assert len(json.loads(lpcm("info", "a.lpcm", "--json"))["tracks"]) == 3
    lpcm("decode", "a.lpcm", "-o", "npy", "--format", "npy", "--track", "left", "--frames", "1:")
    assert sorted(files("npy")) == ["left", "left/000001.npy", "left/000002.npy"]


@pytest.mark.parametrize("options", [[], ["--reorder"], ["--max-error", "1cm"]])
def test_labels_stay_with_their_points(lpcm, options):
    points = cloud(6000)
    save("in/velodyne/000000.bin", points)
    save("in/labels/000000.label", points["intensity"].view("<u4").copy())
    lpcm("encode", "in", "-o", "a.lpcm", *options)
    lpcm("decode", "a.lpcm", "-o", "out")
    assert np.array_equal(
        np.fromfile("out/velodyne/000000.bin", "<u4")[3::4], np.fromfile("out/labels/000000.label", "<u4")
    )
    assert (files("out") == files("in")) == (not options)
    assert Reader("a.lpcm", fields=["label"])[0].points.dtype.names == ("x", "y", "z", "label")


@pytest.mark.parametrize("format", ["npy", "pcd", "ply", "bin", "las", "laz", "bag", "mcap"])
def test_a_conversion_keeps_every_value(lpcm, format):
    points = np.round(cloud().view("f4").astype("f8"), 3).astype("f4").view(cloud().dtype)
    lpcm("encode", save("in/7.bin", points), "-o", "a.lpcm")
    lpcm("decode", "a.lpcm", "-o", "out", "--format", format)
    back = next(read_scans("out"))
    assert np.array_equal(back.xyz().astype("f4"), xyz(points))
    assert np.array_equal(back.points["source_intensity" if format[:2] == "la" else "intensity"], points["intensity"])
    if format == "las":
        assert np.array_equal(laspy.read("out/7.las").intensity, np.rint(points["intensity"].astype("f8") * 65535))
    if format == "pcd":
        assert raw(PointCloud.from_path("out/7.pcd").pc_data) == raw(points)


def test_a_conversion_that_would_lose_something_stops(lpcm, tmp_path):
    lpcm("encode", save("a.las", las()), "-o", "a.lpcm")
    assert "--fields" in lpcm("decode", "a.lpcm", "-o", "out", "--format", "bin", status=1)
    assert "--max-error" in lpcm("decode", "a.lpcm", "-o", "out", "--format", "bin", "--fields", "x,y,z", status=1)
    assert not (tmp_path / "out").exists()
    lpcm("decode", "a.lpcm", "-o", "out", "--format", "bin", "--fields", "x,y,z", "--max-error", "30cm")
    assert np.abs(np.fromfile("out/a.bin", "f4").reshape(-1, 4)[:, :3] - laspy.read("a.las").xyz).max() < 0.3


@pytest.mark.parametrize("name", ["padding.pcd", "faces.ply", "all.las", "kitti.bin"])
def test_a_file_with_fewer_fields_is_still_valid(lpcm, name):
    restored = round_trip(lpcm, name, BYTE_FOR_BYTE[name], "--fields", "x,y,z")
    assert np.array_equal(next(read_scans(save(name, restored))).xyz(), next(read_scans("in")).xyz())
    if name == "faces.ply":
        assert PlyData.read(name)["face"][0][0].tolist() == [0, 1, 2]


def two_arrays():
    np.save(file := io.BytesIO(), xyz(cloud()))
    np.save(file, xyz(cloud()))
    return file.getvalue()


def uncounted_laz():
    laspy.convert(laspy.read(io.BytesIO(las())), point_format_id=0, file_version="1.2").write(
        file := io.BytesIO(), do_compress=True
    )
    return file.getvalue()[:107] + bytes(4) + file.getvalue()[111:]


@pytest.mark.parametrize(("name", "content"), [("two.npy", two_arrays), ("uncounted.laz", uncounted_laz)])
def test_a_file_with_more_than_its_scan_is_kept_whole(lpcm, name, content):
    save("in/0.bin", cloud())
    save(f"in/{name}", content())
    assert "kept as it is" in lpcm("encode", "in", "-o", "a.lpcm")
    lpcm("decode", "a.lpcm", "-o", "out")
    assert files("out") == files("in")


def test_side_files_are_not_taken_for_scans(lpcm):
    for folder in ("velodyne", "velodyne_deskewed"):
        save(f"in/{folder}/0.bin", cloud(0))
    save("in/labels/0.label", b"")
    save("in/lidarseg/0.bin", bytes(21))
    save("in/times.txt", "20240101120000000000\n")
    np.save("in/imu.npy", np.random.default_rng(0).normal(size=(5000, 6)))
    assert "lidarseg" not in lpcm("encode", "in", "-o", "a.lpcm", "--attach", "lidarseg/*", "--max-error", "1cm")
    lpcm("decode", "a.lpcm", "-o", "out")
    assert files("out") == files("in")
    save("other/scans/0.bin", cloud())
    save("other/labels/0.label", bytes(200))
    assert "--reorder" in lpcm("encode", "other", "-o", "b.lpcm", "--reorder", status=1)


@pytest.mark.parametrize("name", ["a.pcd", "a.ply"])
def test_text_keeps_digits_that_its_declared_type_would_lose(lpcm, name):
    rows = b"5412345.678 1.5 123456.7\n1700000000.123 2.5 3.0\n"
    head = b"ply\nformat ascii 1.0\nelement vertex 2\n" + b"".join(b"property float %c\n" % a for a in b"xyz")
    content = pcd(rows, data="ascii") if name == "a.pcd" else head + b"end_header\n" + rows
    assert round_trip(lpcm, name, content) == content
    assert [Reader("a.lpcm")[0].points.dtype[axis].itemsize for axis in "xyz"] == [8, 4, 4]


@pytest.mark.parametrize(
    ("nan", "axes", "is_scan"), [(0x7FC00000, 3, True), (0x7FC00000, 1, False), (0xFFFFFFFF, 3, False)]
)
def test_a_bin_may_have_nan_only_for_points_with_no_return(lpcm, nan, axes, is_scan):
    rows = drive()[0].points.view("<u4").reshape(-1, 4).copy()
    rows[::9, :axes] = nan
    assert round_trip(lpcm, "a.bin", rows.tobytes()) == rows.tobytes()
    assert bool(Reader("a.lpcm").tracks) == is_scan
