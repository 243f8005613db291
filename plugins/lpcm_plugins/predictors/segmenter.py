"""Tells ground from a few kinds of object in a range image. Only an encoder and the map tools run it."""

import functools
from enum import IntEnum

import numpy as np

from lpcm_core.kit.lattice import sample_of
from lpcm_core.kit.wire import Cursor

from ..networks.companding import compand
from ..networks.runtime import run_image
from ..networks.weights import ONE, Network, shipped, unpack_network

NAME, INPUTS = "segmenter", 8


class Kind(IntEnum):
    GROUND = 0
    BUILDING = 1
    VEGETATION = 2
    VEHICLE = 3
    OTHER = 4


def inputs_of(xyz: np.ndarray) -> np.ndarray:
    """(INPUTS, rows, columns) from (3, rows, columns) points in the sensor's frame, NaN where there is none."""
    x, y, z = xyz.astype(np.float32)
    flat, inputs = np.sqrt(x * x + y * y), np.zeros((INPUTS, *z.shape), np.float32)
    near = sample_of(z.ravel(), 4096)[sample_of(flat.ravel(), 4096) < 15]
    floor = np.quantile(near, 0.25) if len(near) else 0.0  # heights count from the ground, wherever the sensor is
    with np.errstate(all="ignore"):
        rise, run = np.diff(z, axis=0, append=z[-1:]), np.diff(flat, axis=0, append=flat[-1:])
        along = np.diff(flat, prepend=flat[:, :1])
        slopes = rise / (np.abs(run) + np.float32(0.02))
        features = [
            flat / 4,
            (z - floor) * 8,
            z - floor,
            slopes * 8,
            run * 8,
            along * 40,
            np.diff(along, append=0) * 40,
        ]
    for feature, channel in zip(features, inputs):
        compand(feature.clip(-1e4, 1e4), channel)
    np.multiply(z == z, np.float32(ONE), out=inputs[-1])
    return inputs


class Segmenter:
    def __init__(self, data: bytes = b"") -> None:
        self._data = data

    @functools.cached_property
    def network(self) -> Network:
        return unpack_network(Cursor(self._data or shipped(NAME)), INPUTS, len(Kind))

    def kinds(self, xyz: np.ndarray) -> np.ndarray:
        """The Kind of each cell, as (rows, columns)."""
        return run_image(self.network, inputs_of(xyz)).argmax(axis=0)
