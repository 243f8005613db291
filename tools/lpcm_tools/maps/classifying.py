"""Each point's class, from the segmenter."""

from pathlib import Path

import numpy as np

from lpcm_core.contracts import Placement, Rays
from lpcm_core.errors import LpcmError
from lpcm_core.kit.weights import read_weights
from lpcm_core.pipeline.intake import prepare
from lpcm_core.pipeline.keeper import SensorKeeper
from lpcm_core.pipeline.planes import PlaneWriter
from lpcm_core.scans import Scan
from lpcm_core.settings import make_settings
from lpcm_plugins.networks.segmenter import NAME, Kind, Segmenter

UNCLASSIFIED, GROUND, VEGETATION, BUILDING, VEHICLE = 1, 2, 5, 6, 64  # LAS codes; 64 is a user's
CODES = {Kind.GROUND: GROUND, Kind.BUILDING: BUILDING, Kind.VEGETATION: VEGETATION, Kind.VEHICLE: VEHICLE}
CODE_BY_KIND = np.array([CODES.get(kind, UNCLASSIFIED) for kind in Kind])
RAY_ERROR_M = 0.01  # the segmenter needs no finer a range image


class Classifier:
    """The segmenter reads range images, so each scan is laid out as an encoder would."""

    def __init__(self, weights: str | Path | None = None) -> None:
        name, data = read_weights(weights) if weights else (NAME, b"")
        if name != NAME:
            raise LpcmError(f"{weights} holds the {name} network, not the {NAME}")
        self._segmenter = Segmenter(data)
        self._settings = make_settings(max_error=RAY_ERROR_M)
        self._keeper = SensorKeeper(self._settings, None)

    def codes(self, scan: Scan) -> np.ndarray:
        """A LAS class code for each point. A point on no ray gets 0."""
        pending = prepare(scan, self._settings)
        columns = pending.columns(self._settings)
        *sensors, _ = self._keeper.sensors([pending])[0].stages
        codes = np.zeros(len(pending), np.uint8)
        cloud = columns.cloud
        left = np.arange(len(cloud))  # the indices of `cloud` among the scan's points
        for stage in sensors:
            if not len(left):
                break
            placement = stage.layout.instance.split(cloud, PlaneWriter(self._settings.trial_coder.instance))
            if not (placement and placement.grid.rays):
                continue
            taken = np.arange(len(left)) if placement.taken is None else placement.taken
            codes[left[taken]] = CODE_BY_KIND[self._kinds(placement, placement.grid.rays)]
            rest = np.delete(np.arange(len(left)), taken)
            cloud, left = cloud.subset(rest), left[rest]
        return codes

    def _kinds(self, placement: Placement, rays: Rays) -> np.ndarray:
        """Of each placed point. An echo has the kind of its ray."""
        xyz = rays.points(placement.ranges[0])
        upright = np.einsum("ij,jrc->irc", rays.mount[:3, :3], xyz)  # as the cloud's frame is
        is_upside_down = rays.mount[2, 2] < 0
        top_down = slice(None, None, -1 if is_upside_down else 1)
        kinds = self._segmenter.kinds(upright[:, top_down])[top_down]
        return kinds.take(placement.cells, mode="wrap")
