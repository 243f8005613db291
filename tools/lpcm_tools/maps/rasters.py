"""Heights on a grid: the terrain (DTM), the surface (DSM), and the one above the other (CHM)."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lpcm_core.errors import LpcmError

NO_DATA = -9999.0
MOST_CELLS = 1 << 28
BLOCK = 1 << 20  # points gathered at once
GROUND_SHARE = 0.3  # of a cell's points: fewer are likely the foot of a wall, taken for ground
FILLED_M = 3.0  # terrain is interpolated under a thing that lies this near to ground that was seen
ROUGH_M, WINDOW_M = 0.15, 1.5  # ground that stands so far above the ground around it is the foot or the top of a thing


@dataclass(frozen=True, eq=False)
class Rasters:
    """North is up, and NaN is a cell with no data."""

    west: float
    north: float
    cell: float
    surface: np.ndarray
    terrain: np.ndarray

    @property
    def canopy(self) -> np.ndarray:
        return np.maximum(self.surface - self.terrain, 0)


def _smoothed(heights: np.ndarray, sigma: float) -> np.ndarray:
    """The local plane through the cells that are not NaN, at each cell. It is exact on a slope, even at an edge."""
    from scipy.ndimage import gaussian_filter

    known = np.isfinite(heights)
    rows, columns = np.meshgrid(*(np.arange(size, dtype=float) for size in heights.shape), indexing="ij")
    level = heights[known].mean() if known.any() else 0.0
    z, total = np.where(known, heights - level, 0), gaussian_filter(known * 1.0, sigma, mode="constant")

    def mean(values: np.ndarray) -> np.ndarray:
        return gaussian_filter(values * known, sigma, mode="constant") / np.where(total > 1e-4, total, np.nan)

    u, v, w = mean(rows), mean(columns), mean(z)
    uu, vv, uv = mean(rows**2) - u * u + 0.05, mean(columns**2) - v * v + 0.05, mean(rows * columns) - u * v
    uw, vw, determinant = mean(rows * z) - u * w, mean(columns * z) - v * w, uu * vv - uv * uv
    return level + w + ((uw * vv - vw * uv) * (rows - u) + (vw * uu - uw * uv) * (columns - v)) / determinant


def _terrain(ground: np.ndarray, surface: np.ndarray, cell: float) -> np.ndarray:
    sigma = max(WINDOW_M / cell, 1.5)
    for rough in (4 * ROUGH_M, 2 * ROUGH_M, ROUGH_M, ROUGH_M / 2):
        ground = np.where(ground - _smoothed(ground, sigma) > rough, np.nan, ground)
    return np.where(np.isnan(ground) & np.isfinite(surface), _smoothed(ground, max(FILLED_M / 3 / cell, 1)), ground)


def rasterise(points: np.ndarray, is_ground: np.ndarray, cell: float) -> Rasters:
    """From structured points in the world. The terrain is the mean of a cell's ground points."""
    low, high = (
        np.floor(np.array([edge(points[axis]) for axis in "xy"], np.float64) / cell) for edge in (np.min, np.max)
    )
    if np.prod(high - low + 1) > MOST_CELLS:
        raise LpcmError(f"a raster may have at most {MOST_CELLS:,} cells: give a larger --cell, or a --bbox")
    columns, rows = (high - low + 1).astype(int)
    top, (sums, grounds, counts) = np.full(rows * columns, -np.inf), np.zeros((3, rows * columns))
    for start in range(0, len(points), BLOCK):
        x, y, z = (points[axis][start : start + BLOCK].astype(np.float64) for axis in "xyz")
        cells = ((high[1] - np.floor(y / cell)) * columns + np.floor(x / cell) - low[0]).astype(np.int64)
        ground = is_ground[start : start + BLOCK]
        np.maximum.at(top, cells, z)
        np.add.at(counts, cells, 1.0)
        np.add.at(sums, cells[ground], z[ground])
        np.add.at(grounds, cells[ground], 1.0)
    grounds[grounds < GROUND_SHARE * counts] = 0
    surface = np.where(top > -np.inf, top, np.nan).reshape(rows, columns)
    terrain = _terrain((sums / np.where(grounds, grounds, np.nan)).reshape(rows, columns), surface, cell)
    return Rasters(low[0] * cell, (high[1] + 1) * cell, cell, surface, terrain)


def write_geotiff(path: Path, rasters: Rasters, heights: np.ndarray, crs: str) -> None:
    import tifffile

    code = re.search(r'(?:AUTHORITY|ID)\["EPSG", ?"?(\d+)"?\]\]\s*$', crs) if crs.startswith("PROJ") else None
    keys = [(1024, 1 if code else 32767), (1025, 1), *([(3072, int(code[1]))] if code else []), (3076, 9001)]  # metres
    directory = [1, 1, 0, len(keys), *(number for key, value in keys for number in (key, 0, 1, value))]
    tags: list[Any] = [
        (33550, "d", 3, (rasters.cell, rasters.cell, 0.0)),  # ModelPixelScale
        (33922, "d", 6, (0.0, 0.0, 0.0, rasters.west, rasters.north, 0.0)),  # ModelTiepoint
        (34735, "H", len(directory), directory),  # GeoKeyDirectory
        (42113, "s", 0, f"{NO_DATA:g}"),  # GDAL_NODATA
    ]
    tifffile.imwrite(path, np.nan_to_num(heights, nan=NO_DATA).astype(np.float32), compression="zlib", extratags=tags)
