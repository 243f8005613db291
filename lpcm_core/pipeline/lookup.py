"""Finds the resources that a record names by id, refuses one of the wrong kind, and answers for a plugin's errors."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ..container.resources import Resource
from ..errors import DamagedError, LpcmError, require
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


@contextmanager
def blaming(subject: str) -> Iterator[None]:
    """Name what is being decoded in any error. Plugins meet damaged bytes too, and may raise anything."""
    try:
        yield
    except MemoryError as fault:
        raise LpcmError(f"{subject}: not enough memory") from fault
    except LpcmError as fault:
        if str(fault).startswith("scan "):  # a reference frame is to blame
            raise
        raise type(fault)(f"{subject}: {fault}") from fault
    except Exception as fault:
        if isinstance(fault, OSError) and (fault.errno or type(fault) is not OSError):
            raise  # the storage failed; a bare OSError is how bz2 and others refuse their input
        raise DamagedError(f"{subject} cannot be decoded: {type(fault).__name__}: {fault}") from fault
