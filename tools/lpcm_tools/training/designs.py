"""The inputs and the mixtures of the neural coder's two networks. Each weights file carries its own copy."""

import numpy as np

from lpcm_plugins.coders.neural.taps import Design, Plane, Scale

type Tap = tuple[int, int, int]  # a plane, rows down, columns on

ZERO, PREDICTED, MEAN = (Plane.ZERO, 0, 0), (Plane.PREDICTED, 0, 0), (Plane.MEAN, 0, 0)
BEFORE = (Plane.BEFORE, 0, 0)


def _value(rows: int, columns: int) -> Tap:
    return Plane.VALUE, rows, columns


def _features(scale: Scale, *pairs: tuple[Tap, Tap]) -> list[tuple[int, ...]]:
    return [(scale, *first, *second) for first, second in pairs]


def _within(scale: Scale, plane: Plane, *moves: tuple[int, int, int, int]) -> list[tuple[int, ...]]:
    return _features(scale, *(((plane, a, b), (plane, c, d)) for a, b, c, d in moves))


def _shared() -> list[tuple[int, ...]]:
    near = [*((0, -back) for back in (1, 2, 3, 4, 5, 6, 8)), (-1, -2), (-1, -1), (-1, 0), (-1, 1), (-2, 0)]
    features = _features(Scale.RELATIVE, (BEFORE, PREDICTED), *((_value(*move), PREDICTED) for move in near))
    sloped = [(0, -3), (0, -2), (0, -1), *((-1, on) for on in range(-3, 2)), *((-2, on) for on in range(-1, 4))]
    features += _within(Scale.RELATIVE, Plane.VALUE, *((down, on, down, on - 1) for down, on in sloped))
    features += _within(Scale.RELATIVE, Plane.VALUE, (-1, -1, 0, -1), (-1, -2, 0, -2), (-2, 0, -1, 0), (-2, -1, -1, -1))
    missed = [(0, -1), (0, -2), (0, -3), (-1, -1), (-1, 0), (-1, 1), (-2, 0)]
    features += _features(Scale.RELATIVE, *((_value(*move), (Plane.PREDICTED, *move)) for move in missed))
    features += _features(Scale.RELATIVE, ((Plane.PREDICTED, -1, 2), _value(-1, 1)))
    sizes = [(Plane.SIZE, 0, -1), (Plane.SIZE, 0, -2), (Plane.SIZE, -1, 0), (Plane.SIZE, -1, 1), (Plane.MEAN, -1, 0)]
    features += _features(Scale.LINEAR, *((tap, MEAN) for tap in sizes))
    lives = [(Plane.LIVE, *move) for move in ((0, -1), (0, -2), (0, 1), (-1, 0), (1, 0))]
    features += _features(Scale.LINEAR, *((tap, ZERO) for tap in [*lives, MEAN, (Plane.STEP, 0, 0), (Plane.ROW, 0, 0)]))
    return features + _features(Scale.ABSOLUTE, (PREDICTED, ZERO))


def range_design() -> Design:
    features = _shared()
    for guide in (Plane.FIRST_GUIDE, Plane.SECOND_GUIDE):
        here = (guide, 0, 0)
        errors = [((guide, *move), _value(*move)) for move in ((0, -1), (0, -2), (0, -3), (-1, 0), (-1, -1), (-1, 1))]
        features += _features(Scale.RELATIVE, (here, PREDICTED), *errors) + _features(Scale.HOLES, (here, ZERO))
        features += _within(Scale.RELATIVE, guide, (0, 0, 0, -1), (0, 1, 0, 0), (0, 2, 0, 1), (1, 0, 1, -1))
    features += _features(Scale.RELATIVE, ((Plane.FIRST_GUIDE, 0, 0), (Plane.SECOND_GUIDE, 0, 0)))
    anchors = [
        PREDICTED,
        PREDICTED,
        _value(-1, 0),
        _value(-1, 1),
        BEFORE,
        (Plane.FIRST_GUIDE, 0, 0),
        (Plane.SECOND_GUIDE, 0, 0),
        PREDICTED,
    ]
    return Design(np.array(features), np.array(anchors))


def field_design() -> Design:
    ranges = (Plane.RANGES, 0, 0)
    features = _shared() + _features(
        Scale.ABSOLUTE, (ranges, ZERO), (_value(0, -1), ZERO), (_value(0, -1), _value(0, -2))
    )
    features += _features(Scale.ABSOLUTE, (_value(0, -2), ZERO), (_value(-1, 0), ZERO), (_value(0, -3), ZERO))
    slopes = [(0, 0, 0, -1), (0, 1, 0, 0), (0, -1, 0, -2), (0, 2, 0, 1), (0, 0, -1, 0), (1, 0, 0, 0), (-1, 0, -1, -1)]
    features += _within(Scale.ABSOLUTE, Plane.RANGES, *slopes)
    features += _features(Scale.RELATIVE, (ZERO, PREDICTED))
    return Design(
        np.array(features),
        np.array([PREDICTED, PREDICTED, _value(-1, 0), _value(0, -2), ZERO, _value(0, -1), PREDICTED]),
    )
