"""LPCM: a codec and file format for LiDAR scan sequences. docs/api.md describes these names."""

import importlib
from typing import TYPE_CHECKING, Any

from .errors import DamagedError, LpcmError

if TYPE_CHECKING:
    from .clouds import compress, decompress, fit_sensor
    from .pipeline.sensor import Sensor
    from .reader import Reader
    from .scans import Scan, Track
    from .writer import Writer

__all__ = [
    "DamagedError",
    "LpcmError",
    "Reader",
    "Scan",
    "Sensor",
    "Track",
    "Writer",
    "compress",
    "decompress",
    "fit_sensor",
]

# Imported on first use, so that listing plugins and printing help load neither numpy nor numba.
_HOMES = {
    "compress": "clouds",
    "decompress": "clouds",
    "fit_sensor": "clouds",
    "Sensor": "pipeline.sensor",
    "Reader": "reader",
    "Scan": "scans",
    "Track": "scans",
    "Writer": "writer",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
