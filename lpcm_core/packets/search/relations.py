"""Finds what each field is best coded with: its own mask or another's, an echo, a hint, ranks.

The widest fields go first, since those are ranges and the others depend on them. Each choice is tried in its turn.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ...kit.lattice import sample_of
from ..arranging import image_of
from ..description import LARGEST_FALLOFF, Cells, Field
from ..images import Images
from .trials import Sample

ECHO_SHARE = 0.02  # of a field's values, that must equal another's
HINT_GAIN = 0.985  # a hint takes the slower filter, so it must pay
LEAST_RANGE_BITS = 12  # flags above a range lie at least so high
MOST_HINTS = 4
LARGEST_TRIED_STEP, OFF_LATTICE_SHARE = 32, 0.03
STEADY_RATIO = 0.2  # between its quartiles, as a share of its median


def with_relations(sample: Sample, cells: Cells) -> Cells:
    bare = [Field(each.offset, each.width, each.is_big_endian) for each in cells.fields]
    fields = [part for field in bare for part in _without_flags(sample, cells, field)]
    values = {field: image_of(sample.packets, cells, field) for field in fields}
    fields.sort(key=lambda field: -_size_class(values[field]))

    images = sample.images(cells)
    chosen: list[Field] = []
    for index, field in enumerate(fields):
        earlier = [values[other] for other in fields[:index]]
        chosen.append(_best_way(sample, cells, field, _Earlier(chosen, earlier, images), values[field]))
        sample.field_cost(cells, chosen[-1], images)
    return replace(cells, fields=tuple(chosen))


def _size_class(values: np.ndarray) -> int:
    """Alike for two echoes, so that the first stays first."""
    return (int(np.ptp(values.view(np.uint32))).bit_length() > 8) + bool(np.ptp(values.view(np.uint32)))


def _without_flags(sample: Sample, cells: Cells, field: Field) -> list[Field]:
    """A range's bits are ever rarer towards the top. One that is commoner than the bit below it starts some flags."""
    values = image_of(sample.packets, cells, field)
    uses = [np.count_nonzero(values >> bit & 1) for bit in range(field.bits)]
    ways = [[field]]
    for bit in range(LEAST_RANGE_BITS, field.bits):
        if uses[bit] > uses[bit - 1]:
            ways.append([replace(field, high_bits=field.bits - bit), replace(field, low_bits=bit)])
    if len(ways) == 1:
        return [field]

    def cost(way: list[Field]) -> int:
        return sample.cells_cost(replace(cells, fields=tuple(replace(each, leads=True) for each in way)))

    return min(ways, key=cost)


class _Earlier:
    def __init__(self, fields: list[Field], values: list[np.ndarray], images: Images) -> None:
        self.fields, self.values, self.images = fields, values, images

    def leaders(self) -> list[int]:
        return [index for index, field in enumerate(self.fields) if field.leads][:MOST_HINTS]

    def echo_of(self, values: np.ndarray, bits: int) -> int | None:
        """The field that these values repeat most often; or if none, the last one of their size."""
        alike = [index for index, field in enumerate(self.fields) if field.bits == bits]
        repeats = {index: np.count_nonzero((values == self.values[index]) & (values != 0)) for index in alike}
        best = max(repeats, key=repeats.__getitem__, default=None)
        is_echo = best is not None and repeats[best] > ECHO_SHARE * np.count_nonzero(values)
        return best if is_echo else next(reversed(alike), None)

    def hints(self) -> list[int]:
        return [index for index, values in enumerate(self.values) if np.ptp(values)][-MOST_HINTS:]


def _best_way(sample: Sample, cells: Cells, field: Field, earlier: _Earlier, values: np.ndarray) -> Field:
    def cost(way: Field) -> float:
        return sample.field_cost(cells, way, earlier.images.copy()) / (1 if way.hint is None else HINT_GAIN)

    if not np.ptp(values):
        return field
    best = min(_maskings(field, earlier, values), key=cost)
    scalings = [replace(best, step=_step_of(values))] + [replace(best, is_ranked=True)] * (best.echo is None)
    best = min(dict.fromkeys([best, *scalings]), key=cost)
    hinted = [replace(best, hint=hint) for hint in earlier.hints()]
    return min([best, *hinted, *_falloffs(field, earlier, values)], key=cost)


def _step_of(values: np.ndarray) -> int:
    """The largest that divides nearly every change along a row."""
    changes = np.diff(values)[(values[:, 1:] != 0) & (values[:, :-1] != 0)]
    changes = sample_of(changes[changes != 0])
    steps = np.arange(1, LARGEST_TRIED_STEP + 1, dtype=np.int32)
    holds = np.count_nonzero(changes % steps[:, None], axis=1) <= OFF_LATTICE_SHARE * len(changes)
    return int(steps[holds].max()) if len(changes) else 1


def _falloffs(field: Field, earlier: _Earlier, values: np.ndarray) -> Iterator[Field]:
    """As each earlier field over the square of the first, if the ratio to that is much the same everywhere."""
    for hint in earlier.hints() if earlier.fields and earlier.fields[0].leads else ():
        ranges, others = earlier.values[0], earlier.values[hint]
        known = (ranges > 0) & (others > 0)
        if not known.any():
            continue
        ratios = values[known] * ranges[known].astype(float) ** 2 / others[known]
        low, middle, high = np.quantile(ratios, [0.25, 0.5, 0.75])
        if 1 <= middle <= LARGEST_FALLOFF and high - low < STEADY_RATIO * middle:
            yield replace(field, leader=0, hint=hint, falloff=round(middle))


def _maskings(field: Field, earlier: _Earlier, values: np.ndarray) -> Iterator[Field]:
    for echo in dict.fromkeys([None, earlier.echo_of(values, field.bits)]):
        way = partial(replace, field, echo=echo)
        yield from (way(leads=True), way(), *(way(leader=leader) for leader in earlier.leaders()))
