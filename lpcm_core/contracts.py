"""What plugins implement, and what the core hands them. docs/plugins.md is the guide."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, Self, runtime_checkable

import numpy as np

from .errors import LpcmError
from .kit.findings import Finding, Topic
from .scans import Attachment, Scan

if TYPE_CHECKING:
    from .pipeline.planes import PlaneReader, PlaneWriter


class Role(IntEnum):
    """What a stream holds. The streams of column j of the schema have the role FIELD + j."""

    MEMBERS = 0
    GRID = 1
    MASK = 2
    ORDER = 3
    SIDE = 4
    RANGE = 5
    DEPARTURE = 6
    ROUNDING = 7
    CORRECTION = 8
    HASHES = 9
    FIELD = 16


@dataclass(frozen=True, eq=False)
class Cloud:
    """The points that a layout is to place."""

    xyz: np.ndarray  # (3, N) float64, metres
    bound: float  # how far a point may move, in metres; 0 asks for every bit
    stored: np.dtype  # the type that the coordinates will be rounded to
    scale: tuple[float, float, float]  # metres for one stored unit
    hints: Mapping[str, np.ndarray] = field(default_factory=dict)  # the other fields; a decoder never has them
    unordered: bool = False  # the layout may choose the order of the points

    def __len__(self) -> int:
        return self.xyz.shape[1]

    def subset(self, chosen: np.ndarray | slice) -> Cloud:
        hints = {name: values[chosen] for name, values in self.hints.items()}
        xyz = self.xyz[:, chosen] if isinstance(chosen, slice) else self.xyz.take(chosen, axis=1)
        return replace(self, xyz=np.ascontiguousarray(xyz), hints=hints)


class Rays(Protocol):
    """The geometry of a grid's first layer, in the sensor's frame. Both methods give the same bits on every machine."""

    @property
    def mount(self) -> np.ndarray:
        """The 4 x 4 pose of the sensor in the scan's frame."""

    def points(self, ranges: np.ndarray) -> np.ndarray:
        """The surface of a (rows, columns) range image: (3, rows, columns) metres, NaN outside the mask."""

    def project(self, xyz: np.ndarray) -> np.ndarray:
        """The range at which each ray meets the surface of any grid, with HOLE where it does not."""


HOLE = -(1 << 31)  # in a guide, a cell with no prediction


@dataclass(frozen=True, eq=False)
class Grid:
    """The cells of one part. Layers beyond the first hold later echoes."""

    mask: np.ndarray  # (layers, rows, columns) bool: the cells that have a range
    step_m: float  # the length of one unit of range
    rays: Rays | None = None


@dataclass(frozen=True, eq=False)
class Placement:
    """Where a layout put its points, and where a decoder will find them."""

    cells: np.ndarray  # (N,) int32: each point's flat cell, in point order; no two are equal
    xyz: np.ndarray  # (3, N) float64, not yet rounded to the stored type
    occupied: np.ndarray  # (layers, rows, columns) bool: the cells named in `cells`
    grid: Grid  # its mask has those of them that have a range
    ranges: np.ndarray  # int32, in the shape of `occupied`
    azimuths: Callable[[], np.ndarray] | None = None  # makes a like plane of each cell's azimuth, in whole steps
    staggers: np.ndarray | None = None  # (rows,) the column of each row's first firing
    taken: np.ndarray | None = None  # from `split`, if not all in order: its points' indices, rising unless unordered


class Layout(Protocol):
    """Puts each point in a cell of a grid of integers, and back."""

    data: bytes  # the fitted model, which the file stores

    def fit(self, cloud: Cloud) -> Iterable[Self]:
        """Copies of this layout with models that may suit `cloud`. The encoder keeps the one that codes it smallest."""

    def restore(self, version: int, data: bytes) -> Self:
        """The copy of this layout that stored `data`."""

    def describe(self) -> str:
        """The model, in one line."""

    def holds(self, cloud: Cloud) -> bool:
        """Whether the model suits a later scan."""

    def split(self, cloud: Cloud, planes: PlaneWriter) -> Placement | None:
        """Write the planes of all the points that fit, or write nothing and return None."""

    def join(self, count: int, planes: PlaneReader) -> Placement:
        """Read the planes of `count` points."""


@dataclass(frozen=True, eq=False)
class Reference:
    """A decoded scan that a later one is predicted from."""

    grid: Grid
    ranges: np.ndarray  # (rows, columns) int32: the first layer, before corrections
    distance: int  # its number less the predicted scan's
    motion: np.ndarray | None = None  # in `analyse` only: the 4 x 4 pose of its frame in the predicted scan's

    @cached_property
    def points(self) -> np.ndarray:
        assert self.grid.rays
        return self.grid.rays.points(self.ranges)


class Predictor(Protocol):
    """Makes guides, which are predicted range images, for a grid that has rays.

    An inter predictor may also have `locate(clouds)`, which gives rough 4 x 4 poses for (N, 3) clouds that have none.
    """

    def analyse(self, grid: Grid, ranges: np.ndarray, references: Sequence[Reference]) -> bytes | None:
        """Side information for the (rows, columns) `ranges`, or None to give no guide."""

    def guide(self, grid: Grid, side: bytes, references: Sequence[Reference]) -> Sequence[np.ndarray]:
        """(rows, columns) int32 guides with HOLE where nothing is predicted, the same on every machine."""


@dataclass(frozen=True, eq=False)
class Context:
    """All that both sides know of a plane before it is coded.

    A plane is a list if `shape` has one dimension, a mask if it has two and `mask` is None, and otherwise an image.
    """

    role: int
    shape: tuple[int, ...]
    mask: np.ndarray | None = None  # the cells that have a value; the others decode as anything
    guides: Sequence[np.ndarray] = ()  # predictions of this image, with HOLE
    earlier: Sequence[np.ndarray] = ()  # decoded images of other quantities on the same cells
    classes: np.ndarray | None = None  # for a list: uint8 below 32, shared by values of like size
    grid: Grid | None = None  # for the first layer of the ranges and of each field
    ranges: np.ndarray | None = None  # for that of a field: the grid's

    @property
    def is_mask(self) -> bool:
        return self.mask is None and len(self.shape) == 2


class Coder(Protocol):
    """Turns an int32 plane into bytes, and back."""

    def encode(self, plane: np.ndarray, context: Context) -> bytes: ...

    def decode(self, data: bytes, context: Context) -> np.ndarray: ...


def _refuse(cause: str) -> None:
    raise LpcmError(cause)


@dataclass(frozen=True)
class Input:
    """One of a user's files, and what was asked of it."""

    path: Path
    name: str  # its path within the input
    siblings: Sequence[Path] = ()  # the files of its folder that have its format, itself included
    alone: bool = True  # it is the whole input
    scans_only: bool = False
    reorder: bool = False
    poses: str | None = None  # the topic to take poses from, or "none"
    lossy: bool = False  # points may be changed, so only what is surely a cloud may be given as a scan
    parts: Sequence[Path] = ()  # the files of a split recording, itself included
    track_name: Callable[[str], str] = str  # gives a recording's topic a name that no other track has
    warn: Callable[[str], None] = _refuse  # takes the cause of a fault that reading can go on after

    def whole(self) -> Iterator[Attachment]:
        """The file as an attachment."""
        with self.path.open("rb") as file:
            yield Attachment(self.name, file.read(1 << 20))
            while data := file.read(1 << 20):
                yield Attachment(self.name, data)


class Format(Protocol):
    """Reads and writes one kind of user's file."""

    def read(self, source: Input) -> Iterator[Scan | Attachment]:
        """The file's contents, in its order. If it raises an error, the file is kept as it is."""

    def write(self, scan: Scan, path: Path, max_error: float) -> None:
        """Write one scan, moving no point by more than `max_error`. Only a scan that this format read has a header."""


@runtime_checkable
class Compressing(Format, Protocol):
    """A format whose files may have their points compressed. Such a file need only come back with equal content."""

    same_bytes: bool  # reading may miss some of a file, so writing it again must give the very same bytes

    def is_compressed(self, scan: Scan) -> bool: ...


@runtime_checkable
class Recording(Format, Protocol):
    """A format with many scans in a file. It keeps the rest in a journal: the attachment "NAME\\0ID"."""

    def restore(self, journal: Iterable[bytes], take: Callable[[str, str], Scan | None], path: Path) -> None:
        """Rebuild a file. `take` gives a track's scans in order, by track and name; None for one that was lost."""

    def export(self, scans: Iterable[Scan], path: Path) -> None:
        """Write a new file of the scans of one track, which come with their headers whichever format read them."""


@dataclass(frozen=True)
class Survey:
    """What a quick look at a recording shows."""

    cloud_topics: frozenset[str]
    start_ns: int | None  # log times
    end_ns: int | None


@dataclass(frozen=True)
class DamagedRecording:
    """A recording as far as a recovered archive still has it. Zeros stand for what is lost, scans too."""

    path: Path
    whole: Sequence[range]  # each starts at a boundary
    topics: Sequence[Topic]  # of the original, if they are known
    rows: Iterable[tuple[int, bytes | None]]  # as for `refill`


@runtime_checkable
class MappedRecording(Recording, Protocol):
    """A recording whose format points at the bytes of its scans. The core keeps all others, so it needs no journal."""

    def survey(self, path: Path) -> Survey: ...

    def findings(self, source: Input) -> Iterator[Finding]:
        """The scans, where their bytes lie, and the numbers that must change if those bytes do."""

    def rebuilt(self, scan: Scan) -> bytes:
        """The bytes that take the place of a scan which has lost fields."""

    def refill(self, path: Path, rows: Iterable[tuple[int, bytes | None]]) -> None:
        """For a database: replace the bytes of some rows, or with None delete them."""

    def mend(self, damaged: DamagedRecording, path: Path) -> None:
        """Write a valid file of all the messages that are still whole."""

    def digest(self, path: Path) -> bytes:
        """A hash of the topics, times and bytes of the messages in their order, less the bytes of clouds."""
