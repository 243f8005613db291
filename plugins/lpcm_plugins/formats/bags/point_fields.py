"""The type of a point, from the list of fields that a cloud message carries."""

import functools
from typing import NamedTuple

import numpy as np

from lpcm_core.errors import LpcmError
from lpcm_core.kit import limits


class PointField(NamedTuple):
    name: str
    offset: int
    code: int  # of its type
    values: int = 1


@functools.lru_cache(maxsize=64)
def point_type(fields: tuple[PointField, ...], types: tuple[str, ...], order: str, size: int) -> np.dtype:
    """`types` are those of the codes from 1.

    A field that overlaps an earlier one, or repeats its name, is left to the bytes that hold it.
    """
    if size > limits.POINT_BYTES:
        raise LpcmError(f"its point_step of {size} is past the limit of {limits.POINT_BYTES}")
    kept: dict[str, tuple[np.dtype, int]] = {}
    for name, offset, code, count in fields:
        if not 1 <= code <= len(types):
            raise LpcmError(f"its field {name!r} has the unknown type {code}")
        number = np.dtype(order + types[code - 1])
        end = offset + number.itemsize * max(count, 1)
        if end > size and count:
            raise LpcmError(f"its field {name!r} lies outside its point_step of {size}")
        free = all(end <= at or at + type.itemsize <= offset for type, at in kept.values())
        if name and name not in kept and free and end <= size:
            shape = (count,) if count > 1 else ()
            kept[name] = np.dtype((number, shape)), offset
    formats = [type for type, _ in kept.values()]
    offsets = [at for _, at in kept.values()]
    return np.dtype({"names": list(kept), "formats": formats, "offsets": offsets, "itemsize": size})
