"""Points as lines of text, for PCD and PLY."""

import warnings
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from lpcm_core.errors import LpcmError

NEGLIGIBLE = 1e-4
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
            wide = np.loadtxt([line.decode("latin1") for line in lines], widest(type), ndmin=1)
    except (ValueError, Warning) as fault:
        raise LpcmError(f"its points do not match its header: {str(fault).split(';')[0]}") from fault
    coarse = [name for name in type.names or () if type[name].base == "<f4" and _needs_doubles(wide[name])]
    with np.errstate(over="ignore"):
        return wide.astype([(name, (wide.dtype if name in coarse else type)[name]) for name in type.names or ()])


def widest(type: np.dtype) -> np.dtype:
    """The type with float64 for each float32. A text header that declares one still fits points that have the other."""
    names = type.names or ()
    return np.dtype(
        [(name, "<f8" if type[name].base == "<f4" else type[name].base, type[name].shape) for name in names]
    )


def _needs_doubles(values: np.ndarray) -> bool:
    """Whether float32 would lose digits that matter, as of UTM coordinates or of a time since 1970."""
    with np.errstate(all="ignore"):
        rounded = values.astype(np.float32)
        doubtful = np.flatnonzero(np.abs(rounded - values) > NEGLIGIBLE)[:1000]
    pairs = zip(values.ravel()[doubtful].tolist(), rounded.ravel()[doubtful])
    return any(float(f"{float(single):.{_digits(value)}g}") != value for value, single in pairs)


def _digits(value: float) -> int:
    return len(np.format_float_scientific(abs(value), trim="-").partition("e")[0].replace(".", ""))


def write_points(file: BinaryIO, points: np.ndarray, newline: bytes) -> None:
    """Each number gets the fewest digits that give it back exactly."""
    for start in range(0, len(points), BLOCK):
        block = points[start : start + BLOCK]
        columns = [column for name in block.dtype.names or () for column in block[name].reshape(len(block), -1).T]
        rows = zip(*(column.astype(bytes).tolist() for column in columns))
        file.write(newline.join(map(b" ".join, rows)) + newline)


def newline_of(header: bytes) -> bytes:
    return b"\r\n" if header.endswith(b"\r\n") else b"\n"
