"""The front end that the built-in coders share: a list or an image becomes symbols, and tokens become it again."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lpcm_core.contracts import HOLE, Context, Role
from lpcm_core.errors import require
from lpcm_core.kit import limits
from lpcm_core.kit.jit import kernel
from lpcm_core.kit.lattice import sample_of

from ..rans.sources import BATCH, Source, check_spent, take
from . import nlms as model
from .nlms import ANCHORS, CONTEXT, GUIDED, LIVE, RESIDUAL, VALUE
from .tokens import TOKENS, Symbols, symbols_of
from .wavefront import skewed, unskewed, wave_shape

HIT_SHARE = 0.04
VECTOR = 16  # the model runs a multiple of this many lanes, since idle ones cost less than a loop's scalar end


@dataclass(frozen=True)
class Tuning:
    """The encoder's choices for one image, stored in one byte."""

    hits: bool = False  # many values equal their guide, or 0 if there is none
    coarseness: int = 0  # 0 to 3: fewer contexts, and so fewer tables
    reach: int = 0  # 0 to 3: how steep a slope may be before it counts as a jump

    def pack(self) -> int:
        return self.hits | self.coarseness << 1 | self.reach << 3

    @classmethod
    def unpack(cls, byte: int) -> Tuning:
        return cls(bool(byte & 1), byte >> 1 & 3, byte >> 3 & 3)


def tuning_for(plane: np.ndarray, context: Context) -> Tuning:
    if context.mask is None:
        return Tuning()
    live = sample_of(context.mask.ravel())
    guide = sample_of(context.guides[0].ravel()) if context.guides else 0
    errors = np.abs(sample_of(plane.ravel()) - np.where(guide == HOLE, 0, guide))[live]
    # A spike at the guide, not the middle of a smooth spread.
    hits = np.count_nonzero(errors == 0) > max(HIT_SHARE * len(errors), 3.0 * np.count_nonzero(errors == 1))
    count = np.count_nonzero(context.mask)
    coarseness = int(count < 30_000) + int(count < 6000) + int(count < 1500)
    return Tuning(bool(hits), coarseness, 0 if context.role == Role.RANGE else 1)


class Walk(NamedTuple):
    """The image model on its way through one image. Waves are (steps, lanes)."""

    live: np.ndarray
    hints: np.ndarray  # a wave for each guide, and then for each earlier plane, with the idle lanes
    guides: int
    hits: bool
    coarseness: int
    reach: np.float32
    integers: np.ndarray
    reals: np.ndarray
    hint_reals: np.ndarray


def walk_of(context: Context, tuning: Tuning) -> Walk:
    assert context.mask is not None
    require(context.shape[0] <= limits.GRID_ROWS, "an image has too many rows")
    planes = [*context.guides, *context.earlier]
    steps, lanes = wave_shape(context.shape)
    hints = np.zeros((len(planes), steps, lanes + -lanes % VECTOR), np.int32)
    hints[: len(context.guides)] = HOLE
    for plane, hint in zip(planes, hints):
        skewed(plane, hint)
    switches = (len(context.guides), tuning.hits, tuning.coarseness, np.float32(3 << tuning.reach))
    return Walk(skewed(context.mask), hints, *switches, *model.new_state(len(planes)))


@kernel
def begin_step(walk: Walk, step: int, line: np.ndarray) -> None:
    """Predict each lane. `line` holds its value, if that is known."""
    n, r, hints, mask, lanes = walk.integers, walk.reals, walk.hints, walk.live[step], len(line)
    for i in range(lanes):
        n[LIVE + i], n[VALUE + i], n[GUIDED + i] = mask[i], line[i], 0
    model.predict(hints.shape[2], n, r, walk.reach, walk.hits, walk.coarseness)
    for hint in range(len(hints)):
        now, last = hints[hint, step], hints[hint, max(step - 1, 0)]
        model.add_hint(now, last, hint < walk.guides, n, r, walk.hint_reals[hint], walk.reach)
    for hint in range(walk.guides - 1, -1, -1):
        guide = hints[hint, step]
        for i in range(lanes):
            n[GUIDED + i] = n[GUIDED + i] if guide[i] == HOLE else guide[i]


@kernel
def end_step(walk: Walk, step: int) -> None:
    lanes, rate = walk.hints.shape[2], np.float32(0.125 + 7.5 / (30 + step))
    model.learn(lanes, walk.integers, walk.reals, walk.reach, rate, walk.hits)
    for hint in range(len(walk.hints)):
        model.learn_hint(lanes, walk.reals, walk.hint_reals[hint])


@kernel
def _run(wave: np.ndarray, walk: Walk, keys: np.ndarray, source: Source) -> bool:
    """An encoder gives `keys`, and gets residuals in `wave`; a decoder gets values there. False if `source` ran dry."""
    n, r, lanes = walk.integers, walk.reals, wave.shape[1]
    for step in range(len(wave)):
        line = wave[step]
        begin_step(walk, step, line)
        if len(keys):
            model.choose_anchors(walk.hints.shape[2], n, r, walk.hits, walk.guides > 0)
            out = keys[step]
            for i in range(lanes):
                line[i], out[i] = n[RESIDUAL + i], n[ANCHORS + i]
        else:
            if not take(source, n[CONTEXT : CONTEXT + lanes], n[RESIDUAL:], n[ANCHORS:]):
                return False
            model.add_anchors(walk.hints.shape[2], n, r)
            for i in range(lanes):
                line[i] = n[VALUE + i]
        end_step(walk, step)
    return True


_NO_SOURCE = Source(*(np.empty(0, type) for type in ("i8", "i8", "u2", "u1", "u4", "u4")))


def find_residuals(wave: np.ndarray, context: Context, tuning: Tuning) -> np.ndarray:
    """Replace a wave's values by their residuals. Returns each one's context * TOKENS + anchor."""
    keys = np.empty(wave.shape, np.uint16)
    _run(wave, walk_of(context, tuning), keys, _NO_SOURCE)
    return keys


def to_symbols(plane: np.ndarray, context: Context, tuning: Tuning) -> Symbols:
    if context.mask is None:
        classes = np.zeros(plane.size, np.uint16) if context.classes is None else context.classes.astype(np.uint16)
        return symbols_of(plane.flatten(), classes * np.uint16(TOKENS))
    wave = skewed(plane)
    keys = find_residuals(wave, context, tuning)
    return symbols_of(wave.ravel(), keys.ravel())


def batch_size(context: Context) -> int:
    """How many tokens a decoder takes at once."""
    return BATCH if context.mask is None else context.shape[0]


@kernel
def _take_list(source: Source, values: np.ndarray, anchors: np.ndarray) -> bool:
    """Replace each class by its value."""
    for start in range(0, len(values), BATCH):
        batch = values[start : start + BATCH]
        if not take(source, batch, batch, anchors):
            return False
    return True


def from_tokens(source: Source, context: Context, tuning: Tuning) -> np.ndarray:
    if context.mask is None:
        plane = np.zeros(context.shape, np.int32) if context.classes is None else context.classes.astype(np.int32)
        whole = _take_list(source, plane.ravel(), np.empty(BATCH, np.int32))
    else:
        wave = np.empty(wave_shape(context.shape), np.int32)
        whole = _run(wave, walk_of(context, tuning), np.empty((0, 0), np.uint16), source)
        plane = unskewed(wave, context.shape)
    require(whole, "a plane's bytes end early")
    check_spent(source)
    return plane
