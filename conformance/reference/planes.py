"""frames.md, "Streams", "Planes" and "Ranges and guides": what layouts and fields read a part through."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .arithmetic import HOLE, Array, Reader, i32, require
from .rays import Rays

MEMBERS, GRID, MASK, ORDER, SIDE, RANGE, DEPARTURE, ROUNDING, CORRECTION, HASHES = range(10)
FIELD = 16


class Layout(NamedTuple):
    """What a layout gives."""

    occupied: Array
    mask: Array
    cells: Array
    ranges: Array
    step: float
    xyz: Array  # (3, N)
    staggers: Array  # all 0 if the layout has none
    azimuths: Array  # likewise
    rays: Rays | None


class Reference(NamedTuple):
    rays: Rays  # which hold the first layer of the mask
    ranges: Array
    distance: int


class Grid(NamedTuple):
    """What the coder of a first layer is given."""

    mask: Array
    step: float
    ranges: Array | None = None


@dataclass
class Context:
    """What a coder knows of a plane. Each sort is a subclass."""

    mask: Array  # the cells that have a value


@dataclass
class List(Context):
    classes: Array


class Flags(Context):
    pass


@dataclass
class Picture(Context):
    role: int
    guides: Sequence[Array]
    earlier: Sequence[Array]
    grid: Grid | None


type Coder = Callable[[Reader, Context], Array]
type Predictor = Callable[[Reader, Rays, list[Reference]], list[Array]]


class Part:
    """The streams of a part of so many points, and the plugins that they are read with."""

    def __init__(
        self, points: int, data: bytes, coder: Coder, predictors: list[Predictor], references: list[Reference]
    ) -> None:
        self.points, self.coder, self.predictors, self.references = points, coder, predictors, references
        self.queues: dict[int, deque[bytes]] = defaultdict(deque)
        reader = Reader(data)
        while reader.left():
            role = reader.count()
            self.queues[role].append(reader.blob())

    def stream(self, role: int) -> Reader:
        require(self.queues[role], f"a stream of role {role} is missing")
        return Reader(self.queues[role].popleft())

    def plane(self, role: int, context: Context, narrow: bool = False) -> Array:
        stream = self.stream(role)
        plane = np.zeros(context.mask.shape, np.int64)
        if not stream.left():
            return plane
        mode = stream.count(3)
        if mode == 0:
            plane[context.mask] = i32(stream.integer())
        elif mode == 1:
            plane[context.mask] = [i32(stream.integer()) for _ in range(np.count_nonzero(context.mask))]
        elif mode == 2:
            require(plane.size, "a coded plane has no cells")
            plane[context.mask] = self.coder(stream, context)[context.mask]
        else:
            require(not narrow, "a plane that must be narrow is wide")
            unguided = replace(context, guides=()) if isinstance(context, Picture) else context
            low = self.plane(role, context, narrow=True)
            plane = low + (self.plane(role, unguided, narrow=True) << 32)
        return plane

    def list(self, role: int, n: int, classes: Array | None = None, narrow: bool = False) -> Array:
        context = List(np.ones(n, bool), np.zeros(n, np.int64) if classes is None else classes)
        return self.plane(role, context, narrow)

    def mask(self, role: int, shape: tuple[int, ...]) -> Array:
        mask = np.zeros(shape, bool)
        for layer in range(len(mask)):
            relative = layer > 0 and self.stream(role).left() > 0
            flags = self.plane(role, Flags(np.ones(shape[1:], bool))) != 0
            mask[layer] = flags ^ mask[layer - 1] if relative else flags
        return mask

    def image(
        self,
        role: int,
        mask: Array,
        guides: Sequence[Array] = (),
        earlier: Sequence[Array] = (),
        grid: Grid | None = None,
        narrow: bool = False,
    ) -> Array:
        image = np.zeros(mask.shape, np.int64)
        for layer in range(len(mask)):
            context = Picture(mask[layer], role, guides, [i32(plane[layer]) for plane in earlier], grid)
            image[layer] = self.plane(role, context, narrow)
            guides, grid = [np.where(mask[layer], i32(image[layer]), HOLE)], None
        return image

    def departure(self, mask: Array, earlier: Sequence[Array] = ()) -> Array:
        """A narrow `image(DEPARTURE, mask, [zeros], earlier)`."""
        return self.image(DEPARTURE, mask, [np.zeros(mask.shape[1:], np.int64)], earlier, narrow=True)

    def ranges(self, mask: Array, step: float, rays: Rays | None = None) -> Array:
        guides = []
        if rays is not None:
            for predictor in self.predictors:
                side = self.stream(SIDE)
                if side.left():
                    side.take(1)
                    guides += predictor(side, rays, self.references)
        return self.image(RANGE, mask, guides[:8], grid=Grid(mask[0], step), narrow=True)
