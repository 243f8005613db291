"""A plain octree coder, the baseline of the published scheme: each node's occupancy as a byte, through PPMd."""

import math
import struct

import numpy as np

from lpcm_plugins.coders.compressors import Ppmd

HEAD = struct.Struct("<4dQB")  # the corner, the step, the number of nodes, the depth
CORNERS = np.array([[octant >> 2, octant >> 1 & 1, octant & 1] for octant in range(8)])


def encode_octree(xyz: np.ndarray, step: float) -> bytes:
    corner = xyz.min(axis=0)
    cells = np.rint((xyz - corner) / step).astype(np.int64)
    depth = min(max(math.ceil(math.log2(cells.max() + 1)), 1), 21)
    keys, levels = np.zeros(len(cells), np.int64), []
    for level in reversed(range(depth)):
        keys = keys << 3 | (cells >> level & 1) @ [4, 2, 1]
    for _ in range(depth):
        keys = np.unique(keys)
        levels.append(np.add.reduceat(1 << (keys & 7), np.flatnonzero(np.diff(keys >> 3, prepend=-1))).astype(np.uint8))
        keys >>= 3
    nodes = np.concatenate(levels[::-1]).tobytes()
    return HEAD.pack(*corner, step, len(nodes), depth) + Ppmd().compress(nodes)


def decode_octree(blob: bytes) -> np.ndarray:
    *corner, step, count, depth = HEAD.unpack_from(blob)
    nodes, cells = np.frombuffer(Ppmd().decompress(blob[HEAD.size :], count), np.uint8), np.zeros((1, 3), np.int64)
    for _ in range(depth):
        level, nodes = np.split(nodes, [len(cells)])
        parents, octants = np.nonzero(np.unpackbits(level[:, None], axis=1, bitorder="little"))
        cells = 2 * cells[parents] + CORNERS[octants]
    return cells * step + corner
