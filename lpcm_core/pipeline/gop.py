"""A GOP, a group of scans that are predicted only from each other, both ways.

No frame refers outside its GOP. So GOPs are coded in parallel, a reader may start at any, and damage ends with its GOP.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from ..container.assembler import CodedGop
from ..container.frames import Frame, frame_record
from ..container.resources import Resource
from ..contracts import Locator
from ..errors import DamagedError, require
from ..kit.lattice import sample_of
from ..registry import PluginRecord
from ..scans import Scan
from ..settings import Settings
from .boxes import union
from .frame import EncodedFrame, GopJob, Mapper, Watcher, decode_frame, decode_images, encode_frame
from .guides import RangeImages, ReferenceFrame
from .lookup import Resources, blaming

LOCATED_POINTS = 1 << 14  # of each scan: enough for a rough pose
LOW_DELAY_REFERENCES = 2

type PlannedFrame = tuple[int, tuple[int, ...]]  # its position, and those that it is predicted from


def encode_gop(job: GopJob, mapper: Mapper = map) -> CodedGop:
    """`mapper` runs the chunks of a huge scan."""
    poses = _poses(job)
    done: dict[int, EncodedFrame] = {}
    for position, references in coding_order(len(job.scans), job.settings):
        reference_frames = [
            ReferenceFrame(done[other].images, other - position, _motion(poses[other], poses[position]))
            for other in references
        ]
        done[position] = encode_frame(job, position, reference_frames, mapper)
    frames = [encoded.frame for encoded in done.values()]
    box = union(encoded.box for encoded in done.values())
    return CodedGop(frames, [frame_record(frame) for frame in frames], box)


def coding_order(size: int, settings: Settings) -> Iterator[PlannedFrame]:
    """The frames of a GOP, each after those that it is predicted from."""
    if not settings.inter:
        for position in range(size):
            yield position, ()
    elif settings.gop_shape == "low-delay":
        for position in range(size):
            earlier = range(max(position - LOW_DELAY_REFERENCES, 0), position)
            yield position, tuple(reversed(earlier))
    else:
        last = size - 1
        yield 0, ()
        if last:
            yield last, () if settings.gop_shape == "ibi" else (0,)
        yield from _between(0, last)


def _between(before: int, after: int) -> Iterator[PlannedFrame]:
    """Hierarchical B-frames: the middle from both ends, and then each half likewise."""
    if after - before > 1:
        middle = (before + after) // 2
        yield middle, (before, after)
        yield from _between(before, middle)
        yield from _between(middle, after)


def _poses(job: GopJob) -> Sequence[np.ndarray | None]:
    """The scans' own poses, or rough ones from a predictor if any scan has none."""
    scans = [pending.scan for pending in job.scans]
    poses = [scan.pose for scan in scans]
    locators = [chosen.instance for chosen in job.settings.inter if isinstance(chosen.instance, Locator)]
    if not locators or len(scans) == 1 or all(pose is not None for pose in poses):
        return poses
    samples = [replace(scan, points=sample_of(scan.points, LOCATED_POINTS)) for scan in scans]
    return locators[0].locate([sample.xyz() for sample in samples])


def _motion(reference_pose: np.ndarray | None, own_pose: np.ndarray | None) -> np.ndarray | None:
    if reference_pose is None or own_pose is None:
        return None
    return np.linalg.inv(own_pose) @ reference_pose


class GopDecoder:
    """Decodes any frames of one GOP, and of the others only the range images that those need.

    `frame` gives a frame by its position, and `resource` a resource by its id.
    """

    def __init__(
        self,
        frame: Callable[[int], Frame],
        resource: Callable[[int], Resource],
        fields: Collection[str] | None = None,
    ) -> None:
        self._frame = frame
        self._resources = Resources(resource)
        self._fields = fields
        self._images: dict[int, RangeImages] = {}

    def scans(self, positions: Sequence[int], mapper: Mapper = map) -> list[Scan]:
        """Reference frames go first, so that no frame is decoded twice."""
        waiting = {position: self._frame(position) for position in positions}
        decoded: dict[int, Scan] = {}
        while waiting:
            ready = [position for position, frame in waiting.items() if waiting.keys().isdisjoint(frame.references)]
            require(ready, "frames refer to each other in a circle")
            for position in ready:
                decoded[position] = self.scan(waiting.pop(position), mapper)
        return [decoded[position] for position in positions]

    def scan(self, frame: Frame, mapper: Mapper = map, watcher: Watcher | None = None) -> Scan:
        """`mapper` runs the frame's parts."""
        with blaming(f"scan {frame.number}"):
            reference_frames = self._reference_frames(frame, dependants=frozenset())
            with self._suspecting_predictors(frame):
                decoded = decode_frame(frame, self._resources, reference_frames, self._fields, mapper, watcher)
        self._images[frame.position] = decoded.images
        return decoded.scan

    def _reference_frames(self, frame: Frame, dependants: frozenset[int]) -> list[ReferenceFrame]:
        """`dependants` are the positions of the frames that wait for this one."""
        waiting = dependants | {frame.position}
        for position in frame.references:
            if position not in self._images:
                require(position not in waiting, "frames refer to each other in a circle")
                other = self._frame(position)
                with blaming(f"scan {other.number}"):
                    its_references = self._reference_frames(other, waiting)
                    with self._suspecting_predictors(other):
                        self._images[position] = decode_images(other, self._resources, its_references)
        return [ReferenceFrame(self._images[position], position - frame.position) for position in frame.references]

    @contextmanager
    def _suspecting_predictors(self, frame: Frame) -> Iterator[None]:
        """The frame's checksum was right. Guides that differ from the encoder's look just like damage to a coder."""
        try:
            yield
        except DamagedError as fault:
            if not frame.predictors:
                raise
            ids = " or ".join(repr(self._resources.of_type(id, PluginRecord).id) for id in frame.predictors)
            raise DamagedError(f"{fault}; or the predictor {ids} gave other guides than it did in encoding") from fault
