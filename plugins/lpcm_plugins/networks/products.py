"""The matrix product of the networks. Its sums are exact, so vector width and fused multiply-add change no bit.

BLAS spends most of its time packing matrices this small, so a tile is written here in LLVM's vector types.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from lpcm_core.kit.jit import kernel

ROWS = 6  # of a tile, which has two vectors in each: enough sums at once to keep the multipliers busy
FEWEST_COLUMNS = 32


def _tile(matrix: np.ndarray, inputs: np.ndarray, out: np.ndarray, row: int, column: int) -> int:
    """Compute one tile of the product, or the last if it would overhang. Returns its width."""
    out[row : row + ROWS] = matrix[row : row + ROWS] @ inputs
    return out.shape[1]


@intrinsic
def _vector_tile(_: Any, matrix: Any, inputs: Any, out: Any, row: Any, column: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        width = 32 if "+avx512f" in context.codegen().magic_tuple()[2] else 16
        vector, whole = ir.VectorType(ir.FloatType(), width), ir.IntType(64)
        a, b, c = (context.make_array(type)(context, builder, value) for type, value in zip(signature.args, values[:3]))
        (height, depth), columns = cgutils.unpack_tuple(builder, a.shape), builder.extract_value(b.shape, 1)

        def at_most(value: Any, limit: Any) -> Any:
            return builder.select(builder.icmp_signed("<", value, limit), value, limit)

        def address(array: Any, line: Any, length: Any, place: Any, type: Any) -> Any:
            return builder.bitcast(
                builder.gep(array.data, [builder.add(builder.mul(line, length), place)]), type.as_pointer()
            )

        left = at_most(values[4], builder.sub(columns, whole(width)))
        rows = [at_most(builder.add(values[3], whole(r)), builder.sub(height, whole(1))) for r in range(ROWS)]
        sums = [cgutils.alloca_once_value(builder, vector([0.0] * width)) for _ in rows]
        with cgutils.for_range(builder, depth) as loop:
            line = builder.load(address(b, loop.index, columns, left, vector), align=4)
            for r, total in zip(rows, sums):
                weight = builder.insert_element(
                    vector(None), builder.load(address(a, r, depth, loop.index, ir.FloatType())), whole(0)
                )
                spread = builder.shuffle_vector(weight, weight, ir.VectorType(ir.IntType(32), width)(None))
                builder.store(
                    builder.fadd(
                        builder.load(total), builder.fmul(spread, line, flags=["contract"]), flags=["contract"]
                    ),
                    total,
                )
        for r, total in zip(rows, sums):
            builder.store(builder.load(total), address(c, r, columns, left, vector), align=4)
        return whole(width)

    return types.int64(matrix, inputs, out, types.int64, types.int64), build


@overload(_tile, jit_options={"_nrt": False, "forceinline": True}, strict=False)
def _compiled_tile(*arguments: Any) -> Any:
    return lambda matrix, inputs, out, row, column: _vector_tile(matrix, inputs, out, row, column)


@kernel
def multiply(matrix: np.ndarray, inputs: np.ndarray, out: np.ndarray) -> None:
    """All three are contiguous float32, and `inputs` has at least FEWEST_COLUMNS."""
    column = 0
    while column < out.shape[1]:
        width = 0
        for row in range(0, len(out), ROWS):
            width = _tile(matrix, inputs, out, row, column)
        column += width
