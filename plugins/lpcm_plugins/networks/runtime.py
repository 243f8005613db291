"""Runs a network (spec/networks.md).

Weights, biases and activations are integers, so every machine gets the same outputs. They ride in float32, which is
quicker to multiply and holds every sum exactly. A layer is a matrix product, a bias, a shift and a clamp.
"""

from typing import NamedTuple

import numpy as np

from lpcm_core.errors import require
from lpcm_core.kit.jit import f32, kernel, u32

from .products import FEWEST_COLUMNS, multiply
from .weights import LARGEST, Layer, Network


@kernel
def _apply(
    matrix: np.ndarray, biases: np.ndarray, shift: int, is_hidden: bool, inputs: np.ndarray, out: np.ndarray
) -> None:
    """One layer on (channels, N) inputs. A hidden layer's outputs are not negative."""
    multiply(matrix, inputs, out)
    scale = f32(1) / f32(1 << shift)
    least = f32(0 if is_hidden else -LARGEST)
    for channel in range(len(out)):
        line, bias = out[channel], biases[channel]
        for i in range(len(line)):
            value = np.floor((line[i] + bias) * scale)
            value = value if value > least else least
            line[i] = value if value < f32(LARGEST) else f32(LARGEST)


class Dense(NamedTuple):
    """A network of dense layers, laid out for kernels."""

    shapes: np.ndarray  # (layers, 3): outputs, inputs, shift
    matrices: np.ndarray  # flat, one after another
    biases: np.ndarray  # likewise

    @property
    def channels(self) -> int:
        """The inputs, and the outputs of every layer."""
        return int(self.shapes[0, 1] + self.shapes[:, 0].sum())


def dense(network: Network) -> Dense:
    require(all(layer.is_dense for layer in network), "a coder's network has a layer that is not dense")
    return Dense(
        shapes=np.array([(*layer.matrix.shape, layer.shift) for layer in network]),
        matrices=np.concatenate([layer.matrix.ravel() for layer in network]),
        biases=np.concatenate([layer.biases for layer in network]).astype(np.float32),
    )


@kernel
def run_dense(network: Dense, values: np.ndarray) -> None:
    """`values` is (channels, N): the inputs, and room after them for each layer's outputs in turn."""
    first_weight, first_bias, first_input = 0, 0, 0
    layers = len(network.shapes)
    for layer in range(layers):
        outputs, inputs, shift = network.shapes[layer, 0], network.shapes[layer, 1], network.shapes[layer, 2]
        matrix = network.matrices[first_weight : first_weight + outputs * inputs].reshape((outputs, inputs))
        first_output = first_input + inputs
        source = values[first_input:first_output]
        target = values[first_output : first_output + outputs]
        _apply(matrix, network.biases[first_bias:], shift, layer + 1 < layers, source, target)
        first_weight += outputs * inputs
        first_bias += outputs
        first_input = first_output


def run_image(network: Network, image: np.ndarray) -> np.ndarray:
    """From (inputs, rows, columns) float32 integers to (outputs, rows, columns), for an image of any size."""
    outputs = [image]
    for number, layer in enumerate(network, 1):
        sources = [outputs[-1]]
        if layer.skip:  # scaling down and up again may have added a row or a column
            rows, columns = np.minimum(outputs[-1].shape[1:], outputs[layer.skip].shape[1:])
            sources = [source[:, :rows, :columns] for source in (outputs[-1], outputs[layer.skip])]
        outputs.append(_run_layer(layer, sources, is_hidden=number < len(network)))
    return outputs[-1][:, : image.shape[1], : image.shape[2]]


class _Form(NamedTuple):
    """A convolution's numbers, for its kernel."""

    height: int
    width: int
    down_rows: int
    up_rows: int
    up_columns: int
    shift: int
    is_hidden: bool


def _run_layer(layer: Layer, sources: list[np.ndarray], is_hidden: bool) -> np.ndarray:
    outputs, _, height, width = layer.weights.shape
    rows, columns = (-(-size // stride) for size, stride in zip(sources[-1].shape[1:], layer.down))
    form = _Form(height, width, layer.down[0], *layer.up, layer.shift, is_hidden)
    room = max(columns, FEWEST_COLUMNS)
    patches = np.zeros((layer.matrix.shape[1], room), np.float32)
    sums = np.zeros((outputs, room), np.float32)
    out = np.empty((layer.channels, rows * form.up_rows, columns * form.up_columns), np.float32)
    _convolve(
        layer.matrix, layer.biases.astype(np.float32), form, _in_phases(layer, sources, columns), patches, sums, out
    )
    return out


def _in_phases(layer: Layer, sources: list[np.ndarray], out_columns: int) -> np.ndarray:
    """The sources' channels, padded with zeros, as (channels, phases, rows, columns).

    Padded column j goes to phase j % stride. So a convolution with a stride still reads neighbouring values.
    """
    _, inputs, height, width = layer.weights.shape
    phases = layer.down[1]
    rows = sources[-1].shape[1]
    top, left = height // 2, width // 2
    image = np.zeros((inputs, phases, rows + height - 1, out_columns + width), np.float32)
    first_channel = 0
    for source in sources:
        channels = image[first_channel : first_channel + len(source)]
        for phase in range(phases):
            first_column = (phase - left) % phases
            part = source[:, :, first_column::phases]
            start = (first_column + left) // phases
            channels[:, phase, top : top + rows, start : start + part.shape[2]] = part
        first_channel += len(source)
    return image


@kernel
def _convolve(
    matrix: np.ndarray,
    biases: np.ndarray,
    form: _Form,
    image: np.ndarray,
    patches: np.ndarray,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    """Row by row: lay each cell's patch out as a column of `patches`, apply the layer, and spread `sums` into `out`."""
    height, width, down_rows, up_rows, up_columns, shift, is_hidden = form
    phases = image.shape[1]
    columns = out.shape[2] // up_columns
    for row in range(out.shape[1] // up_rows):
        for tap in range(len(patches)):
            channel = tap // (height * width)
            dy, dx = tap // width % height, tap % width
            source = image[channel, dx % phases, row * down_rows + dy, dx // phases :]
            target = patches[tap]
            for j in range(columns):
                target[j] = source[j]
        _apply(matrix, biases, shift, is_hidden, patches, sums)
        for output in range(len(sums)):
            channel = output // (up_rows * up_columns)
            dy, dx = output // up_columns % up_rows, output % up_columns
            line = sums[output]
            target = out[channel, row * up_rows + dy, dx:]
            for j in range(columns):
                target[u32(j * up_columns)] = line[j]
