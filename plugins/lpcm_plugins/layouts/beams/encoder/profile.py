"""What the fit learned of a sensor that only an encoder needs. The file does not store it."""

from dataclasses import dataclass

import numpy as np

from ..calibration import Calibration
from ..motion import TimeSource
from .firings import Keying
from .labels import Labeller

SHARP_REACH_M = 3e-3  # cones within this are far enough apart to tell each point's laser by themselves


@dataclass(frozen=True)
class EncoderProfile:
    keying: Keying
    noise_m: float  # how far a typical point is from its cone
    on_steps: bool  # azimuths are on the model's lattice
    time_source: TimeSource = TimeSource.NONE
    labeller: Labeller | None = None  # finds lasers before the motion is known
    time_field: str = ""  # for a STORED time source
    leading: bool = False  # another sensor's points follow this one's

    @property
    def reach_m(self) -> float:
        """How far from a cone a point may be, and still be its laser's."""
        return max(10 * self.noise_m, 3e-4)

    def floats(self, model: Calibration) -> type[np.floating]:
        """The type to measure in. The quicker is enough where every measure is then rounded to the sensor's steps."""
        return np.float32 if self.on_steps and model.range_stride else np.float64

    @property
    def is_sharp(self) -> bool:
        return self.reach_m < SHARP_REACH_M
