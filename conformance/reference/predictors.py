"""predictors.md: `plane-sphere`, `pose-warp` and `voxel-flow`."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np

from .arithmetic import HOLE, Array, Reader, clamp, f32, inflate, require, whole
from .networks import Network, companded
from .planes import Reference
from .rays import Rays

# plane-sphere

PLANE, NEAR_SIDE, FAR_SIDE = range(3)


def dot(p: Array, q: Array) -> Array:
    return (p[0] * q[0] + p[1] * q[1]) + p[2] * q[2]


def read_surface(side: Reader) -> tuple[int, Array]:
    kind = side.integer()
    require(kind in (PLANE, NEAR_SIDE, FAR_SIDE), "a surface is of an unknown kind")
    return kind, np.array([[side.integer(2**31)] for _ in range(3 if kind == PLANE else 4)])


def range_to_surface(kind: int, numbers: Array, o: Array, d: Array) -> Array:
    if kind == PLANE:
        n = numbers * 2.0**-13
        return (1 - dot(n, o)) / dot(n, d)
    p, radius = o - numbers[:3] * 2.0**-6, numbers[3] * 2.0**-6
    a, b = dot(d, d), dot(p, d)
    root = np.sqrt(b * b - a * (dot(p, p) - radius * radius))
    return ((root if kind == FAR_SIDE else -root) - b) / a


def plane_sphere(side: Reader, rays: Rays, references: list[Reference]) -> list[Array]:
    rows, columns = shape = rays.mask.shape
    block_rows, block_columns = side.count(1024, least=1), side.count(1024, least=1)
    surfaces = side.list_of(lambda: read_surface(side), 255)
    down, across = -(-rows // block_rows), -(-columns // block_columns)
    contours = np.frombuffer(inflate(side.rest(), down * across), np.uint8)
    require(len(contours) == down * across, "a contour map does not have one byte for each block")
    require(contours.max() <= len(surfaces), "a contour map names a surface that is not there")
    row, column = np.indices(shape)
    chosen = contours[row // block_rows * across + column // block_columns]

    o, e = rays.points(np.full(shape, 0)), rays.points(np.full(shape, 4096))
    d = (e - o) / 4096
    guide = np.full(shape, HOLE, np.int64)
    for number, (kind, numbers) in enumerate(surfaces, 1):
        cells = rays.mask & (chosen == number)
        r = range_to_surface(kind, numbers, o[:, cells], d[:, cells])
        guide[cells] = np.where((r > 0) & (r < 2**30), np.rint(r), HOLE)
    return [guide]


# pose-warp


class Warp(NamedTuple):
    guide: Array
    distance: int


def read_warps(side: Reader, rays: Rays, references: list[Reference]) -> list[Warp]:
    warps: list[Warp] = []
    while side.left():
        index = side.count()
        require(len(warps) <= index < len(references), "a warp names a reference that it cannot have")
        x, y, z, w = (side.integer(2**30) * 2.0**-20 for _ in range(4))
        translation = [side.integer(2**30) * 2.0**-12 for _ in range(3)]
        matrix = [
            [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)],
            [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)],
            [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)],
        ]
        reference = references[index]
        p = reference.rays.points(reference.ranges)
        moved = np.array([dot(m, p) + t for m, t in zip(np.array(matrix), translation)])
        warps.append(Warp(rays.project(moved), reference.distance))
    return warps


def pose_warp(side: Reader, rays: Rays, references: list[Reference]) -> list[Array]:
    return [warp.guide for warp in read_warps(side, rays, references)]


# voxel-flow


def squeeze(v: Array) -> Array:
    return np.where(np.isnan(v), 0, companded(v, 17))


def flow_inputs(first: Warp, last: Warp, rays: Rays) -> Array:
    """Inputs, in binary32."""
    unit = f32(clamp(rays.step / 0.02, 1e-6, 1e6))
    p, q = (np.where(warp.guide == HOLE, np.nan, f32(warp.guide) * unit) for warp in (first, last))
    n = np.fmin(p, q)
    return np.array(
        [
            squeeze(p - q),
            *(squeeze(np.diff(plane, axis=1, prepend=plane[:, :1])) for plane in (p, q)),
            *(np.where(warp.guide == HOLE, 0, 64 + 128 // max(abs(warp.distance), 1)) for warp in (first, last)),
            squeeze(np.diff(n, axis=0, prepend=n[:1])),
            squeeze(n * (1 / 256)),
            128 * rays.mask,
        ]
    )


def blend(first: Array, last: Array, flow: Array) -> Array:
    """Sampling. A corner that is left out of a sum has the weight 0."""
    rows, columns = first.shape
    row, column = np.indices(first.shape)
    dx, dy = flow[0] / 128, flow[1] / 1024
    later = clamp(0.5 + flow[2] / 512, 1 / 64, 63 / 64)
    values, weights = [], []
    for warp, x, y, share in (first, column - dx, row - dy, 1 - later), (last, column + dx, row + dy, later):
        top, left = whole(np.floor(y)), whole(np.floor(x))
        for v, u in product((top, top + 1), (left, left + 1)):
            value = warp[v % rows, u % columns]
            there = (v >= 0) & (v < rows) & (u >= 0) & (u < columns) & (value != HOLE)
            values.append(value)
            weights.append(np.where(there, ((1 - abs(x - u)) * (1 - abs(y - v))) * share, 0))
    centre = np.choose(np.argmax(weights, axis=0), values)
    kept = [np.where(abs(value - centre) <= 0.03 * abs(centre), weight, 0) for value, weight in zip(values, weights)]
    mean = sum(weight * value for weight, value in zip(kept, values)) / sum(kept)
    return whole(np.where(np.max(weights, axis=0) > 0, np.rint(mean), HOLE))


class VoxelFlow:
    def __init__(self, parameters: dict[str, Any], data: bytes) -> None:
        flow = parameters.get("flow", True)
        require(isinstance(flow, bool), "voxel-flow's flow is not true or false")
        self.network = Network(Reader(data), 8, 3) if flow else None

    def predict(self, side: Reader, rays: Rays, references: list[Reference]) -> list[Array]:
        warps = read_warps(side, rays, references)
        if not warps:
            return []
        first, last = warps[0], warps[-1]
        if self.network:
            flow = self.network.apply(flow_inputs(first, last, rays))
        else:
            flow = np.zeros((3, *rays.mask.shape), np.int64)
        return [*(warp.guide for warp in warps), blend(first.guide, last.guide, flow)]
