"""dump, and the kit for plugin authors."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from lpcm_core.registry import registry
from lpcm_tools.demo import write_drive
from samples import SMALL, drive, files, save, written

EXAMPLE = Path(__file__).parents[1] / "plugins" / "example"


def test_dump_accounts_for_every_byte(lpcm):
    save("a.lpcm", blob := written(drive(3), "paper"))
    entries = json.loads(lpcm("dump", "a.lpcm", "--json", "--hex"))
    assert b"".join(bytes.fromhex(entry["hex"]) for entry in entries) == blob[8:]
    assert [(e["scan"], e["kind"], e["references"]) for e in entries if e["type"] == "frame"] == [
        (0, "I", []),
        (2, "I", []),
        (1, "B", [0, 2]),
    ]
    assert [row["stamp_ns"] for row in entries[-3]["poses"]] == [0, 10**8, 2 * 10**8]
    assert entries[-2]["gops"][0]["size"] == 3
    assert (
        lpcm("dump", "a.lpcm", "--frames", "1").count("crc")
        == lpcm("dump", "a.lpcm", "--type", "footer").count("crc")
        == 1
    )


def test_dump_goes_on_past_damage(lpcm):
    blob = written(drive(3))
    text = lpcm("dump", save("a.lpcm", blob[:3000] + blob[3001:-9]), status=3)
    assert (text.count(" gap, "), text.count(" frame, ")) == (2, 2)


def test_dump_saves_planes_and_guides(lpcm):
    lpcm("dump", save("a.lpcm", written(drive(3), inter="pose-warp")), "--frames", "1", "--planes", "planes.npz")
    arrays = {name.partition("_")[2]: array for name, array in np.load("planes.npz").items()}
    assert arrays["range"].shape == arrays["range_guide1"].shape == (16, 512)
    np.testing.assert_allclose(
        np.sort(arrays["range"][arrays["range_mask"]]) * 0.002,
        np.sort(np.linalg.norm(drive(3)[1].xyz(), axis=1)),
        atol=1e-4,
    )


@pytest.mark.parametrize("name", sorted({plugin.id for plugin in registry().plugins()} - {"db3"}))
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
    assert (listing.stdout.count("example"), "broken failed to load" in listing.stderr) == (2, True)
    assert (checked := with_example("plugins", "check", "example")).returncode == 0, checked.stdout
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
