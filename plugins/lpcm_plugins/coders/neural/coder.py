"""The `neural` plugin. It has one network for ranges and one for fields, and the file stores their weights."""

import functools
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from lpcm_core.contracts import Context, Role
from lpcm_core.errors import require
from lpcm_core.kit.wire import Cursor, Packer

from ...networks.weights import shipped
from ..image.costs import cell_bits
from ..image.tuning import Tuning, tuning_for
from ..image.wavefront import unskewed, wave_shape
from ..rans.coder import Rans
from . import mixture
from .mixture import LOWEST_STATE, MOST_VALUES, STATE_BYTES, Alphabet
from .passes import decode_wave, find_spans
from .taps import PlaneModel

NETWORKS = ("range", "field")
BY_RANS, BY_NETWORK = b"\0", b"\1"  # a stream's first byte
FEWEST_BITS = 0.5  # a value: a plane that `rans` codes in fewer is not worth the network's time
FARTHEST_VALUE = 1 << 29  # so that no difference overflows


class _Spans(NamedTuple):
    """An image, ready for rANS."""

    tuning: Tuning
    alphabet: Alphabet
    spans: np.ndarray


class Neural:
    """Lists, masks and any image on which a network does not pay go to `rans`."""

    def __init__(self) -> None:
        self._own_weights: Mapping[str, bytes] = {}
        self._rans = Rans()

    @functools.cached_property
    def data(self) -> bytes:
        return b"".join(Packer().blob(self._own_weights.get(name) or shipped(name)) for name in NETWORKS)

    def restore(self, version: int, data: bytes) -> Self:
        other = type(self)()
        other.data = data
        return other

    def with_weights(self, name: str, data: bytes) -> Self | None:
        if name not in NETWORKS:
            return None
        PlaneModel.unpack(data)  # refuses broken weights now
        other = type(self)()
        other._own_weights = {**self._own_weights, name: data}
        return other

    @functools.cached_property
    def without_fields(self) -> Self:
        range_weights = Cursor(self.data).blob()
        return self.restore(1, bytes(Packer().blob(range_weights).blob(b"")))

    def encode(self, plane: np.ndarray, context: Context) -> bytes:
        plain = BY_RANS + self._rans.encode(plane, context)
        is_dear = context.mask is not None and 8 * len(plain) > FEWEST_BITS * np.count_nonzero(context.mask)
        found = self._spans(plane, context) if is_dear else None
        if found is None:
            return plain
        states, data = mixture.encode_spans(found.spans)
        head = Packer(BY_NETWORK).count(found.tuning.pack()).integers([found.alphabet.least]).count(found.alphabet.size)
        for state in states:
            head += state.to_bytes(STATE_BYTES, "little")
        return smaller(plain, bytes(head) + data)

    def decode(self, data: bytes, context: Context) -> np.ndarray:
        cursor = Cursor(data)
        is_by_network = cursor.count(most=1)
        if not is_by_network:
            return self._rans.decode(cursor.rest(), context)
        model = self._model(context)
        require(model, "a network is asked for a plane that none can take")
        assert model

        tuning = Tuning.unpack(cursor)
        alphabet = Alphabet(least=cursor.integer(), size=cursor.count(MOST_VALUES))
        states = np.array([int.from_bytes(cursor.take(STATE_BYTES), "little") for _ in range(context.shape[0])])
        is_sound = alphabet.size and abs(alphabet.least) < FARTHEST_VALUE and states.min() >= LOWEST_STATE
        require(is_sound, "a rANS stream is broken")

        stream = cursor.rest()
        wave, used = decode_wave(model, context, tuning, alphabet, states, stream)
        require(used == len(stream) and (states == LOWEST_STATE).all(), "a plane's bytes do not end with its values")
        return unskewed(wave, context.shape)

    def cell_bits(self, plane: np.ndarray, context: Context) -> np.ndarray:
        found = self._spans(plane, context)
        if found is None:
            return cell_bits(plane, context)
        counts = np.ones(wave_shape(context.shape))
        counts[:, : len(plane)] = np.maximum(found.spans[:, 1] - found.spans[:, 0], 1)
        return unskewed((mixture.PRECISION - np.log2(counts)).astype(np.float32), context.shape)

    @functools.cached_property
    def _models(self) -> dict[str, PlaneModel | None]:
        cursor = Cursor(self.data)
        weights = {name: cursor.blob() for name in NETWORKS}
        return {name: PlaneModel.unpack(data) if data else None for name, data in weights.items()}

    def _model(self, context: Context) -> PlaneModel | None:
        """The networks take only the first layer of the ranges and of each field, which come with a grid."""
        if context.grid is None or context.mask is None:
            return None
        return self._models["range" if context.role == Role.RANGE else "field"]

    def _spans(self, plane: np.ndarray, context: Context) -> _Spans | None:
        """None if no network can take the plane."""
        model = self._model(context)
        if model is None:
            return None
        values = plane[context.mask]
        least = int(values.min())
        alphabet = Alphabet(least, size=int(values.max()) - least + 1)
        if alphabet.size > MOST_VALUES or abs(least) >= FARTHEST_VALUE:
            return None
        tuning = tuning_for(plane, context)
        return _Spans(tuning, alphabet, find_spans(model, plane, context, tuning, alphabet))


def smaller(by_rans: bytes, by_network: bytes) -> bytes:
    """The stream to keep. On a tie it is that of `rans`, which decodes faster."""
    return by_network if len(by_network) < len(by_rans) else by_rans
