"""A network's layers, as a file stores them."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from lpcm_core.errors import require
from lpcm_core.kit.weights import parse_weights
from lpcm_core.kit.wire import Cursor, Packer

ONE = 128  # the integer that stands for 1.0 in an input, an activation or an output
LARGEST = 2047  # of any of them
EXACT = 1 << 24  # float32 holds every integer up to here, so sums that stay below are the same in any order
MOST_LAYERS = 16
MOST_CHANNELS = 256
MOST_WEIGHTS = 1 << 19
WIDEST_KERNEL = 5
MOST_STRIDE = 4
MOST_SHIFT = 20

type Pair = tuple[int, int]  # along rows, along columns


@dataclass(frozen=True, eq=False)
class Layer:
    """A convolution. With a 1 x 1 kernel it is a dense layer, and with `up` a deconvolution."""

    weights: np.ndarray  # (outputs, inputs, height, width) int8
    biases: np.ndarray  # (outputs,) int32
    shift: int  # sums are divided by 2^shift
    down: Pair = (1, 1)
    up: Pair = (1, 1)  # so many outputs of each channel become neighbouring cells
    skip: int = 0  # also reads the output of this layer, counted from 1; 0 for none

    @property
    def channels(self) -> int:
        return len(self.weights) // (self.up[0] * self.up[1])

    @property
    def is_dense(self) -> bool:
        return self.weights.shape[2:] == self.down == self.up == (1, 1) and not self.skip

    @functools.cached_property
    def matrix(self) -> np.ndarray:
        return self.weights.reshape(len(self.weights), -1).astype(np.float32)


type Network = Sequence[Layer]


def pack_network(packer: Packer, network: Network) -> Packer:
    packer.count(len(network))
    for layer in network:
        for number in (*layer.weights.shape, *layer.down, *layer.up, layer.skip, layer.shift):
            packer.count(number)
        packer.integers(layer.biases.tolist())
        packer.extend(layer.weights.astype(np.int8).tobytes())
    return packer


class _Output(NamedTuple):
    """What a layer gives."""

    channels: int
    span: Pair  # how many of the image's cells one of its cells covers


def unpack_network(cursor: Cursor, inputs: int, outputs: int) -> Network:
    """Refuses layers that do not fit together, and any whose sums could be inexact."""
    network: list[Layer] = []
    given = [_Output(inputs, (1, 1))]
    for _ in range(cursor.count(MOST_LAYERS)):
        room = MOST_WEIGHTS - sum(layer.weights.size for layer in network)
        layer = _unpack_layer(cursor, len(network), room)
        given.append(_output_of(layer, given))
        network.append(layer)
    require(network and given[-1] == (outputs, (1, 1)), "a network does not give the outputs it is used for")
    return network


def _unpack_layer(cursor: Cursor, layers_before: int, most_weights: int) -> Layer:
    outputs, inputs = cursor.count(MOST_CHANNELS), cursor.count(2 * MOST_CHANNELS)
    height, width = cursor.count(WIDEST_KERNEL), cursor.count(WIDEST_KERNEL)
    down = cursor.count(MOST_STRIDE), cursor.count(MOST_STRIDE)
    up = cursor.count(MOST_STRIDE), cursor.count(MOST_STRIDE)
    skip = cursor.count(layers_before)
    shift = cursor.count(MOST_SHIFT)
    shape = (outputs, inputs, height, width)
    require(min(*shape, *down, *up) and height % 2 and width % 2, "a layer's shape is out of range")
    require(math.prod(shape) <= most_weights, "a network is past the size limit")

    biases = np.array([float(bias) for bias in cursor.integers(outputs)])  # they may not fit any integer type
    weights = np.frombuffer(cursor.take(math.prod(shape)), np.int8).reshape(shape)
    largest_sums = np.abs(weights.astype(np.int64)).sum(axis=(1, 2, 3)) * LARGEST + np.abs(biases)
    require(largest_sums.max() < EXACT, "a layer's sums could overflow")
    return Layer(weights, biases.astype(np.int32), shift, down, up, skip)


def _output_of(layer: Layer, given: Sequence[_Output]) -> _Output:
    """`given` has the network's input, and the output of each layer before."""
    sources = [given[-1], given[layer.skip]] if layer.skip else [given[-1]]
    outputs, inputs, _, _ = layer.weights.shape
    require(inputs == sum(source.channels for source in sources), "a layer does not fit the one before it")
    require(sources[-1].span == sources[0].span, "a layer skips from another resolution")
    tall, wide = (span * stride for span, stride in zip(sources[0].span, layer.down))
    up_rows, up_columns = layer.up
    divides = tall % up_rows == 0 and wide % up_columns == 0 and outputs % (up_rows * up_columns) == 0
    require(divides, "a layer's output is too fine")
    return _Output(layer.channels, (tall // up_rows, wide // up_columns))


@functools.cache
def shipped(name: str) -> bytes:
    """The weights that come with LPCM."""
    _, weights = parse_weights(files(__package__).joinpath(f"shipped/{name}.weights").read_bytes())
    return weights
