"""Makes a coder of any byte compressor (spec/coders.md, "The byte coders").

The shared front end turns a plane into tokens, one a byte. A byte compressor knows no contexts, so the tokens are
grouped by context, which puts those with like statistics side by side. A mask is coded as the list of its runs.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from lpcm_core.contracts import Context
from lpcm_core.errors import require
from lpcm_core.kit.wire import Cursor, Packer

from .image.residuals import from_tokens, to_symbols
from .image.sources import grouped_source
from .image.tokens import CONTEXTS, NO_CONTEXT, USED_TOKENS
from .image.tuning import Tuning, tuning_for


class ByteCoder(ABC):
    @abstractmethod
    def compress(self, data: bytes) -> bytes: ...

    @abstractmethod
    def decompress(self, data: bytes, size: int) -> bytes:
        """`size` is the length that was compressed. Damaged data must not make many more bytes than that."""

    def encode(self, plane: np.ndarray, context: Context) -> bytes:
        if context.is_mask:
            return self._encode_runs(plane, context)
        tuning = tuning_for(plane, context)
        symbols = to_symbols(plane, context, tuning)
        sizes, tokens = _grouped(symbols.keys)
        head = Packer().count(tuning.pack()).count(len(sizes))
        for size in sizes:
            head.count(size)
        head.blob(symbols.raw)
        return bytes(head) + self.compress(tokens)

    def decode(self, data: bytes, context: Context) -> np.ndarray:
        cursor = Cursor(data)
        if context.is_mask:
            return self._decode_runs(cursor, context)
        cells = math.prod(context.shape)
        tuning = Tuning.unpack(cursor)
        sizes = np.zeros(CONTEXTS, np.int64)
        for index in range(cursor.count(NO_CONTEXT)):
            sizes[index] = cursor.count(cells)
        raw = cursor.blob()

        count = int(sizes.sum())
        require(count <= cells, "a plane has more tokens than cells")
        tokens = self.decompress(cursor.rest(), count)
        are_known = np.frombuffer(tokens, np.uint8).max(initial=0) < USED_TOKENS
        require(len(tokens) == count and are_known, "a plane's tokens are broken")
        return from_tokens(grouped_source(sizes, tokens, raw), context, tuning)

    def _encode_runs(self, mask: np.ndarray, context: Context) -> bytes:
        edges = np.flatnonzero(np.diff(mask.ravel(), prepend=0))
        runs = np.diff(edges, prepend=0).astype(np.int32)
        return bytes(Packer().count(len(runs))) + self.encode(runs, _runs_context(context, len(runs)))

    def _decode_runs(self, cursor: Cursor, context: Context) -> np.ndarray:
        cells = math.prod(context.shape)
        count = cursor.count(cells)
        runs = self.decode(cursor.rest(), _runs_context(context, count))
        edges = np.cumsum(runs, dtype=np.int64)
        require((np.diff(edges, prepend=-1, append=cells) > 0).all(), "a mask's runs do not fit it")
        changes = np.zeros(cells, np.int32)
        changes[edges] = 1
        return np.bitwise_xor.accumulate(changes).reshape(context.shape)


def _grouped(keys: np.ndarray) -> tuple[list[int], bytes]:
    """The number of tokens in each context up to the last in use, and the tokens, context by context."""
    contexts = (keys >> 8).astype(np.uint8)
    tokens = keys.astype(np.uint8)
    sizes = np.bincount(contexts, minlength=CONTEXTS)[:NO_CONTEXT]
    order = np.argsort(contexts, kind="stable")[: sizes.sum()]  # cells with no value sort last
    return np.trim_zeros(sizes, "b").tolist(), tokens[order].tobytes()


def _runs_context(context: Context, runs: int) -> Context:
    """A mask is the list of its runs, of 0s and of 1s in turn, less the last. Each kind has its class."""
    return replace(context, shape=(runs,), classes=(np.arange(runs) % 2).astype(np.uint8))
