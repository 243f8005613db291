"""Runs a network. Its integers ride in float32, which holds every sum exactly."""

from typing import NamedTuple

import numpy as np

from lpcm_core.errors import require
from lpcm_core.kit.jit import kernel, u32

from .products import FEWEST_COLUMNS, multiply
from .weights import LARGEST, Layer, Network

F = np.float32


@kernel
def _apply(
    matrix: np.ndarray, biases: np.ndarray, shift: int, hidden: bool, inputs: np.ndarray, out: np.ndarray
) -> None:
    """One layer on (channels, N) inputs. A hidden layer's outputs are not negative."""
    multiply(matrix, inputs, out)
    scale, least = F(1) / F(1 << shift), F(0 if hidden else -LARGEST)
    for channel in range(len(out)):
        line, bias = out[channel], biases[channel]
        for i in range(len(line)):
            value = np.floor((line[i] + bias) * scale)
            value = value if value > least else least
            line[i] = value if value < F(LARGEST) else F(LARGEST)


class Dense(NamedTuple):
    """A network of dense layers, laid out for kernels."""

    shapes: np.ndarray  # (layers, 3): outputs, inputs, shift
    matrices: np.ndarray
    biases: np.ndarray


def dense(network: Network) -> Dense:
    plain = all(
        (layer.weights.shape[2:], layer.down, layer.up, layer.skip) == ((1, 1), (1, 1), (1, 1), 0) for layer in network
    )
    require(plain, "a coder's network has a layer that is not dense")
    shapes = np.array([(*layer.matrix.shape, layer.shift) for layer in network])
    matrices = np.concatenate([layer.matrix.ravel() for layer in network])
    return Dense(shapes, matrices, np.concatenate([layer.biases for layer in network]).astype(F))


@kernel
def run_dense(network: Dense, values: np.ndarray) -> None:
    """`values` is (channels, N): the inputs, and room after them for each layer's outputs in turn."""
    weight, bias, start = 0, 0, 0
    for layer in range(len(network.shapes)):
        outputs, inputs, shift = network.shapes[layer, 0], network.shapes[layer, 1], network.shapes[layer, 2]
        matrix = network.matrices[weight : weight + outputs * inputs].reshape((outputs, inputs))
        source, target = values[start : start + inputs], values[start + inputs : start + inputs + outputs]
        _apply(matrix, network.biases[bias:], shift, layer + 1 < len(network.shapes), source, target)
        weight, bias, start = weight + outputs * inputs, bias + outputs, start + inputs


@kernel
def _convolve(
    matrix: np.ndarray,
    biases: np.ndarray,
    form: np.ndarray,
    image: np.ndarray,
    patches: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    """`image` is (channels, phases, rows, columns), padded. Column j is in phase j % down, so reads are dense."""
    height, width, down, up_rows, up_columns, shift, hidden = (
        form[0],
        form[1],
        form[2],
        form[3],
        form[4],
        form[5],
        form[6],
    )
    phases, columns = image.shape[1], out.shape[2] // up_columns
    for row in range(out.shape[1] // up_rows):
        for tap in range(len(patches)):
            channel, dy, dx = tap // (height * width), tap // width % height, tap % width
            source, target = image[channel, dx % phases, row * down + dy, dx // phases :], patches[tap]
            for j in range(columns):
                target[j] = source[j]
        _apply(matrix, biases, shift, hidden != 0, patches, sums)
        for output in range(len(sums)):
            channel, dy, dx = output // (up_rows * up_columns), output // up_columns % up_rows, output % up_columns
            line, target = sums[output], out[channel, row * up_rows + dy, dx:]
            for j in range(columns):
                target[u32(j * up_columns)] = line[j]


def _layer(layer: Layer, sources: list[np.ndarray], hidden: bool) -> np.ndarray:
    (outputs, inputs, height, width), (down, phases), shape = layer.weights.shape, layer.down, sources[-1].shape[1:]
    rows, columns = -(-shape[0] // down), -(-shape[1] // phases)
    image, start = np.zeros((inputs, phases, shape[0] + height - 1, columns + width), F), 0
    for source in sources:
        for phase in range(phases):
            part = source[:, :, (first := (phase - width // 2) % phases) :: phases]
            at = (first + width // 2) // phases
            image[start : start + len(source), phase, height // 2 :, at:][:, : shape[0], : part.shape[2]] = part
        start += len(source)
    out = np.empty((layer.channels, rows * layer.up[0], columns * layer.up[1]), F)
    form = np.array([height, width, down, *layer.up, layer.shift, hidden])
    patches, sums = (np.zeros((size, max(columns, FEWEST_COLUMNS)), F) for size in (layer.matrix.shape[1], outputs))
    _convolve(layer.matrix, layer.biases.astype(F), form, image, patches, sums, out)
    return out


def run_image(network: Network, image: np.ndarray) -> np.ndarray:
    """From (inputs, rows, columns) float32 integers to (outputs, rows, columns), for an image of any size."""
    outputs = [image]
    for index, layer in enumerate(network, 1):
        sources = [outputs[-1]]
        if layer.skip:
            rows, columns = np.minimum(outputs[-1].shape[1:], outputs[layer.skip].shape[1:])
            sources = [source[:, :rows, :columns] for source in (outputs[-1], outputs[layer.skip])]
        outputs.append(_layer(layer, sources, index < len(network)))
    return outputs[-1][:, : image.shape[1], : image.shape[2]]
