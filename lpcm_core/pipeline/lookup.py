"""Finds the resources that a frame names by id, and refuses one of the wrong kind."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..container.resources import Resource
from ..errors import DamagedError, require
from ..registry import Kind, PluginRecord


@functools.lru_cache(maxsize=32)
def _restored(record: PluginRecord) -> Any:
    """Kept, since restoring parses a calibration or a network, and every frame of a track names the same few."""
    return record.restore()


@dataclass(frozen=True, eq=False)
class Resources:
    by_id: Callable[[int], Resource]

    def of_type[Wanted](self, id: int, wanted: type[Wanted]) -> Wanted:
        resource = self.by_id(id)
        if not isinstance(resource, wanted):
            raise DamagedError(f"damaged file: resource {id} is of the wrong kind")
        return resource

    def plugin(self, id: int, kind: Kind) -> Any:
        """A plugin as the encoder had it, model included."""
        record = self.of_type(id, PluginRecord)
        require(record.kind == kind, f"resource {id} is not a {kind}")
        return _restored(record)
