"""The messages of a new bag for scans from anywhere: a cloud topic, and /tf for the scans that have a pose."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from lpcm_core.kit.poses import quaternion_of
from lpcm_core.scans import Scan

from . import joined
from .clouds import CLOUD, define, frame_of, header_of, message_of, serialised, types_of
from .dialects import Dialect, dialect_of_track
from .entries import Channel, Entry, Message
from .told_poses import TRANSFORMS

BAGS = ("bag", "mcap", "db3")
WORLD = "world"
PERIOD_NS = 100_000_000  # between scans that have no stamps


def exported(scans: Iterable[Scan], encoding: str, new_channel: Callable[[int, str, str], Channel]) -> Iterator[Entry]:
    ids: dict[str, int] = {}
    for number, scan in enumerate(chain.from_iterable(map(_as_published, scans))):
        topic = scan.track.topic if scan.track.is_recorded else "/points"
        stamp_ns = number * PERIOD_NS if scan.stamp_ns is None else scan.stamp_ns
        messages = [(topic, *_cloud(replace(scan, stamp_ns=stamp_ns), encoding))]
        if scan.pose is not None:
            messages.insert(0, ("/tf", TRANSFORMS, _transform(scan.pose, frame_of(scan), stamp_ns, encoding)))
        log_ns = max(stamp_ns, 0)
        for name, type, data in messages:
            if name not in ids:
                ids[name] = len(ids) + 1
                yield new_channel(ids[name], name, type)
            yield Message(ids[name], log_ns, log_ns, number, None, data)


def _dialect(scan: Scan) -> Dialect | None:
    """None for a scan that was no message of a bag."""
    return dialect_of_track(scan.track) if scan.track.format_id in BAGS and scan.track.is_recorded else None


def _as_published(scan: Scan) -> Iterable[Scan]:
    """A scan for each message. Joined ones are parted again, since their points' times may count from their stamps."""
    dialect = _dialect(scan)
    return joined.parted(scan, dialect) if dialect and scan.is_joined else [scan]


def _cloud(scan: Scan, encoding: str) -> tuple[str, bytes]:
    """The type and the bytes of a scan's message: its own if the bag can have that, and otherwise a new PointCloud2."""
    dialect = _dialect(scan)
    if dialect and scan.header and dialect.encoding == encoding and (definitions := dialect.definitions()) is not None:
        define(definitions, encoding)
        return dialect.type, dialect.message_of(scan)
    return CLOUD, message_of(replace(scan, header=b""), encoding)


def _transform(pose: np.ndarray, frame: str, stamp_ns: int, encoding: str) -> bytes:
    types = types_of(encoding).types
    translation = types["geometry_msgs/msg/Vector3"](*pose[:3, 3].tolist())
    rotation = types["geometry_msgs/msg/Quaternion"](*quaternion_of(pose[:3, :3]).tolist())
    transform = types["geometry_msgs/msg/Transform"](translation, rotation)
    stamped = types["geometry_msgs/msg/TransformStamped"](header_of(stamp_ns, WORLD, encoding), frame, transform)
    return serialised(types[TRANSFORMS]([stamped]), TRANSFORMS, encoding)
