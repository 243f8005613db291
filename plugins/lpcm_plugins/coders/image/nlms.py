"""Predicts each value of an image with a normalised least mean squares filter (spec/coders.md, "The NLMS filter").

The filter predicts the slope from the value on the left, as a weighted sum of seven features:

              A3  A2  A1        the row above: three slopes, of which A2 ends right above the cell
    S3  S2  S1   ?              this row: its three latest slopes; and the step from the left value to the one above

Each guide and each earlier plane is a hint, which adds two more. After each value, every weight moves by

    rate * error * its feature / the sum of the squared features

The division is the normalisation, which lets one rate suit values of any size. Encoder and decoder adapt alike, so no
weights are searched for or stored. Features and errors are clipped to a few typical errors, so that an object's edge
does not undo what was learned. The sizes of the latest errors also give each value its context for the entropy coder.

Each row is a lane with a filter of its own, and each function takes one vector of lanes, from lane `i`, through one
phase of one step. The state has a run of STRIDE entries for each variable: `int_state[UP + i]` is lane i's.
So the lanes above a vector are a load from one entry earlier.
"""

import numpy as np

from lpcm_core.contracts import HOLE
from lpcm_core.kit import limits
from lpcm_core.kit.jit import f32, i32, inline
from lpcm_core.kit.vectors import Vector, clip, load, minimum, spread, store, viewed, where

from ...networks.companding import ONE_BITS
from .tokens import ABOVE, ADAPTIVE, BEFORE, GUIDE

STRIDE = limits.GRID_ROWS + 80  # no power of two, so that the variables do not share their places in the cache
MARGIN = 16  # before lane 0; its last entry is the empty lane above the first row


def _offsets(count: int) -> range:
    return range(MARGIN, MARGIN + count * STRIDE, STRIDE)


# A name that ends in a digit is that many steps old. A size is about 256 * log2(1 + |error|).
INT_VARIABLES = 11
(
    GUIDED,  # the value of the first guide that has one, or 0
    PREDICTED,  # for a coder that keeps it
    UP,  # the value above
    VALUE1,
    VALUE2,
    JUMPED_FROM,  # the value before the row's latest jump, to which it often comes back
    SIZE1,
    SIZE2,
    SIZE3,
    MEAN_SIZE,
    HISTORY,  # four bits for each of the last two steps: HIT, GAP and JUMP
) = _offsets(INT_VARIABLES)
HIT, GAP, JUMP = 1, 2, 4
MEMORY_STEPS = 3  # after so many with no value, a lane's state changes no more

FLOAT_VARIABLES = 18
(
    SLOPE1,  # these three are features 0 to 2
    SLOPE2,
    SLOPE3,
    FEATURE3,
    FEATURE4,
    FEATURE5,
    FEATURE6,
    WEIGHT0,
    WEIGHT1,
    WEIGHT2,
    WEIGHT3,
    WEIGHT4,
    WEIGHT5,
    WEIGHT6,
    SCALE,  # the typical error
    SUM,  # of the weighted features: the predicted slope
    ENERGY,  # of the squared features
    GAIN,  # what each weight moves by, for each unit of its feature
) = _offsets(FLOAT_VARIABLES)

# Each hint has two features, their weights, and for an earlier plane its mean slope.
HINT_VARIABLES = 5
FIRST, SECOND, FIRST_WEIGHT, SECOND_WEIGHT, MEAN_SLOPE = _offsets(HINT_VARIABLES)

SIZE_SHIFT = 15  # between the bits of a float32 and a size
START_MEAN_SIZE = 3 * 256
START_WEIGHT = -0.125  # of the latest slope, since noise makes a slope undo the one before
MEAN_RISE, SIZE_RISE = 640, 896  # a jump counts as no more than this above the mean size
LARGEST_ERROR = 0.625  # typical errors: the filter learns from no more
TOP_LEVEL = 30  # of the error sizes in a context


@inline
def start(i: int, int_state: np.ndarray, float_state: np.ndarray, hint_states: np.ndarray) -> None:
    """The state before the first step. `hint_states` is (hints, HINT_VARIABLES * STRIDE)."""
    for variable in range(INT_VARIABLES):
        store(int_state, MARGIN + variable * STRIDE + i, spread(0))
    for variable in range(FLOAT_VARIABLES):
        store(float_state, MARGIN + variable * STRIDE + i, spread(0))
    for variable in range(len(hint_states) * HINT_VARIABLES):
        store(hint_states, MARGIN + variable * STRIDE + i, spread(0))
    store(int_state, MEAN_SIZE + i, spread(START_MEAN_SIZE))
    store(float_state, WEIGHT0 + i, spread(START_WEIGHT))


@inline
def _gap(a: Vector, b: Vector) -> Vector:
    """a - b, wrapped to 32 bits as the residuals are."""
    return (a - b).astype(np.float32)


@inline
def _tent(value: Vector, limit: Vector) -> Vector:
    """The value up to the limit, falling to 0 at twice the limit: a jump says nothing of the next slope."""
    return 2 * clip(value, limit) - clip(value, 2 * limit)


@inline
def _size_of(error: Vector) -> Vector:
    """The bits of a float32 are a piecewise linear logarithm."""
    return (viewed(abs(error) + 1, np.int32) - ONE_BITS) >> SIZE_SHIFT


@inline
def _error_of(size: Vector) -> Vector:
    return viewed((size << SIZE_SHIFT) + ONE_BITS, np.float32)


@inline
def context_of(i: int, int_state: np.ndarray, hits: bool, coarseness: int) -> Vector:
    """A level for the size of the errors nearby, and one of four kinds of neighbourhood.

    The kind says where an edge is near: 0 nowhere, 1 to the left, 2 above, 3 both. With `hits`, it says instead how
    often the neighbours equalled their guide.
    """
    above = i - 1
    own = 5 * load(int_state, SIZE1 + i) + 2 * load(int_state, SIZE2 + i)
    from_above = (
        3 * load(int_state, SIZE2 + above) + 2 * load(int_state, SIZE1 + above) + load(int_state, SIZE3 + above)
    )
    weighted = own + from_above + 19 * load(int_state, MEAN_SIZE + i)  # the weights add up to 32
    level = minimum(weighted >> 12, TOP_LEVEL) >> coarseness  # two levels for each doubling

    history = load(int_state, HISTORY + i)
    flags_above = load(int_state, HISTORY + above) >> 4
    if hits:
        score = 2 * (history & HIT) + ((history >> 4) & HIT) + (flags_above & HIT)
        return 4 * level + where(score > 1, score - 1, score)
    edge_left = minimum(history & (GAP | JUMP), 1)
    edge_above = (flags_above & JUMP) >> 1
    return 4 * level + edge_left + edge_above


@inline
def predict(i: int, int_state: np.ndarray, float_state: np.ndarray, reach: np.float32) -> None:
    """The features and their weighted sum, from the steps before. The sums' order is part of the format."""
    above = i - 1  # that lane is two columns ahead
    scale = _error_of(load(int_state, MEAN_SIZE + i))
    limit = reach * scale
    up = load(int_state, VALUE2 + above)

    x0 = load(float_state, SLOPE1 + i)
    x1 = load(float_state, SLOPE2 + i)
    x2 = load(float_state, SLOPE3 + i)
    x3 = clip(load(float_state, SLOPE2 + above), 2 * limit)
    x4 = clip(load(float_state, SLOPE1 + above), 2 * limit)
    x5 = clip(load(float_state, SLOPE3 + above), 2 * limit)
    x6 = _tent(_gap(up, load(int_state, VALUE1 + i)), limit)
    store(float_state, FEATURE3 + i, x3)
    store(float_state, FEATURE4 + i, x4)
    store(float_state, FEATURE5 + i, x5)
    store(float_state, FEATURE6 + i, x6)
    store(float_state, SCALE + i, scale)
    store(int_state, UP + i, up)

    terms01 = load(float_state, WEIGHT0 + i) * x0 + load(float_state, WEIGHT1 + i) * x1
    terms34 = load(float_state, WEIGHT3 + i) * x3 + load(float_state, WEIGHT4 + i) * x4
    terms56 = load(float_state, WEIGHT5 + i) * x5 + load(float_state, WEIGHT6 + i) * x6
    store(float_state, SUM + i, (terms01 + load(float_state, WEIGHT2 + i) * x2) + (terms34 + terms56))

    own_energy = (2 * scale * scale + x0 * x0) + (x1 * x1 + x2 * x2)  # never 0
    store(float_state, ENERGY + i, own_energy + ((x3 * x3 + x4 * x4) + (x5 * x5 + x6 * x6)))


@inline
def _add(state: np.ndarray, at: int, change: Vector) -> None:
    store(state, at, load(state, at) + change)


@inline
def _add_features(i: int, first: Vector, second: Vector, float_state: np.ndarray, hint_state: np.ndarray) -> None:
    store(hint_state, FIRST + i, first)
    store(hint_state, SECOND + i, second)
    terms = load(hint_state, FIRST_WEIGHT + i) * first + load(hint_state, SECOND_WEIGHT + i) * second
    _add(float_state, SUM + i, terms)
    _add(float_state, ENERGY + i, first * first + second * second)


@inline
def add_guide(
    i: int,
    now: Vector,
    last: Vector,
    int_state: np.ndarray,
    float_state: np.ndarray,
    hint_state: np.ndarray,
    reach: np.float32,
) -> None:
    """A guide gives its own slope since the last step, and the slope that would reach it."""
    limit = reach * load(float_state, SCALE + i)
    own_slope = where((now != HOLE) & (last != HOLE), _tent(_gap(now, last), limit), 0)
    to_reach = where(now != HOLE, _tent(_gap(now, load(int_state, VALUE1 + i)), limit), 0)
    _add_features(i, own_slope, to_reach, float_state, hint_state)


@inline
def add_earlier(
    i: int,
    now: Vector,
    last: Vector,
    is_live: Vector,
    int_state: np.ndarray,
    float_state: np.ndarray,
    hint_state: np.ndarray,
) -> None:
    """An earlier plane has other units.

    It gives its two latest slopes, in its typical slope times our typical error.
    """
    has_slope = is_live & (load(int_state, HISTORY + i) & GAP == 0)
    mean_slope = load(hint_state, MEAN_SLOPE + i)
    typical = mean_slope + 0.25  # never 0
    slope = clip(where(has_slope, _gap(now, last), 0), 4 * typical)
    store(hint_state, MEAN_SLOPE + i, mean_slope + (abs(slope) + 0.001 - mean_slope) * (1 / 16))
    scaled = slope / typical * load(float_state, SCALE + i)
    _add_features(i, scaled, load(hint_state, FIRST + i), float_state, hint_state)


@inline
def prediction(i: int, int_state: np.ndarray, float_state: np.ndarray) -> Vector:
    slope = np.rint(clip(load(float_state, SUM + i), f32(2.0**30)))
    return load(int_state, VALUE1 + i) + slope.astype(np.int32)


@inline
def choose_anchors(
    i: int,
    value: Vector,
    predicted: Vector,
    int_state: np.ndarray,
    float_state: np.ndarray,
    hits: bool,
    is_guided: bool,
) -> tuple[Vector, Vector]:
    """The encoder's anchors and residuals. Another must be much nearer than the prediction: naming it costs bits."""
    anchor, residual = spread(i32(ADAPTIVE)), value - predicted
    to_beat = abs(residual.astype(np.float32)) * 0.25 - load(float_state, SCALE + i)
    anchor, residual, to_beat = _nearer(anchor, residual, to_beat, ABOVE, value - load(int_state, UP + i))
    anchor, residual, to_beat = _nearer(anchor, residual, to_beat, BEFORE, value - load(int_state, JUMPED_FROM + i))
    if hits | is_guided:
        from_guide = value - load(int_state, GUIDED + i)
        takes_guide = (is_guided & (abs(from_guide.astype(np.float32)) < to_beat)) | (hits & (from_guide == 0))
        anchor, residual = where(takes_guide, GUIDE, anchor), where(takes_guide, from_guide, residual)
    return anchor, residual


@inline
def _nearer(
    anchor: Vector, residual: Vector, to_beat: Vector, other_anchor: int, other_residual: Vector
) -> tuple[Vector, Vector, Vector]:
    distance = abs(other_residual.astype(np.float32))
    is_nearer = distance < to_beat
    return (
        where(is_nearer, other_anchor, anchor),
        where(is_nearer, other_residual, residual),
        minimum(distance, to_beat),
    )


@inline
def anchored(i: int, anchor: Vector, predicted: Vector, int_state: np.ndarray) -> Vector:
    """What a decoder counts each residual from."""
    start = where(anchor == ABOVE, load(int_state, UP + i), predicted)
    start = where(anchor == BEFORE, load(int_state, JUMPED_FROM + i), start)
    return where(anchor == GUIDE, load(int_state, GUIDED + i), start)


@inline
def learn(
    i: int,
    value: Vector,
    predicted: Vector,
    is_live: Vector,
    int_state: np.ndarray,
    float_state: np.ndarray,
    reach: np.float32,
    rate: np.float32,
    hits: bool,
) -> None:
    """Move the lanes on by their values. One with no value, or with a hit on its guide, only grows older."""
    left, scale = load(int_state, VALUE1 + i), load(float_state, SCALE + i)
    is_hit = hits & is_live & (value == load(int_state, GUIDED + i))
    teaches = is_live ^ is_hit
    value = where(teaches, value, left)
    slope = _gap(value, left)

    # The weights.
    error = clip(slope - load(float_state, SUM + i), LARGEST_ERROR * scale)
    gain = where(teaches, rate * error / load(float_state, ENERGY + i), 0)
    slope1, slope2 = load(float_state, SLOPE1 + i), load(float_state, SLOPE2 + i)
    _add(float_state, WEIGHT0 + i, gain * slope1)
    _add(float_state, WEIGHT1 + i, gain * slope2)
    _add(float_state, WEIGHT2 + i, gain * load(float_state, SLOPE3 + i))
    _add(float_state, WEIGHT3 + i, gain * load(float_state, FEATURE3 + i))
    _add(float_state, WEIGHT4 + i, gain * load(float_state, FEATURE4 + i))
    _add(float_state, WEIGHT5 + i, gain * load(float_state, FEATURE5 + i))
    _add(float_state, WEIGHT6 + i, gain * load(float_state, FEATURE6 + i))
    store(float_state, GAIN + i, gain)

    # The slopes.
    limit = reach * scale
    store(float_state, SLOPE1 + i, _tent(slope, 1.5 * limit))
    store(float_state, SLOPE2 + i, slope1)
    store(float_state, SLOPE3 + i, slope2)
    is_jump = abs(slope) > 2 * limit

    # The sizes of the errors.
    size = _size_of(_gap(value, predicted))
    size1, mean = load(int_state, SIZE1 + i), load(int_state, MEAN_SIZE + i)
    store(int_state, SIZE3 + i, load(int_state, SIZE2 + i))
    store(int_state, SIZE2 + i, size1)
    store(int_state, SIZE1 + i, where(teaches, minimum(size, mean + SIZE_RISE), size1))
    store(int_state, MEAN_SIZE + i, mean + where(teaches, minimum(size - mean, MEAN_RISE) >> 4, 0))

    # The values.
    store(int_state, JUMPED_FROM + i, where(is_jump, left, load(int_state, JUMPED_FROM + i)))
    store(int_state, VALUE2 + i, left)
    store(int_state, VALUE1 + i, value)
    flags = HIT * is_hit.astype(np.int32) | GAP * (~is_live).astype(np.int32) | JUMP * is_jump.astype(np.int32)
    store(int_state, HISTORY + i, (load(int_state, HISTORY + i) & 15) << 4 | flags)


@inline
def learn_hint(i: int, float_state: np.ndarray, hint_state: np.ndarray) -> None:
    """Move a hint's two weights by the gain that `learn` found."""
    gain = load(float_state, GAIN + i)
    _add(hint_state, FIRST_WEIGHT + i, gain * load(hint_state, FIRST + i))
    _add(hint_state, SECOND_WEIGHT + i, gain * load(hint_state, SECOND + i))
