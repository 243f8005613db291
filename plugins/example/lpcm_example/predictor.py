"""A whole intra predictor: each laser is expected at its median range, as it is over flat ground."""

from collections.abc import Sequence

import numpy as np

from lpcm_core.contracts import HOLE, Grid, Reference


class RowMedians:
    def analyse(self, grid: Grid, ranges: np.ndarray, references: Sequence[Reference]) -> bytes | None:
        """Only the encoder runs this, so it may compute in any way."""
        medians = [np.median(row[mask]) if mask.any() else HOLE for row, mask in zip(ranges, grid.mask[0])]
        return np.array(medians).astype("<i4").tobytes()

    def guide(self, grid: Grid, side: bytes, references: Sequence[Reference]) -> list[np.ndarray]:
        """Both sides run this, so it must give the same bits on every machine."""
        rows, columns = grid.mask.shape[1:]
        return [np.frombuffer(side, "<i4").astype(np.int32).reshape(rows, 1).repeat(columns, axis=1)]
