"""The matrix product of the networks. Its sums are exact, so vector width and fused multiply-add change no bit.

BLAS spends most of its time packing matrices this small, and numba does not keep a tile's sums in registers. So one
tile of the product is written here in LLVM's vector types. `_tile` says in numpy what it computes.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from lpcm_core.kit.jit import kernel

ROWS = 6  # of a tile, which has two vectors in each: enough sums at once to keep the multipliers busy
FEWEST_COLUMNS = 32  # the widest tile

_INDEX = ir.IntType(64)
_FUSED = ["contract"]  # lets LLVM use a fused multiply-add


@kernel
def multiply(matrix: np.ndarray, inputs: np.ndarray, out: np.ndarray) -> None:
    """out = matrix @ inputs. All three are contiguous float32, and `inputs` has at least FEWEST_COLUMNS."""
    column = 0
    while column < out.shape[1]:
        width = 0
        for row in range(0, len(out), ROWS):
            width = _tile(matrix, inputs, out, row, column)
        column += width


def _tile(matrix: np.ndarray, inputs: np.ndarray, out: np.ndarray, row: int, column: int) -> int:
    """Compute the tile at a row and a column, and return its width. This body runs only with the compiler off."""
    out[row : row + ROWS] = matrix[row : row + ROWS] @ inputs
    return out.shape[1]


@overload(_tile, jit_options={"_nrt": False, "forceinline": True}, strict=False)
def _compiled_tile(*arguments: Any) -> Any:
    return lambda matrix, inputs, out, row, column: _vector_tile(matrix, inputs, out, row, column)


@intrinsic
def _vector_tile(_: Any, matrix: Any, inputs: Any, out: Any, row: Any, column: Any) -> Any:
    return types.int64(matrix, inputs, out, types.int64, types.int64), _build_tile


def _build_tile(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit a tile's code. One that would overhang is moved back, and so computes some sums a second time."""
    _, _, cpu_features = context.codegen().magic_tuple()
    width = 32 if "+avx512f" in cpu_features else 16
    vector = ir.VectorType(ir.FloatType(), width)
    matrix, inputs, out = (
        context.make_array(type)(context, builder, value) for type, value in zip(signature.args, arguments[:3])
    )
    first_row, first_column = arguments[3:]
    height, depth = cgutils.unpack_tuple(builder, matrix.shape)
    columns = builder.extract_value(inputs.shape, 1)

    def at_most(value: Any, limit: Any) -> Any:
        return builder.select(builder.icmp_signed("<", value, limit), value, limit)

    def address(array: Any, row: Any, row_length: Any, column: Any, type: Any) -> Any:
        index = builder.add(builder.mul(row, row_length), column)
        return builder.bitcast(builder.gep(array.data, [index]), type.as_pointer())

    def broadcast(scalar: Any) -> Any:
        in_first_lane = builder.insert_element(vector(None), scalar, _INDEX(0))
        all_first = ir.VectorType(ir.IntType(32), width)(None)
        return builder.shuffle_vector(in_first_lane, in_first_lane, all_first)

    left = at_most(first_column, builder.sub(columns, _INDEX(width)))
    last_row = builder.sub(height, _INDEX(1))
    rows = [at_most(builder.add(first_row, _INDEX(offset)), last_row) for offset in range(ROWS)]
    sums = [cgutils.alloca_once_value(builder, vector([0.0] * width)) for _ in rows]
    with cgutils.for_range(builder, depth) as loop:
        line = builder.load(address(inputs, loop.index, columns, left, vector), align=4)
        for row, total in zip(rows, sums):
            weight = builder.load(address(matrix, row, depth, loop.index, ir.FloatType()))
            product = builder.fmul(broadcast(weight), line, flags=_FUSED)
            builder.store(builder.fadd(builder.load(total), product, flags=_FUSED), total)
    for row, total in zip(rows, sums):
        builder.store(builder.load(total), address(out, row, columns, left, vector), align=4)
    return _INDEX(width)
