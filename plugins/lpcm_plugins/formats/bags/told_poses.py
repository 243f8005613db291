"""Reads the messages that tell poses: transforms between frames, and the poses of one body."""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

from lpcm_core.errors import LpcmError

from .clouds import types_of
from .entries import Channel
from .protobuf import Proto
from .wire import ROS_ENCODINGS

TRANSFORMS = "tf2_msgs/msg/TFMessage"
TRANSFORM_TYPES = (TRANSFORMS, "tf/msg/tfMessage")
POSE_TYPES = ("nav_msgs/msg/Odometry", "geometry_msgs/msg/PoseStamped", "geometry_msgs/msg/PoseWithCovarianceStamped")
FOXGLOVE_TRANSFORM, FOXGLOVE_TRANSFORMS = "foxglove.FrameTransform", "foxglove.FrameTransforms"


class ToldPose(NamedTuple):
    parent: str
    child: str  # "" if the message does not name it
    stamp_ns: int
    row: tuple[float, ...]  # a quaternion (x, y, z, w) and a translation


def is_rigid(row: Sequence[float]) -> bool:
    """Whether a row is finite, and its quaternion has the length 1."""
    return abs(sum(value * value for value in row[:4]) - 1) < 0.01 and abs(sum(row)) < 1e100


def tells_transforms(channel: Channel) -> bool:
    if channel.encoding == "protobuf":
        return channel.type in (FOXGLOVE_TRANSFORM, FOXGLOVE_TRANSFORMS)
    return channel.type in TRANSFORM_TYPES and channel.encoding in ROS_ENCODINGS


def tells_poses(channel: Channel) -> bool:
    return tells_transforms(channel) or (channel.type in POSE_TYPES and channel.encoding in ROS_ENCODINGS)


def poses_in(data: bytes, channel: Channel) -> list[ToldPose]:
    """A broken message has none."""
    return _in_protobuf(data, channel) if channel.encoding == "protobuf" else _in_ros(data, channel)


def _in_protobuf(data: bytes, channel: Channel) -> list[ToldPose]:
    try:
        message = Proto(data)
        transforms = message.messages(1) if channel.type == FOXGLOVE_TRANSFORMS else [message]
        return [_of_frame_transform(each) for each in transforms]
    except LpcmError:
        return []


def _of_frame_transform(transform: Proto) -> ToldPose:
    stamp_ns, parent, child = transform.stamp_ns(1), transform.text(2), transform.text(3)
    translation, quaternion = transform.message(4).doubles(3), transform.message(5).doubles(4)
    return ToldPose(parent, child, stamp_ns, quaternion + translation)


def _in_ros(data: bytes, channel: Channel) -> list[ToldPose]:
    from rosbags.serde import SerdeError

    store = types_of(channel.encoding)
    deserialise = store.deserialize_ros1 if channel.encoding == "ros1" else store.deserialize_cdr
    type = TRANSFORMS if channel.type in TRANSFORM_TYPES else channel.type
    try:
        message = deserialise(data, type)
    except SerdeError, AssertionError, ValueError, IndexError, struct.error:
        return []
    if type == TRANSFORMS:
        return [_of_stamped(each, each.transform.rotation, each.transform.translation) for each in message.transforms]
    pose = getattr(message.pose, "pose", message.pose)
    return [_of_stamped(message, pose.orientation, pose.position)]


def _of_stamped(stamped: Any, rotation: Any, translation: Any) -> ToldPose:
    stamp_ns = stamped.header.stamp.sec * 10**9 + stamped.header.stamp.nanosec
    row = (rotation.x, rotation.y, rotation.z, rotation.w, translation.x, translation.y, translation.z)
    return ToldPose(stamped.header.frame_id, getattr(stamped, "child_frame_id", ""), stamp_ns, row)
