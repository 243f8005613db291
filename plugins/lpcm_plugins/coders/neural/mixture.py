"""A value's distribution as a mixture of bells, and its rANS coding with one state for each lane (spec/neural.md).

At an edge a value may belong to one of several surfaces. So each bell starts from an anchor, such as the cell above or
a guide, and the network gives it an offset, a width and a weight. The mixture's cumulative distribution, scaled to
2^24, gives each value a span of counts. It is never tabulated: the encoder computes it at the value's two ends, and the
decoder bisects it. Every operation is monotonic even after rounding, so the counts never fall.

A rank is a value less the alphabet's least.
"""

from typing import NamedTuple

import numpy as np

from lpcm_core.contracts import HOLE
from lpcm_core.kit.jit import f32, i32, i64, inline, kernel

from ...networks.companding import power
from ...networks.weights import ONE
from .taps import Plane, here, tap

PRECISION = 24
TOTAL = 1 << PRECISION
MOST_VALUES = 1 << 19  # in an alphabet; each has a count of at least 1
STATE_BYTES = 5
LOWEST_STATE = 1 << 32

OUTPUTS_A_BELL = 3  # its offset, and the logarithms of its width and of its weight
CENTRE, SHARPNESS, WEIGHT = range(3)  # the rows of a bell
BELL = (0.2, 0.1, 0.0125)  # a tail is 1/2 over the fourth power of 1 + at + bt^2 + ct^4
BELL_A, BELL_B, BELL_C = map(f32, BELL)
FARTHEST = 200  # widths: that power must not overflow

SEARCH_ROWS = 6
RANKS, STARTS, ENDS, TRIED, COUNTS, SLOTS = range(SEARCH_ROWS)  # of a search's work


class Alphabet(NamedTuple):
    """The values that an image can have."""

    least: int
    size: int


@kernel
def shape_bells(
    planes: np.ndarray, step: int, anchors: np.ndarray, outputs: np.ndarray, scales: np.ndarray, bells: np.ndarray
) -> None:
    """From the network's (3 * K, lanes) outputs to (K + 1, 3, lanes) bells, around each lane's prediction.

    The last is no bell: it holds the sum of the weights, and two rows of work for `count_below`.
    """
    lanes = bells.shape[2]
    predicted = here(planes, step, Plane.PREDICTED.value)
    total_weight = bells[-1, WEIGHT]
    for i in range(lanes):
        total_weight[i] = 0
    for k in range(len(anchors)):
        anchor = tap(planes, step, anchors[k, 0], anchors[k, 1], anchors[k, 2])
        offsets, centres = outputs[OUTPUTS_A_BELL * k], bells[k, CENTRE]
        for i in range(lanes):
            start = f32(0) if anchor[i] == HOLE else f32(i32(anchor[i] - predicted[i]))
            centres[i] = start + offsets[i] * f32(1 / ONE) * scales[i]
        log_widths, sharpness = outputs[OUTPUTS_A_BELL * k + 1], bells[k, SHARPNESS]
        for i in range(lanes):
            sharpness[i] = power(-log_widths[i]) / scales[i]
        log_weights, weights = outputs[OUTPUTS_A_BELL * k + 2], bells[k, WEIGHT]
        for i in range(lanes):
            weights[i] = power(log_weights[i])
            total_weight[i] += weights[i]


@inline
def _share_below(distance: np.float32) -> np.float32:
    """A bell's cumulative distribution, at so many widths from its centre. It needs no `exp`, so it is exact."""
    t = abs(distance)
    t = t if t < f32(FARTHEST) else f32(FARTHEST)
    root = f32(1) + t * (BELL_A + t * (BELL_B + BELL_C * (t * t)))
    tail = f32(0.5) / ((root * root) * (root * root))
    return tail if distance < 0 else f32(1) - tail


@kernel
def count_below(
    ranks: np.ndarray, predicted: np.ndarray, alphabet: Alphabet, bells: np.ndarray, counts: np.ndarray
) -> None:
    """For each lane, the counts of all values below its rank, which is from 0 to the alphabet's size."""
    least, size = alphabet
    edges, sums, total_weight = bells[-1, CENTRE], bells[-1, SHARPNESS], bells[-1, WEIGHT]
    for i in range(len(counts)):
        edges[i] = f32(i32(ranks[i] + least - predicted[i])) - f32(0.5)
        sums[i] = 0
    for k in range(len(bells) - 1):
        centres, sharpness, weights = bells[k, CENTRE], bells[k, SHARPNESS], bells[k, WEIGHT]
        for i in range(len(counts)):
            sums[i] += weights[i] * _share_below((edges[i] - centres[i]) * sharpness[i])
    shared = f32(TOTAL - size)  # the others are one for each value, however wrong the network is
    for i in range(len(counts)):
        count = i32(i32(sums[i] / total_weight[i] * shared) + ranks[i])
        counts[i] = i32(0) if ranks[i] <= 0 else i32(TOTAL) if ranks[i] >= size else count


@kernel
def search(states: np.ndarray, predicted: np.ndarray, alphabet: Alphabet, bells: np.ndarray, work: np.ndarray) -> None:
    """Bisect for the rank that owns each lane's slot. `work` is (SEARCH_ROWS, lanes), and gets it with its span.

    Each loop stores to one row, so that it can be vectorised.
    """
    ranks, starts, ends = work[RANKS], work[STARTS], work[ENDS]
    tried, counts, slots = work[TRIED], work[COUNTS], work[SLOTS]
    lanes = len(ranks)
    for i in range(lanes):
        ranks[i] = 0
        starts[i] = 0
        ends[i] = TOTAL
        slots[i] = states[i] & (TOTAL - 1)
    bit = 1
    while 2 * bit < alphabet.size:
        bit *= 2
    while bit:
        for i in range(lanes):
            tried[i] = ranks[i] + bit
        count_below(tried, predicted, alphabet, bells, counts)
        for i in range(lanes):
            ends[i] = ends[i] if counts[i] <= slots[i] else counts[i]
        for i in range(lanes):
            starts[i] = counts[i] if counts[i] <= slots[i] else starts[i]
        for i in range(lanes):
            ranks[i] = tried[i] if counts[i] <= slots[i] else ranks[i]
        bit >>= 1


@kernel
def pop_found(states: np.ndarray, live: np.ndarray, work: np.ndarray, data: np.ndarray, at: int) -> int:
    """Take each live lane's value out of its state. Returns the next byte's place, past the end if they ran out."""
    for i in range(len(live)):
        if not live[i]:
            continue
        start = work[STARTS, i]
        count = work[ENDS, i] - start
        state = count * (states[i] >> PRECISION) + work[SLOTS, i] - start
        while state < LOWEST_STATE and at <= len(data):
            state = state << 8 | (i64(data[at]) if at < len(data) else 0)
            at += 1
        states[i] = state
    return at


def encode_spans(spans: np.ndarray) -> tuple[list[int], bytes]:
    """The lanes' last states and the bytes, for (steps, 2, lanes) starts and ends."""
    steps, _, lanes = spans.shape
    states = np.full(lanes, LOWEST_STATE)
    data = np.empty(PRECISION // 8 * steps * lanes + 8, np.uint8)
    first = _push_all(spans, states, data)
    return states.tolist(), data[first:].tobytes()


@kernel
def _push_all(spans: np.ndarray, states: np.ndarray, data: np.ndarray) -> int:
    """Code the spans last to first, and fill `data` from its end. Returns where the bytes start."""
    at = len(data)
    for step in range(len(spans) - 1, -1, -1):
        for i in range(len(states) - 1, -1, -1):
            start = i64(spans[step, 0, i])
            count = i64(spans[step, 1, i]) - start
            if not count:  # the cell has no value
                continue
            state = states[i]
            while state >= count << (8 * STATE_BYTES - PRECISION):
                at -= 1
                data[at] = state & 255
                state >>= 8
            states[i] = ((state // count) << PRECISION) + state % count + start
    return at
