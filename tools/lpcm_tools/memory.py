"""Whole files in memory, for the tools that read back what they encode."""

import io
from collections.abc import Iterable
from typing import Any

from lpcm_core.scans import Scan
from lpcm_core.writer import Writer


def encoded(scans: Iterable[Scan], **options: Any) -> bytes:
    """The file that a `Writer` with these options makes of the scans."""
    file = io.BytesIO()
    with Writer(file, **options) as writer:
        for scan in scans:
            writer.write_scan(scan)
    return file.getvalue()
