"""Finds a cloud's poses among a bag's odometry, pose and transform messages.

Transforms make a tree of frames. A cloud is posed by the chain from its frame to the root, if an edge of that moves;
or by a pose topic, through the fixed edges between the sensor and the body that the topic follows.
"""

import logging
from array import array
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lpcm_core.errors import OptionError
from lpcm_core.kit.poses import Trajectory, pose_of

from .entries import Channel, Entry, Message
from .told_poses import ToldPose, is_rigid, poses_in, tells_poses, tells_transforms

log = logging.getLogger("lpcm")
type Poser = Callable[[int], np.ndarray | None]  # from a stamp to world-from-sensor


@dataclass
class _Edge:
    """The poses of one frame in its parent."""

    parent: str
    child: str
    topic: str
    stamps_ns: array = field(default_factory=lambda: array("q"))
    rows: array = field(default_factory=lambda: array("d"))  # a quaternion and a translation for each stamp

    def add(self, told: ToldPose) -> None:
        if is_rigid(told.row):
            self.stamps_ns.append(told.stamp_ns)
            self.rows.extend(told.row)

    @cached_property
    def fixed(self) -> bool:
        """ROS 1 repeats static transforms on /tf."""
        return self.topic.endswith("tf_static") or not np.ptp(np.reshape(self.rows, (-1, 7)), axis=0).any()

    @cached_property
    def _trajectory(self) -> Trajectory:
        return Trajectory(np.array(self.stamps_ns), np.reshape(self.rows, (-1, 7)))

    def at(self, stamp_ns: int) -> np.ndarray | None:
        if self.fixed:
            quaternion, translation = np.split(np.array(self.rows[-7:]), [4])
            return pose_of(quaternion / np.linalg.norm(quaternion), translation)
        return self._trajectory.at(stamp_ns)


def _along(edges: list[_Edge], stamp_ns: int) -> np.ndarray | None:
    pose = np.eye(4)
    for edge in edges:
        if (step := edge.at(stamp_ns)) is None:
            return None
        pose = step @ pose
    return pose


class Transforms:
    def __init__(self, entries: Iterable[Entry]) -> None:
        self._tree: dict[str, _Edge] = {}  # by child frame
        self._topics: dict[str, _Edge] = {}
        channels: dict[int, Channel] = {}
        for entry in entries:
            if isinstance(entry, Channel):
                channels[entry.id] = entry
            elif isinstance(entry, Message) and (channel := channels.get(entry.channel)) and tells_poses(channel):
                self._add(entry.data, channel)
        self._tree = {name: edge for name, edge in self._tree.items() if edge.rows}
        self._topics = {name: edge for name, edge in self._topics.items() if edge.rows}

    def _add(self, message: bytes, channel: Channel) -> None:
        """An edge keeps the parent that it first had."""
        for told in poses_in(message, channel):
            parent, child = told.parent.lstrip("/"), told.child.lstrip("/")
            edges, name = (self._tree, child) if tells_transforms(channel) else (self._topics, channel.topic)
            if name not in edges:
                edges[name] = _Edge(parent, child, channel.topic)
            if edges[name].parent == parent:
                edges[name].add(told)

    def _chain(self, frame: str, only_fixed: bool) -> list[_Edge]:
        """The edges from a frame towards the root. It ends even if they make a circle."""
        chain: list[_Edge] = []
        while (edge := self._tree.get(frame)) and (edge.fixed or not only_fixed) and len(chain) < len(self._tree):
            chain.append(edge)
            frame = edge.parent
        return chain

    def _through(self, edge: _Edge, frame: str, trusted: bool) -> Poser | None:
        """Poses from a topic. One that names no body is taken to move the body that the sensor is fixed to."""
        from_sensor = self._chain(frame, only_fixed=True)
        from_body = self._chain(edge.child, only_fixed=True)
        sensor_root = from_sensor[-1].parent if from_sensor else frame
        body_root = from_body[-1].parent if from_body else edge.child
        are_linked = not edge.child or sensor_root == body_root
        if frame == edge.parent or not (are_linked or trusted):
            return None
        sensor, body = _along(from_sensor, 0), _along(from_body, 0)
        assert sensor is not None and body is not None
        mount = np.linalg.inv(body) @ sensor if are_linked else np.eye(4)
        return lambda stamp_ns: None if (pose := edge.at(stamp_ns)) is None else pose @ mount

    def poser(self, frame: str, topic: str, chosen: str | None) -> Poser | None:
        """The poses of the cloud `topic`, from the one source that can serve or from the `chosen` topic."""
        frame = frame.lstrip("/")
        found = {name: self._through(edge, frame, name == chosen) for name, edge in self._topics.items()}
        chain = self._chain(frame, only_fixed=False)
        if moving := [edge for edge in chain if not edge.fixed]:
            found[moving[0].topic] = lambda stamp_ns: _along(chain, stamp_ns)
        usable = [name for name, poser in found.items() if poser]
        if chosen and chosen not in usable:
            raise OptionError(f"{chosen} gives no poses for {topic}; topics that may: {', '.join(found) or 'none'}")
        if chosen or len(usable) == 1:
            return found[chosen or usable[0]]
        if usable:
            log.warning("%s is stored without poses: choose one of %s with --poses", topic, ", ".join(usable))
        elif found:
            log.warning("%s is stored without poses: no transform links its frame to %s", topic, ", ".join(found))
        return None
