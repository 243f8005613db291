"""A value's distribution as a mixture of bells, and its rANS coding with one state for each lane.

Every operation is monotonic even after rounding, so the cumulative counts never fall.
"""

import numpy as np

from lpcm_core.contracts import HOLE
from lpcm_core.kit.jit import i32, i64, inline, kernel

from ...networks.companding import power
from .taps import Plane, tap

F = np.float32
PRECISION = 24
MOST_VALUES = 1 << 19  # between a plane's least and greatest; each has a count of at least 1
LOWEST_STATE, STATE_BYTES = 1 << 32, 5
CENTRE, SHARPNESS, WEIGHT = range(3)
BELL = (0.2, 0.1, 0.0125)  # a tail is 1/2 over the fourth power of 1 + at + bt^2 + ct^4
A, B, C = map(F, BELL)


@kernel
def shape(
    planes: np.ndarray, step: int, anchors: np.ndarray, outputs: np.ndarray, scales: np.ndarray, bells: np.ndarray
) -> None:
    """From the network's (3 * K, lanes) outputs to (K + 1, 3, lanes) bells. The last holds the sum of the weights."""
    predicted, total, lanes = tap(planes, step, Plane.PREDICTED.value, 0, 0), bells[-1, WEIGHT], bells.shape[2]
    for i in range(lanes):
        total[i] = 0
    for k in range(len(anchors)):
        anchor, offsets, centres = (
            tap(planes, step, anchors[k, 0], anchors[k, 1], anchors[k, 2]),
            outputs[3 * k],
            bells[k, CENTRE],
        )
        for i in range(lanes):
            start = F(0) if anchor[i] == HOLE else F(i32(anchor[i] - predicted[i]))
            centres[i] = start + offsets[i] * F(1 / 128) * scales[i]
        widths, sharpness = outputs[3 * k + 1], bells[k, SHARPNESS]
        for i in range(lanes):
            sharpness[i] = power(-widths[i]) / scales[i]
        logits, weights = outputs[3 * k + 2], bells[k, WEIGHT]
        for i in range(lanes):
            weights[i] = power(logits[i])
            total[i] += weights[i]


@inline
def _below(distance: np.float32) -> np.float32:
    t = abs(distance)
    t = t if t < F(200) else F(200)
    root = F(1) + t * (A + t * (B + C * (t * t)))
    tail = F(0.5) / ((root * root) * (root * root))
    return tail if distance < 0 else F(1) - tail


@kernel
def count_below(
    values: np.ndarray, predicted: np.ndarray, least: int, size: int, bells: np.ndarray, counts: np.ndarray
) -> None:
    """For each lane, the counts of all values below least + its entry of `values`, which is from 0 to `size`."""
    edges, sums, total = bells[-1, CENTRE], bells[-1, SHARPNESS], bells[-1, WEIGHT]
    for i in range(len(counts)):
        edges[i], sums[i] = F(i32(values[i] + least - predicted[i])) - F(0.5), 0
    for k in range(len(bells) - 1):
        centres, sharpness, weights = bells[k, CENTRE], bells[k, SHARPNESS], bells[k, WEIGHT]
        for i in range(len(counts)):
            sums[i] += weights[i] * _below((edges[i] - centres[i]) * sharpness[i])
    spare = F((1 << PRECISION) - size)
    for i in range(len(counts)):
        count = i32(i32(sums[i] / total[i] * spare) + values[i])
        counts[i] = i32(0) if values[i] <= 0 else i32(1 << PRECISION) if values[i] >= size else count


@kernel
def search(
    states: np.ndarray, predicted: np.ndarray, least: int, size: int, bells: np.ndarray, work: np.ndarray
) -> None:
    """Find the value that owns each lane's slot. `work` is (6, lanes); it gets the value, its start and its end."""
    values, starts, ends, tried, counts, slots = work[0], work[1], work[2], work[3], work[4], work[5]
    for i in range(len(values)):
        values[i], starts[i], ends[i], slots[i] = 0, 0, 1 << PRECISION, states[i] & (1 << PRECISION) - 1
    bit = 1
    while 2 * bit < size:
        bit *= 2
    while bit:
        for i in range(len(values)):
            tried[i] = values[i] + bit
        count_below(tried, predicted, least, size, bells, counts)
        for i in range(len(values)):
            ends[i] = ends[i] if counts[i] <= slots[i] else counts[i]
        for i in range(len(values)):
            starts[i] = counts[i] if counts[i] <= slots[i] else starts[i]
        for i in range(len(values)):
            values[i] = tried[i] if counts[i] <= slots[i] else values[i]
        bit >>= 1


@kernel
def advance(states: np.ndarray, live: np.ndarray, work: np.ndarray, data: np.ndarray, at: int) -> int:
    """Take each live lane's value out of its state. Returns the next byte's place, past the end if they ran out."""
    for i in range(len(live)):
        if live[i]:
            state = (work[2, i] - work[1, i]) * (states[i] >> PRECISION) + work[5, i] - work[1, i]
            while state < LOWEST_STATE and at <= len(data):
                state, at = state << 8 | (i64(data[at]) if at < len(data) else 0), at + 1
            states[i] = state
    return at


@kernel
def encode_spans(spans: np.ndarray, states: np.ndarray, data: np.ndarray) -> int:
    """Code (steps, 2, lanes) starts and ends, last to first, and fill `data` from its end. An empty span is skipped."""
    at = len(data)
    for step in range(len(spans) - 1, -1, -1):
        for i in range(len(states) - 1, -1, -1):
            start, count, state = (
                i64(spans[step, 0, i]),
                i64(spans[step, 1, i] - spans[step, 0, i]),
                states[i],
            )
            if count:
                while state >= count << 40 - PRECISION:
                    at -= 1
                    data[at], state = state & 255, state >> 8
                states[i] = (state // count << PRECISION) + state % count + start
    return at
