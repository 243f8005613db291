"""The streams of one part: planes of integers in, bytes out, through the frame's coder (spec/frames.md)."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import IntEnum

import numpy as np

from ..container.streams import Stream
from ..contracts import HOLE, Coder, Context, Grid, Placement, Role
from ..errors import require
from ..kit.jit import kernel
from ..kit.wire import Cursor, Packer

PLAIN_VALUES = 24  # so few values cost less written out than a coder's tables do


class Mode(IntEnum):
    """The first byte of a plane's stream. An empty stream is a plane of zeros."""

    CONSTANT = 0
    PLAIN = 1
    CODED = 2
    WIDE = 3  # the next two streams hold the low and the high 32 bits


@kernel
def _is_constant(values: np.ndarray, mask: np.ndarray, value: int) -> bool:
    """Whether the flat `values` equal `value` wherever `mask` is set."""
    for start in range(0, len(values), 1024):
        block, chosen, others = values[start : start + 1024], mask[start : start + 1024], 0
        for i in range(len(block)):
            others += chosen[i] & (block[i] != value)
        if others:
            return False
    return True


@kernel
def _clear_outside(mask: np.ndarray, values: np.ndarray) -> None:
    for i in range(len(values)):
        values[i] = values[i] if mask[i] else 0


def _layer_context(layer: int, below: np.ndarray, mask: np.ndarray, whole: Context) -> Context:
    """The context of one layer of an image: an echo is guided by the layer `below` it, not by the predictors."""
    guides = (np.where(mask[layer - 1], below, np.int32(HOLE)),) if layer else whole.guides
    earlier = [plane[layer] for plane in whole.earlier]
    grid, ranges = (None, None) if layer else (whole.grid, whole.ranges)
    return Context(whole.role, mask.shape[1:], mask[layer], guides, earlier, None, grid, ranges)


def _image_context(role: int, mask: np.ndarray, earlier: Sequence[np.ndarray], centred: bool) -> Context:
    return Context(role, (), guides=[np.zeros(mask.shape[1:], np.int32)] * centred, earlier=earlier)


class PlaneWriter:
    """Collects a part's streams. A `PlaneReader` gives back each role's streams in the order they were written."""

    def __init__(self, coder: Coder) -> None:
        self.streams: list[Stream] = []
        self._coder = coder
        self.predict: Callable[[PlaneWriter, Grid, np.ndarray], Sequence[np.ndarray]] = lambda *_: ()

    def trial(self) -> PlaneWriter:
        """An empty writer, to find what something would cost."""
        return PlaneWriter(self._coder)

    @property
    def size(self) -> int:
        return sum(len(stream.data) + 2 for stream in self.streams)

    def raw(self, role: int, data: bytes | bytearray) -> None:
        self.streams.append(Stream(role, bytes(data)))

    def list(self, role: int, values: np.ndarray, classes: np.ndarray | None = None) -> None:
        """Integers that are coded as they are, each under its class."""
        self._plane(values, Context(role, values.shape, classes=classes))

    def mask(self, role: int, mask: np.ndarray) -> None:
        """A (layers, rows, columns) bool plane. A later layer may be coded as its difference from the one below."""
        for layer, bits in enumerate(mask):
            if layer:
                changes = bits ^ mask[layer - 1]
                self.raw(role, b"\1" if (alike := np.count_nonzero(changes) < np.count_nonzero(bits)) else b"")
                bits = changes if alike else bits
            self._plane(bits.astype(np.int32), Context(role, bits.shape))

    def image(
        self, role: int, plane: np.ndarray, mask: np.ndarray, earlier: Sequence[np.ndarray] = (), centred: bool = False
    ) -> None:
        """A (layers, rows, columns) plane whose values are predicted from their neighbours, and if `centred` from 0."""
        self._layers(plane, mask, _image_context(role, mask, earlier, centred))

    def field(
        self, role: int, plane: np.ndarray, mask: np.ndarray, earlier: Sequence[np.ndarray], on: Placement
    ) -> None:
        """An image of a field, whose coder also sees the ranges."""
        self._layers(plane, mask, Context(role, (), earlier=earlier, grid=on.grid, ranges=on.ranges[0]))

    def ranges(self, plane: np.ndarray, grid: Grid) -> None:
        """The range image, with the predictors' help. A layout writes exactly one."""
        guides = self.predict(self, grid, plane[0])
        self._layers(plane, grid.mask, Context(Role.RANGE, (), guides=guides, grid=grid))

    def _layers(self, plane: np.ndarray, mask: np.ndarray, whole: Context) -> None:
        for layer, values in enumerate(plane):
            below = plane[layer - 1].astype(np.int32, copy=False)
            self._plane(values, _layer_context(layer, below, mask, whole))

    def _plane(self, values: np.ndarray, context: Context) -> None:
        low = np.require(values, np.int32, ["C", "W"])
        if values.itemsize == 8 and (high := (values - low) >> 32).any():
            self.raw(context.role, bytes([Mode.WIDE]))
            self.raw(context.role, self._encoded(low, context))
            self.raw(context.role, self._encoded(high.astype(np.int32), replace(context, guides=())))
        else:
            self.raw(context.role, self._encoded(low, context))

    def _encoded(self, plane: np.ndarray, context: Context) -> bytes | bytearray:
        values = plane.ravel()
        mask = np.ones(plane.size, bool) if context.mask is None else context.mask.ravel()
        count = plane.size if context.mask is None else np.count_nonzero(mask)
        first = int(values[mask.argmax()]) if count else 0
        if _is_constant(values, mask, first):
            return Packer([Mode.CONSTANT]).integers([first]) if first else b""
        if count <= PLAIN_VALUES:
            return Packer([Mode.PLAIN]).integers(values[mask].tolist())
        return bytes([Mode.CODED]) + self._coder.encode(plane, context)


class PlaneReader:
    """Mirrors `PlaneWriter`. Planes are int32, or int64 where a value needs it, and are 0 outside their mask."""

    def __init__(self, streams: Sequence[Stream], coder: Coder) -> None:
        self._waiting: dict[int, list[bytes]] = {}
        for stream in reversed(streams):
            self._waiting.setdefault(stream.role, []).append(stream.data)
        self._coder = coder
        self.predict: Callable[[PlaneReader, Grid], Sequence[np.ndarray]] = lambda *_: ()
        self.watch: Callable[[np.ndarray, Context], None] = lambda *_: None  # sees each plane as it is decoded

    def has(self, role: int) -> bool:
        return bool(self._waiting.get(role))

    def raw(self, role: int) -> Cursor:
        require(self.has(role), "a stream is missing")
        return Cursor(self._waiting[role].pop())

    def list(self, role: int, size: int, classes: np.ndarray | None = None) -> np.ndarray:
        return self._plane(Context(role, (size,), classes=classes))

    def mask(self, role: int, shape: tuple[int, ...]) -> np.ndarray:
        mask = np.empty(shape, bool)
        for layer, bits in enumerate(mask):
            alike = layer and bool(self.raw(role))
            np.not_equal(self._plane(Context(role, shape[1:])), 0, out=bits)
            if alike:
                bits ^= mask[layer - 1]
        return mask

    def image(
        self, role: int, mask: np.ndarray, earlier: Sequence[np.ndarray] = (), centred: bool = False
    ) -> np.ndarray:
        return self._layers(mask, _image_context(role, mask, earlier, centred))

    def field(self, role: int, mask: np.ndarray, earlier: Sequence[np.ndarray], on: Placement) -> np.ndarray:
        return self._layers(mask, Context(role, (), earlier=earlier, grid=on.grid, ranges=on.ranges[0]))

    def ranges(self, grid: Grid) -> np.ndarray:
        guides = self.predict(self, grid)
        return narrow(self._layers(grid.mask, Context(Role.RANGE, (), guides=guides, grid=grid)))

    def _layers(self, mask: np.ndarray, whole: Context) -> np.ndarray:
        layers = [np.empty(0, np.int32)]
        for layer in range(len(mask)):
            layers.append(self._plane(_layer_context(layer, layers[-1].astype(np.int32, copy=False), mask, whole)))
        return layers[1][None] if len(mask) == 1 else np.stack(layers[1:])

    def _plane(self, context: Context) -> np.ndarray:
        stream = self.raw(context.role)
        mode = stream.count() if stream else None
        if mode != Mode.WIDE:
            return self._decoded(mode, stream, context)
        halves = []
        for half in (context, replace(context, guides=())):
            stream = self.raw(context.role)
            halves.append(self._decoded(stream.count() if stream else None, stream, half))
        return halves[0] + (halves[1].astype(np.int64) << 32)

    def _decoded(self, mode: int | None, stream: Cursor, context: Context) -> np.ndarray:
        if mode == Mode.CODED:
            require(all(context.shape), "a plane with no cells is coded")
            plane = np.require(self._coder.decode(stream.rest(), context), requirements=["C", "W"])
            require(plane.shape == context.shape and plane.dtype == np.int32, "a coder gave a plane of another shape")
            if context.mask is not None:
                _clear_outside(context.mask.ravel(), plane.ravel())
        else:
            plane = np.zeros(context.shape, np.int32)
            if mode is not None:
                require(mode in (Mode.CONSTANT, Mode.PLAIN), "a plane has an unknown mode")
                mask = np.ones(context.shape, bool) if context.mask is None else context.mask
                count = 1 if mode == Mode.CONSTANT else int(np.count_nonzero(mask))
                plane[mask] = np.array(stream.integers(count), np.int64).astype(np.int32)
        self.watch(plane, context)
        return plane


def narrow(plane: np.ndarray) -> np.ndarray:
    """A decoded plane that the format limits to 32 bits."""
    require(plane.dtype == np.int32, "a plane is too wide")
    return plane
