"""Text files of numbers, as people save them."""

import re
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import numpy as np

from lpcm_core.errors import LpcmError


@dataclass(frozen=True)
class Row:
    path: Path
    line: int
    words: list[str]

    def fault(self, cause: object) -> LpcmError:
        return LpcmError(f"{self.path}, line {self.line}: {cause}")

    def numbers(self, start: int = 0) -> np.ndarray:
        try:
            return np.array([float(word) for word in self.words[start:]])
        except ValueError as fault:
            raise self.fault(fault) from fault

    def stamp_ns(self) -> int:
        """From a date and time, whole nanoseconds or microseconds since 1970, or seconds."""
        try:
            if re.match(r"\d{4}-\d\d-\d\d(T|$)", self.words[0]):
                return int(np.datetime64("T".join(self.words[:2]).rstrip("Z"), "ns").astype(np.int64))
            number = Decimal(self.words[0])
            stamp = round(number * (1 if number > 10**17 else 10**3 if number > 10**14 else 10**9))
            return int(np.int64(stamp))
        except (ArithmeticError, ValueError) as fault:
            raise self.fault(f"{self.words[0]!r} is not a time") from fault


def read_rows(path: Path) -> list[Row]:
    """The lines that hold values, less comments and a header row."""
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError as fault:
        raise LpcmError(f"{path} is not UTF-8 text") from fault
    rows = [Row(path, at, re.findall(r"""[^\s,;"']+""", line.partition("#")[0])) for at, line in enumerate(lines, 1)]
    rows = [row for row in rows if row.words]
    is_header = rows and not any(re.match(r"[-+.\d]|(nan|inf)$", word, re.IGNORECASE) for word in rows[0].words)
    return rows[1:] if is_header else rows


def rows_for(scans: list[Path], rows: list[Row], path: Path) -> list[Row]:
    """The row of each scan: by its number if the scans are numbered within the file, otherwise in order."""
    stems = [scan.name.partition(".")[0] for scan in scans]
    numbers = [int(stem) for stem in stems if stem.isdecimal()]
    if len(set(numbers)) == len(scans) and max(numbers) < len(rows):
        return [rows[number] for number in numbers]
    if len(rows) != len(scans):
        last = rows[-1].line if rows else 0
        raise LpcmError(f"{path} ends at line {last} with {len(rows)} rows, which do not match the {len(scans)} scans")
    return rows
