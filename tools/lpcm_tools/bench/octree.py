"""A plain octree coder, the baseline of the published scheme: each node's occupancy as a byte, through PPMd."""

import math
import struct

import numpy as np

from lpcm_plugins.coders.compressors import Ppmd

HEAD = struct.Struct("<4dQB")  # the corner, the step, the number of nodes, the depth
DEEPEST = 21  # levels, so that a key fits 63 bits
OCTANTS = np.array([[octant >> 2, (octant >> 1) & 1, octant & 1] for octant in range(8)])


def encode_octree(xyz: np.ndarray, step: float) -> bytes:
    corner = xyz.min(axis=0)
    cells = np.rint((xyz - corner) / step).astype(np.int64)
    depth = min(max(math.ceil(math.log2(cells.max() + 1)), 1), DEEPEST)

    keys = np.zeros(len(cells), np.int64)  # Morton's: an octant for each level, the root's highest
    for level in reversed(range(depth)):
        keys = keys << 3 | ((cells >> level) & 1) @ [4, 2, 1]

    levels = []  # from the leaves up
    for _ in range(depth):
        keys = np.unique(keys)
        parents, octants = keys >> 3, keys & 7
        first_children = np.flatnonzero(np.diff(parents, prepend=-1))
        levels.append(np.add.reduceat(1 << octants, first_children).astype(np.uint8))
        keys = parents
    nodes = np.concatenate(levels[::-1]).tobytes()
    return HEAD.pack(*corner, step, len(nodes), depth) + Ppmd().compress(nodes)


def decode_octree(blob: bytes) -> np.ndarray:
    *corner, step, count, depth = HEAD.unpack_from(blob)
    nodes = np.frombuffer(Ppmd().decompress(blob[HEAD.size :], count), np.uint8)
    cells = np.zeros((1, 3), np.int64)
    for _ in range(depth):
        level, nodes = np.split(nodes, [len(cells)])
        parents, octants = np.nonzero(np.unpackbits(level[:, None], axis=1, bitorder="little"))
        cells = 2 * cells[parents] + OCTANTS[octants]
    return cells * step + corner
