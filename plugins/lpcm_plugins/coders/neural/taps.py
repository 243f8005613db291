"""What the neural coder's network sees of a cell: differences within a few planes, listed with its weights."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from lpcm_core.contracts import HOLE, Context
from lpcm_core.errors import require
from lpcm_core.kit.jit import i32, kernel, slicer
from lpcm_core.kit.wire import Cursor, Packer

from ...networks.companding import ONE_BITS, companded
from ...networks.runtime import Dense, dense
from ...networks.weights import MOST_CHANNELS, ONE, Network, pack_network, unpack_network
from ..image.wavefront import LAG, skewed, wave_shape

F = np.float32
ROW_REACH, COLUMN_REACH = 2, 8
STEP_REACH = COLUMN_REACH + LAG * ROW_REACH
MOST_COMPONENTS = 8


class Plane(IntEnum):
    ZERO = 0
    VALUE = 1  # in a cell with none, the row's latest
    PREDICTED = 2  # by the image model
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
    RELATIVE = 0  # companded, in units of the row's typical error
    ABSOLUTE = 1  # companded
    LINEAR = 2
    HOLES = 3  # whether there is no difference


@dataclass(frozen=True, eq=False)
class Design:
    """A tap is a plane, and a move by rows and by columns."""

    features: np.ndarray  # (F, 7): a Scale, a tap, and the tap to subtract
    anchors: np.ndarray  # (K, 3): a tap for each component of the mixture

    @property
    def outputs(self) -> int:
        return 3 * len(self.anchors)


@dataclass(frozen=True, eq=False)
class PlaneModel:
    design: Design
    layers: Network
    network: Dense

    @staticmethod
    def pack(design: Design, network: Network) -> bytes:
        packer = Packer().count(len(design.features)).count(len(design.anchors))
        return bytes(pack_network(packer.integers([*design.features.ravel(), *design.anchors.ravel()]), network))

    @classmethod
    def unpack(cls, data: bytes) -> PlaneModel:
        cursor = Cursor(data)
        inputs, components = cursor.count(MOST_CHANNELS), cursor.count(MOST_COMPONENTS)
        features = np.array(cursor.integers(7 * inputs), np.int64).reshape(-1, 7)
        design = Design(features, np.array(cursor.integers(3 * components), np.int64).reshape(-1, 3))
        taps = np.concatenate([features[:, 1:4], features[:, 4:], design.anchors])
        known = (taps >= [0, -ROW_REACH, -COLUMN_REACH]) & (taps <= [max(Plane), ROW_REACH, COLUMN_REACH])
        require(known.all() and np.isin(features[:, 0], list(Scale)).all(), "a network's input is out of range")
        return cls(design, layers := unpack_network(cursor, inputs, design.outputs), dense(layers))


def planes_for(context: Context) -> np.ndarray:
    """(planes, steps, lanes) with a margin, holding what is known before any value is."""
    assert context.mask is not None and context.grid
    steps, lanes = wave_shape(context.shape)
    planes = np.zeros((len(Plane), steps + 2 * STEP_REACH, lanes + 2 * ROW_REACH), np.int32)
    inner = planes[:, STEP_REACH:-STEP_REACH, ROW_REACH:-ROW_REACH]
    planes[Plane.FIRST_GUIDE : Plane.STEP] = HOLE
    known = {Plane.LIVE: context.mask * np.int32(2 * ONE)} | dict(
        zip((Plane.FIRST_GUIDE, Plane.SECOND_GUIDE), context.guides)
    )
    if context.ranges is not None:
        known[Plane.RANGES] = np.where(context.grid.mask[0], context.ranges, np.int32(HOLE))
    for plane, values in known.items():
        inner[plane] = skewed(values, np.full((steps, lanes), 0 if plane == Plane.LIVE else HOLE, np.int32))
    step = np.clip(context.grid.step_m * 256, 2.0**-8, 2.0**8)
    planes[Plane.STEP] = int(F(step).view(np.int32)) - ONE_BITS >> 15
    inner[Plane.ROW] = 512 * np.arange(lanes) // lanes
    return planes


@slicer
def tap(planes: np.ndarray, step: int, plane: int, rows: int, columns: int) -> np.ndarray:
    return planes[plane, step + STEP_REACH + columns + LAG * rows, ROW_REACH + rows :]


@kernel
def gather(planes: np.ndarray, step: int, features: np.ndarray, inverse_scales: np.ndarray, out: np.ndarray) -> None:
    """Fill the first rows of `out` (channels, lanes) with each lane's features."""
    for index in range(len(features)):
        kind, line = features[index, 0], out[index, : len(inverse_scales)]
        first = tap(planes, step, features[index, 1], features[index, 2], features[index, 3])
        second = tap(planes, step, features[index, 4], features[index, 5], features[index, 6])
        for i in range(len(line)):
            gap = F(i32(first[i] - second[i]))
            if kind == Scale.LINEAR:
                value = F(min(max(i32(first[i] - second[i]) >> 1, i32(-1023)), i32(1023)))
            else:
                value = companded(gap * inverse_scales[i], 16) if kind == Scale.RELATIVE else companded(gap, 18)
            hole = (first[i] == HOLE) | (second[i] == HOLE)
            line[i] = (F(ONE) if hole else F(0)) if kind == Scale.HOLES else F(0) if hole else value
