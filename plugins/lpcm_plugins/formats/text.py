"""Points as lines of text, for PCD and PLY."""

import re
import warnings
from collections.abc import Iterator, Sequence

import numpy as np

from lpcm_core.errors import LpcmError
from lpcm_core.kit.schema import AXES
from lpcm_core.kit.spelling import ColumnStyle, Style, columns_of, spell

NEGLIGIBLE = 1e-4  # float32 may round a value by so much; the digits that it loses are stored apart
HEADER_BYTES = 1 << 20  # a header ends within so many


def newline_of(data: bytes) -> bytes:
    """How the first line of a file ends."""
    found = re.search(rb"\r*\n|\r", data[:HEADER_BYTES])
    return found[0][-2:] if found else b"\n"


def header_lines(data: bytes) -> bytes:
    """The start of a file, in which each line ends with a line feed. No byte changes its place."""
    start = data[:HEADER_BYTES]
    return start.replace(b"\r", b"\n") if newline_of(data) == b"\r" else start


def lower_axes(names: Sequence[str]) -> list[str]:
    """Some tools call the coordinates X, Y and Z."""
    return [name.lower() if name.lower() in AXES and name.lower() not in names else name for name in names]


def split_lines(body: bytes, count: int, newline: bytes) -> tuple[list[bytes], bytes]:
    """The first `count` lines that hold values, and the bytes after them."""
    lines: list[bytes] = []
    start = 0
    while len(lines) < count:
        if start >= len(body):
            raise LpcmError(f"it is cut short: {len(lines)} of {count} lines of values")
        end = body.find(newline[-1:], start)
        end = len(body) if end < 0 else end
        if (line := body[start:end]).lstrip()[:1] not in (b"", b"#"):
            lines.append(line)
        start = end + 1
    return lines, body[start:]


def parse_points(lines: Sequence[bytes], type: np.dtype, lossy: bool) -> np.ndarray:
    """Points of the declared type, but with float64 for a float32 column whose digits need it.

    A file that is stored exactly keeps all its digits apart from the scan. One that is `lossy` has only the scan.
    """
    if not lines:
        return np.empty(0, type)
    wide = _parse_wide([line.decode("latin1") for line in lines], widest(type))
    formats = []
    for name in type.names or ():
        tolerance = 0 if lossy and name not in AXES else NEGLIGIBLE
        is_coarse = type[name].base == "<f4" and _needs_doubles(wide[name], tolerance)
        formats.append((name, wide.dtype[name] if is_coarse else type[name]))
    with np.errstate(over="ignore"):
        return wide.astype(formats)


def _parse_wide(lines: list[str], type: np.dtype) -> np.ndarray:
    names = type.names or ()
    try:
        with warnings.catch_warnings(action="error"):
            try:
                return np.loadtxt(lines, type, ndmin=1)
            except ValueError:  # an integer may be printed as 3.000000
                reals = np.loadtxt(lines, [(name, "<f8", type[name].shape) for name in names], ndmin=1)
                points = reals.astype(type)
    except (ValueError, Warning) as fault:
        raise LpcmError(f"its points do not match its header: {str(fault).split(';')[0]}") from fault
    for name in names:
        if type[name].base.kind != "f" and not (np.array_equal(points[name], reals[name]) and _is_exact(reals[name])):
            raise LpcmError(f"its points do not match its header: {name} has a value that is no {type[name].base}")
    return points


def _is_exact(integers: np.ndarray) -> bool:
    return bool((np.abs(integers) < 2**53).all())


def widest(type: np.dtype) -> np.dtype:
    """The type with float64 for each float32. A text header that declares one still fits points that have the other."""
    names = type.names or ()
    return np.dtype(
        [(name, "<f8" if type[name].base == "<f4" else type[name].base, type[name].shape) for name in names]
    )


def _needs_doubles(values: np.ndarray, tolerance: float) -> bool:
    """Whether float32 would lose digits that matter, as of UTM coordinates or of a time since 1970."""
    with np.errstate(all="ignore"):
        moved = values[np.abs(values.astype(np.float32) - values) > tolerance]
        as_shortest = moved.astype(np.float32).astype(bytes).astype(np.float64)
        doubtful = moved[as_shortest != moved]
        pairs = zip(doubtful.tolist(), doubtful.astype(np.float32).tolist())
    # A float32 that was printed with more digits than it needs still loses nothing.
    return any(float(f"{single:.{_digits(value)}g}") != value for value, single in pairs)


def _digits(value: float) -> int:
    """How many are significant."""
    mantissa, _, _ = np.format_float_scientific(abs(value), trim="-").partition("e")
    return len(mantissa.replace(".", ""))


def point_lines(points: np.ndarray, newline: bytes) -> Iterator[bytes]:
    """Blocks of lines, in which each number has the fewest digits that give it back exactly."""
    conversions = [b"%r" if column.dtype.kind == "f" else b"%d" for column in columns_of(points)]
    columns = [ColumnStyle(b" " if place else b"", own, shorten=True) for place, own in enumerate(conversions)]
    return spell(points, Style(tuple(columns), newline, b"nan"))
