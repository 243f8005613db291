"""Takes runs of bytes out of a file and puts them back, for formats that keep their points field by field."""

from collections.abc import Iterable

from lpcm_core.errors import LpcmError, require


def without_runs(data: bytes, runs: Iterable[tuple[int, int]]) -> bytes:
    """The rest of a file. A run is an offset and a size."""
    kept, end = [], 0
    for offset, size in sorted(run for run in runs if run[1]):
        if offset < end:
            raise LpcmError("its arrays overlap")
        kept.append(data[end:offset])
        end = offset + size
    return b"".join([*kept, data[end:]])


def with_runs(rest: bytes, runs: Iterable[tuple[int, bytes]]) -> bytearray:
    """The file again. A run is an offset and its bytes."""
    data, used = bytearray(), 0
    for offset, run in sorted(run for run in runs if run[1]):
        gap = offset - len(data)
        require(0 <= gap <= len(rest) - used, "a scan's header does not fit its trailer")
        data += rest[used : used + gap]
        data += run
        used += gap
    data += rest[used:]
    return data
