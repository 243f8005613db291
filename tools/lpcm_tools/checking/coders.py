"""The tests of a coder: each sort of plane by itself, and then whole files."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from lpcm_core.contracts import HOLE, Context, Role

from .files import FileTests
from .subject import Subject, Test, expect, unchanged


def tests(subject: Subject) -> Iterator[Test]:
    for name, plane, context in _planes():
        yield f"round trip of {name}", partial(_round_trip, subject, plane, context)
    files = FileTests(subject, lambda bound_m: [{"coder": subject.text}])
    yield from files.round_trips()
    yield from files.others()


def _planes() -> Iterator[tuple[str, np.ndarray, Context]]:
    random = np.random.default_rng(0)
    shape = rows, columns = 9, 70
    cells = rows * columns
    smooth = np.cumsum(random.integers(-9, 10, shape), axis=1).astype(np.int32)
    mask = random.random(shape) < 0.9
    extreme = random.choice(np.array([-(1 << 31), -1, 0, (1 << 31) - 1], np.int32), shape)
    guide = np.where(random.random(shape) < 0.2, np.int32(HOLE), smooth + 1)
    classes = (np.arange(cells) % 32).astype(np.uint8)

    yield "an image", smooth, Context(Role.RANGE, shape, mask)
    yield "an image with a guide", smooth, Context(Role.RANGE, shape, mask, [guide])
    yield "an image with earlier planes", smooth, Context(Role.FIELD, shape, mask, earlier=[extreme])
    yield "an image of extreme values", extreme, Context(Role.RANGE, shape, mask, [guide])
    yield "an image of one row", smooth[:1], Context(Role.FIELD, (1, columns), np.ones((1, columns), bool))
    yield "an image of one column", smooth.reshape(-1, 1), Context(Role.FIELD, (cells, 1), mask.reshape(-1, 1))
    yield "a mask", mask.astype(np.int32), Context(Role.MASK, shape)
    yield "a list of extreme values", extreme.ravel(), Context(Role.CORRECTION, (cells,), classes=classes)


def _round_trip(subject: Subject, plane: np.ndarray, context: Context) -> None:
    lent = {
        "mask": context.mask,
        "classes": context.classes,
        "guide": next(iter(context.guides), None),
        "earlier_plane": next(iter(context.earlier), None),
    }
    given = plane.copy()
    with unchanged("encode", plane=given, **lent):
        data = subject.chosen.instance.encode(given, context)
    with unchanged("decode", **lent):
        back = subject.chosen.stored.restore().decode(data, context)
    is_own_plane = back.dtype == np.int32 and back.shape == plane.shape and back.flags.writeable
    expect(is_own_plane, "decode must give a new int32 plane")
    has_value = np.ones(plane.shape, bool) if context.mask is None else context.mask
    expect(np.array_equal(back[has_value], plane[has_value]), "values differ")
