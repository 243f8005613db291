"""A torch network with the layers of the integer runtime, and its way to integer weights and back."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from lpcm_plugins.networks.weights import EXACT, LARGEST, ONE, Layer, Network, Pair

LIMIT = LARGEST / ONE


class Form(NamedTuple):
    channels: int
    kernel: Pair = (1, 1)
    down: Pair = (1, 1)
    up: Pair = (1, 1)
    skip: int = 0


def _shift(weights: torch.Tensor) -> int:
    """The finest scale at which weights fit 8 bits and their sums stay exact."""
    sizes = weights.detach().abs()
    most = max(float(sizes.max()) / 127, float(sizes.sum(dim=1).max()) * LARGEST / (0.9 * EXACT), 1e-4)
    return max(math.floor(-math.log2(most)), 0)


class Model(torch.nn.Module):
    """Takes (N, inputs) rows, or (N, inputs, rows, columns) images, in units of ONE."""

    def __init__(self, inputs: int, forms: Sequence[Form], seed: int = 0) -> None:
        super().__init__()
        self.forms, self.rounded = forms, False
        self.weights, self.biases = torch.nn.ParameterList(), torch.nn.ParameterList()
        channels, random = [inputs], torch.Generator().manual_seed(seed)
        for index, form in enumerate(forms, 1):
            fan = (channels[-1] + bool(form.skip) * channels[form.skip]) * math.prod(form.kernel)
            gain = math.sqrt(2 / fan) * (0.05 if index == len(forms) else 1)
            self.weights.append(gain * torch.randn(form.channels * math.prod(form.up), fan, generator=random))
            self.biases.append(torch.zeros(form.channels * math.prod(form.up)))
            channels.append(form.channels)

    @classmethod
    def of(cls, network: Network) -> Model:
        forms = [Form(layer.channels, layer.weights.shape[2:], layer.down, layer.up, layer.skip) for layer in network]
        model = cls(network[0].weights.shape[1], forms)
        for layer, weights, biases in zip(network, model.weights, model.biases):
            weights.data = torch.tensor(layer.matrix / 2**layer.shift)
            biases.data = torch.tensor((layer.biases / 2**layer.shift - 0.5) / ONE, dtype=torch.float32)
        return model

    def network(self) -> Network:
        layers = []
        for form, weights, biases in zip(self.forms, self.weights, self.biases):
            shift = _shift(weights)
            integers = (weights.detach().cpu() * 2**shift).round().numpy().astype(np.int8)
            offsets = ((biases.detach().cpu() * ONE + 0.5) * 2**shift).round().numpy().clip(-0.05 * EXACT, 0.05 * EXACT)
            shaped = integers.reshape(len(integers), -1, *form.kernel)
            layers.append(Layer(shaped, offsets.astype(np.int32), shift, form.down, form.up, form.skip))
        return layers

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        outputs = [inputs]
        for index, (form, weights, biases) in enumerate(zip(self.forms, self.weights, self.biases), 1):
            if self.rounded:  # as it will be stored, with the gradient passed straight through
                scale = 2 ** _shift(weights)
                weights = weights + ((weights * scale).round() / scale - weights).detach()
            sums = (
                functional.linear(outputs[-1], weights, biases)
                if inputs.dim() == 2
                else _convolved(form, weights, biases, outputs)
            )
            outputs.append(functional.hardtanh(sums, 0 if index < len(self.forms) else -LIMIT, LIMIT))
        return outputs[-1] if inputs.dim() == 2 else outputs[-1][..., : inputs.shape[2], : inputs.shape[3]]


def _convolved(form: Form, weights: torch.Tensor, biases: torch.Tensor, outputs: list[torch.Tensor]) -> torch.Tensor:
    image = outputs[-1]
    if form.skip:
        rows, columns = map(min, image.shape[2:], outputs[form.skip].shape[2:], strict=False)
        image = torch.cat([each[..., :rows, :columns] for each in (image, outputs[form.skip])], dim=1)
    padding = (form.kernel[0] // 2, form.kernel[1] // 2)
    sums = functional.conv2d(image, weights.view(len(weights), -1, *form.kernel), biases, form.down, padding)
    count, _, rows, columns = sums.shape
    spread = sums.reshape(count, form.channels, *form.up, rows, columns).permute(0, 1, 4, 2, 5, 3)
    return spread.reshape(count, form.channels, rows * form.up[0], columns * form.up[1])


def scaled(forms: Sequence[Form], width: float) -> list[Form]:
    return [*(form._replace(channels=max(round(form.channels * width), 1)) for form in forms[:-1]), forms[-1]]
