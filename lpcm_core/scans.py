"""What goes into a file and comes out of it: scans, their tracks, and attachments."""

from dataclasses import dataclass

import numpy as np

type Triple = tuple[float, float, float]


@dataclass(frozen=True)
class Track:
    """One sequence of scans. A stored coordinate times `scale`, plus `offset`, is metres in `frame`."""

    name: str = ""
    format: str = ""  # the id of the format plugin that read the scans; a recording's adds ":" and its encoding
    scale: Triple = (1.0, 1.0, 1.0)
    offset: Triple = (0.0, 0.0, 0.0)
    frame: str = ""  # a frame id or a CRS

    @property
    def format_id(self) -> str:
        return self.format.partition(":")[0]

    @property
    def encoding(self) -> str:
        """How a recording serialised its messages, such as "cdr"; or "" for scans that had a file each."""
        return self.format.partition(":")[2]

    @property
    def is_recorded(self) -> bool:
        """Whether the scans are messages of a recording."""
        return ":" in self.format

    @property
    def topic(self) -> str:
        """Of a recorded track. Where two recordings share a topic, the track's name is "RECORDING:TOPIC"."""
        return self.name.rpartition(":")[2]


@dataclass(frozen=True, eq=False)
class Scan:
    """One point cloud. `header` and `trailer` are the bytes around the points in its source."""

    points: np.ndarray
    name: str = ""
    stamp_ns: int | None = None
    pose: np.ndarray | None = None  # 4 x 4, world from sensor
    pose_estimated: bool = False
    track: Track = Track()
    header: bytes = b""
    trailer: bytes = b""

    @property
    def is_joined(self) -> bool:
        """Whether it is several small messages of a recording. A scan of one message always has a header."""
        return self.track.is_recorded and not self.header and bool(self.trailer)

    def xyz(self) -> np.ndarray:
        """The coordinates in metres, (N, 3) float64, in the sensor's frame."""
        points = self.points
        stored = np.stack([points[axis] for axis in "xyz"], axis=-1) if points.dtype.names else points[..., :3]
        with np.errstate(invalid="ignore"):
            return stored.reshape(-1, 3).astype(np.float64) * self.track.scale + self.track.offset


@dataclass(frozen=True)
class Attachment:
    """The next bytes of a file that is not a scan. Pieces with one path are joined; a folder's path ends in "/"."""

    path: str
    data: bytes
