"""The constants of each point's laser, for one block of points at a time.

Kernels take a block through one short loop after another, while it stays in the cache. A place in the block keeps its
constants while its laser stays the same. That is nearly always so where points come laser by laser, or in a cycle of
lasers that divides the block.
"""

from typing import Any, NamedTuple

import numpy as np

from lpcm_core.kit.jit import inline
from lpcm_core.kit.vectors import LANES, Vector, bits_of, load, look_up_rows, store

from .calibration import Calibration

BLOCK = 256  # points


class Block(NamedTuple):
    by_laser: np.ndarray  # `Calibration.by_laser`
    rows: np.ndarray  # (BLOCK,) int32
    constants: np.ndarray  # (LANES, BLOCK): the columns of `by_laser` for those rows


def new_block(model: Calibration, type: Any) -> Block:
    """Its constants are floats of some type."""
    return Block(model.by_laser.astype(type, copy=False), np.full(BLOCK, -1, np.int32), np.zeros((LANES, BLOCK), type))


@inline
def set_rows(block: Block, place: int, rows: Vector) -> None:
    """Give a vector of places their rows."""
    if bits_of(rows != load(block.rows, place)):
        store(block.rows, place, rows)
        look_up_rows(block.by_laser, rows, block.constants, place)


@inline
def constant(block: Block, index: int, place: int) -> Vector:
    return load(block.constants, index * BLOCK + place)
