"""Livox's and Foxglove's cloud messages are scans, with all that PointCloud2 topics have."""

import struct
from pathlib import Path

import numpy as np
import pytest
from foxglove_schemas_protobuf.FrameTransform_pb2 import FrameTransform
from hypothesis import given
from hypothesis import strategies as st
from rosbags import rosbag1

from cloud_messages import (
    FOXGLOVE,
    LIVOX,
    LIVOX_POINT,
    PROTOBUF,
    damaged_frame,
    encoding_of,
    message_of,
    parsed,
    protobuf_of,
    write_protobuf,
)
from lpcm_core import Reader
from lpcm_core.errors import LpcmError
from lpcm_plugins.formats.bags.clouds import CLOUD
from lpcm_plugins.formats.bags.dialects import dialect_of
from recordings import PERIOD_NS, START_NS, read_recording, write_recording
from samples import cloud, xyz

ROS_KINDS = ["bag", "bag lz4", "mcap", "mcap message", "db3", "db3 message"]
CASES = [(type, kind) for type in (LIVOX, FOXGLOVE) for kind in ROS_KINDS] + [(PROTOBUF, "mcap")]
PLAIN_CASES = [(type, kind) for type, kind in CASES if " " not in kind]
TIMES_NS = [START_NS + number * PERIOD_NS for number in range(4)]
CLOUDS = [cloud(count, LIVOX_POINT, seed=count) for count in (300, 301, 0, 1)]


def recorded(type, kind):
    if type == PROTOBUF:
        values = [("/lidar", at, protobuf_of(points, at)) for points, at in zip(CLOUDS, TIMES_NS)]
        return write_protobuf(Path("drive.mcap"), values)
    messages = [message_of(points, at, type, encoding_of(kind)) for points, at in zip(CLOUDS, TIMES_NS)]
    return write_recording(kind, "drive", messages)


def clouds_in(path, kind):
    found = [parsed(message, encoding_of(kind)) for message in read_recording(path)]
    assert [each.stamp_ns for each in found] == TIMES_NS
    return [each.points for each in found]


def values(clouds):
    return [points.tolist() for points in clouds]


@pytest.mark.parametrize(("type", "kind"), CASES)
def test_messages_are_scans_and_come_back_as_they_were(lpcm, type, kind):
    path = recorded(type, kind)
    lpcm("encode", path, "-o", "a.lpcm", "--strict", "--verify")
    lpcm("decode", "a.lpcm", "-o", "out")
    with Reader("a.lpcm") as reader:
        assert [(scan.stamp_ns, scan.points.tolist()) for scan in reader] == list(zip(TIMES_NS, values(CLOUDS)))
        assert reader.tracks[0].frame == "lidar"
    assert read_recording("out" / path) == read_recording(path)
    assert " " in kind or ("out" / path).read_bytes() == path.read_bytes()


@pytest.mark.parametrize(("type", "kind"), CASES)
@pytest.mark.parametrize("order", [[], ["--reorder"]])
def test_moved_points_leave_valid_messages(lpcm, type, kind, order):
    path = recorded(type, kind)
    lpcm("encode", path, "-o", "a.lpcm", "--max-error", "2cm", *order, "--verify")
    lpcm("decode", "a.lpcm", "-o", "out")
    before, after = CLOUDS[0], clouds_in("out" / path, kind)[0]
    nearest_m = np.linalg.norm(xyz(before)[:, None] - xyz(after), axis=2).min(axis=1)
    assert 0 < nearest_m.max() <= 0.02 and sorted(before["tag"]) == sorted(after["tag"])


@pytest.mark.parametrize(("type", "kind"), CASES)
@pytest.mark.parametrize("command", ["encode", "decode"])
def test_dropped_fields_are_gone_or_where_the_type_fixes_them_zero(lpcm, type, kind, command):
    path, fields = recorded(type, kind), {command: ["--fields", "x,y,z,line"]}
    lpcm("encode", path, "-o", "a.lpcm", "--verify", *fields.get("encode", []))
    lpcm("decode", "a.lpcm", "-o", "out", *fields.get("decode", []))
    found, kept = clouds_in("out" / path, kind), ["x", "y", "z", "line"]
    assert values(points[kept] for points in found) == values(points[kept] for points in CLOUDS)
    assert not found[0]["tag"].any() if type == LIVOX else list(found[0].dtype.names) == kept


@pytest.mark.parametrize(("type", "kind"), PLAIN_CASES)
@pytest.mark.parametrize("format", ["bag", "mcap"])
def test_a_new_recording_keeps_livox_messages_if_it_can_and_else_has_point_cloud2(lpcm, type, kind, format):
    lpcm("encode", recorded(type, kind), "-o", "a.lpcm", "--scans-only", "--verify")
    lpcm("decode", "a.lpcm", "-o", "out", "--format", format, "--track", "/lidar")
    path = Path(f"out/lidar.{format}")
    is_kept = type == LIVOX and encoding_of(kind) == encoding_of(format)
    assert {message.type for message in read_recording(path)} == {LIVOX if is_kept else CLOUD}
    assert values(clouds_in(path, format)) == values(CLOUDS)


def test_a_new_bag_has_the_checksum_that_the_livox_driver_expects(lpcm):
    lpcm("encode", recorded("livox_ros_driver/msg/CustomMsg", "bag"), "-o", "a.lpcm")
    lpcm("decode", "a.lpcm", "-o", "out", "--format", "bag")
    with rosbag1.Reader("out/lidar.bag") as bag:
        assert bag.connections[0].digest == "e4d6829bdfe657cb6c21a746c86b21a6"


@pytest.mark.parametrize("package", ["livox_interfaces", "livox_ros2_driver", "livox_ros_driver"])
@pytest.mark.parametrize("padding", [b"", b"\0"])
def test_each_livox_package_is_read_with_or_without_the_last_padding(lpcm, package, padding):
    message = message_of(CLOUDS[0], START_NS, f"{package}/msg/CustomMsg", "cdr")
    path = write_recording("db3 message", "drive", [message._replace(data=message.data + padding)])
    lpcm("encode", path, "-o", "a.lpcm", "--strict")
    lpcm("decode", "a.lpcm", "-o", "out")
    assert read_recording("out" / path) == read_recording(path)
    assert Reader("a.lpcm")[0].points.tolist() == CLOUDS[0].tolist()


def test_reordering_is_refused_where_padding_could_replace_a_byte_of_the_length(lpcm):
    message = message_of(CLOUDS[0], START_NS, LIVOX, "cdr")
    path = write_recording("mcap", "drive", [message._replace(data=message.data[:-20] + b"!" + message.data[-19:])])
    assert "padding" in lpcm("encode", path, "-o", "a.lpcm", "--reorder", status=1)
    lpcm("encode", path, "-o", "a.lpcm", "--strict", "--verify")


@pytest.mark.parametrize(("type", "kind"), PLAIN_CASES)
def test_a_lost_scan_costs_only_its_message(lpcm, type, kind):
    path = recorded(type, kind)
    lpcm("encode", path, "-o", "a.lpcm")
    lpcm("recover", damaged_frame("a.lpcm", 1), "-o", "saved.lpcm", status=3)
    lpcm("decode", "saved.lpcm", "-o", "out")
    first, _, *others = read_recording(path)
    assert read_recording("out" / path) == [first, *others]


def _contradictions():
    livox = message_of(CLOUDS[0], START_NS, LIVOX, "ros1")
    miscounted = livox.data.replace(struct.pack("<I", 300), struct.pack("<I", 299), 1)
    foxglove = message_of(CLOUDS[0], START_NS, FOXGLOVE, "ros1")
    return [
        (livox, miscounted, "point_num is 299"),
        (livox, livox.data + b"more", "disagree with its size"),
        (livox, livox.data[:20], "cut short"),
        (foxglove, foxglove.data[:-1], "disagree with its data"),
    ]


@pytest.mark.parametrize("number", range(4))
def test_a_message_that_contradicts_itself_is_kept_and_told_once(lpcm, number):
    whole, data, cause = _contradictions()[number]
    path = write_recording("bag", "drive", [whole._replace(data=data), whole._replace(data=data), whole])
    assert lpcm("encode", path, "-o", "a.lpcm").count(cause) == 1
    lpcm("decode", "a.lpcm", "-o", "out")
    assert ("out" / path).read_bytes() == path.read_bytes() and len(Reader("a.lpcm")) == 1


def test_a_foxglove_cloud_is_posed_by_the_transforms_and_its_own_origin(lpcm):
    quarter_turn, messages = {"z": 0.5**0.5, "w": 0.5**0.5}, []
    for second in (1, 3):
        frames = {"parent_frame_id": "map", "child_frame_id": "lidar"}
        moved = FrameTransform(
            timestamp={"seconds": second}, translation={"x": second}, rotation=quarter_turn, **frames
        )
        messages.append(("/tf", second, moved))
    origin = {"position": {"x": 5}, "orientation": {"w": 1}}
    messages.append(("/lidar", 2, protobuf_of(CLOUDS[0], 2 * 10**9, pose=origin)))
    lpcm("encode", write_protobuf(Path("drive.mcap"), messages), "-o", "a.lpcm", "--strict")
    assert np.allclose(Reader("a.lpcm")[0].pose[:3, 3], [2, 5, 0])


@pytest.mark.parametrize(("type", "encoding"), [(LIVOX, "cdr"), (FOXGLOVE, "cdr"), (PROTOBUF, "protobuf")])
@given(place=st.integers(0, 200), change=st.binary(max_size=4), length=st.integers(0, 4))
def test_any_bytes_give_their_own_scan_or_a_plain_error(type, encoding, place, change, length):
    points, dialect = CLOUDS[0][:3], dialect_of(type, encoding)
    whole = protobuf_of(points).SerializeToString() if type == PROTOBUF else message_of(points, 1, type, encoding).data
    data = whole[:place] + change + whole[place + length :]
    try:
        scan = dialect.scan_of(data)
    except LpcmError:
        return
    assert not scan or dialect.message_of(scan) == data
