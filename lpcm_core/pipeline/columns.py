"""Moves columns out of structured points, and back in.

Where a point is a few 32-bit words, a square of points and words is transposed in registers. Then one pass moves all
the columns, where numpy takes a pass for each.
"""

from collections.abc import Sequence

import numpy as np

from ..kit.jit import inline, kernel
from ..kit.schema import Column, opaque
from ..kit.vectors import LANES, load, load_transposed, store, transposed

WORD = np.dtype(np.uint32)
FEWEST_POINTS = 1024  # for fewer, numpy is as quick

type Members = np.ndarray | slice  # indices into a scan's points


def read_columns(points: np.ndarray, columns: Sequence[Column]) -> list[np.ndarray]:
    """Contiguous copies in this machine's byte order. They move as integers, so a NaN keeps its bits."""
    if not _is_few_words(points, columns):
        return [column.read(points) for column in columns]
    rows = points.view(WORD).reshape(len(points), -1)
    words = np.empty(rows.shape[::-1], WORD)
    done = _read(rows, words)
    words[:, done:] = rows[done:].T
    return [words[column.offset // WORD.itemsize].view(column.native) for column in columns]


def write_columns(
    points: np.ndarray, members: Members, columns: Sequence[Column], values: Sequence[np.ndarray]
) -> None:
    """Set some columns of some of the points. The columns do not overlap."""
    is_whole = sum(column.type.itemsize for column in columns) == points.itemsize
    if not is_whole:
        for column, each in zip(columns, values):
            column.write(points, members, each)
        return
    own = points[members] if isinstance(members, slice) else np.empty(len(members), points.dtype)
    done = 0
    if _is_few_words(own, columns):
        by_offset = sorted(range(len(columns)), key=lambda index: columns[index].offset)
        words = [np.ascontiguousarray(values[index]).view(WORD) for index in by_offset]
        done = _write(tuple(words + words[-1:] * (LANES - len(words))), own.view(WORD).reshape(len(own), -1))
    for column, each in zip(columns, values):
        column.write(own, slice(done, None), each[done:])
    if not isinstance(members, slice):
        opaque(points).put(members, opaque(own))  # which is quicker than an assignment


def _is_few_words(points: np.ndarray, columns: Sequence[Column]) -> bool:
    fits = (
        len(points) >= FEWEST_POINTS
        and points.itemsize <= LANES * WORD.itemsize
        and not points.itemsize % WORD.itemsize
    )
    return fits and all(column.is_word for column in columns)


@inline
def _whole_squares(rows: np.ndarray) -> int:
    """How many points can move by squares. A point's vector reaches into the points after it."""
    return (len(rows) - LANES) // LANES * LANES


@kernel
def _read(rows: np.ndarray, words: np.ndarray) -> int:
    """Transpose (N, words) `rows`, but for the last few. Returns how many."""
    count, width = rows.shape
    for i in range(0, _whole_squares(rows), LANES):
        square = load_transposed(rows, i * width, width)
        for word in range(LANES):
            if word < width:
                store(words, word * count + i, square[word])
    return _whole_squares(rows)


@kernel
def _write(words: tuple[np.ndarray, ...], rows: np.ndarray) -> int:
    """The reverse, from LANES columns. The next point overwrites what is too much."""
    width = rows.shape[1]
    a, b, c, d, e, f, g, h = words
    for i in range(0, _whole_squares(rows), LANES):
        square = transposed(
            (load(a, i), load(b, i), load(c, i), load(d, i), load(e, i), load(f, i), load(g, i), load(h, i))
        )
        for point in range(LANES):
            store(rows, (i + point) * width, square[point])
    return _whole_squares(rows)
