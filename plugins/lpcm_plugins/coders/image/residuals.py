"""A list or an image becomes symbols, and tokens become it again.

A list's values are its residuals, and its classes its contexts. An image is skewed into a wave of (steps, lanes), and
each step goes through the NLMS filter's three phases: predict, code, learn. Only the second differs between the encoder
and the decoder.

The encoder has two arrays, with an entry for each cell, and each stage overwrites them:

    after             the wave holds      the keys hold
    `skewed`          values
    `find_residuals`  residuals           context * TOKENS + anchor
    `symbols_of`      folded residuals    context * TOKENS + token
"""

from typing import NamedTuple

import numpy as np

from lpcm_core.contracts import HOLE, Context
from lpcm_core.errors import require
from lpcm_core.kit import limits
from lpcm_core.kit.jit import f32, kernel

from . import nlms
from .nlms import ANCHORS, CONTEXT, GUIDED, LIVE, RESIDUAL, VALUE
from .sources import BATCH, Source, check_spent, take
from .tokens import TOKENS, Symbols, symbols_of
from .tuning import Tuning
from .wavefront import skewed, unskewed, wave_shape

VECTOR = 16  # the filter runs a multiple of this many lanes, since idle ones cost less than a loop's scalar end
LAST_RATE, EXTRA_RATE, SETTLING_STEPS = 0.125, 7.5, 30  # learning starts fast, since the weights start from nothing


def to_symbols(plane: np.ndarray, context: Context, tuning: Tuning) -> Symbols:
    if context.mask is None:
        classes = np.zeros(plane.size, np.uint16) if context.classes is None else context.classes.astype(np.uint16)
        return symbols_of(plane.flatten(), classes * np.uint16(TOKENS))
    wave = skewed(plane)
    keys = find_residuals(wave, context, tuning)
    return symbols_of(wave.ravel(), keys.ravel())


def from_tokens(source: Source, context: Context, tuning: Tuning) -> np.ndarray:
    if context.mask is None:
        plane = np.zeros(context.shape, np.int32) if context.classes is None else context.classes.astype(np.int32)
        is_whole = _decode_list(source, plane.ravel(), np.empty(BATCH, np.int32))
    else:
        wave = np.empty(wave_shape(context.shape), np.int32)
        is_whole = _decode_wave(wave, walk_of(context, tuning), source)
        plane = unskewed(wave, context.shape)
    require(is_whole, "a plane's bytes end early")
    check_spent(source)
    return plane


def find_residuals(wave: np.ndarray, context: Context, tuning: Tuning) -> np.ndarray:
    """Replace a wave's values by their residuals. Returns each one's context * TOKENS + anchor."""
    keys = np.empty(wave.shape, np.uint16)
    _encode_wave(wave, walk_of(context, tuning), keys)
    return keys


def batch_size(context: Context) -> int:
    """How many tokens a decoder takes at once."""
    return BATCH if context.mask is None else context.shape[0]


class Walk(NamedTuple):
    """The NLMS filter on its way through one image."""

    live: np.ndarray  # (steps, lanes) bool
    hints: np.ndarray  # (hints, steps, lanes with the idle ones) int32: the guides, and then the earlier planes
    guides: int  # how many of the hints
    hits: bool
    coarseness: int
    reach: np.float32  # in typical errors
    int_state: np.ndarray
    float_state: np.ndarray
    hint_states: np.ndarray


def walk_of(context: Context, tuning: Tuning) -> Walk:
    assert context.mask is not None
    require(context.shape[0] <= limits.GRID_ROWS, "an image has too many rows")
    planes = [*context.guides, *context.earlier]
    steps, lanes = wave_shape(context.shape)
    hints = np.zeros((len(planes), steps, lanes + -lanes % VECTOR), np.int32)
    hints[: len(context.guides)] = HOLE
    for plane, wave in zip(planes, hints):
        skewed(plane, wave)
    int_state, float_state, hint_states = nlms.new_state(len(planes))
    return Walk(
        live=skewed(context.mask),
        hints=hints,
        guides=len(context.guides),
        hits=tuning.hits,
        coarseness=tuning.coarseness,
        reach=f32(3 << tuning.reach),
        int_state=int_state,
        float_state=float_state,
        hint_states=hint_states,
    )


@kernel
def begin_step(walk: Walk, step: int, line: np.ndarray) -> None:
    """Predict each lane. `line` holds its value, if that is known."""
    int_state, float_state, hints = walk.int_state, walk.float_state, walk.hints
    live = walk.live[step]
    for i in range(len(line)):
        int_state[LIVE + i] = live[i]
        int_state[VALUE + i] = line[i]
        int_state[GUIDED + i] = 0
    nlms.predict(hints.shape[2], int_state, float_state, walk.reach, walk.hits, walk.coarseness)
    for hint in range(len(hints)):
        now, last = hints[hint, step], hints[hint, max(step - 1, 0)]
        nlms.add_hint(now, last, hint < walk.guides, int_state, float_state, walk.hint_states[hint], walk.reach)
    for hint in range(walk.guides - 1, -1, -1):  # backwards, so that the first guide with a value is left
        guide = hints[hint, step]
        for i in range(len(line)):
            int_state[GUIDED + i] = int_state[GUIDED + i] if guide[i] == HOLE else guide[i]


@kernel
def end_step(walk: Walk, step: int) -> None:
    """Let each lane learn from its value."""
    lanes = walk.hints.shape[2]
    rate = f32(LAST_RATE + EXTRA_RATE / (SETTLING_STEPS + step))
    nlms.learn(lanes, walk.int_state, walk.float_state, walk.reach, rate, walk.hits)
    for hint in range(len(walk.hints)):
        nlms.learn_hint(lanes, walk.float_state, walk.hint_states[hint])


@kernel
def _encode_wave(wave: np.ndarray, walk: Walk, keys: np.ndarray) -> None:
    """Replace the values of a (steps, lanes) wave by their residuals, and fill the like `keys`."""
    int_state = walk.int_state
    for step in range(len(wave)):
        line, line_keys = wave[step], keys[step]
        begin_step(walk, step, line)
        nlms.choose_anchors(walk.hints.shape[2], int_state, walk.float_state, walk.hits, walk.guides > 0)
        for i in range(len(line)):
            line[i] = int_state[RESIDUAL + i]
            line_keys[i] = int_state[ANCHORS + i]
        end_step(walk, step)


@kernel
def _decode_wave(wave: np.ndarray, walk: Walk, source: Source) -> bool:
    """Fill a (steps, lanes) wave with its values. Returns False if the source ran dry."""
    int_state = walk.int_state
    contexts = int_state[CONTEXT : CONTEXT + wave.shape[1]]
    for step in range(len(wave)):
        line = wave[step]
        begin_step(walk, step, line)
        if not take(source, contexts, int_state[RESIDUAL:], int_state[ANCHORS:]):
            return False
        nlms.add_anchors(walk.hints.shape[2], int_state, walk.float_state)
        for i in range(len(line)):
            line[i] = int_state[VALUE + i]
        end_step(walk, step)
    return True


@kernel
def _decode_list(source: Source, values: np.ndarray, unused_anchors: np.ndarray) -> bool:
    """Replace each class by its value. Returns False if the source ran dry."""
    for start in range(0, len(values), BATCH):
        batch = values[start : start + BATCH]
        if not take(source, batch, batch, unused_anchors):
            return False
    return True
