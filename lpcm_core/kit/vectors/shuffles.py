"""Operations across the lanes of a vector. It can also be indexed, by a lane or by a vector of lanes."""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from ..jit import inline
from .lowering import INT32, LANES, SHORT_LANES, Emitter, Operand, Vector, VectorType, compiled_as, teach
from .memory import load, store

_INT64 = ir.IntType(64)
_HALF = LANES // 2  # a shuffle within the halves of a register is quicker than one across them
_LANE_NUMBERS = np.arange(LANES, dtype=np.int32)
_FLAGS = np.arange(1 << LANES)[:, None] >> _LANE_NUMBERS & 1  # of each lane, for each number that `bits_of` gives
_SET_FIRST = np.argsort(1 - _FLAGS, kind="stable").astype(np.int32)
_SET_BEFORE = (_FLAGS.cumsum(axis=1) - _FLAGS).astype(np.int32)


def _same(vector: VectorType, *others: Any) -> VectorType:
    return vector


def _element(vector: VectorType, *others: Any) -> Any:
    return vector.element


def _lane(emit: Emitter, vector: Operand, lane: Operand) -> Any:
    return emit.builder.extract_element(vector.value, lane.value)


def _lanes(emit: Emitter, vector: Operand, lanes: Operand) -> Any:
    """One instruction of AVX2. Without it the lanes move one by one."""
    builder = emit.builder
    if emit.has_avx2 and vector.value.type == ir.VectorType(INT32, LANES):
        return emit.avx2("permd", vector.value, lanes.value)
    result = vector.value.type(ir.Undefined)
    for lane in map(INT32, range(LANES)):
        chosen = builder.extract_element(vector.value, builder.extract_element(lanes.value, lane))
        result = builder.insert_element(result, chosen, lane)
    return result


def _cumsum(emit: Emitter, vector: Operand) -> Any:
    """Within each half by doubling distances, and then the first half's sum is added to the second."""
    sums, zeros = vector.value, vector.value.type(None)
    for distance in (1, 2):
        earlier = [lane - distance if lane % _HALF >= distance else LANES for lane in range(LANES)]
        sums = emit.builder.add(sums, emit.shuffle(sums, zeros, earlier))
    return emit.builder.add(sums, emit.shuffle(sums, zeros, [LANES] * _HALF + [_HALF - 1] * _HALF))


teach(operator.getitem, _element, _lane, [VectorType, types.Integer])
teach(operator.getitem, _same, _lanes, [VectorType, VectorType])


def _bits(emit: Emitter, flags: Operand) -> Any:
    return emit.builder.zext(emit.builder.bitcast(flags.value, ir.IntType(flags.type.lanes)), _INT64)


def _count(emit: Emitter, flags: Operand) -> Any:
    return emit.intrinsic("ctpop", _bits(emit, flags))


def _union(emit: Emitter, vector: Operand) -> Any:
    return emit.intrinsic("vector.reduce.or", vector.value, returns=vector.value.type.element)


def _halves(emit: Emitter, vector: Operand) -> Any:
    halves = [emit.shuffle(vector.value, vector.value, range(start, start + LANES)) for start in (0, LANES)]
    return emit.context.make_tuple(emit.builder, emit.result, halves)


def _joined(emit: Emitter, first: Operand, second: Operand) -> Any:
    return emit.shuffle(first.value, second.value, range(SHORT_LANES))


def _transposed(emit: Emitter, rows: Operand) -> Any:
    """In rounds that swap ever smaller blocks across the diagonal."""
    vectors = [emit.builder.extract_value(rows.value, row) for row in range(LANES)]
    for size in (4, 2, 1):
        upper = [lane + LANES - size if lane & size else lane for lane in range(LANES)]
        lower = [lane + LANES if lane & size else lane + size for lane in range(LANES)]
        vectors = [
            emit.shuffle(vectors[row & ~size], vectors[row | size], lower if row & size else upper)
            for row in range(LANES)
        ]
    return emit.context.make_tuple(emit.builder, emit.result, vectors)


@compiled_as(_bits, lambda flags: types.int64, VectorType)
def bits_of(flags: Vector) -> int:
    """A bit for each lane's flag, the first one lowest."""
    return int(np.asarray(flags) @ (1 << np.arange(len(flags))))


@compiled_as(_count, lambda flags: types.int64, VectorType)
def count_of(flags: Vector) -> int:
    """How many are set."""
    return int(np.count_nonzero(flags))


@compiled_as(lambda emit, word: emit.intrinsic("ctpop", word.value), lambda word: word, types.Integer)
def count_bits(word: int) -> int:
    """How many are set in a plain integer."""
    return (int(word) & (1 << 64) - 1).bit_count()


@compiled_as(_cumsum, _same, VectorType)
def running_sums(vector: Vector) -> Vector:
    """Of integers: each lane plus those before it."""
    return np.cumsum(np.asarray(vector), dtype=vector.dtype)


@compiled_as(_union, _element, VectorType)
def union_of(vector: Vector) -> Any:
    """The bits that any lane has."""
    return np.bitwise_or.reduce(vector)


@compiled_as(_halves, lambda vector: types.UniTuple(VectorType(vector.element), 2), VectorType)
def halves(vector: Vector) -> tuple[Vector, Vector]:
    """A vector of SHORT_LANES as two."""
    return vector[:LANES], vector[LANES:]


@compiled_as(_joined, lambda first, second: VectorType(first.element, SHORT_LANES), VectorType, VectorType)
def joined(first: Vector, second: Vector) -> Vector:
    return np.concatenate([first, second])


@compiled_as(_transposed, _same, types.UniTuple)
def transposed(rows: tuple[Vector, ...]) -> tuple[Vector, ...]:
    """The columns of a square."""
    return tuple(np.array(rows).T)


@inline
def lane_numbers() -> Vector:
    """0, 1, 2 and so on, as int32."""
    return load(_LANE_NUMBERS, 0)


@inline
def sum_of(vector: Vector) -> Any:
    total = vector[0]
    for lane in range(1, LANES):
        total += vector[lane]
    return total


@inline
def look_up_rows(table: np.ndarray, rows: Vector, columns: np.ndarray, place: int) -> None:
    """Put a vector at some place in each of the LANES `columns`: that column's entries in the lanes' rows of a table.

    The table has LANES columns, so its rows are loaded whole and transposed, which is quicker than a gather for each.
    """
    at = rows * LANES
    square = transposed((
        load(table, at[0]), load(table, at[1]), load(table, at[2]), load(table, at[3]),
        load(table, at[4]), load(table, at[5]), load(table, at[6]), load(table, at[7]),
    ))  # fmt: skip
    for column in range(LANES):
        store(columns, column * columns.shape[1] + place, square[column])


@inline
def load_transposed(array: np.ndarray, at: int, stride: int) -> tuple[Vector, ...]:
    """The columns of a square of integers, as int32. Its rows start `stride` entries apart, from an index on."""
    return transposed((
        _load_int32(array, at), _load_int32(array, at + stride),
        _load_int32(array, at + 2 * stride), _load_int32(array, at + 3 * stride),
        _load_int32(array, at + 4 * stride), _load_int32(array, at + 5 * stride),
        _load_int32(array, at + 6 * stride), _load_int32(array, at + 7 * stride),
    ))  # fmt: skip


@inline
def _load_int32(array: np.ndarray, at: int) -> Vector:
    return load(array, at).astype(np.int32)


@inline
def packed(vector: Vector, flags: Vector) -> Vector:
    """The lanes whose flags are set, in their order, and then the others."""
    return vector[load(_SET_FIRST, LANES * bits_of(flags))]


@inline
def dealt(vector: Vector, flags: Vector) -> Vector:
    """The reverse: the first lanes go to those whose flags are set."""
    return vector[load(_SET_BEFORE, LANES * bits_of(flags))]
