"""Captures and bags of raw packets come back byte for byte, and smaller than xz makes them. Most are synthetic."""

import functools
import json
import lzma
import struct
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import zstandard

from lpcm_core import Reader
from lpcm_core.container.framing import walk
from lpcm_core.container.records import Type
from lpcm_core.kit.findings import Packets
from lpcm_core.originals import splitting
from lpcm_core.packets.search import known, planner
from lpcm_plugins.formats.bags.clouds import header_of, serialised, types_of
from lpcm_plugins.formats.captures import capture, datagrams
from lpcm_tools.encoding import encode
from lpcm_tools.packet_simulator import SENSOR, PacketFormat, frames_of, pcap_of, pcapng_of, simulate_packets
from recordings import START_NS, Message, messages, read_recording, write_recording
from samples import save

SINGLE = PacketFormat()
DUAL = PacketFormat(replace(SENSOR, echoes=2), has_crc=True)


@functools.cache
def packets(count=240, format=SINGLE):
    return [bytes(packet) for packet in simulate_packets(count, format)]


def stored_size(lpcm, path, *options):
    lpcm("encode", path, "-o", "a.lpcm", "--force", *options)
    lpcm("decode", "a.lpcm", "-o", "out", "--force")
    assert Path("out", path.name).read_bytes() == path.read_bytes()
    return Path("a.lpcm").stat().st_size


def assert_beats_xz(lpcm, path, *options):
    assert stored_size(lpcm, path, *options) < 0.8 * len(lzma.compress(path.read_bytes()))


def streams(lpcm):
    return json.loads(lpcm("info", "a.lpcm", "--json"))["packets"]


def with_vlan(frame):
    return frame[:12] + b"\x81\x00\x00\x07" + frame[12:]


def over_ipv6(frame):
    """With its fragment header, if it is a fragment."""
    id, fragment = struct.unpack_from(">HH", frame, 18)
    extension = struct.pack(">BxHI", 17, fragment << 3 & 0xFFFF | fragment >> 13, id) if fragment else b""
    head = struct.pack(">IHBB32s", 6 << 28, len(extension + frame[34:]), 44 if fragment else 17, 64, frame[26:34])
    return frame[:12] + b"\x86\xdd" + head + extension + frame[34:]


def on_any_interface(frames):
    """As `tcpdump -i any` writes them."""
    data = pcap_of(bytes(4) + frame[:10] + frame[12:] for frame in frames)
    return data[:20] + struct.pack("<I", 113) + data[24:]


CAPTURES = {
    "a.pcap": lambda: pcap_of(frames_of(packets()), ">"),
    "A.PCAP12": lambda: pcap_of(map(with_vlan, frames_of(packets()))),
    "a.pcapng": lambda: pcapng_of(frames_of(packets(format=DUAL), mtu=400), ">"),
    "ipv6.pcapng": lambda: pcapng_of(map(over_ipv6, frames_of(packets(), mtu=500))),
    "any.cap": lambda: on_any_interface(frames_of(packets())),
    "joined.pcap": lambda: pcap_of(frames_of(packets()[:120])) + pcap_of(frames_of(packets()[120:])),
}


@pytest.mark.parametrize("name", CAPTURES)
def test_a_capture_needs_no_options(lpcm, name):
    assert_beats_xz(lpcm, save(name, CAPTURES[name]()), "--strict")
    assert [(each["lasers"], each["count"]) for each in streams(lpcm)] == [(24, 240)]
    assert "24 lasers" in lpcm("ls", "a.lpcm") and "packets" in lpcm("dump", "a.lpcm")
    assert not Reader("a.lpcm").tracks


def test_a_rough_network_and_a_cut_cost_only_bytes(lpcm):
    random = np.random.default_rng(0)
    first, second = frames_of(packets(), mtu=500), frames_of(packets(format=DUAL), host=202, mtu=500)
    frames = [frame for pair in zip(first, second) for frame in pair if random.random() > 0.01]
    for at in random.integers(0, len(frames) - 4, 20):
        frames[at], frames[at + 3] = frames[at + 3], frames[at]
        frames.insert(at, random.bytes(random.integers(1, 90)))
    path = save("a.pcap", pcap_of(frames)[:-100])
    assert_beats_xz(lpcm, path)
    assert sorted((each["lasers"], each["echoes"]) for each in streams(lpcm)) == [(24, 1), (24, 2)]
    assert "cut short" in lpcm("encode", path, "-o", "b.lpcm", "--strict", status=1)


@pytest.mark.parametrize(("content", "cause"), [(b"", "empty"), (b"\x1f\x8b" * 40, "not a pcap")])
def test_a_file_that_is_no_capture_is_kept(lpcm, content, cause):
    assert cause in lpcm("encode", save("a.pcap", content), "-o", "b.lpcm")
    stored_size(lpcm, Path("a.pcap"))


def test_encrypted_traffic_does_not_grow(lpcm):
    random = np.random.default_rng(0)
    path = save("a.pcap", pcap_of(frames_of([random.bytes(1200) for _ in range(300)])))
    assert stored_size(lpcm, path) < 1.01 * len(zstandard.compress(path.read_bytes(), 3)) + 2000


def test_packets_that_are_relayed_take_no_more_than_zstd(lpcm):
    copies = [frames_of(packets(), host=host) for host in range(4)]
    path = save("a.pcap", pcap_of(frame for frames in zip(*copies) for frame in frames))
    assert stored_size(lpcm, path) < 1.01 * len(zstandard.compress(path.read_bytes(), 3)) + 2000


def test_fragments_that_a_capture_cut_short_are_still_packets(lpcm):
    assert_beats_xz(lpcm, save("a.pcap", pcap_of(frame[:380] for frame in frames_of(packets(), mtu=420))))


def test_a_bug_in_the_search_costs_only_bytes(lpcm, monkeypatch):
    monkeypatch.setattr(planner, "describe", lambda sample: [][0])
    with pytest.warns(RuntimeWarning, match="search failed"):
        stored_size(lpcm, save("a.pcap", pcap_of(frames_of(packets()))))


def test_short_streams_of_one_sensor_share_a_search(lpcm, monkeypatch):
    searches = []
    monkeypatch.setattr(planner, "describe", lambda sample, real=planner.describe: searches.append(1) or real(sample))
    frames = [frame for host in range(6) for frame in frames_of(packets()[40 * host :][:40], host=host)]
    stored_size(lpcm, save("a.pcap", pcap_of(frames)))
    assert (len(searches), len(streams(lpcm))) == (1, 6)


def test_commands_that_need_scans_say_that_there_are_none(lpcm):
    lpcm("encode", save("a.pcap", pcap_of(frames_of(packets()))), "-o", "a.lpcm")
    for command in (["map", "-o", "a.ply"], ["view", "-o", "a.png"], ["poses", "-o", "a.txt"]):
        assert "holds no scans" in lpcm(command[0], "a.lpcm", *command[1:], status=1)


def test_wrong_hints_cost_only_bytes(lpcm, monkeypatch):
    def take(flows):
        yield from (Packets("a", 825, [24, 825 * 100]), Packets("b", 100, [5000, 100_000, 5000, 100_000]))
        yield from (Packets("c", 50, [-70, 9000, 10**12, 9000]), Packets("d", 0, [0, 9]), Packets("e", 9, [0, -90, 3]))

    monkeypatch.setattr(datagrams.Flows, "take", take)
    stored_size(lpcm, save("a.pcap", pcap_of(frames_of(packets()))))


def test_packets_stay_exact_under_lossy_options_and_are_no_scans(lpcm):
    path = save("a.pcap", pcap_of(frames_of(packets())))
    assert_beats_xz(lpcm, path, "--max-error", "5cm", "--reorder", "--fields", "x,y,z")
    assert "packets, and no scans" in lpcm("encode", path, "-o", "b.lpcm", "--scans-only", status=1)


@pytest.mark.parametrize("options", [["--coder", "neural"], ["--coder", "ppmd"], ["--preset", "best"]])
def test_packets_go_through_the_chosen_coder(lpcm, options):
    stored_size(lpcm, save("a.pcap", pcap_of(frames_of(packets()))), *options)
    plugins = [entry["id"] for entry in json.loads(lpcm("dump", "a.lpcm", "--json", "--type", "plugin"))]
    assert set(plugins) == {"rans16" if "best" in options else options[1]}  # so short a file cannot pay for weights


# Bags

PACKET, TURN = "made_up/msg/Packet", "made_up/msg/Turn"


def bag_messages(kind, per_message):
    from rosbags.typesys import get_types_from_msg

    encoding = "ros1" if kind.startswith("bag") else "cdr"
    store, size = types_of(encoding), len(packets()[0])
    store.register(get_types_from_msg(f"builtin_interfaces/Time stamp\nuint8[{size}] data", PACKET))
    store.register(get_types_from_msg("std_msgs/Header header\nmade_up/Packet[] packets", TURN))
    times = [START_NS + 553_000 * number for number in range(len(packets()))]
    stamps = [header_of(time_ns, "", encoding).stamp for time_ns in times]
    singles = [store.types[PACKET](stamp, np.frombuffer(data, "u1")) for stamp, data in zip(stamps, packets())]
    for first in range(0, len(singles), per_message):
        turn = store.types[TURN](header_of(times[first], "lidar", encoding), singles[first : first + per_message])
        message, type = (turn, TURN) if per_message > 1 else (singles[first], PACKET)
        yield Message("/raw", type, times[first], serialised(message, type, encoding))


@pytest.mark.parametrize("per_message", [1, 70])
@pytest.mark.parametrize("kind", ["bag", "mcap", "db3"])
def test_the_packets_of_a_bag_are_found_whatever_their_type(lpcm, kind, per_message):
    assert_beats_xz(lpcm, write_recording(kind, "a", list(bag_messages(kind, per_message))), "--strict")
    assert [(each["name"], each["lasers"], each["count"]) for each in streams(lpcm)] == [("/raw", 24, 240)]


@pytest.mark.parametrize("kind", ["bag lz4", "mcap zstd", "db3 file"])
def test_packets_in_compressed_chunks_and_beside_clouds(lpcm, kind):
    written = sorted([*bag_messages(kind, 70), *messages(kind)], key=lambda message: message.log_ns)
    path = write_recording(kind, "a", written)
    lpcm("encode", path, "-o", "a.lpcm", "--fields", "x,y,z", "--verify")
    lpcm("decode", "a.lpcm", "-o", "out")
    raw = [message for message in written if message.topic == "/raw"]
    assert [message for message in read_recording("out" / path) if message.topic == "/raw"] == raw
    assert [each["lasers"] for each in streams(lpcm)] == [24]
    lpcm("encode", path, "-o", "a.lpcm", "--scans-only", "--force")
    assert not streams(lpcm) and len(Reader("a.lpcm")) == 4


@pytest.mark.parametrize("kind", ["bag", "mcap", "db3"])
def test_a_steady_stream_of_small_messages_beats_zstd(lpcm, kind):
    encoding, type = "ros1" if kind == "bag" else "cdr", "sensor_msgs/msg/Imu"
    types, random, written = types_of(encoding).types, np.random.default_rng(0), []
    vector, unknown = types["geometry_msgs/msg/Vector3"], np.zeros(9)
    for number in range(2000):
        time_ns = START_NS + number * 5_000_000 + 1000 * int(random.integers(50))
        turning, force = (vector(*(np.rint(random.normal(mean, 9, 3)) * 0.00119)) for mean in (0, 8000))
        level = types["geometry_msgs/msg/Quaternion"](0, 0, 0, 1)
        imu = types[type](header_of(time_ns, "imu", encoding), level, unknown, turning, unknown, force, unknown)
        written.append(Message("/imu", type, time_ns + int(random.integers(9000)), serialised(imu, type, encoding)))
    path = write_recording(kind, "a", written)
    assert stored_size(lpcm, path) < 0.6 * len(zstandard.compress(path.read_bytes(), 3))


# Many chunks


@pytest.fixture
def short_pieces(monkeypatch):
    monkeypatch.setattr(splitting, "PIECE_REMAINDER_BYTES", 12_000)
    monkeypatch.setattr(capture, "BOUNDARY_STEP", 5000)


def packet_records(path):
    data = Path(path).read_bytes()
    return [record for record in walk(lambda at, size: data[at : at + size]) if record.type == Type.PACKETS]


def test_the_bytes_depend_on_neither_threads_nor_processes(lpcm, short_pieces):
    path = save("a.pcap", pcap_of(frames_of(packets())))
    encode(path, "one.lpcm", workers=1)
    encode(path, "three.lpcm", workers=3)
    with ProcessPoolExecutor(1) as executor:
        encode(path, "apart.lpcm", executor=executor)
    assert len(packet_records("one.lpcm")) > 3
    assert len({Path(f"{name}.lpcm").read_bytes() for name in ("one", "three", "apart")}) == 1


@pytest.mark.parametrize("victim", [0, 2])
@pytest.mark.parametrize(("capture_of", "order"), [(pcap_of, "<"), (pcapng_of, ">")])
def test_damage_costs_one_chunk_of_packets(lpcm, short_pieces, capture_of, order, victim):
    frames = frames_of(packets())
    lpcm("encode", save("a.pcap", capture_of(frames, order)), "-o", "a.lpcm")
    damaged, chunks = bytearray(Path("a.lpcm").read_bytes()), packet_records("a.lpcm")
    damaged[chunks[victim].offset + 100] ^= 1
    assert "checksum" in lpcm("decode", save("b.lpcm", bytes(damaged)), "-o", "out", status=1)
    assert "kB of attachments" in lpcm("recover", "b.lpcm", "-o", "c.lpcm", status=3)
    assert len(packet_records("c.lpcm")) == len(chunks) - 1
    assert "damaged" in lpcm("decode", "c.lpcm", "-o", "out")

    mended, header = Path("out/a.pcap").read_bytes(), capture_of([], order)
    kept = [frame in mended for frame in frames]
    assert 1 - 1.5 / len(chunks) < np.mean(kept) < 1
    assert mended.startswith(header) and len(mended) == len(
        capture_of(np.compress(kept, np.array(frames, object)), order)
    )


def test_a_sensor_that_changes_its_mode_gets_a_new_description(lpcm, short_pieces, monkeypatch):
    monkeypatch.setattr(planner, "FIRST_PATIENCE", 1)
    warming_up = [bytes(len(packets()[0]))] * 120
    assert_beats_xz(lpcm, save("a.pcap", pcap_of(frames_of(warming_up + packets()))))
    assert sum(each["count"] for each in streams(lpcm) if each["lasers"]) >= 200


# Real recordings: their maker, their lasers and echoes, and their size in kB.

REAL = {
    "velodyne-vlp16-pcap": ("Velodyne", 16, 1, 83),
    "velodyne-vlp16-bag": ("Velodyne", 16, 2, 173),
    "velodyne-vls128-bag": ("Velodyne", 128, 1, 1347),
    "hesai-40p-bag": ("Hesai", 40, 2, 198),
    "hesai-qt128-bag": ("Hesai", 128, 2, 213),
    "robosense-helios-bag": ("RoboSense", 32, 1, 135),
    "ouster-os1-64-fw1-pcap": ("Ouster", 64, 1, 337),
    "ouster-crc-pcap": ("Ouster", 128, 1, 49),
    "laserscan-hokuyo-bag": ("", 1, 1, 200),
}


@pytest.mark.parametrize("name", REAL)
def test_real_packets_keep_their_size_with_their_maker_in_the_table_or_not(lpcm, data, monkeypatch, name):
    *kind, size_kb = REAL[name]
    lpcm("encode", data / "packets" / name, "-o", "a.lpcm", "--verify")
    assert [streams(lpcm)[0][key] for key in ("maker", "lasers", "echoes")] == kind
    assert Path("a.lpcm").stat().st_size == pytest.approx(1000 * size_kb, rel=0.015)
    if maker := kind[0]:
        monkeypatch.delitem(known.MAKERS, maker)
        lpcm("encode", data / "packets" / name, "-o", "b.lpcm", "--verify")
        assert Path("b.lpcm").stat().st_size < 1.04 * Path("a.lpcm").stat().st_size
