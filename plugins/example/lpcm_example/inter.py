"""A whole inter predictor: a decoded scan, moved by the scans' poses and seen along this scan's rays."""

from collections.abc import Sequence

import numpy as np

from lpcm_core.contracts import Grid, Reference
from lpcm_core.kit.moving import posed


class Moved:
    def analyse(self, grid: Grid, ranges: np.ndarray, references: Sequence[Reference]) -> bytes | None:
        """Only the encoder knows the motion, so it stores it."""
        if not references or references[0].motion is None:
            return None
        reference = references[0]
        assert grid.rays and reference.grid.rays
        sensor_from_reference = np.linalg.inv(grid.rays.mount) @ reference.motion @ reference.grid.rays.mount
        return sensor_from_reference.astype("<f4").tobytes()

    def guide(self, grid: Grid, side: bytes, references: Sequence[Reference]) -> list[np.ndarray]:
        """`posed` and `project` give the same bits on every machine, which `@` would not."""
        assert grid.rays
        motion = np.frombuffer(side, "<f4").reshape(4, 4).astype(np.float64)
        return [grid.rays.project(posed(references[0].points, motion))]
