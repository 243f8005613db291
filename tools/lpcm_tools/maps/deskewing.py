"""Moves each point to where the sensor was at its scan's stamp, by the points' own times."""

from collections.abc import Sequence

import numpy as np

from lpcm_core.contracts import JoinsMessages, Poses
from lpcm_core.errors import LpcmError
from lpcm_core.kit.schema import flatten
from lpcm_core.scans import Scan

from ..files.outputs import source_format

TIME_FIELDS = ("t", "time", "timestamp", "time_stamp", "offset_time", "time_offset", "gps_time")
UNITS_S = np.array([1, 1e-3, 1e-6, 1e-9])


def deskewed(
    scan: Scan, xyz: np.ndarray, indices: np.ndarray, number: int, poses: Poses, stamps: Sequence[int | None]
) -> np.ndarray:
    """The points of (N, 3) `xyz` at `indices`. The sensor is taken to move steadily towards the next scan's pose."""
    from scipy.spatial.transform import Rotation  # slow to import

    step, period_s = _step_to_neighbour(number, poses, stamps)
    seconds = _joined_seconds if scan.is_joined else _seconds
    shares = (seconds(scan, indices, abs(period_s)) / period_s)[:, None]
    turns = Rotation.from_rotvec(shares * Rotation.from_matrix(step[:3, :3]).as_rotvec())
    return turns.apply(xyz[indices]) + shares * step[:3, 3]


def _step_to_neighbour(number: int, poses: Poses, stamps: Sequence[int | None]) -> tuple[np.ndarray, float]:
    """The pose of the next scan in this one's frame, or else of the one before; and the seconds to it."""
    pose, stamp = poses[number], stamps[number]
    for other in (number + 1, number - 1):
        if pose is None or stamp is None or not 0 <= other < len(poses):
            continue
        other_pose, other_stamp = poses[other], stamps[other]
        if other_pose is not None and other_stamp is not None and other_stamp != stamp:
            return np.linalg.inv(pose) @ other_pose, (other_stamp - stamp) / 1e9
    raise LpcmError(f"--deskew needs the pose and the stamp of scan {number} and of one next to it")


def _joined_seconds(scan: Scan, indices: np.ndarray, period_s: float) -> np.ndarray:
    """Each message of a joined scan has its own stamp, and its points' times may count from that."""
    format = source_format(scan.track)
    messages = list(format.messages_of(scan)) if isinstance(format, JoinsMessages) else [scan]
    starts_s = [((message.stamp_ns or 0) - (scan.stamp_ns or 0)) / 1e9 for message in messages]
    if not starts_s[-1] > 0:  # they share one stamp
        return _seconds(scan, indices, period_s)
    gap_s = starts_s[-1] / (len(messages) - 1)
    bounds = np.cumsum([0, *(message.points.size for message in messages)])
    by_message = np.split(indices, np.searchsorted(indices, bounds[1:-1]))
    return np.concatenate(
        [
            start_s + _seconds(message, own - first, gap_s)
            for message, start_s, own, first in zip(messages, starts_s, by_message, bounds)
        ]
    )


def _seconds(scan: Scan, indices: np.ndarray, period_s: float) -> np.ndarray:
    """Each point's time after the scan's stamp. The field's unit is the one in which a sweep takes about a period."""
    _, _, points = flatten(scan.points)
    name = next((name for name in TIME_FIELDS if name in (points.dtype.names or ())), None)
    if name is None:
        raise LpcmError(f"--deskew needs a field of point times, named one of {', '.join(TIME_FIELDS)}")
    times = points[name][indices]
    span = float(times.max() - times.min()) if len(times) else 0.0
    if not span > 0:
        return np.zeros(len(times))
    unit_s = UNITS_S[np.abs(np.log(span * UNITS_S / period_s)).argmin()]

    # The field counts from the stamp, or on the stamp's own clock, or else is taken to start at the stamp.
    first_s = float(times.min()) * unit_s
    starts_s = (first_s, first_s - (scan.stamp_ns or 0) / 1e9)
    start_s = next((start for start in starts_s if abs(start) < 2 * period_s), 0.0)
    return (times - times.min()).astype(np.float64) * unit_s + start_s
