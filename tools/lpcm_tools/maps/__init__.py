"""Posed scans as one map: a cloud, or rasters of its heights."""

from .building import write_map
from .selection import Selection, world_scans
from .thinning import Thinning

__all__ = ["Selection", "Thinning", "world_scans", "write_map"]
