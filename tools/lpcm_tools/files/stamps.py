"""Finds the stamps of a folder of scans: where a data set keeps them, or else in the files' names."""

import re
from collections.abc import Sequence
from pathlib import Path

from lpcm_core.kit.tables import Row

from .datasets import Datasets

IN_NAME = re.compile(r"(?<![\d.])(\d{18,19}|\d{16}|\d{10}\.\d+)(?!\d)")  # nanoseconds, microseconds or seconds
LATEST_NS = 9.2e18  # that fits 64 bits


def find_stamps(scans: Sequence[Path]) -> Sequence[int | None]:
    return Datasets().stamps(scans) or [_in_name(scan) for scan in scans]


def _in_name(scan: Path) -> int | None:
    found = IN_NAME.findall(scan.name)
    return Row(scan, 0, found).stamp_ns() if len(found) == 1 and float(found[0]) < LATEST_NS else None
