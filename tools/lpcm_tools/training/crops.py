"""What the two image networks share: weights that are a bare network, and batches cut from whole images."""

from collections.abc import Sequence

import numpy as np

from lpcm_core.kit.wire import Cursor, Packer
from lpcm_plugins.networks.weights import pack_network, unpack_network

from .layers import Form, Model, scaled

CROP = (16, 256)  # rows and columns
CROPS = 12  # in a batch

type Images = list[Sequence[np.ndarray]]  # each example is some (channels, rows, columns) arrays


class ImageTask:
    inputs: int
    forms: Sequence[Form]
    crop = CROP
    rate = 0.004

    def fresh(self, width: float, seed: int) -> Model:
        return Model(self.inputs, scaled(self.forms, width), seed)

    def loaded(self, data: bytes) -> Model:
        return Model.of(unpack_network(Cursor(data), self.inputs, self.forms[-1].channels))

    def exported(self, model: Model) -> bytes:
        return bytes(pack_network(Packer(), model.network()))

    def batch(self, examples: Images, random: np.random.Generator) -> Sequence[np.ndarray]:
        size = np.min([self.crop, *(example[0].shape[1:] for example in examples)], axis=0)
        crops = []
        for index in random.integers(len(examples), size=CROPS):
            room = examples[index][0].shape[1:] - size
            top, left = random.integers(-size // 2, room + size // 2 + 1).clip(0, room)  # the edges are seen as often
            crops.append([array[:, top : top + size[0], left : left + size[1]] for array in examples[index]])
        return [np.stack(arrays) for arrays in zip(*crops)]
