"""A network's layers, as a file stores them."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

import numpy as np

from lpcm_core.errors import require
from lpcm_core.kit.weights import parse_weights
from lpcm_core.kit.wire import Cursor, Packer

ONE = 128  # the integer that stands for 1.0 in an input, an activation or an output
LARGEST = 2047  # of any of them
EXACT = 1 << 24  # float32 holds every integer up to here, so sums that stay below are the same in any order
MOST_LAYERS, MOST_CHANNELS, MOST_WEIGHTS, WIDEST_KERNEL, MOST_STRIDE = 16, 256, 1 << 19, 5, 4

type Pair = tuple[int, int]  # along rows, along columns


@dataclass(frozen=True, eq=False)
class Layer:
    """A convolution. With a 1 x 1 kernel it is a dense layer, and with `up` a deconvolution."""

    weights: np.ndarray  # (outputs, inputs, height, width) int8
    biases: np.ndarray  # (outputs,) int32
    shift: int
    down: Pair = (1, 1)
    up: Pair = (1, 1)  # so many outputs of each channel become neighbouring cells
    skip: int = 0  # also reads the output of this layer, counted from 1; 0 for none

    @property
    def channels(self) -> int:
        return len(self.weights) // (self.up[0] * self.up[1])

    @functools.cached_property
    def matrix(self) -> np.ndarray:
        return self.weights.reshape(len(self.weights), -1).astype(np.float32)


type Network = Sequence[Layer]


def pack_network(packer: Packer, network: Network) -> Packer:
    packer.count(len(network))
    for layer in network:
        for number in (*layer.weights.shape, *layer.down, *layer.up, layer.skip, layer.shift):
            packer.count(number)
        packer.integers(layer.biases.tolist()).extend(layer.weights.astype(np.int8).tobytes())
    return packer


def unpack_network(cursor: Cursor, inputs: int, outputs: int) -> Network:
    """Refuses layers that do not fit together, and any whose sums could be inexact."""
    network: list[Layer] = []
    sizes, total = [(inputs, 1, 1)], 0  # of each output: its channels, and how many cells one of its cells spans
    for index in range(cursor.count(MOST_LAYERS)):
        shape = [cursor.count(most) for most in (MOST_CHANNELS, 2 * MOST_CHANNELS, WIDEST_KERNEL, WIDEST_KERNEL)]
        down, up = ((cursor.count(MOST_STRIDE), cursor.count(MOST_STRIDE)) for _ in range(2))
        skip, shift, (channels, tall, wide) = cursor.count(index), cursor.count(20), sizes[-1]
        require(min(*shape, *down, *up) and shape[2] % 2 and shape[3] % 2, "a layer's shape is out of range")
        require((total := total + int(np.prod(shape))) <= MOST_WEIGHTS, "a network is past the size limit")
        require(shape[1] == channels + bool(skip) * sizes[skip][0], "a layer does not fit the one before it")
        require(not skip or sizes[skip][1:] == (tall, wide), "a layer skips from another resolution")
        tall, wide = tall * down[0], wide * down[1]
        require(not (tall % up[0] or wide % up[1] or shape[0] % (up[0] * up[1])), "a layer's output is too fine")
        biases = np.array([float(bias) for bias in cursor.integers(shape[0])])
        weights = np.frombuffer(cursor.take(int(np.prod(shape))), np.int8).reshape(shape)
        sums = np.abs(weights.astype(np.int64)).sum(axis=(1, 2, 3)) * LARGEST + np.abs(biases)
        require(sums.max() < EXACT, "a layer's sums could overflow")
        network.append(Layer(weights, biases.astype(np.int32), shift, down, up, skip))
        sizes.append((network[-1].channels, tall // up[0], wide // up[1]))
    require(network and sizes[-1] == (outputs, 1, 1), "a network does not give the outputs it is used for")
    return network


@functools.cache
def shipped(name: str) -> bytes:
    return parse_weights(files(__package__).joinpath(f"shipped/{name}.weights").read_bytes())[1]
