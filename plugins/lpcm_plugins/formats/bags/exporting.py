"""The messages of a new bag for scans from anywhere: a cloud topic, and /tf for the scans that have a pose."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from lpcm_core.kit.poses import quaternion_of
from lpcm_core.scans import Scan

from .clouds import CLOUD, frame_of, header_of, message_of, serialised, types_of
from .entries import Channel, Entry, Message
from .transforms import TRANSFORMS

WORLD = "world"
PERIOD_NS = 100_000_000  # between scans that have no stamps


def exported(scans: Iterable[Scan], encoding: str, new_channel: Callable[[int, str, str], Channel]) -> Iterator[Entry]:
    ids: dict[str, int] = {}
    for number, scan in enumerate(scans):
        own_encoding = scan.track.encoding
        topic = scan.track.topic if own_encoding else "/points"
        stamp_ns = number * PERIOD_NS if scan.stamp_ns is None else scan.stamp_ns
        scan = replace(scan, stamp_ns=stamp_ns, header=scan.header if own_encoding == encoding else b"")
        messages = [(topic, CLOUD, message_of(scan, encoding))]
        if scan.pose is not None:
            messages.insert(0, ("/tf", TRANSFORMS, _transform(scan.pose, frame_of(scan), stamp_ns, encoding)))
        log_ns = max(stamp_ns, 0)
        for name, type, data in messages:
            if name not in ids:
                ids[name] = len(ids) + 1
                yield new_channel(ids[name], name, type)
            yield Message(ids[name], log_ns, log_ns, number, None, data)


def _transform(pose: np.ndarray, frame: str, stamp_ns: int, encoding: str) -> bytes:
    types = types_of(encoding).types
    translation = types["geometry_msgs/msg/Vector3"](*pose[:3, 3].tolist())
    rotation = types["geometry_msgs/msg/Quaternion"](*quaternion_of(pose[:3, :3]).tolist())
    transform = types["geometry_msgs/msg/Transform"](translation, rotation)
    stamped = types["geometry_msgs/msg/TransformStamped"](header_of(stamp_ns, WORLD, encoding), frame, transform)
    return serialised(types[TRANSFORMS]([stamped]), TRANSFORMS, encoding)
