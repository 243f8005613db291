"""A cloud message as it is read, and the claim that a scan then has on its bytes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lpcm_core.kit.compression import Compression
from lpcm_core.kit.findings import ScanSource, crc_of
from lpcm_core.scans import Scan

from .entries import Located


class Stretch(NamedTuple):
    """Some bytes that a message and a scan's source share."""

    at: int  # in the message
    start: int  # in the source
    size: int


@dataclass(frozen=True, slots=True)
class Claim:
    """All of a message's content, `data`, lies in these stretches of a scan's source."""

    message: Located
    data: bytes
    compression: Compression
    source: ScanSource
    stretches: Sequence[Stretch]

    @property
    def is_whole_scan(self) -> bool:
        return len(self.data) == self.source.size

    def crc(self, at: int, size: int) -> int:
        return crc_of([memoryview(self.data)[at : at + size]])


@dataclass(frozen=True, slots=True)
class Cloud:
    """A message, its content, and the scan whose source that is."""

    message: Located
    data: bytes
    compression: Compression
    scan: Scan
    row_padding: int
    frame: str  # its own, which need not be its track's

    def claim(self, source: ScanSource, stretches: Sequence[Stretch]) -> Claim:
        return Claim(self.message, self.data, self.compression, source, stretches)

    def whole_claim(self) -> Claim:
        """That of its own scan."""
        return self.claim(ScanSource.of(self.scan, self.row_padding), [Stretch(0, 0, len(self.data))])
