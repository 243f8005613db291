"""Bags come back message for message, as the public libraries read them."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReader

from lpcm_core import Reader
from lpcm_plugins.formats.bags.clouds import CLOUD, header_of, serialised, types_of
from lpcm_tools.demo import write_drive
from lpcm_tools.simulator import SimulatedSensor
from recordings import contents
from samples import cloud, drive, files, raw, save

SECOND, WEEKS = 10**9, 3 * 7 * 86400 * 10**9
TF, ODOMETRY, TEXT = "tf2_msgs/msg/TFMessage", "nav_msgs/msg/Odometry", "std_msgs/msg/String"


def make(encoding, type, *fields):
    return types_of(encoding).types[type](*fields)


def cloud_message(encoding, stamp, padding=0, last_offset=12, cut=0):
    fields = [
        make(encoding, "sensor_msgs/msg/PointField", n, at, 7, 1) for n, at in zip("xyzi", (0, 4, 8, last_offset))
    ]
    rows = np.hstack(
        [cloud(60, seed=abs(stamp) % 7).view("u1").reshape(3, -1), np.full((3, padding), 0xAB, "u1")]
    ).ravel()
    message = make(
        encoding, CLOUD, header_of(stamp, "lidar", encoding), 3, 20, fields, False, 16, 320 + padding, rows[cut:], True
    )
    return CLOUD, serialised(message, CLOUD, encoding)


def parts(encoding, x):
    return make(encoding, "geometry_msgs/msg/Vector3", x, 0, 0), make(
        encoding, "geometry_msgs/msg/Quaternion", 0, 0, 0, 1
    )


def transform(encoding, stamp, parent, child, x):
    moved = make(encoding, "geometry_msgs/msg/Transform", *parts(encoding, x))
    stamped = make(encoding, "geometry_msgs/msg/TransformStamped", header_of(stamp, parent, encoding), child, moved)
    return TF, serialised(make(encoding, TF, [stamped]), TF, encoding)


def odometry(encoding, stamp, x):
    point, zero = make(encoding, "geometry_msgs/msg/Point", x, 0, 0), parts(encoding, 0)[0]
    pose = make(
        encoding,
        "geometry_msgs/msg/PoseWithCovariance",
        make(encoding, "geometry_msgs/msg/Pose", point, parts(encoding, 0)[1]),
        np.zeros(36),
    )
    twist = make(
        encoding,
        "geometry_msgs/msg/TwistWithCovariance",
        make(encoding, "geometry_msgs/msg/Twist", zero, zero),
        np.zeros(36),
    )
    return ODOMETRY, serialised(
        make(encoding, ODOMETRY, header_of(stamp, "odom", encoding), "base", pose, twist), ODOMETRY, encoding
    )


def text(encoding, words):
    return TEXT, serialised(make(encoding, TEXT, words), TEXT, encoding)


def write_bag(kind, build, path="in/drive"):
    """`build(encoding)` lists (topic, (type, bytes)). Log times go backwards once, and lie weeks from the stamps."""
    encoding = "ros1" if kind in ("bag", "ros1.mcap") else "cdr"
    messages = [
        (topic, type, WEEKS + n - 3 * (n == 3), data) for n, (topic, (type, data)) in enumerate(build(encoding))
    ]
    topics, store = {topic: type for topic, type, *_ in messages}, types_of(encoding)
    Path(path).parent.mkdir(exist_ok=True)
    if kind == "ros1.mcap":
        with Path(f"{path}.mcap").open("wb") as file:
            (bag := McapWriter(file)).start("ros1", "a test")
            schemas = {
                t: bag.register_schema(t.replace("/msg", ""), "ros1msg", store.generate_msgdef(t)[0].encode())
                for t in topics.values()
            }
            ids = {
                topic: bag.register_channel(topic, "ros1", schemas[type], {"latching": "1"})
                for topic, type in topics.items()
            }
            bag.add_attachment(1, 2, "calibration", "text/plain", b"numbers")
            for n, (topic, _, log_ns, data) in enumerate(messages):
                bag.add_message(ids[topic], log_ns, data, log_ns - 5, 40 + n)
            bag.add_metadata("vehicle", {"wheels": "4"})
            bag.finish()
        return
    plugin = rosbag2.StoragePlugin.MCAP if kind == "mcap" else rosbag2.StoragePlugin.SQLITE3
    with (
        rosbag1.Writer(f"{path}.bag")
        if kind == "bag"
        else rosbag2.Writer(path, version=9, storage_plugin=plugin) as bag
    ):
        extra = {"latching": 1, "callerid": "/node"} if kind == "bag" else {}
        links = {topic: bag.add_connection(topic, type, typestore=store, **extra) for topic, type in topics.items()}
        for topic, _, log_ns, data in messages:
            bag.write(links[topic], log_ns, data)


def assert_same_bags(before="in", after="out"):
    assert files(before).keys() == files(after).keys()
    for name in (name for name, content in files(before).items() if content):
        assert contents(Path(before, name)) == contents(Path(after, name))


def mixed(encoding):
    stamps = [5 * SECOND, 0, 4 * SECOND, -SECOND if encoding == "cdr" else 1]
    front = [("/front", cloud_message(encoding, stamp, padding=6)) for stamp in stamps]
    return [
        front[0],
        ("/log", text(encoding, "hi")),
        ("/rear", cloud_message(encoding, 7)),
        *front[1:],
        ("/log", text(encoding, "bye")),
    ]


KINDS = ["bag", "db3", "mcap", "ros1.mcap"]


@pytest.mark.parametrize("kind", KINDS)
def test_every_message_comes_back_in_its_place(lpcm, kind):
    write_bag(kind, mixed)
    lpcm("encode", "in", "-o", "a.lpcm")
    lpcm("verify", "a.lpcm", "--against", "in")
    lpcm("decode", "a.lpcm", "-o", "out")
    assert_same_bags()
    front, rear = (track.name for track in Reader("a.lpcm").tracks)
    assert Reader("a.lpcm", track=front).stamps_ns[:3] == [5 * SECOND, 0, 4 * SECOND]
    assert raw(Reader("a.lpcm", track=rear)[0].points) == raw(cloud(60))


def test_a_split_bag_without_type_definitions_is_one_track(lpcm):
    for number, build in enumerate([mixed, lambda encoding: [("/log", text(encoding, "only"))], mixed]):
        write_bag("db3", build, f"part{number}/drive")
        with closing(sqlite3.connect(part := f"part{number}/drive/drive.db3")) as database:
            database.executescript(
                f"DROP TABLE message_definitions; UPDATE messages SET timestamp = timestamp + {number}0"
            )
        save(f"in/drive_{number}.db3", Path(part).read_bytes())
    lpcm("encode", "in", "-o", "a.lpcm")
    lpcm("decode", "a.lpcm", "-o", "out")
    assert_same_bags()
    assert len(Reader("a.lpcm", track="/front")) == 8


@pytest.mark.parametrize("kind", KINDS)
def test_scans_alone_come_back_as_a_bag_of_their_own(lpcm, kind):
    write_bag(kind, lambda encoding: mixed(encoding)[:3])
    lpcm("encode", "in", "-o", "a.lpcm", "--scans-only", "--fields", "x,y,z")
    lpcm("decode", "a.lpcm", "-o", "out")
    lpcm("encode", "out", "-o", "b.lpcm")
    first = Reader("b.lpcm", track=Reader("b.lpcm").tracks[0].name)[0]
    assert np.array_equal(first.points["y"].ravel(), cloud(60, seed=5 * SECOND % 7)["y"])


@pytest.mark.parametrize(
    ("fault", "words"), [({"last_offset": 14}, "outside its point_step"), ({"cut": 16}, "disagree")]
)
def test_a_broken_cloud_is_named(lpcm, fault, words):
    write_bag(
        "bag",
        lambda encoding: [("/front", cloud_message(encoding, 1)), ("/front", cloud_message(encoding, 2, **fault))],
    )
    for message in (lpcm("encode", "in", "-o", "a.lpcm", "--strict", status=1), lpcm("encode", "in", "-o", "a.lpcm")):
        assert "message 2 on /front" in message
        assert words in message
    lpcm("decode", "a.lpcm", "-o", "out")
    assert files("out") == files("in")
    assert len(Reader("a.lpcm")) == 1


@pytest.mark.parametrize("kind", KINDS)
def test_a_bag_with_no_cloud_lists_its_topics_and_a_cut_one_is_named(lpcm, kind):
    write_bag(kind, lambda encoding: [("/log", text(encoding, "hi"))])
    assert "/log (std_msgs/msg/String)" in lpcm("encode", "in", "-o", "none.lpcm")
    write_bag(kind, mixed, "cut/drive")
    path = next(path for path in Path("cut").rglob("drive.*"))
    save(path, path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert path.name in lpcm("encode", "cut", "-o", "a.lpcm", "--strict", status=1)
    assert path.name in lpcm("encode", "cut", "-o", "a.lpcm")
    lpcm("decode", "a.lpcm", "-o", "out")
    assert files("out") == files("cut")


def moving(encoding, sources):
    messages = [
        ("/tf_static", transform(encoding, 0, "base", "lidar", 0.5)),
        ("/points", cloud_message(encoding, 10 * SECOND + SECOND // 4)),
    ]
    for second in (10, 11):
        messages += [("/tf", transform(encoding, second * SECOND, "odom", "base", 4.0 * second))] * ("/tf" in sources)
        messages += [("/odom", odometry(encoding, second * SECOND, 8.0 * second))] * ("/odom" in sources)
    return messages


@pytest.mark.parametrize("kind", ["bag", "mcap"])
@pytest.mark.parametrize(("source", "x"), [("/tf", 41.5), ("/odom", 82.5)])
def test_poses_are_interpolated_to_the_stamp(lpcm, kind, source, x):
    write_bag(kind, lambda encoding: moving(encoding, [source]))
    lpcm("encode", "in", "-o", "a.lpcm")
    assert Reader("a.lpcm").poses[0][:3, 3].tolist() == [x, 0, 0]


def test_several_sources_of_poses_are_named_and_not_guessed(lpcm):
    write_bag("bag", lambda encoding: moving(encoding, ["/tf", "/odom"]))
    assert "/odom, /tf" in lpcm("encode", "in", "-o", "a.lpcm")
    assert Reader("a.lpcm").poses == [None]
    lpcm("encode", "in", "-o", "b.lpcm", "--poses", "/tf")
    assert Reader("b.lpcm").poses[0][0, 3] == 41.5


@pytest.mark.parametrize("format", ["mcap", "bag"])
def test_a_folder_becomes_a_bag_with_clouds_and_transforms(lpcm, format):
    write_drive(Path("in"), 3, sensor := SimulatedSensor(16, 512))
    lpcm("encode", "in", "-o", "a.lpcm")
    lpcm("decode", "a.lpcm", "-o", "out", "--format", format)
    with AnyReader([Path(f"out/scans.{format}")]) as bag:
        *_, transforms, points = (bag.deserialize(data, link.msgtype) for link, _, data in bag.messages())
    assert points.data.tobytes() == raw(drive(3, sensor)[2].points)
    assert transforms.transforms[0].transform.translation.x == pytest.approx(1.6)


def test_odd_databases_lose_nothing(lpcm):
    write_bag("db3", mixed)
    with closing(sqlite3.connect("in/drive/drive.db3")) as database, database:
        database.execute("INSERT INTO messages VALUES (99, 77, 5, x'01')")
        database.execute("CREATE TABLE notes (words TEXT CHECK (length(words) > 0))")
        database.execute("INSERT INTO notes VALUES ('hi')")
    with closing(sqlite3.connect("in/drive/other.db3")) as database:
        database.execute("CREATE TABLE other (a)")
    assert "5 scans" in lpcm("encode", "in", "-o", "a.lpcm")
    lpcm("decode", "a.lpcm", "-o", "out")
    assert_same_bags()
    lpcm("decode", "a.lpcm", "-o", "one", "--track", "drive:/rear")
    assert contents(Path("one/drive_rear.mcap"))[1][0][1].topic == "/rear"
