"""Writer, Reader and the plugin contracts."""

import io
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import lpcm_core as lpcm
from lpcm_core.container import records
from lpcm_core.container.framing import seal
from lpcm_core.contracts import HOLE
from lpcm_core.registry import Plugin, installed, registry
from lpcm_tools.summary import summarise
from samples import cloud, drive, raw, read, scan, written


@pytest.mark.parametrize("preset", ["fast", "best", "paper"])
def test_the_bytes_do_not_depend_on_the_workers(preset):
    blobs = {written(drive(7), preset=preset, gop=3, workers=workers) for workers in (1, 3)}
    with ThreadPoolExecutor(2) as executor:
        blobs.add(written(drive(7), preset=preset, gop=3, executor=executor))
    assert len(blobs) == 1
    assert [raw(each.points) for each in read(blobs.pop(), workers=2)] == [raw(each.points) for each in drive(7)]


def test_scans_are_found_by_number_and_name_with_their_poses_and_stamps():
    with lpcm.Reader(io.BytesIO(written(drive(5), gop=2))) as reader:
        assert len(reader) == 5
        assert raw(reader[-2].points) == raw(reader["000003.bin"].points) == raw(drive(5)[3].points)
        assert [each.stamp_ns for each in reader] == reader.stamps_ns == [n * 10**8 for n in range(5)]
        np.testing.assert_allclose([reader[4].pose, reader.poses[4]], [drive(5)[4].pose] * 2, atol=1e-14)
        with pytest.raises(IndexError):
            reader[5]


def test_the_caller_may_reuse_its_array():
    points = scan()
    with lpcm.Writer(file := io.BytesIO()) as writer:
        writer.write(points)
        points["x"] = 0
    assert raw(read(file.getvalue())[0].points) == raw(scan())


def test_a_pipe_is_written_and_read_in_one_pass():
    class Pipe(io.BytesIO):
        seek = tell = None

        def seekable(self):
            return False

    with lpcm.Writer(pipe := Pipe(), preset="paper", gop=3) as writer:
        for each in drive(4):
            writer.write(each.points)
    assert [raw(each.points) for each in lpcm.Reader(Pipe(pipe.getvalue()))] == [raw(each.points) for each in drive(4)]


def test_tracks_and_attachments_are_kept_apart():
    with lpcm.Writer(file := io.BytesIO()) as writer:
        for number in range(3):
            writer.write(cloud(5, seed=number), track="front")
            writer.write(cloud(9, seed=number), track="rear")
            writer.attach("log.txt", b"line\n" * 300_000)
    with pytest.raises(lpcm.LpcmError, match="'front', 'rear'"):
        read(file.getvalue())
    assert [len(each.points) for each in read(file.getvalue(), track="rear")] == [9] * 3
    assert lpcm.Reader(io.BytesIO(file.getvalue())).attachment("log.txt") == b"line\n" * 900_000


def test_only_the_fields_asked_for_are_kept_or_decoded():
    for back in (
        lpcm.decompress(lpcm.compress(scan(), fields="x,y,z")),
        lpcm.decompress(lpcm.compress(scan()), fields=[]),
    ):
        assert back.dtype.names == ("x", "y", "z")
        assert np.array_equal(back["z"], scan()["z"])
    rows = np.arange(30.0).reshape(5, 6)
    assert np.array_equal(lpcm.decompress(lpcm.compress(rows, fields="x,y,z")), rows[:, :3])
    assert np.array_equal(lpcm.decompress(lpcm.compress(rows, fields="x,y,z,f5"))["f5"], rows[:, 5])


def test_a_reader_pickles(tmp_path):
    (path := tmp_path / "a.lpcm").write_bytes(written(drive(2)))
    assert pickle.loads(pickle.dumps(lpcm.Reader(path, fields=[])))[1].points.dtype.names == ("x", "y", "z")


def test_a_writer_does_not_replace_a_file_unasked(tmp_path):
    (path := tmp_path / "a.lpcm").write_bytes(b"precious")
    with pytest.raises(lpcm.LpcmError, match="exists"):
        lpcm.Writer(path)
    assert path.read_bytes() == b"precious"


def test_a_newer_version_is_refused_by_name():
    blob = written(drive(1))
    newer = records.MAGIC + seal(records.Type.HEADER, records.Header.build({"version": 2}))
    with pytest.raises(lpcm.LpcmError, match="format version 2"):
        read(newer + blob[len(newer) :])


@pytest.mark.parametrize("coder", [plugin.id for plugin in installed("coder")])
def test_a_true_guide_halves_the_range_bytes(coder, offer):
    class Oracle:
        def analyse(self, grid, ranges, references):
            Oracle.truth = np.where(grid.mask[0], ranges, np.int32(HOLE))
            return b""

        def guide(self, grid, side, references):
            return [Oracle.truth]

    offer(Plugin("predictor", "oracle", Oracle))
    plain, guided = (lpcm.compress(scan(), coder=coder, intra=intra) for intra in ("none", "oracle"))
    assert raw(lpcm.decompress(guided)) == raw(scan())
    sizes = [summarise(io.BytesIO(blob)).tracks[0].streams["range"] for blob in (plain, guided)]
    assert sizes[1] < sizes[0] / 2


def test_a_missing_plugin_and_a_doubled_id_are_named(offer):
    module = offer(Plugin("coder", "rare", "lpcm_plugins.coders.rans.coder:Rans"))
    blob = lpcm.compress(cloud(77), coder="rare")
    registry().manager.unregister(module)
    with pytest.raises(lpcm.LpcmError, match="coder plugin 'rare' is not installed"):
        lpcm.decompress(blob)
    offer(Plugin("coder", "zstd", dict))
    with pytest.raises(lpcm.LpcmError, match="two coder plugins have the id 'zstd'"):
        lpcm.compress(cloud(), coder="zstd")


def test_a_layout_that_is_wrong_costs_bytes_only(offer):
    from lpcm_plugins.layouts.sequence.layout import Sequence

    class Astray(Sequence):
        def split(self, cloud, planes):
            return replace(placed := super().split(cloud, planes), xyz=placed.xyz + 0.25)

        def join(self, count, planes):
            return replace(placed := super().join(count, planes), xyz=placed.xyz + 0.25)

    offer(Plugin("layout", "astray", Astray))
    blob = lpcm.compress(cloud(500), layout="astray")
    assert "astray" in next(iter(summarise(io.BytesIO(blob)).tracks[0].layouts))
    assert raw(lpcm.decompress(blob)) == raw(cloud(500))


def test_listing_plugins_imports_nothing_heavy():
    code = "import sys, lpcm_tools.cli as c; c.run(['plugins']); "
    code += "print({'numba', 'torch', 'laspy', 'numpy'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.endswith("set()\n")


def test_threads_may_share_a_writer_and_a_refused_call_spoils_nothing():
    with lpcm.Writer(file := io.BytesIO(), gop=1, workers=1) as writer, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda count: writer.write(cloud(count)), range(1, 60)))
        writer.attach("numbers", memoryview(np.arange(3.0)))
        with pytest.raises(TypeError):
            writer.attach("words", "text")
        with pytest.raises(lpcm.LpcmError, match="text"):
            writer.write(cloud(), name=5)
    assert sorted(len(each.points) for each in read(file.getvalue())) == list(range(1, 60))
    assert lpcm.Reader(io.BytesIO(file.getvalue())).attachment("numbers") == np.arange(3.0).tobytes()


def predictor(side=b"", guides=lambda shape: [np.zeros(shape, np.int32)]):
    class Tried:
        def analyse(self, grid, ranges, references):
            ranges[:] = 0
            return side

        def guide(self, grid, side, references):
            return guides(grid.mask.shape[1:])

    return Plugin("predictor", "tried", Tried)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"side": "text"}, "analyse must return bytes or None, not str"),
        ({"guides": lambda shape: None}, "a list of arrays, not NoneType"),
        ({"guides": lambda shape: np.zeros(shape, np.int32)}, "a list of arrays, not an array of int32"),
        ({"guides": lambda shape: [np.zeros(shape)]}, r"of shape \(16, 512\), not an array of float64"),
        ({"guides": lambda shape: [[0]]}, "not list"),
    ],
)
def test_a_predictors_mistake_is_named(offer, mistake, message):
    offer(predictor(**mistake))
    with pytest.raises(lpcm.LpcmError, match=f"the predictor Tried: .*{message}"):
        lpcm.compress(scan(), intra="tried")


def test_a_predictor_that_writes_to_its_ranges_spoils_nothing(offer):
    offer(predictor(side=None))
    blob = lpcm.compress(scan(), intra="tried")
    assert raw(lpcm.decompress(blob)) == raw(scan())
    tried, plain = (summarise(io.BytesIO(each)).tracks[0].streams for each in (blob, lpcm.compress(scan())))
    assert (tried["range"], tried["correction"]) == (plain["range"], plain["correction"])


def test_a_predictor_that_drifts_is_suspected(offer):
    random = np.random.default_rng(0)
    offer(predictor(guides=lambda shape: [random.integers(5000, size=shape, dtype=np.int32)]))
    with pytest.raises(lpcm.DamagedError, match="the predictor 'tried' gave other guides"):
        lpcm.decompress(lpcm.compress(scan(), intra="tried"))


def test_a_plugin_under_the_wrong_option_is_named_for_what_it_is():
    with pytest.raises(lpcm.LpcmError, match="'pose-warp' is a predictor"):
        lpcm.compress(cloud(), coder="pose-warp")
