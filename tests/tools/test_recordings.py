"""Recordings stay valid when their points change or their archive is damaged, and each gets tracks of its own."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from lpcm_core import Reader, Writer
from lpcm_core.container.framing import walk
from lpcm_core.container.records import Type
from recordings import CLOUD, KINDS, PERIOD_NS, START_NS, cloud_at, messages, points_in, read_recording, write_recording
from samples import cloud, files, save, xyz


def assert_same_but_points(kind, path, names, bound):
    encoding = "ros1" if kind.startswith("bag") else "cdr"
    for before, after in zip(messages(kind), read_recording(path), strict=True):
        assert before[:3] == after[:3]
        if before.type != CLOUD:
            assert before == after
            continue
        old, new = points_in(before, encoding), points_in(after, encoding)
        assert new.dtype.names == names
        assert np.linalg.norm(xyz(old) - xyz(new), axis=1).max() <= bound
        assert (bound > 0) == (xyz(old) != xyz(new)).any()


@pytest.mark.parametrize("kind", KINDS)
def test_moved_points_leave_a_valid_recording(lpcm, kind):
    path = write_recording(kind, "drive")
    assert "moves of up to 20 mm" in lpcm("encode", path, "-o", "a.lpcm", "--max-error", "2cm", "--verify")
    lpcm("decode", "a.lpcm", "-o", "out")
    assert_same_but_points(kind, "out" / path, cloud().dtype.names, 0.02)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("command", ["encode", "decode"])
def test_dropped_fields_leave_a_valid_recording(lpcm, kind, command):
    path, fields = write_recording(kind, "drive"), {command: ["--fields", "x,y,z"]}
    lpcm("encode", path, "-o", "a.lpcm", "--verify", *fields.get("encode", []))
    lpcm("decode", "a.lpcm", "-o", "out", *fields.get("decode", []))
    assert_same_but_points(kind, "out" / path, ("x", "y", "z"), 0)


@pytest.mark.parametrize("kind", ["bag", "mcap", "db3", "bag lz4", "mcap zstd", "db3 message", "db3 file"])
@pytest.mark.parametrize("victim", [Type.CHUNK, Type.FRAME])
@pytest.mark.parametrize("place", [0, 2])
def test_damage_costs_only_the_messages_near_it(lpcm, kind, victim, place):
    written = messages(kind, range(16), noise=300_000)
    path = write_recording(kind, "drive", written)
    lpcm("encode", path, "-o", "a.lpcm")
    blob = bytearray(Path("a.lpcm").read_bytes())
    found = [record for record in walk(lambda at, size: bytes(blob[at : at + size])) if record.type == victim]
    blob[found[place].offset + 60] ^= 1
    lpcm("recover", save("bad.lpcm", blob), "-o", "saved.lpcm", status=3)
    assert path.name in lpcm("decode", "saved.lpcm", "-o", "out")
    restored = read_recording("out" / path)
    assert restored == [each for each in written if each in restored]
    assert len(written) - len(restored) in ([1] if victim == Type.FRAME else range(1, 13))
    assert "only in part" in lpcm("verify", "saved.lpcm", "--against", path, status=1)


@pytest.mark.parametrize("kind", ["bag", "mcap zstd", "db3"])
def test_scans_and_attachments_copied_through_the_api_still_restore_their_recording(lpcm, kind):
    path = write_recording(kind, "drive")
    lpcm("encode", path, "-o", "a.lpcm")
    with Reader("a.lpcm") as reader, Writer("copy.lpcm", max_error=0.02) as writer:
        for scan in reader:
            writer.write_scan(scan)
        for name in reader.attachments:
            writer.attach(name, reader.attachment(name))
    lpcm("decode", "copy.lpcm", "-o", "out")
    assert list(files("out")) == [path.name]
    assert_same_but_points(kind, "out" / path, cloud().dtype.names, 0.02)


@pytest.mark.parametrize("options", [[], ["--max-error", "2cm"]])
def test_a_database_takes_its_log_along(lpcm, options):
    path, written = write_recording("db3", "live/drive", messages("db3", range(2))), messages("db3")
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA journal_mode = wal")
        rows = [(1 if each.type == CLOUD else 2, each.log_ns, each.data) for each in written[4:]]
        database.executemany("INSERT INTO messages VALUES (NULL, ?, ?, ?)", rows)
        database.commit()
        before = files(shutil.copytree("live", "in"))
    assert "4 scans" in lpcm("encode", "in/drive.db3", "-o", "a.lpcm", "--verify", *options)
    lpcm("decode", "a.lpcm", "-o", "out")
    assert files("in") == before
    if options:
        assert_same_but_points("db3", "out/drive.db3", cloud().dtype.names, 0.02)
    assert files("out").keys() == {"drive.db3"} if options else files("out") == before


def test_an_old_log_never_stays_beside_a_restored_database(lpcm):
    lpcm("encode", write_recording("db3", "drive"), "-o", "a.lpcm")
    save("out/drive.db3-wal", "of another database")
    assert "drive.db3-wal exists" in lpcm("decode", "a.lpcm", "-o", "out", status=1)
    lpcm("decode", "a.lpcm", "-o", "out", "--force")
    assert list(files("out")) == ["drive.db3"]


def tracks_of(lpcm, recorded):
    """`recorded` gives the numbers of each file's clouds, which set their times."""
    for name, numbers in recorded.items():
        stem, _, kind = name.rpartition(".")
        write_recording(kind, f"in/{stem}", messages(kind, numbers))
    lpcm("encode", "in", "-o", "a.lpcm", "--verify")
    return {track.name: len(Reader("a.lpcm", track=track.name)) for track in Reader("a.lpcm").tracks}


@pytest.mark.parametrize(
    ("recorded", "tracks"),
    [
        ({"run_0.bag": [0, 1], "run_1.bag": [2, 3]}, {"/points": 4}),
        ({"r_2026-03-01-10-00-00_0.bag": [0, 1], "r_2026-03-01-10-05-00_1.bag": [2]}, {"/points": 3}),
        ({"robot_1.bag": [0, 1], "robot_2.bag": [0, 1]}, {"robot_1:/points": 2, "robot_2:/points": 2}),
        ({"robot_1.bag": [0], "robot_2.bag": [100]}, {"robot_1:/points": 1, "robot_2:/points": 1}),
        (
            {f"2026-03-01-10-00-0{n}_{n // 2}.bag": [2 * n, 2 * n + 3] for n in range(4)},
            {"2026-03-01-10-00-00_0:/points": 4, "2026-03-01-10-00-01_0:/points": 4},
        ),
        ({"run_0.mcap": [0], "run_1.mcap": [9000]}, {"run_0:/points": 1, "run_1:/points": 1}),
        ({"day/a.bag": [0], "day/a.mcap": [1]}, {"day/a.bag:/points": 1, "day/a.mcap:/points": 1}),
        ({"a/x.bag": [0], "b/x.bag": [0]}, {"a:/points": 1, "b:/points": 1}),
    ],
)
def test_only_the_parts_of_one_recording_share_a_track(lpcm, recorded, tracks):
    assert tracks_of(lpcm, recorded) == tracks


def test_a_topic_that_clashes_with_none_keeps_its_name_and_tracks_may_be_chosen(lpcm):
    write_recording("bag", "in/c", [cloud_at(0, "ros1", topic="/rear")])
    assert tracks_of(lpcm, {"a.bag": [0], "b.bag": [0]}).keys() == {"a:/points", "b:/points", "/rear"}
    assert "2 scans" in lpcm("encode", "in", "-o", "b.lpcm", "--track", "/rear", "--track", "b:/points", "--verify")
    lpcm("decode", "a.lpcm", "-o", "out", "--track", "/rear", "--track", "a:/points")
    assert sorted(files("out")) == ["a_points.bag", "rear.bag"]
    lpcm("verify", "a.lpcm", "--against", "in/b.bag")
    assert [each["path"] for each in json.loads(lpcm("ls", "b.lpcm", "--json"))] == ["b_points.bag", "rear.bag"]


@pytest.mark.parametrize("kind", ["bag", "mcap zstd", "db3"])
def test_ls_gives_the_topics_of_a_recording(lpcm, kind):
    path = write_recording(kind, "drive")
    lpcm("encode", path, "-o", "a.lpcm")
    (listed,) = json.loads(lpcm("ls", "a.lpcm", "--json"))
    assert (listed["path"], listed["size"], listed["exact"]) == (path.name, path.stat().st_size, " " not in kind)
    times = {"start_ns": START_NS, "end_ns": START_NS + 3 * PERIOD_NS}
    assert listed["topics"][0] == {"name": "/points", "type": CLOUD, "count": 4, **times}
    assert "/noise" in lpcm("ls", "a.lpcm")
