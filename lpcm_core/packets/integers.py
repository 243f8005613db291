"""The integer that each packet has at one offset."""

import numpy as np

from .description import WIDEST_NUMBER


def read_integers(packets: np.ndarray, offset: int, width: int, is_big_endian: bool) -> np.ndarray:
    """uint64, from (count, size) bytes."""
    words = np.zeros((len(packets), WIDEST_NUMBER), np.uint8)
    words[:, :width] = _lowest_first(packets, offset, width, is_big_endian)
    return words.view("<u8")[:, 0].astype(np.uint64, copy=False)


def write_integers(packets: np.ndarray, offset: int, width: int, is_big_endian: bool, values: np.ndarray) -> None:
    """Only the low `width` bytes of each value are written."""
    words = values.astype("<u8").view(np.uint8).reshape(-1, WIDEST_NUMBER)
    _lowest_first(packets, offset, width, is_big_endian)[:] = words[:, :width]


def _lowest_first(packets: np.ndarray, offset: int, width: int, is_big_endian: bool) -> np.ndarray:
    return packets[:, offset : offset + width][:, :: -1 if is_big_endian else 1]
