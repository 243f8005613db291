"""Text files of numbers, such as stamps and poses, as people save them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import numpy as np

from ..errors import LpcmError
from .poses import checked_pose, pose_of

WORD = re.compile(r"""[^\s,;"']+""")
NUMBER_START = re.compile(r"[-+.\d]|(nan|inf)$", re.IGNORECASE)
DATE = re.compile(r"\d{4}-\d\d-\d\d(T|$)")
LEAST_NANOSECONDS, LEAST_MICROSECONDS = 10**17, 10**14  # since 1970: both are in 1973


@dataclass(frozen=True)
class Row:
    """One line. Its faults name the file and the line."""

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
            if DATE.match(self.words[0]):
                return int(np.datetime64("T".join(self.words[:2]).rstrip("Z"), "ns").astype(np.int64))
            number = Decimal(self.words[0])
            unit_ns = 1 if number > LEAST_NANOSECONDS else 10**3 if number > LEAST_MICROSECONDS else 10**9
            return int(np.int64(round(number * unit_ns)))
        except (ArithmeticError, ValueError) as fault:
            raise self.fault(f"{self.words[0]!r} is not a time") from fault

    def matrix_pose(self, numbers: np.ndarray) -> np.ndarray:
        """From this row's 12 or 16 numbers of a matrix."""
        try:
            return checked_pose(numbers.reshape(-1, 4))
        except (LpcmError, ValueError) as fault:
            raise self.fault(fault) from fault

    def quaternion_pose(self, numbers: np.ndarray) -> np.ndarray:
        """From this row's x, y, z, qx, qy, qz, qw."""
        translation, quaternion = numbers[:3], numbers[3:]
        length = np.linalg.norm(quaternion)
        if not np.isfinite(numbers).all() or abs(length - 1) > 0.01:
            raise self.fault("a pose is finite and its quaternion has length 1")
        return pose_of(quaternion / length, translation)


def beside(folder: Path, names: Sequence[str]) -> Path | None:
    """The first of some files that lies in a folder of scans or next to it."""
    paths = (place / name for place in (folder, folder.parent) for name in names)
    return next((path for path in paths if path.is_file()), None)


def read_rows(path: Path) -> list[Row]:
    """The lines that hold values, less comments and a header row."""
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError as fault:
        raise LpcmError(f"{path} is not UTF-8 text") from fault
    rows = [Row(path, number, WORD.findall(line.partition("#")[0])) for number, line in enumerate(lines, 1)]
    rows = [row for row in rows if row.words]
    is_header = rows and not any(map(NUMBER_START.match, rows[0].words))
    return rows[1:] if is_header else rows


def rows_for(scans: Sequence[Path], rows: list[Row], path: Path) -> list[Row]:
    """The row of each scan: by its number if the scans are numbered within the file, otherwise in order."""
    stems = [scan.name.partition(".")[0] for scan in scans]
    numbers = [int(stem) for stem in stems if stem.isdecimal()]
    if len(set(numbers)) == len(scans) and max(numbers) < len(rows):
        return [rows[number] for number in numbers]
    if len(rows) != len(scans):
        last = rows[-1].line if rows else 0
        raise LpcmError(f"{path} ends at line {last} with {len(rows)} rows, which do not match the {len(scans)} scans")
    return rows
