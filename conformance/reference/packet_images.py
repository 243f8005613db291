"""packets.md, "Images": the values of each field. Every array here has the image's shape."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .arithmetic import HOLE, Array, i32, require, whole
from .packet_descriptions import Field
from .packet_sequences import table
from .planes import FIELD, MASK, RANGE, Flags, Grid, Part, Picture

GRID_STEP_M = 0.004


class Kinds(NamedTuple):
    fresh: Array
    repeated: Array
    empty: Array


class Image(NamedTuple):
    field: Field
    kinds: Kinds
    coded: Array
    values: Array


def fallen_off(hints: Array, ranges: Array, falloff: int) -> Array:
    """Step 4, the first row, in integers that have no limit."""
    h, r = (hints % 2**32).astype(object), (ranges % 2**32).astype(object)
    q = np.maximum(r**2, 1)
    return whole(i32((h * falloff + q // 2) // q))


class Images:
    """The images of a group's fields, read in their order."""

    def __init__(self, streams: Part, shape: tuple[int, ...]) -> None:
        self.streams, self.shape = streams, shape
        self.zeros, self.all = np.zeros(shape, np.int64), np.ones(shape, bool)
        self.earlier: list[Image] = []

    def picture(
        self,
        role: int,
        mask: Array,
        guides: Sequence[Array] = (),
        earlier: Sequence[Array] = (),
        grid: Grid | None = None,
    ) -> Array:
        return self.streams.plane(role, Picture(mask, role, guides, earlier, grid), narrow=True)

    def marks(self) -> Array:
        return self.streams.plane(MASK, Flags(self.all)) != 0

    def read_kinds(self, field: Field, leader: Image | None, echo: Image | None) -> Kinds:
        """Step 2."""
        if leader:
            return leader.kinds
        fresh, repeated = self.all, ~self.all
        if field.leads and echo:
            lists_repeats = self.streams.stream(MASK).count(1)
            fresh, listed = self.marks(), self.marks()
            repeated = ~fresh & (echo.values != 0) & (listed == lists_repeats)
        elif field.leads:
            fresh = self.marks()
        return Kinds(fresh, repeated, ~fresh & ~repeated)

    def read(self, field: Field) -> Array:
        """The next field's `values`."""
        leader, echo, hint = (None if j is None else self.earlier[j] for j in (field.leader, field.echo, field.hint))
        own_role = FIELD + len(self.earlier)
        role = RANGE if field.leads else own_role

        # Steps 1 to 3
        entries = table(self.streams, role, self.all.size) if field.ranked else []
        fresh, repeated, empty = kinds = self.read_kinds(field, leader, echo)
        remainders = self.zeros
        if field.step != 1:
            remainders = self.picture(own_role, ~empty if field.leads else self.all)

        # Step 4
        before = echo.values // field.step if echo else self.zeros
        hints = [hint.coded] if hint else []
        if field.falloff:
            assert leader and hint
            coded = self.picture(role, fresh, [self.zeros]) + fallen_off(hint.values, leader.values, field.falloff)
        elif echo:
            coded = self.picture(role, fresh, [np.where(echo.values == 0, HOLE, before)], hints)
        else:
            coded = self.picture(role, fresh, [], hints, Grid(fresh, GRID_STEP_M, leader.coded if leader else None))

        # Step 5
        if field.leads:
            coded = np.where(repeated, before, coded)
        if leader and leader.field.echo is not None:
            coded = np.where(repeated, before + self.picture(role, repeated), coded)
        if leader:
            coded = np.where(empty, self.picture(role, empty), coded)
        coded = i32(coded)

        # Step 6
        if field.ranked:
            require(coded.min() >= 0 and coded.max() < len(entries), "a field's rank lies outside its table")
            values = np.array([i32(entry) for entry in entries])[coded]
        else:
            values = i32(coded * field.step + remainders)
        self.earlier.append(Image(field, kinds, coded, values))
        return values
