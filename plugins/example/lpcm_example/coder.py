"""A whole coder: each value less the one before it, through LZMA."""

import lzma

import numpy as np

from lpcm_core.contracts import Context


class Differences:
    def __init__(self, preset: int = 1) -> None:
        self._filters = [{"id": lzma.FILTER_LZMA2, "preset": preset}]

    def encode(self, plane: np.ndarray, context: Context) -> bytes:
        values = plane.ravel() if context.mask is None else plane[context.mask]
        steps = np.diff(values, prepend=np.int32(0))  # int32 wraps around, and the decoder's sum wraps back
        folded = (steps << 1) ^ (steps >> 31)  # 0, -1, 1, -2 become 0, 1, 2, 3
        by_byte = folded.astype("<i4").view(np.uint8).reshape(-1, 4).T  # all the lowest bytes come first
        return lzma.compress(by_byte.tobytes(), lzma.FORMAT_RAW, filters=self._filters)

    def decode(self, data: bytes, context: Context) -> np.ndarray:
        mask = np.ones(context.shape, bool) if context.mask is None else context.mask
        size = 4 * int(mask.sum())  # damaged data may not expand past this
        by_byte = lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=self._filters).decompress(data, size)
        folded = np.frombuffer(by_byte, np.uint8).reshape(4, -1).T.copy().view("<u4")[:, 0]
        steps = ((folded >> 1) ^ -(folded & 1)).astype(np.int32)
        plane = np.zeros(context.shape, np.int32)
        plane[mask] = np.cumsum(steps, dtype=np.int32)
        return plane
