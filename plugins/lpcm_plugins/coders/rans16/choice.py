"""Decides from a sample whether a plane is narrow, and how it is predicted."""

from typing import NamedTuple

import numpy as np

from lpcm_core.contracts import Context
from lpcm_core.kit.jit import i64, inline, kernel

from ..image.tuning import NO_GUIDE, guide_at, has_hits
from .head import Head

FEWEST_VALUES = 4096  # of an image: with fewer, the states cost more bytes than the time is worth
FEWEST_LISTED = 8192  # likewise, of a list
SAMPLE = 1536  # cells
WIDE_SHARE = 0.02  # of the values, that may need more than 16 bits
STEEP, STEEP_SHARE = 128, 0.4  # the filter follows errors of about this size at most
COARSER_BELOW = 10_000  # values: fewer do not pay for every context's table
STATE_BITS = 100_000  # of a plane, that pay for its first doubling of the states


class _Sample(NamedTuple):
    """Counts and sums over some of the values."""

    values: int
    negative: int
    beyond_signed: int  # of 16 bits
    beyond_unsigned: int
    hits: int  # on the guide
    near_misses: int
    steep: int  # far from the value before
    bits_from_left: int
    bits_from_guide: int
    bits_of_hits: int  # among those from the left


_NO_MASK = np.empty(0, bool)


def choose_head(plane: np.ndarray, context: Context) -> Head | None:
    """None if the plane is better left to the NLMS filter."""
    is_list = context.mask is None
    count = plane.size if context.mask is None else int(np.count_nonzero(context.mask))
    if count < (FEWEST_LISTED if is_list else FEWEST_VALUES) or (context.guides and context.grid):
        return None  # the guides of a grid's ranges are predictors', which need weights of their own
    mask = _NO_MASK if context.mask is None else context.mask.ravel()
    guide = context.guides[0].ravel() if context.guides else NO_GUIDE
    sample = _Sample(*_sampled(plane.ravel(), mask, guide, plane.size // SAMPLE | 1))

    is_signed = sample.beyond_signed < sample.beyond_unsigned or is_list or bool(sample.negative)
    is_wide = (sample.beyond_signed if is_signed else sample.beyond_unsigned) > WIDE_SHARE * sample.values
    if is_wide or not sample.values:
        return None
    if is_list:
        return Head(is_signed, False, False, 0, _state_doublings(count, sample.bits_from_guide / sample.values))

    hits = has_hits(sample.values, sample.hits, sample.near_misses)
    bits_from_left = sample.bits_from_left - (sample.bits_of_hits if hits else 0)  # a hit is free either way
    is_centred = bool(context.guides) and sample.bits_from_guide <= bits_from_left
    if not is_centred and (context.earlier or sample.steep > STEEP_SHARE * sample.values):
        return None
    coarseness = int(count < COARSER_BELOW)
    bits = (sample.bits_from_guide if is_centred else bits_from_left) / sample.values
    return Head(is_signed, hits, is_centred, coarseness, _state_doublings(count, bits))


def _state_doublings(count: int, bits: float) -> int:
    """More states run faster, since they do not wait for each other. Each costs about three bytes."""
    return int(count * bits > STATE_BITS) + int(count * bits > 3 * STATE_BITS)


@inline
def _bits(difference: int) -> int:
    """About what a difference takes: its length in binary."""
    return max(i64(np.float64(abs(difference)).view(np.int64) >> 52) - 1022, 0)


@kernel
def _sampled(values: np.ndarray, mask: np.ndarray, guide: np.ndarray, stride: int) -> tuple[int, ...]:
    """The fields of `_Sample`, from flat planes. The mask and the guide may be empty."""
    count = negative = beyond_signed = beyond_unsigned = hits = near_misses = steep = from_left = from_guide = (
        of_hits
    ) = 0
    for i in range(1, len(values), stride):
        if len(mask) and not mask[i]:
            continue
        value = i64(values[i])
        off_guide = value - guide_at(guide, i)
        off_left = value - values[i - 1] if not len(mask) or mask[i - 1] else 1
        count += 1
        negative += value < 0
        beyond_signed += not -(1 << 15) <= value < 1 << 15
        beyond_unsigned += not 0 <= value < 1 << 16
        hits += off_guide == 0
        near_misses += abs(off_guide) == 1
        steep += abs(off_left) > STEEP
        from_left += _bits(off_left)
        from_guide += _bits(off_guide)
        of_hits += 0 if off_guide else _bits(off_left)
    return count, negative, beyond_signed, beyond_unsigned, hits, near_misses, steep, from_left, from_guide, of_hits
