"""Cuts, changed bytes and hostile files give the right points or an error, and recovery saves the rest."""

import contextlib
import errno
import io
import json
import signal
import subprocess
import sys
import time
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import lpcm_core
from lpcm_core import LpcmError, Reader, Scan, Writer
from lpcm_core.container.frames import frame_record, parse_frame
from lpcm_core.container.framing import HEAD_BYTES, read_record, walk
from lpcm_core.container.records import Type
from lpcm_core.kit.deflating import inflate
from lpcm_core.pipeline.gop import GopDecoder
from lpcm_core.storage import Sink
from lpcm_tools.recovering import recover
from samples import cloud, drive, files, raw, read, save, written

PRESETS = {"fast": {}, "best": {"coder": "neural"}, "paper": {}}


def records_of(blob):
    return list(walk(lambda offset, size: blob[offset : offset + size]))


def changed(blob, at):
    return blob[:at] + bytes([blob[at] ^ 0x41]) + blob[at + 1 :]


def points_of(scans):
    return [raw(scan.points) for scan in scans]


@pytest.mark.parametrize("preset", PRESETS)
def test_a_cut_or_a_changed_byte_never_gives_wrong_points(preset):
    blob, random = written(drive(4), preset, gop=2, **PRESETS[preset]), np.random.default_rng(0)
    for at in [*random.integers(len(blob), size=60), *range(0, 40, 3), *range(len(blob) - 300, len(blob), 11)]:
        with pytest.raises(LpcmError):
            read(blob[:at], workers=1)
        with contextlib.suppress(LpcmError):
            assert points_of(read(changed(blob, at), workers=1)) == points_of(drive(4))


@pytest.mark.parametrize("preset", PRESETS)
def test_damage_under_a_right_checksum_is_found(preset):
    archive, random = Reader(io.BytesIO(written(drive(3), preset, **PRESETS[preset]))).archive, np.random.default_rng(0)
    frame, decoder = archive.frame(0, 1), GopDecoder(lambda position: archive.frame(0, position), archive.resource)
    part, found = frame.parts[0], 0
    for at in [*range(60), *random.integers(len(part.streams), size=60)]:
        try:
            back = decoder.scan(
                replace(frame, parts=(replace(part, streams=changed(part.streams, at)), *frame.parts[1:]))
            )
            assert raw(back.points) == raw(drive(3)[1].points)
        except LpcmError:
            found += 1
    assert found > 100


def test_one_changed_frame_leaves_the_other_gops_and_recovery_lists_the_loss(lpcm):
    blob = written(drive(9), "paper", gop=3)
    victim = [record for record in records_of(blob) if record.type == Type.FRAME][3]
    with Reader(save("bad.lpcm", changed(blob, victim.offset + 99))) as reader:
        assert points_of(reader[:3] + reader[6:]) == points_of(drive(9)[:3] + drive(9)[6:])
    assert "checksum" in lpcm("verify", "bad.lpcm", status=1)
    assert json.loads(lpcm("recover", "bad.lpcm", "-o", "saved.lpcm", "--json", status=3))["lost_scans"] == {"": [3, 4]}
    assert points_of(Reader("saved.lpcm")) == points_of(drive(9)[:3] + drive(9)[5:])
    assert Reader("saved.lpcm").stamps_ns[3] == 5 * 10**8


def test_frames_whose_references_survive_are_saved(tmp_path):
    blob = written(drive(5), inter="pose-warp", gop_shape="low-delay")
    last = [record for record in records_of(blob) if record.type == Type.FRAME][-1]
    recovery = recover(save(tmp_path / "cut", blob[: last.offset + 50]), tmp_path / "saved")
    assert (recovery.lost_scans, recovery.complete) == ({"": [4]}, False)
    assert points_of(Reader(tmp_path / "saved")) == points_of(drive(5)[:4])


def test_recovery_says_whether_all_or_nothing_was_saved(lpcm):
    blob = written(drive(2))
    lpcm("recover", save("a", blob[:-3]), "-o", "all.lpcm")
    assert points_of(Reader("all.lpcm")) == points_of(drive(2))
    assert "nothing can be saved" in lpcm("recover", save("b", blob[:500]), "-o", "none.lpcm", status=1)
    assert not Path("none.lpcm").exists()


def test_a_record_that_all_frames_need_has_a_second_copy(tmp_path):
    blob = written(drive(4) * 8, gop=2)
    firsts = [record for record in records_of(blob) if record.type < Type.FRAME][:5]
    for number, record in enumerate(firsts):
        path = save(tmp_path / f"bad{number}", changed(blob, record.offset + HEAD_BYTES + 1))
        assert recover(path, tmp_path / f"saved{number}").complete
        assert points_of(Reader(tmp_path / f"saved{number}")) == points_of(drive(4) * 8)


def test_a_bag_with_a_lost_scan_keeps_its_other_messages(lpcm):
    from test_bags import contents, mixed, write_bag

    write_bag("bag", mixed)
    lpcm("encode", "in", "-o", "a.lpcm")
    blob = Path("a.lpcm").read_bytes()
    victim = [record for record in records_of(blob) if record.type == Type.FRAME][1]
    lpcm("recover", save("bad", changed(blob, victim.offset + 99)), "-o", "saved.lpcm", status=3)
    lpcm("decode", "saved.lpcm", "-o", "out")
    before, after = (contents(Path(folder, "drive.bag"))[1] for folder in ("in", "out"))
    assert len(after) == len(before) - 1
    assert all(message in before for message in after)


RECORDER = """
import sys, numpy as np, lpcm_core
writer = lpcm_core.Writer(sys.argv[1], gop=3, workers=2)
for number in range(10**6):
    writer.write(np.random.default_rng(number).normal(size=(300, 4)))
    if number % 7 == 6:
        writer.flush()
        print(number + 1, flush=True)
"""


@pytest.mark.parametrize("seed", range(3))
def test_a_killed_writer_loses_no_flushed_scan(tmp_path, seed):
    with subprocess.Popen([sys.executable, "-c", RECORDER, tmp_path / "a"], stdout=subprocess.PIPE) as recorder:
        first = recorder.stdout.readline()
        time.sleep(np.random.default_rng(seed).uniform(0, 0.2))
        recorder.send_signal(signal.SIGKILL)
        flushed = int((first + recorder.stdout.read()).split()[-1])
    with pytest.raises(LpcmError, match="cut short"):
        Reader(tmp_path / "a")
    assert recover(tmp_path / "a", tmp_path / "b").saved_scans >= flushed
    for number, scan in enumerate(Reader(tmp_path / "b")):
        assert np.array_equal(scan.points, np.random.default_rng(number).normal(size=(300, 4)))


@pytest.mark.parametrize(
    ("fault", "status", "words"),
    [(OSError(errno.ENOSPC, "No space left"), 1, "No space"), (KeyboardInterrupt(), 130, "interrupted")],
)
def test_a_full_disk_or_an_interrupt_leaves_the_old_output(lpcm, monkeypatch, fault, status, words):
    def fail(*_):
        raise fault

    lpcm("encode", save("0.bin", cloud()), "-o", "a.lpcm")
    save("out/0.bin", b"old")
    save("map.ply", b"old")
    before = files(".")
    monkeypatch.setattr(Sink, "flush", fail)
    monkeypatch.setattr("os.fsync", fail)
    for command in ("encode 0.bin -o a.lpcm", "decode a.lpcm -o out", "map a.lpcm -o map.ply"):
        assert words in lpcm(*command.split(), "--force", status=status)
        assert files(".") == before


def test_stored_names_stay_inside_the_output_and_print_as_text(lpcm, tmp_path):
    with Writer("a.lpcm") as writer:
        writer.write(cloud(), name="../../scan", track="\x1b[31m[bold]red\n")
        for name in (f"{tmp_path}/absolute", "../up", "a/../../b"):
            writer.attach(name, b"x")
    lpcm("decode", "a.lpcm", "-o", "deep/out")
    assert all(name.startswith("deep/out/") for name, content in files(".").items() if content and name != "a.lpcm")
    for command in ("info", "dump"):
        assert "\x1b" not in (text := lpcm(command, "a.lpcm")) and "[bold]red" in text
    Path("elsewhere").mkdir()
    Path("linked").mkdir()
    Path("linked/a").symlink_to(tmp_path / "elsewhere")
    assert "link" in lpcm("decode", "a.lpcm", "-o", "linked", "--force", status=1)
    assert not files("elsewhere")


@pytest.mark.parametrize(
    "change", [{"shape": (1 << 40,)}, {"gop_size": 1000}, {"references": (0,) * 9}, {"shape": (50,) + (1,) * 20}]
)
def test_a_frame_past_a_limit_is_refused(change):
    record = frame_record(replace(Reader(io.BytesIO(written([Scan(cloud())]))).archive.frame(0, 0), **change))
    with pytest.raises(LpcmError, match=r"too many|outside its GOP"):
        parse_frame(read_record(lambda offset, size: record[offset : offset + size], 0))


def test_compressed_bytes_cannot_expand_past_their_limit():
    with pytest.raises(LpcmError, match="past their limit"):
        inflate(zlib.compress(bytes(1 << 20), wbits=-15), 1000)


@pytest.mark.parametrize(
    "points", [np.zeros((2, 2000), "f4"), np.zeros(1, [(name, "f8", 600 if name == "n" else ()) for name in "xyzn"])]
)
def test_input_past_a_limit_is_refused(points):
    with pytest.raises(LpcmError, match=r"at most|shape"):
        lpcm_core.compress(points)


def test_a_lost_piece_of_a_bag_costs_neither_its_clouds_nor_the_next_bag(lpcm):
    from test_bags import contents, mixed, text, write_bag

    noise = np.random.default_rng(0).bytes(1 << 20).hex()
    write_bag("bag", lambda encoding: [("/log", text(encoding, noise)), *mixed(encoding)], "in/a")
    write_bag("bag", mixed, "in/b")
    lpcm("encode", "in", "-o", "a.lpcm")
    blob = Path("a.lpcm").read_bytes()
    victim = next(record for record in records_of(blob) if record.type == Type.CHUNK)
    lpcm("recover", save("bad", changed(blob, victim.offset + 99)), "-o", "saved.lpcm", status=3)
    lpcm("decode", "saved.lpcm", "-o", "out")
    assert contents(Path("out/b.bag")) == contents(Path("in/b.bag"))
    assert contents(Path("out/a.bag"))[1] == contents(Path("in/a.bag"))[1][1:]
