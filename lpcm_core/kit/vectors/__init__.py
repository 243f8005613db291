"""Vectors for kernels: numpy arrays of LANES numbers that live in registers.

The compiler vectorises a simple loop by itself. It gives up on one that gathers, packs or transposes, and wraps a short
one in tests that cost more than its work. Such a loop is written on vectors instead. They become LLVM's portable vector
instructions, so one source gives the same bits on every processor.

A vector takes numpy's operators, `astype` and the functions of `arithmetic.py`, and one of floats also `abs`,
`np.sqrt`, `np.rint` and `np.floor`. A number beside it takes its type. Two vectors must have one type, and none changes
in place. With NUMBA_DISABLE_JIT it is an array.

    lowering     the type, and how an operation is taught to numba
    arithmetic   operations on each lane by itself
    shuffles     operations across the lanes
    memory       from arrays to vectors, and back
"""

from .arithmetic import clip, maximum, minimum, saturated_sum, signed_as, spread, viewed, where
from .lowering import LANES, SHORT_LANES, WIDE_LANES, Vector
from .memory import aligned_zeros, gather, load, load_shorts, load_tail, load_wide, scatter, store, store_tail
from .shuffles import (
    bits_of,
    count_bits,
    count_of,
    dealt,
    halves,
    joined,
    lane_numbers,
    load_transposed,
    look_up_rows,
    packed,
    running_sums,
    sum_of,
    transposed,
    union_of,
)

__all__ = [
    "LANES",
    "SHORT_LANES",
    "WIDE_LANES",
    "Vector",
    "aligned_zeros",
    "bits_of",
    "clip",
    "count_bits",
    "count_of",
    "dealt",
    "gather",
    "halves",
    "joined",
    "lane_numbers",
    "load",
    "load_shorts",
    "load_tail",
    "load_transposed",
    "load_wide",
    "look_up_rows",
    "maximum",
    "minimum",
    "packed",
    "running_sums",
    "saturated_sum",
    "scatter",
    "signed_as",
    "spread",
    "store",
    "store_tail",
    "sum_of",
    "transposed",
    "union_of",
    "viewed",
    "where",
]
