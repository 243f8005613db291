"""Random access to the bytes of a file or of an expanded chunk, through one interface.

Files are read and not mapped: mapped pages count as the process's memory, and a file that shrinks would kill it.
"""

import io
import os
from collections.abc import Iterator
from typing import IO

from zlib_ng.zlib_ng import crc32

BLOCK_BYTES = 1 << 20


class Window:
    """Reads ranges of a seekable file. A range that passes the end comes back short."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.size = file.seek(0, os.SEEK_END)

    @classmethod
    def of(cls, data: bytes) -> Window:
        return cls(io.BytesIO(data))

    def read(self, offset: int, size: int) -> bytes:
        if not 0 <= offset < self.size or size <= 0:
            return b""
        self._file.seek(offset)
        return self._file.read(min(size, self.size - offset))

    def blocks(self, start: int, end: int) -> Iterator[bytes]:
        for offset in range(start, end, BLOCK_BYTES):
            yield self.read(offset, min(BLOCK_BYTES, end - offset))

    def crc(self, start: int, end: int) -> int:
        """The CRC-32 of a range."""
        crc = 0
        for block in self.blocks(start, min(end, self.size)):
            crc = crc32(block, crc)
        return crc

    def find(self, pattern: bytes, start: int) -> int | None:
        """The first offset of `pattern` at or after `start`."""
        for offset in range(start, self.size, BLOCK_BYTES):
            found = self.read(offset, BLOCK_BYTES + len(pattern)).find(pattern)
            if found >= 0:
                return offset + found
        return None
