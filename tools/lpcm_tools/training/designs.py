"""The inputs and the mixtures of the neural coder's two networks. Each weights file carries its own copy."""

from collections.abc import Iterable

import numpy as np

from lpcm_plugins.coders.neural.taps import Design, Plane, Scale

type Move = tuple[int, int]  # rows down, and columns on
type Tap = tuple[int, int, int]  # a plane, and a move
type Features = list[tuple[int, ...]]  # each a Scale, a tap, and the tap to subtract

HERE = (0, 0)
LEFT, LEFT2, LEFT3, RIGHT, RIGHT2 = (0, -1), (0, -2), (0, -3), (0, 1), (0, 2)
UP, UP_LEFT, UP_RIGHT, UP2 = (-1, 0), (-1, -1), (-1, 1), (-2, 0)
DOWN, DOWN_LEFT = (1, 0), (1, -1)


def _at(plane: Plane, move: Move = HERE) -> Tap:
    return plane, *move


def _value(move: Move) -> Tap:
    return _at(Plane.VALUE, move)


ZERO, PREDICTED, MEAN, BEFORE = map(_at, (Plane.ZERO, Plane.PREDICTED, Plane.MEAN, Plane.BEFORE))
FIRST_GUIDE, SECOND_GUIDE = _at(Plane.FIRST_GUIDE), _at(Plane.SECOND_GUIDE)


def _differences(scale: Scale, pairs: Iterable[tuple[Tap, Tap]]) -> Features:
    return [(scale, *first, *second) for first, second in pairs]


def _less(scale: Scale, taps: Iterable[Tap], base: Tap) -> Features:
    return _differences(scale, ((tap, base) for tap in taps))


def _slopes(scale: Scale, plane: Plane, pairs: Iterable[tuple[Move, Move]]) -> Features:
    return _differences(scale, ((_at(plane, first), _at(plane, second)) for first, second in pairs))


def _shared() -> Features:
    # The values nearby, from the prediction.
    own_row = [(0, -back) for back in (1, 2, 3, 4, 5, 6, 8)]
    near = map(_value, [*own_row, (-1, -2), UP_LEFT, UP, UP_RIGHT, UP2])
    features = _less(Scale.RELATIVE, [BEFORE, *near], PREDICTED)

    # Their slopes along the rows, and between them.
    ends = [LEFT3, LEFT2, LEFT, *((-1, on) for on in range(-3, 2)), *((-2, on) for on in range(-1, 4))]
    features += _slopes(Scale.RELATIVE, Plane.VALUE, (((down, on), (down, on - 1)) for down, on in ends))
    between_rows = [(UP_LEFT, LEFT), ((-1, -2), LEFT2), (UP2, UP), ((-2, -1), UP_LEFT)]
    features += _slopes(Scale.RELATIVE, Plane.VALUE, between_rows)

    # The filter's errors there, and the slope that it now predicts in the row above.
    missed = [LEFT, LEFT2, LEFT3, UP_LEFT, UP, UP_RIGHT, UP2]
    features += _differences(Scale.RELATIVE, ((_value(move), _at(Plane.PREDICTED, move)) for move in missed))
    features += _less(Scale.RELATIVE, [_at(Plane.PREDICTED, (-1, 2))], _value(UP_RIGHT))

    # The sizes of those errors.
    sizes = [_at(Plane.SIZE, move) for move in (LEFT, LEFT2, UP, UP_RIGHT)]
    features += _less(Scale.LINEAR, [*sizes, _at(Plane.MEAN, UP)], MEAN)

    # The mask nearby, and where the cell is.
    lives = [_at(Plane.LIVE, move) for move in (LEFT, LEFT2, RIGHT, UP, DOWN)]
    features += _less(Scale.LINEAR, [*lives, MEAN, _at(Plane.STEP), _at(Plane.ROW)], ZERO)
    return features + _less(Scale.ABSOLUTE, [PREDICTED], ZERO)


def range_design() -> Design:
    """Each guide adds its own value, its errors nearby, whether it is there, and its slopes ahead."""
    features = _shared()
    for guide in (Plane.FIRST_GUIDE, Plane.SECOND_GUIDE):
        features += _less(Scale.RELATIVE, [_at(guide)], PREDICTED)
        missed = (LEFT, LEFT2, LEFT3, UP, UP_LEFT, UP_RIGHT)
        features += _differences(Scale.RELATIVE, ((_at(guide, move), _value(move)) for move in missed))
        features += _less(Scale.HOLES, [_at(guide)], ZERO)
        features += _slopes(Scale.RELATIVE, guide, [(HERE, LEFT), (RIGHT, HERE), (RIGHT2, RIGHT), (DOWN, DOWN_LEFT)])
    features += _less(Scale.RELATIVE, [FIRST_GUIDE], SECOND_GUIDE)
    anchors = [PREDICTED, PREDICTED, _value(UP), _value(UP_RIGHT), BEFORE, FIRST_GUIDE, SECOND_GUIDE, PREDICTED]
    return Design(np.array(features), np.array(anchors))


def field_design() -> Design:
    """A field's values mean something by themselves, and change where the ranges have an edge."""
    features = _shared()
    features += _less(Scale.ABSOLUTE, [_at(Plane.RANGES), _value(LEFT)], ZERO)
    features += _slopes(Scale.ABSOLUTE, Plane.VALUE, [(LEFT, LEFT2)])
    features += _less(Scale.ABSOLUTE, map(_value, (LEFT2, UP, LEFT3)), ZERO)
    edges = [(HERE, LEFT), (RIGHT, HERE), (LEFT, LEFT2), (RIGHT2, RIGHT), (HERE, UP), (DOWN, HERE), (UP, UP_LEFT)]
    features += _slopes(Scale.ABSOLUTE, Plane.RANGES, edges)
    features += _less(Scale.RELATIVE, [ZERO], PREDICTED)
    anchors = [PREDICTED, PREDICTED, _value(UP), _value(LEFT2), ZERO, _value(LEFT), PREDICTED]
    return Design(np.array(features), np.array(anchors))
