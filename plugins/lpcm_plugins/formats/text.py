"""Points as lines of text, for PCD and PLY."""

import warnings
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from lpcm_core.errors import LpcmError

BLOCK = 1 << 16  # points written at once


def split_lines(body: bytes, count: int) -> tuple[list[bytes], bytes]:
    """The first `count` lines that hold values, and the bytes after them."""
    lines: list[bytes] = []
    while len(lines) < count:
        if not body:
            raise LpcmError(f"it is cut short: {len(lines)} of {count} lines of values")
        wanted = count - len(lines)
        fresh = body.split(b"\n", wanted)
        body = fresh.pop() if len(fresh) > wanted else b""
        lines += [line for line in fresh if line.lstrip()[:1] not in (b"", b"#")]
    return lines, body


def parse_points(lines: Sequence[bytes], type: np.dtype) -> np.ndarray:
    if not lines:
        return np.empty(0, type)
    try:
        with warnings.catch_warnings(action="error"):
            return np.loadtxt([line.decode("latin1") for line in lines], type, ndmin=1)
    except (ValueError, Warning) as fault:
        raise LpcmError(f"its points do not match its header: {str(fault).split(';')[0]}") from fault


def write_points(file: BinaryIO, points: np.ndarray, newline: bytes) -> None:
    """Each number gets the fewest digits that give it back exactly."""
    for start in range(0, len(points), BLOCK):
        block = points[start : start + BLOCK]
        columns = [column for name in block.dtype.names or () for column in block[name].reshape(len(block), -1).T]
        rows = zip(*(column.astype(bytes).tolist() for column in columns))
        file.write(newline.join(map(b" ".join, rows)) + newline)


def newline_of(header: bytes) -> bytes:
    return b"\r\n" if header.endswith(b"\r\n") else b"\n"
