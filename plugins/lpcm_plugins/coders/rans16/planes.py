"""A narrow plane to bytes, and back (spec/rans16.md, "A plane").

The low 16 bits of every value go through the filter and the states. The few values that need more are listed.
"""

import math

import numpy as np

from lpcm_core.contracts import Context
from lpcm_core.errors import require
from lpcm_core.kit import limits
from lpcm_core.kit.jit import kernel
from lpcm_core.kit.vectors import (
    LANES,
    SHORT_LANES,
    aligned_zeros,
    bits_of,
    count_of,
    lane_numbers,
    load_tail,
    packed,
    store,
)
from lpcm_core.kit.wire import Cursor, Packer
from lpcm_core.kit.workspace import per_thread

from ..image.residuals import classes_of
from ..image.wavefront import skewed, unskew, wave_shape
from ..rans.coder import Rans
from ..rans.states import LOWEST_STATE, STATE, WORD
from ..rans.tables import own_tables, read_tables, write_tables
from . import filter, passes
from .head import Head
from .passes import Stream, Waves
from .states import SLOTS, fill_slots, push_all
from .tokens import ALPHABET, CONTEXTS, KEYS

_STEP_OF_WORDS = bytes(WORD.itemsize * (2 * limits.GRID_ROWS + LANES))  # a decoder may read so far before it checks
_NO_MASK = np.empty(0, bool)
_LISTS = Rans()


@per_thread
def _filter_state() -> np.ndarray:
    return aligned_zeros(filter.VARIABLES * filter.STRIDE, np.int16)


@per_thread
def _tallies() -> np.ndarray:
    return aligned_zeros(passes.TALLIES * KEYS, np.uint32)


@per_thread
def _decoder_room() -> tuple[np.ndarray, np.ndarray]:
    """The slots, and room for what two steps find."""
    return aligned_zeros(SLOTS, np.uint32), aligned_zeros(2 * limits.GRID_ROWS, np.int16)


def encode_narrow(plane: np.ndarray, context: Context, head: Head) -> bytes:
    if context.mask is None:
        numbers, keys = np.empty((2, -(-len(plane) // head.states), head.states), np.uint16)
        passes.encode_list(plane, classes_of(context), numbers, keys)
    else:
        waves = _waves(context)
        skewed(plane, 0, waves.values)
        numbers, keys = waves.values.view(np.uint16), np.empty(waves.values.shape, np.uint16)
        passes.encode_wave(waves, head, _filter_state(), keys)

    tables = own_tables()
    passes.count_keys(keys.ravel(), _tallies(), tables.entries)
    stored = write_tables(tables, ALPHABET, CONTEXTS)

    states, words = np.empty(head.states, STATE), np.empty(2 * keys.size + LANES, WORD)
    first_word = push_all(keys, numbers, tables.entries, states, words)
    start = head.pack().blob(_wide_values(plane, context, head)).blob(stored)
    return b"".join([start, states.data, words[first_word:].data])


def decode_narrow(data: bytes, context: Context) -> np.ndarray:
    cursor = Cursor(data)
    head = Head.unpack(cursor)
    wide_values = cursor.blob()
    slots, found = _decoder_room()
    fill_slots(read_tables(cursor.blob(), ALPHABET, CONTEXTS), CONTEXTS, slots)

    states = np.frombuffer(cursor.take(STATE.itemsize * head.states), STATE).copy()
    words = cursor.rest()
    require(min(states.tolist()) >= LOWEST_STATE and len(words) % WORD.itemsize == 0, "a rANS stream is broken")
    stream = Stream(states, slots, np.frombuffer(words + _STEP_OF_WORDS, WORD), len(words) // WORD.itemsize)

    plane = np.empty(context.shape, np.int32)
    if context.mask is None:
        require(head.is_signed, "a narrow list is not signed")
        words_read = passes.decode_list(plane, classes_of(context), stream)
    else:
        waves = _waves(context)
        words_read = passes.decode_wave(waves, head, _filter_state(), stream, found)
        unskew(waves.values if head.is_signed else waves.values.view(np.uint16), plane)
    require(words_read <= stream.word_count, "a plane's bytes end early")
    is_spent = words_read == stream.word_count and max(states.tolist()) == LOWEST_STATE
    require(is_spent, "a plane's bytes do not end with its values")

    if wide_values:
        _add_wide_values(wide_values, plane, context)
    return plane


def _waves(context: Context) -> Waves:
    """With room for the values. A guide's HOLE has no low bits, so it guides to 0."""
    assert context.mask is not None
    require(context.shape[0] <= limits.GRID_ROWS, "an image has too many rows")
    shape = wave_shape(context.shape, SHORT_LANES)
    guide = np.zeros((1, shape[1]), np.int16)
    if context.guides:
        guide = skewed(context.guides[0], 0, np.empty(shape, np.int16))
    return Waves(np.empty(shape, np.int16), skewed(context.mask, 0, np.empty(shape, bool)), guide)


def _wide_values(plane: np.ndarray, context: Context, head: Head) -> bytes:
    """Their count, and one list of the gaps between their flat cells and of their high bits.

    Empty if there are none.
    """
    values = plane.ravel()
    room = np.empty(len(values) + LANES, np.int32)
    cells = room[: _list_wide_values(values, head.least, room)]
    if context.mask is not None and len(cells):
        cells = cells[context.mask.take(cells)]
    if not len(cells):
        return b""
    listed = np.concatenate([cells, (values.take(cells) - head.least) >> 16])
    listed[1 : len(cells)] -= cells[:-1] + 1
    return bytes(Packer().count(len(cells))) + _LISTS.encode(listed, wide_context(context, len(cells)))


def _add_wide_values(data: bytes, plane: np.ndarray, context: Context) -> None:
    cursor = Cursor(data)
    count = cursor.count(math.prod(context.shape))
    require(count, "a plane lists no wide value")
    gaps, highs = _LISTS.decode(cursor.rest(), wide_context(context, count)).reshape(2, count)
    cells = np.cumsum(gaps + np.int64(1)) - 1
    require(gaps.min() >= 0 and cells[-1] < plane.size, "a wide value is out of place")
    plane.ravel()[cells] += highs << 16


def wide_context(context: Context, count: int) -> Context:
    return Context(context.role, (2 * count,), classes=np.arange(2, dtype=np.uint8).repeat(count))


@kernel
def _list_wide_values(values: np.ndarray, least: int, cells: np.ndarray) -> int:
    """List the flat values, in the mask or not, that lie outside the 2^16 from `least` on. Returns their count."""
    count = 0
    for i in range(0, len(values), LANES):
        is_wide = (load_tail(values, i) - least) >> 16 != 0
        if bits_of(is_wide):
            store(cells, count, packed(lane_numbers() + i, is_wide))
            count += count_of(is_wide)
    return count
