"""sensor_msgs/PointCloud2 as a dialect. Any scan can become one, so `clouds` holds the work."""

from lpcm_core.scans import Scan

from .. import clouds
from .dialect import Dialect


class PointCloud2(Dialect):
    @property
    def name(self) -> str:
        return self.encoding

    def scan_of(self, data: bytes) -> Scan | None:
        return clouds.scan_of(data, self.encoding)

    def row_padding_of(self, scan: Scan) -> int:
        return clouds.row_padding_of(scan, self.encoding)

    def message_of(self, scan: Scan) -> bytes:
        return clouds.message_of(scan, self.encoding)

    def definitions(self) -> dict[str, str]:
        return {}
