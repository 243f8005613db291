"""Codes every column but x, y and z as planes on the part's grid (spec/fields.md)."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from ...contracts import Placement, Role
from ...errors import require
from ...kit import limits
from ...kit.moving import at_cells, scatter
from ...kit.wire import Packer
from ..bits import from_ordered, ordered, rounded, signed, widened
from ..corrections import read_exact, write_exact
from ..planes import PlaneReader, PlaneWriter
from .mappings import Decimals, Mapping, Steps, find_mapping, unpack_mapping
from .regressions import INT64, Regression, Regressor, read_trend, write_trend

RANGES = -1  # among a rule's earlier planes, the range image


class Form(IntEnum):
    CONSTANT = 0
    IMAGE = 1
    TREND = 2
    BYTES = 3


@dataclass(frozen=True)
class FieldCoding:
    """How the encoder codes one column. It is chosen once and suits later scans, but any rule is exact."""

    mapping: Mapping | None = None
    regression: Regression | None = None
    earlier: tuple[int, ...] = ()  # the columns whose planes help the coder
    bytewise: bool = False  # each byte is a quantity of its own, as in a packed colour
    apart: bool = False  # points with no range have an image of their own, and no trend


def is_constant(values: np.ndarray) -> bool:
    bits = signed(values)
    return bool(bits[0] == bits[len(bits) // 2] and (bits == bits[0]).all())


@dataclass(eq=False)
class FieldWriter:
    planes: PlaneWriter
    placement: Placement
    coded: dict[int, np.ndarray] = field(default_factory=dict)  # the int32 plane of each column so far

    def __post_init__(self) -> None:
        self.coded[RANGES] = self.placement.ranges

    def write(self, index: int, values: np.ndarray, coding: FieldCoding) -> None:
        role = Role.FIELD + index
        if is_constant(values):
            self.planes.raw(role, Packer().count(Form.CONSTANT).integers(signed(values)[:1].tolist()))
            self.coded[index] = np.zeros(self.placement.occupied.shape, np.int32)
        elif coding.bytewise:
            self.planes.raw(role, Packer().count(Form.BYTES))
            before: list[np.ndarray] = []
            for byte in range(values.itemsize):
                before.append(self._image(role, signed(values) >> 8 * byte & 255, before[-2:]))
            self.coded[index] = before[0]
        else:
            self.coded[index] = self._mapped(role, values, coding)

    def _mapped(self, role: int, values: np.ndarray, coding: FieldCoding) -> np.ndarray:
        regression = coding.regression
        mapping = Steps(0) if regression and regression.real else find_mapping(values, coding.mapping)
        head = Packer().count(Form.TREND if regression else Form.IMAGE)
        mapping.pack(head)
        head.count(coding.apart).count(len(coding.earlier)).integers(coding.earlier)
        if regression:
            regression.pack(head)
        self.planes.raw(role, head)
        indices = residuals = mapping.indices(values)
        if regression:
            with np.errstate(all="ignore"):
                reals = widened(values if regression.real else indices)
                units = np.spacing(np.abs(reals).astype(values.dtype)) if regression.real else np.ones(len(values))
                if coding.apart:
                    np.copyto(reals, np.nan, where=~at_cells(self.placement.grid.mask, self.placement.cells))
                predicted = write_trend(
                    self.planes,
                    role,
                    regression,
                    reals,
                    units.astype(np.float64, copy=False),
                    self.placement,
                    self.coded,
                )
            residuals = indices - _indices(predicted, regression, values.dtype, self.placement, coding.apart)
        plane = self._image(role, residuals, [self.coded[column] for column in coding.earlier], coding.apart)
        if isinstance(mapping, Decimals):
            write_exact(self.planes, role, [values], [mapping.values(indices, values.dtype)])
        return plane

    def _image(self, role: int, values: np.ndarray, earlier: list[np.ndarray], apart: bool = False) -> np.ndarray:
        wide = values.itemsize == 8 and not -(1 << 31) <= values.min() <= values.max() < 1 << 31
        plane = np.zeros(self.placement.occupied.shape, INT64 if wide else np.int32)
        scatter(values.astype(plane.dtype, copy=False), self.placement.cells, plane.ravel())
        for mask in _masks(self.placement, apart):
            self.planes.field(role, plane, mask, earlier, self.placement)
        return plane.astype(np.int32, copy=False)


def _masks(placement: Placement, apart: bool) -> list[np.ndarray]:
    return [placement.grid.mask, placement.occupied & ~placement.grid.mask] if apart else [placement.occupied]


def _indices(
    predicted: np.ndarray, regression: Regression, type: np.dtype, placement: Placement, apart: bool
) -> np.ndarray:
    indices = ordered(rounded(predicted, type)).astype(INT64) if regression.real else rounded(predicted, INT64)
    return indices * at_cells(placement.grid.mask, placement.cells) if apart else indices


class FieldReader(dict[int, np.ndarray]):
    """Decodes a column when it is asked for, with the columns it depends on. As a dict, it holds their planes."""

    def __init__(self, planes: PlaneReader, placement: Placement, types: list[np.dtype]) -> None:
        super().__init__({RANGES: placement.ranges})
        self._planes, self._placement, self._types = planes, placement, types
        self._values: dict[int, np.ndarray] = {}
        self._depth = 0

    def __missing__(self, index: int) -> np.ndarray:
        self._depth += 1
        require(self._depth <= limits.FIELD_DEPTH, "fields depend on each other too deeply")
        self.read(index)
        self._depth -= 1
        return self.setdefault(index, np.zeros(self._placement.occupied.shape, np.int32))

    def read(self, index: int) -> np.ndarray:
        if index not in self._values:
            self._values[index] = self._decode(index, self._types[index])
        return self._values[index]

    def _decode(self, index: int, type: np.dtype) -> np.ndarray:
        role, planes = Role.FIELD + index, self._planes
        cells, occupied = self._placement.cells, self._placement.occupied
        head = planes.raw(role)
        form = head.count(max(Form))
        if form == Form.CONSTANT:
            return np.full(len(cells), np.array(head.integers(1), INT64).astype(f"i{type.itemsize}")[0]).view(type)
        if form == Form.BYTES:
            before: list[np.ndarray] = []
            for _ in range(type.itemsize):
                before.append(planes.field(role, occupied, before[-2:], self._placement).astype(np.int32))
            self[index] = before[0]
            bits = sum((plane.take(cells) & 255).astype(INT64) << 8 * byte for byte, plane in enumerate(before))
            return from_ordered(np.asarray(bits), np.dtype(f"i{type.itemsize}")).view(type)
        mapping, apart = unpack_mapping(head), bool(head.count(1))
        earlier = head.integers(head.count(limits.EARLIER_PLANES))
        regression = Regression.unpack(head) if form == Form.TREND else None
        require(all(RANGES <= column < index for column in earlier), "a field depends on a later one")
        if regression:
            require(
                regression.source < index or regression.regressor != Regressor.FALLOFF, "a field depends on a later one"
            )
            predicted = _indices(
                read_trend(planes, role, regression, self._placement, self), regression, type, self._placement, apart
            )
        helpers = [self[column] for column in earlier]
        plane, *voids = (planes.field(role, mask, helpers, self._placement) for mask in _masks(self._placement, apart))
        plane = plane + voids[0] if voids else plane
        self[index] = plane.astype(np.int32, copy=False)
        indices = at_cells(plane, cells)
        values = mapping.values(indices + predicted if regression else indices, type)
        if isinstance(mapping, Decimals):
            read_exact(planes, role, [values])
        return values
