"""A list or an image becomes symbols, and tokens become it again.

A list's values are its residuals, and its classes its contexts. An image is skewed into a wave of (steps, lanes), and
each step goes through the NLMS filter's three phases: predict, code, learn. Only the second differs between the encoder
and the decoder.
"""

import numpy as np

from lpcm_core.contracts import Context
from lpcm_core.errors import require
from lpcm_core.kit.jit import i32, inline, kernel
from lpcm_core.kit.vectors import (
    LANES,
    Vector,
    aligned_zeros,
    lane_numbers,
    load,
    load_tail,
    spread,
    store,
    store_tail,
    where,
)
from lpcm_core.kit.workspace import per_thread

from . import nlms, sources, walk
from .nlms import MEMORY_STEPS
from .sources import BATCH, Source
from .tokens import ADAPTIVE, Symbols, read_residuals, write_symbols
from .tuning import Tuning
from .walk import Walk, walk_of
from .wavefront import skewed, unskewed

SPENT, RAN_DRY, HAS_MORE = range(3)  # a source, once its plane is decoded
_NO_CLASSES = np.empty(0, np.uint8)


def to_symbols(plane: np.ndarray, context: Context, tuning: Tuning) -> Symbols:
    symbols = np.empty(plane.size + LANES, np.uint32)
    raw = np.empty(plane.size // 2 + 2, "<i8")
    if context.mask is None:
        count, bits = _encode_list(plane, classes_of(context), symbols, raw)
    else:
        count, bits = _encode_wave(skewed(plane), walk_of(context, tuning), symbols, raw)
    return Symbols(symbols[:count], raw.view(np.uint8)[: (bits + 7) // 8].tobytes())


def from_tokens(source: Source, context: Context, tuning: Tuning) -> np.ndarray:
    if context.mask is None:
        plane = np.empty(context.shape, np.int32)
        outcome = _decode_list(plane, classes_of(context), source, *_batch())
    else:
        filter = walk_of(context, tuning)
        wave = np.empty(filter.live.shape, np.int32)
        outcome = _decode_wave(wave, filter, source, *_batch())
        plane = unskewed(wave, context.shape)
    require(outcome != RAN_DRY, "a plane's bytes end early")
    require(outcome == SPENT, "a plane's bytes do not end with its values")
    return plane


def classes_of(context: Context) -> np.ndarray:
    return _NO_CLASSES if context.classes is None else np.ascontiguousarray(context.classes, np.uint8)


@per_thread
def _batch() -> tuple[np.ndarray, np.ndarray]:
    """Room for a batch's requests, and for the meanings of its tokens."""
    return aligned_zeros(BATCH + LANES, np.int32), aligned_zeros(BATCH, np.int32)


@kernel
def _encode_wave(wave: np.ndarray, filter: Walk, symbols: np.ndarray, raw: np.ndarray) -> tuple[int, int]:
    """Write the symbols and the raw bits of a wave of values. Returns how many there are of each."""
    int_state, float_state, hits = filter.int_state, filter.float_state, filter.hits
    steps, lanes = wave.shape
    written, empty_steps = (0, 0, 0), 0
    walk.start(filter)
    for step in range(steps):
        empty_steps = walk.steps_without_values(filter, step, empty_steps)
        if empty_steps > MEMORY_STEPS:
            continue
        walk.predict(filter, step)
        for i in range(0, lanes, LANES):
            context = nlms.context_of(i, int_state, hits, filter.coarseness)
            value, predicted = load(wave, step * lanes + i), nlms.prediction(i, int_state, float_state)
            anchor, residual = nlms.choose_anchors(i, value, predicted, int_state, float_state, hits, filter.guides > 0)
            written = write_symbols(residual, anchor, context, walk.is_live(filter, step, i), symbols, raw, written)
        walk.learn(filter, step, wave)
    count, bits, last_word = written
    raw[bits >> 6] = last_word
    return count, bits


@kernel
def _decode_wave(wave: np.ndarray, filter: Walk, source: Source, requests: np.ndarray, meanings: np.ndarray) -> int:
    """Fill a wave with its values, and with 0 where there is none."""
    int_state, float_state = filter.int_state, filter.float_state
    steps, lanes = wave.shape
    next_word, next_bit, empty_steps = 0, 0, 0
    walk.start(filter)
    for step in range(steps):
        empty_steps = walk.steps_without_values(filter, step, empty_steps)
        if empty_steps > MEMORY_STEPS:
            for i in range(0, lanes, LANES):
                store(wave, step * lanes + i, spread(0))
            continue

        count = 0
        for i in range(0, lanes, LANES):
            context = nlms.context_of(i, int_state, filter.hits, filter.coarseness)
            count = sources.request(i, context, walk.is_live(filter, step, i), requests, count)
        next_word = sources.take(source, requests, count, next_word, meanings)
        walk.predict(filter, step)

        for i in range(0, lanes, LANES):
            is_live = walk.is_live(filter, step, i)
            residual, anchor, next_bit = read_residuals(where(is_live, load(meanings, i), 0), source.raw, next_bit)
            start = nlms.anchored(i, anchor, nlms.prediction(i, int_state, float_state), int_state)
            store(wave, step * lanes + i, where(is_live, start + residual, 0))
        if sources.has_run_dry(source, next_word, next_bit):
            return RAN_DRY
        walk.learn(filter, step, wave)
    return SPENT if sources.is_spent(source, next_word, next_bit) else HAS_MORE


@inline
def _list_context(classes: np.ndarray, at: int) -> Vector:
    return load_tail(classes, at).astype(np.int32) if len(classes) else spread(i32(0))


@kernel
def _encode_list(values: np.ndarray, classes: np.ndarray, symbols: np.ndarray, raw: np.ndarray) -> tuple[int, int]:
    """Likewise for a list. Its `classes` may be empty."""
    written = (0, 0, 0)
    for at in range(0, len(values), LANES):
        residual, context = load_tail(values, at), _list_context(classes, at)
        is_live = lane_numbers() < len(values) - at
        written = write_symbols(residual, spread(i32(ADAPTIVE)), context, is_live, symbols, raw, written)
    count, bits, last_word = written
    raw[bits >> 6] = last_word
    return count, bits


@kernel
def _decode_list(
    values: np.ndarray, classes: np.ndarray, source: Source, requests: np.ndarray, meanings: np.ndarray
) -> int:
    """Fill a list with its values, a batch at a time."""
    next_word, next_bit = 0, 0
    for start in range(0, len(values), BATCH):
        size, count = min(len(values) - start, BATCH), 0
        for i in range(0, size, LANES):
            count = sources.request(i, _list_context(classes, start + i), lane_numbers() < size - i, requests, count)
        next_word = sources.take(source, requests, count, next_word, meanings)

        for i in range(0, size, LANES):
            meaning = where(lane_numbers() < size - i, load(meanings, i), 0)
            residual, _, next_bit = read_residuals(meaning, source.raw, next_bit)
            store_tail(values, start + i, residual)
        if sources.has_run_dry(source, next_word, next_bit):
            return RAN_DRY
    return SPENT if sources.is_spent(source, next_word, next_bit) else HAS_MORE
