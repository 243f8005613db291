"""networks.md: integer networks, and companding."""

import math

import numpy as np

from .arithmetic import ONE_BITS, Array, Reader, bits, clamp, f32, float_of, require, whole


class Layer:
    def __init__(self, reader: Reader, number: int, weights_left: int) -> None:
        self.outputs, self.inputs = reader.count(256, least=1), reader.count(512, least=1)
        self.kernel = reader.count(), reader.count()
        self.down = reader.count(4, least=1), reader.count(4, least=1)
        self.up = reader.count(4, least=1), reader.count(4, least=1)
        self.skip, self.shift = reader.count(number - 1), reader.count(20)
        require(set(self.kernel) <= {1, 3, 5}, "a kernel's size is not 1, 3 or 5")
        require(self.outputs % math.prod(self.up) == 0, "a layer's up does not divide its outputs")
        self.channels = self.outputs // math.prod(self.up)
        self.biases = np.array([reader.integer(2**24) for _ in range(self.outputs)], np.int64)
        shape = self.outputs, self.inputs, *self.kernel
        require(math.prod(shape) <= weights_left, "a network has too many weights")
        weights = whole(np.frombuffer(reader.take(math.prod(shape)), np.int8)).reshape(shape)
        greatest = 2047 * abs(weights).sum(axis=(1, 2, 3)) + abs(self.biases)
        require(np.all(greatest < 2**24), "a layer's sums may reach 2^24")
        self.weights = f32(weights)  # Every partial sum is exact in binary32.

    def apply(self, image: Array, least: int) -> Array:
        _, rows, columns = image.shape
        (height, width), down, up = self.kernel, self.down, self.up
        padded = np.zeros((self.inputs, rows + height - 1, columns + width - 1), np.float32)
        padded[:, height // 2 : height // 2 + rows, width // 2 : width // 2 + columns] = image
        total = self.biases[:, None, None]
        for y, x in np.ndindex(height, width):
            window = padded[:, y : y + rows : down[0], x : x + columns : down[1]]
            total = total + whole(np.tensordot(self.weights[:, :, y, x], window, 1))
        _, rows, columns = total.shape
        values = clamp(total >> self.shift, least, 2047).reshape(self.channels, *up, rows, columns)
        return values.transpose(0, 3, 1, 4, 2).reshape(self.channels, rows * up[0], columns * up[1])


class Network:
    """A `network` from so many channels to so many."""

    def __init__(self, reader: Reader, inputs: int, outputs: int) -> None:
        self.layers: list[Layer] = []
        channels, coarseness = [inputs], [np.ones(2, np.int64)]  # of the input, and then of each layer's output
        for number in range(1, reader.count(16, least=1) + 1):
            layer = Layer(reader, number, 2**19 - sum(layer.weights.size for layer in self.layers))
            read = channels[-1]
            if layer.skip:
                require(np.all(coarseness[layer.skip] == coarseness[-1]), "a skip joins images of unequal coarseness")
                read += channels[layer.skip]
            require(layer.inputs == read, "a layer's inputs are not the channels that it reads")
            coarse, remainder = np.divmod(coarseness[-1] * layer.down, layer.up)
            require(not remainder.any(), "a layer's coarseness is not whole")
            self.layers.append(layer)
            channels.append(layer.channels)
            coarseness.append(coarse)
        require(np.all(coarseness[-1] == 1), "a network's output is coarser than its input")
        require(channels[-1] == outputs, "a network has the wrong number of outputs")

    def apply(self, image: Array) -> Array:
        images = [image]
        for layer in self.layers:
            read = images[-1]
            if layer.skip:
                _, rows, columns = np.minimum(read.shape, images[layer.skip].shape)
                read = np.concatenate([read[:, :rows, :columns], images[layer.skip][:, :rows, :columns]])
            images.append(layer.apply(read, -2047 if layer is self.layers[-1] else 0))
        return images[-1][:, : image.shape[1], : image.shape[2]]


# Companding


def companded(v: Array, shift: int) -> Array:
    size = np.minimum((bits(abs(v) + 1) - ONE_BITS) >> shift, 1023)
    return np.where(v < 0, -size, size)


def power(n: Array) -> Array:
    return float_of((n << 17) + ONE_BITS)
