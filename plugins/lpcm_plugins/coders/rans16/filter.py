"""Predicts each value of an image with a sign-sign LMS filter, in 16-bit integers (spec/rans16.md, "Pictures").

The filter predicts the slope from the value on the left, as a weighted sum of seven features:

                  A2  A1        the row above: two slopes, of which A2 ends right above the cell
    S3  S2  S1   ?              this row: its three latest slopes and their running mean; and the step up

After each value, every weight moves by one fixed step, in the direction that the signs of the error and of its feature
give. So nothing is divided, and one rate suits values of any size. Features are clipped to a few typical errors, so
that an object's edge does not spoil the next prediction.

Each row is a lane with a filter of its own, and each function takes one vector of lanes, from lane `i`. The state has a
run of STRIDE entries for each variable, so the lanes above a vector are a load from one entry earlier. What a step
leaves for the next three lies in a ring, so nothing is moved as it ages.
"""

from typing import NamedTuple

import numpy as np

from lpcm_core.kit import limits
from lpcm_core.kit.jit import inline
from lpcm_core.kit.vectors import (
    Vector,
    clip,
    halves,
    load_shorts,
    maximum,
    minimum,
    saturated_sum,
    signed_as,
    store,
    viewed,
    where,
)

from .tokens import ABOVE, BEFORE, GUIDE, PREDICTED, half_octaves

STRIDE = limits.GRID_ROWS + 96  # no power of two, so that the variables do not share their places in the cache
MARGIN = 32  # before lane 0; its last entry is the empty lane above the first row

LASTING = 10  # variables
(
    WEIGHT0,  # in 32768ths
    WEIGHT1,
    WEIGHT2,
    WEIGHT3,
    WEIGHT4,
    WEIGHT5,
    WEIGHT6,
    MEAN_SLOPE,  # a slope is in 32nds
    MEAN_SIZE,  # a size is that of an error, in 16ths
    JUMPED_FROM,  # the value before the row's latest jump, to which it often comes back
) = range(MARGIN, MARGIN + LASTING * STRIDE, STRIDE)

RINGED, RING_STEPS = 5, 4
(
    VALUE,
    SLOPE,
    SIZE,
    EVENT,  # -1 for a jump, or in a plane with hits for a hit; else 0
    BREAK,  # -1 for that, or for a lane with no value
) = range(MARGIN, MARGIN + RINGED * STRIDE, STRIDE)
VARIABLES = LASTING + RING_STEPS * RINGED

START_MEAN_SIZE = 7 * 16
LEAST_SCALE, LARGEST_MEAN_SIZE = 2 * 16, 200 * 16
RATE = 192
KINDS = 4  # of neighbourhood, in each level of a context
TOP_LEVEL = 13


class Ring(NamedTuple):
    """Where the ring's variables start in the state, for this step and for the three before."""

    now: int
    last: int
    second_last: int
    third_last: int


class Forecast(NamedTuple):
    """What the steps before say of a vector of values."""

    features: tuple[Vector, ...]
    left: Vector
    above: Vector
    base: Vector  # what the slope is counted from
    predicted: Vector
    was_rounded_down: Vector  # -1 if so, and else 0
    scale: Vector  # the typical error, in 16ths
    reach: Vector  # the steepest usual slope


@inline
def start(state: np.ndarray, lanes: int) -> None:
    for variable in range(VARIABLES):
        first = MARGIN + variable * STRIDE
        state[first : first + lanes] = START_MEAN_SIZE if first == MEAN_SIZE else 0


@inline
def _ring_start(step: int) -> int:
    return (LASTING + (step & (RING_STEPS - 1)) * RINGED) * STRIDE


@inline
def ring_at(step: int) -> Ring:
    return Ring(_ring_start(step), _ring_start(step - 1), _ring_start(step - 2), _ring_start(step - 3))


@inline
def _size(number: Vector) -> Vector:
    """|number|, but at most 1023."""
    return viewed(minimum(viewed(where(number < 0, -number, number), np.uint16), 1023), np.int16)


@inline
def _tent(slope: Vector, limit: Vector) -> Vector:
    """In 32nds: the slope up to the limit, falling to 0 at twice that. A jump says nothing of the next slope."""
    return (2 * clip(slope, limit) - clip(slope, 2 * limit)) << 5


@inline
def _term(state: np.ndarray, at: int, feature: Vector) -> Vector:
    """In 16ths: the high half of a weight times its feature."""
    return ((load_shorts(state, at).astype(np.int32) * feature.astype(np.int32)) >> 16).astype(np.int16)


@inline
def context_of(state: np.ndarray, ring: Ring, i: int, hits: bool, coarseness: int) -> tuple[Vector, Vector, Vector]:
    """The int32 levels of two halves, for the size of the errors nearby; and the int16 kind of neighbourhood.

    The kind says whether an edge or a gap is near. With `hits` it says how often the neighbours were hits or gaps.
    """
    own, above = load_shorts(state, ring.last + SIZE + i), load_shorts(state, ring.second_last + SIZE + i - 1)
    weighted = 12 * minimum(load_shorts(state, MEAN_SIZE + i), 1023) + 3 * own + above
    first, second = halves(minimum(weighted + 128, 3 << (TOP_LEVEL + 12) // 2))

    broke, event_above = load_shorts(state, ring.last + BREAK + i), load_shorts(state, ring.second_last + EVENT + i - 1)
    score = -(2 * broke + load_shorts(state, ring.second_last + BREAK + i) + event_above)
    kind = where(hits, maximum(score - 1, minimum(score, 1)), -(broke | event_above))
    return (half_octaves(first) - 14) >> coarseness, (half_octaves(second) - 14) >> coarseness, kind


@inline
def forecast(state: np.ndarray, ring: Ring, i: int, guide: Vector, is_centred: bool) -> Forecast:
    scale = load_shorts(state, MEAN_SIZE + i) + LEAST_SCALE
    reach = (3 * scale) >> 4
    left, above = load_shorts(state, ring.last + VALUE + i), load_shorts(state, ring.second_last + VALUE + i - 1)
    base = where(is_centred, guide, left)

    x0 = load_shorts(state, ring.last + SLOPE + i)
    x1 = load_shorts(state, ring.second_last + SLOPE + i)
    x2 = load_shorts(state, ring.third_last + SLOPE + i)
    x3 = load_shorts(state, MEAN_SLOPE + i)
    x4 = clip(load_shorts(state, ring.second_last + SLOPE + i - 1), reach << 5)
    x5 = clip(load_shorts(state, ring.last + SLOPE + i - 1), reach << 5)
    x6 = _tent(above - base, reach)

    own = _term(state, WEIGHT0 + i, x0) + _term(state, WEIGHT1 + i, x1) + _term(state, WEIGHT2 + i, x2)
    from_above = _term(state, WEIGHT4 + i, x4) + _term(state, WEIGHT5 + i, x5) + _term(state, WEIGHT6 + i, x6)
    slope = own + _term(state, WEIGHT3 + i, x3) + from_above + 11  # a half, and what the terms lost in rounding down
    was_rounded_down = slope << 12 >> 15
    return Forecast(
        (x0, x1, x2, x3, x4, x5, x6), left, above, base, base + (slope >> 4), was_rounded_down, scale, reach
    )


@inline
def turned(residual: Vector, ahead: Forecast) -> Vector:
    """Negated where the prediction was rounded down, so that the likelier sign is always the same. It undoes itself."""
    return (residual ^ ahead.was_rounded_down) - ahead.was_rounded_down


@inline
def choose_anchors(state: np.ndarray, i: int, ahead: Forecast, value: Vector, is_hit: Vector) -> tuple[Vector, Vector]:
    """The encoder's anchors and residuals. Another must be much nearer than the prediction: naming it costs bits."""
    residual = value - ahead.predicted
    from_above, from_before = value - ahead.above, value - load_shorts(state, JUMPED_FROM + i)
    to_beat = _quarter_size(residual) - (ahead.scale >> 4)

    takes_above = _size(from_above) < minimum(to_beat, 1023)
    takes_before = _size(from_before) < minimum(to_beat, _size(from_above))
    residual = where(takes_before, from_before, where(takes_above, from_above, residual))
    anchor = where(takes_before, BEFORE, where(takes_above, ABOVE, PREDICTED * residual))
    return where(is_hit, GUIDE, anchor), where(is_hit, 0, residual)


@inline
def _quarter_size(number: Vector) -> Vector:
    return viewed(viewed(where(number < 0, -number, number), np.uint16) >> 2, np.int16)


@inline
def anchored(state: np.ndarray, i: int, ahead: Forecast, anchor: Vector, guide: Vector) -> Vector:
    """What a decoder counts each residual from."""
    origin = where(anchor == ABOVE, ahead.above, ahead.predicted)
    origin = where(anchor == BEFORE, load_shorts(state, JUMPED_FROM + i), origin)
    return where(anchor == GUIDE, guide, origin)


@inline
def _move(state: np.ndarray, at: int, feature: Vector, step: Vector) -> None:
    store(state, at, saturated_sum(load_shorts(state, at), signed_as(step, feature)))


@inline
def learn(
    state: np.ndarray, ring: Ring, i: int, ahead: Forecast, value: Vector, is_live: Vector, is_hit: Vector, hits: bool
) -> None:
    """Move the lanes on by their values. One with no value, or with a hit on its guide, only grows older."""
    teaches = is_live ^ is_hit
    error = value - ahead.predicted

    # The weights. Where the error is 0, the rounding tells its sign.
    step = where(teaches, (((error + ahead.was_rounded_down) >> 15) & (-2 * RATE)) + RATE, 0)
    x0, x1, x2, x3, x4, x5, x6 = ahead.features
    _move(state, WEIGHT0 + i, x0, step)
    _move(state, WEIGHT1 + i, x1, step)
    _move(state, WEIGHT2 + i, x2, step)
    _move(state, WEIGHT3 + i, x3, step)
    _move(state, WEIGHT4 + i, x4, step)
    _move(state, WEIGHT5 + i, x5, step)
    _move(state, WEIGHT6 + i, x6, step)

    # The slopes.
    rise = where(teaches, value - ahead.base, 0)
    slope = _tent(rise, ahead.reach + (ahead.reach >> 1))
    store(state, ring.now + SLOPE + i, slope)
    store(state, MEAN_SLOPE + i, x3 + where(teaches, (slope >> 3) - (x3 >> 3), 0))

    # The sizes of the errors. A jump counts as no more than a few typical ones.
    size, mean = _size(error) << 4, load_shorts(state, MEAN_SIZE + i)
    last_size = load_shorts(state, ring.last + SIZE + i)
    store(state, ring.now + SIZE + i, where(teaches, minimum(size, minimum(ahead.scale, 1023) << 2), last_size))
    towards = minimum(size, minimum(ahead.scale + (ahead.scale >> 1), LARGEST_MEAN_SIZE))
    store(state, MEAN_SIZE + i, mean + where(teaches, (towards - mean) >> 3, 0))

    # The values.
    is_jump = clip(rise, 2 * ahead.reach) != rise
    store(state, JUMPED_FROM + i, where(is_jump, ahead.left, load_shorts(state, JUMPED_FROM + i)))
    store(state, ring.now + VALUE + i, where(teaches, value, ahead.left))
    is_event = is_hit | (is_jump & (not hits))
    store(state, ring.now + EVENT + i, -is_event.astype(np.int16))
    store(state, ring.now + BREAK + i, -(is_event | ~is_live).astype(np.int16))
