"""A torch network with the layers of the integer runtime, and its way to integer weights and back."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from lpcm_plugins.networks.weights import EXACT, LARGEST, ONE, Layer, Network, Pair

LIMIT = LARGEST / ONE  # of an activation
WEIGHTS_SHARE, BIAS_SHARE = 0.9, 0.05  # of the sums that stay exact
LAST_GAIN = 0.05  # a fresh network starts with outputs near 0


class Form(NamedTuple):
    channels: int
    kernel: Pair = (1, 1)
    down: Pair = (1, 1)
    up: Pair = (1, 1)
    skip: int = 0


def _shift(weights: torch.Tensor) -> int:
    """The finest scale at which weights fit 8 bits and their sums stay exact."""
    sizes = weights.detach().abs()
    step_for_8_bits = float(sizes.max()) / 127
    step_for_sums = float(sizes.sum(dim=1).max()) * LARGEST / (WEIGHTS_SHARE * EXACT)
    return max(math.floor(-math.log2(max(step_for_8_bits, step_for_sums, 1e-4))), 0)


class Model(torch.nn.Module):
    """Takes (N, inputs) rows, or (N, inputs, rows, columns) images, in units of ONE."""

    def __init__(self, inputs: int, forms: Sequence[Form], seed: int = 0) -> None:
        super().__init__()
        self.forms = forms
        self.rounded = False  # whether it runs its weights as they will be stored
        self.weights = torch.nn.ParameterList()
        self.biases = torch.nn.ParameterList()
        random = torch.Generator().manual_seed(seed)
        channels = [inputs]
        for number, form in enumerate(forms, 1):
            skipped = channels[form.skip] if form.skip else 0
            fan_in = (channels[-1] + skipped) * math.prod(form.kernel)
            gain = math.sqrt(2 / fan_in) * (LAST_GAIN if number == len(forms) else 1)  # He's
            outputs = form.channels * math.prod(form.up)
            self.weights.append(gain * torch.randn(outputs, fan_in, generator=random))
            self.biases.append(torch.zeros(outputs))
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
        """As integers. Each bias gains a half, since the runtime's shift rounds down."""
        layers = []
        for form, weights, biases in zip(self.forms, self.weights, self.biases):
            shift = _shift(weights)
            integers = (weights.detach().cpu() * 2**shift).round().numpy().astype(np.int8)
            offsets = ((biases.detach().cpu() * ONE + 0.5) * 2**shift).round().numpy()
            offsets = offsets.clip(-BIAS_SHARE * EXACT, BIAS_SHARE * EXACT)
            shaped = integers.reshape(len(integers), -1, *form.kernel)
            layers.append(Layer(shaped, offsets.astype(np.int32), shift, form.down, form.up, form.skip))
        return layers

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        outputs = [inputs]
        for index, (form, weights, biases) in enumerate(zip(self.forms, self.weights, self.biases), 1):
            if self.rounded:  # as it will be stored, with the gradient passed straight through
                scale = 2 ** _shift(weights)
                weights = weights + ((weights * scale).round() / scale - weights).detach()
            if inputs.dim() == 2:
                sums = functional.linear(outputs[-1], weights, biases)
            else:
                sums = _convolved(form, weights, biases, outputs)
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
    """With `width` times the channels in each hidden layer."""
    *hidden, last = forms
    return [*(form._replace(channels=max(round(form.channels * width), 1)) for form in hidden), last]
