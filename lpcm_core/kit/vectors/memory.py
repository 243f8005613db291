"""From arrays to vectors, and back. An array is contiguous, and an index counts its entries as if it were flat."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from .arithmetic import converted
from .lowering import INT32, LANES, SHORT_LANES, WIDE_LANES, Emitter, Operand, Vector, VectorType, compiled_as

CACHE_LINE = 64  # bytes
_INT64 = ir.IntType(64)


def aligned_zeros(size: int, type: Any) -> np.ndarray:
    """An array that starts on a cache line, so that no whole vector of it lies on two."""
    item = np.dtype(type).itemsize
    room = np.zeros(size * item + CACHE_LINE, np.uint8)
    start = -room.ctypes.data % CACHE_LINE
    return room[start : start + size * item].view(type)


class _Array:
    """An array among an operation's operands."""

    def __init__(self, emit: Emitter, array: Operand, lanes: int = LANES) -> None:
        self._emit = emit
        self._fields = emit.context.make_array(array.type)(emit.context, emit.builder, array.value)
        self.element = types.uint8 if array.type.dtype == types.boolean else array.type.dtype  # as it is stored
        self.vector_type = emit.context.get_value_type(VectorType(self.element, lanes))
        self.alignment = self.element.bitwidth // 8

    def entry(self, index: Any, count: int = 1) -> Any:
        """The address of `count` entries. With NUMBA_BOUNDSCHECK they must lie within the array."""
        context, builder, _ = self._emit
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, builder, builder.add(index, _INT64(count - 1)), self._fields.nitems)
            cgutils.do_boundscheck(context, builder, index, self._fields.nitems)
        return builder.gep(self._fields.data, [index], inbounds=True)

    def vector(self, index: Any) -> Any:
        return self._emit.builder.bitcast(self.entry(index, self.vector_type.count), self.vector_type.as_pointer())

    def left(self, index: Any) -> Any:
        """How many entries there are from an index on."""
        return self._emit.builder.sub(self._fields.nitems, index)


def _index(emit: Emitter, at: Operand) -> Any:
    return emit.context.cast(emit.builder, at.value, at.type, types.intp)


def _loaded_type(array: Any, at: Any) -> VectorType | None:
    return VectorType(array.dtype) if array.layout == "C" else None


def _stored_type(array: Any, at: Any, vector: Any) -> Any:
    return types.none if array.layout == "C" else None


def _load(emit: Emitter, array: Operand, at: Operand) -> Any:
    source = _Array(emit, array, emit.result.lanes)
    stored = emit.builder.load(source.vector(_index(emit, at)), align=source.alignment)
    return converted(emit, Operand(stored, emit.result.of(source.element)), emit.result.element)


def _store(emit: Emitter, array: Operand, at: Operand, vector: Operand) -> None:
    target = _Array(emit, array, vector.type.lanes)
    emit.builder.store(converted(emit, vector, target.element), target.vector(_index(emit, at)), target.alignment)


def _load_tail(emit: Emitter, array: Operand, at: Operand) -> Any:
    builder, source, index = emit.builder, _Array(emit, array, emit.result.lanes), _index(emit, at)
    left = source.left(index)
    result, lanes = (cgutils.alloca_once(builder, source.vector_type) for _ in range(2))
    with builder.if_else(builder.icmp_signed(">=", left, _INT64(emit.result.lanes)), likely=True) as (whole, tail):
        with whole:
            builder.store(builder.load(source.vector(index), align=source.alignment), result)
        with tail:
            builder.store(source.vector_type(None), lanes)
            cgutils.raw_memcpy(builder, lanes, source.entry(index), left, source.alignment)
            builder.store(builder.load(lanes), result)
    return converted(emit, Operand(builder.load(result), emit.result.of(source.element)), emit.result.element)


def _store_tail(emit: Emitter, array: Operand, at: Operand, vector: Operand) -> None:
    builder, target, index = emit.builder, _Array(emit, array, vector.type.lanes), _index(emit, at)
    left, value = target.left(index), converted(emit, vector, target.element)
    lanes = cgutils.alloca_once(builder, target.vector_type)
    with builder.if_else(builder.icmp_signed(">=", left, _INT64(vector.type.lanes)), likely=True) as (whole, tail):
        with whole:
            builder.store(value, target.vector(index), target.alignment)
        with tail:
            builder.store(value, lanes)
            cgutils.raw_memcpy(builder, target.entry(index), lanes, left, target.alignment)


def _gather(emit: Emitter, array: Operand, indices: Operand) -> Any:
    """Lane by lane. The processor's own gather is no quicker on some, and far slower on others."""
    builder, source = emit.builder, _Array(emit, array)
    stored = source.vector_type(ir.Undefined)
    for lane in map(INT32, range(LANES)):
        index = builder.zext(builder.extract_element(indices.value, lane), _INT64)
        stored = builder.insert_element(stored, builder.load(source.entry(index)), lane)
    return converted(emit, Operand(stored, VectorType(source.element)), emit.result.element)


def _scatter(emit: Emitter, array: Operand, indices: Operand, vector: Operand) -> None:
    builder, target = emit.builder, _Array(emit, array)
    values = converted(emit, vector, target.element)
    for lane in map(INT32, range(LANES)):
        index = builder.zext(builder.extract_element(indices.value, lane), _INT64)
        builder.store(builder.extract_element(values, lane), target.entry(index))


@compiled_as(_load, _loaded_type, types.Array, types.Integer)
def load(array: np.ndarray, at: int) -> Vector:
    """The entries from an index on. The array must have them all."""
    return array.take(at + np.arange(LANES))


@compiled_as(_load, lambda array, at: VectorType(array.dtype, SHORT_LANES), types.Array, types.Integer)
def load_shorts(array: np.ndarray, at: int) -> Vector:
    """Twice as many, for numbers of up to 16 bits."""
    return array.take(at + np.arange(SHORT_LANES))


@compiled_as(_store, _stored_type, types.Array, types.Integer, VectorType)
def store(array: np.ndarray, at: int, vector: Vector) -> None:
    """Set the entries from an index on, in the array's own type. The array must have them all."""
    array.put(at + np.arange(len(vector)), vector.astype(array.dtype))


@compiled_as(_load_tail, _loaded_type, types.Array, types.Integer)
def load_tail(array: np.ndarray, at: int) -> Vector:
    """`load`, with zeros past the array's end."""
    entries = array.ravel()[at : at + LANES]
    return np.pad(entries, (0, LANES - len(entries)))


@compiled_as(_load_tail, lambda array, at: VectorType(array.dtype, WIDE_LANES), types.Array, types.Integer)
def load_wide(array: np.ndarray, at: int) -> Vector:
    """Likewise WIDE_LANES of them, for a long chain of arithmetic, which would leave a processor waiting."""
    entries = array.ravel()[at : at + WIDE_LANES]
    return np.pad(entries, (0, WIDE_LANES - len(entries)))


@compiled_as(_store_tail, _stored_type, types.Array, types.Integer, VectorType)
def store_tail(array: np.ndarray, at: int, vector: Vector) -> None:
    """`store`, less the lanes past the array's end."""
    entries = array.ravel()[at : at + len(vector)]
    entries[:] = vector[: len(entries)]


@compiled_as(_gather, _loaded_type, types.Array, VectorType)
def gather(array: np.ndarray, indices: Vector) -> Vector:
    """The entry at each lane's index, which must not be negative."""
    return array.take(indices)


@compiled_as(_scatter, _stored_type, types.Array, VectorType, VectorType)
def scatter(array: np.ndarray, indices: Vector, vector: Vector) -> None:
    """Set the entry at each lane's index. Of lanes with the same index, the last holds."""
    array.put(indices, vector.astype(array.dtype))
