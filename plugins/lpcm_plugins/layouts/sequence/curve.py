"""Orders points whose own order means nothing along a Hilbert curve, on which each is near the one before."""

import numpy as np

from lpcm_core.jit import kernel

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


def curve_order(xyz: np.ndarray) -> np.ndarray:
    """The order of (3, N) points. Those that are not finite come together."""
    with np.errstate(all="ignore"):
        finite = np.nan_to_num(xyz, posinf=0, neginf=0).clip(-1e30, 1e30)
        low, high = np.quantile(finite[:, :: xyz.shape[1] // 4096 + 1], [0.001, 0.999], axis=1)[:, :, None]
        cells = ((finite - (low + high) / 2) / (4 * (high - low).max() + 1e-30) + 0.37).clip(0, 0.999999) * (1 << BITS)
    _keys(cells.astype(np.int64), keys := np.empty(xyz.shape[1], np.int64))
    return np.argsort(keys, kind="stable")
