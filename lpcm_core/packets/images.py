"""Codes the image of each field, with the same coders and in the same contexts as a scan's (spec/packets.md, "Images").

A cell is of one of three kinds. It is empty if it has no return, repeated if its return is that of an earlier echo, and
otherwise fresh. A field that leads tells the kinds by masks. A field that follows it codes each kind apart, since an
intensity says little where there is no range, and nothing where the range repeats.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..contracts import HOLE, Context, Grid, Role, narrow
from ..pipeline.planes import PlaneReader, PlaneWriter
from .description import Field
from .sequences import looked_up, ranked, read_table, write_table

RANGE_STEP_M = 0.004  # a packet does not tell its unit, and a network only asks for about the right one


class _Kinds(NamedTuple):
    """Masks. None has no cell."""

    fresh: np.ndarray
    repeated: np.ndarray | None = None
    empty: np.ndarray | None = None


class _Picture(NamedTuple):
    """The cells of one kind, and what is subtracted from their values."""

    context: Context
    expected: np.ndarray | np.int32 | None = None


class _Done(NamedTuple):
    values: np.ndarray
    coded: np.ndarray  # the values, their ranks, or their quotients by the step
    kinds: _Kinds


class Images:
    """The fields of one group so far, since each may be predicted from those before it."""

    def __init__(self, shape: tuple[int, int], done: tuple[_Done, ...] = ()) -> None:
        self._shape = shape
        self._done = done

    def copy(self) -> Images:
        return Images(self._shape, self._done)

    def write(self, planes: PlaneWriter, field: Field, values: np.ndarray) -> None:
        role, coded = self._role(field), values
        if field.is_ranked:
            table, coded = ranked(values.view(np.uint32))
            write_table(planes, role, table)
        kinds = self._write_kinds(planes, values, field) if field.leads else self._followed_kinds(field)
        if field.step > 1:
            coded, remainders = np.divmod(values, np.int32(field.step))
            planes.plane(remainders, self._remainders_context(field, kinds))
        for context, expected in self._pictures(field, kinds):
            planes.plane(coded if expected is None else coded - expected, context)
        self._done += (_Done(values, coded, kinds),)

    def read(self, planes: PlaneReader, field: Field) -> np.ndarray:
        role = self._role(field)
        table = read_table(planes, role, self._shape[0] * self._shape[1]) if field.is_ranked else None
        kinds = self._read_kinds(planes, field) if field.leads else self._followed_kinds(field)
        remainders = narrow(planes.plane(self._remainders_context(field, kinds))) if field.step > 1 else None
        coded = np.zeros(self._shape, np.int32)
        for context, expected in self._pictures(field, kinds):
            coded += narrow(planes.plane(context))
            if expected is not None and context.mask is not None:
                coded += np.where(context.mask, expected, 0)
        if field.leads and kinds.repeated is not None:
            coded += self._coded_echo(field) * kinds.repeated
        values = coded if remainders is None else coded * np.int32(field.step) + remainders
        values = values if table is None else looked_up(table.astype(np.int32), coded)
        self._done += (_Done(values, coded, kinds),)
        return values

    def _role(self, field: Field) -> int:
        return Role.RANGE if field.leads else Role.FIELD + len(self._done)

    def _echo(self, field: Field) -> np.ndarray | np.int32:
        return np.int32(0) if field.echo is None else self._done[field.echo].values

    def _followed_kinds(self, field: Field) -> _Kinds:
        return _Kinds(np.ones(self._shape, bool)) if field.leader is None else self._done[field.leader].kinds

    def _write_kinds(self, planes: PlaneWriter, values: np.ndarray, field: Field) -> _Kinds:
        """Where a sensor has no second return, it gives either the first again or none. The rarer is the one listed."""
        empty = values == 0
        if field.echo is None:
            planes.mask(Role.MASK, ~empty[None])
            return _Kinds(~empty, None, empty)
        echo = self._echo(field)
        repeated, dropped = ~empty & (values == echo), empty & (echo != 0)
        fresh = ~(empty | repeated)
        lists_repeats = np.count_nonzero(repeated) < np.count_nonzero(dropped)
        planes.raw(Role.MASK, bytes([int(lists_repeats)]))
        planes.mask(Role.MASK, fresh[None])
        planes.mask(Role.MASK, (repeated if lists_repeats else dropped)[None])
        return _Kinds(fresh, repeated, empty)

    def _read_kinds(self, planes: PlaneReader, field: Field) -> _Kinds:
        lists_repeats = field.echo is not None and planes.raw(Role.MASK).count(1)
        (fresh,) = planes.mask(Role.MASK, (1, *self._shape))
        if field.echo is None:
            return _Kinds(fresh, None, ~fresh)
        (listed,) = planes.mask(Role.MASK, (1, *self._shape))
        repeated = ~fresh & (self._echo(field) != 0) & (listed if lists_repeats else ~listed)
        return _Kinds(fresh, repeated, ~(fresh | repeated))

    def _coded_echo(self, field: Field) -> np.ndarray | np.int32:
        return self._echo(field) if field.step == 1 else self._echo(field) // np.int32(field.step)

    def _remainders_context(self, field: Field, kinds: _Kinds) -> Context:
        mask = ~kinds.empty if field.leads and kinds.empty is not None else np.ones(self._shape, bool)
        return Context(Role.FIELD + len(self._done), self._shape, mask)

    def _pictures(self, field: Field, kinds: _Kinds) -> Iterator[_Picture]:
        """A leader's masks already tell the values of the cells that are not fresh."""
        role = self._role(field)
        yield self._fresh_picture(field, Context(role, self._shape, kinds.fresh))
        if kinds.repeated is not None and not field.leads:
            yield _Picture(Context(role, self._shape, kinds.repeated), self._coded_echo(field))
        if kinds.empty is not None and not field.leads:
            yield _Picture(Context(role, self._shape, kinds.empty))

    def _fresh_picture(self, field: Field, bare: Context) -> _Picture:
        assert bare.mask is not None
        leader = None if field.leader is None else self._done[field.leader]
        hint = None if field.hint is None else self._done[field.hint]
        if field.falloff and leader and hint:
            expected = fallen_off(hint.values, leader.values, field.falloff)
            return _Picture(replace(bare, guides=[np.zeros(self._shape, np.int32)]), expected)
        hinted = replace(bare, earlier=[hint.coded] if hint else [])
        if field.echo is not None:
            guide = np.where(self._echo(field) != 0, self._coded_echo(field), np.int32(HOLE))
            return _Picture(replace(hinted, guides=[guide]))
        grid = Grid(bare.mask[None], RANGE_STEP_M)
        return _Picture(replace(hinted, grid=grid, ranges=leader.coded if leader else None))


def fallen_off(reflectivities: np.ndarray, ranges: np.ndarray, factor: int) -> np.ndarray:
    """A signal's strength falls with the square of its range. Some sensors give both it and the reflectivity."""
    squares = np.maximum(ranges.view(np.uint32).astype(np.uint64) ** 2, 1)
    return ((reflectivities.view(np.uint32) * np.uint64(factor) + squares // 2) // squares).astype(np.int32)
