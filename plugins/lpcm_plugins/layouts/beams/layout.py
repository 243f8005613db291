"""The `beams` plugin. It holds a calibration, and hands the work to `part.py` and to `encoder/`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Self

from lpcm_core.contracts import Cloud, Placement, PlaneSink, PlaneSource

from .calibration import Calibration
from .part import read_part

if TYPE_CHECKING:
    from .encoder.part import Encoder
    from .encoder.profile import EncoderProfile


class Beams:
    """The `Layout` of a spinning sensor. A copy from `fit` codes both ways; one from `restore` takes no points."""

    model: Calibration  # only the copies that `fit`, `restore` and `having` make have one

    def __init__(self) -> None:
        self.data = b""
        self._encoder: Encoder | None = None

    def having(self, model: Calibration, profile: EncoderProfile | None = None, fitted_to: Cloud | None = None) -> Self:
        """A copy with this model, which can encode if it has a profile. `holds` compares scans with `fitted_to`."""
        layout = type(self)()
        layout.data = model.pack()
        layout.model = Calibration.unpack(layout.data)  # so that an encoder has exactly the decoder's model
        if profile:
            from .encoder.part import Encoder  # a decoder never needs it

            layout._encoder = Encoder(layout.model, profile, fitted_to)
        return layout

    @property
    def profile(self) -> EncoderProfile | None:
        return self._encoder.profile if self._encoder else None

    def fit(self, cloud: Cloud) -> Iterator[Self]:
        from .fit.sensor import fit_sensor  # a decoder never needs it

        for model, profile in fit_sensor(cloud):
            yield self.having(model, profile, fitted_to=cloud)

    def restore(self, version: int, data: bytes) -> Self:
        return self.having(Calibration.unpack(data))

    def describe(self) -> str:
        return self._encoder.describe() if self._encoder else ""

    def holds(self, cloud: Cloud) -> bool:
        return self._encoder.holds(cloud) if self._encoder else False

    def split(self, cloud: Cloud, planes: PlaneSink) -> Placement | None:
        return self._encoder.write_part(cloud, planes) if self._encoder else None

    def join(self, count: int, planes: PlaneSource) -> Placement:
        return read_part(planes, self.model, count)
