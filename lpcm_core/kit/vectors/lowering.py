"""The type of a vector in numba, and how an operation on it becomes LLVM instructions."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing import signature
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

LANES = 8  # of 32 bits, they fill a register of AVX2
SHORT_LANES = 2 * LANES  # of 16 bits
WIDE_LANES = 2 * LANES  # they fill several registers, whose chains of arithmetic overlap
INT32 = ir.IntType(32)

type Vector = Any  # to the type checker


class VectorType(types.Type):
    def __init__(self, element: Any, lanes: int = LANES) -> None:
        self.element, self.lanes = element, lanes
        super().__init__(f"Vector({element}, {lanes})")

    def of(self, element: Any) -> VectorType:
        """As many lanes of another type."""
        return VectorType(element, self.lanes)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, type: VectorType) -> None:
        super().__init__(manager, type, ir.VectorType(manager.lookup(type.element).get_value_type(), type.lanes))


class Operand(NamedTuple):
    value: Any  # LLVM's
    type: Any  # numba's


class Emitter(NamedTuple):
    """What an operation writes its instructions with."""

    context: Any
    builder: Any
    result: Any  # the type that it returns

    def vector(self, operand: Operand, type: VectorType) -> Any:
        """A vector as it is, or a number in every lane of one."""
        if isinstance(operand.type, VectorType):
            return operand.value
        number = self.context.cast(self.builder, operand.value, operand.type, type.element)
        first = self.builder.insert_element(ir.VectorType(number.type, type.lanes)(ir.Undefined), number, INT32(0))
        return self.shuffle(first, first, [0] * type.lanes)

    @property
    def has_avx2(self) -> bool:
        _, _, features = self.context.codegen().magic_tuple()
        return "+avx2" in features

    def avx2(self, name: str, *values: Any) -> Any:
        """Call an instruction that LLVM has no portable name for. It gives the type of its first argument."""
        function_type = ir.FunctionType(values[0].type, [value.type for value in values])
        function = cgutils.get_or_insert_function(self.builder.module, function_type, f"llvm.x86.avx2.{name}")
        return self.builder.call(function, values)

    def shuffle(self, first: Any, second: Any, lanes: Sequence[int]) -> Any:
        """Some lanes of two vectors, which are numbered as if they were one."""
        return self.builder.shuffle_vector(first, second, ir.VectorType(INT32, len(lanes))(list(lanes)))

    def intrinsic(self, name: str, *values: Any, returns: Any = None) -> Any:
        """Call one of LLVM's own functions, which is named for the type of its first argument."""
        type = values[0].type
        suffix = (
            f"v{type.count}{type.element.intrinsic_name}" if isinstance(type, ir.VectorType) else type.intrinsic_name
        )
        function_type = ir.FunctionType(returns or type, [value.type for value in values])
        function = cgutils.get_or_insert_function(self.builder.module, function_type, f"llvm.{name}.{suffix}")
        return self.builder.call(function, values)


def teach(function: Any, returns: Callable[..., Any], emit: Callable[..., Any], *forms: Sequence[Any]) -> None:
    """Let kernels call `function` on arguments of some forms, each a class of types for each argument.

    `returns` gives the result's type from the arguments', or None if they do not suit. `emit` takes an `Emitter` and
    the operands.
    """

    class Template(AbstractTemplate):
        key = function

        def generic(self, arguments: Sequence[Any], keywords: Any) -> Any:
            if any(
                len(form) == len(arguments) and all(map(isinstance, arguments, form, strict=True)) for form in forms
            ):
                result = returns(*arguments)
                return None if result is None else signature(result, *arguments)
            return None

    infer_global(function, types.Function(Template))
    lower(function, emit, *forms)


def lower(key: Any, emit: Callable[..., Any], *forms: Sequence[Any]) -> None:
    """The half of `teach` that writes instructions."""

    def implementation(context: Any, builder: Any, called: Any, values: Sequence[Any]) -> Any:
        result = emit(Emitter(context, builder, called.return_type), *map(Operand, values, called.args, strict=True))
        return context.get_dummy_value() if result is None else result

    for form in forms:
        lower_builtin(key, *form)(implementation)


def compiled_as[Function: Callable[..., Any]](
    emit: Callable[..., Any], returns: Callable[..., Any], *form: Any
) -> Callable[[Function], Function]:
    """Mark a new operation. Its body says in numpy what it means, and runs only with NUMBA_DISABLE_JIT."""

    def taught(function: Function) -> Function:
        @functools.wraps(function)
        def operation(*arguments: Any) -> Any:
            return _as_vectors(function(*arguments))

        teach(operation, returns, emit, form)
        return cast(Function, operation)

    return taught


class _Uncompiled(np.ndarray):
    """A vector with NUMBA_DISABLE_JIT. As when it is compiled, every number beside it takes its type."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *inputs: Any, **options: Any) -> Any:
        arrays = [np.asarray(each) if np.ndim(each) else np.asarray(each).astype(self.dtype) for each in inputs]
        with np.errstate(all="ignore"):
            return _as_vectors(getattr(ufunc, method)(*arrays, **options))


def _as_vectors(result: Any) -> Any:
    if isinstance(result, tuple):
        return tuple(map(_as_vectors, result))
    return result.view(_Uncompiled) if isinstance(result, np.ndarray) else result
