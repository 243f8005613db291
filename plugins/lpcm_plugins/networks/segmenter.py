"""Tells ground from a few kinds of object in a range image. Only an encoder and the map tools run it.

It is a small U-Net. Its inputs are heights, distances and slopes in metres, not ranges or rows, so that it also serves
sensors that it was not trained on.
"""

import functools
from enum import IntEnum

import numpy as np

from lpcm_core.kit.lattice import sample_of
from lpcm_core.kit.wire import Cursor

from .companding import compand
from .runtime import run_image
from .weights import ONE, Network, shipped, unpack_network

NAME = "segmenter"
INPUTS = 8
NEAR_M = 15  # a quarter of the points this near lie on the ground, or lower
GROUND_SAMPLE = 4096
LEAST_RUN_M = 0.02  # keeps the slope of a wall finite


class Kind(IntEnum):
    GROUND = 0
    BUILDING = 1
    VEGETATION = 2
    VEHICLE = 3
    OTHER = 4


class Segmenter:
    def __init__(self, weights: bytes = b"") -> None:
        self._weights = weights

    @functools.cached_property
    def network(self) -> Network:
        return unpack_network(Cursor(self._weights or shipped(NAME)), INPUTS, len(Kind))

    def kinds(self, xyz: np.ndarray) -> np.ndarray:
        """The Kind of each cell, as (rows, columns)."""
        return run_image(self.network, inputs_of(xyz)).argmax(axis=0)


def inputs_of(xyz: np.ndarray) -> np.ndarray:
    """(INPUTS, rows, columns) from (3, rows, columns) points in the sensor's frame, NaN where there is none."""
    x, y, z = xyz.astype(np.float32)
    distance = np.sqrt(x * x + y * y)
    height = z - _ground_level(distance, z)
    with np.errstate(all="ignore"):
        rise = np.diff(z, axis=0, append=z[-1:])  # to the next row
        run = np.diff(distance, axis=0, append=distance[-1:])
        slope = rise / (np.abs(run) + np.float32(LEAST_RUN_M))
        along = np.diff(distance, prepend=distance[:, :1])  # from the last column
        bend = np.diff(along, append=0)
        features = [distance / 4, height * 8, height, slope * 8, run * 8, along * 40, bend * 40]  # as it was trained
    inputs = np.zeros((INPUTS, *z.shape), np.float32)
    for feature, channel in zip(features, inputs):
        compand(feature.clip(-1e4, 1e4), channel)
    np.multiply(~np.isnan(z), np.float32(ONE), out=inputs[-1])
    return inputs


def _ground_level(distance: np.ndarray, z: np.ndarray) -> np.floating | float:
    """Heights count from the ground, wherever the sensor is."""
    is_near = sample_of(distance.ravel(), GROUND_SAMPLE) < NEAR_M
    near = sample_of(z.ravel(), GROUND_SAMPLE)[is_near]
    return np.quantile(near, 0.25) if len(near) else 0.0
