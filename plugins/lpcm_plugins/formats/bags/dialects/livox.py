"""Livox's CustomMsg: a header, a base time, a count, and points of seven fixed fields.

A point has 19 bytes. CDR pads each but the last to 20, and a message may end there. Each point is then taken with the
byte before it, which for the first is the top byte of the array's length. So the scan's source is just the message.
"""

import functools
import struct

import numpy as np

from lpcm_core.errors import LpcmError, OptionError
from lpcm_core.scans import Scan, Track

from ..wire import MOST_CDR_PADDING, Wire
from .dialect import Dialect

FIELDS = {"offset_time": "u4", "x": "f4", "y": "f4", "z": "f4", "reflectivity": "u1", "tag": "u1", "line": "u1"}
ROS_NAMES = {"u1": "uint8", "u4": "uint32", "f4": "float32"}
POINT_BYTES, PADDED_BYTES = 19, 20
MESSAGE_DEFINITION = """std_msgs/Header header
uint64 timebase
uint32 point_num
uint8 lidar_id
uint8[3] rsvd
CustomPoint[] points
"""


@functools.cache
def _point_type(size: int, lead: int) -> np.dtype:
    """`lead` bytes of padding come before the fields."""
    formats = [np.dtype(f"<{type}") for type in FIELDS.values()]
    offsets = np.cumsum([lead, *(type.itemsize for type in formats[:-1])]).tolist()
    return np.dtype({"names": list(FIELDS), "formats": formats, "offsets": offsets, "itemsize": size})


class Livox(Dialect):
    @property
    def _stride(self) -> int:
        return PADDED_BYTES if self.encoding == "cdr" else POINT_BYTES

    def scan_of(self, data: bytes) -> Scan:
        wire = Wire(data, self.encoding)
        if wire.order == ">":
            raise LpcmError("it is big-endian")
        try:
            stamp_ns, frame = wire.header()
            wire.number("Q")  # the base time
            stated_count = wire.number("I")
            wire.number("I")  # the sensor's id, and three reserved bytes
            count = wire.number("I")
        except struct.error as fault:
            raise LpcmError("it is cut short") from fault
        if stated_count != count:
            raise LpcmError(f"its point_num is {stated_count}, and it has {count} points")

        spare_bytes = len(data) - wire.at - count * self._stride
        lead = int(self.encoding == "cdr" and count > 0 and spare_bytes == -1)
        if not 0 <= spare_bytes + lead <= (MOST_CDR_PADDING if self.encoding == "cdr" else 0):
            raise LpcmError(f"its {count} points disagree with its size")
        start = wire.at - lead
        points = np.frombuffer(data, _point_type(self._stride, lead), count, start)
        trailer = data[start + points.nbytes :]
        return Scan(points, "", stamp_ns, track=Track(frame=frame), header=data[:start], trailer=trailer)

    def check_reorder(self, scan: Scan) -> None:
        """A writer may leave any value in the padding, which must not then take the place of the length's byte."""
        if scan.points.dtype != _point_type(PADDED_BYTES, lead=1):
            return
        padding = scan.points.view(np.uint8)[::PADDED_BYTES]
        if (padding != padding[0]).any():
            raise OptionError(f"{scan.name} has data in the padding between its points, so --reorder would break it")

    def stated_bytes(self, header: bytes, count: int) -> int:
        return count * self._stride

    def definitions(self) -> dict[str, str]:
        point = "".join(f"{ROS_NAMES[type]} {name}\n" for name, type in FIELDS.items())
        return {self.type.replace("CustomMsg", "CustomPoint"): point, self.type: MESSAGE_DEFINITION}
