"""Codes every column but x, y and z as planes on the part's grid (spec/fields.md).

On the grid, a value's neighbours are those that were measured beside it, so the range image's coder suits fields too.
Each column leaves an int32 plane, which later columns may lean on.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from ...contracts import Placement, Role
from ...errors import require
from ...kit import limits
from ...kit.moving import at_cells, scatter
from ...kit.wire import Cursor, Packer
from ..bits import ordered, rounded, signed, widened
from ..exact import read_exact, write_exact
from ..planes import PlaneReader, PlaneWriter
from .mappings import Decimals, Mapping, Steps, find_mapping, unpack_mapping
from .regressions import INT64, Regression, Regressor, read_terms, write_terms

RANGES = -1  # among a coding's earlier planes, the range image
BYTE_HELPERS = 2  # a byte of a packed value leans on so many bytes before it


class Form(IntEnum):
    CONSTANT = 0
    IMAGE = 1
    REGRESSION = 2
    BYTES = 3


@dataclass(frozen=True)
class FieldCoding:
    """How the encoder codes one column. It is chosen once and suits later scans, but any coding is exact."""

    mapping: Mapping | None = None
    regression: Regression | None = None
    earlier: tuple[int, ...] = ()  # the columns whose planes help the coder
    bytewise: bool = False  # each byte is a quantity of its own, as in a packed colour
    apart: bool = False  # points with no range have an image of their own, and no regression


def is_constant(values: np.ndarray) -> bool:
    bits = signed(values)
    return bool(bits[0] == bits[len(bits) // 2] and (bits == bits[0]).all())  # the first test is only quick


@dataclass(eq=False)
class FieldWriter:
    """Writes the columns of one part, in their order."""

    planes: PlaneWriter
    placement: Placement
    coded: dict[int, np.ndarray] = field(default_factory=dict)  # the int32 plane of each column so far

    def __post_init__(self) -> None:
        self.coded[RANGES] = self.placement.ranges

    def trial(self) -> FieldWriter:
        """An empty writer that knows the columns so far, to find what the next would cost."""
        return FieldWriter(self.planes.trial(), self.placement, dict(self.coded))

    def write(self, index: int, values: np.ndarray, coding: FieldCoding) -> None:
        role = Role.FIELD + index
        if is_constant(values):
            self.coded[index] = self._write_constant(role, values)
        elif coding.bytewise:
            self.coded[index] = self._write_bytes(role, values)
        else:
            self.coded[index] = self._write_mapped(role, values, coding)

    def _write_constant(self, role: int, values: np.ndarray) -> np.ndarray:
        self.planes.raw(role, Packer().count(Form.CONSTANT).integers([signed(values)[0]]))
        return np.zeros(self.placement.occupied.shape, np.int32)

    def _write_bytes(self, role: int, values: np.ndarray) -> np.ndarray:
        self.planes.raw(role, Packer().count(Form.BYTES))
        byte_planes: list[np.ndarray] = []
        for byte in range(values.itemsize):
            digits = (signed(values) >> 8 * byte) & 255
            byte_planes.append(self._write_image(role, digits, byte_planes[-BYTE_HELPERS:]))
        return byte_planes[0]

    def _write_mapped(self, role: int, values: np.ndarray, coding: FieldCoding) -> np.ndarray:
        regression = coding.regression
        mapping = Steps(0) if regression and regression.real else find_mapping(values, coding.mapping)
        self.planes.raw(role, _pack_head(mapping, coding))

        indices = mapping.indices(values)
        residuals = indices
        if regression:
            predicted = self._write_regression(role, regression, values if regression.real else indices, coding.apart)
            residuals = indices - _predicted_indices(predicted, coding, values.dtype, self.placement)

        helpers = [self.coded[column] for column in coding.earlier]
        plane = self._write_image(role, residuals, helpers, coding.apart)

        if isinstance(mapping, Decimals):  # a lattice need only fit most values
            write_exact(self.planes, role, [values], [mapping.values(indices, values.dtype)])
        return plane

    def _write_regression(self, role: int, regression: Regression, values: np.ndarray, apart: bool) -> np.ndarray:
        placement = self.placement
        with np.errstate(all="ignore"):
            reals = widened(values)
            units = np.ones(len(values))  # how finely each value is known
            if regression.real:
                sizes = np.abs(values)  # as `np.spacing`, which is not vectorised
                units = widened((signed(sizes) + 1).view(values.dtype) - sizes)
            if apart:
                np.copyto(reals, np.nan, where=~_has_range(placement))
            return write_terms(self.planes, role, regression, reals, units, placement, self.coded)

    def _write_image(
        self, role: int, values: np.ndarray, helpers: Sequence[np.ndarray], apart: bool = False
    ) -> np.ndarray:
        is_wide = values.itemsize == 8 and not -(1 << 31) <= values.min() <= values.max() < 1 << 31
        plane = np.zeros(self.placement.occupied.shape, INT64 if is_wide else np.int32)
        scatter(values.astype(plane.dtype, copy=False), self.placement.cells, plane.ravel())
        for mask in _masks(self.placement, apart):
            self.planes.field(role, plane, mask, helpers, self.placement)
        return plane.astype(np.int32, copy=False)


class FieldReader:
    """Decodes a column when it is asked for, with those that it depends on."""

    def __init__(self, planes: PlaneReader, placement: Placement, types: Sequence[np.dtype]) -> None:
        self._planes = planes
        self._placement = placement
        self._types = types
        self._values: dict[int, np.ndarray] = {}
        self._coded = {RANGES: placement.ranges}  # the int32 plane of each column that has one
        self._depth = 0

    def read(self, index: int) -> np.ndarray:
        if index not in self._values:
            self._values[index] = self._decode(index, self._types[index])
        return self._values[index]

    def _plane_of(self, index: int) -> np.ndarray:
        if index not in self._coded:
            self._depth += 1
            require(self._depth <= limits.FIELD_DEPTH, "fields depend on each other too deeply")
            self.read(index)
            self._depth -= 1
        if index not in self._coded:  # a constant column, whose plane is made only for the rare one that asks
            self._coded[index] = np.zeros(self._placement.occupied.shape, np.int32)
        return self._coded[index]

    def _decode(self, index: int, type: np.dtype) -> np.ndarray:
        head = self._planes.raw(Role.FIELD + index)
        form = Form(head.count(max(Form)))
        if form == Form.CONSTANT:
            return self._read_constant(head, type)
        if form == Form.BYTES:
            return self._read_bytes(index, type)
        return self._read_mapped(index, type, *_unpack_head(head, form, index))

    def _read_constant(self, head: Cursor, type: np.dtype) -> np.ndarray:
        bits = np.array(head.integer(), INT64).astype(f"i{type.itemsize}")
        return np.full(len(self._placement.cells), bits).view(type)

    def _read_bytes(self, index: int, type: np.dtype) -> np.ndarray:
        cells = self._placement.cells
        bits = np.zeros(len(cells), INT64)
        byte_planes: list[np.ndarray] = []
        for byte in range(type.itemsize):
            plane = self._read_image(Role.FIELD + index, byte_planes[-BYTE_HELPERS:]).astype(np.int32)
            byte_planes.append(plane)
            bits += (plane.take(cells) & 255).astype(INT64) << 8 * byte
        self._coded[index] = byte_planes[0]
        return bits.astype(f"i{type.itemsize}").view(type)

    def _read_mapped(self, index: int, type: np.dtype, mapping: Mapping, coding: FieldCoding) -> np.ndarray:
        role = Role.FIELD + index
        predicted = None
        if regression := coding.regression:
            sources = [regression.source] if regression.regressor == Regressor.FALLOFF else []
            earlier = {source: self._plane_of(source) for source in sources}
            predicted = read_terms(self._planes, role, regression, self._placement, earlier)

        helpers = [self._plane_of(column) for column in coding.earlier]
        plane = self._read_image(role, helpers, coding.apart)
        self._coded[index] = plane.astype(np.int32, copy=False)

        indices = at_cells(plane, self._placement.cells)
        if predicted is not None:
            indices = indices + _predicted_indices(predicted, coding, type, self._placement)
        values = mapping.values(indices, type)

        if isinstance(mapping, Decimals):
            read_exact(self._planes, role, [values])
        return values

    def _read_image(self, role: int, helpers: Sequence[np.ndarray], apart: bool = False) -> np.ndarray:
        images = [self._planes.field(role, mask, helpers, self._placement) for mask in _masks(self._placement, apart)]
        return images[0] + images[1] if apart else images[0]


def _pack_head(mapping: Mapping, coding: FieldCoding) -> Packer:
    head = Packer().count(Form.REGRESSION if coding.regression else Form.IMAGE)
    mapping.pack(head)
    head.count(coding.apart)
    head.count(len(coding.earlier)).integers(coding.earlier)
    if coding.regression:
        coding.regression.pack(head)
    return head


def _unpack_head(head: Cursor, form: Form, index: int) -> tuple[Mapping, FieldCoding]:
    mapping = unpack_mapping(head)
    apart = bool(head.count(1))
    earlier = tuple(head.integers(head.count(limits.EARLIER_PLANES)))
    regression = Regression.unpack(head) if form == Form.REGRESSION else None
    needed = list(earlier)
    if regression and regression.regressor == Regressor.FALLOFF:
        needed.append(regression.source)
    require(all(RANGES <= column < index for column in needed), "a field depends on a later one")
    return mapping, FieldCoding(mapping, regression, earlier, apart=apart)


def _masks(placement: Placement, apart: bool) -> list[np.ndarray]:
    """The cells of each of a column's images: all, or those with a range and then those without."""
    if apart:
        return [placement.grid.mask, placement.occupied & ~placement.grid.mask]
    return [placement.occupied]


def _has_range(placement: Placement) -> np.ndarray:
    return at_cells(placement.grid.mask, placement.cells)


def _predicted_indices(predicted: np.ndarray, coding: FieldCoding, type: np.dtype, placement: Placement) -> np.ndarray:
    """A regression's float64 predictions as int64 indices of the column's mapping."""
    if coding.regression and coding.regression.real:
        indices = ordered(rounded(predicted, type)).astype(INT64)
    else:
        indices = rounded(predicted, INT64)
    return indices * _has_range(placement) if coding.apart else indices
