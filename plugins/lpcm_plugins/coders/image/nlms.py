"""Predicts each value of an image with a normalised least mean squares filter (spec/coders.md, "The NLMS filter").

The filter predicts the slope from the value on the left, as a weighted sum of seven features:

              A3  A2  A1        the row above: three slopes, of which A2 ends right above the cell
    S3  S2  S1   ?              this row: its three latest slopes; and the step from the left value to the one above

Each guide and each earlier plane is a hint, which adds two more. After each value, every weight moves by

    rate * error * its feature / the sum of the squared features

The division is the normalisation, which lets one rate suit values of any size. Encoder and decoder adapt alike, so no
weights are searched for or stored. Features and errors are clipped to a few typical errors, so that an object's edge
does not undo what was learned. The sizes of the latest errors also give each value its context for the entropy coder.

Each row is a lane with a filter of its own, and each kernel takes all lanes through one phase of one step. The state is
two flat arrays, with a run of STRIDE entries for each variable: `int_state[VALUE + i]` is lane i's value. Constant
offsets let the compiler see that runs do not overlap, and vectorise across lanes. For the same reason the kernels
choose with conditional expressions and `&`, never with branches; and `i32` keeps numba from widening to 64 bits.
"""

import numpy as np

from lpcm_core.contracts import HOLE
from lpcm_core.kit import limits
from lpcm_core.kit.jit import f32, i32, inline, kernel

from ...networks.companding import ONE_BITS
from .tokens import ABOVE, ADAPTIVE, BEFORE, GUIDE, NO_CONTEXT, TOKENS

STRIDE = limits.GRID_ROWS + 48
MARGIN = 16  # before lane 0; its last entry is the empty lane above the first row


def _offsets(count: int) -> range:
    return range(MARGIN, MARGIN + count * STRIDE, STRIDE)


# A name that ends in a digit is that many steps old. A size is about 256 * log2(1 + |error|).
INT_VARIABLES = 16
(
    VALUE,
    LIVE,  # the cell has a value
    GUIDED,  # the value of the first guide that has one, or 0
    RESIDUAL,
    ANCHORS,  # what the residual is counted from; an encoder adds context * TOKENS
    CONTEXT,
    PREDICTED,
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

HINT_VARIABLES = 5  # two features, their weights, and an earlier plane's mean slope

SIZE_SHIFT = 15  # between the bits of a float32 and a size
FIRST_MEAN_SIZE = 3 * 256
FIRST_WEIGHT = -0.125  # of the latest slope, since noise makes a slope undo the one before
MEAN_RISE, SIZE_RISE = 640, 896  # a jump counts as no more than this above the mean size
LARGEST_ERROR = 0.625  # typical errors: the filter learns from no more
TOP_LEVEL = 30  # of the error sizes in a context


def new_state(hints: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The int32 state, the float32 state, and the (hints, HINT_VARIABLES, STRIDE) float32 state of the hints."""
    lanes = STRIDE - MARGIN
    int_state = np.zeros(INT_VARIABLES * STRIDE, np.int32)
    int_state[MEAN_SIZE - 1 : MEAN_SIZE + lanes] = FIRST_MEAN_SIZE
    float_state = np.zeros(FLOAT_VARIABLES * STRIDE, np.float32)
    float_state[WEIGHT0 : WEIGHT0 + lanes] = FIRST_WEIGHT
    return int_state, float_state, np.zeros((hints, HINT_VARIABLES, STRIDE), np.float32)


@inline
def _gap(a: np.int32, b: np.int32) -> np.float32:
    """a - b, wrapped to 32 bits as the residuals are."""
    return f32(i32(a - b))


@inline
def _clip(value: np.float32, limit: np.float32) -> np.float32:
    at_least = value if value > -limit else -limit
    return at_least if at_least < limit else limit


@inline
def _tent(value: np.float32, limit: np.float32) -> np.float32:
    """The value up to the limit, falling to 0 at twice the limit: a jump says nothing of the next slope."""
    return f32(2) * _clip(value, limit) - _clip(value, f32(2) * limit)


@inline
def _size_of(error: np.float32) -> np.int32:
    """The bits of a float32 are a piecewise linear logarithm."""
    return i32(f32(abs(error) + f32(1)).view(np.int32) - ONE_BITS) >> SIZE_SHIFT


@inline
def _error_of(size: np.int32) -> np.float32:
    return i32((size << SIZE_SHIFT) + ONE_BITS).view(np.float32)


@inline
def _context(int_state: np.ndarray, i: int, hits: bool, coarseness: int) -> np.int32:
    """Lane i's context: a level for the size of the errors nearby, and one of four kinds of neighbourhood.

    The kind says where an edge is near: 0 nowhere, 1 to the left, 2 above, 3 both. With `hits`, it says instead how
    often the neighbours equalled their guide.
    """
    above = i - 1
    own = 5 * int_state[SIZE1 + i] + 2 * int_state[SIZE2 + i]
    from_above = 3 * int_state[SIZE2 + above] + 2 * int_state[SIZE1 + above] + int_state[SIZE3 + above]
    weighted = i32(own + from_above + 19 * int_state[MEAN_SIZE + i])  # the weights add up to 32
    level = i32(min(weighted >> 12, TOP_LEVEL)) >> i32(coarseness)  # two levels for each doubling

    history = int_state[HISTORY + i]
    flags_above = i32(int_state[HISTORY + above] >> 4)
    edge_left = i32(history & (GAP | JUMP) != 0)
    edge_above = i32(flags_above & JUMP) // JUMP
    edges = edge_left + 2 * edge_above
    hit_score = min(i32(2 * (history & HIT) + ((history >> 4) & HIT) + (flags_above & HIT)), i32(4))
    kind = i32((hit_score - (hit_score > 1)) if hits else edges)
    return i32(4 * level + kind)


@kernel
def predict(
    lanes: int, int_state: np.ndarray, float_state: np.ndarray, reach: np.float32, hits: bool, coarseness: int
) -> None:
    """Each lane's features, weighted sum and context, from the steps before. The sums' order is part of the format."""
    for i in range(lanes):
        above = i - 1  # that lane is two columns ahead
        scale = _error_of(int_state[MEAN_SIZE + i])
        limit = f32(2) * reach * scale
        up = int_state[VALUE2 + above]

        x0 = float_state[SLOPE1 + i]
        x1 = float_state[SLOPE2 + i]
        x2 = float_state[SLOPE3 + i]
        x3 = _clip(float_state[SLOPE2 + above], limit)
        x4 = _clip(float_state[SLOPE1 + above], limit)
        x5 = _clip(float_state[SLOPE3 + above], limit)
        x6 = _tent(_gap(up, int_state[VALUE1 + i]), reach * scale)
        float_state[FEATURE3 + i] = x3
        float_state[FEATURE4 + i] = x4
        float_state[FEATURE5 + i] = x5
        float_state[FEATURE6 + i] = x6
        float_state[SCALE + i] = scale
        int_state[UP + i] = up

        terms01 = float_state[WEIGHT0 + i] * x0 + float_state[WEIGHT1 + i] * x1
        terms34 = float_state[WEIGHT3 + i] * x3 + float_state[WEIGHT4 + i] * x4
        terms56 = float_state[WEIGHT5 + i] * x5 + float_state[WEIGHT6 + i] * x6
        float_state[SUM + i] = (terms01 + float_state[WEIGHT2 + i] * x2) + (terms34 + terms56)

        own_energy = (f32(2) * scale * scale + x0 * x0) + (x1 * x1 + x2 * x2)  # never 0
        float_state[ENERGY + i] = own_energy + ((x3 * x3 + x4 * x4) + (x5 * x5 + x6 * x6))

        context = _context(int_state, i, hits, coarseness)
        int_state[CONTEXT + i] = context if int_state[LIVE + i] else i32(NO_CONTEXT)


@kernel
def add_hint(
    now: np.ndarray,
    last: np.ndarray,
    is_guide: bool,
    int_state: np.ndarray,
    float_state: np.ndarray,
    hint_state: np.ndarray,
    reach: np.float32,
) -> None:
    """Add the two features of a hint, given its value in each lane at this step and at the last.

    A guide gives its own slope, and the slope that would reach it. An earlier plane has other units, so it gives its
    two latest slopes, in its typical slope times this plane's typical error.
    """
    first, second = hint_state[0], hint_state[1]
    first_weight, second_weight = hint_state[2], hint_state[3]
    mean_slope = hint_state[4]
    if is_guide:
        for i in range(len(now)):
            limit = reach * float_state[SCALE + i]
            has_slope = (now[i] != HOLE) & (last[i] != HOLE)
            first[i] = _tent(_gap(now[i], last[i]), limit) if has_slope else f32(0)
            second[i] = _tent(_gap(now[i], int_state[VALUE1 + i]), limit) if now[i] != HOLE else f32(0)
    else:
        for i in range(len(now)):
            has_slope = (int_state[LIVE + i] != 0) & (int_state[HISTORY + i] & GAP == 0)
            slope = _gap(now[i], last[i]) if has_slope else f32(0)
            typical = mean_slope[i] + f32(0.25)  # never 0
            slope = _clip(slope, f32(4) * typical)
            scaled = slope / typical * float_state[SCALE + i]
            second[i] = first[i]
            first[i] = scaled
            mean_slope[i] += (abs(slope) + f32(0.001) - mean_slope[i]) * f32(1 / 16)
    for i in range(len(now)):
        float_state[SUM + i] += first_weight[i] * first[i] + second_weight[i] * second[i]
        float_state[ENERGY + i] += first[i] * first[i] + second[i] * second[i]


@inline
def _predicted(int_state: np.ndarray, float_state: np.ndarray, i: int) -> np.int32:
    slope = i32(np.rint(_clip(float_state[SUM + i], f32(2.0**30))))
    return i32(int_state[VALUE1 + i] + slope)


@kernel
def note_predictions(lanes: int, int_state: np.ndarray, float_state: np.ndarray) -> None:
    """Round each lane's prediction, for a coder that uses no anchors."""
    for i in range(lanes):
        int_state[PREDICTED + i] = _predicted(int_state, float_state, i)


@kernel
def choose_anchors(lanes: int, int_state: np.ndarray, float_state: np.ndarray, hits: bool, has_guide: bool) -> None:
    """The encoder's residuals. Another anchor must be much nearer than the prediction, since naming it costs bits."""
    for i in range(lanes):
        value = int_state[VALUE + i]
        scale = float_state[SCALE + i]
        start = _predicted(int_state, float_state, i)
        int_state[PREDICTED + i] = start
        up, before, guide = int_state[UP + i], int_state[JUMPED_FROM + i], int_state[GUIDED + i]
        anchor = i32(ADAPTIVE)
        to_beat = abs(_gap(value, start)) * f32(0.25) - scale

        from_up = abs(_gap(value, up))
        anchor, start = (i32(ABOVE), up) if from_up < to_beat else (anchor, start)
        to_beat = from_up if from_up < to_beat else to_beat

        from_before = abs(_gap(value, before))
        anchor, start = (i32(BEFORE), before) if from_before < to_beat else (anchor, start)
        to_beat = from_before if from_before < to_beat else to_beat

        takes_guide = (has_guide & (abs(_gap(value, guide)) < to_beat)) | (hits & (value == guide))
        anchor, start = (i32(GUIDE), guide) if takes_guide else (anchor, start)

        int_state[RESIDUAL + i] = i32(value - start) if int_state[LIVE + i] else i32(0)
        int_state[ANCHORS + i] = i32(int_state[CONTEXT + i] * TOKENS + (anchor if int_state[LIVE + i] else 0))


@kernel
def add_anchors(lanes: int, int_state: np.ndarray, float_state: np.ndarray) -> None:
    """The decoder's values, from its residuals and anchors."""
    for i in range(lanes):
        anchor = int_state[ANCHORS + i]
        up, before, guide = int_state[UP + i], int_state[JUMPED_FROM + i], int_state[GUIDED + i]
        start = _predicted(int_state, float_state, i)
        int_state[PREDICTED + i] = start
        start = up if anchor == ABOVE else start
        start = before if anchor == BEFORE else start
        start = guide if anchor == GUIDE else start
        int_state[VALUE + i] = i32(start + int_state[RESIDUAL + i])


@kernel
def learn(
    lanes: int, int_state: np.ndarray, float_state: np.ndarray, reach: np.float32, rate: np.float32, hits: bool
) -> None:
    """Move each lane on by its value. A lane with no value, or with a hit on its guide, only grows older."""
    for i in range(lanes):
        value, left = int_state[VALUE + i], int_state[VALUE1 + i]
        scale = float_state[SCALE + i]
        is_live = int_state[LIVE + i] != 0
        is_hit = hits & is_live & (value == int_state[GUIDED + i])
        teaches = is_live & (not is_hit)
        slope = _gap(value, left) if teaches else f32(0)

        # The weights.
        error = _clip(slope - float_state[SUM + i], f32(LARGEST_ERROR) * scale)
        gain = rate * error / float_state[ENERGY + i] if teaches else f32(0)
        slope1, slope2, slope3 = float_state[SLOPE1 + i], float_state[SLOPE2 + i], float_state[SLOPE3 + i]
        float_state[WEIGHT0 + i] += gain * slope1
        float_state[WEIGHT1 + i] += gain * slope2
        float_state[WEIGHT2 + i] += gain * slope3
        float_state[WEIGHT3 + i] += gain * float_state[FEATURE3 + i]
        float_state[WEIGHT4 + i] += gain * float_state[FEATURE4 + i]
        float_state[WEIGHT5 + i] += gain * float_state[FEATURE5 + i]
        float_state[WEIGHT6 + i] += gain * float_state[FEATURE6 + i]
        float_state[GAIN + i] = gain

        # The slopes.
        float_state[SLOPE1 + i] = _tent(slope, f32(1.5) * reach * scale)
        float_state[SLOPE2 + i] = slope1
        float_state[SLOPE3 + i] = slope2
        is_jump = abs(slope) > f32(2) * reach * scale

        # The sizes of the errors.
        size = _size_of(_gap(value, int_state[PREDICTED + i]))
        size1, mean, before = int_state[SIZE1 + i], int_state[MEAN_SIZE + i], int_state[JUMPED_FROM + i]
        int_state[SIZE3 + i] = int_state[SIZE2 + i]
        int_state[SIZE2 + i] = size1
        int_state[SIZE1 + i] = i32(min(size, mean + SIZE_RISE)) if teaches else size1
        int_state[MEAN_SIZE + i] = i32(mean + (i32(min(size - mean, MEAN_RISE)) >> 4)) if teaches else mean

        # The values.
        int_state[JUMPED_FROM + i] = left if is_jump else before
        int_state[VALUE2 + i] = left
        int_state[VALUE1 + i] = value if teaches else left
        flags = HIT * is_hit | GAP * (not is_live) | JUMP * is_jump
        int_state[HISTORY + i] = i32((int_state[HISTORY + i] & 15) << 4 | flags)


@kernel
def learn_hint(lanes: int, float_state: np.ndarray, hint_state: np.ndarray) -> None:
    """Move a hint's two weights by the gain that `learn` found."""
    first, second = hint_state[0], hint_state[1]
    first_weight, second_weight = hint_state[2], hint_state[3]
    for i in range(lanes):
        first_weight[i] += float_state[GAIN + i] * first[i]
        second_weight[i] += float_state[GAIN + i] * second[i]
