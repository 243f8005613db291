"""fields.md: every column but x, y and z."""

from collections.abc import Callable

import numpy as np

from .arithmetic import Array, Reader, clamp, from_bits, from_ordered, i32, ordered, read_lattice, require, rounded
from .corrections import exact
from .planes import FIELD, Grid, Layout, Part

CONSTANT, IMAGE, REGRESSION, BYTES = range(4)
STRIDED, LATTICE, TABLE = range(3)
REAL, BY_FIRING, ROLLED = 1, 2, 4


def read_mapping(head: Reader, tag: int, dtype: np.dtype) -> Callable[[Array], Array]:
    """Mappings: the function from indices to values."""
    if tag == STRIDED:
        base, stride = head.integer(), head.integer()
        return lambda k: from_ordered(k * stride + base, dtype)
    if tag == LATTICE:
        lattice = read_lattice(head)
        return lambda k: rounded(lattice.at(k), dtype)
    entries = np.cumsum(head.list_of(head.integer, 4096, least=1), dtype=np.int64)
    return lambda k: from_ordered(entries[clamp(k, 0, len(entries) - 1)], dtype)


class Fields:
    """The columns of one part, which are read in order."""

    def __init__(self, part: Part, layout: Layout) -> None:
        self.part, self.layout = part, layout
        self.planes = {-1: layout.ranges}

    def at_cells(self, plane: Array) -> Array:
        return plane.ravel()[self.layout.cells]

    def image(self, j: int, mask: Array, earlier: list[Array]) -> Array:
        grid = Grid(self.layout.mask[0], self.layout.step, self.layout.ranges[0])
        return self.part.image(FIELD + j, mask, earlier=earlier, grid=grid)

    def read_column(self, j: int, dtype: np.dtype) -> Array:
        head = self.part.stream(FIELD + j)
        form = head.count(3)
        if form == CONSTANT:
            self.planes[j] = np.zeros_like(self.layout.ranges)
            return from_bits(np.full(self.part.points, head.integer(), np.int64), dtype)
        if form == BYTES:
            return self.read_bytes(j, dtype)
        return self.read_indices(j, dtype, head, form)

    def read_bytes(self, j: int, dtype: np.dtype) -> Array:
        """Form 3: bytes."""
        images: list[Array] = []
        for _ in range(dtype.itemsize):
            images.append(self.image(j, self.layout.occupied, images[-2:]))
        self.planes[j] = images[0]
        return np.stack([self.at_cells(image) for image in images], axis=1).astype(np.uint8).view(dtype).ravel()

    def read_indices(self, j: int, dtype: np.dtype, head: Reader, form: int) -> Array:
        """Forms 1 and 2: image and regression."""
        layout = self.layout
        tag = head.count(2)
        mapping, apart, numbers = read_mapping(head, tag, dtype), head.count(1), head.list_of(head.integer, 4)
        require(all(-1 <= number < j for number in numbers), "a column refers to a plane that is not earlier")
        earlier = [self.planes[number] for number in numbers]
        prediction = self.read_regression(j, dtype, head) if form == REGRESSION else 0
        if apart:
            plane = self.image(j, layout.mask, earlier) + self.image(j, layout.occupied & ~layout.mask, earlier)
            prediction = np.where(self.at_cells(layout.mask), prediction, 0)
        else:
            plane = self.image(j, layout.occupied, earlier)
        self.planes[j] = plane
        values = mapping(self.at_cells(plane) + prediction)
        return exact(self.part, FIELD + j, [values])[0] if tag == LATTICE else values

    def read_regressor(self, j: int, head: Reader, regressor: int) -> Array | float:
        """Regressions: `slope * regressor`."""
        if regressor == 0:
            return 0.0
        source, slope = head.count(), head.real()
        r = self.at_cells(self.layout.ranges).astype(np.float64)
        if regressor == 1:
            return slope * r
        if regressor == 2:
            return slope * self.at_cells(self.layout.azimuths)
        require(source < j, "a regression's source is not an earlier column")
        return slope * (r * r * i32(self.at_cells(self.planes[source])))

    def read_regression(self, j: int, dtype: np.dtype, head: Reader) -> Array:
        """Trends: each point's prediction."""
        part, role = self.part, FIELD + j
        layers, rows, columns = self.layout.mask.shape
        flags = head.count(31)
        sloped = self.read_regressor(j, head, flags >> 3)
        stream = part.stream(role)
        base, quantum, usual = stream.real(), stream.real(), stream.integer()
        rolls = np.cumsum(part.list(role, rows)) if flags & ROLLED else self.layout.staggers
        by_row = np.cumsum(part.list(role, layers * rows))
        by_firing = np.cumsum(part.list(role, columns) + usual) if flags & BY_FIRING else np.zeros(columns, np.int64)
        layer, row, column = np.unravel_index(self.layout.cells, (layers, rows, columns))
        n = by_row[layer * rows + row] + by_firing[(column - rolls[row] % columns) % columns]
        t = base + (quantum * n + sloped)
        return ordered(rounded(t, dtype if flags & REAL else np.dtype("<i8")))
