"""Moves each point to where the sensor was at its scan's stamp."""

from collections.abc import Sequence

import numpy as np

from lpcm_core.errors import LpcmError
from lpcm_core.kit.schema import flatten
from lpcm_core.scans import Scan

TIME_FIELDS = ("t", "time", "timestamp", "time_stamp", "offset_time", "time_offset", "gps_time")
UNITS_S = np.array([1, 1e-3, 1e-6, 1e-9])


def _seconds(scan: Scan, indices: np.ndarray, period_s: float) -> np.ndarray:
    """Each point's time after the scan's stamp. The field's unit is the one in which a sweep takes about a period."""
    points = flatten(scan.points)[2]
    if not (name := next((name for name in TIME_FIELDS if name in (points.dtype.names or ())), None)):
        raise LpcmError(f"--deskew needs a field of point times, named one of {', '.join(TIME_FIELDS)}")
    times = points[name][indices]
    if not len(times) or not (span := float(times.max() - times.min())) > 0:
        return np.zeros(len(times))
    unit = UNITS_S[np.abs(np.log(span * UNITS_S / period_s)).argmin()]
    first = float(times.min()) * unit
    starts = [start for start in (first, first - (scan.stamp_ns or 0) / 1e9) if abs(start) < 2 * period_s]
    return (times - times.min()).astype(np.float64) * unit + next(iter(starts), 0.0)


def deskewed(
    scan: Scan,
    xyz: np.ndarray,
    indices: np.ndarray,
    number: int,
    poses: Sequence[np.ndarray | None],
    stamps: Sequence[int | None],
) -> np.ndarray:
    """The sensor is taken to move steadily towards the next scan's pose."""
    from scipy.spatial.transform import Rotation

    pose, stamp = poses[number], stamps[number]
    for other in (number + 1, number - 1):
        theirs, their_stamp = (poses[other], stamps[other]) if 0 <= other < len(poses) else (None, None)
        if pose is not None and theirs is not None and stamp is not None and their_stamp not in (None, stamp):
            step, period_s = np.linalg.inv(pose) @ theirs, ((their_stamp or 0) - stamp) / 1e9
            shares = (_seconds(scan, indices, abs(period_s)) / period_s)[:, None]
            turned = Rotation.from_rotvec(shares * Rotation.from_matrix(step[:3, :3]).as_rotvec()).apply(xyz[indices])
            return turned + shares * step[:3, 3]
    raise LpcmError(f"--deskew needs the pose and the stamp of scan {number} and of one next to it")
