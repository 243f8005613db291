"""The NLMS filter on its way through one image: what begins and ends each step, whichever way it is coded."""

from typing import NamedTuple

import numpy as np

from lpcm_core.contracts import HOLE, Context
from lpcm_core.errors import require
from lpcm_core.kit import limits
from lpcm_core.kit.jit import f32, i32, inline
from lpcm_core.kit.vectors import LANES, Vector, aligned_zeros, bits_of, load, spread, store, where
from lpcm_core.kit.workspace import per_thread

from . import nlms
from .nlms import GUIDED, HINT_VARIABLES, STRIDE
from .tuning import Tuning
from .wavefront import skewed

LAST_RATE, EXTRA_RATE, SETTLING_STEPS = 0.125, 7.5, 30  # learning starts fast, since the weights start from nothing


class Walk(NamedTuple):
    live: np.ndarray  # (steps, lanes) bool
    hints: np.ndarray  # (hints, steps, lanes) int32: the guides, and then the earlier planes
    guides: int  # how many of the hints
    hits: bool
    coarseness: int
    reach: int  # in typical errors
    int_state: np.ndarray
    float_state: np.ndarray
    hint_states: np.ndarray


@per_thread
def _states() -> tuple[np.ndarray, np.ndarray]:
    int_state = aligned_zeros(nlms.INT_VARIABLES * STRIDE, np.int32)
    return int_state, aligned_zeros(nlms.FLOAT_VARIABLES * STRIDE, np.float32)


def walk_of(context: Context, tuning: Tuning) -> Walk:
    """A thread has one walk at a time."""
    assert context.mask is not None
    require(context.shape[0] <= limits.GRID_ROWS, "an image has too many rows")
    live = skewed(context.mask)
    planes, guides = [*context.guides, *context.earlier], len(context.guides)
    hints = np.empty((len(planes), *live.shape), np.int32)
    for index, plane in enumerate(planes):
        skewed(plane.astype(np.int32, copy=False), HOLE if index < guides else 0, hints[index])
    hint_states = np.empty((len(planes), HINT_VARIABLES * STRIDE), np.float32)
    return Walk(live, hints, guides, tuning.hits, tuning.coarseness, 3 << tuning.reach, *_states(), hint_states)


@inline
def start(walk: Walk) -> None:
    for i in range(0, walk.live.shape[1], LANES):
        nlms.start(i, walk.int_state, walk.float_state, walk.hint_states)


@inline
def is_live(walk: Walk, step: int, i: int) -> Vector:
    return load(walk.live, step * walk.live.shape[1] + i)


@inline
def steps_without_values(walk: Walk, step: int, before: int) -> int:
    """How many steps in a row have no value, up to this one. Beyond MEMORY_STEPS, such a step can be passed over."""
    if len(walk.hints) > walk.guides:  # an earlier plane's mean slope goes on fading
        return 0
    for i in range(0, walk.live.shape[1], LANES):
        if bits_of(is_live(walk, step, i)):
            return 0
    return before + 1


@inline
def predict(walk: Walk, step: int) -> None:
    """Find each lane's weighted sum, from its neighbours and the hints."""
    int_state, float_state, hints, reach = walk.int_state, walk.float_state, walk.hints, f32(walk.reach)
    steps, lanes = walk.live.shape
    for i in range(0, lanes, LANES):
        nlms.predict(i, int_state, float_state, reach)

    for hint in range(len(hints)):
        state = walk.hint_states[hint]
        at, last_at = (hint * steps + step) * lanes, (hint * steps + max(step - 1, 0)) * lanes
        for i in range(0, lanes, LANES):
            now, last = load(hints, at + i), load(hints, last_at + i)
            if hint < walk.guides:
                nlms.add_guide(i, now, last, int_state, float_state, state, reach)
            else:
                nlms.add_earlier(i, now, last, is_live(walk, step, i), int_state, float_state, state)

    for i in range(0, lanes if walk.guides else 0, LANES):
        guided = spread(i32(0))
        for hint in range(walk.guides - 1, -1, -1):  # backwards, so that the first guide with a value is left
            guide = load(hints, (hint * steps + step) * lanes + i)
            guided = where(guide == HOLE, guided, guide)
        store(int_state, GUIDED + i, guided)


@inline
def learn(walk: Walk, step: int, values: np.ndarray) -> None:
    """Let each lane learn from its value, in a (steps, lanes) wave."""
    int_state, float_state, lanes = walk.int_state, walk.float_state, walk.live.shape[1]
    rate = f32(LAST_RATE + EXTRA_RATE / (SETTLING_STEPS + step))
    for i in range(0, lanes, LANES):
        value, predicted = load(values, step * lanes + i), nlms.prediction(i, int_state, float_state)
        nlms.learn(
            i, value, predicted, is_live(walk, step, i), int_state, float_state, f32(walk.reach), rate, walk.hits
        )
    for hint in range(len(walk.hints)):
        for i in range(0, lanes, LANES):
            nlms.learn_hint(i, float_state, walk.hint_states[hint])
