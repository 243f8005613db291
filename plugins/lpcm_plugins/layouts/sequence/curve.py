"""Orders points whose own order means nothing, so that each is near the one before.

A Hilbert curve gives a rough order, with no long jumps. A greedy pass then follows each point by the nearest of the
next few, which keeps the path on a surface where the curve would leave it.
"""

import numpy as np

from lpcm_core.kit.jit import f32, i32, kernel

BITS = 21  # of each axis, so that a key fits 63 bits
WINDOW = 1024  # points among which the nearest is sought; a power of two
BOX_SAMPLE = 4096
OFF_CENTRE = 0.37  # the cloud's middle in the curve's cube: at 0.5, the curve's longest seams would cut through it


def curve_order(xyz: np.ndarray) -> np.ndarray:
    """The order of (3, N) points. Those that are not finite come together."""
    cells = _in_cube(xyz)
    keys = np.empty(xyz.shape[1], np.int64)
    _hilbert_keys(cells.astype(np.int64), keys)
    order = np.argsort(keys, kind="stable")
    _shorten(cells.take(order, axis=1).astype(np.float32), order)
    return order


def _in_cube(xyz: np.ndarray) -> np.ndarray:
    """The points within a cube of 2^BITS a side, which is four times the size of all but the strays."""
    with np.errstate(all="ignore"):
        finite = np.nan_to_num(xyz, posinf=0, neginf=0).clip(-1e30, 1e30)
        sample = finite[:, :: xyz.shape[1] // BOX_SAMPLE + 1]
        low, high = np.quantile(sample, [0.001, 0.999], axis=1)[:, :, None]
        side = 4 * (high - low).max() + 1e-30
        shares = (finite - (low + high) / 2) / side + OFF_CENTRE
        return shares.clip(0, 0.999999) * (1 << BITS)


@kernel
def _hilbert_keys(cells: np.ndarray, keys: np.ndarray) -> None:
    """Each of (3, N) cells' place along the curve, by Skilling's method.

    It descends the octree, and turns the rest of each coordinate so that the octant's curve joins the next one's.
    For each axis in turn: if its bit is set, x is mirrored; otherwise it trades places with x. Masks do both.
    """
    for i in range(len(keys)):
        x, y, z = cells[0, i], cells[1, i], cells[2, i]
        key = 0
        for level in range(BITS - 1, -1, -1):
            x_bit, y_bit, z_bit = (x >> level) & 1, (y >> level) & 1, (z >> level) & 1
            key = key << 3 | x_bit << 2 | y_bit << 1 | z_bit
            x ^= -x_bit
            trade = (x ^ y) & (y_bit - 1)
            x, y = x ^ trade ^ -y_bit, y ^ trade
            trade = (x ^ z) & (z_bit - 1)
            x, z = x ^ trade ^ -z_bit, z ^ trade
        for shift in (1, 2, 4, 8, 16, 32):  # from a Gray code to its rank
            key ^= key >> shift
        keys[i] = key


@kernel
def _shorten(xyz: np.ndarray, order: np.ndarray) -> None:
    """Follow each of the (3, N) float32 points by the nearest of the next few, and move `order` with them.

    A distance's low bits are replaced by its point's index. So one minimum, which can be vectorised, finds both.
    """
    x, y, z = xyz[0], xyz[1], xyz[2]
    for i in range(1, len(order)):
        last_x, last_y, last_z = x[i - 1], y[i - 1], z[i - 1]
        next_x, next_y, next_z = x[i : i + WINDOW], y[i : i + WINDOW], z[i : i + WINDOW]
        least = i32(0x7FFFFFFF)
        for j in range(len(next_x)):
            distance = f32(abs(next_x[j] - last_x) + abs(next_y[j] - last_y) + abs(next_z[j] - last_z))
            least = min(least, i32((distance.view(np.int32) & -WINDOW) | j))
        nearest = i + (least & (WINDOW - 1))
        x[i], x[nearest] = x[nearest], x[i]
        y[i], y[nearest] = y[nearest], y[i]
        z[i], z[nearest] = z[nearest], z[i]
        order[i], order[nearest] = order[nearest], order[i]
