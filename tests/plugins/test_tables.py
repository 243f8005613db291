"""Feather tables and .npz files that hold a cloud are scans, and all else in them survives."""

import io
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import feather

from lpcm_core import Reader
from samples import cloud, files, save, xyz

POINT = [("x", "<f2"), ("y", "<f2"), ("z", "<f2"), ("intensity", "<f4"), ("laser", "u1")]
POINTS = cloud(1500, POINT)
ROWS = xyz(cloud(1500)).astype("f4")
OTHERS = {"pose": np.eye(4), "town": np.array("Lund"), "boxes": np.ones((5, 7)), "notes": np.array([{}], object)}
COLUMNS = {name: POINTS[name] for name in POINTS.dtype.names}
ARRAYS = {
    "rows": {"points": ROWS, "normals": ROWS / 100},
    "Fortran": {"arr_0": np.asfortranarray(ROWS)},
    "structured": {"sweep": POINTS},
    "columns": {**COLUMNS, "rgb": np.ones((1500, 3), "u1")},
    "image": {name: column.reshape(30, 50) for name, column in COLUMNS.items()},
}
SAVERS = [np.savez, np.savez_compressed]
CODECS = ["uncompressed", "lz4", "zstd"]


def write_table(path, columns=COLUMNS, codec="lz4"):
    table = pa.table({name: pa.array(column) for name, column in columns.items()}, metadata={"by": "a test"})
    feather.write_feather(table, save(path, b""), codec, chunksize=1000)
    return Path(path)


def write_arrays(arrays, saver, path="in/scan.npz"):
    saver(save(path, b""), **arrays, **OTHERS)
    return Path(path)


def arrays_in(path):
    with np.load(path, allow_pickle=True) as arrays:
        assert arrays.zip.testzip() is None
        return {name: (array.dtype, array.tolist()) for name, array in arrays.items()}


def round_trip(lpcm, *options, decoding=()):
    said = lpcm("encode", "in", "-o", "a.lpcm", "--verify", *options)
    lpcm("decode", "a.lpcm", "-o", "out", *decoding)
    return said


@pytest.mark.parametrize("codec", CODECS)
def test_a_feather_sweep_comes_back_equal_and_if_uncompressed_byte_for_byte(lpcm, codec):
    times = np.arange(1500).astype("datetime64[ns]")
    path = write_table("in/sweep.feather", {**COLUMNS, "time": times}, codec)
    round_trip(lpcm, "--strict")
    assert Reader("a.lpcm")[0].points[list(COLUMNS)].tolist() == POINTS.tolist()
    assert feather.read_table("out/sweep.feather").equals(feather.read_table(path), check_metadata=True)
    assert codec != "uncompressed" or files("out") == files("in")


@pytest.mark.parametrize("codec", CODECS)
def test_a_feather_sweep_takes_lossy_options(lpcm, codec):
    write_table("in/sweep.feather", codec=codec)
    round_trip(lpcm, "--strict", "--max-error", "20cm", "--fields", "x,y,z,laser")
    table = feather.read_table("out/sweep.feather")
    assert table.column_names == ["x", "y", "z", "laser"] and table.schema.metadata == {b"by": b"a test"}
    assert 0 < np.abs(table["x"].to_numpy() - POINTS["x"]).max() <= 0.2


def test_tables_that_are_no_clouds_are_kept_without_a_word(lpcm):
    write_table("in/sweep.feather", codec="uncompressed")
    write_table("in/annotations.feather", {"category": ["bus"], "tx_m": [1.0]})
    write_table("in/path.feather", dict.fromkeys(("x", "y", "z", "qx", "qy", "qz", "qw"), POINTS["x"]))
    np.savez("in/weights.npz", bias=np.ones(9), mount=np.eye(4))
    round_trip(lpcm, "--strict")
    assert len(Reader("a.lpcm")) == 1 and files("out") == files("in")


@pytest.mark.parametrize(("column", "cause"), [(["a"] * 1500, "not numbers"), ([None, 1] * 750, "lacks some values")])
def test_a_cloud_with_a_column_that_no_scan_can_hold_is_kept(lpcm, column, cause):
    write_table("in/sweep.feather", {**COLUMNS, "odd": column})
    assert cause in round_trip(lpcm) and files("out") == files("in")


def test_compressed_files_that_hold_more_than_their_arrays_are_kept(lpcm):
    table = pa.table({name: pa.array(column) for name, column in COLUMNS.items()})
    options = pa.ipc.IpcWriteOptions(compression="lz4")
    with pa.ipc.new_file(str(save("in/sweep.feather", b"")), table.schema, options=options) as writer:
        writer.write_batch(table.to_batches()[0], custom_metadata={"driver": "2.1"})
    path = write_arrays(ARRAYS["rows"], np.savez_compressed)
    save(path, path.read_bytes() + b"a signature")
    assert round_trip(lpcm).count("holds more than") == 2 and files("out") == files("in")


def test_cut_files_are_kept(lpcm):
    for path in (write_table("in/sweep.feather"), write_arrays(ARRAYS["rows"], np.savez)):
        save(path, path.read_bytes()[:-100])
    assert round_trip(lpcm).count("not a whole") == 2 and files("out") == files("in")


def test_argoverse_2_sweeps_get_stamps_and_poses(lpcm):
    stamp_ns = 315966265259836000
    write_table(f"in/sensors/lidar/{stamp_ns}.feather")
    poses = {name: [0.0, 0.0] for name in ("qx", "qy", "qz", "ty_m", "tz_m")} | {"qw": [1.0, 1.0], "tx_m": [4.0, 6.0]}
    write_table("in/city_SE3_egovehicle.feather", {"timestamp_ns": [stamp_ns - 10**7, stamp_ns + 10**7], **poses})
    round_trip(lpcm, "--strict")
    (scan,) = Reader("a.lpcm")
    assert scan.stamp_ns == stamp_ns and np.allclose(scan.pose[:3, 3], [5, 0, 0])
    write_table("in/city_SE3_egovehicle.feather", poses)
    assert "--poses none" in lpcm("encode", "in", "-o", "b.lpcm", status=1)


def test_real_argoverse_2_sweeps_take_under_half_their_size(lpcm, data):
    lpcm("encode", data / "argoverse2", "-o", "a.lpcm", "--strict", "--verify")
    assert all(scan.pose is not None for scan in Reader("a.lpcm"))
    assert Path("a.lpcm").stat().st_size < sum(path.stat().st_size for path in data.glob("argoverse2/**/*.feather")) / 2


@pytest.mark.parametrize("saver", SAVERS)
@pytest.mark.parametrize("kind", ARRAYS)
def test_zipped_arrays_come_back_equal_and_if_stored_byte_for_byte(lpcm, saver, kind):
    path = write_arrays(ARRAYS[kind], saver)
    round_trip(lpcm, "--strict")
    assert len(Reader("a.lpcm")[0].xyz()) == 1500
    assert arrays_in("out/scan.npz") == arrays_in(path)
    assert saver is np.savez_compressed or files("out") == files("in")


@pytest.mark.parametrize("saver", SAVERS)
@pytest.mark.parametrize("kind", ARRAYS)
def test_moved_points_leave_a_valid_zip_with_the_other_arrays(lpcm, saver, kind):
    before = arrays_in(write_arrays(ARRAYS[kind], saver))
    round_trip(lpcm, "--strict", "--max-error", "20cm")
    after = arrays_in("out/scan.npz")
    assert list(after) == list(before) and after != before and all(after[name] == before[name] for name in OTHERS)


@pytest.mark.parametrize("saver", SAVERS)
@pytest.mark.parametrize("kind", ["structured", "columns"])
def test_dropped_fields_leave_the_other_arrays(lpcm, saver, kind):
    write_arrays(ARRAYS[kind], saver)
    round_trip(lpcm, decoding=["--fields", "x,y,z"])
    after = arrays_in("out/scan.npz")
    assert list(after["sweep"][0].names if kind == "structured" else after)[:4] in (list("xyz"), [*"xyz", "pose"])
    assert OTHERS.keys() < after.keys()


def test_a_zip_that_was_streamed_keeps_valid_checksums(lpcm):
    class Pipe(io.BytesIO):
        def seek(self, *_):
            raise OSError

    with zipfile.ZipFile(pipe := Pipe(), "w") as archive, archive.open("points.npy", "w") as member:
        np.save(member, ROWS)
    save("in/scan.npz", pipe.getvalue())
    round_trip(lpcm, "--strict", "--max-error", "2cm")
    crc = zipfile.ZipFile("out/scan.npz").getinfo("points.npy").CRC
    assert arrays_in("out/scan.npz") and Path("out/scan.npz").read_bytes().count(crc.to_bytes(4, "little")) == 2


def test_reordering_is_refused_if_another_array_follows_the_points(lpcm):
    write_arrays({"points": ROWS, "labels": np.arange(1500)}, np.savez)
    assert "labels has a value for each point" in lpcm("encode", "in", "-o", "a.lpcm", "--reorder", status=1)


def test_arrays_of_which_none_is_clearly_the_cloud_are_kept(lpcm):
    write_arrays({"a": ROWS, "b": ROWS}, np.savez_compressed)
    assert "several of its arrays" in round_trip(lpcm, "--max-error", "2cm") and files("out") == files("in")


def test_a_conversion_says_that_it_leaves_the_other_arrays_out(lpcm):
    write_arrays(ARRAYS["structured"], np.savez)
    lpcm("encode", "in", "-o", "a.lpcm")
    assert "other arrays" in lpcm("decode", "a.lpcm", "-o", "out", "--format", "feather")
    assert feather.read_table("out/scan.feather")["laser"].to_pylist() == POINTS["laser"].tolist()
