"""Each point's class, from the segmenter."""

from pathlib import Path

import numpy as np

from lpcm_core.errors import LpcmError
from lpcm_core.kit.weights import read_weights
from lpcm_core.pipeline.intake import prepare
from lpcm_core.pipeline.planes import PlaneWriter
from lpcm_core.pipeline.planner import SensorKeeper
from lpcm_core.scans import Scan
from lpcm_core.settings import make_settings
from lpcm_plugins.networks.segmenter import NAME, Kind, Segmenter

UNCLASSIFIED, GROUND, VEGETATION, BUILDING, VEHICLE = 1, 2, 5, 6, 64  # LAS codes; 64 is a user's
CODES = {Kind.GROUND: GROUND, Kind.BUILDING: BUILDING, Kind.VEGETATION: VEGETATION, Kind.VEHICLE: VEHICLE}
RAY_ERROR_M = 0.01


class Classifier:
    def __init__(self, weights: str | Path | None = None) -> None:
        name, data = read_weights(weights) if weights else (NAME, b"")
        if name != NAME:
            raise LpcmError(f"{weights} holds the {name} network, not the {NAME}")
        self._segmenter, self._settings = Segmenter(data), make_settings(max_error=RAY_ERROR_M)
        self._keeper = SensorKeeper(self._settings, None)

    def codes(self, scan: Scan) -> np.ndarray:
        """A LAS class code for each point. The segmenter reads range images, so a point on no ray gets 0."""
        pending = prepare(scan, self._settings)
        codes, table = (
            np.zeros(len(pending.scan.points), np.uint8),
            np.array([CODES.get(kind, UNCLASSIFIED) for kind in Kind]),
        )
        columns = pending.columns(self._settings)
        cloud, left = columns.cloud, np.arange(len(columns.cloud))
        for stage in self._keeper.sensor(columns, pending.schema).stages[:-1]:
            placed = (
                stage.layout.instance.split(cloud, PlaneWriter(self._settings.trial_coder.instance))
                if len(left)
                else None
            )
            if placed and placed.grid.rays:
                xyz = placed.grid.rays.points(placed.ranges[0])
                level = np.einsum(
                    "ij,jrc->irc", placed.grid.rays.mount[:3, :3], xyz
                )  # the cloud's frame is the upright one
                flipped = slice(None, None, -1 if placed.grid.rays.mount[2, 2] < 0 else 1)
                taken = np.arange(len(left)) if placed.taken is None else placed.taken
                codes[left[taken]] = table[
                    self._segmenter.kinds(level[:, flipped])[flipped].take(placed.cells, mode="wrap")
                ]
                cloud, left = cloud.subset(rest := np.delete(np.arange(len(left)), taken)), left[rest]
        return codes
