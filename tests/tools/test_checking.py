"""`lpcm plugins check` passes the plugins that keep their contract, and names the fault of one that does not."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.recfunctions import repack_fields

from lpcm_core import Scan
from lpcm_core.registry import Plugin, registry
from lpcm_plugins.formats.ply import Ply
from lpcm_tools.demo import write_drive
from samples import SMALL, files, save

EXAMPLE = Path(__file__).parents[2] / "plugins" / "example"


@pytest.mark.parametrize("name", sorted({plugin.id for plugin in registry().plugins()}))
def test_each_built_in_plugin_keeps_its_contract(lpcm, name):
    assert "ok   " in lpcm("plugins", "check", name)


def test_the_example_package_from_install_to_removal(lpcm, tmp_path):
    def with_example(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        return subprocess.run(
            [sys.executable, "-m", "lpcm_tools", *arguments], env=environment, capture_output=True, text=True
        )

    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", "site", EXAMPLE], check=True)
    save("site/broken-1.dist-info/METADATA", "Name: broken\nVersion: 1\n")
    save("site/broken-1.dist-info/entry_points.txt", "[lpcm]\nbroken = no_such_module\n")
    listing = with_example("plugins")
    assert (listing.stdout.count("example"), "broken failed to load" in listing.stderr) == (3, True)
    for id in ("example", "org.example.moved"):
        checked = with_example("plugins", "check", id)
        assert checked.returncode == 0, checked.stdout
    write_drive(Path("in"), 2, SMALL)
    with_example("encode", "in", "-o", "a.lpcm", "--coder", "example", "--intra", "example")
    with_example("decode", "a.lpcm", "-o", "out")
    assert files("out") == files("in")
    assert "LPCM fast example" in with_example("bench", "in", "--coder", "example").stdout
    assert "plugin 'example' is not installed" in lpcm("decode", "a.lpcm", "-o", "again", status=1)
    assert "example" in lpcm("dump", "a.lpcm")


def test_the_check_fails_a_coder_that_loses_values(lpcm, monkeypatch):
    monkeypatch.setattr(
        "lpcm_plugins.coders.compressors.Lz4.decode", lambda _, data, context: np.zeros(context.shape, np.int32)
    )
    assert "FAIL coder lz4: round trip of an image: values differ" in lpcm("plugins", "check", "lz4", status=1)


def test_the_check_fails_a_plugin_that_only_its_own_process_can_decode(lpcm, monkeypatch):
    monkeypatch.setattr("lpcm_plugins.coders.compressors.Lz4.compress", lambda _, data: bytes(data))
    monkeypatch.setattr("lpcm_plugins.coders.compressors.Lz4.decompress", lambda _, data, size: bytes(data))
    failures = [line for line in lpcm("plugins", "check", "lz4", status=1).splitlines() if line.startswith("FAIL")]
    assert [line.split(": ")[1] for line in failures] == ["decoding in a fresh process"]


def test_the_check_fails_a_predictor_that_never_predicts(lpcm, monkeypatch):
    monkeypatch.setattr("lpcm_plugins.predictors.pose_warp.PoseWarp.analyse", lambda *_: None)
    assert "giving a guide: it predicted no cell" in lpcm("plugins", "check", "pose-warp", status=1)


def test_the_check_fails_a_predictor_that_writes_to_its_ranges(lpcm, monkeypatch):
    def analyse(self, grid, ranges, references):
        ranges.sort(axis=1)

    monkeypatch.setattr("lpcm_plugins.predictors.pose_warp.PoseWarp.analyse", analyse)
    assert "analyse changed its ranges" in lpcm("plugins", "check", "pose-warp", status=1)


def test_the_check_fails_a_layout_that_takes_no_points(lpcm, monkeypatch):
    monkeypatch.setattr("lpcm_plugins.layouts.beams.layout.Beams.split", lambda *_: None)
    assert "taking points: it took no point" in lpcm("plugins", "check", "beams", status=1)


def test_the_check_fails_a_format_that_drops_a_field_in_silence(lpcm, monkeypatch):
    write = Ply.write

    def write_xyz(self, scan, path, max_error):
        write(self, Scan(repack_fields(scan.points[["x", "y", "z"]])), path, max_error)

    monkeypatch.setattr(Ply, "write", write_xyz)
    assert "the field intensity is lost" in lpcm("plugins", "check", "ply", status=1)


def test_the_check_fails_a_data_set_that_claims_any_folder(lpcm, monkeypatch):
    monkeypatch.setattr("lpcm_plugins.datasets.kitti.Kitti.stamps", lambda _, scans: [0] * len(scans))
    assert "it claims a folder that is not its own" in lpcm("plugins", "check", "kitti", status=1)


def test_the_check_takes_a_users_own_scans(lpcm):
    write_drive(Path("in"), 3, SMALL)
    assert "ok   predictor pose-warp: giving a guide" in lpcm("plugins", "check", "pose-warp", "--scans", "in")
    assert "it finds no stamps, poses or labels" in lpcm("plugins", "check", "argoverse", "--scans", "in", status=1)


def test_the_check_says_once_where_a_plugin_raised(lpcm, offer):
    class Careless:
        def analyse(self, grid, ranges, references):
            return 1 / 0

    offer(Plugin("predictor", "careless", Careless))
    printed = lpcm("plugins", "check", "careless", status=1)
    assert printed.count(f"ZeroDivisionError: division by zero (in analyse, {__file__}:") == 1
    assert "--scans" not in printed
