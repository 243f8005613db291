"""One cloud to bytes, and back."""

import io
from collections.abc import Sequence
from typing import Unpack

import numpy as np

from .errors import LpcmError
from .pipeline.sensor import Sensor, fit
from .reader import Reader
from .scans import Scan
from .settings import Options, make_settings
from .writer import Writer, prepared


def compress(
    points: np.ndarray,
    max_error: float | None = None,
    *,
    preset: str = "fast",
    fields: Sequence[str] | None = None,
    reorder: bool = False,
    sensor: Sensor | None = None,
    workers: int | None = None,
    **options: Unpack[Options],
) -> bytes:
    """A whole LPCM file of one scan: an (N, k) array of x, y, z and more, or a structured array. Lengths are metres."""
    file = io.BytesIO()
    options["gop"] = 1
    workers = workers if np.size(points) > 1 << 20 else 1  # only a huge cloud has work for several
    with Writer(file, preset, max_error, workers, fields=fields, reorder=reorder, sensor=sensor, **options) as writer:
        writer.write(points)
    return file.getvalue()


def decompress(blob: bytes, *, fields: Sequence[str] | None = None, workers: int | None = None) -> np.ndarray:
    """The points of a file of one scan, in the shape and type they were given in."""
    with Reader(io.BytesIO(blob), workers if len(blob) > 1 << 20 else 1, fields=fields) as reader:
        if len(reader) != 1:
            raise LpcmError(f"the file holds {len(reader)} scans, not one: open it with a Reader")
        return reader[:][0].points


def fit_sensor(points: np.ndarray, max_error: float | None = None, *, layout: str | None = None) -> Sensor:
    """The sensor behind one scan, to pass as `sensor=` so that it is not fitted again. It can be pickled."""
    settings = make_settings(max_error=max_error, layout=layout)
    pending = prepared(Scan(points), settings)
    return fit(pending.columns(settings), pending.schema, settings)
