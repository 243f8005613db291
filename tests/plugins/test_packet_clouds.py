"""A driver's small clouds, one for each packet, are joined into scans of a turn and still come back one by one."""

from pathlib import Path

import numpy as np
import pytest
from numpy.lib.recfunctions import append_fields

from cloud_messages import (
    LIVOX,
    LIVOX_POINT,
    damaged_frame,
    encoding_of,
    message_of,
    packets_of,
    parsed,
    protobuf_of,
    write_protobuf,
)
from lpcm_core import Reader
from lpcm_plugins.formats.bags import gathering
from lpcm_plugins.formats.bags.clouds import CLOUD
from lpcm_tools.maps.deskewing import deskewed
from lpcm_tools.storing.contents import Contents
from lpcm_tools.storing.wishes import Wishes
from recordings import START_NS, noise_at, read_recording, write_recording
from samples import cloud, drive, xyz

PACKET_POINTS = 128
PLAIN_KINDS = ["bag", "mcap", "db3"]


def turns():
    return [scan.points for scan in drive()]


def recorded(kind, messages=None):
    """With another topic's messages among the clouds."""
    messages = messages or packets_of(turns(), PACKET_POINTS, encoding_of(kind))
    others = [noise_at(number, encoding_of(kind)) for number in range(4)]
    return write_recording(kind, "drive", sorted(messages + others, key=lambda message: message.log_ns))


def clouds_in(path, kind):
    return [parsed(each, encoding_of(kind)) for each in read_recording(path) if each.topic == "/lidar"]


def scan_sizes(path):
    return [scan.points.size for scan in Contents(path, Wishes()).scans()]


def assert_are_turns(sizes, expected):
    assert len(sizes) == len(expected)
    assert np.abs(np.subtract(sizes, [len(turn) for turn in expected])).max() <= 2 * PACKET_POINTS


@pytest.mark.parametrize("kind", [*PLAIN_KINDS, "bag lz4", "mcap zstd", "db3 file"])
def test_packets_become_turns_and_come_back_as_they_were(lpcm, kind):
    path = recorded(kind)
    lpcm("encode", path, "-o", "a.lpcm", "--strict", "--verify")
    lpcm("decode", "a.lpcm", "-o", "out")
    assert_are_turns([scan.points.size for scan in Reader("a.lpcm")], turns())
    assert read_recording("out" / path) == read_recording(path)
    assert " " in kind or ("out" / path).read_bytes() == path.read_bytes()


@pytest.mark.parametrize("period_ms", [50, 200])
@pytest.mark.parametrize("options", [{}, {"stamp_ns": 0}])
@pytest.mark.parametrize("sector_deg", [360, 120])
def test_the_points_show_where_a_turn_ends(lpcm, period_ms, options, sector_deg):
    seen = [turn[: len(turn) * sector_deg // 360] for turn in turns()]
    assert_are_turns(
        scan_sizes(recorded("bag", packets_of(seen, 32, "ros1", CLOUD, period_ms * 10**6, **options))), seen
    )


@pytest.mark.parametrize("kind", PLAIN_KINDS)
def test_a_sensor_that_does_not_spin_gets_a_scan_every_tenth_of_a_second(lpcm, kind):
    frames = [cloud(1000, LIVOX_POINT, seed) for seed in range(3)]
    path = recorded(kind, packets_of(frames, 10, encoding_of(kind), LIVOX))
    lpcm("encode", path, "-o", "a.lpcm", "--strict", "--verify")
    assert [scan.points.tolist() for scan in Reader("a.lpcm")] == [frame.tolist() for frame in frames]


def test_foxglove_packets_are_joined_too(lpcm):
    packets = np.split(cloud(1000), 50)
    messages = [
        ("/lidar", START_NS + n * 10**6, protobuf_of(own, START_NS + n * 10**6)) for n, own in enumerate(packets)
    ]
    lpcm("encode", write_protobuf(Path("drive.mcap"), messages), "-o", "a.lpcm", "--strict", "--verify")
    lpcm("decode", "a.lpcm", "-o", "out", "--format", "bag")
    assert len(Reader("a.lpcm")) == 1
    assert [each.points.tolist() for each in clouds_in("out/lidar.bag", "bag")] == [own.tolist() for own in packets]


def test_sweeps_at_a_hundred_hertz_stay_a_scan_each_even_if_logged_in_bursts(lpcm):
    stamps_ns = START_NS + np.arange(60) * 10**7 + np.random.default_rng(0).integers(0, 9 * 10**6, 60)
    log_times_ns = [START_NS + number // 20 * 2 * 10**8 + number for number in range(60)]
    messages = [message_of(cloud(), at, CLOUD, "ros1", stamp_ns=int(own)) for at, own in zip(log_times_ns, stamps_ns)]
    assert scan_sizes(recorded("bag", messages)) == [len(cloud())] * 60


def test_two_sensors_on_one_topic_get_their_own_turns(lpcm):
    messages = [each for frame in ("left", "right") for each in packets_of(turns(), PACKET_POINTS, "ros1", frame=frame)]
    path = recorded("bag", messages)
    lpcm("encode", path, "-o", "a.lpcm", "--strict", "--verify")
    assert_are_turns(scan_sizes(path), [turn for turn in turns() for _ in range(2)])


@pytest.mark.parametrize("kind", ["bag lz4", "db3"])
def test_turns_end_early_rather_than_hold_more_memory(lpcm, monkeypatch, kind):
    monkeypatch.setattr(gathering, "MOST_WAITING_BYTES", 60_000)
    path = recorded(kind)
    lpcm("encode", path, "-o", "a.lpcm", "--max-error", "1cm", "--verify")
    assert PACKET_POINTS < max(scan_sizes(path)) <= 60_000 / 16


@pytest.mark.parametrize("kind", [*PLAIN_KINDS, "mcap zstd", "db3 message"])
@pytest.mark.parametrize("order", [[], ["--reorder"]])
def test_moved_points_stay_in_their_own_messages(lpcm, kind, order):
    path = recorded(kind)
    lpcm("encode", path, "-o", "a.lpcm", "--max-error", "2cm", *order, "--verify")
    lpcm("decode", "a.lpcm", "-o", "out")
    for before, after in zip(clouds_in(path, kind), clouds_in("out" / path, kind), strict=True):
        assert before.stamp_ns == after.stamp_ns and len(before.points) == len(after.points)
        assert np.linalg.norm(xyz(before.points)[:, None] - xyz(after.points), axis=2).min(axis=1).max() <= 0.02


@pytest.mark.parametrize("kind", [*PLAIN_KINDS, "mcap zstd"])
@pytest.mark.parametrize("command", ["encode", "decode"])
def test_dropped_fields_are_zero_in_joined_messages(lpcm, kind, command):
    path, fields = recorded(kind), {command: ["--fields", "x,y,z"]}
    lpcm("encode", path, "-o", "a.lpcm", "--verify", *fields.get("encode", []))
    lpcm("decode", "a.lpcm", "-o", "out", *fields.get("decode", []))
    for before, after in zip(clouds_in(path, kind), clouds_in("out" / path, kind), strict=True):
        assert before.stamp_ns == after.stamp_ns and np.array_equal(xyz(before.points), xyz(after.points))
        assert not after.points["intensity"].any()


@pytest.mark.parametrize("format", ["bag", "mcap"])
@pytest.mark.parametrize("fields", [[], ["--fields", "x,y,z"]])
def test_a_new_recording_has_the_messages_that_were_joined(lpcm, format, fields):
    organised = [message_of(cloud(48).reshape(4, 12), START_NS + n * 10**6, CLOUD, "ros1") for n in range(20)]
    path = recorded("bag", organised)
    lpcm("encode", path, "-o", "a.lpcm", "--scans-only", "--verify")
    lpcm("decode", "a.lpcm", "-o", "out", "--format", format, *fields)
    assert len(Reader("a.lpcm")) == 1
    for before, after in zip(clouds_in(path, "bag"), clouds_in(f"out/lidar.{format}", format), strict=True):
        assert before.stamp_ns == after.stamp_ns and np.array_equal(xyz(before.points), xyz(after.points))
    if format == "bag" and not fields:
        assert read_recording("out/lidar.bag") == organised


@pytest.mark.parametrize("kind", [*PLAIN_KINDS, "mcap zstd"])
def test_a_lost_turn_costs_only_its_own_messages(lpcm, kind):
    path = recorded(kind)
    lpcm("encode", path, "-o", "a.lpcm")
    lpcm("recover", damaged_frame("a.lpcm", 1), "-o", "saved.lpcm", status=3)
    lpcm("decode", "saved.lpcm", "-o", "out")
    written, restored = read_recording(path), read_recording("out" / path)
    assert restored == [each for each in written if each in restored]
    lost_points = sum(len(parsed(each, encoding_of(kind)).points) for each in written if each not in restored)
    assert lost_points == scan_sizes(path)[1]


@pytest.mark.parametrize(("name", "packet_points"), [("vlp16", 192), ("hdl32", 384), ("hesai40-dual", 304)])
def test_real_turns_take_little_more_in_packets_than_whole(lpcm, data, name, packet_points):
    """The points are real; the messages around them are made here."""
    real = [scan.points for scan in Contents(data / name, Wishes()).scans()]
    for stem, count in (("whole", 10**9), ("packets", packet_points)):
        lpcm("encode", write_recording("bag", stem, packets_of(real, count, "ros1")), "-o", f"{stem}.lpcm", "--verify")
    assert Path("packets.lpcm").stat().st_size <= 1.2 * Path("whole.lpcm").stat().st_size


def test_reordering_costs_joined_packets_nothing(lpcm):
    path = recorded("bag")
    lpcm("encode", path, "-o", "a.lpcm")
    lpcm("encode", path, "-o", "b.lpcm", "--reorder")
    lpcm("decode", "b.lpcm", "-o", "out")
    assert ("out" / path).read_bytes() == path.read_bytes()
    assert Path("b.lpcm").stat().st_size < 1.01 * Path("a.lpcm").stat().st_size


@pytest.mark.parametrize("unit_s", [1, 1e-9])
def test_deskewing_counts_each_points_time_from_its_own_message(lpcm, unit_s):
    timed = []
    for turn in turns():
        point_s = 0.1 / len(turn)
        timed.append(
            append_fields(turn, "time", np.arange(len(turn)) % PACKET_POINTS * point_s / unit_s, "<f4", usemask=False)
        )
    scan, *_ = Contents(recorded("bag", packets_of(timed, PACKET_POINTS, "ros1")), Wishes()).scans()
    moved = np.eye(4)
    moved[0, 3] = 1
    indices = np.arange(scan.points.size)
    straight = deskewed(scan, scan.xyz(), indices, 0, [np.eye(4), moved], [scan.stamp_ns, scan.stamp_ns + 10**8])
    assert scan.is_joined and np.allclose((straight - scan.xyz())[:, 0], indices / len(timed[0]), atol=0.01)
