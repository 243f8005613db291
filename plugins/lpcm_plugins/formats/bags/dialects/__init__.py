"""The messages that are clouds. A dialect is one type of them, in one serialisation."""

import functools
import re

from lpcm_core.errors import LpcmError
from lpcm_core.scans import Track

from ..clouds import CLOUD
from ..wire import ROS_ENCODINGS
from .dialect import Dialect
from .foxglove import PROTOBUF_CLOUD, ROS_CLOUD, ProtobufFoxglove, RosFoxglove
from .livox import Livox
from .point_cloud2 import PointCloud2

LIVOX_TYPE = re.compile(r"livox\w*/msg/CustomMsg", re.ASCII)  # each driver has the same message in its own package


@functools.lru_cache(maxsize=1024)
def dialect_of(type: str, encoding: str) -> Dialect | None:
    """None for messages that are no clouds."""
    if (type, encoding) == (PROTOBUF_CLOUD, "protobuf"):
        return ProtobufFoxglove(type, encoding)
    if encoding not in ROS_ENCODINGS:
        return None
    if type == CLOUD:
        return PointCloud2(type, encoding)
    if type == ROS_CLOUD:
        return RosFoxglove(type, encoding)
    return Livox(type, encoding) if LIVOX_TYPE.fullmatch(type) else None


def dialect_of_track(track: Track) -> Dialect:
    """That of a recorded track, whose format ends with the dialect's `name`."""
    encoding, _, type = track.encoding.partition(":")
    if dialect := dialect_of(type or CLOUD, encoding):
        return dialect
    raise LpcmError(f"the messages of the format {track.format} are unknown")
