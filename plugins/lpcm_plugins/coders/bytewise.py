"""Makes a coder of any byte compressor: it gets the tokens, one a byte, grouped by context."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from lpcm_core.contracts import Context
from lpcm_core.errors import require
from lpcm_core.kit.wire import Cursor, Packer

from .image.residuals import Tuning, from_tokens, to_symbols, tuning_for
from .image.tokens import CONTEXTS, NO_CONTEXT, USED_TOKENS
from .rans.sources import grouped_source


class ByteCoder(ABC):
    @abstractmethod
    def compress(self, data: bytes) -> bytes: ...

    @abstractmethod
    def decompress(self, data: bytes, size: int) -> bytes:
        """`size` is the length that was compressed. Damaged data must not make many more bytes than that."""

    def encode(self, plane: np.ndarray, context: Context) -> bytes:
        if context.is_mask:
            runs = np.diff(np.flatnonzero(np.diff(plane.ravel(), prepend=0)), prepend=0).astype(np.int32)
            return bytes(Packer().count(len(runs))) + self.encode(runs, _runs_context(context, len(runs)))
        tuning = tuning_for(plane, context)
        symbols = to_symbols(plane, context, tuning)
        contexts = (symbols.keys >> 8).astype(np.uint8)
        sizes = np.bincount(contexts, minlength=CONTEXTS)[:NO_CONTEXT]
        tokens = symbols.keys.astype(np.uint8)[np.argsort(contexts, kind="stable")[: sizes.sum()]]
        head = Packer([tuning.pack()]).count(len(used := np.trim_zeros(sizes, "b")))
        for size in used.tolist():
            head.count(size)
        return bytes(head.blob(symbols.raw)) + self.compress(tokens.tobytes())

    def decode(self, data: bytes, context: Context) -> np.ndarray:
        cursor, cells = Cursor(data), int(np.prod(context.shape))
        if context.is_mask:
            runs = cursor.count(cells)
            edges = np.cumsum(self.decode(cursor.rest(), _runs_context(context, runs)), dtype=np.int64)
            require((np.diff(edges, prepend=-1, append=cells) > 0).all(), "a mask's runs do not fit it")
            changes = np.zeros(cells, np.int32)
            changes[edges] = 1
            return np.bitwise_xor.accumulate(changes).reshape(context.shape)
        tuning, sizes = Tuning.unpack(cursor.count(31)), np.zeros(CONTEXTS, np.int64)
        for index in range(cursor.count(NO_CONTEXT)):
            sizes[index] = cursor.count(cells)
        raw, size = cursor.blob(), int(sizes.sum())
        require(size <= cells, "a plane has more tokens than cells")
        tokens = self.decompress(cursor.rest(), size)
        known = np.frombuffer(tokens, np.uint8).max(initial=0) < USED_TOKENS
        require(len(tokens) == size and known, "a plane's tokens are broken")
        return from_tokens(grouped_source(sizes, tokens, raw), context, tuning)


def _runs_context(context: Context, runs: int) -> Context:
    """A mask is the list of its runs, 0s and 1s in turn, less the last."""
    return replace(context, shape=(runs,), classes=(np.arange(runs) % 2).astype(np.uint8))
