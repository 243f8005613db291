"""Times, links and odd files come back, `verify` cannot be fooled, and a failure spoils nothing."""

import io
import json
import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from lpcm_core import Reader, Scan, Track, Writer
from lpcm_core.kit.spelling import learn_style, spell
from lpcm_core.originals.catalogue import CatalogueBuilder, Form, Original, read_catalogue
from lpcm_core.registry import Plugin, hookimpl, registry
from lpcm_core.scans import Attachment
from lpcm_tools.decoding import decode
from recordings import write_recording
from samples import cloud, drive, files, raw, save, xyz
from scan_files import SCAN_FILES, pcd


def round_trip(lpcm, *options):
    said = lpcm("encode", "in", "-o", "a.lpcm", "--verify", *options)
    lpcm("decode", "a.lpcm", "-o", "out")
    return said


def test_times_and_permissions_come_back(lpcm):
    paths = [save("in/scans/0.bin", cloud()), save("in/run.sh", "true"), write_recording("bag", "in/drive")]
    paths[1].chmod(0o750)
    paths[0].chmod(0o600)
    for number, path in enumerate([*paths, Path("in/scans")]):
        os.utime(path, ns=(0, 1_600_000_000_123_456_789 + number))
    round_trip(lpcm)
    for path in Path("in").rglob("*"):
        before, after = path.stat(), Path("out", path.relative_to("in")).stat()
        assert (after.st_mtime_ns, after.st_mode) == (before.st_mtime_ns, before.st_mode)


def test_a_link_inside_the_input_stays_a_link_and_one_that_leaves_it_is_followed(lpcm):
    save("in/scans/0.bin", cloud())
    save("elsewhere/notes.txt", "far")
    links = {"latest": "scans", "scans/1.bin": "0.bin", "scans/up": "..", "gone": "scans/9.bin", "loop": "loop"}
    for name, target in (links | {"absolute": Path("in/scans").absolute(), "far": "../elsewhere"}).items():
        Path("in", name).symlink_to(target)
    round_trip(lpcm)
    lpcm("decode", "a.lpcm", "-o", "out", "--force")
    for name, target in (links | {"absolute": "scans"}).items():
        assert Path("out", name).readlink() == Path(target)
    assert not Path("out/far").is_symlink()
    assert Path("out/far/notes.txt").read_text() == "far"
    Path("in/broken").symlink_to("../nowhere")
    assert "broken link" in lpcm("encode", "in", "-o", "b.lpcm", status=1)
    lpcm("encode", "in", "-o", "b.lpcm", "--exclude", "broken")


def forge(path, *originals, attachments=()):
    catalogue = CatalogueBuilder()
    with Writer(path) as writer:
        blocks = [block for original in originals for block in catalogue.add(original)]
        for block in [*attachments, *blocks, *catalogue.finish()]:
            writer.attach(block.path, block.data)


@pytest.mark.parametrize("target", ["/etc", "..", "../..", "here/..", "a/../../x", ""])
def test_no_stored_link_leads_out_of_the_output(lpcm, target):
    forge("a.lpcm", Original("here", Form.LINK, details=b"."), Original("out", Form.LINK, details=target.encode()))
    assert "leads out" in lpcm("decode", "a.lpcm", "-o", "out", status=1)
    assert not Path("out").exists()


def test_no_stored_link_leads_out_through_one_that_is_already_there(lpcm):
    forge("a.lpcm", Original("new", Form.LINK, details=b"old/secret"), attachments=[Attachment("file", b"new")])
    save("out/file", "old")
    Path("out/old").symlink_to("..")
    assert "lead out" in lpcm("decode", "a.lpcm", "-o", "out", "--force", status=1)
    assert sorted(path.name for path in Path("out").iterdir()) == ["file", "old"]
    assert Path("out/file").read_text() == "old"


def test_names_that_clash_on_output_are_made_distinct(lpcm):
    with Writer("a.lpcm") as writer:
        for track in ("front", "rear"):
            writer.write(cloud(), name="0.npy", track=track)
        for name in ("notes", "./notes", "notes/more"):
            writer.attach(name, name.encode())
    lpcm("decode", "a.lpcm", "-o", "out")
    found = {name for name, content in files("out").items() if content}
    assert found == {"0.npy", "rear/0.npy", "notes", "notes-2", "notes-3/more"}


def test_exclude_leaves_out_files_and_folders(lpcm):
    for name in ("0.bin", "0.tmp", "cache/1.bin", "deep/cache/x", "deep/kept"):
        save(f"in/{name}", cloud())
    assert "*.none matches no file" in round_trip(
        lpcm, "--exclude", "*.tmp", "--exclude", "cache/", "--exclude", "*.none"
    )
    assert sorted(files("out")) == ["0.bin", "deep", "deep/kept"]
    assert "0.tmp is not in the file" in lpcm("verify", "a.lpcm", "--against", "in", status=1)


def test_a_folder_with_no_lidar_is_stored(lpcm):
    save("in/notes.txt", "no scans today")
    assert "holds no scans" in round_trip(lpcm)
    assert files("out") == files("in")


def test_verify_takes_a_subfolder_or_one_file_and_tells_equal_names_apart(lpcm):
    for seed, side in enumerate(["left", "right"]):
        save(f"in/day/{side}/0.bin", cloud(seed=seed))
    round_trip(lpcm, "--max-error", "1cm")
    for part in ("in/day", "in/day/right", "in/day/left/0.bin"):
        found = json.loads(lpcm("verify", "a.lpcm", "--against", part, "--max-error", "1cm", "--json"))
        assert found["ok"]
        assert all(f"in/{name}".startswith(part) for name in found["against"]["lossy"])
    save("in/day/right/0.bin", cloud(seed=7))
    found = json.loads(lpcm("verify", "a.lpcm", "--against", "in/day/right", "--max-error", "1cm", "--json", status=1))
    assert not found["ok"]
    assert "right/0.bin" in found["error"]


@pytest.mark.parametrize("name", ["a.bin", "text.pcd", "columns.npy", "notes.txt"])
def test_a_file_that_does_not_restore_to_its_hash_fails_verify_and_decode(lpcm, name):
    lpcm("encode", save(name, SCAN_FILES.get(name, lambda: b"words")()), "-o", "good.lpcm")
    catalogue = CatalogueBuilder()
    with Reader("good.lpcm") as reader, Writer("bad.lpcm") as writer:
        for scan in reader:
            writer.write_scan(scan)
        for path in reader.attachments:
            writer.attach(path, reader.attachment(path))
        (original,) = read_catalogue(reader.archive)
        (block,) = [*catalogue.add(replace(original, sha256=bytes(32))), *catalogue.finish()]
        writer.attach(block.path, block.data)
    assert "hash differs" in lpcm("verify", "bad.lpcm", status=1)
    assert "hash differs" in lpcm("decode", "bad.lpcm", "-o", "out", status=1)


def rows_of_a_scan():
    return drive()[0].points[:4000].view("f4").reshape(-1, 4)


NO_SCANS = {
    "noise": lambda rows: np.random.default_rng(0).bytes(4096),
    "integers": lambda rows: np.arange(4096, dtype="<i4"),
    "digits": lambda rows: b"1234,567,890.25\n" * 256,
    "doubles": lambda rows: rows[:, :2].astype("<f8") * 1.1,
    "field by field": lambda rows: rows.T.copy(),
    "three floats": lambda rows: rows[:, :3].copy(),
    "eight floats": lambda rows: np.hstack([rows, np.abs(rows)]),
    "weights": lambda rows: np.random.default_rng(0).normal(0, 0.02, 4096).astype("<f4"),
    "a matrix": lambda rows: np.eye(4, dtype="<f4") * 1.2345,
}


@pytest.mark.parametrize("kind", NO_SCANS)
def test_an_error_bound_changes_no_bin_that_is_not_surely_a_scan(lpcm, kind):
    save("in/other.bin", NO_SCANS[kind](rows_of_a_scan()))
    assert "other.bin" in round_trip(lpcm, "--max-error", "5cm")
    assert files("out") == files("in")


@pytest.mark.parametrize("name", SCAN_FILES)
def test_a_scan_file_with_moved_points_is_still_read_as_one(lpcm, name):
    path = save(name, SCAN_FILES[name]())
    assert "lpcm:" not in lpcm("encode", path, "-o", "a.lpcm", "--max-error", "5cm", "--verify")
    lpcm("decode", "a.lpcm", "-o", "out")
    lpcm("encode", "out" / path, "-o", "b.lpcm", "--strict")
    assert np.allclose(Reader("b.lpcm")[0].xyz(), Reader("a.lpcm")[0].xyz(), rtol=1e-7, atol=0)


def test_a_text_cloud_that_would_lose_a_comment_is_kept_as_it_is(lpcm):
    save("in/a.pcd", pcd(b"1.25 2 3\n# the mast was bent here\n4 5 6\n", data="ascii"))
    assert "more than its points would change" in round_trip(lpcm, "--max-error", "5cm")
    assert files("out") == files("in")


@pytest.mark.parametrize("spelling", ["%.3f", "%12.4f", "%.8g", "%g", "%.6e", "%.18e", "%.4E", "%r"])
@pytest.mark.parametrize(("gap", "end"), [(" ", "\n"), ("\t", " \r\n")])
def test_common_ways_to_print_numbers_need_no_patch(spelling, gap, end):
    values = np.random.default_rng(0).normal(0, 9, (300, 3)).astype("f4")
    numbers = [[float(str(value)) for value in row] for row in values] if spelling == "%r" else values.tolist()
    text = "".join(gap.join(spelling % value for value in row) + end for row in numbers).encode()
    points = np.loadtxt(io.BytesIO(text), [(axis, "f4") for axis in "xyz"])
    assert b"".join(spell(points, learn_style(text, points))) == text


class Forgetful:
    """A stranger's format, which reads past a comment and does not write it again."""

    def read(self, source):
        yield Scan(np.loadtxt(source.path, [(axis, "f8") for axis in "xyz"], comments="%"), source.name)

    def write(self, scan, path, max_error):
        np.savetxt(path, xyz(scan.points))


class Unwritable(Forgetful):
    def write(self, scan, path, max_error):
        raise RuntimeError("not done yet")


class Journalling(Forgetful):
    """A recording of one scan, whose journal is its first line."""

    def read(self, source):
        (scan,) = super().read(source)
        yield replace(scan, track=Track("own", "odd:text"))
        yield Attachment(f"{source.name}\0odd", source.path.read_bytes().partition(b"\n")[0] + b"\n")

    def restore(self, journal, take, path):
        with path.open("wb") as file:
            file.writelines(journal)
            np.savetxt(file, xyz(take("own", path.name).points))

    def export(self, scans, path):
        self.write(next(iter(scans)), path, 0)


@pytest.mark.parametrize("format", [Forgetful, Unwritable, Journalling])
@pytest.mark.parametrize("comments", ["one", "one\ntwo"])
def test_a_plugin_that_loses_bytes_costs_none(lpcm, format, comments):
    class Package:
        @hookimpl
        def lpcm_plugins(self):
            return [Plugin("format", "odd", format, suffixes=(".odd",))]

    Path("in").mkdir()
    np.savetxt("in/a.odd", xyz(cloud()), header=comments, comments="% ")
    registry().manager.register(package := Package())
    try:
        said = round_trip(lpcm)
    finally:
        registry().manager.unregister(package)
    assert files("out") == files("in")
    assert np.array_equal(Reader("a.lpcm")[0].xyz(), xyz(cloud()))
    assert ("lpcm: in/a.odd" in said) == (format is Unwritable or (format is Journalling and "two" in comments))


@pytest.mark.parametrize("fault", ["signal", "error"])
def test_a_fault_while_files_are_renamed_leaves_the_old_output_or_the_new(lpcm, monkeypatch, fault):
    for number in range(4):
        save(f"in/{number}.bin", cloud(seed=number))
        save(f"out/{number}.bin", "old")
    lpcm("encode", "in", "-o", "a.lpcm")
    old, rename, calls = files("out"), Path.rename, iter(range(99))

    def interrupted(path, target):
        if next(calls) == 3:
            signal.raise_signal(signal.SIGINT) if fault == "signal" else rename(Path("missing"), target)
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", interrupted)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises((KeyboardInterrupt, OSError)):
        decode("a.lpcm", "out", force=True)
    signal.signal(signal.SIGINT, handler)
    assert files("out") == (files("in") if fault == "signal" else old)


@pytest.mark.parametrize("options", [[], ["--verify", "--json"]])
def test_a_dash_is_standard_output(lpcm, options):
    command = [sys.executable, "-m", "lpcm_tools", "encode", save("0.bin", cloud()), "-o", "-", *options]
    done = subprocess.run(command, capture_output=True, check=True)
    assert raw(Reader(io.BytesIO(done.stdout))[0].points) == raw(cloud())
    assert "standard output" in lpcm("decode", save("a.lpcm", done.stdout), "-o", "-", status=1)


def test_recover_takes_no_record_of_an_attached_archive_even_without_an_index(lpcm):
    with Writer("inner.lpcm") as writer:
        writer.write(cloud(3000, seed=1))
    with Writer("outer.lpcm") as writer:
        writer.attach("inner.lpcm", Path("inner.lpcm").read_bytes())
        writer.flush()
        writer.write(cloud())
    save("bad.lpcm", bytes(100) + Path("outer.lpcm").read_bytes()[100 : Reader("outer.lpcm").archive.tail])
    lpcm("recover", "bad.lpcm", "-o", "saved.lpcm", status=3)
    assert [raw(scan.points) for scan in Reader("saved.lpcm")] == [raw(cloud())]


def test_an_error_bound_changes_no_array_or_mesh_that_is_not_surely_a_cloud(lpcm):
    random = np.random.default_rng(0)
    save("in/mesh.ply", SCAN_FILES["binary.ply"]())
    np.save("in/K.npy", random.uniform(0, 900, (3, 3)))
    np.save("in/picture.npy", random.uniform(0, 255, (48, 64, 3)))
    np.save("in/places.npy", random.uniform(0, 1, (2000, 3)) * [0.01, 0.01, 9] + [48, 11, 500])
    round_trip(lpcm, "--max-error", "5cm")
    assert files("out") == files("in")


def test_verify_takes_a_part_with_links_that_leave_it(lpcm):
    save("in/calib/c.yaml", "numbers")
    save("in/run/0.bin", cloud())
    save("in/run/1.bin", cloud())
    Path("in/run/c.yaml").symlink_to("../calib/c.yaml")
    Path("in/spare/empty").mkdir(parents=True)
    round_trip(lpcm, "--exclude", "run/1.bin")
    for part in ("in/run", "in/run/c.yaml", "in/spare"):
        lpcm("verify", "a.lpcm", "--against", part, "--exclude", "run/1.bin")


def test_a_stray_file_among_scans_has_no_row_in_their_poses(lpcm):
    save("in/a.bin", cloud())
    save("in/firmware.bin", b"odd")
    save("in/poses.txt", "1 0 0 7 0 1 0 0 0 0 1 0\n")
    round_trip(lpcm)
    assert Reader("a.lpcm").poses[0][0, 3] == 7
    save("in/poses.txt", "1 0 0")
    lpcm("encode", "in", "-o", "b.lpcm", "--exclude", "poses.txt")
