"""Predicts each value of an image from its neighbours, one lane for each row (spec/coders.md, "The image model").

Each lane adapts its own weights as it goes, so nothing is searched or stored. The state is two flat arrays with one
run of STRIDE entries for each variable: constant offsets let the compiler see that lanes do not overlap, and vectorise.
"""

import numpy as np

from lpcm_core.contracts import HOLE
from lpcm_core.kit import limits
from lpcm_core.kit.jit import i32, inline, kernel

from ...networks.companding import ONE_BITS
from .tokens import ABOVE, ADAPTIVE, BEFORE, GUIDE, NO_CONTEXT, TOKENS

STRIDE = limits.GRID_ROWS + 48
MARGIN = 16  # before lane 0; its last entry is the empty lane above the first row


def _offsets(count: int) -> range:
    return range(MARGIN, MARGIN + count * STRIDE, STRIDE)


# int32 variables. A name that ends in a digit is that many steps old. Sizes are log2(1 + |error|), in 256ths.
INTEGERS = 16
(VALUE, LIVE, GUIDED, RESIDUAL, ANCHORS, CONTEXT, PREDICTED, UP) = _offsets(INTEGERS)[:8]
(VALUE1, VALUE2, JUMPED_FROM, SIZE1, SIZE2, SIZE3, MEAN_SIZE, HISTORY) = _offsets(INTEGERS)[8:]
# float32 variables: the three latest slopes, the four other features, their seven weights, and the step's sums.
REALS = 18
(SLOPE1, SLOPE2, SLOPE3, X3, X4, X5, X6, W0, W1, W2, W3, W4, W5, W6) = _offsets(REALS)[:14]
(SCALE, SUM, ENERGY, GAIN) = _offsets(REALS)[14:]
HINT_REALS = 5  # for each guide or earlier plane: two features, their weights, and its mean slope

HIT, GAP, JUMP = 1, 2, 4  # bits of HISTORY, which moves up by 4 at each step
MEAN_RISE, SIZE_RISE = 640, 896  # a jump counts as no more than this above the mean size
F = np.float32


def new_state(hints: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    integers, reals = np.zeros(INTEGERS * STRIDE, np.int32), np.zeros(REALS * STRIDE, np.float32)
    integers[MEAN_SIZE - 1 : MEAN_SIZE + STRIDE - MARGIN] = 3 * 256
    reals[W0 : W0 + STRIDE - MARGIN] = -0.125
    return integers, reals, np.zeros((hints, HINT_REALS, STRIDE), np.float32)


@inline
def _gap(a: np.int32, b: np.int32) -> np.float32:
    return F(i32(a - b))


@inline
def _clip(value: np.float32, limit: np.float32) -> np.float32:
    low = value if value > -limit else -limit
    return low if low < limit else limit


@inline
def _tent(value: np.float32, limit: np.float32) -> np.float32:
    """The value up to the limit, falling to 0 at twice the limit: a jump says nothing of the next slope."""
    return F(2) * _clip(value, limit) - _clip(value, F(2) * limit)


@kernel
def predict(lanes: int, n: np.ndarray, r: np.ndarray, reach: np.float32, hits: bool, coarseness: int) -> None:
    """Each lane's features, weighted sum and context, from the steps before."""
    for i in range(lanes):
        mean = n[MEAN_SIZE + i]
        scale = i32((mean << 15) + ONE_BITS).view(np.float32)
        up = n[VALUE2 - 1 + i]
        x0, x1, x2 = r[SLOPE1 + i], r[SLOPE2 + i], r[SLOPE3 + i]
        x3, x4, x5 = r[SLOPE2 - 1 + i], r[SLOPE1 - 1 + i], r[SLOPE3 - 1 + i]
        limit = F(2) * reach * scale
        x3, x4, x5 = _clip(x3, limit), _clip(x4, limit), _clip(x5, limit)
        x6 = _tent(_gap(up, n[VALUE1 + i]), reach * scale)
        r[X3 + i], r[X4 + i], r[X5 + i], r[X6 + i], r[SCALE + i], n[UP + i] = x3, x4, x5, x6, scale, up
        own = (r[W0 + i] * x0 + r[W1 + i] * x1) + r[W2 + i] * x2
        r[SUM + i] = own + ((r[W3 + i] * x3 + r[W4 + i] * x4) + (r[W5 + i] * x5 + r[W6 + i] * x6))
        energy = (F(2) * scale * scale + x0 * x0) + (x1 * x1 + x2 * x2)
        r[ENERGY + i] = energy + ((x3 * x3 + x4 * x4) + (x5 * x5 + x6 * x6))
        near = 5 * n[SIZE1 + i] + 2 * n[SIZE2 + i] + 3 * n[SIZE2 - 1 + i] + 2 * n[SIZE1 - 1 + i] + n[SIZE3 - 1 + i]
        level = i32(min(i32(near + 19 * mean) >> 12, 30)) >> i32(coarseness)
        history, above = n[HISTORY + i], i32(n[HISTORY - 1 + i] >> 4)
        edge = i32(history & (GAP | JUMP) != 0) + i32(above & JUMP) // 2
        run = min(i32(2 * (history & HIT) + (history >> 4 & HIT) + (above & HIT)), i32(4))
        kind = i32((run - (run > 1)) if hits else edge)
        n[CONTEXT + i] = i32(4 * level + kind) if n[LIVE + i] else i32(NO_CONTEXT)


@kernel
def add_hint(
    now: np.ndarray, last: np.ndarray, is_guide: bool, n: np.ndarray, r: np.ndarray, h: np.ndarray, reach: np.float32
) -> None:
    """Add the two features of a guide or an earlier plane, given its values at this step and the last."""
    first, second, first_weight, second_weight, mean_slope = h[0], h[1], h[2], h[3], h[4]
    if is_guide:
        for i in range(len(now)):
            limit = reach * r[SCALE + i]
            first[i] = _tent(_gap(now[i], last[i]), limit) if (now[i] != HOLE) & (last[i] != HOLE) else F(0)
            second[i] = _tent(_gap(now[i], n[VALUE1 + i]), limit) if now[i] != HOLE else F(0)
    else:
        for i in range(len(now)):
            slope = _gap(now[i], last[i]) if (n[LIVE + i] != 0) & (n[HISTORY + i] & GAP == 0) else F(0)
            typical = mean_slope[i] + F(0.25)
            slope = _clip(slope, F(4) * typical)
            second[i], first[i] = first[i], slope / typical * r[SCALE + i]
            mean_slope[i] += (abs(slope) + F(0.001) - mean_slope[i]) * F(0.0625)
    for i in range(len(now)):
        r[SUM + i] += first_weight[i] * first[i] + second_weight[i] * second[i]
        r[ENERGY + i] += first[i] * first[i] + second[i] * second[i]


@inline
def _predicted(n: np.ndarray, r: np.ndarray, i: int) -> np.int32:
    return i32(n[VALUE1 + i] + i32(np.rint(_clip(r[SUM + i], F(2.0**30)))))


@kernel
def note_predictions(lanes: int, n: np.ndarray, r: np.ndarray) -> None:
    for i in range(lanes):
        n[PREDICTED + i] = _predicted(n, r, i)


@kernel
def choose_anchors(lanes: int, n: np.ndarray, r: np.ndarray, hits: bool, guided: bool) -> None:
    """The encoder's choice: another anchor must be much nearer than the prediction, since naming it costs bits."""
    for i in range(lanes):
        value, scale = n[VALUE + i], r[SCALE + i]
        n[PREDICTED + i] = start = _predicted(n, r, i)
        anchor, best = i32(ADAPTIVE), abs(_gap(value, start)) * F(0.25) - scale
        for_up, for_before = abs(_gap(value, n[UP + i])), abs(_gap(value, n[JUMPED_FROM + i]))
        for_guide = abs(_gap(value, n[GUIDED + i]))
        up, before, guide = n[UP + i], n[JUMPED_FROM + i], n[GUIDED + i]
        anchor, start = (i32(ABOVE), up) if for_up < best else (anchor, start)
        best = for_up if for_up < best else best
        anchor, start = (i32(BEFORE), before) if for_before < best else (anchor, start)
        best = for_before if for_before < best else best
        by_guide = (guided & (for_guide < best)) | (hits & (value == guide))
        anchor, start = (i32(GUIDE), guide) if by_guide else (anchor, start)
        n[RESIDUAL + i] = i32(value - start) if n[LIVE + i] else i32(0)
        n[ANCHORS + i] = i32(n[CONTEXT + i] * TOKENS + (anchor if n[LIVE + i] else 0))


@kernel
def add_anchors(lanes: int, n: np.ndarray, r: np.ndarray) -> None:
    """The decoder's values, from its residuals and anchors."""
    for i in range(lanes):
        anchor, up, before, guide = n[ANCHORS + i], n[UP + i], n[JUMPED_FROM + i], n[GUIDED + i]
        n[PREDICTED + i] = start = _predicted(n, r, i)
        start = up if anchor == ABOVE else start
        start = before if anchor == BEFORE else start
        n[VALUE + i] = i32((guide if anchor == GUIDE else start) + n[RESIDUAL + i])


@kernel
def learn(lanes: int, n: np.ndarray, r: np.ndarray, reach: np.float32, rate: np.float32, hits: bool) -> None:
    """Move each lane on by its value. A lane with no value, or with a hit on its guide, only grows older."""
    for i in range(lanes):
        value, left, scale, live = n[VALUE + i], n[VALUE1 + i], r[SCALE + i], n[LIVE + i] != 0
        hit = hits & live & (value == n[GUIDED + i])
        taken = live & (not hit)
        slope = _gap(value, left) if taken else F(0)
        gain = rate * _clip(slope - r[SUM + i], F(0.625) * scale) / r[ENERGY + i] if taken else F(0)
        x0, x1, x2 = r[SLOPE1 + i], r[SLOPE2 + i], r[SLOPE3 + i]
        r[W0 + i] += gain * x0
        r[W1 + i] += gain * x1
        r[W2 + i] += gain * x2
        r[W3 + i] += gain * r[X3 + i]
        r[W4 + i] += gain * r[X4 + i]
        r[W5 + i] += gain * r[X5 + i]
        r[W6 + i] += gain * r[X6 + i]
        r[GAIN + i], r[SLOPE1 + i], r[SLOPE2 + i], r[SLOPE3 + i] = gain, _tent(slope, F(1.5) * reach * scale), x0, x1
        jump = abs(slope) > F(2) * reach * scale
        size = i32(F(abs(_gap(value, n[PREDICTED + i])) + F(1)).view(np.int32) - ONE_BITS) >> 15
        last_size, mean, before = n[SIZE1 + i], n[MEAN_SIZE + i], n[JUMPED_FROM + i]
        n[SIZE3 + i] = n[SIZE2 + i]
        n[SIZE2 + i], n[SIZE1 + i] = last_size, i32(min(size, mean + SIZE_RISE)) if taken else last_size
        n[MEAN_SIZE + i] = i32(mean + (i32(min(size - mean, MEAN_RISE)) >> 4)) if taken else mean
        n[JUMPED_FROM + i] = left if jump else before
        n[VALUE2 + i], n[VALUE1 + i] = left, value if taken else left
        n[HISTORY + i] = i32((n[HISTORY + i] & 15) << 4 | HIT * hit | GAP * (not live) | JUMP * jump)


@kernel
def learn_hint(lanes: int, r: np.ndarray, h: np.ndarray) -> None:
    first, second, first_weight, second_weight = h[0], h[1], h[2], h[3]
    for i in range(lanes):
        first_weight[i] += r[GAIN + i] * first[i]
        second_weight[i] += r[GAIN + i] * second[i]
