"""Walks an image or a list, both ways. The encoder gets keys and folded residuals, for `states.push_all`.

An image is an int16 wave of (steps, lanes), with the low 16 bits of each value. A list is cut into steps of as many
lanes as there are states, and its values are their own residuals.
"""

from typing import NamedTuple

import numpy as np

from lpcm_core.kit.jit import inline, kernel
from lpcm_core.kit.vectors import (
    LANES,
    SHORT_LANES,
    Vector,
    halves,
    joined,
    lane_numbers,
    load,
    load_shorts,
    load_tail,
    minimum,
    spread,
    store,
    store_tail,
    viewed,
    where,
)

from . import filter
from .filter import KINDS
from .head import Head
from .states import pop
from .tokens import CONTEXTS, KEYS, NO_CONTEXT, STRIDE, TOKENS_AN_ANCHOR, folded, token_of, unfolded

TALLIES = 4


class Waves(NamedTuple):
    """Each is (steps, lanes)."""

    values: np.ndarray  # int16
    live: np.ndarray  # bool
    guide: np.ndarray  # int16; with no guide, one step of zeros


class Stream(NamedTuple):
    """What a decoder takes its tokens from."""

    states: np.ndarray
    slots: np.ndarray
    words: np.ndarray  # uint16, followed by room for one step's
    word_count: int


@inline
def _guide_start(waves: Waves, step: int) -> int:
    return min(step, len(waves.guide) - 1) * waves.guide.shape[1]


@kernel
def encode_wave(waves: Waves, head: Head, state: np.ndarray, keys: np.ndarray) -> None:
    """Replace the values by their folded residuals, and fill the like `keys`."""
    steps, lanes = keys.shape
    filter.start(state, lanes)
    for step in range(steps):
        ring, guide_start = filter.ring_at(step), _guide_start(waves, step)
        for i in range(0, lanes, SHORT_LANES):
            cell = step * lanes + i
            value, is_live = load_shorts(waves.values, cell), load_shorts(waves.live, cell)
            guide = load_shorts(waves.guide, guide_start + i)
            is_hit = head.hits & is_live & (value == guide)

            first_level, second_level, kind = filter.context_of(state, ring, i, head.hits, head.coarseness)
            ahead = filter.forecast(state, ring, i, guide, head.is_centred)
            anchor, residual = filter.choose_anchors(state, i, ahead, value, is_hit)
            filter.learn(state, ring, i, ahead, value, is_live, is_hit, head.hits)

            number = folded(filter.turned(residual, ahead))
            store(waves.values, cell, number)
            first, second = halves(number)
            low_key = joined(
                first_level * (KINDS * STRIDE) + token_of(first), second_level * (KINDS * STRIDE) + token_of(second)
            )
            key = low_key.astype(np.int16) + kind * STRIDE + anchor * TOKENS_AN_ANCHOR
            store(keys, cell, where(is_live, key, NO_CONTEXT * STRIDE))


@kernel
def decode_wave(waves: Waves, head: Head, state: np.ndarray, stream: Stream, found: np.ndarray) -> int:
    """Fill the values.

    `found` is int16 room for two steps. Returns the words read, which are too many if they ran out.
    """
    steps, lanes = waves.values.shape
    last_state, at = len(stream.states) - 1, 0
    filter.start(state, lanes)
    for step in range(steps):
        ring, guide_start = filter.ring_at(step), _guide_start(waves, step)
        for i in range(0, lanes, SHORT_LANES):
            first_level, second_level, kind = filter.context_of(state, ring, i, head.hits, head.coarseness)
            first_kind, second_kind = halves(where(load_shorts(waves.live, step * lanes + i), kind, NO_CONTEXT))
            first_context = minimum(KINDS * first_level + first_kind.astype(np.int32), NO_CONTEXT)
            second_context = minimum(KINDS * second_level + second_kind.astype(np.int32), NO_CONTEXT)
            first, second, at = pop(
                first_context, second_context, i & last_state, stream.states, stream.slots, stream.words, at
            )
            both = joined(first, second)
            store(found, i, both)
            store(found, lanes + i, both >> 16)
        if at > stream.word_count:
            break

        for i in range(0, lanes, SHORT_LANES):
            cell = step * lanes + i
            is_live, guide = load_shorts(waves.live, cell), load_shorts(waves.guide, guide_start + i)
            ahead = filter.forecast(state, ring, i, guide, head.is_centred)
            residual = filter.turned(unfolded(viewed(load_shorts(found, i), np.uint16)), ahead)
            value = filter.anchored(state, i, ahead, load_shorts(found, lanes + i), guide) + residual
            filter.learn(state, ring, i, ahead, value, is_live, head.hits & is_live & (value == guide), head.hits)
            store(waves.values, cell, value)
    return at


@inline
def _list_context(classes: np.ndarray, count: int, at: int) -> Vector:
    """Each value's class, or 0 if `classes` is empty; and NO_CONTEXT past the list's end."""
    context = load_tail(classes, at).astype(np.int32) if at < len(classes) else spread(np.int32(0))
    return where(lane_numbers() < count - at, context & (CONTEXTS - 1), NO_CONTEXT)


@kernel
def encode_list(values: np.ndarray, classes: np.ndarray, numbers: np.ndarray, keys: np.ndarray) -> None:
    """Fill the folded residuals and the keys, which are padded to whole steps."""
    for at in range(0, keys.size, LANES):
        number = folded(load_tail(values, min(at, len(values) - 1)).astype(np.int16))
        store(numbers, at, number)
        store(keys, at, _list_context(classes, len(values), at) * STRIDE + token_of(number))


@kernel
def decode_list(values: np.ndarray, classes: np.ndarray, stream: Stream) -> int:
    """Fill the int32 values. Returns the words read, which are too many if they ran out."""
    count, last_state, at = len(values), len(stream.states) - 1, 0
    for i in range(0, count, SHORT_LANES):
        first_context, second_context = _list_context(classes, count, i), _list_context(classes, count, i + LANES)
        first, second, at = pop(
            first_context, second_context, i & last_state, stream.states, stream.slots, stream.words, at
        )
        store_tail(values, i, unfolded(first.astype(np.uint16)))
        if i + LANES < count:
            store_tail(values, i + LANES, unfolded(second.astype(np.uint16)))
        if at > stream.word_count:
            break
    return at


@kernel
def count_keys(keys: np.ndarray, tallies: np.ndarray, counts: np.ndarray) -> None:
    """Count flat keys.

    They take turns among the rows of `tallies`, so that a run of one key does not wait for itself.
    """
    tallies[:] = 0
    for i in range(0, len(keys), TALLIES):
        for turn in range(TALLIES):
            tallies[np.uint64(turn * KEYS + keys[np.uint64(i + turn)])] += 1
    for key in range(0, KEYS, LANES):
        total = load(tallies, key)
        for turn in range(1, TALLIES):
            total = total + load(tallies, turn * KEYS + key)
        store(counts, key, total)
