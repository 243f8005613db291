"""One cloud to bytes, and back."""

import io
from collections.abc import Sequence
from typing import Unpack

import numpy as np

from .errors import LpcmError
from .pipeline.intake import prepare
from .pipeline.sensor import Sensor, fit
from .reader import Reader
from .scans import Scan
from .settings import Options, make_settings
from .writer import Writer

LARGE_NUMBERS = LARGE_BYTES = 1 << 20  # a smaller cloud has no work for a second thread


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
    options["gop"] = 2  # it is never full, so it is coded as the writer closes, on this thread
    workers = workers if np.size(points) > LARGE_NUMBERS else 1
    with Writer(file, preset, max_error, workers, fields=fields, reorder=reorder, sensor=sensor, **options) as writer:
        writer.write(points)
    return file.getvalue()


def decompress(blob: bytes, *, fields: Sequence[str] | None = None, workers: int | None = None) -> np.ndarray:
    """The points of a file of one scan, in the shape and type they were given in."""
    workers = workers if len(blob) > LARGE_BYTES else 1
    with Reader(io.BytesIO(blob), workers, fields=fields) as reader:
        if len(reader) != 1:
            raise LpcmError(f"the file holds {len(reader)} scans, not one: open it with a Reader")
        (scan,) = reader  # iterating, unlike indexing, shares a huge scan among the workers
        return scan.points


def fit_sensor(points: np.ndarray, max_error: float | None = None, *, layout: str | None = None) -> Sensor:
    """The sensor behind one scan, to pass as `sensor=` so that it is not fitted again. It can be pickled."""
    settings = make_settings(max_error=max_error, layout=layout)
    pending = prepare(Scan(points), settings)
    return fit(pending.columns(settings), pending.schema, settings)
