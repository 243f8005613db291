"""Finds the stamps of a folder of scans."""

import logging
import re
from pathlib import Path

from lpcm_core.errors import LpcmError

from .tables import Row, read_rows, rows_for

NAMES = ("timestamps.txt", "times.txt")
IN_NAME = re.compile(r"(?<![\d.])(\d{18,19}|\d{16}|\d{10}\.\d+)(?!\d)")

log = logging.getLogger("lpcm")


def beside(folder: Path, names: tuple[str, ...]) -> Path | None:
    """The first of some files that lies in a folder of scans or next to it."""
    return next((path for place in (folder, folder.parent) for name in names if (path := place / name).is_file()), None)


def _in_name(scan: Path) -> int | None:
    found = IN_NAME.findall(scan.name)
    return Row(scan, 0, found).stamp_ns() if len(found) == 1 and float(found[0]) < 9.2e18 else None


def find_stamps(scans: list[Path]) -> list[int | None]:
    if path := beside(scans[0].parent, NAMES):
        try:
            return [row.stamp_ns() for row in rows_for(scans, read_rows(path), path)]
        except LpcmError as fault:
            log.warning("%s; its stamps are not used", fault)
    return [_in_name(scan) for scan in scans]
