"""Orders points whose own order means nothing along a Hilbert curve, on which each is near the one before."""

import numpy as np

from lpcm_core.kit.jit import i32, kernel

WINDOW = 1024  # points among which the nearest is sought
BITS = 21  # of each axis, so that a key fits 63 bits


@kernel
def _keys(cells: np.ndarray, keys: np.ndarray) -> None:
    """Descend the octree of (3, N) cells, turning each octant so that it joins the next."""
    for i in range(len(keys)):
        x, y, z, key = cells[0, i], cells[1, i], cells[2, i], 0
        for level in range(BITS - 1, -1, -1):
            a, b, c = x >> level & 1, y >> level & 1, z >> level & 1
            key = key << 3 | a << 2 | b << 1 | c
            x ^= -a
            swap = (x ^ y) & b - 1
            x, y = x ^ swap ^ -b, y ^ swap
            swap = (x ^ z) & c - 1
            x, z = x ^ swap ^ -c, z ^ swap
        for shift in (1, 2, 4, 8, 16, 32):  # from a Gray code to its rank
            key ^= key >> shift
        keys[i] = key


@kernel
def _shorten(xyz: np.ndarray, order: np.ndarray) -> None:
    """Follow each of the (3, N) float32 points by the nearest of the next few, and move `order` with them."""
    x, y, z = xyz[0], xyz[1], xyz[2]
    for i in range(1, len(order)):
        xs, ys, zs, best = x[i : i + WINDOW], y[i : i + WINDOW], z[i : i + WINDOW], i32(0x7FFFFFFF)
        here_x, here_y, here_z = x[i - 1], y[i - 1], z[i - 1]
        for j in range(len(xs)):
            distance = np.float32(abs(xs[j] - here_x) + abs(ys[j] - here_y) + abs(zs[j] - here_z))
            best = min(best, i32(distance.view(np.int32) & -WINDOW | j))
        chosen = i + (best & WINDOW - 1)
        taken = (x[chosen], y[chosen], z[chosen], order[chosen])
        x[chosen], y[chosen], z[chosen], order[chosen] = x[i], y[i], z[i], order[i]
        x[i], y[i], z[i], order[i] = taken


def curve_order(xyz: np.ndarray) -> np.ndarray:
    """The order of (3, N) points. Those that are not finite come together."""
    with np.errstate(all="ignore"):
        finite = np.nan_to_num(xyz, posinf=0, neginf=0).clip(-1e30, 1e30)
        low, high = np.quantile(finite[:, :: xyz.shape[1] // 4096 + 1], [0.001, 0.999], axis=1)[:, :, None]
        cells = ((finite - (low + high) / 2) / (4 * (high - low).max() + 1e-30) + 0.37).clip(0, 0.999999) * (1 << BITS)
    _keys(cells.astype(np.int64), keys := np.empty(xyz.shape[1], np.int64))
    order = np.argsort(keys, kind="stable")
    _shorten(cells.take(order, axis=1).astype(np.float32), order)
    return order
