"""The commands do their job, and meet bad input with one line."""

import json
from pathlib import Path

import numpy as np
import pytest

from lpcm_tools.bench.stages import STAGES
from lpcm_tools.demo import write_drive
from samples import SMALL, cloud, files, save


def test_the_demo_says_that_its_data_is_synthetic(lpcm):
    assert "synthetic drive came back byte for byte" in lpcm("demo", "--scans", "2", "-o", "kept")
    assert files("kept/drive") == files("kept/restored")
    lpcm("encode", "kept/drive", "-o", "kept/drive.lpcm")  # the manual's first command
    assert lpcm("demo", "-o", "kept", status=1) == "lpcm: error: kept/demo.lpcm exists; --force replaces it\n"


BAD = {
    "encode missing -o a.lpcm": "missing: no such file",
    "encode empty -o a.lpcm --strict": "holds no scans",
    "encode empty -o a.lpcm --scans-only": "holds no scans",
    "encode in -o a.lpcm --max-error 2": "with a unit",
    "encode in -o a.lpcm --max-error=-2mm": "with a unit",
    "encode in -o a.lpcm --preset tiny": "no preset 'tiny'",
    "encode in -o a.lpcm --coder zstd:level=99": "level",
    "encode in -o a.lpcm --fields x,y,z,colour": "no field 'colour'",
    "encode in -o a.lpcm --poses missing.txt": "no such file",
    "encode in -o a.lpcm --weights in/0.bin": "not a whole weights file",
    "encode in -o a.lpcm --track left": "no track 'left'",
    "encode in": "--output",
    "decode in/0.bin -o out": "not an LPCM file",
    "decode missing.lpcm -o out": "No such file",
    "info in": "directory",
    "encode in -o in/0.bin --force": "is an input",
    "encode in/0.bin -o in/0.bin --force": "is an input",
    "encode in -o empty --force": "is a folder",
    "encode in -o new/": "is a folder",
    "encode in -o a.lpcm --coder zstd:levl=3": "'zstd': an unexpected keyword argument 'levl'",
    "map a.lpcm -o map.db3": "no format '.db3' to write",
    "view a.lpcm -o map.jpg": "must end in .png",
}


@pytest.mark.parametrize("command", BAD)
def test_bad_input_gets_one_line_and_leaves_nothing(lpcm, command):
    save("in/0.bin", cloud())
    Path("empty").mkdir()
    before = files(".")
    message = lpcm(*command.split(), status=2 if BAD[command] in ("with a unit", "--output", "must end in .png") else 1)
    assert BAD[command] in message
    assert message.count("\n") == 1
    assert files(".") == before


def test_nothing_is_replaced_without_force(lpcm):
    save("in/0.bin", cloud())
    lpcm("encode", "in", "-o", "in/a.lpcm")
    assert "--force" in lpcm("encode", "in", "-o", "in/a.lpcm", status=1)
    assert "attachment" not in lpcm("encode", "in", "-o", "in/a.lpcm", "--force")
    save("out/0.bin", b"old")
    save("out/other", b"mine")
    assert "--force" in lpcm("decode", "in/a.lpcm", "-o", "out", status=1)
    assert files("out")["0.bin"] == b"old"
    lpcm("decode", "in/a.lpcm", "-o", "out", "--force")
    assert files("out") == {"0.bin": cloud().tobytes(), "other": b"mine"}


def test_info_names_the_sensor_and_accounts_for_every_byte(lpcm):
    write_drive(Path("in"), 3, SMALL)
    lpcm("encode", "in", "-o", "a.lpcm")
    assert "16 lasers, ranges in 2 mm, 512 azimuths" in lpcm("info", "a.lpcm")
    (track,) = json.loads(lpcm("info", "a.lpcm", "--json"))["tracks"]
    assert sum(track["streams"].values()) == track["bytes"]
    assert next(iter(track["streams"])) == "range"


@pytest.mark.parametrize("options", [[], ["--max-error", "2mm"], ["--max-error", "2mm", "--reorder"]])
@pytest.mark.parametrize("change", ["scans/000001.bin", "times.txt", "new.txt", "scans/000002.bin"])
def test_verify_finds_whatever_the_file_lacks(lpcm, options, change):
    write_drive(Path("in"), 2, SMALL)
    lpcm("encode", "in", "-o", "a.lpcm", *options)
    lpcm("verify", "a.lpcm", "--against", "in", *options)
    assert ("--max-error 2mm" in lpcm("verify", "a.lpcm", "--against", "in", status=int(bool(options)))) == bool(
        options
    )
    old = files("in").get(change, bytes(16))
    save(f"in/{change}", old[:2] + b"\x00\x31" + old[4:])
    assert change in lpcm("verify", "a.lpcm", "--against", "in", *options, status=1)


def test_verify_does_not_pass_over_dropped_fields(lpcm):
    lpcm("encode", save("0.bin", cloud()), "-o", "a.lpcm", "--fields", "x,y,z")
    assert "lacks intensity" in lpcm("verify", "a.lpcm", "--against", "0.bin", status=1)
    assert "except: fields other than x,y,z" in lpcm("verify", "a.lpcm", "--against", "0.bin", "--fields", "x,y,z")


def test_bench_measures_every_codec_after_a_real_decode(lpcm):
    write_drive(Path("in"), 2, SMALL)
    rows = {
        row["codec"]: row for row in json.loads(lpcm("bench", "in", "--preset", "fast", "--max-error", "2mm", "--json"))
    }
    assert list(rows) == ["LPCM fast", "LAZ", "Draco 10"]
    assert all(0.5 < row["max_error_mm"] < 2.01 for row in rows.values())
    assert rows["LPCM fast"]["bpp"] < rows["LAZ"]["bpp"]


def test_bench_profile_has_each_stage_and_a_total(lpcm):
    write_drive(Path("in"), 2, SMALL)
    *stages, total = json.loads(lpcm("bench", "in", "--profile", "--json"))
    assert {"layout", "ranges", "fields", "the rest"} < {row["stage"] for row in stages}
    assert total.pop("stage") == "total"
    assert total == pytest.approx({column: sum(row[column] for row in stages) for column in total})
    assert [sum(stage.percent[way] for stage in STAGES) for way in range(2)] == [100, 100]
    assert "takes one --preset" in lpcm("bench", "in", "--profile", "--preset", "fast", "--preset", "best", status=2)


def test_bench_gets_what_reorder_saves(lpcm):
    np.save("a.npy", np.random.default_rng(0).uniform(0, 1, (6000, 3)))
    kept, free = (
        json.loads(lpcm("bench", "a.npy", "--preset", "fast", "--max-error", "2mm", "--json", *options))[0]["bpp"]
        for options in ([], ["--reorder"])
    )
    assert free < 0.8 * kept
