"""The streams of one part: planes of integers in, bytes out, through the frame's coder (spec/frames.md, "Planes").

A layout, the corrections and the fields all write here. An image is cut into its layers, and each becomes one stream.
A plane that is constant or tiny is written out, so a coder only ever sees one that is worth its tables.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import pairwise

import numpy as np

from ..container.streams import Stream
from ..contracts import HOLE, Coder, Context, Grid, Placement, Role, narrow
from ..errors import require
from ..kit.jit import kernel
from ..kit.vectors import LANES, bits_of, count_of, lane_numbers, load_tail, packed, store_tail, where
from ..kit.wire import Cursor, Packer
from .guides import NO_PREDICTION, Prediction

PLAIN_VALUES = 24  # so few values cost less written out than a coder's tables do
SPARSE_VALUES, SPARSE_CELLS = 64, 512  # and so many, among so many cells for each, are not worth a pass over those
STREAM_OVERHEAD = 2  # bytes for a stream's role and size, at the least
XOR_FLAG, NO_FLAG = b"\1", b""
_EVERY_CELL = np.empty(0, bool)

type PlaneWatcher = Callable[[np.ndarray, Context], None]


class Mode(IntEnum):
    """The first byte of a plane's stream. An empty stream is a plane of zeros."""

    CONSTANT = 0
    PLAIN = 1
    CODED = 2
    WIDE = 3  # the next two streams hold the low and the high 32 bits


@dataclass(frozen=True, eq=False)
class _Image:
    """What both sides know of a (layers, rows, columns) image."""

    role: int
    mask: np.ndarray
    guides: Sequence[np.ndarray] = ()  # of the first layer, as are the grid and the ranges
    earlier: Sequence[np.ndarray] = ()
    grid: Grid | None = None
    ranges: np.ndarray | None = None

    @classmethod
    def plain(cls, role: int, mask: np.ndarray, earlier: Sequence[np.ndarray], centred: bool) -> _Image:
        guides = [np.zeros(mask.shape[1:], np.int32)] if centred else []
        return cls(role, mask, guides, earlier)

    @classmethod
    def of_field(cls, role: int, mask: np.ndarray, earlier: Sequence[np.ndarray], on: Placement) -> _Image:
        return cls(role, mask, earlier=earlier, grid=on.grid, ranges=on.ranges[0])

    def context(self, layer: int, layers: Sequence[np.ndarray] | np.ndarray) -> Context:
        """For one layer, given those below it. A later echo is guided by the echo before, not by the predictors."""
        shape, mask = self.mask.shape[1:], self.mask[layer]
        earlier = [plane[layer] for plane in self.earlier]
        if layer == 0:
            return Context(self.role, shape, mask, self.guides, earlier, grid=self.grid, ranges=self.ranges)
        guide = layers[layer - 1].astype(np.int32, order="C")
        _fill_outside(self.mask[layer - 1].ravel(), HOLE, guide.ravel())
        return Context(self.role, shape, mask, (guide,), earlier)


class PlaneWriter:
    """Collects a part's streams. It is the `PlaneSink` of the contracts, which describe its methods."""

    def __init__(self, coder: Coder, prediction: Prediction = NO_PREDICTION) -> None:
        self.streams: list[Stream] = []
        self._coder = coder
        self._prediction = prediction

    def trial(self) -> PlaneWriter:
        return PlaneWriter(self._coder)

    @property
    def size(self) -> int:
        return sum(len(stream.data) + STREAM_OVERHEAD for stream in self.streams)

    def raw(self, role: int, data: bytes | bytearray) -> None:
        self.streams.append(Stream(role, bytes(data)))

    def list(self, role: int, values: np.ndarray, classes: np.ndarray | None = None) -> None:
        self.plane(values, Context(role, values.shape, classes=classes))

    def mask(self, role: int, mask: np.ndarray) -> None:
        """Write a (layers, rows, columns) bool mask, one layer for each echo.

        Some sensors fill nearly the same cells with each echo. So a later layer is stored as its XOR with the one
        below, if that sets fewer cells.
        """
        self._mask_layer(role, mask[0])
        for below, layer in pairwise(mask):
            changes = layer ^ below
            use_xor = np.count_nonzero(changes) < np.count_nonzero(layer)
            self.raw(role, XOR_FLAG if use_xor else NO_FLAG)
            self._mask_layer(role, changes if use_xor else layer)

    def image(
        self, role: int, plane: np.ndarray, mask: np.ndarray, earlier: Sequence[np.ndarray] = (), centred: bool = False
    ) -> None:
        self._layers(plane, _Image.plain(role, mask, earlier, centred))

    def field(
        self, role: int, plane: np.ndarray, mask: np.ndarray, earlier: Sequence[np.ndarray], on: Placement
    ) -> None:
        """An image of a field, whose coder also sees the ranges."""
        self._layers(plane, _Image.of_field(role, mask, earlier, on))

    def ranges(self, plane: np.ndarray, grid: Grid) -> None:
        guides = self._prediction.write(self, grid, plane[0])
        self._layers(plane, _Image(Role.RANGE, grid.mask, guides, grid=grid))

    def _mask_layer(self, role: int, flags: np.ndarray) -> None:
        self.plane(flags.astype(np.int32), Context(role, flags.shape))

    def _layers(self, plane: np.ndarray, image: _Image) -> None:
        for layer, values in enumerate(plane):
            self.plane(values, image.context(layer, plane))

    def plane(self, values: np.ndarray, context: Context) -> None:
        """Coders take 32 bits, so a plane that needs 64 is written as two."""
        low = _plain_array(values.astype(np.int32, copy=False))
        high = (values - low) >> 32 if values.itemsize == 8 else None
        if high is None or not high.any():
            self.raw(context.role, self._encoded(low, context))
            return
        self.raw(context.role, bytes([Mode.WIDE]))
        self.raw(context.role, self._encoded(low, context))
        self.raw(context.role, self._encoded(high.astype(np.int32), replace(context, guides=())))

    def _encoded(self, plane: np.ndarray, context: Context) -> bytes | bytearray:
        values, mask = plane.ravel(), _EVERY_CELL if context.mask is None else context.mask.ravel()
        first, is_constant, is_tiny = _survey(values, mask)
        if is_constant:
            return Packer([Mode.CONSTANT]).integers([first]) if first else b""
        if is_tiny:
            return Packer([Mode.PLAIN]).integers((values[mask] if len(mask) else values).tolist())
        return bytes([Mode.CODED]) + self._coder.encode(plane, context)


class PlaneReader:
    """Mirrors `PlaneWriter`, as the `PlaneSource` of the contracts. `watch` sees each plane as it is decoded."""

    def __init__(
        self,
        streams: Sequence[Stream],
        coder: Coder,
        prediction: Prediction = NO_PREDICTION,
        watch: PlaneWatcher | None = None,
    ) -> None:
        self._waiting: dict[int, list[bytes]] = {}  # by role, with the next one last
        for stream in reversed(streams):
            self._waiting.setdefault(stream.role, []).append(stream.data)
        self._coder = coder
        self._prediction = prediction
        self._watch = watch

    def has(self, role: int) -> bool:
        return bool(self._waiting.get(role))

    def raw(self, role: int) -> Cursor:
        require(self.has(role), "a stream is missing")
        return Cursor(self._waiting[role].pop())

    def list(self, role: int, size: int, classes: np.ndarray | None = None) -> np.ndarray:
        return self.plane(Context(role, (size,), classes=classes))

    def mask(self, role: int, shape: tuple[int, ...]) -> np.ndarray:
        mask = np.empty(shape, bool)
        self._mask_layer(role, mask[0])
        for below, layer in pairwise(mask):
            use_xor = bool(self.raw(role))
            self._mask_layer(role, layer)
            if use_xor:
                layer ^= below
        return mask

    def image(
        self, role: int, mask: np.ndarray, earlier: Sequence[np.ndarray] = (), centred: bool = False
    ) -> np.ndarray:
        return self._layers(_Image.plain(role, mask, earlier, centred))

    def field(self, role: int, mask: np.ndarray, earlier: Sequence[np.ndarray], on: Placement) -> np.ndarray:
        return self._layers(_Image.of_field(role, mask, earlier, on))

    def ranges(self, grid: Grid) -> np.ndarray:
        guides = self._prediction.read(self, grid)
        return narrow(self._layers(_Image(Role.RANGE, grid.mask, guides, grid=grid)))

    def _mask_layer(self, role: int, flags: np.ndarray) -> None:
        np.not_equal(self.plane(Context(role, flags.shape)), 0, out=flags)

    def _layers(self, image: _Image) -> np.ndarray:
        layers: list[np.ndarray] = []
        for layer in range(len(image.mask)):
            layers.append(self.plane(image.context(layer, layers)))
        return layers[0][None] if len(layers) == 1 else np.stack(layers)  # one layer needs no copy

    def plane(self, context: Context) -> np.ndarray:
        mode, stream = self._next(context.role)
        if mode != Mode.WIDE:
            return self._decoded(mode, stream, context)
        low = self._decoded(*self._next(context.role), context)
        high = self._decoded(*self._next(context.role), replace(context, guides=()))
        return low + (high.astype(np.int64) << 32)

    def _next(self, role: int) -> tuple[int | None, Cursor]:
        """A plane's mode, or None if its stream is empty, and the rest of the stream."""
        stream = self.raw(role)
        return stream.count() if stream else None, stream

    def _decoded(self, mode: int | None, stream: Cursor, context: Context) -> np.ndarray:
        if mode is None:
            plane = np.zeros(context.shape, np.int32)
        elif mode == Mode.CODED:
            plane = self._through_coder(stream.rest(), context)
        else:
            plane = _written_out(mode, stream, context)
        if self._watch:
            self._watch(plane, context)
        return plane

    def _through_coder(self, data: bytes, context: Context) -> np.ndarray:
        require(all(context.shape), "a plane with no cells is coded")
        plane = _plain_array(np.asarray(self._coder.decode(data, context)))
        require(plane.shape == context.shape and plane.dtype == np.int32, "a coder gave a plane of another shape")
        if context.mask is not None:
            _fill_outside(context.mask.ravel(), 0, plane.ravel())
        return plane


def _written_out(mode: int, stream: Cursor, context: Context) -> np.ndarray:
    """A plane that is stored as one value, or as all of them."""
    require(mode in (Mode.CONSTANT, Mode.PLAIN), "a plane has an unknown mode")
    mask, plane = context.mask, np.zeros(context.shape, np.int32)
    count = 1 if mode == Mode.CONSTANT else plane.size if mask is None else int(np.count_nonzero(mask))
    values = np.array(stream.integers(count), np.int64).astype(np.int32)
    if mask is None:
        plane.ravel()[:] = values
    else:
        plane[mask] = values
    return plane


def _plain_array(array: np.ndarray) -> np.ndarray:
    """Contiguous and writable, so that kernels are compiled for one kind of array."""
    return array if array.flags.carray else array.copy()


@kernel
def _survey(values: np.ndarray, mask: np.ndarray) -> tuple[int, bool, bool]:
    """The first of the flat values in a mask, or 0; whether all equal it; and whether they are few enough to write out.

    An empty mask has every cell.
    """
    few = min(max(len(values) // SPARSE_CELLS, PLAIN_VALUES), SPARSE_VALUES)
    first, count, is_constant = 0, 0, True
    for i in range(0, len(values), LANES):
        has_value = load_tail(mask, i) if len(mask) else lane_numbers() < len(values) - i
        value = load_tail(values, i)
        if not count and bits_of(has_value):
            first = packed(value, has_value)[0]
        count += count_of(has_value)
        is_constant &= not bits_of(has_value & (value != first))
        if count > few and not is_constant:
            break
    return first, is_constant, count <= few


@kernel
def _fill_outside(mask: np.ndarray, filler: int, values: np.ndarray) -> None:
    """Set the flat `values` wherever `mask` is not set."""
    for i in range(0, len(values), LANES):
        store_tail(values, i, where(load_tail(mask, i), load_tail(values, i), filler))
