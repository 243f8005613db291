"""What a bag needs of each type of cloud message."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from lpcm_core.errors import DamagedError, require
from lpcm_core.kit import limits
from lpcm_core.kit.findings import source_parts
from lpcm_core.scans import Scan

from ..wire import byte_order

MISFIT = "a scan's header does not fit its points"


@dataclass(frozen=True)
class Dialect(ABC):
    type: str  # as ROS 2 spells it
    encoding: str

    @property
    def name(self) -> str:
        """What follows the bag's own id in a track's format."""
        return f"{self.encoding}:{self.type}"

    @abstractmethod
    def scan_of(self, data: bytes) -> Scan | None:
        """The scan whose source is this message; None for an empty message that names no coordinates.

        Its pose, if it has one, is that of its points in their frame. A message that contradicts itself is an error.
        """

    def row_padding_of(self, scan: Scan) -> int:
        return 0

    def check_reorder(self, scan: Scan) -> None:
        """Raise an `OptionError` if the message would break with its points in another order."""
        return None

    def message_of(self, scan: Scan) -> bytes:
        """The message that a scan came from. If the scan has lost fields, it is a valid one for those that are left."""
        return b"".join(source_parts(self.filled(scan)))

    def definitions(self) -> dict[str, str] | None:
        """Of the types that a new bag needs for these messages and ROS lacks; None if it cannot have them."""
        return None

    def stated_bytes(self, header: bytes, count: int) -> int:
        """The size of a message's `count` points, from its bytes before them. In ROS, those end with it."""
        is_big_endian = byte_order(header, self.encoding) == ">"
        return int.from_bytes(header[-4:], "big" if is_big_endian else "little")

    def blank(self, header: bytes, count: int, trailer: bytes) -> Scan:
        """The scan of a message with these bytes around `count` points, which are all zeros."""
        size = self.stated_bytes(header, count) if count else 0
        require(size <= count * limits.POINT_BYTES, MISFIT)
        scan = self.scan_of(header + bytes(size) + trailer)
        if not scan or scan.points.size != count:
            raise DamagedError(f"damaged file: {MISFIT}")
        return scan

    def filled(self, scan: Scan) -> Scan:
        """The scan with points of its message's own type. A field that it has lost is 0."""
        type = self.blank(scan.header, scan.points.size, scan.trailer).points.dtype
        if type == scan.points.dtype:
            return scan
        points = np.zeros(scan.points.shape, type)
        for name in scan.points.dtype.names or ():
            require(name in (type.names or ()), MISFIT)
            points[name] = scan.points[name]
        return replace(scan, points=points)
