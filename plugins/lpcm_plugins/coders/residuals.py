"""The front end that the built-in coders share: a list or an image becomes symbols, and tokens become it again."""

from dataclasses import dataclass

import numpy as np

from lpcm_core import limits
from lpcm_core.contracts import HOLE, Context, Role
from lpcm_core.errors import require
from lpcm_core.jit import kernel
from lpcm_core.lattice import sample_of

from . import model
from .model import ANCHORS, CONTEXT, GUIDED, LIVE, RESIDUAL, VALUE
from .sources import BATCH, Source, check_spent, take
from .tokens import TOKENS, Symbols, symbols_of
from .wavefront import skewed, unskewed, wave_shape

HIT_SHARE = 0.04


@dataclass(frozen=True)
class Tuning:
    """The encoder's choices for one image, stored in one byte."""

    hits: bool = False  # many values equal their guide, or 0 if there is none
    coarseness: int = 0  # 0 to 3: fewer contexts, and so fewer tables
    reach: int = 0  # 0 to 3: how steep a slope may be before it counts as a jump

    def pack(self) -> int:
        return self.hits | self.coarseness << 1 | self.reach << 3

    @classmethod
    def unpack(cls, byte: int) -> "Tuning":
        return cls(bool(byte & 1), byte >> 1 & 3, byte >> 3 & 3)


def tuning_for(plane: np.ndarray, context: Context) -> Tuning:
    if context.mask is None:
        return Tuning()
    live = sample_of(context.mask.ravel())
    guide = sample_of(context.guides[0].ravel()) if context.guides else 0
    errors = np.abs(sample_of(plane.ravel()) - np.where(guide == HOLE, 0, guide))[live]
    # A spike at the guide, not the middle of a smooth spread.
    hits = np.count_nonzero(errors == 0) > max(HIT_SHARE * len(errors), 3 * np.count_nonzero(errors == 1))
    count = np.count_nonzero(context.mask)
    coarseness = int(count < 30_000) + int(count < 6000) + int(count < 1500)
    return Tuning(bool(hits), coarseness, 0 if context.role == Role.RANGE else 1)


@kernel
def _run(
    wave: np.ndarray,
    live: np.ndarray,
    hints: np.ndarray,
    guides: int,
    tuning: tuple[bool, int, int],
    state: tuple[np.ndarray, np.ndarray, np.ndarray],
    keys: np.ndarray,
    source: Source,
) -> bool:
    """Walk a (steps, lanes) wave. An encoder gives `keys`, and gets residuals in `wave`; a decoder gets values there.

    `hints` is (guides and then earlier planes, steps, lanes). Returns False if the source ran dry.
    """
    n, r, h = state
    hits, coarseness, lanes = tuning[0], tuning[1], wave.shape[1]
    reach = np.float32(3 * (1 << tuning[2]))
    for step in range(len(wave)):
        line, mask = wave[step], live[step]
        for i in range(lanes):
            n[LIVE + i], n[VALUE + i], n[GUIDED + i] = mask[i], line[i], 0
        model.predict(lanes, n, r, reach, hits, coarseness)
        for hint in range(len(hints)):
            model.add_hint(hints[hint, step], hints[hint, max(step - 1, 0)], hint < guides, n, r, h[hint], reach)
        for hint in range(guides - 1, -1, -1):
            guide = hints[hint, step]
            for i in range(lanes):
                n[GUIDED + i] = n[GUIDED + i] if guide[i] == HOLE else guide[i]
        if len(keys):
            model.choose_anchors(lanes, n, r, hits, guides > 0)
            out = keys[step]
            for i in range(lanes):
                line[i], out[i] = n[RESIDUAL + i], n[ANCHORS + i]
        else:
            if not take(source, n[CONTEXT : CONTEXT + lanes], n[RESIDUAL:], n[ANCHORS:]):
                return False
            model.add_anchors(lanes, n, r)
            for i in range(lanes):
                line[i] = n[VALUE + i]
        rate = np.float32(0.125 + 7.5 / (30 + step))
        model.learn(lanes, n, r, reach, rate, hits)
        for hint in range(len(hints)):
            model.learn_hint(lanes, r, h[hint])
    return True


def _walk(wave: np.ndarray, context: Context, tuning: Tuning, keys: np.ndarray, source: Source) -> bool:
    assert context.mask is not None
    require(context.shape[0] <= limits.GRID_ROWS, "an image has too many rows")
    planes = [*context.guides, *context.earlier]
    hints = np.zeros((len(planes), *wave.shape), np.int32)
    hints[: len(context.guides)] = HOLE
    for plane, hint in zip(planes, hints):
        skewed(plane, hint)
    switches = (tuning.hits, tuning.coarseness, tuning.reach)
    return _run(
        wave, skewed(context.mask), hints, len(context.guides), switches, model.new_state(len(planes)), keys, source
    )


_NO_SOURCE = Source(*(np.empty(0, type) for type in ("i8", "i8", "u2", "u1", "u4", "u4")))


def to_symbols(plane: np.ndarray, context: Context, tuning: Tuning) -> Symbols:
    if context.mask is None:
        classes = np.zeros(plane.size, np.uint16) if context.classes is None else context.classes.astype(np.uint16)
        return symbols_of(plane.flatten(), classes * np.uint16(TOKENS))
    wave = skewed(plane)
    keys = np.empty(wave.shape, np.uint16)
    _walk(wave, context, tuning, keys, _NO_SOURCE)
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
        whole = _walk(wave, context, tuning, np.empty((0, 0), np.uint16), source)
        plane = unskewed(wave, context.shape)
    require(whole, "a plane's bytes end early")
    check_spent(source)
    return plane
