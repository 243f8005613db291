"""What the neural coder's network sees of a cell (spec/neural.md, "Sources").

A tap is a plane, and a move by rows and by columns from the cell. Each input is the difference of two taps, which does
not depend on how far away a surface is. The taps are listed with the weights, so a network with other inputs is only
new data. What is not yet decoded has a fixed value, so no tap can tell an encoder more than a decoder.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from lpcm_core.contracts import HOLE, Context
from lpcm_core.errors import require
from lpcm_core.kit.jit import f32, i32, kernel, slicer
from lpcm_core.kit.wire import Cursor, Packer

from ...networks.companding import LARGEST_COMPANDED, ONE_BITS, companded
from ...networks.runtime import Dense, dense
from ...networks.weights import MOST_CHANNELS, ONE, Network, pack_network, unpack_network
from ..image.wavefront import LAG, skewed, wave_shape

ROW_REACH, COLUMN_REACH = 2, 8  # of a tap
STEP_REACH = COLUMN_REACH + LAG * ROW_REACH
MOST_BELLS = 8
TAP_NUMBERS = 3
FEATURE_NUMBERS = 1 + 2 * TAP_NUMBERS
RELATIVE_SHIFT, ABSOLUTE_SHIFT = 16, 18  # for `companded`: 128 for each doubling, and 32


class Plane(IntEnum):
    ZERO = 0
    VALUE = 1  # in a cell with none, the row's latest
    PREDICTED = 2  # by the NLMS filter
    BEFORE = 3  # the value before the row's latest jump
    SIZE = 4  # of the row's latest error
    MEAN = 5  # of those sizes
    LIVE = 6
    FIRST_GUIDE = 7
    SECOND_GUIDE = 8
    RANGES = 9  # for a field
    STEP = 10  # 256 for each doubling of the range step, from 4 mm
    ROW = 11  # from 0 at the top to 512


class Scale(IntEnum):
    """How a difference becomes an input."""

    RELATIVE = 0  # companded, in units of the row's typical error
    ABSOLUTE = 1  # companded
    LINEAR = 2
    HOLES = 3  # whether there is no difference


@dataclass(frozen=True, eq=False)
class Design:
    features: np.ndarray  # (F, 7): a Scale, a tap, and the tap to subtract
    anchors: np.ndarray  # (K, 3): a tap for each bell of the mixture

    @property
    def outputs(self) -> int:
        return 3 * len(self.anchors)

    def is_in_range(self) -> bool:
        scales, first_taps, second_taps = np.split(self.features, [1, 1 + TAP_NUMBERS], axis=1)
        taps = np.concatenate([first_taps, second_taps, self.anchors])
        least, greatest = [0, -ROW_REACH, -COLUMN_REACH], [max(Plane), ROW_REACH, COLUMN_REACH]
        return bool(((taps >= least) & (taps <= greatest)).all() and np.isin(scales, list(Scale)).all())


@dataclass(frozen=True, eq=False)
class PlaneModel:
    """A design and its weights."""

    design: Design
    layers: Network
    network: Dense  # the same, laid out for kernels

    @staticmethod
    def pack(design: Design, network: Network) -> bytes:
        packer = Packer().count(len(design.features)).count(len(design.anchors))
        packer.integers(design.features.ravel()).integers(design.anchors.ravel())
        return bytes(pack_network(packer, network))

    @classmethod
    def unpack(cls, data: bytes) -> PlaneModel:
        cursor = Cursor(data)
        inputs = cursor.count(MOST_CHANNELS)
        bells = cursor.count(MOST_BELLS)
        features = np.array(cursor.integers(FEATURE_NUMBERS * inputs), np.int64).reshape(-1, FEATURE_NUMBERS)
        anchors = np.array(cursor.integers(TAP_NUMBERS * bells), np.int64).reshape(-1, TAP_NUMBERS)
        design = Design(features, anchors)
        require(design.is_in_range(), "a network's input is out of range")
        layers = unpack_network(cursor, inputs, design.outputs)
        return cls(design, layers, dense(layers))


def planes_for(context: Context) -> np.ndarray:
    """(planes, steps, lanes) int32 waves with a margin of a tap's reach, holding what is known before any value is."""
    assert context.mask is not None and context.grid
    (steps, _), lanes = wave_shape(context.shape), context.shape[0]  # none is idle here
    planes = np.zeros((len(Plane), steps + 2 * STEP_REACH, lanes + 2 * ROW_REACH), np.int32)
    inner = planes[:, STEP_REACH:-STEP_REACH, ROW_REACH:-ROW_REACH]

    inner[Plane.LIVE] = skewed(context.mask)[:, :lanes] * np.int32(2 * ONE)

    with_holes = dict(zip((Plane.FIRST_GUIDE, Plane.SECOND_GUIDE), context.guides))
    if context.ranges is not None:
        with_holes[Plane.RANGES] = np.where(context.grid.mask[0], context.ranges, np.int32(HOLE))
    planes[Plane.FIRST_GUIDE : Plane.RANGES + 1] = HOLE
    for plane, values in with_holes.items():
        inner[plane] = skewed(values, HOLE)[:, :lanes]

    relative_step = f32(np.clip(context.grid.step_m * 256, 2.0**-8, 2.0**8))
    planes[Plane.STEP] = (int(relative_step.view(np.int32)) - ONE_BITS) >> 15
    inner[Plane.ROW] = 512 * np.arange(lanes) // lanes
    return planes


@slicer
def tap(planes: np.ndarray, step: int, plane: int, rows: int, columns: int) -> np.ndarray:
    """What each lane finds in a plane, so many rows down and columns on. `LAG * rows` undoes the wave's skew."""
    return planes[plane, step + STEP_REACH + columns + LAG * rows, ROW_REACH + rows :]


@slicer
def here(planes: np.ndarray, step: int, plane: int) -> np.ndarray:
    """Each lane's own cell of a plane."""
    return planes[plane, step + STEP_REACH, ROW_REACH:]


@kernel
def gather(planes: np.ndarray, step: int, features: np.ndarray, inverse_scales: np.ndarray, out: np.ndarray) -> None:
    """Fill the first rows of `out` (channels, lanes) with each lane's features."""
    for index in range(len(features)):
        scale = features[index, 0]
        first = tap(planes, step, features[index, 1], features[index, 2], features[index, 3])
        second = tap(planes, step, features[index, 4], features[index, 5], features[index, 6])
        line = out[index, : len(inverse_scales)]
        for i in range(len(line)):
            difference = i32(first[i] - second[i])
            if scale == Scale.LINEAR:
                value = f32(min(max(difference >> 1, i32(-LARGEST_COMPANDED)), i32(LARGEST_COMPANDED)))
            elif scale == Scale.RELATIVE:
                value = companded(f32(difference) * inverse_scales[i], RELATIVE_SHIFT)
            else:
                value = companded(f32(difference), ABSOLUTE_SHIFT)
            is_hole = (first[i] == HOLE) | (second[i] == HOLE)
            if scale == Scale.HOLES:
                line[i] = f32(ONE) if is_hole else f32(0)
            else:
                line[i] = f32(0) if is_hole else value
