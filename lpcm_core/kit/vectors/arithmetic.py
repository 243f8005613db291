"""Operations on each lane of a vector by itself.

Integers wrap around. A shift must be by less than the width, and a float that becomes an integer must fit it.
"""

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numba import types
from numba.core.typing import signature
from numba.core.typing.templates import AttributeTemplate, bound_function, infer_getattr

from ..jit import inline
from .lowering import LANES, SHORT_LANES, Emitter, Operand, Vector, VectorType, compiled_as, lower, teach

_NUMBERS = (types.Number, types.Boolean)
_PAIRS = [
    (VectorType, VectorType),
    *((VectorType, number) for number in _NUMBERS),
    *((number, VectorType) for number in _NUMBERS),
]

# The instruction for floats, for signed integers, and for unsigned ones and flags.
_INSTRUCTIONS = {
    operator.add: ("fadd", "add", "add"),
    operator.sub: ("fsub", "sub", "sub"),
    operator.mul: ("fmul", "mul", "mul"),
    operator.truediv: ("fdiv", "", ""),
    operator.and_: ("", "and_", "and_"),
    operator.or_: ("", "or_", "or_"),
    operator.xor: ("", "xor", "xor"),
    operator.lshift: ("", "shl", "shl"),
    operator.rshift: ("", "ashr", "lshr"),
}
_COMPARISONS = {
    operator.lt: "<",
    operator.le: "<=",
    operator.eq: "==",
    operator.ne: "!=",
    operator.ge: ">=",
    operator.gt: ">",
}
_FLOAT, _SIGNED, _UNSIGNED = range(3)
_ON_FLOATS: dict[Any, str] = {np.rint: "rint", np.floor: "floor", np.sqrt: "sqrt", abs: "fabs"}


def _kind(type: VectorType) -> int:
    if isinstance(type.element, types.Float):
        return _FLOAT
    return _SIGNED if getattr(type.element, "signed", False) else _UNSIGNED


def _common(*operands: Any) -> VectorType | None:
    """The one type of the vectors among some operands. A float does not become an integer unasked."""
    vectors = {type for type in operands if isinstance(type, VectorType)}
    if len(vectors) != 1:
        return None
    (vector,) = vectors
    has_float = any(isinstance(type, types.Float) for type in operands)
    return None if has_float and _kind(vector) != _FLOAT else vector


def _operation_type(instructions: Sequence[str], left: Any, right: Any) -> VectorType | None:
    type = _common(left, right)
    return type if type and instructions[_kind(type)] else None


def _operate(instructions: Sequence[str], emit: Emitter, left: Operand, right: Operand) -> Any:
    instruction = getattr(emit.builder, instructions[_kind(emit.result)])
    return instruction(emit.vector(left, emit.result), emit.vector(right, emit.result))


def _comparison_type(left: Any, right: Any) -> VectorType | None:
    type = _common(left, right)
    return type and type.of(types.boolean)


def _compare(symbol: str, emit: Emitter, left: Operand, right: Operand) -> Any:
    builder, type = emit.builder, _common(left.type, right.type)
    assert type
    of_floats = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered  # only != holds for a NaN
    comparison = (of_floats, builder.icmp_signed, builder.icmp_unsigned)[_kind(type)]
    return comparison(symbol, emit.vector(left, type), emit.vector(right, type))


def _negate(emit: Emitter, vector: Operand) -> Any:
    if _kind(vector.type) == _FLOAT:
        return emit.builder.fneg(vector.value)
    return emit.builder.sub(vector.value.type(None), vector.value)


def _invert(emit: Emitter, vector: Operand) -> Any:
    return emit.builder.not_(vector.value)


def _on_floats(name: str, emit: Emitter, vector: Operand) -> Any:
    return emit.intrinsic(name, vector.value)


def _if_float(type: VectorType) -> VectorType | None:
    return type if _kind(type) == _FLOAT else None


def converted(emit: Emitter, vector: Operand, element: Any) -> Any:
    """`astype`."""
    builder, value, kind = emit.builder, vector.value, _kind(vector.type)
    target = emit.context.get_value_type(vector.type.of(element))
    if element == vector.type.element:
        return value
    if element == types.boolean:
        return _compare("!=", emit, vector, Operand(value.type(None), vector.type))
    grows = element.bitwidth > getattr(vector.type.element, "bitwidth", 1)
    if isinstance(element, types.Float):
        return (builder.fpext if grows else builder.fptrunc, builder.sitofp, builder.uitofp)[kind](value, target)
    if kind == _FLOAT:
        return builder.fptosi(value, target)
    return (builder.sext if kind == _SIGNED else builder.zext)(value, target) if grows else builder.trunc(value, target)


@infer_getattr
class _Methods(AttributeTemplate):
    key = VectorType

    @bound_function("vector.astype")
    def resolve_astype(self, vector: VectorType, arguments: Sequence[Any], keywords: Any) -> Any:
        return signature(vector.of(arguments[0].dtype), *arguments)


def _astype(emit: Emitter, vector: Operand, type: Operand) -> Any:
    return converted(emit, vector, emit.result.element)


def _view(emit: Emitter, vector: Operand, type: Operand) -> Any:
    return emit.builder.bitcast(vector.value, emit.context.get_value_type(emit.result))


def _teach_numpy() -> None:
    for function, instructions in _INSTRUCTIONS.items():
        teach(function, partial(_operation_type, instructions), partial(_operate, instructions), *_PAIRS)
    for function, symbol in _COMPARISONS.items():
        teach(function, _comparison_type, partial(_compare, symbol), *_PAIRS)
    for rounding, name in _ON_FLOATS.items():
        teach(rounding, _if_float, partial(_on_floats, name), [VectorType])
    teach(operator.neg, _common, _negate, [VectorType])
    teach(operator.invert, _common, _invert, [VectorType])
    lower("vector.astype", _astype, [VectorType, types.Any])


_teach_numpy()


def _where_type(flags: Any, chosen: Any, other: Any) -> Any:
    if vector := _common(chosen, other):
        return vector
    return chosen if flags == types.boolean and chosen == other else None


def _where(emit: Emitter, flags: Operand, chosen: Operand, other: Operand) -> Any:
    if not isinstance(emit.result, VectorType):
        return emit.builder.select(flags.value, chosen.value, other.value)
    values = (emit.vector(operand, emit.result) for operand in (chosen, other))
    return emit.builder.select(emit.vector(flags, emit.result.of(types.boolean)), *values)


@compiled_as(_where, _where_type, types.Type, types.Type, types.Type)
def where(flags: Vector, chosen: Vector, other: Vector) -> Vector:
    """`np.where`, also for plain numbers. So one function can serve both numbers and vectors."""
    like = np.asarray(chosen if np.ndim(chosen) else other)
    return np.where(flags, np.asarray(chosen).astype(like.dtype), np.asarray(other).astype(like.dtype))[()]


@compiled_as(lambda emit, number: emit.vector(number, emit.result), VectorType, types.Number)
def spread(number: Any) -> Vector:
    """The number in every lane."""
    return np.full(LANES, number)


@compiled_as(_view, lambda vector, type: vector.of(type.dtype), VectorType, types.NumberClass)
def viewed(vector: Vector, type: Any) -> Vector:
    """The same bits as another type of the same width. numba keeps the method `view` for itself."""
    return vector.view(type)


@compiled_as(lambda emit, a, b: emit.intrinsic("sadd.sat", a.value, b.value), _common, VectorType, VectorType)
def saturated_sum(a: Vector, b: Vector) -> Vector:
    """Of signed integers. It stops at the ends of their type."""
    ends = np.iinfo(a.dtype)
    return (a.astype(np.int64) + b).clip(ends.min, ends.max).astype(a.dtype)


def _signed_as(emit: Emitter, vector: Operand, signs: Operand) -> Any:
    if emit.has_avx2 and vector.type == VectorType(types.int16, SHORT_LANES):
        return emit.avx2("psign.w", vector.value, signs.value)
    builder, zeros = emit.builder, vector.value.type(None)
    unless_negative = builder.select(builder.icmp_signed("==", signs.value, zeros), zeros, vector.value)
    return builder.select(builder.icmp_signed("<", signs.value, zeros), _negate(emit, vector), unless_negative)


@compiled_as(_signed_as, _common, VectorType, VectorType)
def signed_as(vector: Vector, signs: Vector) -> Vector:
    """Integers times the signs of others, which are -1, 0 or 1."""
    return vector * np.sign(signs)


@inline
def clip(value: Vector, limit: Vector) -> Vector:
    """To between -limit and limit. NaN gives -limit."""
    return minimum(maximum(value, -limit), limit)


@inline
def minimum(a: Vector, b: Vector) -> Vector:
    """It is b if either is NaN, which takes one instruction."""
    return where(a < b, a, b)


@inline
def maximum(a: Vector, b: Vector) -> Vector:
    """It is b if either is NaN."""
    return where(a > b, a, b)
